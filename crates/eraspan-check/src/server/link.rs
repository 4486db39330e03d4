//! One connection to a server, with one request at a time. It repairs nothing and retries nothing.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use eraspan::upstream::Transport;
use eraspan::{ErrorKind, Result, method};
use eraspan_proto::framing::Frame;
use eraspan_proto::header;
use eraspan_proto::message::{self, Message, Payload};
use eraspan_upstream::raw::{Http, Incoming, Peer};
use http::{HeaderName, Method, Response, Uri};
use tokio::time::timeout;

use super::arrival::{self, Arrival};
use super::exchange::{Draft, Exchange, Headers, Outcome};
use super::wire::{self, Inbox, Pipe};

const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long we listen for what may still be on its way.
const LINGER: Duration = Duration::from_millis(500);
const MAX_STRAYS: usize = 100;

pub(super) struct Link<'a> {
    peer: &'a Arc<Peer>,
    wire: Wire,
    inbox: Option<Inbox>,
    /// What a legacy session adds to each HTTP request.
    pub session: Headers,
    last_id: u64,
    last_method: String,
    /// Whether a request was answered after we had given up on it.
    heard_late: bool,
    has_notified: bool,
    strays: Vec<Stray>,
}

enum Wire {
    Pipe(Pipe),
    /// With the endpoint of the HTTP+SSE transport, if that is in use.
    Http(Box<Http>, Option<Uri>),
}

/// Output that is no MCP message.
pub(super) struct Stray {
    pub after: String,
    pub what: String,
}

impl<'a> Link<'a> {
    pub async fn open(peer: &'a Arc<Peer>, transport: Transport) -> Result<Link<'a>> {
        let (wire, inbox) = match transport {
            Transport::Stdio => Pipe::open(peer).map(|(pipe, inbox)| (Wire::Pipe(pipe), Some(inbox)))?,
            Transport::Sse => {
                let http = peer.http()?;
                let silent = |_| peer.error(ErrorKind::Unreachable, "its event stream names no endpoint");
                let (inbox, endpoint) =
                    timeout(ENDPOINT_TIMEOUT, wire::open_events(peer, &http)).await.map_err(silent)??;
                (Wire::Http(Box::new(http), Some(endpoint)), Some(inbox))
            }
            _ => (Wire::Http(Box::new(peer.http()?), None), None),
        };
        let (session, last_method, strays) = (Headers::new(), String::new(), Vec::new());
        Ok(Link {
            peer,
            wire,
            inbox,
            session,
            last_id: 0,
            last_method,
            heard_late: false,
            has_notified: false,
            strays,
        })
    }

    pub async fn ask(&mut self, draft: Draft) -> Result<Exchange> {
        self.ask_within(draft, REPLY_TIMEOUT.min(self.peer.options.call_timeout)).await
    }

    /// The error is a reason to stop checking.
    pub async fn ask_within(&mut self, draft: Draft, limit: Duration) -> Result<Exchange> {
        (self.last_id, self.last_method) = (self.last_id + 1, draft.request.method().into());
        let mut status = None;
        let outcome =
            timeout(limit, self.exchange(&draft, &mut status)).await.unwrap_or(Outcome::Silent(limit));
        let exchange = Exchange { sent: draft.label, status, outcome };
        if status == Some(429) {
            let why = format!("{} got {exchange}; it limits requests, so check again later", exchange.sent);
            return Err(self.peer.error(ErrorKind::Unreachable, why));
        }
        Ok(exchange)
    }

    async fn exchange(&mut self, draft: &Draft, status: &mut Option<u16>) -> Outcome {
        let posted = self.post(message::encode_request(self.last_id, &draft.request), &draft.headers).await;
        let response = match posted {
            Err(error) => return Outcome::Lost(error),
            Ok(Some(response)) if self.is_streamable() || !response.status().is_success() => response,
            Ok(_) => return self.answer().await,
        };
        *status = Some(response.status().as_u16());
        if let Some(session) =
            response.headers().get(header::SESSION).filter(|_| draft.request.method() == method::INITIALIZE)
        {
            self.session = vec![(HeaderName::from_static(header::SESSION), session.clone())];
        }
        if self.is_streamable() && wire::has_type(&response, "text/event-stream") {
            self.inbox = Some(Inbox::events(self.peer, response.into_body()));
            return self.answer().await;
        }
        if let (Wire::Http(_, Some(endpoint)), 404 | 405) = (&self.wire, response.status().as_u16()) {
            let path = self.peer.excerpt(endpoint.path().as_bytes());
            return Outcome::Other(format!("nothing at the endpoint {path}, which its event stream names"));
        }
        self.answer_in_body(response).await
    }

    async fn answer_in_body(&self, mut response: Response<Incoming>) -> Outcome {
        let body = match wire::read_body(self.peer, response.body_mut()).await {
            Ok(body) => body,
            Err(why) => return Outcome::Other(why),
        };
        match Payload::parse(body.clone()) {
            Ok(Payload::Single(Message::Response(id, answer)))
                if wire::has_type(&response, "application/json")
                    && id.as_ref().map_or(answer.is_err(), |id| *id == self.last_id.into()) =>
            {
                answer.map_or_else(Outcome::Error, Outcome::Result)
            }
            _ => Outcome::Other(wire::describe_body(self.peer, &response, &body)),
        }
    }

    async fn answer(&mut self) -> Outcome {
        while let Some(inbox) = &mut self.inbox
            && let Some(frame) = inbox.next("message").await
        {
            if let Some(outcome) = self.receive(frame).await {
                return outcome;
            }
        }
        match &mut self.wire {
            Wire::Pipe(pipe) => Outcome::Lost(pipe.why_closed(self.peer).await),
            Wire::Http(..) => Outcome::Other("an event stream that ended with no answer".into()),
        }
    }

    /// Takes in one frame, and returns it if it answers the last request.
    async fn receive(&mut self, frame: Frame) -> Option<Outcome> {
        let (arrival, stray) = arrival::sort(self.peer, frame, self.last_id, self.has_notified);
        if let Some(what) = stray
            && self.strays.len() < MAX_STRAYS
            && self.strays.iter().all(|stray| stray.what != what)
        {
            self.strays.push(Stray { after: self.last_method.clone(), what });
        }
        match arrival {
            Arrival::Answer(outcome) => return Some(outcome),
            Arrival::Late => self.heard_late = true,
            Arrival::Asks(reply) => _ = self.post(reply, &Headers::new()).await,
            Arrival::Nothing => {}
        }
        None
    }

    /// Sends a notification. Over HTTP it returns the status.
    pub async fn notify(&mut self, draft: Draft) -> Option<u16> {
        self.has_notified = true;
        let posted = self.post(message::encode_notification(&draft.request), &draft.headers);
        Some(timeout(REPLY_TIMEOUT, posted).await.ok()?.ok()??.status().as_u16())
    }

    async fn post(&mut self, message: Bytes, headers: &Headers) -> Result<Option<Response<Incoming>>> {
        match &mut self.wire {
            Wire::Pipe(pipe) => {
                pipe.write(&message).await;
                Ok(None)
            }
            Wire::Http(http, endpoint) => {
                let headers = [&self.session[..], headers].concat();
                http.send(Method::POST, endpoint.as_ref(), &headers, message).await.map(Some)
            }
        }
    }

    /// Sends an HTTP request with no body to the URL, and returns the response if its head comes at once.
    pub async fn visit(&self, method: Method, headers: &Headers) -> Option<Response<Incoming>> {
        let Wire::Http(http, _) = &self.wire else { return None };
        let headers = [&self.session[..], headers].concat();
        timeout(self.peer.options.probe_timeout, http.send(method, None, &headers, Bytes::new()))
            .await
            .ok()?
            .ok()
    }

    pub fn has_session(&self) -> bool {
        self.session.iter().any(|(name, _)| name == header::SESSION)
    }

    fn is_streamable(&self) -> bool {
        matches!(self.wire, Wire::Http(_, None))
    }

    /// Whether a request that we gave up on has been answered after all.
    pub async fn was_only_slow(&mut self) -> bool {
        self.linger().await;
        self.heard_late
    }

    async fn linger(&mut self) {
        let Some(mut inbox) = self.inbox.take() else { return };
        let listen = async {
            while let Some(frame) = inbox.next("message").await {
                self.receive(frame).await;
            }
        };
        _ = timeout(LINGER, listen).await;
        self.inbox = Some(inbox);
    }

    /// Ends the process or the session, and returns what it wrote that was no message.
    pub async fn close(mut self) -> Vec<Stray> {
        if let Wire::Pipe(pipe) = &mut self.wire {
            pipe.stop().await;
            // A buffered print shows only when the process ends.
            self.last_method = "the end of stdin".into();
            self.linger().await;
        } else if self.has_session() {
            self.visit(Method::DELETE, &Headers::new()).await;
        }
        self.strays
    }
}
