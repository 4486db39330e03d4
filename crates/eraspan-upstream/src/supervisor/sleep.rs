//! Lazy start and idle stop. A server that is not running is listed from its catalogue, and any other request starts
//! it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use eraspan_core::{Caller, Description, Listing, Result};
use eraspan_proto::{ListKind, RpcError};
use tokio::time::Instant;

use super::subscriptions::Wanted;
use super::{State, UpstreamState};
use crate::lists::{Catalogue, Catalogued, Freshness};

/// How long a lazy server that was started only for its lists goes on running. Some announce more tools a little later.
const UNUSED_TIMEOUT: Duration = Duration::from_secs(30);

impl UpstreamState {
    /// Whether it is not running, and the next request would start it.
    pub fn is_asleep(&self) -> bool {
        matches!(self.state(), State::Asleep) || self.lacks_room.load(Ordering::Relaxed)
    }

    /// The description of a server that is asleep, if it is known.
    pub fn describe_asleep(&self, caller: Option<&Caller>) -> Option<Description> {
        let is_asleep = self.is_asleep();
        if !is_asleep && !self.starts_in_background.load(Ordering::Relaxed) {
            return None;
        }
        let catalogue = self.lists.catalogue.as_ref()?;
        self.claim(caller);
        let variant = self.lists.variant(None);
        let (description, freshness) = catalogue.description(&variant)?;
        if is_asleep && caller.is_some() && (catalogue.begin_refresh() || catalogue.must_run(&variant)) {
            self.starts_in_background.store(true, Ordering::Relaxed);
            self.wake();
        }
        (freshness == Freshness::Current).then_some(description)
    }

    /// A list of a server that is asleep, if it is known.
    pub fn list_asleep(&self, kind: ListKind, caller: Option<&Caller>) -> Option<Result<Arc<Listing>>> {
        if self.describe_asleep(caller)?.capability(kind.capability()).is_none() {
            return Some(Err(RpcError::method_not_found(kind.method()).into()));
        }
        // Its client keeps what it last saw, and hears of the difference when the server starts again.
        if let Some(own) = self.lists.last_for(kind, caller).filter(|_| self.lists.is_used()) {
            return Some(Ok(own));
        }
        let catalogued =
            self.lists.catalogued(kind, caller).filter(|list| list.freshness == Freshness::Current)?;
        Some(as_result(kind, catalogued))
    }

    fn idle_timeout(&self) -> Option<Duration> {
        let is_unused = self.peer.options.lazy_folder.is_some() && !self.lists.is_used();
        self.peer.options.idle_timeout.into_iter().chain(is_unused.then_some(UNUSED_TIMEOUT)).min()
    }

    /// Returns once there has been no lease and no subscription for the idle timeout, and at most a quarter more.
    pub async fn until_idle(&self, wanted: &Wanted) {
        let (mut calls, mut since) = (None, Instant::now());
        loop {
            let Some(timeout) = self.idle_timeout() else { return std::future::pending().await };
            let must_run = |catalogue: &Arc<Catalogue>| catalogue.must_run(&self.lists.variant(None));
            let is_busy = !self.leases.is_empty()
                || !wanted.is_empty()
                || self.lists.catalogue.as_ref().is_some_and(must_run);
            let now = (!is_busy).then(|| self.calls.load(Ordering::Relaxed));
            if is_busy || now != calls {
                (calls, since) = (now, Instant::now());
            } else if since.elapsed() >= timeout {
                return;
            }
            tokio::time::sleep(timeout / 8).await;
        }
    }
}

pub fn as_result(kind: ListKind, catalogued: Catalogued) -> Result<Arc<Listing>> {
    catalogued.listing.ok_or_else(|| RpcError::method_not_found(kind.method()).into())
}
