//! The members of a message that the soak test's clients and servers read, and the messages that both write.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub const CANCELLED: &str = "notifications/cancelled";
pub const INITIALIZED: &str = "notifications/initialized";
pub const LISTEN: &str = "subscriptions/listen";
pub const LIST_ROOTS: &str = "roots/list";
pub const LOG: &str = "notifications/message";
pub const PROGRESS: &str = "notifications/progress";
pub const QUESTION: &str = "elicitation/create";
pub const UPDATED: &str = "notifications/resources/updated";

pub const PROGRESS_STEPS: u64 = 3;
/// A server lists a tool that has this prefix and the number of the call that it has stored.
pub const STATE_TOOL_PREFIX: &str = "stored_";

/// Each takes `{call}`, a number that no other call has, and returns [`result_text`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Plain,
    /// Reports [`PROGRESS_STEPS`] steps.
    Progress,
    /// Asks a question that names the call, and expects an answer that does too.
    Ask,
    /// Reports one step, and waits to be cancelled.
    Hang,
    /// Reports one step, and ignores its cancellation: a moment later it logs, asks its question and replies.
    Linger,
    /// Logs a message that names the call.
    Log,
    /// Stores the call's number in the process or session, and returns the [`State`] that it found there.
    Store,
}

impl Tool {
    pub const ALL: [Self; 7] =
        [Self::Plain, Self::Progress, Self::Ask, Self::Hang, Self::Linger, Self::Log, Self::Store];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Progress => "progress",
            Self::Ask => "ask",
            Self::Hang => "hang",
            Self::Linger => "linger",
            Self::Log => "log",
            Self::Store => "store",
        }
    }

    /// Whether its client cancels it after the first step.
    pub fn is_cancelled(self) -> bool {
        matches!(self, Self::Hang | Self::Linger)
    }

    pub fn has_progress(self) -> bool {
        self == Self::Progress || self.is_cancelled()
    }
}

/// What a legacy server holds for one process or session.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct State {
    /// The latest call of [`Tool::Store`].
    pub stored: Option<u64>,
    /// The latest answer to `roots/list`.
    pub roots: Vec<Root>,
    pub pid: i32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Root {
    pub uri: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Message {
    pub id: Option<Value>,
    /// Empty in a reply.
    pub method: String,
    pub params: Params,
    pub result: Option<Outcome>,
    pub error: Option<RpcError>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Params {
    #[serde(rename = "_meta")]
    pub meta: Meta,
    pub name: String,
    pub arguments: Arguments,
    pub progress_token: Value,
    pub progress: u64,
    pub message: String,
    pub data: String,
    pub capabilities: Value,
    pub uri: String,
    pub request_id: Value,
    pub request_state: Option<String>,
    pub input_responses: Value,
    pub notifications: Filter,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub progress_token: Value,
}

#[derive(Debug, Default, Deserialize)]
pub struct Arguments {
    pub call: u64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    pub tools_list_changed: bool,
    pub resource_subscriptions: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outcome {
    pub content: Value,
    pub is_error: bool,
    pub request_state: Option<String>,
    pub input_requests: serde_json::Map<String, Value>,
    pub structured_content: Option<State>,
    pub roots: Vec<Root>,
    pub tools: Vec<ListedTool>,
}

#[derive(Debug, Deserialize)]
pub struct ListedTool {
    pub name: String,
}

#[derive(Debug, Deserialize)]
pub struct RpcError {
    pub message: String,
}

impl Message {
    pub fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json).with_context(|| format!("could not read {json:.400?}"))
    }
}

pub fn notification(method: &str, params: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}

pub fn result_text(server: &str, call: u64) -> String {
    format!("{server} ran call {call}")
}

pub fn question_text(call: u64) -> String {
    format!("the question of call {call}")
}

/// The combined endpoint puts the server's name first.
pub fn is_question_of(call: u64, text: &str) -> bool {
    text.split_once("] ").map_or(text, |(_, text)| text) == question_text(call)
}

pub fn log_text(call: u64) -> String {
    format!("the log of call {call}")
}

/// The call that a question's or a log's text names.
pub fn call_named_in(text: &str) -> Option<u64> {
    text.rsplit_once(" of call ")?.1.parse().ok()
}

pub fn response(id: &Value, result: &Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string()
}

pub fn answer(call: u64) -> Value {
    json!({"action": "accept", "content": {"call": call}})
}

/// What the URI of each of a server's resources starts with.
pub fn uri_prefix(server: &str) -> String {
    format!("soak://{server}/")
}
