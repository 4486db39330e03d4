//! Sends and receives raw messages on each transport.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use eraspan::{Error, ErrorKind, Result};
use eraspan_core::budget::Source;
use eraspan_core::io::collect::{self, Unread};
use eraspan_core::io::pipe::LineReader;
use eraspan_proto::detect;
use eraspan_proto::framing::{self, EventDecoder, Frame};
use eraspan_upstream::raw::{Child, Diagnostics, EventStream, Http, Incoming, Peer};
use http::{Method, Response, Uri, header};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

/// How long a child's exit may lag behind the end of its stdout.
const EXIT_LAG: Duration = Duration::from_secs(1);

/// Where messages arrive.
pub(super) enum Inbox {
    Lines(LineReader<Box<dyn AsyncRead + Send + Unpin>>),
    Events(EventStream, Box<EventDecoder>),
}

impl Inbox {
    pub fn events(peer: &Arc<Peer>, body: Incoming) -> Inbox {
        Inbox::Events(EventStream::new(body), Box::new(EventDecoder::new(peer.options.max_message_bytes)))
    }

    /// The next line, or the next event of this name. It is safe to cancel.
    pub async fn next(&mut self, name: &str) -> Option<Frame> {
        match self {
            Inbox::Lines(reader) => loop {
                let line = reader.next().await;
                if line.is_some() || !reader.fill().await.unwrap_or(false) {
                    return line;
                }
            },
            Inbox::Events(stream, decoder) => loop {
                let event = stream.next(decoder).await.ok()??;
                // An empty event only primes the stream for resuming.
                if event.name == name && !event.data.as_ref().is_ok_and(Bytes::is_empty) {
                    return Some(event.data);
                }
            },
        }
    }
}

pub(super) struct Pipe {
    stdin: Option<Box<dyn AsyncWrite + Send + Unpin>>,
    child: Child,
}

impl Pipe {
    pub fn open(peer: &Arc<Peer>) -> Result<(Pipe, Inbox)> {
        let pipes = peer.spawn(&[], Diagnostics::Kept)?;
        let lines = LineReader::new(pipes.stdout, peer.options.max_message_bytes, Source::Server);
        Ok((Pipe { stdin: Some(pipes.stdin), child: pipes.child }, Inbox::Lines(lines)))
    }

    /// A child that is gone shows at its stdout, so a failed write is not reported.
    pub async fn write(&mut self, message: &[u8]) {
        let (Some(stdin), mut line) = (&mut self.stdin, Vec::new()) else { return };
        framing::write_line(&mut line, message);
        _ = stdin.write_all(&line).await;
        _ = stdin.flush().await;
    }

    pub async fn why_closed(&mut self, peer: &Arc<Peer>) -> Error {
        let status = tokio::time::timeout(EXIT_LAG, self.child.ended()).await.ok().flatten();
        let sign = status.map_or("it closed its stdout".into(), |status| format!("it exited ({status})"));
        self.child.explain(peer.error(ErrorKind::Unreachable, sign))
    }

    pub async fn stop(&mut self) {
        self.stdin = None;
        self.child.stop().await;
    }
}

/// Opens the HTTP+SSE transport, and returns its events and its endpoint.
pub(super) async fn open_events(peer: &Arc<Peer>, http: &Http) -> Result<(Inbox, Uri)> {
    let response = http.send(Method::GET, None, &Vec::new(), Bytes::new()).await?;
    let status = response.status();
    if !status.is_success() || !has_type(&response, "text/event-stream") {
        let kind = if matches!(status.as_u16(), 401 | 403) {
            ErrorKind::Unauthorized
        } else {
            ErrorKind::Unreachable
        };
        return Err(peer.error(
            kind,
            format!("GET got HTTP {status} and no event stream; check the URL and the credentials"),
        ));
    }
    let mut inbox = Inbox::events(peer, response.into_body());
    let named = inbox.next("endpoint").await.and_then(Result::ok).ok_or_else(|| "no endpoint".to_owned());
    let endpoint = named.and_then(|named| http.resolve(String::from_utf8_lossy(&named).trim()));
    Ok((
        inbox,
        endpoint.map_err(|why| peer.error(ErrorKind::Protocol, format!("its event stream names {why}")))?,
    ))
}

pub(super) fn has_type(response: &Response<Incoming>, media_type: &str) -> bool {
    let content_type = response.headers().get(header::CONTENT_TYPE);
    content_type.is_some_and(|value| detect::is_media_type(value.as_bytes(), media_type))
}

/// A whole body, or a description of why there is none.
pub(super) async fn read_body(peer: &Arc<Peer>, body: &mut Incoming) -> Result<Bytes, String> {
    collect::body(body, peer.options.max_message_bytes, Source::Server, None).await.map_err(|unread| {
        match unread {
            Unread::TooLarge => "a body larger than maxMessageBytes".into(),
            Unread::NoRoom => "a body that does not fit into maxBufferedBytes".into(),
            _ => "a body that broke off".into(),
        }
    })
}

pub(super) fn describe_body(peer: &Arc<Peer>, response: &Response<Incoming>, body: &[u8]) -> String {
    let content_type = response.headers().get(header::CONTENT_TYPE);
    match content_type.map(|value| peer.excerpt(value.as_bytes())) {
        _ if body.is_empty() => "an empty body".into(),
        _ if has_type(response, "text/html") => "a web page".into(),
        Some(content_type) => format!("this {content_type}: {}", peer.excerpt(body)),
        None => format!("no Content-Type, and this: {}", peer.excerpt(body)),
    }
}
