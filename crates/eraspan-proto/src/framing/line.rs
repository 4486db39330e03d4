//! Splits a byte stream into lines, within a size limit.

use super::{BYTE_ORDER_MARK, Frame, Gatherer, write_flat};

/// Splits stdio into lines of at most `limit` bytes. Blank lines are skipped.
#[derive(Debug)]
pub struct LineDecoder {
    line: Gatherer,
}

impl LineDecoder {
    pub fn new(limit: usize) -> LineDecoder {
        LineDecoder { line: Gatherer::new(limit) }
    }

    /// The line that has begun.
    pub fn gatherer(&mut self) -> &mut Gatherer {
        &mut self.line
    }

    /// Consumes `input` up to the end of the next line. With no line left, it keeps the rest for later.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<Frame> {
        while let Some(end) = memchr::memchr(b'\n', input) {
            self.line.push(&input[..end]);
            *input = &input[end + 1..];
            if let Some(frame) = self.finish() {
                return Some(frame);
            }
        }
        self.line.push(std::mem::take(input));
        None
    }

    /// The last line, when the stream ends without a line break.
    pub fn finish(&mut self) -> Option<Frame> {
        match self.line.finish() {
            // .NET and PowerShell start their output with one.
            Ok(line) if line.starts_with(BYTE_ORDER_MARK) => Some(Ok(line.slice(BYTE_ORDER_MARK.len()..))),
            frame => Some(frame),
        }
        .filter(|frame| !frame.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()))
    }
}

pub fn write_line(out: &mut Vec<u8>, message: &[u8]) {
    out.reserve(message.len() + 1);
    write_flat(out, message);
    out.push(b'\n');
}
