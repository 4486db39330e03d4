//! A modern client's side of tasks: it declares the extension, and finds questions and the outcome in `tasks/get`.

use std::sync::Arc;

use eraspan_core::caller::with_profile;
use eraspan_core::task::{TaskCommand, TaskControl};
use eraspan_core::{
    Announcement, Caller, Change, ChangeSink, Filter, Json, Notification, Object, Outcome, Reply, Request,
    Result, RpcError, Service, Watch, method,
};
use eraspan_proto::convert;
use eraspan_proto::task::{self, Status};

use super::task::{Outcome as TaskOutcome, Task};
use super::{Tasks, refresh, take_parameter};

impl Tasks {
    pub(super) async fn answer_modern(
        &self,
        service: Arc<dyn Service>,
        mut request: Request,
        caller: &Caller,
    ) -> Result<Outcome> {
        let has_tasks = caller.capabilities().has_modern_tasks();
        match request.method() {
            method::CALL_TOOL => {
                take_parameter(&mut request);
                return match has_tasks {
                    true => self.call_as_task(service, request, caller).await,
                    false => service.call(request, caller).await,
                };
            }
            method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK if has_tasks => {}
            method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK => {
                return Err(task::undeclared().into());
            }
            other => return Err(RpcError::method_not_found(other).into()),
        }
        let task = self.named(&service, &request, caller).await?;
        let mut result = Object::new();
        match request.method() {
            method::GET_TASK => {
                refresh(&task, TaskCommand::Poll).await;
                result = task.to_modern(caller);
            }
            method::UPDATE_TASK => update(&task, &request)?,
            // Only the server knows whether its own task can still be stopped.
            _ if task.control.last_report().is_some() => refresh(&task, TaskCommand::Cancel).await,
            _ => task.abort(),
        }
        Ok(task.reply(result))
    }

    /// The server decides: the call becomes a task only if the server makes one of it.
    async fn call_as_task(
        &self,
        service: Arc<dyn Service>,
        request: Request,
        caller: &Caller,
    ) -> Result<Outcome> {
        if !self.table.has_room(caller.principal()) {
            let plain =
                with_profile(caller, |profile| profile.capabilities = profile.capabilities.without_tasks());
            return service.call(request, &plain).await;
        }
        let (task, mut call) = self.prepare(service, request, TaskControl::new(None, None), caller);
        tokio::select! {
            biased;
            () = task.reported() => {}
            ended = &mut call => return ended,
        }
        let id = self.table.mint_id(&task).await?;
        let task = match self.table.insert(id, task, call) {
            Ok(task) => task,
            Err(call) => return call.await,
        };
        let mut created = task.state().0.with("resultType", "task").with("status", Status::Working.name());
        if let Some(meta) = task.control.last_report().and_then(|report| report.meta) {
            created.set("_meta", meta);
            task::remove_related(&mut created);
        }
        Ok(task.reply(created))
    }

    /// Follows the tasks in a filter. Those that are not the caller's are left out of what is honoured.
    pub async fn watch(
        &self,
        service: &Arc<dyn Service>,
        filter: &Filter,
        sink: &ChangeSink,
        caller: &Caller,
        watch: &mut Watch,
    ) -> Result<()> {
        if filter.tasks().next().is_some() && !caller.capabilities().has_modern_tasks() {
            return Err(task::undeclared().into());
        }
        for id in filter.tasks() {
            let Ok(task) = self.find(service, id, caller).await else { continue };
            let followed = Arc::downgrade(&task);
            let (sink, caller, base) = (sink.clone(), caller.clone(), self.base.clone());
            let announce = move || {
                let Some(task) = followed.upgrade().filter(|task| task.is_for(&base, &caller)) else {
                    return;
                };
                if let Ok(announcement) =
                    Announcement::read(Notification::new(method::TASK_CHANGED, task.to_modern(&caller)))
                {
                    sink(&announcement);
                }
            };
            // A client that only listens would never learn what happened before it began to.
            if task.state().status() != Status::Working {
                announce();
            }
            let change = Change::Task(id.to_owned());
            watch.hold(task.hub.watch(Filter::from_iter([change.clone()]), Arc::new(move |_| announce())));
            watch.honour(change);
        }
        Ok(())
    }
}

fn update(task: &Task, request: &Request) -> Result<()> {
    let answers = request.params().object("inputResponses");
    let answers =
        answers.filter(|answers| answers.iter().all(|(_, answer)| answer.is_object())).ok_or_else(|| {
            RpcError::invalid_params(
                "params.inputResponses must be an object whose values are the answers, each an object",
            )
        })?;
    for (key, answer) in answers.iter() {
        task.answer(&key, Ok(answer.to_object().unwrap_or_default()));
    }
    Ok(())
}

impl Task {
    fn reply(&self, result: Object) -> Outcome {
        let server_info = self.control.last_report().map(|report| report.server_info).filter(Json::is_object);
        Outcome::Complete(server_info.into_iter().fold(Reply::new(result), Reply::by))
    }

    fn to_modern(&self, caller: &Caller) -> Object {
        let mut task = self.state().0;
        match self.outcome() {
            Some(TaskOutcome::Result(mut result)) => {
                convert::result_for_modern(method::CALL_TOOL, &mut result, None);
                task.set("result", result);
            }
            Some(TaskOutcome::Error(error)) => {
                task::set_error(&mut task, &convert::error_for_modern(error.to_wire(caller), None));
            }
            Some(TaskOutcome::Cancelled) => {}
            None => {
                let fit = |(key, mut request): (String, Request)| {
                    convert::question_for(caller.revision(), &mut request, String::new).ok()?;
                    Some((key, request.to_object().into()))
                };
                let requests: Object = self.open_questions().into_iter().filter_map(fit).collect();
                return if requests.is_empty() { task } else { task.with("inputRequests", requests) };
            }
        }
        self.note_fetched();
        task
    }
}
