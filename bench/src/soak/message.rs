//! The members of a message that the soak test's clients and servers read, and the messages that both write.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub const CANCELLED: &str = "notifications/cancelled";
pub const LISTEN: &str = "subscriptions/listen";
pub const PROGRESS: &str = "notifications/progress";
pub const QUESTION: &str = "elicitation/create";
pub const UPDATED: &str = "notifications/resources/updated";

pub const PROGRESS_STEPS: u64 = 3;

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
}

impl Tool {
    pub const ALL: [Self; 4] = [Self::Plain, Self::Progress, Self::Ask, Self::Hang];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Progress => "progress",
            Self::Ask => "ask",
            Self::Hang => "hang",
        }
    }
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
    pub tools: Vec<IgnoredAny>,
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

pub fn answer(call: u64) -> Value {
    json!({"action": "accept", "content": {"call": call}})
}

/// What the URI of each of a server's resources starts with.
pub fn uri_prefix(server: &str) -> String {
    format!("soak://{server}/")
}
