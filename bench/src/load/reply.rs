//! Decides whether a reply is the right one. Only a call that passes here is counted.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use hyper::header::CONTENT_TYPE;
use hyper::{Response, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::protocol::{Era, tool_suffix};

const EXCERPT_BYTES: usize = 400;

#[derive(Deserialize)]
struct Message<'a> {
    jsonrpc: &'a str,
    id: Option<u64>,
    method: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
    #[serde(borrow)]
    result: Option<Outcome<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome<'a> {
    protocol_version: Option<&'a str>,
    result_type: Option<&'a str>,
    #[serde(default)]
    is_error: bool,
    #[serde(borrow, default)]
    content: Vec<Content<'a>>,
    #[serde(borrow, default)]
    tools: Vec<Tool<'a>>,
}

#[derive(Deserialize)]
struct Tool<'a> {
    name: &'a str,
}

#[derive(Deserialize)]
struct Content<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    text: Cow<'a, str>,
}

pub fn check_handshake(response: &Response<Bytes>, id: u64, revision: &str) -> Result<()> {
    check(response, id, |outcome| {
        ensure!(outcome.protocol_version == Some(revision), "the revision is not {revision}");
        Ok(())
    })
}

pub fn check_echo(response: &Response<Bytes>, era: Era, id: u64, text: &str) -> Result<()> {
    check(response, id, |outcome| {
        ensure!(!outcome.is_error, "the tool failed");
        let result_type = (era == Era::Modern).then_some("complete");
        ensure!(outcome.result_type == result_type, "resultType is wrong for a {} client", era.name());
        match outcome.content.as_slice() {
            [Content { r#type: "text", text: echoed }] if echoed == text => Ok(()),
            _ => bail!("the content is not the text that was sent"),
        }
    })
}

pub fn check_list(response: &Response<Bytes>, id: u64, first: &str, tools: usize) -> Result<()> {
    check(response, id, |outcome| {
        let suffixes = outcome.tools.iter().map(|tool| tool.name.strip_prefix(first).map(String::from));
        ensure!(suffixes.eq((0..tools).map(tool_suffix).map(Some)), "the tools are not the server's");
        Ok(())
    })
}

fn check(response: &Response<Bytes>, id: u64, check_outcome: impl Fn(&Outcome) -> Result<()>) -> Result<()> {
    let checked = messages(response).and_then(|messages| {
        let mut replies = 0;
        for json in &messages {
            let message: Message = serde_json::from_str(json)?;
            ensure!(message.jsonrpc == "2.0", "jsonrpc is not 2.0");
            if message.method.is_some() && message.id.is_none() {
                continue;
            }
            ensure!(message.error.is_none(), "the reply is an error");
            ensure!(message.id == Some(id), "the id is not {id}");
            check_outcome(&message.result.context("the result is missing")?)?;
            replies += 1;
        }
        ensure!(replies == 1, "there are {replies} replies");
        Ok(())
    });
    checked.with_context(|| {
        let body = response.body();
        format!("got `{}`", String::from_utf8_lossy(&body[..body.len().min(EXCERPT_BYTES)]))
    })
}

fn messages(response: &Response<Bytes>) -> Result<Vec<Cow<'_, str>>> {
    ensure!(response.status() == StatusCode::OK, "the status is {}", response.status());
    let body = str::from_utf8(response.body())?;
    let content_type =
        response.headers().get(CONTENT_TYPE).context("the content type is missing")?.to_str()?;
    match content_type.split(';').next().map(str::trim) {
        Some("application/json") => Ok(vec![body.into()]),
        Some("text/event-stream") => Ok(event_data(body)),
        _ => bail!("the content type is {content_type}"),
    }
}

/// The data of each finished event. Events with none only prime the stream or keep it alive.
fn event_data(stream: &str) -> Vec<Cow<'_, str>> {
    let mut events = Vec::new();
    let mut lines = Vec::new();
    for line in stream.lines() {
        if let Some(data) = line.strip_prefix("data:") {
            lines.push(data);
        } else if line.is_empty() {
            events.push(if let [only] = lines[..] { only.into() } else { Cow::from(lines.join("\n")) });
            lines.clear();
        }
    }
    events.retain(|data| !data.trim().is_empty());
    events
}

#[cfg(test)]
mod tests {
    use super::*;

    const JSON: &str = "application/json";
    const SSE: &str = "text/event-stream";
    const RIGHT: &str = r#"{"jsonrpc":"2.0","id":7,"result":{"content":[{"type":"text","text":"hi"}]}}"#;

    /// What is wrong with a reply to call 7, whose text was "hi".
    fn fault(era: Era, status: u16, content_type: &str, body: &str) -> Option<String> {
        let response = Response::builder().status(status).header(CONTENT_TYPE, content_type);
        let response = response.body(body.to_owned().into()).unwrap();
        check_echo(&response, era, 7, "hi").err().map(|error| error.root_cause().to_string())
    }

    #[test]
    fn the_right_reply_passes_as_json_and_among_other_events() {
        assert_eq!(fault(Era::Legacy, 200, "application/json; charset=utf-8", RIGHT), None);
        let log = r#"{"jsonrpc":"2.0","method":"notifications/message"}"#;
        let split = RIGHT.replacen(',', ",\r\ndata:", 1);
        let stream =
            format!("id: 1\ndata:\n\n: alive\n\ndata: {log}\n\nevent: message\r\ndata: {split}\r\n\r\n");
        assert_eq!(fault(Era::Legacy, 200, SSE, &stream), None);
    }

    #[test]
    fn a_wrong_message_is_caught_as_json_and_as_an_event() {
        for (right, wrong, expected) in [
            ("7", "8", "the id is not 7"),
            ("hi", "ho", "the content is not the text that was sent"),
            ("}]", r#"},{"type":"text","text":"hi"}]"#, "the content is not the text that was sent"),
            ("]", r#"],"isError":true"#, "the tool failed"),
            ("result", "error", "the reply is an error"),
            ("result", "other", "the result is missing"),
            ("2.0", "1.0", "jsonrpc is not 2.0"),
        ] {
            let body = RIGHT.replace(right, wrong);
            assert_eq!(fault(Era::Legacy, 200, JSON, &body).as_deref(), Some(expected));
            assert_eq!(fault(Era::Legacy, 200, SSE, &format!("data: {body}\n\n")).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_result_of_the_other_era_is_caught() {
        let modern = RIGHT.replace("]", r#"],"resultType":"complete""#);
        assert_eq!(fault(Era::Modern, 200, JSON, &modern), None);
        assert_eq!(
            fault(Era::Legacy, 200, JSON, &modern).unwrap(),
            "resultType is wrong for a legacy client"
        );
        assert_eq!(fault(Era::Modern, 200, JSON, RIGHT).unwrap(), "resultType is wrong for a modern client");
    }

    #[test]
    fn the_right_message_wrongly_delivered_is_caught() {
        let event = format!("data: {RIGHT}\n\n");
        assert_eq!(fault(Era::Legacy, 502, JSON, RIGHT).unwrap(), "the status is 502 Bad Gateway");
        assert_eq!(fault(Era::Legacy, 200, "text/html", RIGHT).unwrap(), "the content type is text/html");
        assert_eq!(fault(Era::Legacy, 200, SSE, event.trim_end()).unwrap(), "there are 0 replies");
        assert_eq!(fault(Era::Legacy, 200, SSE, &event.repeat(2)).unwrap(), "there are 2 replies");
    }
}
