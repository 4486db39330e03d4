//! The server's tools. Each call is in the journal before anything is sent for it.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Request;
use crate::protocol::Era;
use crate::soak::journal::Event;
use crate::soak::message::{self, PROGRESS, PROGRESS_STEPS, Params, QUESTION, Tool};

/// Long enough for a cut to land between two steps.
const STEP_TIME: Duration = Duration::from_millis(1);
const QUESTION_KEY: &str = "which";

pub fn list(count: usize) -> String {
    let fillers = (Tool::ALL.len()..count).map(|number| format!("filler_{number}"));
    let schema = r#"{"type":"object","properties":{"call":{"type":"integer"}},"required":["call"]}"#;
    let define =
        |name| format!(r#"{{"name":"{name}","description":"Records its call","inputSchema":{schema}}}"#);
    let tools: Vec<_> =
        Tool::ALL.map(|tool| tool.name().to_owned()).into_iter().chain(fillers).map(define).collect();
    format!(r#""tools":[{}]"#, tools.join(","))
}

impl Request<'_> {
    pub async fn call(&self, params: &Params) -> Result<()> {
        let Some(tool) = Tool::ALL.into_iter().find(|tool| tool.name() == params.name) else {
            return self.refuse(-32602, "Unknown tool").await;
        };
        let (call, is_retry) = (params.arguments.call, params.request_state.is_some());
        self.server.journal.record(call, if is_retry { Event::Answered } else { Event::Ran })?;
        match (tool, self.server.options.era) {
            (Tool::Plain, _) => self.succeed(call).await,
            (Tool::Progress, _) => {
                for step in 1..=PROGRESS_STEPS {
                    self.report(params, step).await?;
                    tokio::time::sleep(STEP_TIME).await;
                }
                self.succeed(call).await
            }
            (Tool::Hang, _) => {
                self.report(params, 1).await?;
                std::future::pending().await
            }
            (Tool::Ask, Era::Legacy) => self.ask_and_wait(call).await,
            (Tool::Ask, Era::Modern) if is_retry => {
                self.take_answer(call, &params.input_responses[QUESTION_KEY]["content"]).await
            }
            (Tool::Ask, Era::Modern) => {
                let result = json!({
                    "resultType": "input_required",
                    "inputRequests": {QUESTION_KEY: {"method": QUESTION, "params": question(call)}},
                    "requestState": call.to_string(),
                });
                Ok(self
                    .out
                    .send(json!({"jsonrpc": "2.0", "id": self.id, "result": result}).to_string())
                    .await?)
            }
        }
    }

    async fn ask_and_wait(&self, call: u64) -> Result<()> {
        let (asker, answer) = oneshot::channel();
        self.session.questions.lock().insert(call.into(), asker);
        let request = json!({"jsonrpc": "2.0", "id": call, "method": QUESTION, "params": question(call)});
        self.out.send(request.to_string()).await?;
        let answer = answer.await?;
        match answer.error {
            Some(error) => self.finish(&error.message, true).await,
            None => self.take_answer(call, &answer.result.unwrap_or_default().content).await,
        }
    }

    async fn take_answer(&self, call: u64, content: &Value) -> Result<()> {
        if content["call"] == call {
            return self.succeed(call).await;
        }
        self.finish(&format!("call {call} got the answer {content}"), false).await
    }

    async fn report(&self, params: &Params, step: u64) -> Result<()> {
        let progress = json!({"progressToken": params.meta.progress_token, "progress": step});
        Ok(self.out.send(message::notification(PROGRESS, &progress)).await?)
    }

    async fn succeed(&self, call: u64) -> Result<()> {
        self.finish(&message::result_text(&self.server.options.name, call), false).await
    }

    async fn finish(&self, text: &str, is_error: bool) -> Result<()> {
        self.reply(&[&format!(
            r#""content":[{{"type":"text","text":{}}}],"isError":{is_error}"#,
            json!(text)
        )])
        .await
    }
}

fn question(call: u64) -> Value {
    let schema = json!({"type": "object", "properties": {"call": {"type": "integer"}}});
    json!({"mode": "form", "message": message::question_text(call), "requestedSchema": schema})
}
