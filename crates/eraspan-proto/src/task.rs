//! Tasks on the wire, in both eras. A task's state is held with the modern era's names.

use std::time::Duration;

use crate::{Json, Object, Request, RpcError, code, meta};

/// The modern extension's name.
pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// The key in `_meta` with which the legacy era says that a message belongs to a task.
const RELATED: &str = "io.modelcontextprotocol/related-task";
/// The key in `_meta` under which a library server's modern task has its latest progress, which that era cannot send.
pub const PROGRESS: &str = "eraspan/progress";
/// The member that holds a task's id.
pub const ID: &str = "taskId";

/// The members that have another name in the legacy era, with that name second.
const RENAMED: [(&str, &str); 2] = [("ttlMs", "ttl"), ("pollIntervalMs", "pollInterval")];
/// What a modern result carries beside the task's own members.
const NOT_STATE: [&str; 5] = ["resultType", meta::KEY, "result", "error", "inputRequests"];

/// How far a task has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It is running.
    Working,
    /// It waits for an answer.
    InputRequired,
    /// It has a result.
    Completed,
    /// It has an error, or in the legacy era a result with `isError`.
    Failed,
    /// It was cancelled.
    Cancelled,
}

impl Status {
    const ALL: [Status; 5] =
        [Status::Working, Status::InputRequired, Status::Completed, Status::Failed, Status::Cancelled];

    /// Its name on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Status::Working => "working",
            Status::InputRequired => "input_required",
            Status::Completed => "completed",
            Status::Failed => "failed",
            Status::Cancelled => "cancelled",
        }
    }

    /// Whether it can no longer change.
    pub fn is_final(self) -> bool {
        !matches!(self, Status::Working | Status::InputRequired)
    }
}

/// A task's members without its outcome and questions. Those that we do not know are kept.
#[derive(Clone, Debug, Default)]
pub struct TaskState(pub Object);

impl TaskState {
    /// Reads a modern result or notification.
    pub fn from_modern(mut task: Object) -> TaskState {
        NOT_STATE.iter().for_each(|key| _ = task.remove(key));
        // The rest of the message may be large, and must not be kept alive.
        TaskState(task.to_json().detached().to_object().unwrap_or_default())
    }

    /// Reads a legacy `Task`.
    pub fn from_legacy(mut task: Object) -> TaskState {
        for (modern, legacy) in RENAMED {
            if let Some(value) = task.take(legacy) {
                task.set(modern, value);
            }
        }
        TaskState::from_modern(task)
    }

    /// The same task as a legacy `Task`.
    pub fn into_legacy(self) -> Object {
        let mut task = self.0;
        for (modern, legacy) in RENAMED {
            if let Some(value) = task.take(modern) {
                task.set(legacy, value);
            }
        }
        task
    }

    /// A status that we do not know counts as working, since only a known one can end the wait.
    pub fn status(&self) -> Status {
        let name = self.0.str("status");
        Status::ALL
            .into_iter()
            .find(|status| Some(status.name()) == name.as_deref())
            .unwrap_or(Status::Working)
    }

    /// What the server says about the status.
    pub fn message(&self) -> Option<String> {
        self.0.str("statusMessage").map(String::from)
    }

    /// How long after its creation the server may forget it. There is none if that is unlimited.
    pub fn ttl(&self) -> Option<Duration> {
        millis(&self.0, "ttlMs")
    }

    /// How long the server wants to be left between two polls.
    pub fn poll_interval(&self) -> Option<Duration> {
        millis(&self.0, "pollIntervalMs")
    }

    /// Whether the task has moved since `earlier`.
    pub fn differs_from(&self, earlier: &TaskState) -> bool {
        ["status", "statusMessage", "lastUpdatedAt"].iter().any(|key| self.0.get(key) != earlier.0.get(key))
    }
}

/// A member that is a number of milliseconds.
pub fn millis(holder: &Object, key: &str) -> Option<Duration> {
    let number: f64 = holder.get(key).filter(Json::is_number)?.to_string().parse().ok()?;
    // The cast saturates.
    (number >= 0.0).then(|| Duration::from_millis(number as u64))
}

/// A request about one task.
pub fn request(method: &'static str, id: &str) -> Request {
    Request::new(method, Object::new().with(ID, id))
}

/// The id in a legacy result that has created a task.
pub fn created_in_legacy(result: &Object) -> Option<String> {
    result.object("task")?.str(ID).map(String::from)
}

/// The id in a modern result that has created a task.
pub fn created_in_modern(result: &Object) -> Option<String> {
    if result.str("resultType").as_deref() == Some("task") { result.str(ID).map(String::from) } else { None }
}

/// The task that a legacy message belongs to.
pub fn related(holder: &Object) -> Option<String> {
    holder.object(meta::KEY)?.object(RELATED)?.str(ID).map(String::from)
}

/// Says that a legacy message belongs to this task.
pub fn set_related(holder: &mut Object, id: &str) {
    holder.edit(meta::KEY, |meta| meta.set(RELATED, Object::new().with(ID, id)));
}

/// Undoes [`set_related`].
pub fn remove_related(holder: &mut Object) {
    meta::remove(holder, &[RELATED]);
}

/// The error of a modern task that has failed.
pub fn error_of(task: &Object) -> Option<RpcError> {
    RpcError::from_object(task.object("error")?.into_owned())
}

/// Gives a modern task its error.
pub fn set_error(task: &mut Object, error: &RpcError) {
    task.set("error", error.body().clone());
}

/// The error for a modern client that uses tasks and has not declared them.
pub fn undeclared() -> RpcError {
    let required = Object::new().with("extensions", Object::new().with(EXTENSION, Object::new()));
    RpcError::new(
        code::MISSING_CAPABILITY,
        format!("this request needs the extension {EXTENSION}; declare it"),
    )
    .with_data(Object::new().with("requiredCapabilities", required))
}

/// Whether a modern server has refused a call because it would have to make a task.
pub fn is_needed(error: &RpcError) -> bool {
    let required =
        || error.data()?.to_object()?.object("requiredCapabilities")?.object("extensions")?.get(EXTENSION);
    error.code() == code::MISSING_CAPABILITY && required().is_some()
}

/// What a legacy tool's `execution.taskSupport` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It runs only as a plain call.
    Forbidden,
    /// It runs either way.
    Optional,
    /// It runs only as a task.
    Required,
}

impl Support {
    /// Reads a tool's definition.
    pub fn of(tool: &Object) -> Support {
        match tool.object("execution").as_ref().and_then(|execution| execution.str("taskSupport")).as_deref()
        {
            Some("required") => Support::Required,
            Some("optional") => Support::Optional,
            _ => Support::Forbidden,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_legacy_task_keeps_every_member_through_the_modern_form(
            ttl in "null|[1-9][0-9]{0,25}|0\\.5|-1|\"x\"", extra in "[a-z]{1,4}", status in "working|failed|[a-z]{0,5}",
        ) {
            let text = format!(r#"{{"taskId":"a","status":"{status}","x-{extra}":1.0,"ttl":{ttl},"pollInterval":5}}"#);
            let state = TaskState::from_legacy(Object::parse(text.clone()).unwrap());
            prop_assert_eq!(state.ttl().is_some(), ttl.starts_with(|first: char| first.is_ascii_digit()));
            prop_assert_eq!(state.poll_interval(), Some(Duration::from_millis(5)));
            prop_assert_eq!(state.status().is_final(), status == "failed");
            prop_assert_eq!(state.into_legacy().to_string(), text);
        }
    }
}
