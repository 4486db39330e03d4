//! Builds HTTP responses: a JSON message, an event stream, or an error.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use eraspan_core::budget::BUDGET;
use eraspan_core::outbox::Reader;
use eraspan_core::settings;
use eraspan_proto::message::{self, Id, Pieces};
use eraspan_proto::{RpcError, code, framing};
use futures_util::stream::BoxStream;
use http::StatusCode;
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use hyper::body::{Frame, SizeHint};
use tokio::time::{Instant, Sleep};

/// A quiet stream gets a comment this often, which keeps proxies from closing it and finds dead clients.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub type Response = http::Response<Body>;

pub enum Body {
    Whole(Pieces),
    Events(Box<Events>),
    /// Another replica's events.
    Relayed(BoxStream<'static, Bytes>),
}

fn whole(status: StatusCode, content_type: &'static str, body: impl Into<Pieces>) -> Response {
    let mut response = Response::new(Body::Whole(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn json(status: StatusCode, message: impl Into<Pieces>) -> Response {
    whole(status, "application/json", message)
}

pub fn text(status: StatusCode, text: impl Into<Bytes>) -> Response {
    whole(status, "text/plain; charset=utf-8", Into::<Bytes>::into(text))
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body::Whole(Pieces::default()));
    *response.status_mut() = status;
    response
}

/// Whether a stream may be sent for no other reason than that the reply takes time.
pub fn accepts_events(head: &Parts) -> bool {
    head.headers
        .get_all(header::ACCEPT)
        .iter()
        .any(|accept| accept.to_str().is_ok_and(|accept| accept.contains("text/event-stream")))
}

/// Holds a response's head back until `work` ends, a message waits, or `wait_limit` runs out.
pub async fn hold_head<T>(
    work: impl Future<Output = T>,
    reader: &Reader,
    head: &Parts,
    wait_limit: Duration,
) -> Option<T> {
    let timed_out = async {
        tokio::time::sleep(wait_limit).await;
        if !accepts_events(head) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        output = work => Some(output),
        _ = reader.readable() => None,
        () = timed_out => None,
    }
}

pub struct Events {
    reader: Reader,
    opening: Option<Bytes>,
    /// The stream's number in event ids, if it can be resumed.
    stream: Option<u64>,
    keep_alive: Pin<Box<Sleep>>,
    /// See [`Events::end_when`].
    early_end: Option<eraspan_core::BoxFuture<'static, Option<Bytes>>>,
    _held: Box<dyn Send>,
}

impl Events {
    /// `held` is dropped when the stream ends or the client hangs up.
    pub fn new(reader: Reader, held: impl Send + 'static) -> Events {
        // Some clients and proxies show a response only once its body has begun.
        let opening = Some(Bytes::from_static(b": open\n\n"));
        Events {
            reader,
            opening,
            stream: None,
            keep_alive: Box::pin(tokio::time::sleep(KEEP_ALIVE)),
            early_end: None,
            _held: Box::new(held),
        }
    }

    /// Ends the stream when `end` completes, with the last message that it may give. Of several, the first counts.
    pub fn end_when(&mut self, end: impl Future<Output = Option<Bytes>> + Send + 'static) {
        self.early_end = Some(match self.early_end.take() {
            None => Box::pin(end),
            Some(other) => Box::pin(async {
                tokio::select! {
                    last_message = other => last_message,
                    last_message = end => last_message,
                }
            }),
        });
    }

    pub fn opening_with(mut self, opening: impl Into<Bytes>) -> Events {
        self.opening = Some(opening.into());
        self
    }

    /// Gives each event an id. A primed stream starts with one, so that it can be resumed before its first message.
    pub fn resumable(mut self, stream: u64, primed: bool) -> Events {
        self.stream = Some(stream);
        if primed {
            let mut priming = Vec::new();
            framing::write_event(&mut priming, Some(&event_id(stream, self.reader.position())), b"");
            self.opening = Some(priming.into());
        }
        self
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        if let Some(opening) = self.opening.take() {
            return Poll::Ready(Some(opening));
        }
        if let Some(early_end) = &mut self.early_end
            && !self.reader.is_within_message()
            && let Poll::Ready(last_message) = early_end.as_mut().poll(context)
        {
            *early_end = Box::pin(std::future::ready(None));
            return Poll::Ready(last_message.map(|message| {
                let mut event = Vec::new();
                framing::write_event(&mut event, None, &message);
                event.into()
            }));
        }
        let out = match self.reader.poll_readable(context) {
            Poll::Ready(false) => return Poll::Ready(None),
            Poll::Ready(true) => {
                let mut out = Vec::new();
                let start = |out: &mut Vec<u8>, number| {
                    framing::start_event(out, self.stream.map(|stream| event_id(stream, number)).as_deref());
                };
                self.reader.take_into(&mut out, start, framing::EVENT_END);
                out.into()
            }
            Poll::Pending => {
                ready!(self.keep_alive.as_mut().poll(context));
                Bytes::from_static(b":\n\n")
            }
        };
        self.keep_alive.as_mut().reset(Instant::now() + KEEP_ALIVE);
        Poll::Ready(Some(out))
    }
}

fn event_id(stream: u64, number: u64) -> String {
    format!("{stream}-{number}")
}

/// The stream and the message that a `Last-Event-ID` names.
pub fn parse_event_id(id: &str) -> Option<(u64, u64)> {
    let (stream, number) = id.split_once('-')?;
    Some((stream.parse().ok()?, number.parse().ok()?))
}

impl From<Events> for Response {
    fn from(events: Events) -> Response {
        let mut response = Response::new(Body::Events(Box::new(events)));
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
        response
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Body>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match self.get_mut() {
            Body::Whole(pieces) => pieces.pop().map(|piece| BUDGET.track(piece)),
            Body::Events(events) => ready!(events.poll_next(context)),
            Body::Relayed(events) => ready!(events.as_mut().poll_next(context)),
        };
        Poll::Ready(next.map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Body::Whole(pieces) if !pieces.has_remaining())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Body::Whole(pieces) => SizeHint::with_exact(pieces.remaining() as u64),
            Body::Events(_) | Body::Relayed(_) => SizeHint::default(),
        }
    }
}

pub fn error_for(status: StatusCode, message: &str) -> RpcError {
    RpcError::new(
        if status.is_server_error() { code::INTERNAL_ERROR } else { code::INVALID_REQUEST },
        message,
    )
}

/// An HTTP error, whose body is a JSON-RPC error that says why.
pub struct Refusal(Box<Response>);

impl Refusal {
    pub fn rpc(status: StatusCode, id: Option<&Id>, error: RpcError) -> Refusal {
        Refusal(Box::new(json(status, message::encode_response(id, &Err(settings::named_error(error))))))
    }

    pub fn new(status: StatusCode, message: &str) -> Refusal {
        Refusal::rpc(status, None, error_for(status, message))
    }

    pub fn method(allowed: &'static str, message: &str) -> Refusal {
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, message).with_header(header::ALLOW, allowed)
    }

    pub fn with_header(mut self, name: HeaderName, value: &'static str) -> Refusal {
        self.0.headers_mut().insert(name, HeaderValue::from_static(value));
        self
    }
}

impl From<Response> for Refusal {
    fn from(response: Response) -> Refusal {
        Refusal(Box::new(response))
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Response {
        *refusal.0
    }
}
