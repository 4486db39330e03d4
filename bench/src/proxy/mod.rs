//! The proxies that are compared, and the server they stand in front of.

pub mod gateway;
pub mod nginx;
pub mod peers;

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cases::{Case, Transport};
use crate::child::{Child, free_address};
use crate::load::{Connection, Endpoint, Work};
use crate::meter::Subject;
use crate::pin::Cores;
use crate::protocol::{ENDPOINT, Era};

/// What the proxies of one case share.
pub struct Stage {
    pub case: Case,
    cores: Cores,
    /// The config entry by which a gateway reaches the echo server.
    entry: Value,
    echo_address: SocketAddr,
    pub echo: Child,
    folder: TempDir,
}

impl Stage {
    pub async fn start(case: Case, cores: Cores) -> Result<Self> {
        let folder = TempDir::with_prefix("eraspan-bench-")?;
        let echo_address = free_address()?;
        let mut command = Child::command(&std::env::current_exe()?, cores.load)?;
        command.args(["echo", "--era", case.server.name(), "--listen", &echo_address.to_string()]);
        if let Work::List { tools } = case.workload.work {
            command.arg(format!("--tools={tools}"));
        }
        let mut echo = Child::spawn("echo", &mut command, folder.path())?;
        echo.wait_until(async || Connection::open(echo_address).await).await?;
        let entry = match case.workload.transport {
            Transport::Http => json!({"url": format!("http://{echo_address}{ENDPOINT}")}),
            Transport::Stdio => stdio_entry(cores, case.server, &[])?,
        };
        Ok(Self { case, cores, entry, echo_address, echo, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

/// The config entry of an echo server on stdio.
pub fn stdio_entry(cores: Cores, era: Era, flags: &[&str]) -> Result<Value> {
    // Unless it is pinned, the server inherits the gateway's core.
    let (program, core) = (std::env::current_exe()?.to_string_lossy().into_owned(), cores.load.to_string());
    let arguments = [&["pin", "--core", &core, "--", &program, "echo", "--era", era.name()], flags].concat();
    Ok(json!({"command": program, "args": arguments}))
}

/// A proxy whose config is written, and which only has to be started.
pub struct Prepared {
    pub name: &'static str,
    pub command: Command,
    pub endpoint: Endpoint,
}

impl Prepared {
    /// Returns once it listens.
    pub async fn start(mut self, folder: &Path) -> Result<Subject> {
        let mut process = Child::spawn(self.name, &mut self.command, folder)?;
        process.wait_until(async || Connection::open(self.endpoint.address).await).await?;
        Ok(Subject { process, endpoint: self.endpoint })
    }
}
