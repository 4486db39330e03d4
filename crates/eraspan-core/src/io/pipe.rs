//! Reads and writes newline-delimited messages on a pair of byte streams.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use eraspan_proto::framing::{Frame, LineDecoder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::budget::{BUDGET, Source};
use crate::io::frame_charge::FrameCharge;
use crate::io::write_timeout::WriteTimeout;
use crate::outbox::Outbox;
use crate::time_slice::TimeSlice;

const READ_SIZE: usize = 64 << 10;

/// Both of its steps are safe to cancel.
pub struct LineReader<R> {
    stream: R,
    decoder: LineDecoder,
    buffer: Vec<u8>,
    /// How much of the buffer the decoder has taken.
    consumed: usize,
    has_ended: bool,
    charge: FrameCharge,
    slice: TimeSlice,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(stream: R, limit: usize, source: Source) -> LineReader<R> {
        LineReader {
            stream,
            decoder: LineDecoder::new(limit),
            buffer: Vec::with_capacity(READ_SIZE),
            consumed: 0,
            has_ended: false,
            charge: FrameCharge::new(BUDGET.charge(source)),
            slice: TimeSlice::default(),
        }
    }

    /// Reads once, after [`LineReader::next`] has given every line. It returns `false` at the end of the stream.
    pub async fn fill(&mut self) -> io::Result<bool> {
        if self.has_ended {
            return Ok(false);
        }
        self.charge.cover(self.decoder.gatherer(), &mut self.slice).await;
        self.buffer.clear();
        self.consumed = 0;
        if self.slice.wait_for(self.stream.read_buf(&mut self.buffer)).await? == 0 {
            // The last line may have no line break.
            self.buffer.push(b'\n');
            self.has_ended = true;
        }
        Ok(true)
    }

    /// The next line of those that have been read. In a flood it lets other tasks run first.
    pub async fn next(&mut self) -> Option<Frame> {
        if self.consumed == self.buffer.len() {
            return None;
        }
        self.slice.step().await;
        let mut input = &self.buffer[self.consumed..];
        let frame = self.decoder.next(&mut input);
        self.consumed = self.buffer.len() - input.len();
        Some(self.charge.complete(frame?))
    }
}

/// Writes an outbox until it is finished. Messages that wait together share one write.
///
/// It fails if the peer takes nothing for `wait_limit`, unless `is_alive` grants it as long again.
pub async fn write_lines(
    outbox: &Arc<Outbox>,
    mut stream: impl AsyncWrite + Unpin,
    wait_limit: Duration,
    is_alive: impl Fn() -> bool,
) -> io::Result<()> {
    let (mut out, mut write_timeout) = (Vec::new(), WriteTimeout::new(wait_limit));
    // A pipe cannot reconnect, so a reader that was cut off goes on with what is left.
    while !outbox.is_delivered() {
        let mut reader = outbox.attach();
        while reader.readable().await {
            reader.take_into(&mut out, |_, _| {}, b"\n");
            let mut rest = &out[..];
            while let Err(error) = std::future::poll_fn(|context| {
                poll_write_all(&mut stream, &mut rest, &mut write_timeout, context)
            })
            .await
            {
                if error.kind() != io::ErrorKind::TimedOut || !is_alive() {
                    return Err(error);
                }
            }
            out.clear();
        }
    }
    Ok(())
}

fn poll_write_all(
    stream: &mut (impl AsyncWrite + Unpin),
    rest: &mut &[u8],
    write_timeout: &mut WriteTimeout,
    context: &mut Context<'_>,
) -> Poll<io::Result<()>> {
    while !rest.is_empty() {
        let written = Pin::new(&mut *stream).poll_write(context, rest);
        match std::task::ready!(write_timeout.check(context, written))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            count => *rest = &rest[count..],
        }
    }
    let flushed = Pin::new(stream).poll_flush(context);
    write_timeout.check(context, flushed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::tests::budget_of;

    #[tokio::test]
    async fn a_line_that_does_not_fit_is_refused_with_its_id_and_the_next_is_read() {
        let text = "x".repeat(3 << 20);
        let input = format!("{{\"result\":{{\"text\":\"{text}\"}},\"id\":7}}\nsmall\n{}", &text[..1 << 20]);
        let (budget, mut frames) = (budget_of(2 << 20), Vec::new());
        let mut lines = LineReader::new(input.as_bytes(), 64 << 20, Source::Server);
        lines.charge = FrameCharge::new(budget.charge(Source::Server));
        while lines.fill().await.unwrap() {
            while let Some(frame) = lines.next().await {
                frames.push(frame);
            }
        }
        let [Err(refused), Ok(small), Ok(last)] = &frames[..] else { panic!("{} frames", frames.len()) };
        assert!(refused.is_response && refused.error.message().contains("max_buffered_bytes"));
        assert_eq!(refused.id, Some(7.into()));
        assert_eq!((&small[..], last.len(), budget.held()), (&b"small"[..], 1 << 20, 1 << 20));
    }

    #[tokio::test]
    async fn an_endless_flood_lets_another_task_run() {
        let mut lines = LineReader::new(tokio::io::repeat(b'\n'), 64, Source::Server);
        let other = tokio::spawn(async {});
        let flood = async {
            while !other.is_finished() && lines.fill().await.unwrap() {
                while lines.next().await.is_some() {}
            }
        };
        tokio::task::coop::unconstrained(flood).await;
    }
}
