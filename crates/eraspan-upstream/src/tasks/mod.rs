//! Waits for a server's task inside the call that created it, so that a caller needs to know nothing of tasks.
//!
//! A caller that has the server's own kind of task, and no `TaskControl`, gets the task itself.

mod legacy;
mod modern;

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::task::TaskControl;
use eraspan_core::{Caller, Error, ErrorKind, Outcome, Result};
use eraspan_proto::task::{self, TaskState};
use eraspan_proto::{Era, Request, RpcError, method};
use tokio::sync::SemaphorePermit;

use crate::channel::{Clock, Connection};
use crate::peer::Peer;
use crate::supervisor::UpstreamState;

/// For a server that suggests none.
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A tool call that may become a task.
pub struct TaskCall<'a> {
    pub upstream: &'a Arc<UpstreamState>,
    pub request: Request,
    pub caller: &'a Caller,
    pub clock: Clock,
    /// It is given back once the task exists, since a task is no request in flight.
    pub permit: Option<SemaphorePermit<'a>>,
}

/// Whether this request must go through [`TaskCall::run`].
pub fn may_become_task(connection: &Connection, request: &Request, caller: &Caller) -> bool {
    request.method() == method::CALL_TOOL && (connection.has_tasks || TaskControl::of(caller).is_some())
}

/// Whether a modern server has refused a plain call that it would run as a task.
pub fn needs_task(request: &Request, outcome: &Result<Outcome>) -> bool {
    let error = outcome.as_ref().err().and_then(Error::rpc);
    error.is_some_and(task::is_needed) && request.method() == method::CALL_TOOL
}

impl<'a> TaskCall<'a> {
    /// `was_refused` says that the server has just refused it as a plain call.
    pub async fn run(self, era: Era, was_refused: bool) -> Result<Outcome> {
        match era {
            Era::Legacy if self.resumed().is_some() => Err(self.unknown_task()),
            Era::Legacy => self.run_legacy().await,
            Era::Modern => self.run_modern(was_refused).await,
        }
    }

    fn control(&self) -> Option<&'a TaskControl> {
        TaskControl::of(self.caller).map(|control| &**control)
    }

    fn resumed(&self) -> Option<&'a str> {
        self.control()?.resumed.as_deref()
    }

    fn unknown_task(&self) -> Error {
        let name = &self.upstream.peer.name;
        RpcError::invalid_params(format!("server \"{name}\" is no longer the one that had this task")).into()
    }
}

fn cancelled(peer: &Peer, state: &TaskState) -> Error {
    let why = state.message().map(|message| format!(": {message:.500}")).unwrap_or_default();
    peer.error(ErrorKind::Internal, format!("the call's task was cancelled{why}"))
}

/// Runs a request that cancels a task, if it is dropped before it is disarmed.
struct CancelOnDrop<F: Future<Output = ()> + Send + 'static> {
    peer: Arc<Peer>,
    cancel: Option<F>,
}

impl<F: Future<Output = ()> + Send + 'static> CancelOnDrop<F> {
    fn disarm(&mut self) {
        self.cancel = None;
    }
}

impl<F: Future<Output = ()> + Send + 'static> Drop for CancelOnDrop<F> {
    fn drop(&mut self) {
        if let (Some(cancel), Ok(runtime)) = (self.cancel.take(), tokio::runtime::Handle::try_current()) {
            self.peer.tasks.spawn_on(self.peer.stopping.clone().run_until_cancelled_owned(cancel), &runtime);
        }
    }
}
