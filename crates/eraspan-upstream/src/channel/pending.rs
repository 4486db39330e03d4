//! The table of requests that wait for a reply, with their timeouts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use eraspan_core::{Caller, Error, ErrorKind, FastMap, Result, wait};
use eraspan_proto::message::{Answer, Id};
use eraspan_proto::{Change, Filter};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::attribution::Attribution;
use super::tasks::{TaskRole, Tasks};
use crate::peer::Peer;

/// Progress cannot keep a request alive for longer than this, or than its timeout if that is longer.
const LONGEST_CALL: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Pending {
    pub last_id: u64,
    pub by_id: FastMap<u64, PendingRequest>,
    pub attribution: Attribution,
    /// The server's open questions by their number in `attribution`. Dropping a sender withdraws one.
    pub questions: BTreeMap<u64, (Id, oneshot::Sender<()>)>,
    pub tasks: Tasks,
    /// What each `subscriptions/listen` on a pipe was acknowledged with.
    pub listens: BTreeMap<u64, Filter>,
    /// Set when the channel closes.
    pub failure: Option<Error>,
}

pub struct PendingRequest {
    pub caller: Option<Caller>,
    pub reply: Option<oneshot::Sender<Result<Answer>>>,
    pub clock: Option<Clock>,
    pub acknowledged: Option<oneshot::Sender<Filter>>,
    pub task: Option<TaskRole>,
}

impl Pending {
    /// Hands a reply to its exchange. The server is done with the request, even if nobody waits any more.
    pub fn complete(&mut self, id: u64, reply: Result<Answer>) -> bool {
        // Noted at once, since the task's first message may be the next to be read.
        if self.tasks.are_used
            && let Ok(Ok(result)) = &reply
            && let Some(entry) =
                self.by_id.get_mut(&id).filter(|entry| matches!(entry.task, Some(TaskRole::Creates(_))))
            && let Some(task) = eraspan_proto::task::created_in_legacy(result)
        {
            let sender = entry.reply.take();
            self.note_task(id, task);
            return sender.is_some_and(|sender| sender.send(reply).is_ok());
        }
        self.attribution.end(id);
        let Some(entry) = self.by_id.remove(&id) else { return false };
        entry.reply.is_some_and(|sender| sender.send(reply).is_ok())
    }

    /// Fails an exchange that the server is still working on, which then cancels it.
    pub fn abort(&mut self, id: u64, why: Error) {
        if let Some(sender) = self.by_id.get_mut(&id).and_then(|entry| entry.reply.take()) {
            _ = sender.send(Err(why));
        }
    }

    /// Whether a change that is tagged with this subscription also comes on a newer one, which replaces it.
    pub fn is_duplicate(&self, subscription: u64, change: &Change) -> bool {
        let is_open = |id: &u64| self.by_id.contains_key(id);
        self.listens.contains_key(&subscription)
            && self
                .listens
                .range(subscription + 1..)
                .any(|(id, honoured)| is_open(id) && honoured.contains(change))
    }

    /// The server takes a question back.
    pub fn withdraw(&mut self, id: &Id) {
        for (number, _) in self.questions.extract_if(.., |_, (asked, _)| asked == id) {
            self.attribution.settle(number);
        }
    }

    /// How much longer any candidate for this question could take if its clock ran, and it gave no sign of life.
    pub fn longest_time_left(&self, question: u64) -> Duration {
        let asked: BTreeSet<u64> = self.attribution.asked_calls().collect();
        let time_left = |id: &u64| {
            let clock = self.by_id.get(id)?.clock?;
            let silence = if asked.contains(id) { Duration::ZERO } else { clock.active_at.elapsed() };
            Some(clock.timeout.saturating_sub(silence))
        };
        self.attribution.candidates(question).iter().filter_map(time_left).max().unwrap_or_default()
    }

    pub fn caller(&self, id: u64) -> Option<&Caller> {
        self.by_id.get(&id)?.caller.as_ref()
    }

    pub fn clock(&mut self, id: u64) -> Option<&mut Clock> {
        self.by_id.get_mut(&id)?.clock.as_mut()
    }
}

/// A request's timeout, which progress restarts and an open question pauses.
#[derive(Clone, Copy)]
pub struct Clock {
    pub timeout: Duration,
    deadline: Instant,
    limit: Instant,
    /// When it began, last had progress, or last got an answer.
    active_at: Instant,
    paused_at: Instant,
    pauses: usize,
}

impl Clock {
    pub fn start(timeout: Duration) -> Clock {
        let now = Instant::now();
        let limit = wait::after(now, timeout.max(LONGEST_CALL));
        Clock {
            timeout,
            deadline: wait::after(now, timeout),
            limit,
            active_at: now,
            paused_at: now,
            pauses: 0,
        }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    pub fn restart(&mut self) {
        self.active_at = Instant::now();
        let now = if self.pauses > 0 { self.paused_at } else { self.active_at };
        self.deadline = wait::after(now, self.timeout).min(self.limit);
    }

    pub fn pause(&mut self) {
        if self.pauses == 0 {
            self.paused_at = Instant::now();
        }
        self.pauses += 1;
    }

    pub fn resume(&mut self) {
        self.active_at = Instant::now();
        self.pauses = self.pauses.saturating_sub(1);
        if self.pauses == 0 {
            let paused_for = self.paused_at.elapsed();
            self.deadline += paused_for;
            self.limit += paused_for;
        }
    }

    /// When to look again, unless the time is up.
    pub fn next_check(&self) -> Option<Instant> {
        let now = Instant::now();
        if self.pauses > 0 {
            return Some(
                now + self.deadline.saturating_duration_since(self.paused_at).max(Duration::from_millis(100)),
            );
        }
        (now < self.deadline).then_some(self.deadline)
    }

    /// The error of a request whose time is up.
    pub fn expired(&self, peer: &Peer) -> Error {
        let why = if self.deadline == self.limit && self.timeout < LONGEST_CALL {
            "the request was cancelled after an hour, which progress cannot extend; set a longer `call_timeout`".to_owned()
        } else {
            format!(
                "the request was cancelled after {:?} with no reply or progress; if it needs longer, raise `call_timeout`",
                self.timeout
            )
        };
        peer.error(ErrorKind::Timeout, why)
    }
}
