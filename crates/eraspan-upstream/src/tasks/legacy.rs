//! Follows a legacy server's task with one open `tasks/result`, and polls beside it for the status.

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::task::{Report, TaskCommand, TaskControl};
use eraspan_core::{ErrorKind, Outcome, Result};
use eraspan_proto::message::Answer;
use eraspan_proto::task::{self, Status, Support, TaskState};
use eraspan_proto::{Json, Object, method};
use tokio::sync::watch;

use super::{CancelOnDrop, DEFAULT_POLL_INTERVAL, TaskCall, cancelled};
use crate::channel::{Channel, Clock, Connection, Exchange, FollowedTask, TaskRole};
use crate::supervisor::TaskSlot;
use crate::transport::Fault;

/// The result does not depend on the polls, so they need not be as frequent as the server allows.
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(1);

impl TaskCall<'_> {
    pub(super) async fn run_legacy(mut self) -> Result<Outcome> {
        let (upstream, caller, control) = (self.upstream, self.caller, self.control());
        let has_own_tasks = control.is_none() && caller.session().is_some();
        if has_own_tasks && self.request.params().present("task").is_some() {
            return upstream.send(&mut self.request, Some(caller), self.clock).await;
        }
        self.request.params_mut().remove("task");
        let has_tasks = upstream.ready(Some(caller)).await?.has_tasks;
        let tool = match self.request.target().filter(|_| has_tasks) {
            Some(name) => upstream.tool(&name, Some(caller)).await,
            None => None,
        };
        let asked_for = control.and_then(|control| control.asked_for.clone());
        let parameter = match tool.map_or(Support::Forbidden, |tool| tool.task_support()) {
            Support::Required => asked_for.unwrap_or_else(|| Object::new().into()),
            Support::Optional if let Some(asked_for) = asked_for => asked_for,
            _ => return upstream.send(&mut self.request, Some(caller), self.clock).await,
        };
        self.request.params_mut().set("task", parameter);
        let (states, notified) = watch::channel(TaskState::default());
        let mut slot = TaskSlot { states, followed: None };
        let outcome =
            upstream.send_with(&mut self.request, Some(caller), self.clock, Some(&mut slot)).await?;
        let (Some((connection, task)), Outcome::Complete(created)) = (slot.followed, &outcome) else {
            return Ok(outcome);
        };
        drop(self.permit.take());
        task.set_clock(control.is_none().then(|| Clock::start(self.clock.timeout)));
        let created = created.result();
        let mut follower = Follower {
            connection: &connection,
            control,
            id: task.id.clone(),
            call: task.call,
            meta: created.present("_meta").map(|meta| meta.detached()),
            state: TaskState::from_legacy(created.object("task").unwrap_or_default().into_owned()),
            notified,
        };
        let mut answer = follower.follow(task).await?;
        if let Ok(result) = &mut answer {
            task::remove_related(result);
        }
        connection.interpret(&self.request, answer, Some(caller))
    }
}

struct Follower<'a> {
    connection: &'a Arc<Connection>,
    control: Option<&'a TaskControl>,
    id: String,
    call: u64,
    meta: Option<Json>,
    state: TaskState,
    notified: watch::Receiver<TaskState>,
}

async fn cancel(connection: Arc<Connection>, id: String) {
    if connection.description.capability("tasks").is_some_and(|tasks| tasks.present("cancel").is_some()) {
        // It fails if the task has just ended, which is as good.
        _ = connection
            .channel
            .exchange(Exchange::internal(&mut task::request(method::CANCEL_TASK, &id)))
            .await;
    }
}

impl Follower<'_> {
    fn channel(&self) -> &Arc<Channel> {
        &self.connection.channel
    }

    async fn follow(&mut self, mut task: FollowedTask) -> Result<Answer> {
        let peer = self.channel().peer.clone();
        let mut guard = CancelOnDrop { peer, cancel: Some(cancel(self.connection.clone(), self.id.clone())) };
        self.take_state(self.state.clone());
        let ended = tokio::select! {
            biased;
            ended = self.wait_for_result(&mut guard) => ended,
            error = task.failed() => return Err(error),
        };
        guard.disarm();
        match ended {
            _ if self.state.status() == Status::Cancelled => {
                Err(cancelled(&self.channel().peer, &self.state))
            }
            Ok(answer) => Ok(answer),
            Err(fault) => Err(fault.into_error(&self.channel().peer)),
        }
    }

    async fn wait_for_result(
        &mut self,
        guard: &mut CancelOnDrop<impl Future<Output = ()> + Send>,
    ) -> Result<Answer, Fault> {
        let channel = self.channel().clone();
        loop {
            let mut request = task::request(method::TASK_RESULT, &self.id);
            let task = Some(TaskRole::Serves(self.call));
            let ended = tokio::select! {
                biased;
                ended = channel.exchange(Exchange { task, ..Exchange::own(&mut request) }) => ended,
                ended = self.watch_status(guard) => return ended,
            };
            if matches!(ended, Ok(Ok(_))) && self.control.is_none() {
                return ended;
            }
            // The stream may have been cut, or the server may refuse to wait. Only the status tells.
            let was_final = self.state.status().is_final();
            let goes_on = match self.poll().await {
                Ok(Ok(())) => !self.state.status().is_final() || ended.is_err() && !was_final,
                Ok(Err(_)) => false,
                Err(fault) => fault.is_unanswered() && ended.is_err(),
            };
            if matches!(ended, Ok(Ok(_))) || !goes_on {
                return ended;
            }
            tokio::time::sleep(MIN_POLL_INTERVAL).await;
        }
    }

    /// Returns only if no result can come any more.
    async fn watch_status(
        &mut self,
        guard: &mut CancelOnDrop<impl Future<Output = ()> + Send>,
    ) -> Result<Answer, Fault> {
        while self.state.status() != Status::Cancelled {
            let interval = self.state.poll_interval().unwrap_or(DEFAULT_POLL_INTERVAL).max(MIN_POLL_INTERVAL);
            tokio::select! {
                biased;
                Ok(()) = self.notified.changed() => {
                    let state = self.notified.borrow_and_update().clone();
                    self.restart_clock();
                    self.take_state(state);
                    continue;
                }
                command = TaskControl::next_command(self.control) => {
                    if command == TaskCommand::Cancel && let Some(cancel) = guard.cancel.take() {
                        cancel.await;
                    }
                }
                () = tokio::time::sleep(interval) => {}
            }
            if let Ok(Err(error)) = self.poll().await
                && error.code() == eraspan_proto::code::INVALID_PARAMS
            {
                let why = format!("it has forgotten the call's task before its result was read ({error})");
                return Err(self.channel().peer.error(ErrorKind::Protocol, why).into());
            }
        }
        Err(cancelled(&self.channel().peer, &self.state).into())
    }

    async fn poll(&mut self) -> Result<Result<(), eraspan_proto::RpcError>, Fault> {
        let mut request = task::request(method::GET_TASK, &self.id);
        let answer = self.channel().exchange(Exchange::internal(&mut request)).await?;
        Ok(answer.map(|state| self.take_state(TaskState::from_legacy(state))))
    }

    fn restart_clock(&self) {
        if let Some(clock) = self.channel().pending.lock().clock(self.call) {
            clock.restart();
        }
    }

    fn take_state(&mut self, state: TaskState) {
        if state.differs_from(&self.state) {
            self.restart_clock();
        }
        // A poll's answer can be overtaken by a notification.
        if !self.state.status().is_final() {
            self.state = state;
        }
        if let Some(control) = self.control {
            let (state, meta, server_info) =
                (self.state.clone(), self.meta.clone(), self.connection.server_info.clone());
            control.report(Report { state, meta, server_info, handle: None });
        }
    }
}
