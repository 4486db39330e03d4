//! The stdio transport, on any pair of byte streams.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan_core::budget::Source;
use eraspan_core::io::pipe::{self, LineReader};
use eraspan_core::outbox::Outbox;
use eraspan_core::{ErrorKind, time_slice};
use eraspan_proto::framing::Frame;
use eraspan_proto::message::{Invalid, Payload};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use super::MessageSink;
use crate::options::Streams;
use crate::peer::Peer;
use crate::workaround::Workaround;

const MIN_WRITE_TIMEOUT: Duration = Duration::from_secs(60);

/// The reading and the writing of one pair of streams.
#[derive(Clone)]
pub struct Pipe<S> {
    pub peer: Arc<Peer>,
    pub outbox: Arc<Outbox>,
    pub sink: S,
    /// Cancelled to close the streams.
    pub closed: CancellationToken,
    /// Set whenever something is read.
    pub has_spoken: Arc<AtomicBool>,
    /// Held while a line is parsed on another thread, so that the end of the server can wait for its last reply.
    pub parsing: Arc<tokio::sync::Mutex<()>>,
}

impl<S: MessageSink> Pipe<S> {
    /// Carries messages both ways until either stream ends.
    pub async fn run(self, (input, output): Streams) {
        let ended = tokio::select! {
            ended = self.read_lines(input) => ended,
            ended = self.write_lines(output) => ended,
            () = self.closed.cancelled() => return self.sink.on_closed(self.peer.stopped()),
        };
        let why = ended.map_or_else(
            |error| format!("its connection broke: {error}"),
            |()| "it closed its connection".into(),
        );
        self.sink.on_closed(self.peer.error(ErrorKind::Unreachable, why));
    }

    /// A server that does one thing at a time reads nothing during a call, so it is given up only if it is silent too.
    pub async fn write_lines(&self, output: impl AsyncWrite + Unpin) -> io::Result<()> {
        let wait_limit = self.peer.options.call_timeout.max(MIN_WRITE_TIMEOUT);
        pipe::write_lines(&self.outbox, output, wait_limit, || self.has_spoken.swap(false, Relaxed)).await
    }

    /// Passes on each line until the stream ends.
    pub async fn read_lines(&self, input: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut lines = LineReader::new(input, self.peer.options.max_message_bytes, Source::Server);
        while lines.fill().await? {
            self.has_spoken.store(true, Relaxed);
            while let Some(frame) = lines.next().await {
                if time_slice::is_long(&frame) {
                    let (_parsing, peer) = (self.parsing.lock().await, self.peer.clone());
                    self.pass_on(time_slice::off_thread(move || parse(&peer, frame)).await);
                } else {
                    self.pass_on(parse(&self.peer, frame));
                }
            }
        }
        Ok(())
    }

    fn pass_on(&self, payload: Option<Result<Payload, Invalid>>) {
        if let Some(payload) = payload {
            self.sink.receive(payload, None);
        }
    }
}

/// A line from its first visible character on, if only escape sequences and spaces come before that.
fn after_escape_sequences(line: &bytes::Bytes) -> Option<bytes::Bytes> {
    if line.trim_ascii_start().first() != Some(&0x1b) {
        return None;
    }
    let visible = anstream::adapter::strip_bytes(line).find(|text| !text.trim_ascii().is_empty())?;
    Some(line.slice(visible.as_ptr().addr() - line.as_ptr().addr()..))
}

/// A line that is no message at all is reported, and gives nothing.
fn parse(peer: &Peer, frame: Frame) -> Option<Result<Payload, Invalid>> {
    let text = frame.as_ref().ok().cloned();
    if let Some(rest) = text.as_ref().and_then(after_escape_sequences)
        && let Ok(payload) = peer.parse(Ok(rest))
    {
        peer.work_around(Workaround::EscapeSequence);
        return Some(Ok(payload));
    }
    let payload = peer.parse(frame);
    let is_unusable = match &payload {
        Ok(Payload::Single(_)) => false,
        Ok(Payload::Batch(batch)) => batch.iter().all(Result::is_err),
        Err(_) => true,
    };
    let Some(noise) = text.filter(|text| is_unusable && is_noise(text)) else {
        return Some(payload);
    };
    // A banner or a log line is worth quoting. An object may hold a payload, and is not.
    let start = noise.split(|byte| *byte == b'{').next().unwrap_or_default();
    let rest = if start.len() < noise.len() { "{…" } else { "" };
    // Events quote nothing: any principal reads them, and only those that are alike are counted as one.
    let summary = "a line on its stdout is no JSON-RPC and was skipped";
    let quote = peer.excerpt(start);
    peer.complain_apart(summary, format!("{summary}: \"{quote:.100}{rest}\"; it should log to stderr"));
    None
}

/// A structured log line can have an `id` and an `error` too, and must neither fail a call nor get a reply.
fn is_noise(text: &[u8]) -> bool {
    const MARK: &[u8] = br#""jsonrpc""#;
    !matches!(text.trim_ascii_start().first(), Some(b'{' | b'['))
        || !text.windows(MARK.len()).any(|part| part == MARK)
}
