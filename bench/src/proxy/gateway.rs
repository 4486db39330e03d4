//! eraspan, with its default settings.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Result, ensure};
use hyper::StatusCode;
use serde_json::{Value, json};

use super::Stage;
use crate::cases::Transport;
use crate::child::{Child, free_address};
use crate::load::{Connection, Endpoint};
use crate::meter::Subject;
use crate::protocol::ENDPOINT;

pub async fn start(program: &Path, stage: &Stage) -> Result<Subject> {
    let config = stage.folder().join("mcp.json");
    let mut content = json!({"mcpServers": {"bench": entry(stage)}});
    if stage.case.workload.has_agents {
        // A call that ran this provider would fail.
        content["eraspan"] = json!({"builtins": ["agents"], "providers": {"unused": {"command": "false"}}});
    }
    std::fs::write(&config, content.to_string())?;

    let (process, address) = serve(program, Some(stage.cores.subject), &config, stage.folder()).await?;
    Ok(Subject { process, endpoint: Endpoint { address, era: stage.case.client, tool: "bench__echo" } })
}

/// Runs `eraspan serve` with its home and log in `folder`, and waits until it is ready.
pub async fn serve(
    program: &Path,
    core: Option<usize>,
    config: &Path,
    folder: &Path,
) -> Result<(Child, SocketAddr)> {
    let address = free_address()?;
    let mut command = Child::command(program, core)?;
    command.args(["serve", "--listen", &address.to_string(), "--config"]).arg(config);
    // The user's own token, log filter and cached eras would change what is measured.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ERASPAN_"))
    {
        command.env_remove(name);
    }
    command.env("ERASPAN_HOME", folder.join("home")).env("NO_PROXY", address.ip().to_string());

    let mut process = Child::spawn("gateway", &mut command, folder)?;
    let is_ready = async || {
        let status = Connection::open(address).await?.get("/readyz").await?.status();
        ensure!(status == StatusCode::OK, "/readyz gave {status}");
        Ok(())
    };
    process.wait_until(is_ready).await?;
    Ok((process, address))
}

fn entry(stage: &Stage) -> Value {
    match stage.case.workload.transport {
        Transport::Http => json!({"url": format!("http://{}{ENDPOINT}", stage.echo_address)}),
        Transport::Stdio => {
            // Unless it is pinned, the server inherits the gateway's core.
            let (program, core) = (stage.this_program.to_string_lossy(), stage.cores.load.to_string());
            let era = stage.case.server.name();
            json!({"command": program, "args": ["pin", "--core", core, "--", program, "echo", "--era", era]})
        }
    }
}
