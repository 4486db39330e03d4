//! A bounded queue of messages for one peer, which can replay them after a reconnection.

mod history;
mod message;
mod queue;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use eraspan_proto::message::Pieces;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::history::History;
use self::message::Message;
pub use self::queue::Priority;
use self::queue::{BACKLOG, Queue};
use crate::budget::{BUDGET, Budget, Source};
use crate::text::Throttle;

const MAX_READERS: usize = 4;
/// Messages are added to a write until it has this size, and a larger one is added in parts of this size.
const WRITE_BYTES: usize = 64 << 10;

pub struct Outbox {
    state: Mutex<State>,
    room: Notify,
    budget: &'static Budget,
    is_resumable: bool,
    complaints: Throttle,
}

struct State {
    queue: Queue,
    /// How many messages were delivered, which is the number of the last.
    delivered: u64,
    history: History,
    /// Only the newest reader gets messages; the others wait for it to leave.
    readers: Vec<(u64, Option<Waker>)>,
    last_reader: u64,
    finished: bool,
}

impl State {
    fn wake_all(&mut self) {
        self.readers.iter_mut().filter_map(|(_, waker)| waker.take()).for_each(Waker::wake);
    }

    fn cut_off(&mut self) {
        self.wake_all();
        self.readers.clear();
    }
}

impl Default for Outbox {
    fn default() -> Outbox {
        Outbox::new(&BUDGET, false)
    }
}

impl Outbox {
    fn new(budget: &'static Budget, is_resumable: bool) -> Outbox {
        let state = State {
            queue: Queue::new(budget.charge(Source::Server)),
            delivered: 0,
            history: History::default(),
            readers: Vec::new(),
            last_reader: 0,
            finished: false,
        };
        Outbox {
            state: Mutex::new(state),
            room: Notify::new(),
            budget,
            is_resumable,
            complaints: Throttle::default(),
        }
    }

    /// An outbox that can deliver again what a broken connection may have lost.
    pub fn resumable() -> Outbox {
        Outbox::new(&BUDGET, true)
    }

    /// Queues a message without waiting. For a reader that is too far behind, those of the lowest priority are dropped.
    pub fn push(&self, message: Bytes, priority: Priority) {
        self.enqueue(Message::new(message.into(), self.budget), priority);
    }

    /// Queues a [`Priority::Notice`].
    pub fn offer(&self, message: Bytes) {
        self.push(message, Priority::Notice);
    }

    /// Queues a message that must not be lost, and whose count the caller bounds.
    pub fn put(&self, message: impl Into<Pieces>) {
        self.enqueue(Message::new(message.into(), self.budget), Priority::Owed);
    }

    /// Queues a message that must not be lost, once there is room.
    pub fn send(&self, message: impl Into<Pieces>) -> impl Future<Output = ()> {
        // Charged now, since it takes memory while it waits too.
        let message = Message::new(message.into(), self.budget);
        async move {
            self.has_room().await;
            self.enqueue(message, Priority::Owed);
        }
    }

    fn enqueue(&self, message: Message, priority: Priority) {
        let mut state = self.state.lock();
        if state.finished {
            return;
        }
        let has_reader = !state.readers.is_empty();
        let dropped = state.queue.push(message, priority, has_reader);
        if dropped.is_some_and(|dropped| !dropped.is_optional()) {
            state.cut_off();
        }
        state.readers.last_mut().and_then(|(_, waker)| waker.take()).into_iter().for_each(Waker::wake);
        drop(state);
        if let Some(dropped) = dropped
            && let Some(count) = self.complaints.admit()
        {
            let what = match dropped {
                Priority::Log => "log messages",
                Priority::Progress => "reports of progress",
                _ => "notifications",
            };
            tracing::warn!(
                "a peer is not reading its stream: {what} for it were dropped ({count} times so far)"
            );
        }
    }

    pub async fn has_room(&self) {
        let is_full = || {
            let state = self.state.lock();
            state.queue.owed_bytes() >= BACKLOG && !state.finished
        };
        crate::wait::until(&self.room, || (!is_full()).then_some(())).await;
    }

    /// Ends the stream after what is queued. Later messages are dropped.
    pub fn finish(&self) {
        let mut state = self.state.lock();
        state.finished = true;
        state.wake_all();
        self.room.notify_waiters();
    }

    /// Ends the streams that read it now. What waits stays for the next.
    pub fn cut_off(&self) {
        self.state.lock().cut_off();
    }

    pub fn is_finished(&self) -> bool {
        self.state.lock().finished
    }

    /// Whether the stream has ended and all of it was handed to a reader.
    pub fn is_delivered(&self) -> bool {
        let state = self.state.lock();
        state.finished && state.queue.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().queue.is_empty()
    }

    /// Puts back what was delivered after message number `last_seen`, and tells whether all of that was still kept.
    pub fn rewind(&self, last_seen: u64) -> bool {
        let mut state = self.state.lock();
        while state.delivered > last_seen
            && let Some(message) = state.history.pop_newest()
        {
            state.delivered -= 1;
            state.queue.push_front(message);
        }
        state.delivered <= last_seen
    }

    pub fn attach(self: &Arc<Outbox>) -> Reader {
        let mut state = self.state.lock();
        if state.readers.len() == MAX_READERS {
            state.readers.remove(0).1.into_iter().for_each(Waker::wake);
        }
        state.last_reader += 1;
        let id = state.last_reader;
        state.readers.push((id, None));
        Reader { outbox: self.clone(), id, unfinished: None }
    }
}

pub struct Reader {
    outbox: Arc<Outbox>,
    id: u64,
    /// The rest of a large message. It is written even after a cut-off, or the stream would hold half a message.
    unfinished: Option<Message>,
}

impl Reader {
    /// The number of the last message that any reader took.
    pub fn position(&self) -> u64 {
        self.outbox.state.lock().delivered
    }

    /// Ready with `true` when a message waits, and with `false` when this reader is done.
    pub fn poll_readable(&self, context: &Context<'_>) -> Poll<bool> {
        if self.is_within_message() {
            return Poll::Ready(true);
        }
        let mut state = self.outbox.state.lock();
        let Some(index) = state.readers.iter().position(|(id, _)| *id == self.id) else {
            return Poll::Ready(false);
        };
        if index + 1 == state.readers.len() && !state.queue.is_empty() {
            return Poll::Ready(true);
        }
        if state.finished {
            return Poll::Ready(false);
        }
        state.readers[index].1 = Some(context.waker().clone());
        Poll::Pending
    }

    pub async fn readable(&self) -> bool {
        std::future::poll_fn(|context| self.poll_readable(context)).await
    }

    /// The next message and its number, if one waits.
    pub fn take(&self) -> Option<(u64, Bytes)> {
        self.take_message().map(|(number, message)| (number, message.into_bytes()))
    }

    fn take_message(&self) -> Option<(u64, Message)> {
        let mut state = self.outbox.state.lock();
        state.readers.last().filter(|(id, _)| *id == self.id)?;
        let was_full = state.queue.owed_bytes() >= BACKLOG;
        let message = state.queue.pop()?;
        if was_full && state.queue.owed_bytes() < BACKLOG {
            self.outbox.room.notify_waiters();
        }
        if self.outbox.is_resumable {
            state.history.push(message.clone());
        }
        state.delivered += 1;
        Some((state.delivered, message))
    }

    /// Whether [`Reader::take_into`] has given only a part of a message so far.
    pub fn is_within_message(&self) -> bool {
        self.unfinished.is_some()
    }

    /// Frames as much as makes one good write. `start` is given each message's number, and `end` follows each message.
    pub fn take_into(&mut self, out: &mut Vec<u8>, mut start: impl FnMut(&mut Vec<u8>, u64), end: &[u8]) {
        while out.len() < WRITE_BYTES {
            let (number, mut message) = match self.unfinished.take() {
                Some(rest) => (None, rest),
                None if let Some((number, message)) = self.take_message() => (Some(number), message),
                None => break,
            };
            out.reserve(message.cost().min(WRITE_BYTES));
            if let Some(number) = number {
                start(out, number);
            }
            if message.write_some(out, WRITE_BYTES) {
                out.extend_from_slice(end);
            } else {
                self.unfinished = Some(message);
            }
        }
        if self.outbox.is_resumable && !self.is_within_message() {
            history::bound_all(&self.outbox);
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.outbox.state.lock();
        state.readers.retain(|(id, _)| *id != self.id);
        state.wake_all();
        drop(state);
        // A message that was cut off is the likeliest to be asked for again, so it stays unless memory is short.
        if self.outbox.is_resumable && self.is_within_message() && self.outbox.budget.is_short() {
            history::bound_all(&self.outbox);
        }
    }
}
