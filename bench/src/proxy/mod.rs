//! The proxies that are compared, and the server they stand in front of.

pub mod gateway;
pub mod nginx;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::cases::Case;
use crate::child::{Child, free_address};
use crate::load::Connection;
use crate::pin::Cores;

/// What the proxies of one case share.
pub struct Stage {
    case: Case,
    cores: Cores,
    this_program: PathBuf,
    echo_address: SocketAddr,
    pub echo: Child,
    folder: TempDir,
}

impl Stage {
    pub async fn start(case: Case, cores: Cores) -> Result<Self> {
        let folder = TempDir::with_prefix("eraspan-bench-")?;
        let this_program = std::env::current_exe()?;
        let echo_address = free_address()?;
        let mut command = Child::command(&this_program, cores.load)?;
        command.args(["echo", "--era", case.server.name(), "--listen", &echo_address.to_string()]);
        let mut echo = Child::spawn("echo", &mut command, folder.path())?;
        echo.wait_until(async || Connection::open(echo_address).await).await?;
        Ok(Self { case, cores, this_program, echo_address, echo, folder })
    }

    fn folder(&self) -> &Path {
        self.folder.path()
    }
}
