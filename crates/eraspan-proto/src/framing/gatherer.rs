//! Gathers one message from its parts, within a size limit.

use bytes::{Buf, Bytes};

use super::{Frame, too_large};
use crate::RpcError;
use crate::salvage::Salvage;

/// Copying a buffer of this size to a larger one takes about a millisecond.
const LARGE_BUFFER: usize = 2 << 20;
/// How much of a message that was given up is searched for its id in one step.
const DISCARD_STEP: usize = 64 << 10;

/// The most that is allocated for bytes that may never come, however high the limit is set.
pub const MAX_UNUSED_BYTES: usize = 64 << 20;

/// Makes room for `more` bytes. A large buffer grows in few steps, since its unused pages cost no memory.
pub fn make_room(buffer: &mut Vec<u8>, more: usize, limit: usize) {
    let needed = buffer.len() + more;
    if needed > buffer.capacity() && buffer.len() >= LARGE_BUFFER {
        buffer.reserve_exact(
            needed.saturating_add(needed.max(MAX_UNUSED_BYTES)).min(limit).max(needed) - buffer.len(),
        );
    }
}

/// Of a message that is given up it keeps only the id, so that the exchange can be failed.
#[derive(Debug)]
pub struct Gatherer {
    pub(super) limit: usize,
    kept: Vec<u8>,
    refused: Option<Box<Refused>>,
}

#[derive(Debug)]
struct Refused {
    why: RpcError,
    salvage: Salvage,
    /// What has not been searched for the id yet: all that was kept, and then the part that passed the limit.
    unsearched: [Bytes; 2],
}

impl Refused {
    fn search(&mut self, bytes: &[u8]) {
        std::mem::take(&mut self.unsearched).iter().for_each(|part| self.salvage.feed(part));
        self.salvage.feed(bytes);
    }
}

impl Gatherer {
    pub(super) fn new(limit: usize) -> Gatherer {
        Gatherer { limit, kept: Vec::new(), refused: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.kept.is_empty() && self.refused.is_none()
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept.len()
    }

    /// Gives up the message that is being gathered.
    pub fn refuse(&mut self, why: RpcError) {
        self.refuse_at(Bytes::new(), why);
    }

    fn refuse_at(&mut self, next: Bytes, why: RpcError) {
        let unsearched = [std::mem::take(&mut self.kept).into(), next];
        self.refused = Some(Box::new(Refused { why, salvage: Salvage::default(), unsearched }));
    }

    /// Does a short step of the work that a refusal leaves, and tells whether there was any.
    ///
    /// Without it, all that work is done at once when more of the message comes.
    pub fn discard_some(&mut self) -> bool {
        let Some(refused) = &mut self.refused else { return false };
        let Some(part) = refused.unsearched.iter_mut().find(|part| !part.is_empty()) else {
            refused.unsearched = Default::default();
            return false;
        };
        let count = part.len().min(DISCARD_STEP);
        refused.salvage.feed(&part[..count]);
        part.advance(count);
        true
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        match &mut self.refused {
            Some(refused) => refused.search(bytes),
            None if self.kept.len() + bytes.len() > self.limit => {
                self.refuse_at(Bytes::copy_from_slice(bytes), too_large(self.limit));
            }
            None => {
                make_room(&mut self.kept, bytes.len(), self.limit);
                self.kept.extend_from_slice(bytes);
            }
        }
    }

    pub(super) fn finish(&mut self) -> Frame {
        let Some(mut refused) = self.refused.take() else { return Ok(std::mem::take(&mut self.kept).into()) };
        refused.search(&[]);
        Err(refused.salvage.into_invalid(refused.why))
    }
}
