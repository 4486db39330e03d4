//! An encoded message that waits in an outbox. Its large values stay where they were read.

use bytes::{Buf, Bytes};
use eraspan_proto::framing;
use eraspan_proto::message::Pieces;

use crate::budget::Budget;

/// Counted for each message, so that tiny ones are bounded too.
const OVERHEAD: usize = 64;

#[derive(Clone)]
pub(super) struct Message {
    pub first: Bytes,
    rest: Vec<Bytes>,
}

impl Message {
    /// Each large piece is charged for as long as it lives.
    pub fn new(mut pieces: Pieces, budget: &'static Budget) -> Message {
        let mut pieces = std::iter::from_fn(|| pieces.pop()).map(|piece| budget.track(piece));
        Message { first: pieces.next().unwrap_or_default(), rest: pieces.collect() }
    }

    /// What it counts for in a limit.
    pub fn cost(&self) -> usize {
        OVERHEAD + self.first.len() + self.rest.iter().map(Bytes::len).sum::<usize>()
    }

    /// Moves at most `limit` bytes to `out`, without their line breaks, and tells whether that was the end.
    pub fn write_some(&mut self, out: &mut Vec<u8>, limit: usize) -> bool {
        let count = self.first.len().min(limit);
        framing::write_flat(out, &self.first[..count]);
        self.first.advance(count);
        if self.first.is_empty() && !self.rest.is_empty() {
            self.first = self.rest.remove(0);
        }
        self.first.is_empty()
    }

    pub fn into_bytes(self) -> Bytes {
        if self.rest.is_empty() { self.first } else { [vec![self.first], self.rest].concat().concat().into() }
    }
}
