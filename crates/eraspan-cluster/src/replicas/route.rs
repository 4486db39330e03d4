//! Decides which replica serves a request. It is relayed only if its work or its processes are on another replica.

use std::sync::Arc;

use bytes::Bytes;
use eraspan_edge::ReplicaId;
use eraspan_edge::http::body::Parsed;
use eraspan_edge::http::response::{self, Refusal, Response};
use eraspan_edge::http::sessions::{self, replica_of, unknown_session};
use eraspan_edge::http::{HttpRequest, HttpServer};
use eraspan_proto::message::{self, Id, Invalid, Message, Payload};
use eraspan_proto::{header, method};
use http::StatusCode;

use super::frame::Frame;
use super::local_session::{LocalSession, SettingsGuard};
use super::relay::{LEAVING, MAX_HOPS, refuse_if_leaving, until_closing};
use super::session_owner::{Claim, Predecessor};
use super::settings::is_setting;
use super::tasks::{TaskRoute, asks_for_task};
use super::tunnel::Fault;
use super::{Replicas, refusal, request_id};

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

impl Replicas {
    pub(super) fn other(&self, replica: Option<ReplicaId>) -> Option<ReplicaId> {
        replica.filter(|replica| *replica != self.me)
    }

    /// The other replica that asked the question with this id.
    fn asker(&self, id: Option<&Id>) -> Option<ReplicaId> {
        self.other(replica_of(id?.minted()?))
    }

    /// Relays a modern retry to the replica that its state names.
    async fn relay_retry(
        &self,
        incoming: &HttpRequest,
        body: Bytes,
        id: &Id,
        state: &str,
    ) -> Result<Retry, Refusal> {
        let parking = &incoming.edge.modern.parking;
        let parked = parking.open(state).and_then(|ticket| ticket.replica);
        // A child's own state may be good for its twin here, so that is tried if the other replica is out of reach.
        let labelled =
            || Some(parking.replica_label()?.split(state)?.0).filter(|_| self.backplane.check().is_ok());
        let Some(replica) = parked.or_else(labelled) else { return Ok(Retry::Anywhere) };
        if replica == self.me {
            return Ok(Retry::Here);
        }
        match self.relay(replica, &incoming.head, body, Some(id)).await {
            Ok(response) => Ok(Retry::Relayed(response)),
            Err(Fault::Gone) if parked.is_none() => Ok(Retry::Anywhere),
            Err(fault) => Err(fault.refusal(Some(id), "this requestState", RUN_AGAIN)),
        }
    }

    /// Sends each answer in a body to the replica that asked, and leaves what is for this one.
    async fn pass_on_answers(
        &self,
        incoming: &HttpRequest,
        body: &Bytes,
        payload: &mut Parsed,
    ) -> Result<Option<Response>, Fault> {
        match payload {
            Ok(Payload::Single(Message::Response(id, _))) | Err(Invalid { id, is_response: true, .. }) => {
                let Some(asker) = self.asker(id.as_ref()) else { return Ok(None) };
                return self.relay(asker, &incoming.head, body.clone(), None).await.map(Some);
            }
            Ok(Payload::Batch(batch)) => {
                let mut answers = Vec::new();
                batch.retain(|message| {
                    let Ok(Message::Response(id, answer)) = message else { return true };
                    let encoded = |asker| (asker, message::encode_response(id.as_ref(), answer));
                    self.asker(id.as_ref()).map(|asker| answers.push(encoded(asker))).is_none()
                });
                for (asker, answer) in answers {
                    self.relay(asker, &incoming.head, answer, None).await?;
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// Relays a request to the session's owner, or takes that role if the owner is absent.
    async fn reach_owner(
        self: &Arc<Replicas>,
        local: &Arc<LocalSession>,
        incoming: &HttpRequest,
        body: &Bytes,
        id: Option<&Id>,
        may_repeat: bool,
    ) -> Result<Reached, Refusal> {
        let (mut absent, mut failure) = (None, None);
        let refuse = |fault: Fault| fault.refusal(id, "this session", "try again");
        // Each move takes a round to relay and a round to claim.
        for _ in 0..2 * MAX_HOPS {
            let guard = local.guard().await;
            let owner = local.stored().record.owner;
            if owner == self.me || absent == Some(owner) {
                let last_event = incoming.header(header::LAST_EVENT);
                let claim = self.claim(local, guard, Predecessor::Absent(owner), last_event).await;
                if let Some(fault) = failure {
                    return Err(refuse(fault));
                }
                match claim.map_err(|error| refusal(&error, id))? {
                    Claim::Won(guard) => return Ok(Reached::Here(guard)),
                    Claim::Lost => continue,
                    Claim::Ended => return Err(unknown_session()),
                }
            }
            drop(guard);
            if failure.is_some() {
                break;
            }
            match self.relay(owner, &incoming.head, body.clone(), id).await {
                Ok(response) if response.status() != LEAVING => return Ok(Reached::Elsewhere(response)),
                Ok(_) | Err(Fault::Gone) => absent = Some(owner),
                Err(Fault::Silent) => {
                    (absent, failure) = (Some(owner), (!may_repeat).then_some(Fault::Silent))
                }
                // If it was only a message that was lost, the owner and the session's processes are still there.
                Err(Fault::Lost) if may_repeat => {}
                Err(fault) => return Err(refuse(fault)),
            }
        }
        Err(refuse(failure.unwrap_or_else(Fault::too_many_hops)))
    }
}

/// Where a modern retry is served.
enum Retry {
    Relayed(Response),
    Here,
    /// Its state ties it to no replica that can be reached.
    Anywhere,
}

enum Reached {
    Elsewhere(Response),
    Here(SettingsGuard),
}

impl Replicas {
    /// A POST to `/mcp`.
    pub(super) async fn post_among(
        self: &Arc<Replicas>,
        server: &Arc<HttpServer>,
        incoming: HttpRequest,
        mount: &str,
        body: Bytes,
        payload: Parsed,
    ) -> Result<Response, Refusal> {
        if !incoming.is_modern(&payload) {
            return Box::pin(self.post_in_session(server, incoming, mount, body, payload)).await;
        }
        if let Ok(Payload::Single(Message::Request(id, request))) = &payload
            && let Some(state) = request.params().str("requestState")
        {
            match Box::pin(self.relay_retry(&incoming, body.clone(), id, &state)).await? {
                Retry::Relayed(response) => return Ok(response),
                Retry::Here => return server.post(incoming, payload).await,
                Retry::Anywhere => {}
            }
        }
        match self.route_by_task(&incoming, &body, &payload).await? {
            TaskRoute::Relayed(response) => return Ok(response),
            TaskRoute::Here => return server.post(incoming, payload).await,
            TaskRoute::Anywhere => {}
        }
        if matches!(incoming.client_name(), Ok(Some(_))) {
            return Box::pin(self.post_as_named(server, incoming, mount, body, payload)).await;
        }
        server.post(incoming, payload).await
    }

    async fn post_in_session(
        self: &Arc<Replicas>,
        server: &Arc<HttpServer>,
        incoming: HttpRequest,
        mount: &str,
        body: Bytes,
        mut payload: Parsed,
    ) -> Result<Response, Refusal> {
        let id = request_id(&payload).cloned();
        let is_initialize = matches!(&payload, Ok(Payload::Single(Message::Request(_, it))) if it.method() == method::INITIALIZE);
        let joined = match incoming.head.headers.contains_key(header::SESSION) {
            true => Some(self.join(server, &incoming, mount, id.as_ref()).await),
            false => None,
        };
        let (_in_use, local) = match joined {
            Some(Ok(joined)) => joined,
            _ if is_initialize => return self.initialize_shared(server, incoming, mount, payload).await,
            Some(Err(refusal)) => return Err(refusal),
            None => return server.post_legacy(&incoming, payload).await,
        };
        match self.route_by_task(&incoming, &body, &payload).await? {
            TaskRoute::Relayed(response) => return Ok(response),
            TaskRoute::Here => return server.post_legacy(&incoming, payload).await,
            TaskRoute::Anywhere => {}
        }
        // A session's tasks all run on one replica, so that `tasks/list` finds them.
        let pinned = match asks_for_task(&payload) {
            true => self.pin(&local).await,
            false => self.pin_if_needed(&local, &incoming, mount).await,
        };
        pinned.map_err(|error| refusal(&error, id.as_ref()))?;
        let is_pinned = local.stored().record.is_pinned;
        let (mut settings, mut has_others) = (Vec::new(), false);
        for message in messages(&payload) {
            match message {
                Message::Request(_, request) if is_setting(request) => settings.push(request.clone()),
                _ => has_others = true,
            }
        }
        let is_answer = matches!(
            payload,
            Ok(Payload::Single(Message::Response(..))) | Err(Invalid { is_response: true, .. })
        );
        let is_for_owner = !settings.is_empty() || is_pinned && !is_answer;
        if is_for_owner {
            refuse_if_leaving(&incoming)?;
        }
        let mut guard = None;
        // A pinned session's calls take no turn, or they would wait for each other's subscriptions.
        if !settings.is_empty() || is_for_owner && !self.owns(&local) {
            match self.reach_owner(&local, &incoming, &body, id.as_ref(), !has_others).await? {
                Reached::Elsewhere(response) => return Ok(response),
                Reached::Here(taken) => guard = Some(taken).filter(|_| !settings.is_empty()),
            }
        }
        let passed_on = self.pass_on_answers(&incoming, &body, &mut payload).await;
        if let Some(response) = passed_on.map_err(|fault| fault.refusal(None, "this question", RUN_AGAIN))? {
            return Ok(response);
        }
        for message in messages(&payload) {
            if let Message::Notification(notification) = message
                && notification.method() == method::CANCELLED
                && let Some(request) = notification.params().get("requestId")
            {
                let cancel =
                    Frame::Cancel(local.id.clone().into(), Bytes::copy_from_slice(request.as_bytes()));
                self.announce(&cancel).await.map_err(|error| refusal(&error, None))?;
            }
        }
        let response = match guard {
            Some(guard) => self.set(server, local.clone(), guard, incoming, payload, settings).await?,
            None => server.post_legacy(&incoming, payload).await?,
        };
        if !is_pinned && !is_answer {
            self.check_unpinned_request(&local, id.as_ref()).await?;
        }
        Ok(response)
    }

    async fn initialize_shared(
        &self,
        server: &HttpServer,
        mut incoming: HttpRequest,
        mount: &str,
        payload: Parsed,
    ) -> Result<Response, Refusal> {
        let id = request_id(&payload).cloned();
        self.backplane.check().map_err(|error| refusal(&error, id.as_ref()))?;
        incoming.head.headers.remove(header::SESSION);
        let response = server.post_legacy(&incoming, payload).await?;
        let opened =
            response.headers().get(header::SESSION).and_then(|id| server.sessions.get(id.to_str().ok()?));
        if let Some(session) = opened
            && let Err(error) = self.share(&incoming, mount, &session).await
        {
            server.sessions.end(&session.id);
            return Err(refusal(&error, id.as_ref()));
        }
        Ok(response)
    }

    /// A GET of `/mcp` in a session.
    pub(super) async fn open_stream_among(
        self: &Arc<Replicas>,
        server: &HttpServer,
        mut incoming: HttpRequest,
        mount: &str,
    ) -> Result<Response, Refusal> {
        let (_in_use, local) = self.join(server, &incoming, mount, None).await?;
        let resumed =
            incoming.header(header::LAST_EVENT).and_then(response::parse_event_id).map(|(stream, _)| stream);
        if let Some(stream) = resumed.filter(|stream| !sessions::is_standalone(*stream)) {
            let Some(runner) = self.other(replica_of(stream)) else { return server.open_stream(&incoming) };
            let relayed = self.relay(runner, &incoming.head, Bytes::new(), None).await;
            return relayed.map_err(|fault| fault.refusal(None, "this stream", RUN_AGAIN));
        }
        refuse_if_leaving(&incoming)?;
        let has_stayed = self.owns(&local) && resumed.and_then(replica_of) == Some(self.me);
        self.pin_if_needed(&local, &incoming, mount).await.map_err(|error| refusal(&error, None))?;
        let claim = if local.stored().record.is_pinned {
            Claim::Lost
        } else {
            let (guard, last_event) = (local.guard().await, incoming.header(header::LAST_EVENT));
            let claim = self.claim(&local, guard, Predecessor::Anyone, last_event).await;
            claim.map_err(|error| refusal(&error, None))?
        };
        let _guard = match claim {
            Claim::Won(guard) => guard,
            Claim::Ended => return Err(unknown_session()),
            // The role does not follow the stream of a pinned session.
            Claim::Lost => match self.reach_owner(&local, &incoming, &Bytes::new(), None, true).await? {
                Reached::Elsewhere(response) => return Ok(until_closing(response, &incoming)),
                Reached::Here(guard) => guard,
            },
        };
        if !has_stayed {
            // It counts another stream's events.
            incoming.head.headers.remove(header::LAST_EVENT);
        }
        server.open_stream(&incoming)
    }

    /// A DELETE of `/mcp` in a session.
    pub(super) async fn delete_among(
        &self,
        server: &HttpServer,
        incoming: HttpRequest,
        mount: &str,
    ) -> Result<Response, Refusal> {
        let (id, _) = self.look_up(server, &incoming, mount, None).await?;
        self.records.remove_if(id, |_| true).await.map_err(|error| refusal(&error, None))?;
        server.sessions.end(id);
        // A replica that misses this finds the record gone.
        _ = self.announce(&Frame::Ended(id.to_owned().into())).await;
        Ok(response::empty(StatusCode::OK))
    }

    /// A POST of the HTTP+SSE transport, whose session lives and dies with its stream.
    pub(super) async fn post_to_channel_among(
        &self,
        server: &HttpServer,
        incoming: &HttpRequest,
        body: Bytes,
        payload: Parsed,
    ) -> Result<Response, Refusal> {
        let Some(owner) = self.other(sessions::opener_of(incoming.channel_id())) else {
            return server.post_to_channel(incoming, payload).await;
        };
        let relayed = self.relay(owner, &incoming.head, body, None).await;
        relayed
            .map_err(|fault| fault.refusal(request_id(&payload), "this session's stream", "open /sse again"))
    }
}
