//! The server's tools. Each call is in the journal before anything is sent for it.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::Request;
use crate::protocol::{Era, TOOLS_CHANGED};
use crate::soak::journal::Event;
use crate::soak::message::{
    self, LOG, PROGRESS, PROGRESS_STEPS, Params, QUESTION, STATE_TOOL_PREFIX, State, Tool,
};

/// Long enough for a cut to land between two steps.
const STEP_TIME: Duration = Duration::from_millis(1);
/// A call that ignores its cancellation goes on after less than this.
const MAX_LINGER_MILLIS: u64 = 20;
const QUESTION_KEY: &str = "which";

pub fn definitions(count: usize) -> String {
    let fillers = (Tool::ALL.len()..count).map(|number| format!("filler_{number}"));
    let names = Tool::ALL.map(|tool| tool.name().to_owned()).into_iter().chain(fillers);
    names.map(|name| definition(&name)).collect::<Vec<_>>().join(",")
}

/// The further tool that shows which call is stored, with a comma before it.
pub fn state_definition(stored: u64) -> String {
    format!(",{}", definition(&format!("{STATE_TOOL_PREFIX}{stored}")))
}

fn definition(name: &str) -> String {
    let schema = r#"{"type":"object","properties":{"call":{"type":"integer"}},"required":["call"]}"#;
    format!(r#"{{"name":"{name}","description":"Records its call","inputSchema":{schema}}}"#)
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
            (Tool::Hang | Tool::Linger, _) => {
                self.report(params, 1).await?;
                std::future::pending().await
            }
            (Tool::Ask, Era::Legacy) => self.ask_and_wait(call).await,
            (Tool::Ask, Era::Modern) if is_retry => {
                self.take_answer(call, &params.input_responses[QUESTION_KEY]["content"]).await
            }
            (Tool::Ask, Era::Modern) => self.require_input(call).await,
            (Tool::Log, _) => {
                self.out.send(log(call)).await?;
                self.succeed(call).await
            }
            (Tool::Store, _) => self.store(call).await,
        }
    }

    /// Logs and asks at a time when other calls are in flight, and in a way that does not say for which call.
    pub async fn go_on_after_cancellation(&self, call: u64) -> Result<()> {
        let era = self.server.options.era;
        if era == Era::Modern && !self.is_on_stdio() {
            // The cancellation closed the only stream that this call had.
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(call % MAX_LINGER_MILLIS)).await;
        let standalone = self.session.standalone().await?;
        standalone.send(log(call)).await?;
        if era == Era::Modern {
            return self.require_input(call).await;
        }
        self.session.ask(&standalone, call.into(), QUESTION, question(call)).await?;
        standalone.send(log(call)).await?;
        if self.out.is_closed() { Ok(()) } else { self.succeed(call).await }
    }

    async fn store(&self, call: u64) -> Result<()> {
        let found = {
            let mut state = self.session.state.lock();
            let stored = state.stored.replace(call);
            State { stored, roots: state.roots.clone(), pid: std::process::id().cast_signed() }
        };
        self.out.send(message::notification(TOOLS_CHANGED, &json!({}))).await?;
        let content =
            json!([{"type": "text", "text": message::result_text(&self.server.options.name, call)}]);
        self.reply(&[&format!(r#""content":{content},"structuredContent":{}"#, json!(found))]).await
    }

    async fn require_input(&self, call: u64) -> Result<()> {
        let result = json!({
            "resultType": "input_required",
            "inputRequests": {QUESTION_KEY: {"method": QUESTION, "params": question(call)}},
            "requestState": call.to_string(),
        });
        Ok(self.out.send(message::response(self.id, &result)).await?)
    }

    async fn ask_and_wait(&self, call: u64) -> Result<()> {
        let answer = self.session.ask(self.out, call.into(), QUESTION, question(call)).await?;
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

fn log(call: u64) -> String {
    message::notification(LOG, &json!({"level": "info", "data": message::log_text(call)}))
}

fn question(call: u64) -> Value {
    let schema = json!({"type": "object", "properties": {"call": {"type": "integer"}}});
    json!({"mode": "form", "message": message::question_text(call), "requestedSchema": schema})
}
