//! One budget for all messages in memory.
//!
//! A message is charged while it is read, and the charge then lasts as long as any part of its buffer. It cannot
//! deadlock: a reader waits only while it holds no charge, and requests leave room for the replies that end them.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use eraspan_proto::{RpcError, code};
use parking_lot::Mutex;

use crate::{time_slice, wait};

/// A message up to this size is not charged, so a small call takes no lock and is never refused.
pub const SMALL_BYTES: usize = 32 << 10;
/// The last eighth of the budget is kept for messages up to this size.
const MEDIUM_BYTES: usize = 1 << 20;
/// Freeing a buffer of this size takes about a millisecond.
const SLOW_TO_FREE_BYTES: usize = 8 << 20;
const DEFAULT_LIMIT: usize = 512 << 20;
/// How long a message that has a connection to itself waits for room.
const ROOM_TIMEOUT: Duration = Duration::from_secs(10);

/// The budget of this process.
pub static BUDGET: Budget = Budget::new();

/// Sets how many bytes all messages in this process's memory may take together.
///
/// A message that does not fit fails with an error that names `max_buffered_bytes`. One of at most 32 KiB always fits.
/// The default is 512 MiB, or four times the largest `max_message_bytes` if that is more.
pub fn set_max_buffered_bytes(limit: usize) {
    BUDGET.set_limit(limit);
}

pub struct Budget {
    /// Zero until it is set.
    chosen_limit: AtomicUsize,
    default_limit: AtomicUsize,
    state: Mutex<State>,
}

struct State {
    held: usize,
    /// The part of `held` that came from clients.
    from_clients: usize,
    /// Where each charged buffer starts and ends, so that a part of one that is passed on is not charged again.
    buffers: BTreeSet<(usize, usize)>,
}

/// Who sent a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Client,
    Server,
}

impl Budget {
    pub(crate) const fn new() -> Budget {
        Budget {
            chosen_limit: AtomicUsize::new(0),
            default_limit: AtomicUsize::new(DEFAULT_LIMIT),
            state: Mutex::new(State { held: 0, from_clients: 0, buffers: BTreeSet::new() }),
        }
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        self.chosen_limit.store(limit.max(1), Relaxed);
    }

    /// Raises the default limit so far that a request and a reply of this size fit.
    pub fn allow_messages_of(&self, bytes: usize) {
        self.default_limit.fetch_max(bytes.saturating_mul(4), Relaxed);
    }

    pub fn limit(&self) -> usize {
        match self.chosen_limit.load(Relaxed) {
            0 => self.default_limit.load(Relaxed),
            chosen => chosen,
        }
    }

    pub fn held(&self) -> usize {
        self.state.lock().held
    }

    /// Whether what can be dropped should be, so that the rest of the budget is left for calls.
    pub(crate) fn is_short(&self) -> bool {
        self.held() > self.limit() / 2
    }

    /// An empty charge.
    pub fn charge(&'static self, source: Source) -> Charge {
        Charge { budget: self, source, bytes: 0 }
    }

    /// Charges bytes that are on their way out, unless they are few or are charged already. It never refuses.
    pub fn track(&'static self, bytes: Bytes) -> Bytes {
        if bytes.len() <= SMALL_BYTES || self.covers(&bytes) {
            return bytes;
        }
        self.charge(Source::Server).attach(bytes)
    }

    fn covers(&self, bytes: &[u8]) -> bool {
        let (start, end) = span(bytes);
        self.state
            .lock()
            .buffers
            .range(..=(start, usize::MAX))
            .next_back()
            .is_some_and(|buffer| end <= buffer.1)
    }

    /// Whether a message fits beside what others hold in all, and beside the part of that which came from clients.
    fn fits(&self, bytes: usize, source: Source, (held, from_clients): (usize, usize)) -> bool {
        let limit = self.limit();
        let kept_back = if bytes <= MEDIUM_BYTES { 0 } else { limit / 8 };
        let leaves_room_for_replies = source == Source::Server
            || from_clients == 0
            || from_clients.saturating_add(bytes) <= limit / 2 + limit / 8 - kept_back;
        leaves_room_for_replies && held.saturating_add(bytes) <= limit - kept_back
    }

    /// The error for a message that does not fit.
    pub fn refusal(&self) -> RpcError {
        let message = format!(
            "the message does not fit into what is left of `max_buffered_bytes` ({}), which all messages in memory \
             share; try again later, send less, or raise that setting",
            self.limit()
        );
        RpcError::new(code::INTERNAL_ERROR, message)
    }
}

fn span(bytes: &[u8]) -> (usize, usize) {
    (bytes.as_ptr().addr(), bytes.as_ptr().addr() + bytes.len())
}

/// A part of the budget, which is given back when this is dropped.
pub struct Charge {
    budget: &'static Budget,
    source: Source,
    bytes: usize,
}

impl Charge {
    pub fn budget(&self) -> &'static Budget {
        self.budget
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Covers a message that has grown to this size, and tells whether there was room.
    pub fn try_cover(&mut self, bytes: usize) -> bool {
        if bytes <= SMALL_BYTES.max(self.bytes) {
            return true;
        }
        let mut state = self.budget.state.lock();
        let others = (state.held - self.bytes, state.from_clients.saturating_sub(self.bytes));
        let fits = self.budget.fits(bytes, self.source, others);
        if fits {
            self.resize(&mut state, bytes);
        }
        fits
    }

    /// The same, but an empty charge waits a while for room. Two that each held a part could wait for each other.
    pub async fn cover(&mut self, bytes: usize) -> bool {
        if self.try_cover(bytes) {
            return true;
        }
        let may_wait = self.is_empty() && self.budget.fits(bytes, self.source, (0, 0));
        may_wait
            && Box::pin(wait::retry(ROOM_TIMEOUT, || self.try_cover(bytes).then_some(()))).await.is_some()
    }

    /// Covers exactly so many bytes, whether there is room or not.
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.resize(&mut self.budget.state.lock(), bytes);
        }
    }

    fn resize(&mut self, state: &mut State, bytes: usize) {
        state.held = state.held - self.bytes + bytes;
        if self.source == Source::Client {
            state.from_clients = state.from_clients - self.bytes + bytes;
        }
        self.bytes = bytes;
    }

    fn take(&mut self) -> Charge {
        std::mem::replace(self, self.budget.charge(self.source))
    }

    /// Moves the charge to a whole message, where it lasts until the last part of that is dropped.
    pub fn attach(&mut self, message: Bytes) -> Bytes {
        if message.len() <= SMALL_BYTES {
            self.set(0);
            return message;
        }
        let mut charge = self.take();
        let mut state = self.budget.state.lock();
        charge.resize(&mut state, message.len());
        state.buffers.insert(span(&message));
        drop(state);
        Bytes::from_owner(ChargedBuffer { message, charge })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

struct ChargedBuffer {
    message: Bytes,
    charge: Charge,
}

impl AsRef<[u8]> for ChargedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.message
    }
}

impl Drop for ChargedBuffer {
    fn drop(&mut self) {
        self.charge.budget.state.lock().buffers.remove(&span(&self.message));
        if self.message.len() >= SLOW_TO_FREE_BYTES {
            time_slice::drop_off_thread((std::mem::take(&mut self.message), self.charge.take()));
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MIB: usize = 1 << 20;

    /// A budget that no other test shares.
    pub fn budget_of(limit: usize) -> &'static Budget {
        let budget = Box::leak(Box::new(Budget::new()));
        budget.set_limit(limit);
        budget
    }

    pub fn seeded() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(21), ..ProptestConfig::default() }
    }

    fn taken(budget: &'static Budget, source: Source, bytes: usize) -> Option<Charge> {
        let mut charge = budget.charge(source);
        charge.try_cover(bytes).then_some(charge)
    }

    #[test]
    fn requests_leave_room_for_replies_and_large_messages_for_smaller_ones() {
        let budget = budget_of(64 * MIB);
        let all_of = |source, bytes| std::iter::from_fn(|| taken(budget, source, bytes)).collect::<Vec<_>>();
        let charges =
            [all_of(Source::Client, 8 * MIB), all_of(Source::Server, 8 * MIB), all_of(Source::Client, MIB)];
        assert_eq!(charges.each_ref().map(Vec::len), [4, 3, 8]);
        assert!(taken(budget, Source::Client, SMALL_BYTES).is_some());
    }

    #[test]
    fn a_buffer_is_charged_once_and_until_its_last_part_is_dropped() {
        let budget = budget_of(64 * MIB);
        let message = budget.charge(Source::Server).attach(vec![0; MIB].into());
        let (part, copy) = (budget.track(message.slice(9..)), budget.track(message.to_vec().into()));
        assert_eq!(budget.held(), 2 * MIB);
        drop((message, copy));
        assert_eq!(budget.held(), MIB);
        drop(part);
        assert_eq!(budget.held(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_empty_charge_waits_and_only_for_a_while() {
        let budget = budget_of(64 * MIB);
        let (first, mut second) = (taken(budget, Source::Server, 50 * MIB), budget.charge(Source::Server));
        assert!(!second.cover(20 * MIB).await);
        let free = async {
            tokio::time::sleep(ROOM_TIMEOUT / 2).await;
            drop(first);
        };
        assert!(tokio::join!(second.cover(20 * MIB), free).0);
        let _third = taken(budget, Source::Server, 30 * MIB);
        assert_eq!(second.cover(40 * MIB).now_or_never(), Some(false));
        assert_eq!(budget.charge(Source::Server).cover(64 * MIB).now_or_never(), Some(false));
    }

    proptest! {
        #![proptest_config(seeded())]

        /// Each step lets one of several readers go on with its message. One that is refused gives its message up.
        #[test]
        fn readers_never_hold_more_than_the_limit(steps in prop::collection::vec((0..6_usize, 0..8 * MIB), 0..60)) {
            let budget = budget_of(16 * MIB);
            let mut charges = [[Source::Client; 3], [Source::Server; 3]].concat().into_iter().map(|source| budget.charge(source)).collect::<Vec<_>>();
            for (reader, more) in steps {
                let charge = &mut charges[reader];
                if !charge.try_cover(charge.bytes + more) {
                    charge.set(0);
                }
                prop_assert_eq!(budget.held(), charges.iter().map(|charge| charge.bytes).sum::<usize>());
                prop_assert!(budget.held() <= budget.limit());
            }
            drop(charges);
            let state = budget.state.lock();
            prop_assert_eq!((state.held, state.from_clients), (0, 0));
        }
    }
}
