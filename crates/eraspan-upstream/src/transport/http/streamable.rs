//! Streamable HTTP, in both eras.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use eraspan_core::budget::{BUDGET, Source};
use eraspan_core::io::collect::{self, Unread};
use eraspan_core::text::with_causes;
use eraspan_core::wait::Backoff;
use eraspan_core::{Error, ErrorKind, Result};
use eraspan_proto::framing::{self, EventDecoder};
use eraspan_proto::message::{Answer, Invalid, Message, Payload, Pieces};
use eraspan_proto::{Revision, header};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;

use super::Headers;
use super::client::{self, HttpClient, Response};
use super::events::EventStream;
use crate::peer::Peer;
use crate::transport::{Fault, MessageSink, Mode, unusable_reply};

const REVISION: HeaderName = HeaderName::from_static(header::REVISION);
const SESSION: HeaderName = HeaderName::from_static(header::SESSION);
const LAST_EVENT: HeaderName = HeaderName::from_static(header::LAST_EVENT);

/// The least wait before resuming a call's stream.
const RESUME_PAUSE: Duration = Duration::from_millis(50);
const RESUME_ATTEMPTS: u32 = 3;

pub struct Streamable {
    client: HttpClient,
    /// For the modern era, which has no session and so no cookies.
    stateless_client: Arc<HttpClient>,
    /// Set when a handshake has settled it.
    pub revision: OnceLock<Revision>,
    session: Mutex<Option<HeaderValue>>,
    pub retry_hint: Mutex<Option<Duration>>,
}

impl Streamable {
    pub fn new(client: Arc<HttpClient>) -> Streamable {
        Streamable {
            client: client.for_session(),
            stateless_client: client,
            revision: OnceLock::new(),
            session: Mutex::default(),
            retry_hint: Mutex::default(),
        }
    }

    pub fn has_session(&self) -> bool {
        self.session.lock().is_some()
    }

    /// Some servers name a session even as they refuse `initialize`.
    pub fn forget_session(&self) {
        *self.session.lock() = None;
    }

    fn client_for(&self, mode: &Mode) -> &HttpClient {
        if let Mode::Session = mode { &self.client } else { &self.stateless_client }
    }

    pub async fn end_session(&self) {
        _ = self.client.send(Method::DELETE, None, &self.headers(Mode::Session), Bytes::new()).await;
    }

    fn headers(&self, mode: Mode) -> Headers {
        if let Mode::Stateless(headers) = mode {
            return headers;
        }
        let revision =
            self.revision.get().map(|revision| (REVISION, HeaderValue::from_static(revision.name())));
        revision.into_iter().chain(self.session.lock().clone().map(|session| (SESSION, session))).collect()
    }

    pub async fn send(&self, message: Bytes, mode: Mode) -> Result<(), Fault> {
        let response = self.client_for(&mode).send(Method::POST, None, &self.headers(mode), message).await?;
        if !response.status().is_success() {
            return Err(client::fault_of(&self.client.peer, None, response).await);
        }
        client::release(response.into_body());
        Ok(())
    }

    pub async fn request(
        &self,
        id: u64,
        message: Pieces,
        mode: Mode,
        sink: &impl MessageSink,
    ) -> Result<Answer, Fault> {
        let (peer, in_session) = (&self.client.peer, matches!(mode, Mode::Session));
        let client = self.client_for(&mode);
        let headers = self.headers(mode);
        let response = client.send(Method::POST, None, &headers, message).await?;
        let status = response.status();
        if status.is_success() && headers.is_empty() {
            // Only `initialize` goes out with no headers. A copy, or it would pin the connection's buffer.
            let session = response
                .headers()
                .get(SESSION)
                .and_then(|session| HeaderValue::from_bytes(session.as_bytes()).ok());
            *self.session.lock() = session;
        }
        if status.is_success() && client::has_type(&response, "text/event-stream") {
            return Box::pin(self.read_stream(id, response, in_session, sink)).await;
        }
        if status == StatusCode::ACCEPTED && self.revision.get().is_some() {
            // Some servers answer on the GET stream.
            return std::future::pending().await;
        }
        if !status.is_success() || !client::has_type(&response, "application/json") {
            return Err(Box::pin(client::fault_of(peer, Some(id), response)).await);
        }
        let limit = peer.options.max_message_bytes;
        let payload =
            match collect::body(&mut response.into_body().whole(), limit, Source::Server, None).await {
                Ok(body) => peer.parse_any_size(Ok(body)).await,
                Err(Unread::TooLarge) => {
                    Err(Invalid { id: None, is_response: true, error: framing::too_large(limit) })
                }
                Err(Unread::NoRoom) => Err(Invalid { id: None, is_response: true, error: BUDGET.refusal() }),
                Err(Unread::Broken(error)) => {
                    return Err(cut_off(peer, &with_causes(&*error)).caused_by(error).into());
                }
                Err(Unread::Stalled) => return Err(cut_off(peer, "it stalled").into()),
            };
        let payload = payload.map_err(|invalid| unusable_reply(peer, &invalid))?;
        let no_answer = || peer.error(ErrorKind::Protocol, "its response holds no reply to our request");
        Ok(take_answer(sink, id, payload).ok_or_else(no_answer)?)
    }

    /// Reads a request's own stream, and resumes it if it is in a session.
    async fn read_stream(
        &self,
        id: u64,
        response: Response,
        in_session: bool,
        sink: &impl MessageSink,
    ) -> Result<Answer, Fault> {
        let peer = &self.client.peer;
        let (mut decoder, mut backoff) =
            (EventDecoder::new(peer.options.max_message_bytes), Backoff::default());
        let mut events = EventStream::new(response.into_body());
        loop {
            let resumed_from = decoder.last_id().map(String::from);
            let why = loop {
                let event = match events.next(&mut decoder).await {
                    Ok(Some(event)) => event,
                    Ok(None) => break "it closed the stream".to_owned(),
                    Err(error) => break with_causes(&error),
                };
                // Some HTTP+SSE servers open their stream for any method.
                if event.name == "endpoint" && self.revision.get().is_none() {
                    return Err(Fault::Status {
                        status: 405,
                        error: None,
                        said: "an endpoint event".into(),
                        has_challenge: false,
                        names_probe: false,
                    });
                }
                if event.name != "message" {
                    continue;
                }
                match peer.parse_any_size(event.data).await {
                    Ok(payload) => {
                        if let Some(answer) = take_answer(sink, id, payload) {
                            client::release(events.body);
                            return Ok(answer);
                        }
                    }
                    Err(invalid) if invalid.is_response => {
                        return Err(unusable_reply(peer, &invalid).into());
                    }
                    Err(invalid) => sink.receive(Err(invalid), Some(id)),
                }
            };
            *self.retry_hint.lock() = decoder.retry();
            if !in_session || decoder.last_id().is_none() {
                return Err(cut_off(peer, &why).into());
            }
            let pause =
                if decoder.last_id() == resumed_from.as_deref() { backoff.next() } else { RESUME_PAUSE };
            tokio::time::sleep(pause.max(decoder.retry().unwrap_or_default())).await;
            events = self.resume(&mut decoder, &mut backoff).await?;
        }
    }

    /// The request may have run, so no failure here may look like a refusal to read it.
    async fn resume(&self, decoder: &mut EventDecoder, backoff: &mut Backoff) -> Result<EventStream> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.get(decoder).await {
                Ok(events) => return Ok(events),
                Err(Fault::Failed(_)) if attempts < RESUME_ATTEMPTS => {
                    tokio::time::sleep(backoff.next()).await
                }
                Err(fault) => {
                    return Err(cut_off(
                        &self.client.peer,
                        &format!("resuming its stream failed with {}", fault.describe()),
                    ));
                }
            }
        }
    }

    /// Opens a GET stream, after the decoder's last event if there was one.
    pub async fn get(&self, decoder: &mut EventDecoder) -> Result<EventStream, Fault> {
        decoder.reconnect();
        let mut headers = self.headers(Mode::Session);
        headers.extend(
            decoder.last_id().and_then(|id| HeaderValue::from_str(id).ok()).map(|id| (LAST_EVENT, id)),
        );
        let response = self.client.send(Method::GET, None, &headers, Bytes::new()).await?;
        if !response.status().is_success() || !client::has_type(&response, "text/event-stream") {
            return Err(client::fault_of(&self.client.peer, None, response).await);
        }
        Ok(EventStream::new(response.into_body()))
    }
}

fn cut_off(peer: &Peer, why: &str) -> Error {
    peer.error(ErrorKind::Unreachable, format!("its reply never came, and the request may have run: {why}"))
}

/// Picks the answer to request `id` out of what came on its own stream, and passes the rest on.
fn take_answer(sink: &impl MessageSink, id: u64, payload: Payload) -> Option<Answer> {
    let mut found = None;
    let mut take = |message: Result<Message, Invalid>| match message {
        Ok(Message::Response(Some(theirs), answer)) if theirs.minted() == Some(id) => found = Some(answer),
        // An error here can be about nothing else, whatever id it names.
        Ok(Message::Response(theirs, Err(error)))
            if theirs.as_ref().and_then(|theirs| theirs.minted()).is_none() =>
        {
            found = Some(Err(error))
        }
        other => sink.receive(other.map(Payload::Single), Some(id)),
    };
    match payload {
        Payload::Single(message) => take(Ok(message)),
        Payload::Batch(batch) => batch.into_iter().for_each(take),
    }
    found
}
