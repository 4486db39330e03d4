//! A legacy client's side of tasks: it asks for one with `task`, and waits for the outcome with `tasks/result`.

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::task::{TaskCommand, TaskControl};
use eraspan_core::wait;
use eraspan_core::{Caller, Json, Object, Outcome, Request, Result, RpcError, Service, method};
use eraspan_proto::convert;
use eraspan_proto::task::{self, Status};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::task::{Outcome as TaskOutcome, Task};
use super::{TaskTable, Tasks, has_legacy_tasks, has_tasks, refresh, take_parameter};

/// A call that the server has not made a task of by then becomes one all the same, since the client expects that.
const CREATION_WAIT: Duration = Duration::from_secs(1);

impl Tasks {
    pub(super) async fn answer_legacy(
        &self,
        service: Arc<dyn Service>,
        mut request: Request,
        caller: &Caller,
    ) -> Result<Outcome> {
        if request.method() == method::CALL_TOOL {
            return match take_parameter(&mut request) {
                Some(asked_for) if self.are_offered(&*service, caller).await? => {
                    self.create(service, request, asked_for, caller).await
                }
                _ => service.call(request, caller).await,
            };
        }
        let result = match request.method() {
            method::GET_TASK => {
                let task = self.named(&service, &request, caller).await?;
                refresh(&task, TaskCommand::Poll).await;
                task.to_legacy()
            }
            method::TASK_RESULT => {
                result(&*self.named(&service, &request, caller).await?, &*service, caller).await?
            }
            method::CANCEL_TASK => cancel(&*self.named(&service, &request, caller).await?).await?,
            method::LIST_TASKS => self.list(&request, caller)?,
            other => return Err(RpcError::method_not_found(other).into()),
        };
        Ok(result.into())
    }

    async fn are_offered(&self, service: &dyn Service, caller: &Caller) -> Result<bool> {
        Ok(has_legacy_tasks(caller) && (self.is_always_on || has_tasks(&service.describe(caller).await?)))
    }

    async fn create(
        &self,
        service: Arc<dyn Service>,
        request: Request,
        asked_for: Json,
        caller: &Caller,
    ) -> Result<Outcome> {
        if !asked_for.is_object() {
            return Err(RpcError::invalid_params("params.task must be an object").into());
        }
        if !self.table.has_room(caller.principal()) {
            return Err(TaskTable::full());
        }
        let (task, mut call) =
            self.prepare(service, request, TaskControl::new(Some(asked_for), None), caller);
        let ended = tokio::select! {
            biased;
            () = task.reported() => None,
            ended = &mut call => Some(ended),
            () = tokio::time::sleep(CREATION_WAIT) => None,
        };
        match ended {
            Some(Err(error)) if task.control.last_report().is_none() => return Err(error),
            Some(ended) => call = Box::pin(async { ended }),
            None => {}
        }
        let id = self.table.mint_id(&task).await?;
        let task = self.table.insert(id, task, call).map_err(|_| TaskTable::full())?;
        let mut created = Object::new().with("task", task.to_legacy().with("status", Status::Working.name()));
        if let Some(meta) = task.control.last_report().and_then(|report| report.meta) {
            created.set("_meta", meta);
        }
        if task::related(&created).is_some() {
            task::set_related(&mut created, task.id());
        }
        Ok(created.into())
    }

    /// Where clients do not authenticate, all are one principal, so each session is shown only its own.
    fn list(&self, request: &Request, caller: &Caller) -> Result<Object> {
        if request.params().present("cursor").is_some_and(|cursor| cursor.as_str().as_deref() != Some("")) {
            return Err(RpcError::invalid_params("tasks come whole here, so ask again with no cursor").into());
        }
        let is_shown = |task: &Arc<Task>| {
            task.is_for(&self.base, caller)
                && (caller.principal().is_some() || task.is_from_session_of(caller))
        };
        let tasks = self.table.of_principal(caller.principal()).into_iter().filter(is_shown);
        Ok(Object::new().with("tasks", Json::array(tasks.map(|task| task.to_legacy()))))
    }
}

/// In this era a task is cancelled for good, whatever its server does.
async fn cancel(task: &Task) -> Result<Object> {
    if task.outcome().is_some() {
        return Err(RpcError::invalid_params("the task has already ended, and cannot be cancelled").into());
    }
    task.promise_cancelled();
    refresh(task, TaskCommand::Cancel).await;
    task.abort();
    Ok(task.to_legacy())
}

/// Waits for the outcome, and meanwhile puts the task's questions to this client.
async fn result(task: &Task, service: &dyn Service, caller: &Caller) -> Result<Object> {
    task.note_waiter(caller);
    let mut asking = FuturesUnordered::new();
    let outcome = loop {
        let news =
            wait::until(&task.changed, || task.outcome().map(Err).or_else(|| task.claim_question().map(Ok)));
        let news = tokio::select! {
            biased;
            Some(()) = asking.next() => continue,
            news = news => news,
        };
        match news {
            Ok(question) => asking.push(question.put_to(caller)),
            Err(outcome) => break outcome,
        }
    };
    task.note_fetched();
    let mut result = match outcome {
        TaskOutcome::Result(result) => result,
        TaskOutcome::Error(error) => return Err(error),
        TaskOutcome::Cancelled => {
            return Err(RpcError::invalid_params("the task was cancelled, and has no result").into());
        }
    };
    let is_wrapped = result.contains("structuredContent")
        && service.tool(&task.tool, caller).await.is_some_and(|tool| tool.has_wrapped_output());
    convert::result_for_legacy(caller.revision(), method::CALL_TOOL, &mut result, is_wrapped)?;
    task::set_related(&mut result, task.id());
    Ok(result)
}

impl Task {
    pub(super) fn to_legacy(&self) -> Object {
        let mut state = self.state();
        if matches!(self.outcome(), Some(TaskOutcome::Result(result)) if result.is_true("isError")) {
            state.0.set("status", Status::Failed.name());
        }
        state.into_legacy()
    }
}
