//! Streamable HTTP in the legacy era: POST, the GET stream, resuming, and DELETE.

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::outbox::Outbox;
use eraspan_core::{ClientId, ClientKind, KnownClient};
use eraspan_proto::message::{Id, Message, Payload};
use eraspan_proto::{Request, Revision, RpcError, header, method};
use http::{HeaderValue, StatusCode};

use super::body::Parsed;
use super::header_names;
use super::response::{self, Events, Refusal, Response};
use super::sessions::{self, Client, InUse};
use super::{HttpRequest, HttpServer};
use crate::detect::no_era;
use crate::legacy::{LegacyClient, SessionInit, Work};

/// No legacy status depends on the answer, and a call can be resumed only once its stream has begun.
const HOLD_HEAD: Duration = Duration::from_secs(1);

impl HttpServer {
    pub async fn post_legacy(&self, incoming: &HttpRequest, payload: Parsed) -> Result<Response, Refusal> {
        let bad_request = |id: Option<&Id>, error| Refusal::rpc(StatusCode::BAD_REQUEST, id, error);
        let (session, client) = match (self.find_session(incoming), &payload) {
            (Some(Ok(found)), _) => found,
            (_, Err(invalid)) => return Err(bad_request(invalid.id.as_ref(), invalid.error.clone())),
            (_, Ok(Payload::Single(Message::Request(id, request))))
                if request.method() == method::INITIALIZE =>
            {
                return Box::pin(self.initialize(incoming, id.clone(), request.clone())).await;
            }
            (Some(Err(refusal)), _) => return Err(refusal),
            (None, Ok(Payload::Single(Message::Request(id, _)))) => {
                return Err(bad_request(Some(id), no_era()));
            }
            (None, Ok(Payload::Batch(_))) => {
                return Err(bad_request(None, crate::legacy::no_batches("no session")));
            }
            (None, _) => {
                return Err(Refusal::new(
                    StatusCode::BAD_REQUEST,
                    "this message needs the Mcp-Session-Id that initialize returned",
                ));
            }
        };
        let stream = Arc::new(Outbox::resumable());
        let (work, owes_response) = match payload {
            Ok(Payload::Single(Message::Request(id, request))) => {
                (client.start(id, request, &incoming.identity, stream.clone()), true)
            }
            Ok(Payload::Batch(batch)) => {
                let has_requests = batch.iter().any(|message| matches!(message, Ok(Message::Request(..))));
                (
                    client
                        .start_batch(batch, &incoming.identity, &stream)
                        .map_err(|error| bad_request(None, error))?,
                    has_requests,
                )
            }
            Ok(Payload::Single(Message::Notification(notification))) => {
                if let Some(rest) = client.on_notification(notification, &incoming.identity) {
                    rest.await;
                }
                return Ok(response::empty(StatusCode::ACCEPTED));
            }
            Ok(Payload::Single(Message::Response(id, answer))) => {
                if let Some(id) = id {
                    client.session.answer(&id, answer);
                }
                return Ok(response::empty(StatusCode::ACCEPTED));
            }
            Err(invalid) => {
                client.fail_question(&invalid);
                return Err(bad_request(invalid.id.as_ref().filter(|_| !invalid.is_response), invalid.error));
            }
        };
        if !owes_response {
            let errors = work.await;
            return Ok(errors.map_or_else(
                || response::empty(StatusCode::ACCEPTED),
                |errors| response::json(StatusCode::BAD_REQUEST, errors),
            ));
        }
        Ok(respond(
            incoming,
            is_primed(&client),
            LegacyCall { work: Some(work), stream, session, number: None },
        )
        .await)
    }

    /// The session that a request names, if it names one.
    fn find_session(&self, incoming: &HttpRequest) -> Option<Result<(InUse, Arc<LegacyClient>), Refusal>> {
        let id = incoming.head.headers.get(&header_names::SESSION)?.to_str().unwrap_or_default();
        Some(self.sessions.find(incoming, id).and_then(|session| {
            let Client::Streamable(client) = &session.client else { return Err(sessions::unknown_session()) };
            if incoming
                .header(&header_names::REVISION)
                .is_some_and(|named| Revision::from_name(named).is_none())
            {
                let message = format!(
                    "this MCP-Protocol-Version is unknown; send the session's, {}",
                    client.revision()
                );
                return Err(Refusal::new(StatusCode::BAD_REQUEST, &message));
            }
            let client = client.clone();
            Ok((session, client))
        }))
    }

    pub fn new_client(
        &self,
        incoming: &HttpRequest,
        initialize: &Request,
    ) -> Result<Arc<LegacyClient>, RpcError> {
        let init = SessionInit {
            client: KnownClient::new(ClientId::next(), ClientKind::Session),
            principal: incoming.identity.principal.clone(),
            standalone: Arc::new(Outbox::resumable()),
            in_flight: Arc::default(),
        };
        let client = LegacyClient::new(&incoming.edge.legacy, initialize, init)?;
        client.session.number_questions_after(self.sessions.first_number);
        Ok(client)
    }

    async fn initialize(
        &self,
        incoming: &HttpRequest,
        id: Id,
        request: Request,
    ) -> Result<Response, Refusal> {
        let client = self
            .new_client(incoming, &request)
            .map_err(|error| Refusal::rpc(StatusCode::BAD_REQUEST, Some(&id), error))?;
        let session = self.sessions.open(incoming, Client::Streamable(client.clone()))?;
        let mut unannounced = Unannounced { server: self, id: Some(&session.id) };
        let reply = client
            .start(id, request, &incoming.identity, client.session.standalone.clone())
            .await
            .ok_or_else(sessions::unknown_session)?;
        let mut response = response::json(StatusCode::OK, reply);
        if client.is_initialized()
            && let Ok(id) = HeaderValue::from_str(&session.id)
        {
            response.headers_mut().insert(&header_names::SESSION, id);
            unannounced.id = None;
        }
        Ok(response)
    }

    pub fn open_stream(&self, incoming: &HttpRequest) -> Result<Response, Refusal> {
        let (session, client) = self.find_session(incoming).unwrap_or_else(|| Err(needs_session()))?;
        let gone = || {
            Refusal::new(
                StatusCode::GONE,
                "the stream of this Last-Event-ID is no longer kept; its request may have run",
            )
        };
        let last_seen = incoming.header(header::LAST_EVENT).and_then(response::parse_event_id);
        let (number, stream) = match last_seen.filter(|(number, _)| !sessions::is_standalone(*number)) {
            None => (self.sessions.first_number, client.session.standalone.clone()),
            Some((number, _)) => (number, session.stream(number).ok_or_else(gone)?),
        };
        let has_lost_some = last_seen.is_some_and(|(_, last_seen)| !stream.rewind(last_seen));
        if stream.is_delivered() {
            if has_lost_some && !sessions::is_standalone(number) {
                return Err(gone());
            }
            // This is how SSE says "do not reconnect".
            return Ok(response::empty(StatusCode::NO_CONTENT));
        }
        if has_lost_some {
            tracing::warn!(
                "a client has resumed a stream, and some messages that it missed were no longer kept"
            );
        }
        Ok(Events::new(stream.attach(), session).resumable(number, is_primed(&client)).into())
    }

    pub fn delete_session(&self, incoming: &HttpRequest) -> Result<Response, Refusal> {
        let (session, _) = self.find_session(incoming).unwrap_or_else(|| Err(needs_session()))?;
        self.sessions.end(&session.id);
        Ok(response::empty(StatusCode::OK))
    }
}

/// Without a session this is the modern endpoint, which has neither GET nor DELETE.
fn needs_session() -> Refusal {
    Refusal::method(
        "POST",
        "GET and DELETE need an Mcp-Session-Id; POST a request, or use /sse for the 2024-11-05 transport",
    )
}

/// Earlier clients take an event with no data for a broken message.
fn is_primed(client: &LegacyClient) -> bool {
    client.revision() >= Revision::V2025_11_25
}

/// Ends a session whose id never reached its client.
struct Unannounced<'a> {
    server: &'a HttpServer,
    id: Option<&'a str>,
}

impl Drop for Unannounced<'_> {
    fn drop(&mut self) {
        self.id.iter().for_each(|id| self.server.sessions.end(id));
    }
}

/// A legacy call. A disconnect does not cancel it, so when dropped it goes on in a task of its own.
struct LegacyCall {
    work: Option<Work>,
    stream: Arc<Outbox>,
    session: InUse,
    /// The stream's number, once the client can know it.
    number: Option<u64>,
}

impl Drop for LegacyCall {
    fn drop(&mut self) {
        let (Some(work), Ok(runtime)) = (self.work.take(), tokio::runtime::Handle::try_current()) else {
            return;
        };
        let (stream, session, number) = (self.stream.clone(), self.session.clone(), self.number);
        if number.is_none() {
            // Nobody can resume it, so its questions had better go to the GET stream.
            stream.finish();
        }
        runtime.spawn(async move {
            work.await.into_iter().for_each(|response| stream.put(response));
            stream.finish();
            number.into_iter().for_each(|number| session.end_stream(number));
        });
    }
}

async fn respond(incoming: &HttpRequest, primed: bool, mut call: LegacyCall) -> Response {
    let reader = call.stream.attach();
    let ended = match &mut call.work {
        Some(work) => response::hold_head(work, &reader, &incoming.head, HOLD_HEAD).await,
        None => None,
    };
    match ended {
        Some(Some(reply)) if call.stream.is_empty() => {
            call.work = None;
            call.stream.finish();
            return response::json(StatusCode::OK, reply);
        }
        Some(reply) => call.work = Some(Box::pin(async { reply })),
        None => {}
    }
    let number = *call.number.insert(call.session.add_stream(call.stream.clone()));
    Events::new(reader, call.session.clone()).resumable(number, primed).into()
}
