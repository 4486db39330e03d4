//! Offers tool calls as tasks, to clients of both eras.
//!
//! A task is a call that runs in the background, through the same layers as any other. The upstream waits for the
//! server's own task inside that call, and reports its state. So a task holds a lease, and no code exists for a
//! particular pairing of eras.

mod ids;
mod legacy;
mod modern;
mod offer;
mod questions;
mod table;
mod task;

use std::sync::Arc;
use std::time::Duration;

use eraspan::{
    BoxFuture, Caller, Era, Error, Json, Object, Outcome, Request, Result, Revision, RpcError, Service,
    method,
};
use eraspan_core::task::{TaskCommand, TaskControl};
use eraspan_proto::task::ID;

pub(crate) use self::ids::Ids;
pub(crate) use self::offer::has_legacy_tasks;
use self::offer::has_tasks;
pub(crate) use self::table::TaskTable;
pub(crate) use self::task::Subject;
use self::task::Task;

/// How long a client's poll or cancellation waits for the server's answer. Then it gets the state last known.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);

type Call = BoxFuture<'static, Result<Outcome>>;

/// The tasks of one endpoint.
pub(crate) struct Tasks {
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
        let task = Task::new(&self.base, &request, control, caller);
        let inner = task.caller(caller);
        let must_finish_rounds = caller.revision() <= Revision::V2025_11_25;
        let call = Box::pin(async move {
            if must_finish_rounds {
                eraspan_core::rounds::complete(&*service, request, &inner).await.map(Outcome::Complete)
            } else {
                service.call(request, &inner).await
            }
        });
        (task, call)
    }

    /// The caller's task with this id. Every other id gets the same error, and reaches no server.
    async fn find(&self, service: &Arc<dyn Service>, id: &str, caller: &Caller) -> Result<Arc<Task>> {
        if let Some(task) = self.table.get(id) {
            return if task.is_for(&self.base, caller) { Ok(task) } else { Err(unknown()) };
        }
        let resumable = self.table.ids.open(id, &self.base, caller).await.ok_or_else(unknown)?;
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
