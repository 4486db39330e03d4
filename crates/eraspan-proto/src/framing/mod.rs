//! Messages in a stream of bytes: one per line, or one per server-sent event.

mod line;
mod sse;

use bytes::{Bytes, BytesMut};

pub use line::{LineDecoder, write_line};
pub use sse::{Event, EventDecoder, write_event};

use crate::message::Invalid;
use crate::salvage::Salvage;
use crate::{RpcError, code};

/// The bytes of one message, or what is known of one that was too large to keep.
pub type Frame = Result<Bytes, Invalid>;

pub fn too_large(limit: usize) -> RpcError {
    let message =
        format!("the message is larger than `max_message_bytes` ({limit}); send less, or raise that setting");
    RpcError::new(code::INVALID_REQUEST, message)
}

/// Gathers one frame. Past the limit it keeps only the id, so that the exchange can be failed.
#[derive(Debug)]
struct Gatherer {
    limit: usize,
    kept: BytesMut,
    overflow: Option<Salvage>,
}

impl Gatherer {
    fn new(limit: usize) -> Gatherer {
        Gatherer { limit, kept: BytesMut::new(), overflow: None }
    }

    fn is_empty(&self) -> bool {
        self.kept.is_empty() && self.overflow.is_none()
    }

    fn push(&mut self, bytes: &[u8]) {
        if self.overflow.is_none() && self.kept.len() + bytes.len() > self.limit {
            self.overflow = Some(Salvage::of(&std::mem::take(&mut self.kept)));
        }
        match &mut self.overflow {
            Some(salvage) => salvage.feed(bytes),
            None => self.kept.extend_from_slice(bytes),
        }
    }

    fn finish(&mut self) -> Frame {
        match self.overflow.take() {
            Some(salvage) => Err(salvage.into_invalid(too_large(self.limit))),
            None => Ok(std::mem::take(&mut self.kept).freeze()),
        }
    }
}

/// Writes a message without its line breaks, which valid JSON has only between tokens.
fn write_flat(out: &mut Vec<u8>, message: &[u8]) {
    let mut start = 0;
    for line_break in memchr::memchr2_iter(b'\n', b'\r', message) {
        out.extend_from_slice(&message[start..line_break]);
        start = line_break + 1;
    }
    out.extend_from_slice(&message[start..]);
}

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
