//! Messages as lines on a pair of byte streams, for both ends of stdio.

use std::io;
use std::sync::Arc;

use eraspan_proto::framing::{self, Frame, LineDecoder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::outbox::Outbox;

const READ_SIZE: usize = 64 << 10;
/// A write buffer that one large message grew past this is given back.
const KEPT_BUFFER: usize = 256 << 10;

#[doc(hidden)]
pub struct LineReader<R> {
    stream: R,
    decoder: LineDecoder,
    buffer: Vec<u8>,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(stream: R, limit: usize) -> LineReader<R> {
        LineReader { stream, decoder: LineDecoder::new(limit), buffer: Vec::with_capacity(READ_SIZE) }
    }

    /// Reads once and passes on each line that this completes. It returns `false` at the end of the stream.
    pub async fn read(&mut self, mut receive: impl FnMut(Frame)) -> io::Result<bool> {
        self.buffer.clear();
        if self.stream.read_buf(&mut self.buffer).await? == 0 {
            self.decoder.finish().into_iter().for_each(receive);
            return Ok(false);
        }
        let mut input = &self.buffer[..];
        while let Some(frame) = self.decoder.next(&mut input) {
            receive(frame);
        }
        Ok(true)
    }
}

/// Writes an outbox until it is finished. Messages that wait together share one write.
pub(crate) async fn write_lines(outbox: &Arc<Outbox>, mut stream: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut out = Vec::new();
    // A pipe cannot reconnect, so a reader that was cut off goes on with what is left.
    while !outbox.is_delivered() {
        let reader = outbox.attach();
        while reader.readable().await {
            reader.take_into(&mut out, |out, _, message| framing::write_line(out, message));
            stream.write_all(&out).await?;
            stream.flush().await?;
            out.clear();
            out.shrink_to(KEPT_BUFFER);
        }
    }
    Ok(())
}
