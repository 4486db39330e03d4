//! What the suite is pointed at, and how that is started.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::goals::MODERN;
use crate::tools::gateway::{Gateway, isolate};
use crate::tools::process::Process;
use crate::tools::store;

pub struct Programs {
    gateway: PathBuf,
    server: PathBuf,
    client: PathBuf,
    bench: PathBuf,
}

impl Programs {
    pub fn in_folder(built: &Path) -> Self {
        Self {
            gateway: built.join("eraspan"),
            server: built.join("examples/conformance-server"),
            client: built.join("examples/conformance-client"),
            bench: built.join("eraspan-bench"),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Subject {
    /// The library's server, which serves both eras.
    Server,
    /// The library's client.
    Client,
    /// The gateway, in front of a server that has only the era that the suite does not speak.
    Gateway,
    /// Three such gateways on one store, behind nginx in round-robin.
    Cluster,
}

pub enum Started {
    Server {
        url: String,
        _processes: Vec<Process>,
    },
    /// The suite starts it, once for each scenario.
    Client(PathBuf),
}

impl Started {
    pub fn is_client(&self) -> bool {
        matches!(self, Started::Client(_))
    }
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Subject::Server => "server",
            Subject::Client => "client",
            Subject::Gateway => "gateway",
            Subject::Cluster => "cluster",
        }
    }

    pub fn start(self, revision: &str, programs: &Programs, folder: &Path) -> Result<Started> {
        match self {
            Subject::Client => Ok(Started::Client(programs.client.clone())),
            Subject::Server => {
                let (server, origin) = start_server(programs, "dual", folder)?;
                Ok(Started::Server { url: format!("{origin}/mcp"), _processes: vec![server] })
            }
            Subject::Gateway | Subject::Cluster => {
                let other_era = if revision == MODERN { "legacy" } else { "modern" };
                let (server, origin) = start_server(programs, other_era, folder)?;
                let fixture = json!({"url": format!("{origin}/mcp"), "capabilities": ["elicitation", "sampling", "roots"]});
                let config = folder.join("mcp.json");
                fs::write(&config, json!({"mcpServers": {"fixture": fixture}}).to_string())?;
                let gateway = match self {
                    Subject::Cluster => start_cluster(programs, &config, folder)?,
                    _ => Gateway::serve(&programs.gateway, &config, folder, &[&origin])?,
                };
                let url = format!("{}/servers/fixture/mcp", gateway.origin);
                Ok(Started::Server { url, _processes: vec![gateway.process, server] })
            }
        }
    }
}

fn start_cluster(programs: &Programs, config: &Path, folder: &Path) -> Result<Gateway> {
    let mut command = Command::new(&programs.bench);
    command
        .args(["cluster", "--gateway"])
        .arg(&programs.gateway)
        .arg("--store")
        .arg(store::find_or_install()?);
    command.arg("--config").arg(config).arg("--folder").arg(folder.join("cluster"));
    let mut process = Process::spawn(&mut command, &folder.join("cluster"))?;
    Ok(Gateway { origin: process.wait_for_origin(&[])?, process })
}

fn start_server(programs: &Programs, era: &str, folder: &Path) -> Result<(Process, String)> {
    let mut command = Command::new(&programs.server);
    command.args(["--listen", "127.0.0.1:0", "--era", era]).current_dir(folder);
    let mut process = Process::spawn(isolate(&mut command, folder), &folder.join("server"))?;
    let origin = process.wait_for_origin(&[])?;
    Ok((process, origin))
}
