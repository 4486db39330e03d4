//! One call from its request to its ending, with its questions, its cancellation or its cut.

use anyhow::{Result, bail};
use serde_json::json;

use super::client::{Client, Params};
use super::message::{self, CANCELLED, Tool};
use super::transcript::{Cue, Ending, Round, Transcript};
use crate::protocol::Era;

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

    pub async fn make(&self, client: &mut Client) -> Result<Ending> {
        let answers = match self.round(client, "").await? {
            Round::Last(ending) => return Ok(ending),
            Round::InputRequired { key, state } => {
                let responses = json!({key: message::answer(self.number)});
                format!(r#""inputResponses":{responses},"requestState":{},"#, json!(state))
            }
        };
        match self.round(client, &answers).await? {
            Round::Last(ending) => Ok(ending),
            Round::InputRequired { .. } => bail!("its question came twice"),
        }
    }

    async fn round(&self, client: &mut Client, answers: &str) -> Result<Round> {
        let params = Params {
            name: Some(&format!("{}__{}", self.server, self.tool.name())),
            members: &format!(r#"{answers}"arguments":{{"call":{}}},"#, self.number),
            progress_token: matches!(self.tool, Tool::Progress | Tool::Hang).then_some(self.number),
        };
        let (id, mut stream) = client.begin("tools/call", &params).await?;
        let mut transcript = Transcript::new(id, Some(self.number));
        while let Some(message) = stream.next().await? {
            match (transcript.take(message)?, self.tool, client.era) {
                (Cue::Question { id }, ..) => {
                    let answer = json!({"jsonrpc": "2.0", "id": id, "result": message::answer(self.number)});
                    client.tell(answer.to_string()).await?;
                }
                (Cue::FirstStep, Tool::Hang, Era::Legacy) => {
                    client.tell(message::notification(CANCELLED, &json!({"requestId": id}))).await?;
                }
                (Cue::FirstStep, Tool::Hang, Era::Modern) => {
                    client.cut(stream).await?;
                    break;
                }
                (Cue::FirstStep, _, Era::Legacy) if self.is_cut => {
                    stream = client.cut_and_resume(stream).await?
                }
                _ => {}
            }
        }
        transcript.conclude(self.server, self.tool)
    }
}
