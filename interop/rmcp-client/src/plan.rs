//! The plan that this driver follows. The runner's `plan.rs` defines the format.

use rmcp::model::{CallToolRequestParams, JsonObject};
use serde::Deserialize;

use crate::observer::Answers;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub target: Target,
    pub answers: Answers,
    pub step_seconds: u64,
    pub steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(tag = "transport", rename_all = "lowercase")]
pub enum Target {
    Stdio { command: String, args: Vec<String> },
    Http { url: String },
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Step {
    List,
    Call(Call),
    Cancel(Call),
    Read {
        uri: String,
    },
    Watch {
        uri: String,
        #[serde(flatten)]
        trigger: Call,
    },
}

#[derive(Deserialize)]
pub struct Call {
    tool: String,
    arguments: JsonObject,
}

impl From<Call> for CallToolRequestParams {
    fn from(call: Call) -> Self {
        Self::new(call.tool).with_arguments(call.arguments)
    }
}
