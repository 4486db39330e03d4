//! Offers tool calls as tasks, to clients of both eras.
//!
//! A task is a call that runs in the background, through the same layers as any other. Whatever runs that call, an
//! upstream or a library server, reports its state to the call's `TaskControl`. So no code exists for a particular
//! pairing of eras.

mod hooks;
mod legacy;
mod modern;
mod offer;
mod questions;
mod table;
mod task;

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::task::{TaskCommand, TaskControl};
use eraspan_core::{
    BoxFuture, Caller, Era, Error, Json, Object, Outcome, Request, Result, RpcError, Service, method, rounds,
};
use eraspan_proto::task::ID;

pub use self::hooks::{IdScope, Resumable, SealedIds, TaskAccess};
pub use self::offer::has_legacy_tasks;
use self::offer::has_tasks;
pub use self::table::TaskTable;
use self::task::Task;

/// How long a client's poll or cancellation waits for the server's answer. Then it gets the state last known.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);

type Call = BoxFuture<'static, Result<Outcome>>;

/// The tasks of one endpoint.
pub struct Tasks {
    /// The endpoint's base path. A task is known only there.
    base: Arc<str>,
    /// Whether it offers tasks whatever its servers have, since a server that starts late may bring them.
    is_always_on: bool,
    table: Arc<TaskTable>,
}

impl Tasks {
    pub fn new(base: &str, is_always_on: bool, table: &Arc<TaskTable>) -> Tasks {
        Tasks { base: base.into(), is_always_on, table: table.clone() }
    }

    /// Whether a request is for [`Tasks::call`].
    pub fn concern(request: &Request, caller: &Caller) -> bool {
        match request.method() {
            method::CALL_TOOL => {
                request.params().contains("task") || caller.capabilities().has_modern_tasks()
            }
            other => other.starts_with("tasks/"),
        }
    }

    pub async fn call(
        &self,
        service: Arc<dyn Service>,
        request: Request,
        caller: &Caller,
    ) -> Result<Outcome> {
        match caller.revision().era() {
            Era::Legacy => self.answer_legacy(service, request, caller).await,
            _ => self.answer_modern(service, request, caller).await,
        }
    }

    /// A call that is not running yet, and the task that it may become.
    fn prepare(
        &self,
        service: Arc<dyn Service>,
        request: Request,
        control: Arc<TaskControl>,
        caller: &Caller,
    ) -> (Arc<Task>, Call) {
        let task = Task::new(&self.base, &request, control.clone(), caller);
        let inner = task.caller(caller);
        let is_legacy = caller.revision().era() == Era::Legacy;
        let call = Box::pin(async move {
            match service.call(request.clone(), &inner).await? {
                // Nobody sends a task's request again, so its questions are asked as the task's own.
                Outcome::InputRequired(round) if is_legacy || control.has_reported() => {
                    rounds::resume(&*service, request, round, &inner).await.map(Outcome::Complete)
                }
                outcome => Ok(outcome),
            }
        });
        (task, call)
    }

    /// The caller's task with this id. Every other id gets the same error, and reaches no server.
    async fn find(&self, service: &Arc<dyn Service>, id: &str, caller: &Caller) -> Result<Arc<Task>> {
        if let Some(task) = self.table.get(id) {
            return if task.is_for(&self.base, caller) { Ok(task) } else { Err(unknown()) };
        }
        let resumable =
            self.table.open_id(id, IdScope { base: &self.base, caller }).await.ok_or_else(unknown)?;
        let request = Request::new(method::CALL_TOOL, Object::new().with("name", resumable.tool));
        let control = TaskControl::new(None, Some(resumable.handle));
        let (task, mut call) = self.prepare(service.clone(), request, control, caller);
        let ended = tokio::select! {
            biased;
            () = task.reported() => None,
            ended = &mut call => Some(ended),
        };
        match ended {
            Some(ended) if task.control.last_report().is_none() => {
                return Err(ended.err().unwrap_or_else(unknown));
            }
            Some(ended) => call = Box::pin(async { ended }),
            None => {}
        }
        self.table.insert(id.to_owned(), task, call).map_err(|_| TaskTable::full())
    }

    async fn named(
        &self,
        service: &Arc<dyn Service>,
        request: &Request,
        caller: &Caller,
    ) -> Result<Arc<Task>> {
        self.find(service, &request.required_str(ID)?, caller).await
    }
}

/// Tells the server's task a command, and waits a moment for what comes of it.
async fn refresh(task: &Task, command: TaskCommand) {
    _ = tokio::time::timeout(REFRESH_TIMEOUT, task.refresh(command)).await;
}

fn unknown() -> Error {
    RpcError::invalid_params("no task has this id here; it may have expired, or belong to another endpoint")
        .into()
}

/// Takes out the `task` parameter, which a server must get only from us.
fn take_parameter(request: &mut Request) -> Option<Json> {
    request.params_mut().take("task").filter(|task| !task.is_null()).map(|task| task.detached())
}
