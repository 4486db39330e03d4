//! The one replica that watches for a session's changes, so that each is delivered once.
//!
//! The role follows the GET stream. The new holder subscribes first, and only then takes over what the old one has
//! not delivered, so that nothing falls between them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use eraspan_proto::message::{Message, Payload};
use eraspan_proto::{Change, Filter, Json, header};
use http::{HeaderMap, StatusCode};
use tokio::time::Instant;

use super::super::Server;
use super::super::response::{self, Body, Response};
use super::copy::{Copy, Turn};
use super::frame::Frame;
use super::record::Record;
use super::{Replicas, replica_of};
use crate::edge::ReplicaId;
use crate::outbox::Outbox;
use crate::{Error, ErrorKind, Result, Session};

/// Served only to other replicas.
pub(super) const RELEASE_PATH: &str = "/.replica/release";
/// The serial of the record with which the new holder took the role.
const SERIAL_HEADER: &str = "eraspan-serial";
/// How long a stream waits for its subscriptions before it opens, and then for the old holder.
const PATIENCE: Duration = Duration::from_secs(5);

/// From whom a replica takes the role.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Predecessor {
    Anyone,
    /// Only from this one, which is not worth waiting for. Another may have been quicker, and have the stream.
    Absent(ReplicaId),
}

pub(super) enum Claim {
    Won(Turn),
    Lost,
    Ended,
}

impl Replicas {
    pub(super) fn holds(&self, copy: &Copy) -> bool {
        copy.is_holder.load(Relaxed) && copy.stored().record.holder == self.me
    }

    /// Makes this replica the holder. `last_event` is the `Last-Event-ID` of a client that resumes its GET stream.
    pub(super) async fn claim(
        self: &Arc<Replicas>,
        copy: &Arc<Copy>,
        turn: Turn,
        from: Predecessor,
        last_event: Option<&str>,
    ) -> Result<Claim> {
        if self.holds(copy) {
            return Ok(Claim::Won(turn));
        }
        let (replicas, copy, last_event) = (self.clone(), copy.clone(), last_event.map(String::from));
        // In a task of its own, or a client that hangs up halfway would leave two replicas watching.
        let claiming = tokio::spawn(async move { replicas.take_over(&copy, turn, from, last_event).await });
        claiming.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Internal, "the gateway is stopping")))
    }

    async fn take_over(
        self: Arc<Replicas>,
        copy: &Copy,
        turn: Turn,
        from: Predecessor,
        last_event: Option<String>,
    ) -> Result<Claim> {
        copy.is_holder.store(true, Relaxed);
        copy.client.session.divert(None);
        let watched = copy.stored();
        self.catch_up(copy, false).await;
        let changed = self.records.change(&copy.id, |record| {
            if [Predecessor::Anyone, Predecessor::Absent(record.holder)].contains(&from) {
                record.holder = self.me;
            }
        });
        let changed = changed.await;
        let Ok(Some([before, after])) = changed else {
            self.let_go(copy);
            return changed.map(|_| Claim::Ended);
        };
        copy.note(&after);
        let Record { holder, serial, .. } = after.record;
        if holder != self.me {
            self.let_go(copy);
            copy.take_settings().await;
            return Ok(Claim::Lost);
        }
        copy.claimed_with.send_replace(serial);
        let is_resuming = last_event.is_some();
        let asking = self.clone().ask_for_release(before.record.holder, copy.id.clone(), serial, last_event);
        let handed_over = if from == Predecessor::Anyone || before.record.holder == self.me {
            asking.await
        } else {
            // It may wake up again.
            tokio::spawn(asking);
            None
        };
        // The old holder may have taken a setting before it let go.
        if let Ok(Some(stored)) = self.records.read_beside(&copy.id, Some(after)).await {
            copy.note(&stored);
        }
        copy.take_settings().await;
        if copy.stored().record.subscriptions != watched.record.subscriptions {
            self.catch_up(copy, false).await;
        }
        match handed_over {
            Some(messages) => {
                messages.into_iter().for_each(|message| queue(&copy.client.session.standalone, message))
            }
            // The client asks for what it has missed, and nobody knows any more.
            None if is_resuming => {
                let resources = copy.stored().record.subscriptions.clone().into_iter().map(Change::Resource);
                copy.client.announce(Filter::lists().iter().cloned().chain(resources));
            }
            None => {}
        }
        Ok(Claim::Won(turn))
    }

    /// What the old holder had not delivered, unless it cannot say.
    async fn ask_for_release(
        self: Arc<Replicas>,
        holder: ReplicaId,
        session: String,
        serial: u64,
        last_event: Option<String>,
    ) -> Option<Vec<Bytes>> {
        if holder == self.me {
            return Some(Vec::new());
        }
        let request =
            http::Request::post(RELEASE_PATH).header(header::SESSION, session).header(SERIAL_HEADER, serial);
        let request =
            last_event.into_iter().fold(request, |request, id| request.header(header::LAST_EVENT, id));
        let (head, ()) = request.body(()).ok()?.into_parts();
        let response =
            tokio::time::timeout(PATIENCE, self.relay(holder, &head, Bytes::new(), None)).await.ok()?.ok()?;
        let Body::Whole(messages) = response.into_body() else { return None };
        let messages = Json::parse(Bytes::from(messages)).ok()?.to_array()?;
        Some(messages.iter().map(|message| Bytes::copy_from_slice(message.as_bytes())).collect())
    }

    /// Stops watching, and ends the GET streams here. What waits for them stays, for the new holder to fetch.
    pub(super) fn let_go(&self, copy: &Copy) {
        if copy.is_holder.swap(false, Relaxed) {
            copy.client.stop_watching();
            copy.state.lock().catch_up_at = None;
            self.divert(&copy.id, &copy.client.session);
            copy.client.session.standalone.cut_off();
        }
    }

    /// Sends what a session here says outside any call to its holder.
    pub(super) fn divert(&self, id: &str, session: &Session) {
        let (id, outside) = (Bytes::copy_from_slice(id.as_bytes()), self.outside.clone());
        session.divert(Some(Box::new(move |message| outside.offer(Frame::Outside(id.clone(), message)))));
    }

    /// Watches for what the record says. What cannot be had now is tried again later.
    pub(super) async fn catch_up(&self, copy: &Copy, is_late: bool) {
        let (stored, sender) = (copy.stored(), copy.state.lock().sender.clone());
        let restoring = copy.client.restore_watches(&stored.record.subscriptions, &sender, is_late);
        let is_whole = tokio::time::timeout(PATIENCE, restoring).await == Ok(true);
        let mut state = copy.state.lock();
        state.catch_up_at = (!is_whole).then(|| Instant::now() + state.backoff.next());
    }

    pub(super) fn catch_up_if_due(self: &Arc<Replicas>, copy: &Arc<Copy>) {
        let is_due = copy.state.lock().catch_up_at.is_some_and(|at| at <= Instant::now());
        if let Some(turn) = copy.turn.clone().try_lock_owned().ok().filter(|_| is_due && self.holds(copy)) {
            let (replicas, copy) = (self.clone(), copy.clone());
            tokio::spawn(async move {
                replicas.catch_up(&copy, true).await;
                drop(turn);
            });
        }
    }
}

/// Queues a message that another replica had for a session's GET stream.
pub(super) fn queue(standalone: &Outbox, message: Bytes) {
    match Payload::parse(message.clone()) {
        Ok(Payload::Single(Message::Notification(it))) if Change::from_notification(&it).is_some() => {
            standalone.offer_change(message);
        }
        Ok(Payload::Single(Message::Notification(_))) => standalone.offer(message),
        _ => standalone.put(message),
    }
}

impl Server {
    /// Gives up a session to its new holder, with the messages that its client has not seen.
    pub(super) async fn release(self: Arc<Server>, headers: HeaderMap) -> Response {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let copy = text(header::SESSION).and_then(|id| self.sessions.get(id)?.copy.get().cloned());
        let (Some(replicas), Some(copy)) = (&self.replicas, copy) else {
            return response::empty(StatusCode::NOT_FOUND);
        };
        let serial: u64 = text(SERIAL_HEADER).and_then(|serial| serial.parse().ok()).unwrap_or(u64::MAX);
        let mut claims = copy.claimed_with.subscribe();
        let _turn = tokio::select! {
            biased;
            // We have taken the role back since, and may be waiting, with the turn, for the one that asks.
            _ = claims.wait_for(|ours| *ours > serial) => return response::json(StatusCode::OK, Bytes::from("[]")),
            turn = copy.turn() => turn,
        };
        let session = &copy.client.session;
        session.open();
        replicas.let_go(&copy);
        if session.standalone.is_finished() {
            // It has kept nothing since this replica began to shut down.
            return response::empty(StatusCode::GONE);
        }
        if let Some((stream, seen)) = text(header::LAST_EVENT).and_then(response::parse_event_id)
            && replica_of(stream) == Some(replicas.me)
        {
            session.standalone.rewind(seen);
        }
        let reader = session.standalone.attach();
        let unseen =
            std::iter::from_fn(|| reader.take()).filter_map(|(_, message)| Json::parse(message).ok());
        response::json(StatusCode::OK, Bytes::copy_from_slice(Json::array(unseen).as_bytes()))
    }
}
