//! Which replica answers a request. A call runs where it lands; only what belongs to work elsewhere is relayed.

use std::sync::Arc;

use bytes::Bytes;
use eraspan_proto::message::{self, Id, Invalid, Message, Payload};
use eraspan_proto::{Request, header, method};
use http::StatusCode;
use http::header::ACCEPT;

use super::super::body::Parsed;
use super::super::response::{self, Refusal, Response};
use super::super::sessions::{self, unknown_session};
use super::super::{Server, Visitor};
use super::copy::Copy;
use super::frame::Frame;
use super::holder::is_setting;
use super::tunnel::Fault;
use super::{Replicas, refusal, replica_of};
use crate::edge::ReplicaId;

const RUN_AGAIN: &str =
    "its call went with it and may have had effects; start the call again if that is safe";

/// The messages of a body that are well-formed.
fn messages(payload: &Parsed) -> Vec<&Message> {
    match payload {
        Ok(Payload::Single(message)) => vec![message],
        Ok(Payload::Batch(batch)) => batch.iter().flatten().collect(),
        Err(_) => Vec::new(),
    }
}

fn request_id(payload: &Parsed) -> Option<&Id> {
    if let Ok(Payload::Single(Message::Request(id, _))) = payload { Some(id) } else { None }
}

impl Replicas {
    fn other(&self, replica: Option<ReplicaId>) -> Option<ReplicaId> {
        replica.filter(|replica| *replica != self.me)
    }

    /// The other replica that asked the question with this id.
    fn asker(&self, id: Option<&Id>) -> Option<ReplicaId> {
        self.other(replica_of(id?.minted()?))
    }

    /// Relays a modern retry to the replica that its state names. With no response, it is served here.
    async fn send_retry_home(
        &self,
        visitor: &Visitor,
        body: Bytes,
        id: &Id,
        state: &str,
    ) -> Result<Option<Response>, Refusal> {
        let parking = &visitor.edge.parking;
        let parked = parking.open(state).and_then(|ticket| ticket.replica);
        // A child's own state may be good for its twin here, so that is tried if the other replica is out of reach.
        let labelled = || Some(parking.home()?.split(state)?.0).filter(|_| self.check().is_ok());
        let Some(home) = self.other(parked.or_else(labelled)) else { return Ok(None) };
        match self.relay(home, &visitor.head, body, Some(id)).await {
            Ok(response) => Ok(Some(response)),
            Err(Fault::Gone) if parked.is_none() => Ok(None),
            Err(fault) => Err(fault.refusal(Some(id), "this requestState", RUN_AGAIN)),
        }
    }

    /// Sends each answer in a body to the replica that asked, and leaves what is for this one.
    async fn pass_on_answers(
        &self,
        visitor: &Visitor,
        body: &Bytes,
        payload: &mut Parsed,
    ) -> Result<Option<Response>, Fault> {
        match payload {
            Ok(Payload::Single(Message::Response(id, _))) | Err(Invalid { id, is_response: true, .. }) => {
                let Some(asker) = self.asker(id.as_ref()) else { return Ok(None) };
                return self.relay(asker, &visitor.head, body.clone(), None).await.map(Some);
            }
            Ok(Payload::Batch(batch)) => {
                let mut answers = Vec::new();
                batch.retain(|message| {
                    let Ok(Message::Response(id, answer)) = message else { return true };
                    let encoded = |asker| (asker, message::encode_response(id.as_ref(), answer));
                    self.asker(id.as_ref()).map(|asker| answers.push(encoded(asker))).is_none()
                });
                for (asker, answer) in answers {
                    self.relay(asker, &visitor.head, answer, None).await?;
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// Relays a request to the session's holder. With no response, this replica is the holder and has the turn.
    async fn reach_holder(
        &self,
        copy: &Copy,
        visitor: &Visitor,
        body: &Bytes,
        id: Option<&Id>,
        may_repeat: bool,
    ) -> Result<Reached, Refusal> {
        let mut failure = None;
        let mut turn = copy.turn.clone().lock_owned().await;
        if let Some(holder) = self.other(Some(copy.stored().record.holder)) {
            drop(turn);
            match self.relay(holder, &visitor.head, body.clone(), id).await {
                Ok(response) => return Ok(Reached::Elsewhere(response)),
                Err(Fault::Gone) => {}
                Err(Fault::Lost) => failure = Some(Fault::Lost).filter(|_| !may_repeat),
                Err(fault) => return Err(fault.refusal(id, "this session", "")),
            }
            turn = copy.turn.clone().lock_owned().await;
        }
        let last_event = visitor.header(header::LAST_EVENT);
        match (self.claim(copy, last_event).await.map_err(|error| refusal(&error, id))?, failure) {
            (false, _) => Err(unknown_session()),
            (true, Some(fault)) => Err(fault.refusal(id, "this session", "")),
            (true, None) => Ok(Reached::Here(turn)),
        }
    }
}

enum Reached {
    Elsewhere(Response),
    Here(tokio::sync::OwnedMutexGuard<()>),
}

impl Server {
    /// A POST to `/mcp`.
    pub(in crate::edge::http) async fn post_among(
        self: &Arc<Server>,
        replicas: &Arc<Replicas>,
        visitor: Visitor,
        mount: &str,
        body: Bytes,
        payload: Parsed,
    ) -> Result<Response, Refusal> {
        if !visitor.is_modern(&payload) {
            return Box::pin(self.post_in_session(replicas, visitor, mount, body, payload)).await;
        }
        if let Ok(Payload::Single(Message::Request(id, request))) = &payload
            && let Some(state) = request.params().str("requestState")
            && let Some(response) = Box::pin(replicas.send_retry_home(&visitor, body, id, &state)).await?
        {
            return Ok(response);
        }
        self.post(visitor, payload).await
    }

    async fn post_in_session(
        self: &Arc<Server>,
        replicas: &Arc<Replicas>,
        visitor: Visitor,
        mount: &str,
        body: Bytes,
        mut payload: Parsed,
    ) -> Result<Response, Refusal> {
        let id = request_id(&payload).cloned();
        let is_initialize = matches!(&payload, Ok(Payload::Single(Message::Request(_, it))) if it.method() == method::INITIALIZE);
        let joined = match visitor.head.headers.contains_key(header::SESSION) {
            true => Some(self.join(replicas, &visitor, mount, id.as_ref()).await),
            false => None,
        };
        let (_in_use, copy) = match joined {
            Some(Ok(joined)) => joined,
            _ if is_initialize => return self.initialize_shared(replicas, visitor, mount, payload).await,
            Some(Err(refusal)) => return Err(refusal),
            None => return self.post_legacy(&visitor, payload).await,
        };
        let is_pinned = copy.stored().record.is_pinned;
        let (mut settings, mut has_others) = (Vec::new(), false);
        for message in messages(&payload) {
            match message {
                Message::Request(_, request) if is_setting(request) => settings.push(request.clone()),
                _ => has_others = true,
            }
        }
        let is_answer = matches!(payload, Ok(Payload::Single(Message::Response(..))));
        let mut turn = None;
        // A pinned session's calls take no turn, or they would wait for each other's subscriptions.
        if !settings.is_empty() || is_pinned && !is_answer && !replicas.holds(&copy) {
            match replicas.reach_holder(&copy, &visitor, &body, id.as_ref(), !has_others).await? {
                Reached::Elsewhere(response) => return Ok(response),
                Reached::Here(taken) => turn = Some(taken).filter(|_| !settings.is_empty()),
            }
        }
        let passed_on = replicas.pass_on_answers(&visitor, &body, &mut payload).await;
        if let Some(response) = passed_on.map_err(|fault| fault.refusal(None, "this question", RUN_AGAIN))? {
            return Ok(response);
        }
        for message in messages(&payload) {
            if let Message::Notification(notification) = message
                && notification.method() == method::CANCELLED
                && let Some(request) = notification.params().get("requestId").filter(|_| !is_pinned)
            {
                let cancel =
                    Frame::Cancel(copy.id.clone().into(), Bytes::copy_from_slice(request.as_bytes()));
                replicas.announce(&cancel).await.map_err(|error| refusal(&error, None))?;
            }
        }
        match turn {
            Some(turn) => self.set(replicas, copy, turn, visitor, payload, settings).await,
            None => self.post_legacy(&visitor, payload).await,
        }
    }

    /// Takes a body that changes the session, and replies once the store has the change.
    async fn set(
        self: &Arc<Server>,
        replicas: &Arc<Replicas>,
        copy: Arc<Copy>,
        turn: tokio::sync::OwnedMutexGuard<()>,
        mut visitor: Visitor,
        payload: Parsed,
        settings: Vec<Request>,
    ) -> Result<Response, Refusal> {
        // Then the head waits for the reply, however slow that is.
        visitor.head.headers.remove(ACCEPT);
        let (server, replicas) = (self.clone(), replicas.clone());
        // In a task of its own, since a client that hangs up cancels nothing.
        let setting = tokio::spawn(async move {
            let (_turn, id) = (turn, request_id(&payload).cloned());
            let response = server.post_legacy(&visitor, payload).await?;
            replicas.save(&copy, &settings).await.map_err(|error| refusal(&error, id.as_ref()))?;
            Ok(response)
        });
        setting
            .await
            .unwrap_or_else(|_| Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed")))
    }

    async fn initialize_shared(
        &self,
        replicas: &Replicas,
        mut visitor: Visitor,
        mount: &str,
        payload: Parsed,
    ) -> Result<Response, Refusal> {
        let id = request_id(&payload).cloned();
        replicas.check().map_err(|error| refusal(&error, id.as_ref()))?;
        visitor.head.headers.remove(header::SESSION);
        let response = self.post_legacy(&visitor, payload).await?;
        let opened =
            response.headers().get(header::SESSION).and_then(|id| self.sessions.get(id.to_str().ok()?));
        if let Some(session) = opened
            && let Err(error) = self.share(replicas, &visitor, mount, &session).await
        {
            self.sessions.end(&session.id);
            return Err(refusal(&error, id.as_ref()));
        }
        Ok(response)
    }

    /// A GET of `/mcp` in a session.
    pub(in crate::edge::http) async fn open_stream_among(
        &self,
        replicas: &Replicas,
        mut visitor: Visitor,
        mount: &str,
    ) -> Result<Response, Refusal> {
        let (_in_use, copy) = self.join(replicas, &visitor, mount, None).await?;
        let resumed =
            visitor.header(header::LAST_EVENT).and_then(response::parse_event_id).map(|(stream, _)| stream);
        if let Some(stream) = resumed.filter(|stream| !sessions::is_standalone(*stream)) {
            let Some(runner) = replicas.other(replica_of(stream)) else { return self.open_stream(&visitor) };
            let relayed = replicas.relay(runner, &visitor.head, Bytes::new(), None).await;
            return relayed.map_err(|fault| fault.refusal(None, "this stream", RUN_AGAIN));
        }
        let has_stayed = replicas.holds(&copy) && resumed.and_then(replica_of) == Some(replicas.me);
        let _turn = if copy.stored().record.is_pinned {
            match replicas.reach_holder(&copy, &visitor, &Bytes::new(), None, true).await? {
                Reached::Elsewhere(response) => return Ok(response),
                Reached::Here(turn) => turn,
            }
        } else {
            let turn = copy.turn.clone().lock_owned().await;
            let claimed = replicas.claim(&copy, visitor.header(header::LAST_EVENT)).await;
            claimed.map_err(|error| refusal(&error, None))?.then_some(turn).ok_or_else(unknown_session)?
        };
        if !has_stayed {
            // It counts another stream's events.
            visitor.head.headers.remove(header::LAST_EVENT);
        }
        self.open_stream(&visitor)
    }

    /// A DELETE of `/mcp` in a session.
    pub(in crate::edge::http) async fn delete_among(
        &self,
        replicas: &Replicas,
        visitor: Visitor,
        mount: &str,
    ) -> Result<Response, Refusal> {
        let (session, _) = self.join(replicas, &visitor, mount, None).await?;
        replicas.records.remove(&session.id).await.map_err(|error| refusal(&error, None))?;
        self.sessions.end(&session.id);
        // A replica that misses this finds the record gone.
        _ = replicas.announce(&Frame::Ended(session.id.clone().into())).await;
        Ok(response::empty(StatusCode::OK))
    }

    /// A POST of the HTTP+SSE transport, whose session lives and dies with its stream.
    pub(in crate::edge::http) async fn post_to_channel_among(
        &self,
        replicas: &Replicas,
        visitor: &Visitor,
        body: Bytes,
        payload: Parsed,
    ) -> Result<Response, Refusal> {
        let Some(holder) = replicas.other(sessions::opener_of(visitor.channel_id())) else {
            return self.post_to_channel(visitor, payload).await;
        };
        let relayed = replicas.relay(holder, &visitor.head, body, None).await;
        relayed
            .map_err(|fault| fault.refusal(request_id(&payload), "this session's stream", "open /sse again"))
    }
}
