//! An HTTP/1.1 client whose connections are driven by the task that waits for the response.
//!
//! hyper's client passes each request and its body through channels, which adds about a tenth to a small call's CPU.

mod body;
mod connection;
mod framing;
mod gzip;
mod head;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::{Buf, Bytes};
use eraspan_proto::message::Pieces;
use http::header::CONNECTION;
use http::{HeaderName, HeaderValue, Method, Response, StatusCode, Uri};
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::body::Incoming;
pub(super) use self::connection::Connection;

/// A request whose head is written.
pub(super) struct Request {
    head: Bytes,
    body: Pieces,
    is_head_only: bool,
    /// Whether it asks the server to close the connection, which need not say so in turn.
    is_last: bool,
}

impl Request {
    /// A proxy is told the whole URI, and a server only its path.
    pub fn new<'h>(
        method: &Method,
        uri: &Uri,
        to_proxy: bool,
        headers: impl Iterator<Item = (&'h HeaderName, &'h HeaderValue)>,
        body: Pieces,
    ) -> Request {
        let mut is_last = false;
        let headers = headers.inspect(|(name, value)| {
            is_last |=
                *name == CONNECTION && head::items(value).any(|item| item.eq_ignore_ascii_case(b"close"));
        });
        let head = head::write(method, uri, to_proxy, headers, body.remaining());
        Request { head, body, is_head_only: method == Method::HEAD, is_last }
    }

    pub fn body_bytes(&self) -> u64 {
        self.body.remaining() as u64
    }
}

/// The idle connections to one origin.
pub(super) struct Pool {
    idle_timeout: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each with the time when it expires, the oldest first.
    idle: VecDeque<(Instant, Box<Connection>)>,
    is_swept: bool,
}

impl Pool {
    pub fn new(idle_timeout: Duration) -> Arc<Pool> {
        Arc::new(Pool { idle_timeout, state: Mutex::default() })
    }

    /// The connection that was used last, of those that the server has not closed.
    pub fn take(&self) -> Option<Box<Connection>> {
        loop {
            let (expires, mut connection) = self.state.lock().idle.pop_back()?;
            if Instant::now() < expires && connection.is_quiet() {
                return Some(connection);
            }
        }
    }

    /// Returns with the response's head. The connection joins the pool once the body has been read to its end.
    pub async fn send(
        self: &Arc<Pool>,
        mut connection: Box<Connection>,
        request: Request,
    ) -> io::Result<Response<Incoming>> {
        connection.queue(request.head, request.body);
        let mut reader = head::Reader::new(request.is_head_only);
        let head = std::future::poll_fn(|context| connection.poll_head(context, &mut reader)).await?;
        // A server may accept a message before it has read it, and nothing else would send the rest.
        if head.response.status() == StatusCode::ACCEPTED {
            connection.finish_sending().await?;
        }
        connection.idle_limit = head.idle_limit;
        let home = if head.keeps_alive && !request.is_last { Arc::downgrade(self) } else { Weak::new() };
        Ok(head.response.map(|framing| Incoming::new(connection, framing, home)))
    }

    fn put(self: &Arc<Pool>, connection: Box<Connection>) {
        let mut state = self.state.lock();
        let idle_time = connection.idle_limit.map_or(self.idle_timeout, |limit| limit.min(self.idle_timeout));
        state.idle.push_back((Instant::now() + idle_time, connection));
        if !std::mem::replace(&mut state.is_swept, true) {
            drop(state);
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }

    /// Closes the connections that have expired, and tells when the next one will.
    fn close_expired(&self) -> Option<Instant> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.idle.retain(|(expires, _)| now < *expires);
        state.is_swept = !state.idle.is_empty();
        state.idle.front().map(|(expires, _)| *expires)
    }
}

async fn sweep(pool: Weak<Pool>) {
    let mut next = pool.upgrade().map(|pool| Instant::now() + pool.idle_timeout);
    while let Some(expires) = next {
        tokio::time::sleep_until(expires).await;
        next = pool.upgrade().and_then(|pool| pool.close_expired());
    }
}

/// Digits alone, where `from_str_radix` would take a sign too.
fn number(digits: &[u8], radix: u32) -> Option<u64> {
    let add = |sum: u64, digit: &u8| {
        sum.checked_mul(radix.into())?.checked_add(char::from(*digit).to_digit(radix)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

fn malformed(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("its response is not valid HTTP: {what}"))
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection before its response was complete")
}
