//! Messages in a stream of bytes: one per line, or one per server-sent event.

mod gatherer;
mod line;
mod sse;

use bytes::Bytes;

pub use gatherer::{Gatherer, MAX_UNUSED_BYTES, make_room};
pub use line::{LineDecoder, write_line};
pub use sse::{EVENT_END, Event, EventDecoder, start_event, write_event};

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

/// What is known of a message that is given up for this reason.
pub fn refused(message: &[u8], why: RpcError) -> Invalid {
    Salvage::of(message).into_invalid(why)
}

/// Writes a message without its line breaks, which valid JSON has only between tokens.
pub fn write_flat(out: &mut Vec<u8>, message: &[u8]) {
    let mut start = 0;
    for line_break in memchr::memchr2_iter(b'\n', b'\r', message) {
        out.extend_from_slice(&message[start..line_break]);
        start = line_break + 1;
    }
    out.extend_from_slice(&message[start..]);
}

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
