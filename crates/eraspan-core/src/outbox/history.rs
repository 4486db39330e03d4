//! The delivered messages that a resumable stream keeps, in case its connection has lost them.
//!
//! Nearly all of them have been read, so all large histories together get only a small share of the budget.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Outbox;
use super::message::Message;
use crate::budget::SMALL_BYTES;

/// The bytes that one stream keeps, beside its last message.
const MAX_BYTES: usize = 256 << 10;
/// The budget is this many times what all large histories may take.
const BUDGET_SHARE: usize = 16;

/// Where both are locked, an outbox is locked first.
static LARGE: Mutex<LargeHistories> =
    Mutex::new(LargeHistories { last_number: 0, bytes: 0, by_age: BTreeMap::new() });

struct LargeHistories {
    last_number: u64,
    bytes: usize,
    by_age: BTreeMap<u64, (Weak<Outbox>, usize)>,
}

/// A history's entry in [`LARGE`].
struct Registration(u64);

impl Drop for Registration {
    fn drop(&mut self) {
        let mut large = LARGE.lock();
        large.bytes -= large.by_age.remove(&self.0).map_or(0, |(_, bytes)| bytes);
    }
}

#[derive(Default)]
pub(super) struct History {
    messages: VecDeque<Message>,
    bytes: usize,
    registration: Option<Registration>,
}

impl History {
    /// The history is safe from [`bound_all`] until its own outbox calls that, which is once the message is written.
    pub fn push(&mut self, message: Message) {
        self.trim_to(MAX_BYTES.saturating_sub(message.cost()));
        self.bytes += message.cost();
        self.messages.push_back(message);
    }

    pub fn pop_newest(&mut self) -> Option<Message> {
        self.messages.pop_back().inspect(|newest| self.bytes -= newest.cost())
    }

    fn trim_to(&mut self, limit: usize) {
        self.registration = None;
        while self.bytes > limit
            && let Some(oldest) = self.messages.pop_front()
        {
            self.bytes -= oldest.cost();
        }
    }
}

/// Counts this outbox's history as the newest, and trims the oldest ones until all fit into their share.
pub(super) fn bound_all(outbox: &Arc<Outbox>) {
    let (limit, mut oldest) = (outbox.budget.limit() / BUDGET_SHARE, Vec::new());
    {
        let history = &mut outbox.state.lock().history;
        if history.bytes > limit {
            return history.trim_to(SMALL_BYTES);
        }
        if history.bytes <= SMALL_BYTES || history.registration.is_some() {
            return;
        }
        let large = &mut *LARGE.lock();
        large.last_number += 1;
        large.bytes += history.bytes;
        large.by_age.insert(large.last_number, (Arc::downgrade(outbox), history.bytes));
        history.registration = Some(Registration(large.last_number));
        while large.bytes > limit
            && let Some((_, (outbox, bytes))) = large.by_age.pop_first()
        {
            large.bytes -= bytes;
            oldest.push(outbox);
        }
    }
    for outbox in oldest.iter().filter_map(Weak::upgrade) {
        outbox.state.lock().history.trim_to(SMALL_BYTES);
    }
}
