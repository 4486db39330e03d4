//! Runs `eraspan serve` as a user does.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::process::{Process, poll};

const READY_LIMIT: Duration = Duration::from_secs(70);
const REPLY_LIMIT: Duration = Duration::from_secs(10);

pub struct Gateway {
    pub process: Process,
    pub origin: String,
}

impl Gateway {
    /// Starts a gateway whose home is `folder`. Its log may name `upstream_origins` before its own.
    pub fn serve(binary: &Path, config: &Path, folder: &Path, upstream_origins: &[&str]) -> Result<Self> {
        let mut command = Command::new(binary);
        command.args(["serve", "--listen", "127.0.0.1:0", "--config"]).arg(config);
        let mut process = Process::spawn(isolate(&mut command, folder), &folder.join("gateway"))?;
        let origin = process.wait_for_origin(upstream_origins)?;
        poll(READY_LIMIT, || Ok(is_ready(&origin)?.then_some(())))
            .with_context(|| format!("{}\n--- waiting for /readyz", process.stderr_tail()))?;
        Ok(Self { process, origin })
    }
}

/// Keeps the user's own settings from the gateway that `command` is, or starts.
pub fn isolate<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    command.env("ERASPAN_HOME", folder.join("home")).env_remove("ERASPAN_TOKEN")
}

fn is_ready(origin: &str) -> Result<bool> {
    let address = origin.trim_start_matches("http://");
    let mut stream = TcpStream::connect_timeout(&address.parse()?, REPLY_LIMIT)?;
    stream.set_read_timeout(Some(REPLY_LIMIT))?;
    stream.write_all(format!("GET /readyz HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut status_line = String::new();
    BufReader::new(stream).read_line(&mut status_line)?;
    Ok(status_line.split(' ').nth(1) == Some("200"))
}
