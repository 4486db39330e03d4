//! eraspan, with its default settings, except that many clients share their server.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use hyper::StatusCode;
use serde_json::{Value, json};

use super::{Prepared, Stage};
use crate::cases::Measure;
use crate::child::{Child, free_address};
use crate::load::{Connection, Endpoint};
use crate::protocol::{ENDPOINT, Era, TOKEN};

pub fn prepare(program: &Path, stage: &Stage) -> Result<Prepared> {
    let mut config = json!({"mcpServers": {"bench": stage.entry}});
    if stage.case.workload.measure == Measure::Cpu {
        share_server(&mut config);
    }
    if stage.case.workload.has_agents {
        // A call that ran this provider would fail.
        config["eraspan"] = json!({"builtins": ["agents"], "providers": {"unused": {"command": "false"}}});
    }
    prepare_with(program, stage.cores.subject, &config, stage.case.client, stage.folder())
}

/// Lets all sessions use one process or session of the echo server, where by default each would get its own.
pub fn share_server(config: &mut Value) {
    config["mcpServers"]["bench"]["isolation"] = json!("principal");
}

/// `config` names its echo server `bench`.
pub fn prepare_with(
    program: &Path,
    core: usize,
    config: &Value,
    era: Era,
    folder: &Path,
) -> Result<Prepared> {
    let (file, address) = (folder.join("mcp.json"), free_address()?);
    std::fs::write(&file, config.to_string())?;
    let command = command(program, Some(core), &file, address, folder)?;
    Ok(Prepared {
        name: "gateway",
        command,
        endpoint: Endpoint { address, path: ENDPOINT, era, tool: "bench__echo" },
    })
}

/// Runs `eraspan serve` with its home and log in `folder`, and waits until it is ready.
pub async fn serve(
    program: &Path,
    core: Option<usize>,
    config: &Path,
    folder: &Path,
) -> Result<(Child, SocketAddr)> {
    let address = free_address()?;
    let mut process = Child::spawn("gateway", &mut command(program, core, config, address, folder)?, folder)?;
    let is_ready = async || {
        let status = Connection::open(address).await?.get("/readyz").await?.status();
        ensure!(status == StatusCode::OK, "/readyz gave {status}");
        Ok(())
    };
    process.wait_until(is_ready).await?;
    Ok((process, address))
}

fn command(
    program: &Path,
    core: Option<usize>,
    config: &Path,
    address: SocketAddr,
    folder: &Path,
) -> Result<Command> {
    let mut command = Child::command(program, core)?;
    command.args(["serve", "--listen", &address.to_string(), "--config"]).arg(config);
    // Named by its port, so that no start finds what an earlier one learned.
    set_home(&mut command, &folder.join(format!("home-{}", address.port())));
    command.env("ERASPAN_KEY", TOKEN).env("NO_PROXY", address.ip().to_string());
    Ok(command)
}

/// The command for `eraspan stdio`. All that get one `folder` share a home, as those of one user do.
pub fn stdio_command(program: &Path, config: &Path, folder: &Path) -> Result<Command> {
    let mut command = Child::command(program, None)?;
    command.args(["stdio", "--config"]).arg(config);
    set_home(&mut command, &folder.join("home-stdio"));
    Ok(command)
}

/// The user's own token, log filter and cached eras would change what is measured, so they are left out.
fn set_home(command: &mut Command, home: &Path) {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ERASPAN_"))
    {
        command.env_remove(name);
    }
    command.env("ERASPAN_HOME", home);
}
