//! A legacy server on stdio whose tools flood the gateway, each for a bounded time or size.

use std::io::{self, BufRead, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use crate::protocol::Era;

const FLOOD_TIME: Duration = Duration::from_secs(3);
const TOOLS: [&str; 5] = ["noise", "logs", "stderr", "links", "text"];
const TEMPLATES: usize = 10_000;
pub const LINKS: usize = 3_000;

pub fn serve() -> Result<()> {
    // Only the one server that has given links has templates, or a reload would read 249 such lists.
    let (mut stdout, mut templates) = (io::stdout().lock(), 0);
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let (Some(id), Some(method)) = (request.get("id"), request["method"].as_str()) else { continue };
        let result = match (method, request["params"]["name"].as_str().unwrap_or_default()) {
            ("initialize", _) => json!({
                "protocolVersion": Era::Legacy.revision(),
                "serverInfo": {"name": "flood", "version": "1"},
                "capabilities": {"tools": {}, "logging": {}, "resources": {"listChanged": true}},
            }),
            ("tools/list", _) => {
                json!({"tools": TOOLS.map(|name| json!({"name": name, "inputSchema": {"type": "object"}}))})
            }
            ("resources/list", _) => json!({"resources": []}),
            ("resources/templates/list", _) => {
                let template =
                    |number| json!({"name": "row", "uriTemplate": format!("db://{{table}}/{number}/{{id}}")});
                json!({"resourceTemplates": (0..templates).map(template).collect::<Value>()})
            }
            ("tools/call", "noise") => flood(&mut stdout, "retrying")?,
            ("tools/call", "stderr") => flood(&mut io::stderr(), "retrying")?,
            ("tools/call", "logs") => {
                let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "x"}});
                flood(&mut stdout, &log.to_string())?
            }
            ("tools/call", "links") => {
                templates = TEMPLATES;
                writeln!(
                    stdout,
                    "{}",
                    json!({"jsonrpc": "2.0", "method": "notifications/resources/list_changed"})
                )?;
                let link = |number| json!({"type": "resource_link", "name": "row", "uri": format!("db://users/{number}/1")});
                json!({"content": (0..LINKS).map(link).collect::<Value>()})
            }
            ("tools/call", "text") => {
                let text =
                    "x".repeat(request["params"]["arguments"]["bytes"].as_u64().unwrap_or(0).try_into()?);
                writeln!(
                    stdout,
                    r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"{text}"}}]}}}}"#
                )?;
                continue;
            }
            ("ping" | "logging/setLevel", _) => json!({}),
            _ => {
                writeln!(
                    stdout,
                    "{}",
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "unknown"}})
                )?;
                continue;
            }
        };
        writeln!(stdout, "{}", json!({"jsonrpc": "2.0", "id": id, "result": result}))?;
    }
    Ok(())
}

fn flood(out: &mut impl Write, line: &str) -> io::Result<Value> {
    let (block, began) = (format!("{line}\n").repeat(10_000), Instant::now());
    while began.elapsed() < FLOOD_TIME {
        out.write_all(block.as_bytes())?;
    }
    Ok(json!({"content": []}))
}
