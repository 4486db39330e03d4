//! Decides whether what came for one request is its own, and holds exactly one reply.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::message::{
    self, LOG, Message, Outcome, PROGRESS, PROGRESS_STEPS, QUESTION, RpcError, State, Tool,
};

pub struct Transcript {
    id: u64,
    /// The call's number, which is also its progress token.
    call: Option<u64>,
    steps: u64,
    reply: Option<Result<Outcome, RpcError>>,
}

/// What a client may act on.
#[derive(Debug, PartialEq)]
pub enum Cue {
    FirstStep,
    Question { id: Value },
    Log,
    None,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    Cancelled,
    /// With the gateway's error.
    Failed(String),
    /// The gateway refused the server's question, with this error.
    Unasked(String),
}

#[derive(Debug, PartialEq)]
pub enum Round {
    Last(Ending),
    InputRequired { questions: Map<String, Value>, state: String },
}

impl Transcript {
    pub fn new(id: u64, call: Option<u64>) -> Self {
        Self { id, call, steps: 0, reply: None }
    }

    pub fn take(&mut self, message: Message) -> Result<Cue> {
        ensure!(self.reply.is_none(), "after the reply came {message:?}");
        let params = &message.params;
        match (message.method.as_str(), self.call) {
            ("", _) => {
                ensure!(message.id == Some(self.id.into()), "the reply is another request's: {message:?}");
                self.reply = Some(match (message.result, message.error) {
                    (Some(result), None) => Ok(result),
                    (None, Some(error)) => Err(error),
                    _ => bail!("the reply is not either a result or an error"),
                });
                Ok(Cue::None)
            }
            (PROGRESS, Some(call)) => {
                self.steps += 1;
                ensure!(params.progress_token == call, "the progress is another call's");
                ensure!(
                    params.progress == self.steps,
                    "step {} came as step {}",
                    params.progress,
                    self.steps
                );
                Ok(if self.steps == 1 { Cue::FirstStep } else { Cue::None })
            }
            (QUESTION, Some(call)) => {
                ensure!(message::is_question_of(call, &params.message), "it was asked {:?}", params.message);
                Ok(Cue::Question { id: message.id.context("the question has no id")? })
            }
            (LOG, Some(call)) => {
                ensure!(params.data == message::log_text(call), "it was sent {:?}", params.data);
                Ok(Cue::Log)
            }
            _ => bail!("it got {message:?}"),
        }
    }

    /// The server's state, if the reply shows it.
    pub fn state(&self) -> Option<State> {
        self.reply.as_ref()?.as_ref().ok()?.structured_content.clone()
    }

    pub fn into_reply(self) -> Result<Result<Outcome, RpcError>> {
        self.reply.context("the response ended with no reply")
    }

    /// Judges a call whose response has ended.
    pub fn conclude(self, server: &str, tool: Tool) -> Result<Round> {
        let (call, steps) = (self.call.context("it is not a call")?, self.steps);
        if tool.is_cancelled() && steps == 1 && self.reply.is_none() {
            return Ok(Round::Last(Ending::Cancelled));
        }
        let outcome = match self.into_reply()? {
            Ok(outcome) => outcome,
            Err(error) => return Ok(Round::Last(Ending::Failed(error.message))),
        };
        if !outcome.input_requests.is_empty() {
            let state = outcome.request_state.context("the question has no requestState")?;
            return Ok(Round::InputRequired { questions: outcome.input_requests, state });
        }
        let text = outcome.content[0]["text"].as_str().unwrap_or_default();
        if outcome.is_error && tool == Tool::Ask {
            return Ok(Round::Last(Ending::Unasked(text.to_owned())));
        }
        ensure!(!outcome.is_error && text == message::result_text(server, call), "the result is {text:?}");
        ensure!(tool != Tool::Progress || steps == PROGRESS_STEPS, "only {steps} steps came");
        Ok(Round::Last(Ending::Succeeded))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY: &str = r#"{"id":2,"result":{"content":[{"type":"text","text":"s ran call 7"}]}}"#;
    const STEP: &str = r#"{"method":"notifications/progress","params":{"progressToken":7,"progress":1}}"#;
    const ASKED: &str =
        r#"{"id":1,"method":"elicitation/create","params":{"message":"the question of call 7"}}"#;
    const LOGGED: &str = r#"{"method":"notifications/message","params":{"data":"the log of call 7"}}"#;

    /// Judges the response to call 7 of server "s", which was request 2.
    fn judge(tool: Tool, messages: &[&str]) -> Result<Round> {
        let mut transcript = Transcript::new(2, Some(7));
        for message in messages {
            transcript.take(Message::parse(message)?)?;
        }
        transcript.conclude("s", tool)
    }

    #[test]
    fn one_own_reply_or_a_cancellation_ends_a_call() {
        let (second, third) = (STEP.replace('1', "2"), STEP.replace('1', "3"));
        for (tool, messages, ending) in [
            (Tool::Plain, &[REPLY][..], Ending::Succeeded),
            (Tool::Progress, &[STEP, &second, &third, REPLY], Ending::Succeeded),
            (Tool::Ask, &[ASKED, REPLY], Ending::Succeeded),
            (Tool::Log, &[LOGGED, REPLY], Ending::Succeeded),
            (Tool::Hang, &[STEP], Ending::Cancelled),
            (Tool::Plain, &[r#"{"id":2,"error":{"message":"lost"}}"#], Ending::Failed("lost".into())),
        ] {
            assert_eq!(judge(tool, messages).unwrap(), Round::Last(ending));
        }
    }

    #[test]
    fn anything_missing_repeated_or_of_another_call_is_a_fault() {
        for (tool, messages, expected) in [
            (Tool::Plain, &[][..], "no reply"),
            (Tool::Hang, &[], "no reply"),
            (Tool::Plain, &[REPLY, REPLY], "after the reply"),
            (Tool::Plain, &[&REPLY.replace('2', "3")], "another request's"),
            (Tool::Plain, &[&REPLY.replace('7', "8")], "the result is"),
            (Tool::Plain, &[&REPLY.replace("s ran", "t ran")], "the result is"),
            (Tool::Progress, &[STEP, REPLY], "only 1 steps"),
            (Tool::Progress, &[STEP, STEP], "step 1 came as step 2"),
            (Tool::Progress, &[&STEP.replace('7', "8")], "another call's"),
            (Tool::Ask, &[&ASKED.replace('7', "8")], "it was asked"),
            (Tool::Log, &[&LOGGED.replace('7', "8")], "it was sent"),
        ] {
            let fault = judge(tool, messages).unwrap_err().to_string();
            assert!(fault.contains(expected), "{messages:?} gave {fault}");
        }
    }
}
