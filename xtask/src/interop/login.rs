//! Clients log in to the gateway through a real OpenID provider.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::peers::Peers;
use super::tally::Tally;
use crate::tools::gateway::{Gateway, isolate};
use crate::tools::process::{self, Process};

const LIMIT: Duration = Duration::from_secs(120);

pub fn run(binary: &Path, peers: &Peers, scratch: &Path, tally: &mut Tally) -> Result<()> {
    let mut clients = vec!["typescript", "eraspan"];
    clients.retain(|client| tally.selects(&format!("login/{client}")));
    if clients.is_empty() {
        return Ok(());
    }
    let folder = scratch.join("login");
    fs::create_dir_all(&folder)?;
    let mut provider = Process::spawn(&mut peers.script("issuer.ts"), &folder.join("issuer"))?;
    let issuer = provider.wait_for_origin(&[])?;
    let config = json!({
        "mcpServers": {"demo": {"command": binary, "args": ["demo"]}},
        "eraspan": {"auth": {"oauth": {"issuer": issuer, "scopes": ["mcp"]}}},
    });
    fs::write(folder.join("mcp.json"), config.to_string())?;
    let gateway = Gateway::serve(binary, &folder.join("mcp.json"), &folder, &[&issuer])?;
    for client in clients {
        let mut command = peers.script("login.ts");
        command.arg(client).arg(format!("{}/mcp", gateway.origin)).arg(binary);
        let verdict = process::run(isolate(&mut command, &folder), &folder.join(client), LIMIT);
        tally.record(&format!("login/{client}"), verdict)?;
    }
    Ok(())
}
