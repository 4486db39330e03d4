//! One task: the state of a call that runs in the background.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use eraspan_core::caller;
use eraspan_core::task::{TaskCommand, TaskControl};
use eraspan_core::wait;
use eraspan_core::{
    Caller, Change, ChangeHub, Error, ErrorKind, Json, Notification, Object, Request, Session, method,
};
use eraspan_proto::task::{self, Status, TaskState};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::TaskAccess;
use super::questions::{Questions, TaskLink};

/// The longest that a task is kept, whatever its server or its client asks for.
const MAX_TTL: Duration = Duration::from_secs(24 * 3600);
/// A client must have time to learn the id of its task, whatever it asks for.
const MIN_TTL: Duration = Duration::from_secs(1);
/// For a task that has none from its server or its client.
const DEFAULT_TTL: Duration = Duration::from_secs(3600);
/// A task that ends just before its time is up is kept this much longer, so that the next poll finds its outcome.
const LAST_POLL: Duration = Duration::from_secs(30);
const DEFAULT_POLL_MILLIS: u64 = 1_000;

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

#[derive(Clone)]
pub(super) enum Outcome {
    Result(Object),
    Error(Error),
    Cancelled,
}

pub(super) struct Task {
    /// It is unset while the call may still end as a plain one.
    id: OnceLock<String>,
    pub base: Arc<str>,
    /// The tool's name at that endpoint.
    pub tool: String,
    pub creator: Caller,
    progress_token: Option<Json>,
    access: TaskAccess,
    pub control: Arc<TaskControl>,
    pub created: Instant,
    created_at: SystemTime,
    state: Mutex<State>,
    pub questions: Mutex<Questions>,
    /// Notified when the outcome or the questions change.
    pub changed: Notify,
    /// Announces each change of the state.
    pub hub: ChangeHub,
    /// Cancelled to drop its call.
    pub aborted: CancellationToken,
    /// Cancelled when the table has let go of it.
    pub forgotten: CancellationToken,
}

#[derive(Default)]
struct State {
    outcome: Option<(Outcome, Instant)>,
    /// When the outcome, the questions or the status message last changed.
    updated_at: Option<SystemTime>,
    /// Whether a client was promised that it ends as cancelled.
    is_cancelled: bool,
    was_fetched: bool,
    /// The latest of the creator's `tasks/result` requests, whose stream is open when the session may have no other.
    waiter: Option<Caller>,
    /// What clients were last told.
    published: TaskState,
}

impl Task {
    pub fn new(base: &Arc<str>, call: &Request, control: Arc<TaskControl>, creator: &Caller) -> Arc<Task> {
        Arc::new(Task {
            id: OnceLock::new(),
            base: base.clone(),
            tool: call.target().unwrap_or_default().into_owned(),
            creator: creator.clone(),
            progress_token: caller::progress_token(call),
            access: TaskAccess::default(),
            control,
            created: Instant::now(),
            created_at: SystemTime::now(),
            state: Mutex::default(),
            questions: Mutex::default(),
            changed: Notify::new(),
            hub: ChangeHub::default(),
            aborted: CancellationToken::new(),
            forgotten: CancellationToken::new(),
        })
    }

    /// The caller of the task's call.
    pub fn caller(self: &Arc<Task>, creator: &Caller) -> Caller {
        let caller = creator.with_extension(self.control.clone()).with_extension(self.access.clone());
        caller::with_link(&caller, Arc::new(TaskLink(self.clone())))
    }

    pub fn id(&self) -> &str {
        self.id.get().map_or("", String::as_str)
    }

    /// From now on the call is a task, and its questions wait here.
    pub fn begin(&self, id: String) {
        _ = self.id.set(id);
        let state = self.state();
        self.state.lock().published = state;
    }

    pub fn has_begun(&self) -> bool {
        self.id.get().is_some()
    }

    pub fn is_for(&self, base: &str, caller: &Caller) -> bool {
        *self.base == *base && self.creator.principal() == caller.principal() && self.access.allows(caller)
    }

    pub fn is_from_session_of(&self, caller: &Caller) -> bool {
        caller.session().is_some()
            && self.creator.session().map(Session::key) == caller.session().map(Session::key)
    }

    /// Completes once the server has made a task of the call.
    pub async fn reported(&self) {
        wait::until(&self.control.changed, || self.control.has_reported().then_some(())).await;
    }

    /// Completes when the server has answered a command, or at once if it has no task.
    pub async fn refresh(&self, command: TaskCommand) {
        let count = self.control.report_count();
        if count == 0 || self.outcome().is_some() {
            return;
        }
        if self.control.is_suspended() {
            if command == TaskCommand::Cancel {
                self.abort();
            }
            return;
        }
        self.control.command(command);
        // The outcome follows a final report, once it has passed the layers.
        let is_running =
            || self.control.last_report().is_some_and(|report| !report.state.status().is_final());
        let reported = || (self.control.report_count() > count && is_running()).then_some(());
        tokio::select! {
            _ = wait::until(&self.changed, || self.outcome()) => {}
            () = wait::until(&self.control.changed, reported) => {}
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.state.lock().outcome.as_ref().map(|(outcome, _)| outcome.clone())
    }

    pub fn finish(&self, outcome: Outcome) {
        let mut state = self.state.lock();
        if state.outcome.is_some() {
            return;
        }
        state.outcome = Some((if state.is_cancelled { Outcome::Cancelled } else { outcome }, Instant::now()));
        drop(state);
        self.questions.lock().clear();
        self.note_change();
    }

    /// Ends the requests that wait for it, once the table has let go of it.
    pub fn let_go(&self) {
        if self.control.last_report().is_none_or(|report| report.handle.is_none()) {
            return self.finish(Outcome::Error(super::unknown()));
        }
        // It may go on at its server, so listeners are not told that it failed.
        let why = "the wait for this task was interrupted; ask for the task again";
        let interrupted = Outcome::Error(Error::new(ErrorKind::Unreachable, why));
        self.state.lock().outcome.get_or_insert((interrupted, Instant::now()));
        self.changed.notify_waiters();
    }

    pub fn promise_cancelled(&self) {
        self.state.lock().is_cancelled = true;
    }

    /// Ends the task as cancelled, and drops its call.
    pub fn abort(&self) {
        self.finish(Outcome::Cancelled);
        self.aborted.cancel();
    }

    pub fn note_fetched(&self) {
        self.state.lock().was_fetched = true;
    }

    /// Whether forgetting it would lose nothing.
    pub fn is_disposable(&self) -> bool {
        let state = self.state.lock();
        state
            .outcome
            .as_ref()
            .is_some_and(|(outcome, _)| state.was_fetched || matches!(outcome, Outcome::Cancelled))
    }

    fn ttl(&self) -> Duration {
        let ttl = match self.control.last_report() {
            Some(report) => report.state.ttl(),
            None => {
                let asked_for = self.control.asked_for.as_ref().and_then(Json::to_object).unwrap_or_default();
                Some(task::millis(&asked_for, "ttl").map_or(DEFAULT_TTL, |ttl| ttl.max(MIN_TTL)))
            }
        };
        ttl.map_or(MAX_TTL, |ttl| ttl.min(MAX_TTL))
    }

    pub fn expires(&self) -> Instant {
        let ttl = self.ttl();
        let start = match self.control.first_reported() {
            Some(reported) => reported,
            // The server may be waiting for an answer before it makes its task.
            None if !self.questions.lock().is_empty() => return self.created + ttl.max(DEFAULT_TTL),
            None => self.created,
        };
        let ended = self.state.lock().outcome.as_ref().map(|(_, ended)| *ended);
        (start + ttl).max(ended.map_or(start, |ended| ended + ttl.min(LAST_POLL)))
    }

    /// The server's own state, with our id, and with the status that the client can act on.
    pub fn state(&self) -> TaskState {
        let report = self.control.last_report();
        // Such a task is found again by its id, so the server's own limit holds.
        let outlasts_us = report.as_ref().is_some_and(|report| report.handle.is_some());
        let (mut task, ttl) = (report.map(|report| report.state).unwrap_or_default(), self.ttl());
        let state = self.state.lock();
        let status = match state.outcome.as_ref().map(|(outcome, _)| outcome) {
            None if self.questions.lock().is_empty() => Status::Working,
            None => Status::InputRequired,
            Some(Outcome::Result(_)) => Status::Completed,
            Some(Outcome::Error(_)) => Status::Failed,
            Some(Outcome::Cancelled) => Status::Cancelled,
        };
        if status.is_final() && !task.status().is_final() {
            task.0.remove("statusMessage");
        }
        if let Some((Outcome::Error(error), _)) = &state.outcome
            && task.message().is_none()
        {
            task.0.set("statusMessage", error.summary());
        }
        if task.0.str("lastUpdatedAt").is_none() || status != task.status() && state.updated_at.is_some() {
            task.0.set("lastUpdatedAt", timestamp(state.updated_at.unwrap_or(self.created_at)));
        }
        if task.0.str("createdAt").is_none() {
            task.0.set("createdAt", timestamp(self.created_at));
        }
        if !outlasts_us || !task.0.contains("ttlMs") {
            task.0.set("ttlMs", u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX));
        }
        if task.poll_interval().is_none() {
            task.0.set("pollIntervalMs", DEFAULT_POLL_MILLIS);
        }
        TaskState(task.0.with(task::ID, self.id()).with("status", status.name()))
    }

    pub fn note_change(&self) {
        self.state.lock().updated_at = Some(SystemTime::now());
        self.changed.notify_waiters();
        self.publish(true);
    }

    /// Tells the listeners and a legacy creator of the state. Unless it `has_changed`, that is compared first.
    pub fn publish(&self, has_changed: bool) {
        if !self.has_begun() {
            return;
        }
        let now = self.state();
        let earlier = std::mem::replace(&mut self.state.lock().published, now.clone());
        let differs = ["status", "statusMessage"].iter().any(|key| now.0.get(key) != earlier.0.get(key));
        if differs && !has_changed {
            self.state.lock().updated_at = Some(SystemTime::now());
        }
        if differs || has_changed {
            self.hub.announce_exactly(Change::Task(self.id().to_owned()));
        }
        if differs && let Some(client) = self.legacy_creator() {
            client.notify(Notification::new(method::TASK_STATUS, self.to_legacy()));
        }
    }

    /// The way to a legacy creator. A modern one gets no notifications about a task's work.
    pub fn legacy_creator(&self) -> Option<Caller> {
        let waiter = self.state.lock().waiter.clone();
        caller::outliving(waiter.as_ref().unwrap_or(&self.creator), self.progress_token.clone())
    }

    pub fn note_waiter(&self, caller: &Caller) {
        if self.is_from_session_of(caller) {
            let _earlier = self.state.lock().waiter.replace(caller.clone());
        }
    }
}
