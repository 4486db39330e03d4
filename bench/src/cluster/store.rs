//! A Valkey or Redis that keeps its data through a restart.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::child::{Child, free_address};

const MAX_ANSWER_BYTES: u64 = 1 << 20;

pub struct Store {
    program: PathBuf,
    core: Option<usize>,
    folder: PathBuf,
    address: SocketAddr,
    process: Option<Child>,
}

impl Store {
    pub async fn start(program: &Path, core: Option<usize>, folder: &Path) -> Result<Store> {
        let (program, folder) = (program.to_owned(), folder.to_owned());
        let mut store = Store { program, core, folder, address: free_address()?, process: None };
        store.resume().await?;
        Ok(store)
    }

    pub async fn resume(&mut self) -> Result<()> {
        let (mut command, address) = (Child::command(&self.program, self.core)?, self.address);
        command.args(["--bind", &address.ip().to_string(), "--port", &address.port().to_string()]);
        command.args(["--save", "", "--appendonly", "yes", "--dir"]).arg(&self.folder);
        let process = self.process.insert(Child::spawn("store", &mut command, &self.folder)?);
        process.wait_until(async || Ok(TcpStream::connect(address).await?)).await
    }

    pub fn kill(&mut self) -> Result<()> {
        kill(self.pid()?, Signal::SIGKILL)?;
        self.process = None;
        Ok(())
    }

    pub fn pid(&self) -> Result<Pid> {
        Ok(self.process.as_ref().context("the store is not running")?.pid())
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Its name and version.
    pub async fn describe(&self) -> Result<String> {
        let info = self.info("server").await?;
        let version = |name| {
            let version = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("_version:"));
            version.map(|version| format!("{name} {version}"))
        };
        version("valkey").or_else(|| version("redis")).context("the store names no version")
    }

    /// How many commands it has run for calls, with those inside scripts.
    pub async fn commands(&self) -> Result<i64> {
        Ok(commands_for_calls(&self.info("commandstats").await?))
    }

    async fn info(&self, section: &str) -> Result<String> {
        let (mut stream, mut answer) = (TcpStream::connect(self.address).await?, String::new());
        stream.write_all(format!("INFO {section}\r\nQUIT\r\n").as_bytes()).await?;
        stream.take(MAX_ANSWER_BYTES).read_to_string(&mut answer).await?;
        Ok(answer)
    }
}

fn commands_for_calls(statistics: &str) -> i64 {
    let count = |line: &str| {
        let (name, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
        let calls: i64 = rest.split(',').next()?.parse().ok()?;
        Some(match name {
            "info" | "quit" => 0,
            // With or without calls, a replica probes the store with one SET and one PING.
            "ping" => -calls,
            _ => calls,
        })
    };
    statistics.lines().filter_map(count).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_and_our_own_questions_are_not_counted() {
        let statistics = "$9\r\n# Commandstats\r\ncmdstat_get:calls=100,usec=7\r\ncmdstat_set:calls=12,usec=1\r\n\
                          cmdstat_ping:calls=10,usec=1\r\ncmdstat_info:calls=3,usec=1\r\n";
        assert_eq!(commands_for_calls(statistics), 102);
    }
}
