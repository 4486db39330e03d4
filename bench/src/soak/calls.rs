//! One call from its request to its ending, with its questions, its cancellation or its cut.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::mcp_client::{McpClient, Params};
use super::message::{self, State, Tool};
use super::transcript::{Cue, Ending, Round, Transcript};
use super::verdict::Happening;

/// A call may be asked for roots, for its own answer, and for that of a call that was cancelled.
const MAX_ROUNDS: usize = 5;

pub struct Call<'a> {
    pub number: u64,
    pub server: &'a str,
    pub tool: Tool,
    /// Whether a legacy client cuts the stream after the first step, and resumes it.
    pub is_cut: bool,
}

impl<'a> Call<'a> {
    pub fn plain(number: u64, server: &'a str) -> Self {
        Self { number, server, tool: Tool::Plain, is_cut: false }
    }

    pub async fn make(&self, client: &mut impl McpClient) -> Result<Ending> {
        Ok(self.make_and_read_state(client).await?.0)
    }

    /// Also returns the server's state, if the result shows it.
    pub async fn make_and_read_state(&self, client: &mut impl McpClient) -> Result<(Ending, Option<State>)> {
        let (mut answers, mut was_asked) = (String::new(), false);
        for _ in 0..MAX_ROUNDS {
            let transcript = self.round(client, &answers).await?;
            let server_state = transcript.state();
            let (questions, state) = match transcript.conclude(self.server, self.tool)? {
                Round::Last(ending) => return Ok((ending, server_state)),
                Round::InputRequired { questions, state } => (questions, state),
            };
            let mut responses = Map::new();
            for (key, question) in questions {
                responses.insert(key, self.answer(client, &question, &mut was_asked)?);
            }
            answers = format!(r#""inputResponses":{},"requestState":{},"#, json!(responses), json!(state));
        }
        bail!("it was still being asked after {MAX_ROUNDS} rounds")
    }

    fn answer(&self, client: &impl McpClient, question: &Value, was_asked: &mut bool) -> Result<Value> {
        let method = question["method"].as_str().unwrap_or_default();
        let text = question["params"]["message"].as_str().unwrap_or_default();
        if let Some(answer) = client.identity().answer(method, text) {
            return Ok(answer);
        }
        ensure!(message::is_question_of(self.number, text), "it was asked {question}");
        ensure!(!std::mem::replace(was_asked, true), "its question came twice");
        Ok(message::answer(self.number))
    }

    async fn round(&self, client: &mut impl McpClient, answers: &str) -> Result<Transcript> {
        let params = Params {
            name: Some(&format!("{}__{}", self.server, self.tool.name())),
            members: &format!(r#"{answers}"arguments":{{"call":{}}},"#, self.number),
            progress_token: self.tool.has_progress().then_some(self.number),
        };
        let (id, mut response) = client.begin("tools/call", &params).await?;
        let mut transcript = Transcript::new(id, Some(self.number));
        while let Some(message) = client.next(&mut response).await? {
            match transcript.take(message)? {
                Cue::Question { id } => {
                    client.tell(message::response(&id, &message::answer(self.number))).await?
                }
                Cue::Log => client.identity().note(Happening::Log),
                Cue::FirstStep if self.tool.is_cancelled() => {
                    if self.tool == Tool::Linger {
                        client.identity().note_lingering(self.number);
                    }
                    let Some(rest) = client.cancel(response).await? else { break };
                    response = rest;
                }
                Cue::FirstStep if self.is_cut => response = client.cut_and_resume(response).await?,
                Cue::FirstStep | Cue::None => {}
            }
        }
        Ok(transcript)
    }
}
