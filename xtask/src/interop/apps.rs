//! A host uses the official Apps SDK's example servers through `/mcp`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::clients::Era;
use super::peers::Peers;
use super::tally::Tally;
use crate::tools::gateway::Gateway;
use crate::tools::{process, read};

const LIMIT: Duration = Duration::from_secs(120);
/// Each server's name, and the example that it runs. The two clocks have the same tool and the same view URI.
const SERVERS: [(&str, &str); 3] =
    [("clock", "basic-vanillajs"), ("clock-twin", "basic-vanillajs"), ("debug", "debug")];

pub fn run(binary: &Path, peers: &Peers, scratch: &Path, tally: &mut Tally) -> Result<()> {
    let mut cases = Vec::new();
    for era in [Era::Legacy, Era::Modern].map(Era::name) {
        for check in ["views", "tools"] {
            cases.push((format!("apps/typescript-{era}/{check}"), era, check));
        }
    }
    cases.retain(|(name, ..)| tally.selects(name));
    if cases.is_empty() {
        return Ok(());
    }
    let folder = scratch.join("apps");
    let mut entries = Map::new();
    for (server, example) in SERVERS {
        entries.insert(server.into(), copy_example(peers, example, server, &folder)?);
    }
    let config = folder.join("mcp.json");
    fs::write(&config, format!("{:#}", json!({ "mcpServers": entries })))?;
    let gateway = Gateway::serve(binary, &config, &folder, &[])?;
    for (name, era, check) in cases {
        let mut command = peers.script("apps.ts");
        command.args([era, check, &format!("{}/mcp", gateway.origin)]).arg(&folder);
        tally.record(&name, process::run(&mut command, &folder.join(format!("{era}-{check}")), LIMIT))?;
    }
    Ok(())
}

/// Copies an example into a folder named for the server, and returns its entry. The copy's HTML ends in the server's
/// name, since a view from the wrong one of two equal servers would look right.
fn copy_example(peers: &Peers, example: &str, server: &str, folder: &Path) -> Result<Value> {
    let (original, copy) = (peers.npm_server(example), folder.join(server));
    fs::create_dir_all(&copy)?;
    for bundle in ["index.js", "server.js"] {
        fs::copy(original.with_file_name(bundle), copy.join(bundle))?;
    }
    fs::write(copy.join("package.json"), json!({ "type": "module" }).to_string())?;
    let html = read(&original.with_file_name("mcp-app.html"))?;
    fs::write(copy.join("mcp-app.html"), format!("{html}<!-- {server} -->"))?;
    Ok(json!({ "command": peers.node.program, "args": [copy.join("index.js"), "--stdio"] }))
}
