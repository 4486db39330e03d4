//! The one replica that watches for a session's changes, so that each is delivered once.
//!
//! The role follows the GET stream. The new owner subscribes first, and only then takes over what the old one has
//! not delivered, so that nothing falls between them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use eraspan_core::outbox::{Outbox, Priority};
use eraspan_core::{Error, ErrorKind, Result};
use eraspan_edge::ReplicaId;
use eraspan_edge::http::HttpServer;
use eraspan_edge::http::response::{self, Body, Response};
use eraspan_edge::http::sessions::replica_of;
use eraspan_edge::legacy::LegacySession;
use eraspan_proto::message::{Message, Payload};
use eraspan_proto::{Change, Filter, Json, header};
use http::{HeaderMap, StatusCode};
use tokio::time::Instant;

use super::Replicas;
use super::frame::Frame;
use super::local_session::{LocalSession, SettingsGuard};
use super::record::Record;

/// Served only to other replicas.
pub(super) const RELEASE_PATH: &str = "/.replica/release";
/// The serial of the record with which the new owner took the role.
const SERIAL_HEADER: &str = "eraspan-serial";
/// How long a stream waits for its subscriptions before it opens, and then for the old owner.
const WAIT_LIMIT: Duration = Duration::from_secs(5);

/// From whom a replica takes the role.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Predecessor {
    /// Unless the session is pinned.
    Anyone,
    /// Only from this one, which is not worth waiting for. Another may have been quicker, and have the stream.
    Absent(ReplicaId),
}

pub(super) enum Claim {
    Won(SettingsGuard),
    Lost,
    Ended,
}

impl Replicas {
    pub(super) fn owns(&self, local: &LocalSession) -> bool {
        local.is_owner.load(Relaxed) && local.stored().record.owner == self.me
    }

    /// Makes this replica the owner. `last_event` is the `Last-Event-ID` of a client that resumes its GET stream.
    pub(super) async fn claim(
        self: &Arc<Replicas>,
        local: &Arc<LocalSession>,
        guard: SettingsGuard,
        from: Predecessor,
        last_event: Option<&str>,
    ) -> Result<Claim> {
        if self.owns(local) {
            return Ok(Claim::Won(guard));
        }
        let (replicas, local, last_event) = (self.clone(), local.clone(), last_event.map(String::from));
        // In a task of its own, or a client that hangs up halfway would leave two replicas watching.
        let claiming = tokio::spawn(async move { replicas.take_over(&local, guard, from, last_event).await });
        claiming.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Internal, "the gateway is stopping")))
    }

    async fn take_over(
        self: Arc<Replicas>,
        local: &LocalSession,
        guard: SettingsGuard,
        from: Predecessor,
        last_event: Option<String>,
    ) -> Result<Claim> {
        local.is_owner.store(true, Relaxed);
        local.client.session.divert(None);
        let watched = local.stored();
        self.catch_up(local, false).await;
        let changed = self.records.change(&local.id, |record| {
            if from == Predecessor::Absent(record.owner) || from == Predecessor::Anyone && !record.is_pinned {
                record.owner = self.me;
            }
        });
        let changed = changed.await;
        let Ok(Some([before, after])) = changed else {
            self.release_ownership(local);
            return changed.map(|_| Claim::Ended);
        };
        local.note(&after);
        let Record { owner, serial, is_pinned, .. } = after.record;
        if owner != self.me {
            self.release_ownership(local);
            local.take_settings().await;
            return Ok(Claim::Lost);
        }
        local.claimed_with.send_replace(serial);
        let is_resuming = last_event.is_some();
        let asking = self.clone().ask_for_release(before.record.owner, local.id.clone(), serial, last_event);
        let handed_over = if from == Predecessor::Anyone || before.record.owner == self.me {
            asking.await
        } else {
            // It may wake up again.
            tokio::spawn(asking);
            None
        };
        // The old owner may have taken a setting before it let go.
        if let Ok(Some(stored)) = self.records.read_beside(&local.id, Some(after)).await {
            local.note(&stored);
        }
        local.take_settings().await;
        if local.stored().record.subscriptions != watched.record.subscriptions {
            self.catch_up(local, false).await;
        }
        match handed_over {
            Some(messages) => {
                messages.into_iter().for_each(|message| queue(&local.client.session.standalone, message))
            }
            // Nobody knows any more what the client has missed, or its processes are new and have lost their state.
            None if is_resuming || is_pinned => {
                let resources = local.stored().record.subscriptions.clone().into_iter().map(Change::Resource);
                local.client.announce(Filter::lists().iter().cloned().chain(resources));
            }
            None => {}
        }
        Ok(Claim::Won(guard))
    }

    /// What the old owner had not delivered, unless it cannot say.
    async fn ask_for_release(
        self: Arc<Replicas>,
        owner: ReplicaId,
        session: String,
        serial: u64,
        last_event: Option<String>,
    ) -> Option<Vec<Bytes>> {
        if owner == self.me {
            return Some(Vec::new());
        }
        let request =
            http::Request::post(RELEASE_PATH).header(header::SESSION, session).header(SERIAL_HEADER, serial);
        let request =
            last_event.into_iter().fold(request, |request, id| request.header(header::LAST_EVENT, id));
        let (head, ()) = request.body(()).ok()?.into_parts();
        let response = tokio::time::timeout(WAIT_LIMIT, self.relay(owner, &head, Bytes::new(), None))
            .await
            .ok()?
            .ok()?;
        let Body::Whole(messages) = response.into_body() else { return None };
        let messages = Json::parse(Bytes::from(messages)).ok()?.to_array()?;
        Some(messages.iter().map(|message| Bytes::copy_from_slice(message.as_bytes())).collect())
    }

    /// Stops watching, and ends the GET streams here. What waits for them stays, for the new owner to fetch.
    pub(super) fn release_ownership(&self, local: &LocalSession) {
        if local.is_owner.swap(false, Relaxed) {
            local.client.stop_watching();
            local.state.lock().catch_up_at = None;
            self.divert(&local.id, &local.client.session);
            local.client.session.standalone.cut_off();
        }
    }

    /// Sends what a session here says outside any call to its owner.
    pub(super) fn divert(&self, id: &str, session: &LegacySession) {
        let (id, outside) = (Bytes::copy_from_slice(id.as_bytes()), self.outside.clone());
        session.divert(Some(Box::new(move |message, priority| {
            outside.offer(Frame::Standalone(id.clone(), message), priority)
        })));
    }

    /// Watches for what the record says. What cannot be had now is tried again later.
    pub(super) async fn catch_up(&self, local: &LocalSession, is_late: bool) {
        let (stored, identity) = (local.stored(), local.state.lock().identity.clone());
        let restoring = local.client.restore_watches(&stored.record.subscriptions, &identity, is_late);
        let is_whole = tokio::time::timeout(WAIT_LIMIT, restoring).await == Ok(true);
        let mut state = local.state.lock();
        state.catch_up_at = (!is_whole).then(|| Instant::now() + state.backoff.next());
    }

    pub(super) fn catch_up_if_due(self: &Arc<Replicas>, local: &Arc<LocalSession>) {
        let is_due = local.state.lock().catch_up_at.is_some_and(|at| at <= Instant::now());
        if let Some(guard) = local.guard.clone().try_lock_owned().ok().filter(|_| is_due && self.owns(local))
        {
            let (replicas, local) = (self.clone(), local.clone());
            tokio::spawn(async move {
                replicas.catch_up(&local, true).await;
                drop(guard);
            });
        }
    }
}

/// Queues a message that another replica had for a session's GET stream.
pub(super) fn queue(standalone: &Outbox, message: Bytes) {
    match Payload::parse(message.clone()) {
        Ok(Payload::Single(Message::Notification(it))) if Change::from_notification(&it).is_some() => {
            standalone.push(message, Priority::Change);
        }
        Ok(Payload::Single(Message::Notification(it))) => standalone.push(message, Priority::of(&it)),
        _ => standalone.put(message),
    }
}

impl Replicas {
    /// Gives up a session to its new owner, with the messages that its client has not seen.
    pub(super) async fn release(
        self: Arc<Replicas>,
        server: Arc<HttpServer>,
        headers: HeaderMap,
    ) -> Response {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let local = text(header::SESSION).and_then(|id| LocalSession::of(&*server.sessions.get(id)?));
        let Some(local) = local else {
            return response::empty(StatusCode::NOT_FOUND);
        };
        let serial: u64 = text(SERIAL_HEADER).and_then(|serial| serial.parse().ok()).unwrap_or(u64::MAX);
        let mut claims = local.claimed_with.subscribe();
        let _guard = tokio::select! {
            biased;
            // We have taken the role back since, and may be waiting, with the lock, for the one that asks.
            _ = claims.wait_for(|ours| *ours > serial) => return response::json(StatusCode::OK, Bytes::from("[]")),
            guard = local.guard() => guard,
        };
        let session = &local.client.session;
        session.open();
        self.release_ownership(&local);
        if session.standalone.is_finished() {
            // It has kept nothing since this replica began to shut down.
            return response::empty(StatusCode::GONE);
        }
        if let Some((stream, seen)) = text(header::LAST_EVENT).and_then(response::parse_event_id)
            && replica_of(stream) == Some(self.me)
        {
            session.standalone.rewind(seen);
        }
        let reader = session.standalone.attach();
        let unseen =
            std::iter::from_fn(|| reader.take()).filter_map(|(_, message)| Json::parse(message).ok());
        response::json(StatusCode::OK, Bytes::copy_from_slice(Json::array(unseen).as_bytes()))
    }
}
