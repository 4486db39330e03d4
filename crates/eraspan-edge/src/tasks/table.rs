//! The tasks that a process keeps, within its limits, and the background work of each.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use eraspan_core::{Error, ErrorKind, Outcome as CallOutcome, Result};
use eraspan_core::{random_token, wait};
use eraspan_proto::task::Status;
use parking_lot::Mutex;

use super::task::{Outcome, Task};
use super::{Call, IdScope, Resumable, SealedIds};
use crate::{ReplicaId, task_id_prefix};

const MAX_TASKS: usize = 10_000;
const MAX_TASKS_OF_PRINCIPAL: usize = 1_000;
/// For all results together.
const MAX_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct TaskTable {
    /// Each id begins with it.
    pub replica: OnceLock<ReplicaId>,
    sealed_ids: Option<Box<dyn SealedIds>>,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// Each task, and the size of its result.
    by_id: HashMap<String, (Arc<Task>, usize)>,
    /// The oldest is first.
    by_principal: HashMap<String, Vec<Arc<Task>>>,
    bytes: usize,
}

impl Kept {
    fn remove(&mut self, task: &Task) {
        if !self.by_id.get(task.id()).is_some_and(|(kept, _)| std::ptr::eq(&**kept, task)) {
            return;
        }
        self.bytes -= self.by_id.remove(task.id()).map_or(0, |(_, size)| size);
        let principal = task.creator.principal().unwrap_or_default();
        let own = self.by_principal.entry(principal.to_owned()).or_default();
        own.retain(|kept| !std::ptr::eq(&**kept, task));
        if own.is_empty() {
            self.by_principal.remove(principal);
        }
        task.forgotten.cancel();
    }

    /// Forgets the oldest task whose outcome has been read, of this principal or of any. Returns whether there was one.
    fn forget_one(&mut self, principal: Option<&str>) -> bool {
        let lists = self.by_principal.iter().filter(|(name, _)| principal.is_none_or(|only| *name == only));
        let oldest = lists
            .filter_map(|(_, own)| own.iter().find(|task| task.is_disposable()))
            .min_by_key(|task| task.created);
        oldest.cloned().map(|task| self.remove(&task)).is_some()
    }

    fn make_room(&mut self, principal: &str) -> bool {
        let own = self.by_principal.get(principal).map_or(0, Vec::len);
        (own < MAX_TASKS_OF_PRINCIPAL || self.forget_one(Some(principal)))
            && (self.by_id.len() < MAX_TASKS || self.forget_one(None))
    }
}

impl TaskTable {
    /// A table that can follow a server's task again by its id. The default one cannot.
    pub fn new(ids: impl SealedIds) -> Arc<TaskTable> {
        Arc::new(TaskTable { sealed_ids: Some(Box::new(ids)), ..TaskTable::default() })
    }

    pub(super) async fn mint_id(&self, task: &Task) -> Result<String> {
        let prefix = task_id_prefix(self.replica.get().copied());
        if let Some(ids) = &self.sealed_ids
            && let Some(report) = task.control.last_report()
            && let Some(handle) = report.handle
        {
            let resumable = Resumable { tool: task.tool.clone(), handle };
            let scope = IdScope { base: &task.base, caller: &task.creator };
            if let Some(id) = ids.seal(&prefix, resumable, report.state.ttl(), scope).await? {
                return Ok(id);
            }
        }
        Ok(prefix + &random_token()?)
    }

    pub(super) async fn open_id(&self, id: &str, scope: IdScope<'_>) -> Option<Resumable> {
        self.sealed_ids.as_ref()?.open(id, scope).await
    }

    pub(super) fn full() -> Error {
        let why = format!(
            "no more tasks can be kept ({MAX_TASKS_OF_PRINCIPAL} for a principal, {MAX_TASKS} in all); fetch the \
             results of some, cancel some, or call the tool without a task"
        );
        Error::new(ErrorKind::Internal, why)
    }

    pub(super) fn has_room(&self, principal: Option<&str>) -> bool {
        self.kept.lock().make_room(principal.unwrap_or_default())
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Task>> {
        self.kept.lock().by_id.get(id).map(|(task, _)| task.clone())
    }

    pub(super) fn of_principal(&self, principal: Option<&str>) -> Vec<Arc<Task>> {
        self.kept.lock().by_principal.get(principal.unwrap_or_default()).cloned().unwrap_or_default()
    }

    /// Runs a call in the background as the task with this id. If there is no room, the call is given back.
    pub(super) fn insert(
        self: &Arc<TaskTable>,
        id: String,
        task: Arc<Task>,
        call: Call,
    ) -> Result<Arc<Task>, Call> {
        let mut kept = self.kept.lock();
        let principal = task.creator.principal().unwrap_or_default();
        // Two requests may have found the same task again at once.
        if let Some((earlier, _)) = kept.by_id.get(&id) {
            return Ok(earlier.clone());
        }
        if !kept.make_room(principal) {
            return Err(call);
        }
        task.begin(id.clone());
        kept.by_id.insert(id, (task.clone(), 0));
        kept.by_principal.entry(principal.to_owned()).or_default().push(task.clone());
        tokio::spawn(self.clone().drive(task.clone(), call));
        Ok(task)
    }

    async fn drive(self: Arc<TaskTable>, task: Arc<Task>, call: Call) {
        if let Some(outcome) = run(&task, call).await {
            task.finish(self.account_for(&task, outcome));
            task.forgotten.run_until_cancelled(tokio::time::sleep_until(task.expires())).await;
        }
        self.kept.lock().remove(&task);
        task.let_go();
    }

    fn account_for(&self, task: &Task, outcome: Outcome) -> Outcome {
        let (outcome, size) = match outcome {
            Outcome::Result(result) => {
                // A copy, so that only the result stays in memory and not the buffer that it was read into.
                let result = result.to_json().detached();
                (Outcome::Result(result.to_object().unwrap_or_default()), result.as_bytes().len())
            }
            Outcome::Error(error) => {
                let data = error.rpc().and_then(|error| error.data());
                let size = error.summary().len() + data.map_or(0, |data| data.as_bytes().len());
                (Outcome::Error(error), size)
            }
            Outcome::Cancelled => return outcome,
        };
        let size =
            size + task.control.last_report().map_or(0, |report| report.state.0.to_json().as_bytes().len());
        let mut kept = self.kept.lock();
        while kept.bytes + size > MAX_BYTES {
            if !kept.forget_one(None) {
                let why = "the tool has run, but its result was dropped: unread results of tasks fill 256 MiB already";
                return Outcome::Error(Error::new(ErrorKind::Internal, why));
            }
        }
        if let Some((_, kept_size)) = kept.by_id.get_mut(task.id()) {
            *kept_size = size;
            kept.bytes += size;
        }
        outcome
    }
}

/// There is no outcome if the task is to be forgotten: it has expired, or can be found again by its id.
async fn run(task: &Task, mut call: Call) -> Option<Outcome> {
    let mut seen = 0;
    let ended = loop {
        let reported = || Some(task.control.report_count()).filter(|count| *count > seen);
        seen = tokio::select! {
            biased;
            () = task.aborted.cancelled() => return Some(Outcome::Cancelled),
            ended = &mut call => break ended,
            count = wait::until(&task.control.changed, reported) => count,
            () = tokio::time::sleep_until(task.expires()) => {
                // A question that came meanwhile has moved the time.
                if task.expires() > tokio::time::Instant::now() {
                    continue;
                }
                return None;
            }
        };
        task.publish(false);
    };
    let report = task.control.last_report();
    match ended {
        Ok(CallOutcome::Complete(reply)) => Some(Outcome::Result(reply.into_parts().0)),
        Ok(_) => {
            Some(Outcome::Error(Error::new(ErrorKind::Protocol, "the server's task ended with a question")))
        }
        Err(_) if report.as_ref().is_some_and(|report| report.state.status() == Status::Cancelled) => {
            Some(Outcome::Cancelled)
        }
        Err(error) if report.is_some_and(|report| report.handle.is_some()) && is_ours(&error) => None,
        Err(error) => Some(Outcome::Error(error)),
    }
}

/// Whether the call was ended on our side, as by a reload or a token that was replaced, and not by the server.
fn is_ours(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Unauthorized)
}
