//! The three ways in which bytes reach a server: a pipe, Streamable HTTP, and HTTP+SSE.
//!
//! A transport knows no era and no owner. It hands what it reads to a [`MessageSink`].

pub mod child;
mod fault;
pub mod http;
mod open_files;
pub mod pipe;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use eraspan_core::Error;
use eraspan_core::outbox::Outbox;
use eraspan_proto::message::{Answer, Invalid, Payload, Pieces};

pub use self::fault::{Fault, unusable_reply};
use self::http::Headers;
use self::http::sse::SseEndpoint;
use self::http::streamable::Streamable;
use crate::Transport;

/// Takes what a transport reads. No method may wait.
pub trait MessageSink: Clone + Send + Sync + 'static {
    /// `origin` is the request on whose own stream it came.
    fn receive(&self, payload: Result<Payload, Invalid>, origin: Option<u64>);

    /// The server is gone, for this reason.
    fn on_closed(&self, why: Error);
}

/// An open transport.
pub enum Wire {
    Pipe(Arc<Outbox>),
    Http(Streamable),
    Sse(SseEndpoint),
}

/// How a message travels on Streamable HTTP. The other transports ignore it.
pub enum Mode {
    /// In the session. A request's stream is resumed if it breaks.
    Session,
    /// On its own, with these headers.
    Stateless(Headers),
}

impl Wire {
    pub fn transport(&self) -> Transport {
        match self {
            Wire::Pipe(_) => Transport::Stdio,
            Wire::Http(_) => Transport::Http,
            Wire::Sse(_) => Transport::Sse,
        }
    }

    /// Sends a request. It returns only what comes on the request's own stream, or a failure to send.
    pub async fn request(
        &self,
        id: u64,
        message: Pieces,
        mode: Mode,
        sink: &impl MessageSink,
    ) -> Result<Answer, Fault> {
        match self {
            Wire::Http(http) => return Box::pin(http.request(id, message, mode, sink)).await,
            Wire::Pipe(outbox) => outbox.send(message).await,
            Wire::Sse(endpoint) => Box::pin(endpoint.post(Some(id), message.into())).await?,
        }
        std::future::pending().await
    }

    /// Sends a message that gets no answer.
    pub async fn send(&self, message: Bytes, mode: Mode) -> Result<(), Fault> {
        match self {
            Wire::Pipe(outbox) => outbox.send(message).await,
            Wire::Http(http) => http.send(message, mode).await?,
            Wire::Sse(endpoint) => endpoint.post(None, message).await?,
        }
        Ok(())
    }

    /// Queues a message at once where that is possible, and otherwise gives it back.
    pub fn offer(&self, message: Bytes) -> Option<Bytes> {
        let Wire::Pipe(outbox) = self else { return Some(message) };
        outbox.offer(message);
        None
    }

    /// The last SSE `retry` that the server gave.
    pub fn retry_hint(&self) -> Option<Duration> {
        if let Wire::Http(http) = self { *http.retry_hint.lock() } else { None }
    }
}
