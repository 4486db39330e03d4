//! The messages that wait for one peer, and which of them go first when there are too many.

use std::collections::{HashSet, VecDeque};

use bytes::Bytes;
use eraspan_proto::{Notification, method};

use super::message::Message;
use crate::budget::{Charge, SMALL_BYTES};

/// The bytes that may wait for a reader: once for notifications, and once for all else.
pub(super) const BACKLOG: usize = 8 << 20;
/// The bytes of notifications that may wait while no reader is attached, or while memory is short.
const SHORT_BACKLOG: usize = 256 << 10;

/// What a message is, in the order in which messages are dropped for a peer that is too far behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Log,
    Progress,
    /// Any other notification. A peer that loses one, or a change, has its stream ended, so that it knows.
    Notice,
    /// A change to a list or a resource, of which one copy is enough for a peer that is behind.
    Change,
    /// A request or a reply. It is never dropped, so its sender must bound their number.
    Owed,
}

impl Priority {
    const DROPPABLE: [Priority; 4] = [Priority::Log, Priority::Progress, Priority::Notice, Priority::Change];

    /// That of a notification which tells of no change.
    pub fn of(notification: &Notification) -> Priority {
        match notification.method() {
            method::LOG => Priority::Log,
            method::PROGRESS => Priority::Progress,
            _ => Priority::Notice,
        }
    }

    /// Whether a peer can lose such a message and go on as before.
    pub fn is_optional(self) -> bool {
        self < Priority::Notice
    }
}

pub(super) struct Queue {
    messages: VecDeque<(Message, Priority)>,
    bytes: [usize; Priority::Owed as usize + 1],
    /// The changes that were queued while the peer was behind.
    #[expect(clippy::box_collection, reason = "every call has a queue, and few queues need this")]
    changes: Option<Box<HashSet<Bytes>>>,
    /// The bytes of the messages that are too small for a charge of their own, and the charge for them together.
    small_bytes: usize,
    charge: Charge,
}

impl Queue {
    pub fn new(charge: Charge) -> Queue {
        Queue { messages: VecDeque::new(), bytes: Default::default(), changes: None, small_bytes: 0, charge }
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn owed_bytes(&self) -> usize {
        self.bytes[Priority::Owed as usize]
    }

    fn notification_bytes(&self) -> usize {
        self.bytes[..Priority::Owed as usize].iter().sum()
    }

    /// Queues a message, unless it is merged or dropped. It returns the highest priority of what had to be dropped.
    pub fn push(&mut self, message: Message, priority: Priority, has_reader: bool) -> Option<Priority> {
        let is_merged =
            priority == Priority::Change && (!has_reader || self.notification_bytes() > SMALL_BYTES);
        if is_merged && self.changes.as_ref().is_some_and(|changes| changes.contains(&message.first)) {
            return None;
        }
        let dropped = if priority == Priority::Owed { None } else { self.make_room(priority, has_reader) };
        if priority.is_optional() && dropped == Some(priority) {
            return dropped;
        }
        if is_merged {
            self.changes.get_or_insert_default().insert(message.first.clone());
        }
        self.count_in(&message, priority);
        self.messages.push_back((message, priority));
        dropped
    }

    /// An optional message pushes out only lesser ones. If that is not enough, its own priority is returned.
    fn make_room(&mut self, wanted: Priority, has_reader: bool) -> Option<Priority> {
        let is_short = self.notification_bytes() > SMALL_BYTES && self.charge.budget().is_short();
        let limit = match (is_short, has_reader) {
            (true, _) if wanted.is_optional() => SMALL_BYTES,
            (false, true) => BACKLOG,
            _ => SHORT_BACKLOG,
        };
        let mut dropped = None;
        for priority in Priority::DROPPABLE {
            if self.notification_bytes() <= limit {
                break;
            }
            if priority == wanted && wanted.is_optional() {
                return Some(wanted);
            }
            if self.bytes[priority as usize] > 0 {
                self.drop_all(priority);
                dropped = Some(priority);
            }
        }
        dropped
    }

    fn drop_all(&mut self, unwanted: Priority) {
        let mut messages = std::mem::take(&mut self.messages);
        messages.retain(|(message, priority)| {
            if *priority == unwanted {
                self.count_out(message, unwanted);
            }
            *priority != unwanted
        });
        self.messages = messages;
    }

    /// Puts back a message that was delivered, and may have been lost.
    pub fn push_front(&mut self, message: Message) {
        self.count_in(&message, Priority::Owed);
        self.messages.push_front((message, Priority::Owed));
    }

    pub fn pop(&mut self) -> Option<Message> {
        let (message, priority) = self.messages.pop_front()?;
        self.count_out(&message, priority);
        if self.messages.is_empty() {
            // A burst must not leave its room with a session that lasts for hours.
            self.messages.shrink_to(64);
            self.changes = None;
        }
        Some(message)
    }

    fn count_in(&mut self, message: &Message, priority: Priority) {
        self.bytes[priority as usize] += message.cost();
        self.set_small_bytes(self.small_bytes + small_cost(message));
    }

    fn count_out(&mut self, message: &Message, priority: Priority) {
        self.bytes[priority as usize] -= message.cost();
        self.set_small_bytes(self.small_bytes - small_cost(message));
        if let (Priority::Change, Some(changes)) = (priority, &mut self.changes) {
            changes.remove(&message.first);
        }
    }

    /// The charge moves in steps, so that most messages do not lock the budget.
    fn set_small_bytes(&mut self, bytes: usize) {
        self.small_bytes = bytes;
        self.charge.set(bytes - bytes % SMALL_BYTES);
    }
}

fn small_cost(message: &Message) -> usize {
    if message.cost() <= SMALL_BYTES { message.cost() } else { 0 }
}
