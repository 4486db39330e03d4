//! How whoever offers a call as a task hears of the server's own task behind that call.
//!
//! An upstream always waits for a server's task inside the call. A [`TaskControl`] among the caller's extensions makes
//! it prefer a task, report that task's state, and wait with no timeout.

use std::sync::Arc;

use eraspan_proto::Json;
use eraspan_proto::task::TaskState;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::{Caller, wait};

/// The two-way link between a task that we offer and the upstream that follows the server's.
#[derive(Default)]
pub struct TaskControl {
    /// A legacy client's `task` parameter. A legacy tool that merely allows a task runs as one only if this is set.
    pub asked_for: Option<Json>,
    /// A [`Report::handle`]. The call then runs nothing, and only follows that task.
    pub resumed: Option<String>,
    state: Mutex<State>,
    /// Notified of each report and each command.
    pub changed: Notify,
}

#[derive(Default)]
struct State {
    report: Option<Report>,
    report_count: u64,
    first_reported: Option<Instant>,
    command: Option<TaskCommand>,
    is_suspended: bool,
}

/// What is known of the server's task.
#[derive(Clone)]
pub struct Report {
    /// Its latest state, with the server's own id.
    pub state: TaskState,
    /// The `_meta` of the result that created it.
    pub meta: Option<Json>,
    /// The server's `serverInfo`.
    pub server_info: Json,
    /// It is set if the task outlasts our connection, so that another process can follow it.
    pub handle: Option<String>,
}

/// What the client wants of the server's task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskCommand {
    /// Its state, fresh from the server.
    Poll,
    /// That it be cancelled, and then its state.
    Cancel,
}

impl TaskControl {
    /// See the fields of the same names.
    pub fn new(asked_for: Option<Json>, resumed: Option<String>) -> Arc<TaskControl> {
        Arc::new(TaskControl { asked_for, resumed, ..TaskControl::default() })
    }

    /// The one that came with this call, if any did.
    pub fn of(caller: &Caller) -> Option<&Arc<TaskControl>> {
        caller.extensions().get()
    }

    /// Tells of the task's creation or of its latest state.
    pub fn report(&self, mut report: Report) {
        // Copies, so that the message that they came in need not stay in memory.
        report.state.0 = report.state.0.to_json().detached().to_object().unwrap_or_default();
        report.server_info = report.server_info.detached();
        let mut state = self.state.lock();
        state.first_reported.get_or_insert_with(Instant::now);
        state.report = Some(report);
        state.report_count += 1;
        state.is_suspended = false;
        self.changed.notify_waiters();
    }

    /// Says that nobody answers commands until the next report, as while a handler that returned its questions waits.
    pub fn suspend(&self) {
        self.state.lock().is_suspended = true;
    }

    /// See [`TaskControl::suspend`].
    pub fn is_suspended(&self) -> bool {
        self.state.lock().is_suspended
    }

    /// There is none until the server has created a task.
    pub fn last_report(&self) -> Option<Report> {
        self.state.lock().report.clone()
    }

    /// When the server's task was first heard of. Its time to live counts from then.
    pub fn first_reported(&self) -> Option<Instant> {
        self.state.lock().first_reported
    }

    /// Whether the call has become a task for its client.
    pub fn is_task(caller: &Caller) -> bool {
        TaskControl::of(caller).is_some_and(|control| control.asked_for.is_some() || control.has_reported())
    }

    /// Whether the server has made a task of the call.
    pub fn has_reported(&self) -> bool {
        self.report_count() > 0
    }

    /// How many reports there have been.
    pub fn report_count(&self) -> u64 {
        self.state.lock().report_count
    }

    /// The upstream answers a command with a report.
    pub fn command(&self, command: TaskCommand) {
        let mut state = self.state.lock();
        state.command = state.command.max(Some(command));
        self.changed.notify_waiters();
    }

    /// Waits for a command. With no control there never is one.
    pub async fn next_command(control: Option<&TaskControl>) -> TaskCommand {
        let Some(control) = control else { return std::future::pending().await };
        wait::until(&control.changed, || control.state.lock().command.take()).await
    }
}
