//! Causes one flood, in a process of its own, and fails unless the gateway has handled it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Case;
use super::server::LINKS;
use crate::cases::MIB;
use crate::load::REPLY_TIMEOUT;
use crate::protocol::{ENDPOINT, Era};

const RELOADED_SERVERS: usize = 249;
/// Their audit lines are several times what a pipe holds.
const AUDITED_CALLS: usize = 3_000;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After this long with no progress, an upload counts as held back.
const UPLOAD_TIMEOUT: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Options {
    case: Case,
    gateway: SocketAddr,
    config: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(options.gateway.ip().is_loopback(), "{} is not a loopback address", options.gateway);
    match options.case {
        Case::StdoutNoise => _ = options.call("flood__noise", 0)?,
        Case::StdoutLogs => _ = options.call("flood__logs", 0)?,
        Case::ChildStderr => _ = options.call("flood__stderr", 0)?,
        Case::UnreadLog => (0..AUDITED_CALLS).try_for_each(|_| options.call("flood__text", 1).map(drop))?,
        Case::Reload => (0..2).try_for_each(|round| options.reload(round))?,
        Case::Templates => {
            for _ in 0..2 {
                ensure!(
                    options.call("flood__links", 0)?.matches("db://").count() == LINKS,
                    "links are missing"
                );
            }
        }
        Case::LargeReplies => {
            for _ in 0..5 {
                ensure!(options.call("flood__text", 60 * MIB)?.len() > 60 * MIB, "the reply is too short");
            }
        }
        Case::Uploads => {
            let body = vec![b' '; 60 * MIB];
            let _open = (0..20).map(|_| options.upload(&body)).collect::<Result<Vec<_>>>()?;
        }
        Case::StalledReaders => {
            let stall = |_| {
                let mut response = BufReader::new(options.begin_call("flood__text", 50 * MIB)?);
                response.fill_buf()?;
                Ok(response)
            };
            let _open = (0..24).map(stall).collect::<Result<Vec<_>>>()?;
        }
    }
    Ok(())
}

impl Options {
    fn begin_post(&self, headers: &str, length: usize) -> Result<TcpStream> {
        let mut stream = TcpStream::connect(self.gateway)?;
        stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
        let fixed = "host: localhost\r\nconnection: close\r\ncontent-type: application/json\r\naccept: application/json";
        stream.write_all(
            format!("POST {ENDPOINT} HTTP/1.1\r\n{fixed}\r\n{headers}content-length: {length}\r\n\r\n")
                .as_bytes(),
        )?;
        Ok(stream)
    }

    fn begin_call(&self, tool: &str, bytes: usize) -> Result<TcpStream> {
        let revision = Era::Modern.revision();
        let meta = json!({"io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {}});
        let params = json!({"name": tool, "arguments": {"bytes": bytes}, "_meta": meta});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
        let headers =
            format!("mcp-protocol-version: {revision}\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n");
        let mut stream = self.begin_post(&headers, body.len())?;
        stream.write_all(body.as_bytes())?;
        Ok(stream)
    }

    /// The whole response, if it has a result.
    fn call(&self, tool: &str, bytes: usize) -> Result<String> {
        let mut response = String::new();
        self.begin_call(tool, bytes)?.read_to_string(&mut response)?;
        ensure!(response.contains(r#""result""#), "{tool} got {response:.1000}");
        Ok(response)
    }

    /// Sends all but the last byte of a body. The gateway may refuse it, or stop reading it.
    fn upload(&self, body: &[u8]) -> Result<TcpStream> {
        let mut stream = self.begin_post("", body.len() + 1)?;
        stream.set_write_timeout(Some(UPLOAD_TIMEOUT))?;
        _ = stream.write_all(body);
        Ok(stream)
    }

    /// Writes entries that differ from the last round's, and waits until each of those servers has answered.
    fn reload(&self, round: usize) -> Result<()> {
        let mut config: Value = serde_json::from_slice(&std::fs::read(&self.config)?)?;
        let mut entry = config["mcpServers"]["flood"].clone();
        entry["env"] = json!({"ROUND": round.to_string()});
        // The last name is new in each round, so its answer shows that the reload is over.
        let names: Vec<String> = (0..RELOADED_SERVERS + round).map(|number| format!("s{number}")).collect();
        names.iter().for_each(|name| config["mcpServers"][name] = entry.clone());
        std::fs::write(&self.config, config.to_string())?;
        let began = Instant::now();
        for name in names.iter().rev() {
            while let Err(error) = self.call(&format!("{name}__text"), 1) {
                ensure!(began.elapsed() < REPLY_TIMEOUT, error);
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(())
    }
}
