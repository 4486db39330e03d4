//! Descriptions and lists for a client that must not wait for a slow server. What was last known takes their place.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan_core::{Caller, Description, Error, ErrorKind, Listing, Result, wait};
use eraspan_proto::{ListKind, Request};
use tokio::time::Instant;

use super::sleep::as_result;
use super::{State, UpstreamState};

/// How long a server may take before what was last known of it is used.
const PATIENCE: Duration = Duration::from_secs(2);

/// How long a request waits for a server.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    began: Instant,
    /// How long a server of which something is known is waited for.
    patience: Duration,
    /// A server of which nothing is known is waited for until this long after it began to start.
    list_timeout: Duration,
}

impl Deadline {
    /// For an opening or a list that begins now.
    pub fn for_list(list_timeout: Duration) -> Deadline {
        Deadline { began: Instant::now(), patience: PATIENCE.min(list_timeout), list_timeout }
    }

    /// For finding the server of a call or a read. It leaves healthy servers the time to answer, and no more.
    pub fn for_routing() -> Deadline {
        Deadline { began: Instant::now(), patience: Duration::from_millis(250), list_timeout: Duration::ZERO }
    }

    /// A server that has kept others waiting since `busy_since` is given only the rest of its time.
    fn at(&self, busy_since: Option<Instant>, started: Instant, has_substitute: bool) -> Instant {
        let usual = busy_since.map_or(self.began, |since| self.began.min(since)) + self.patience;
        if has_substitute {
            usual
        } else {
            usual.max(wait::after(started.min(self.began), self.list_timeout))
        }
    }
}

impl UpstreamState {
    /// Waits until the server is ready, or says why it is not.
    pub async fn ready_by(
        &self,
        caller: &Caller,
        deadline: Deadline,
        has_substitute: bool,
    ) -> Result<Description> {
        let mut ready = std::pin::pin!(self.ready(Some(caller)));
        // The first look wakes a server that is asleep, which is when its start begins.
        if let Some(connection) = futures_util::FutureExt::now_or_never(&mut ready) {
            return Ok(connection?.description.clone());
        }
        let started = self.starting_since();
        match tokio::time::timeout_at(deadline.at(Some(started), started, has_substitute), ready).await {
            Ok(connection) => Ok(connection?.description.clone()),
            Err(_) => {
                self.was_missed.fetch_or(!has_substitute, Relaxed);
                let why = "it is still starting, and its tools will be announced when it is ready; if that never \
                           happens, see its log";
                Err(self.peer.error(ErrorKind::Timeout, why))
            }
        }
    }

    /// A server that has worked in this run stays listed while it is down. One that has not may be broken for good.
    fn may_substitute(&self) -> bool {
        !matches!(self.state(), State::Failed(_))
            || self.lists.catalogue.as_ref().is_some_and(|catalogue| catalogue.has_started())
    }

    pub async fn describe_by(&self, caller: &Caller, deadline: Deadline) -> Result<Description> {
        if let Some(description) = self.describe_asleep(Some(caller)) {
            return Ok(description);
        }
        self.claim(Some(caller));
        let (_lease, variant) = (self.leases.token(), self.lists.variant(None));
        let catalogue = self.lists.catalogue.as_ref();
        let substitute = catalogue.and_then(|catalogue| catalogue.similar_description(&variant));
        self.ready_by(caller, deadline, substitute.is_some()).await.or_else(|error| {
            // Only against this variant's own lists is a difference noticed when the server comes.
            let is_own = catalogue.is_some_and(|catalogue| catalogue.description(&variant).is_some());
            self.was_missed.fetch_or(!is_own, Relaxed);
            substitute.filter(|_| self.may_substitute()).ok_or(error)
        })
    }

    pub async fn list_by(
        self: &Arc<UpstreamState>,
        kind: ListKind,
        request: Option<&Request>,
        caller: &Caller,
        deadline: Deadline,
    ) -> Result<Arc<Listing>> {
        if let Some(listed) = self.list_asleep(kind, Some(caller)) {
            return listed;
        }
        self.claim(Some(caller));
        let lease = self.leases.token();
        let substitute = self.lists.last_for(kind, Some(caller)).map(Ok).or_else(|| {
            Some(as_result(
                kind,
                self.lists.catalogue.as_ref()?.similar_list(&self.lists.variant(Some(caller)), kind)?,
            ))
        });
        // A list that has been waited for in vain is not waited for again, whichever process is to give it.
        let catalogue = self.lists.catalogue.as_ref();
        let is_brief = substitute.is_some() || catalogue.is_some_and(|catalogue| catalogue.is_late(kind));
        if let Err(error) = self.ready_by(caller, deadline, is_brief).await {
            let is_own =
                self.lists.last(kind).is_some() || self.lists.catalogued(kind, Some(caller)).is_some();
            self.was_missed.fetch_or(!is_own, Relaxed);
            return substitute.filter(|_| self.may_substitute()).unwrap_or(Err(error));
        }

        let (upstream, request, own_caller, began) =
            (self.clone(), request.cloned(), caller.clone(), Instant::now());
        let mut reading = Box::pin(async move {
            let _lease = lease;
            upstream.list(kind, Some(&own_caller), request.as_ref()).await
        });
        let overdue_since = *self.overdue_since[kind as usize].lock();
        let at = deadline.at(overdue_since, self.starting_since(), is_brief);
        let late = match tokio::time::timeout_at(at, &mut reading).await {
            Ok(Err(error)) if error.kind() == ErrorKind::Unreachable && self.may_substitute() => error,
            Ok(listed) => return listed,
            Err(_) => {
                let served = substitute.as_ref().and_then(|listed| listed.as_ref().ok()).cloned();
                if let (None, Some(catalogue), false) =
                    (&substitute, catalogue, deadline.list_timeout.is_zero())
                {
                    catalogue.note_late(kind);
                }
                self.finish_in_background(kind, began, served, reading);
                self.too_slow(kind)
            }
        };
        substitute.unwrap_or(Err(late))
    }

    fn too_slow(&self, kind: ListKind) -> Error {
        let why = format!(
            "it has not answered {} yet, and the list will be announced when it comes; if it never does, restart the server",
            kind.method()
        );
        self.peer.error(ErrorKind::Timeout, why)
    }

    /// Lets one overdue reading go on, and announces its list unless that is the one that was `served`.
    fn finish_in_background(
        self: &Arc<UpstreamState>,
        kind: ListKind,
        began: Instant,
        served: Option<Arc<Listing>>,
        reading: impl Future<Output = Result<Arc<Listing>>> + Send + 'static,
    ) {
        let mut overdue_since = self.overdue_since[kind as usize].lock();
        if overdue_since.is_some() {
            return;
        }
        *overdue_since = Some(began);
        let upstream = self.clone();
        self.peer.tasks.spawn(self.peer.stopping.clone().run_until_cancelled_owned(async move {
            let listed = reading.await;
            *upstream.overdue_since[kind as usize].lock() = None;
            if listed.is_ok_and(|now| served.is_none_or(|served| served.definitions() != now.definitions())) {
                upstream.lists.hub.announce(kind.change());
            }
        }));
    }
}
