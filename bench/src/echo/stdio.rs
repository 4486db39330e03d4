//! The echo server on stdio.

use std::io::{self, BufRead, BufReader, Read, Write};

use super::message::{INVALID_REQUEST, Message, Refusal};
use super::methods::Echo;
use crate::protocol::{Era, TOOLS_CHANGED};

const PIPE_BYTES: usize = 64 * 1024;

/// Each reply is written by itself, as real servers do: batches would save the gateway reads that users pay for.
pub fn serve(echo: &Echo, input: impl Read, mut output: impl Write) -> io::Result<()> {
    let mut initialized = echo.era == Era::Modern;
    for line in BufReader::with_capacity(PIPE_BYTES, input).split(b'\n') {
        if let Some(mut reply) = reply(echo, &line?, &mut initialized) {
            reply.push('\n');
            output.write_all(reply.as_bytes())?;
        }
    }
    Ok(())
}

fn reply(echo: &Echo, line: &[u8], initialized: &mut bool) -> Option<String> {
    let message = match Message::parse(line) {
        Ok(message) => message,
        Err(refusal) => return Some(refusal.reply(None)),
    };
    let id = message.id?;
    let answer = if !*initialized && message.method.starts_with("tools/") {
        Err(Refusal::new(INVALID_REQUEST, "Not initialized"))
    } else {
        echo.answer(id, &message)
    };
    *initialized |= message.method == "initialize" && answer.is_ok();
    let mut lines = answer.unwrap_or_else(|refusal| refusal.reply(Some(id)));
    if echo.announces && message.method == "tools/call" {
        lines.extend(["\n", r#"{"jsonrpc":"2.0","method":""#, TOOLS_CHANGED, r#""}"#]);
    }
    Some(lines)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn replies(era: Era, messages: &[Value]) -> Vec<Value> {
        let input: String = messages.iter().map(|message| format!("{message}\n")).collect();
        let mut output = Vec::new();
        serve(&Echo::new(era, 1, false), input.as_bytes(), &mut output).unwrap();
        output.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
    }

    fn request(method: &str, params: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
    }

    fn meta() -> Value {
        json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        })
    }

    #[test]
    fn a_legacy_server_refuses_the_probe_and_serves_tools_only_after_the_handshake() {
        let call = request("tools/call", json!({"name": "echo", "arguments": {"text": "a\"b"}}));
        let replies = replies(
            Era::Legacy,
            &[
                request("server/discover", json!({"_meta": meta()})),
                call.clone(),
                request("initialize", json!({"protocolVersion": "2025-11-25"})),
                json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
                request("ping", json!({})),
                request("tools/list", json!({})),
                call,
            ],
        );
        assert_eq!(replies[0]["error"]["code"], -32601);
        assert_eq!(replies[1]["error"]["code"], -32600);
        assert_eq!(replies[2]["result"]["capabilities"], json!({"tools": {"listChanged": false}}));
        assert_eq!(replies[3], json!({"jsonrpc": "2.0", "id": "ping", "result": {}}));
        assert_eq!(replies[4]["result"]["tools"][0]["name"], "echo");
        assert_eq!(replies[5]["result"], json!({"content": [{"type": "text", "text": "a\"b"}]}));
    }

    #[test]
    fn a_modern_server_describes_itself_and_refuses_legacy_requests() {
        let replies = replies(
            Era::Modern,
            &[
                request("server/discover", json!({"_meta": meta()})),
                request("tools/list", json!({"_meta": meta()})),
                request("initialize", json!({"protocolVersion": "2025-11-25"})),
                request("tools/list", json!({})),
            ],
        );
        assert_eq!(replies[0]["result"]["supportedVersions"], json!(["2026-07-28"]));
        assert_eq!(replies[1]["result"]["resultType"], "complete");
        assert_eq!(replies[2]["error"]["code"], -32022);
        assert_eq!(replies[3]["error"]["code"], -32602);
    }
}
