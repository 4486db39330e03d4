//! Decides which calls become tasks. The edge's `Tasks` keeps them, and speaks each era's methods.

use std::sync::Arc;

use eraspan_core::caller::with_extensions;
use eraspan_core::task::TaskControl;
use eraspan_edge::tasks::has_legacy_tasks;
use eraspan_proto::task;

use super::Server;
use crate::{
    BoxFuture, Caller, Description, Era, Error, Extensions, ListKind, Outcome, Request, Result, RpcError,
    Service, code, method,
};

/// Marks a caller in this process, which has no connection that a long call could outlast.
pub(crate) struct InProcess;

impl Server {
    /// Answers a request to a server that has tasks.
    pub(super) async fn answer_with_tasks(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        let is_for_tasks = match request.method() {
            method::CALL_TOOL => self.becomes_task(&request, caller)?,
            other => other.starts_with("tasks/"),
        };
        if is_for_tasks {
            self.0.tasks.call(self.behind_tasks(caller), request, caller).await
        } else {
            self.answer(request, caller, None).await
        }
    }

    fn becomes_task(&self, request: &Request, caller: &Caller) -> Result<bool> {
        let entry = self.entry(ListKind::Tools, &request.required_str("name")?)?;
        let is_modern = caller.revision().era() == Era::Modern;
        let is_asked_for = has_legacy_tasks(caller) && request.params().present("task").is_some();
        let refusal = |why: &str| {
            Error::from(RpcError::new(code::METHOD_NOT_FOUND, format!("the tool \"{}\" {why}", entry.key)))
        };
        match entry.item.task {
            None if is_asked_for => Err(refusal("does not run as a task; call it without params.task")),
            None => Ok(false),
            Some(_) if is_asked_for || is_modern && caller.capabilities().has_modern_tasks() => Ok(true),
            Some(task) if !task.is_required || caller.extensions().get::<InProcess>().is_some() => Ok(false),
            Some(_) if is_modern => Err(task::undeclared().into()),
            Some(_) if has_legacy_tasks(caller) => {
                Err(refusal("runs only as a task; call it with params.task"))
            }
            // Earlier revisions have no tasks, and a refusal would leave their clients no remedy.
            Some(_) => Ok(false),
        }
    }

    pub(super) fn behind_tasks(&self, caller: &Caller) -> Arc<dyn Service> {
        Arc::new(BehindTasks { server: self.clone(), extensions: caller.extensions().clone() })
    }
}

/// The server as a task's call meets it.
struct BehindTasks {
    server: Server,
    /// Those of the request. A handler must not get the task's own, or an upstream that it calls would take the task over.
    extensions: Extensions,
}

impl Service for BehindTasks {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&self.server)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.server.describe(caller)
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            let plain = with_extensions(caller, self.extensions.clone());
            self.server.answer(request, &plain, TaskControl::of(caller)).await
        })
    }
}
