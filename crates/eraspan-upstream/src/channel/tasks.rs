//! Keeps a legacy call in the tables after it has created a task, so that the task's messages still find its caller.

use std::collections::VecDeque;
use std::sync::Arc;

use eraspan_core::caller::profile;
use eraspan_core::{ClientId, Error, FastMap, Result};
use eraspan_proto::message::Answer;
use eraspan_proto::task::{self, TaskState};
use eraspan_proto::{Request, method};
use tokio::sync::{oneshot, watch};

use super::pending::Pending;
use super::{Channel, Clock};

/// How many tasks are remembered after we have stopped following them, so that their late messages reach nobody.
const MAX_ENDED: usize = 1_024;

#[derive(Default)]
pub struct Tasks {
    /// The id of the call that created each task.
    pub calls: FastMap<String, u64>,
    ended: VecDeque<String>,
    /// Whether a call has ever asked for a task. Until then, no message needs a look.
    pub are_used: bool,
}

/// What a request has to do with a task.
pub enum TaskRole {
    /// It asks for a task, whose status notifications go here.
    Creates(watch::Sender<TaskState>),
    /// It waits for the result of this call's task.
    Serves(u64),
}

/// A task that is being followed. Dropping it takes the task out of the tables.
pub struct FollowedTask {
    channel: Arc<Channel>,
    /// The id of the call that created it.
    pub call: u64,
    pub id: String,
    aborted: oneshot::Receiver<Result<Answer>>,
}

impl FollowedTask {
    pub(super) fn new(channel: &Arc<Channel>, call: u64, id: String) -> FollowedTask {
        let (abort, aborted) = oneshot::channel();
        let mut pending = channel.pending.lock();
        pending.note_task(call, id.clone());
        if let Some(entry) = pending.by_id.get_mut(&call) {
            entry.reply = Some(abort);
        }
        FollowedTask { channel: channel.clone(), call, id, aborted }
    }

    /// From now on the call has this timeout, or none.
    pub fn set_clock(&self, clock: Option<Clock>) {
        if let Some(entry) = self.channel.pending.lock().by_id.get_mut(&self.call) {
            entry.clock = clock;
        }
    }

    /// Completes when the channel closes, a question goes unanswered for too long, or the call's time is up.
    pub async fn failed(&mut self) -> Error {
        let clock = self.channel.pending.lock().clock(self.call).copied();
        tokio::select! {
            aborted = &mut self.aborted => match aborted {
                Ok(Err(error)) => error,
                _ => self.channel.failure().unwrap_or_else(|| self.channel.peer.stopped()),
            },
            timeout = self.channel.time_up(self.call, clock) => timeout,
        }
    }
}

impl Drop for FollowedTask {
    fn drop(&mut self) {
        let mut pending = self.channel.pending.lock();
        let entry = pending.by_id.remove(&self.call);
        pending.attribution.end(self.call);
        pending.tasks.forget(self.call);
        drop(pending);
        drop(entry);
        self.channel.completed.notify_waiters();
    }
}

impl Tasks {
    pub fn forget(&mut self, call: u64) {
        self.ended.extend(self.calls.extract_if(|_, creator| *creator == call).map(|(id, _)| id));
        self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
    }

    pub fn of_call(&self, call: u64) -> Option<&str> {
        self.calls.iter().find(|(_, creator)| **creator == call).map(|(id, _)| id.as_str())
    }
}

impl Pending {
    /// A task must say which messages are its own, so its call is no longer a candidate for the others.
    pub(super) fn note_task(&mut self, call: u64, id: String) {
        if self.tasks.calls.insert(id, call) != Some(call) {
            self.attribution.end_but_for_own_questions(call);
        }
    }

    fn client_of(&self, call: u64) -> Option<ClientId> {
        self.caller(call).map(|caller| profile(caller).client)
    }

    /// Whether a task is running for another client than this call's. Servers seldom mark a task's log messages.
    pub(super) fn has_other_clients_task(&self, call: u64) -> bool {
        self.tasks.calls.values().any(|creator| self.client_of(*creator) != self.client_of(call))
    }
}

/// Whose a message is, as far as tasks tell.
pub(super) enum Origin {
    /// It belongs to this call, or to none in particular.
    Call(Option<u64>),
    /// It has been dealt with, or belongs to a task that nobody follows any more.
    Nobody,
}

impl Channel {
    /// Finds the call behind a task's request or notification, and removes the server's own id from it.
    pub(super) fn origin_by_task(&self, message: &mut Request, origin: Option<u64>) -> Origin {
        let pending = self.pending.lock();
        if !pending.tasks.are_used {
            return Origin::Call(origin);
        }
        let is_status = message.method() == method::TASK_STATUS;
        let named = if is_status {
            message.params().str(task::ID).map(String::from)
        } else {
            task::related(message.params())
        };
        let role = |call: &u64| pending.by_id.get(call).and_then(|entry| entry.task.as_ref());
        let Some(id) = named else {
            if let Some(TaskRole::Serves(call)) = origin.as_ref().and_then(role) {
                return Origin::Call(Some(*call));
            }
            let is_otherwise_lost = pending.attribution.has_no_calls() && self.clients.owner().is_none();
            let task =
                pending.tasks.calls.values().next().filter(|call| !pending.has_other_clients_task(**call));
            return Origin::Call(origin.or(task.filter(|_| is_otherwise_lost).copied()));
        };
        let is_creating = |call: &u64| {
            matches!(role(call), Some(TaskRole::Creates(_))) && pending.tasks.of_call(*call).is_none()
        };
        let call = match pending.tasks.calls.get(&id) {
            Some(call) => Some(*call),
            None if pending.tasks.ended.contains(&id) => return Origin::Nobody,
            // The message has overtaken the result that creates its task.
            None if pending.by_id.keys().any(is_creating) => None,
            None => return Origin::Call(origin),
        };
        if !is_status {
            task::remove_related(message.params_mut());
            return Origin::Call(call.or(origin));
        }
        if let Some(TaskRole::Creates(states)) = call.as_ref().and_then(role) {
            states.send_replace(TaskState::from_legacy(message.params().clone()));
        }
        Origin::Nobody
    }
}
