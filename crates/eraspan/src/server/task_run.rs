//! A handler that runs as a task: when the task starts, its status message, and its cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use eraspan_core::caller::{self, Link, Profile};
use eraspan_core::task::{Report, TaskCommand, TaskControl};
use eraspan_proto::task::{self, Status, TaskState};
use parking_lot::Mutex;

use super::{Extract, Invocation, Setup};
use crate::types::Progress;
use crate::{
    BoxFuture, Caller, Error, ErrorKind, Json, LogLevel, Notification, Object, Question, Result, method,
};

const DEFAULT_TTL: Duration = Duration::from_secs(3600);
/// A client must have time to learn the id of its task.
const MIN_TTL: Duration = Duration::from_secs(1);
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How a tool runs as a task.
#[derive(Clone, Copy, Default)]
pub(super) struct TaskSettings {
    pub is_required: bool,
    pub ttl: Option<Duration>,
    pub poll_interval: Option<Duration>,
}

/// One call that is a task, or is about to become one.
pub(super) struct TaskRun {
    control: Arc<TaskControl>,
    state: Mutex<TaskState>,
    server_info: Json,
    is_deferred: AtomicBool,
}

fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

impl TaskRun {
    pub fn new(control: &Arc<TaskControl>, settings: TaskSettings, server_info: Json) -> Arc<TaskRun> {
        let asked_for = control.asked_for.as_ref().and_then(|task| task::millis(&task.to_object()?, "ttl"));
        let ttl = asked_for.into_iter().chain(settings.ttl).min().unwrap_or(DEFAULT_TTL);
        let state = Object::new()
            .with("ttlMs", millis(ttl.max(MIN_TTL)))
            .with("pollIntervalMs", millis(settings.poll_interval.unwrap_or(DEFAULT_POLL_INTERVAL)).max(1));
        let state = Mutex::new(TaskState(state));
        Arc::new(TaskRun { control: control.clone(), state, server_info, is_deferred: false.into() })
    }

    /// The same caller, whose progress is also the task's status message.
    pub fn caller(self: &Arc<TaskRun>, caller: &Caller) -> Caller {
        caller::with_link(caller, Arc::new(StatusLink { task: self.clone(), inner: caller.clone() }))
    }

    pub async fn start_unless_deferred(&self) {
        if !self.is_deferred.load(Ordering::Relaxed) {
            self.start().await;
        }
    }

    async fn start(&self) {
        self.report(&self.state.lock());
        // The client gets its task before the handler goes on, even if that ends at once.
        tokio::task::yield_now().await;
    }

    /// Runs the handler until it ends or the client cancels the task.
    pub async fn supervise<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cancelled = async {
            while TaskControl::next_command(Some(&self.control)).await != TaskCommand::Cancel {
                self.report(&self.state.lock());
            }
        };
        tokio::select! {
            biased;
            () = cancelled => {}
            ended = work => return ended,
        }
        let mut state = self.state.lock();
        state.0.set("status", Status::Cancelled.name());
        state.0.remove("statusMessage");
        self.report(&state);
        Err(Error::new(ErrorKind::Internal, "the task was cancelled"))
    }

    fn set_progress(&self, progress: Progress) {
        let mut state = self.state.lock();
        if state.status().is_final() {
            return;
        }
        state.0.set("statusMessage", describe(&progress));
        if self.control.asked_for.is_none() {
            state.0.edit("_meta", |meta| meta.set(task::PROGRESS, progress));
        }
        if self.control.has_reported() {
            self.report(&state);
        }
    }

    fn report(&self, state: &TaskState) {
        let (state, server_info) = (state.clone(), self.server_info.clone());
        self.control.report(Report { state, meta: None, server_info, handle: None });
    }
}

/// A modern task has no progress, so its client reads that in the status message.
struct StatusLink {
    task: Arc<TaskRun>,
    inner: Caller,
}

fn describe(progress: &Progress) -> String {
    let done = progress.done().unwrap_or_default();
    match (progress.message(), progress.total()) {
        (Some(message), _) => format!("{message:.1000}"),
        (None, Some(total)) => format!("{done} of {total}"),
        (None, None) => format!("{done} done"),
    }
}

impl Link for StatusLink {
    fn wants_progress(&self) -> bool {
        true
    }

    fn log_level(&self) -> Option<LogLevel> {
        self.inner.log_level()
    }

    fn notify(&self, notification: Notification) {
        if notification.method() == method::PROGRESS {
            self.task.set_progress(notification.params().clone().into());
        }
        self.inner.notify(notification);
    }

    fn ask(&self, profile: &Profile, question: Question) -> Result<BoxFuture<'static, Result<Object>>> {
        caller::link(&self.inner).ask(profile, question)
    }

    fn outside_call(&self) -> Option<Arc<dyn Link>> {
        caller::link(&self.inner).outside_call()
    }
}

/// Lets the handler of a [task](super::Tool::task) choose when its call becomes one.
///
/// Until [`DeferredTask::start`] the call is a plain one: its questions come before the task, and a modern client gets a
/// quick result with no task at all.
pub struct DeferredTask(Option<Arc<TaskRun>>);

impl DeferredTask {
    /// Makes the call a task from here on. It does nothing for a client that has no tasks.
    pub async fn start(&self) {
        if let Some(task) = &self.0 {
            task.start().await;
        }
    }
}

impl Extract for DeferredTask {
    fn extract(invocation: &Invocation<'_>) -> Result<DeferredTask> {
        if let Some(task) = invocation.task {
            task.is_deferred.store(true, Ordering::Relaxed);
        }
        Ok(DeferredTask(invocation.task.cloned()))
    }

    fn check(setup: &Setup<'_>) -> Result<()> {
        let why = "its handler takes DeferredTask, and it is no task; make it one with Tool::task";
        if setup.is_task { Ok(()) } else { Err(Error::new(ErrorKind::Config, why)) }
    }
}

impl std::fmt::Debug for DeferredTask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DeferredTask").finish_non_exhaustive()
    }
}
