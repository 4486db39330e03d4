//! The servers behind the gateway: their entries in `mcp.json`, and what is checked of each.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::checks::{self, Check, Scope};
use super::peers::{Peers, source};
use crate::tools::process::Process;

pub const EVERYTHING: &str = "everything";
pub const EVERYTHING_HTTP: &str = "everything-http";
pub const EVERYTHING_SSE: &str = "everything-sse";
pub const MODERN: &str = "modern";

pub struct Server {
    pub name: &'static str,
    pub entry: Value,
    pub checks: Box<Checks>,
}

type Checks = dyn Fn(&Scope) -> Vec<Check>;

pub struct Servers {
    /// Sorted by name, as `mcp.json` is written: the order decides which server keeps a shared URI.
    pub all: Vec<Server>,
    /// The servers that are reached by URL, with their origins. They serve every run.
    listeners: Vec<(Process, String)>,
}

impl Servers {
    /// Starts the servers that are reached by URL. The gateway starts the others.
    pub fn start(peers: &Peers, scratch: &Path) -> Result<Self> {
        let (everything, modern) =
            (peers.npm_server("everything"), peers.typescript.join("modern-server.ts"));
        let node = |args: Value| json!({ "command": peers.node.program, "args": args });
        let python = |args: Value| json!({ "command": peers.legacy_python, "args": args });

        let mut listeners = Vec::new();
        let mut listen = |script: &Path, transport: &str, path: &str| -> Result<String> {
            let mut command = Command::new(&peers.node.program);
            command.arg("--import").arg(peers.typescript.join("loopback.ts"));
            command.arg(script).arg(transport).env("PORT", "0");
            let mut process = Process::spawn(&mut command, &scratch.join(format!("{transport}-server")))?;
            let origin = process.wait_for_origin(&[])?;
            let url = format!("{origin}{path}");
            listeners.push((process, origin));
            Ok(url)
        };
        let everything_http = json!({ "url": listen(&everything, "streamableHttp", "/mcp")? });
        // No `type`: the gateway has to find the older transport by itself.
        let everything_sse = json!({ "url": listen(&everything, "sse", "/sse")? });
        let modern_http = json!({ "url": listen(&modern, "http", "/mcp")? });

        let files = scratch.join("files");
        fs::create_dir(&files)?;
        let filesystem = node(json!([peers.npm_server("filesystem"), files]));

        let all = vec![
            server(EVERYTHING, node(json!([everything, "stdio"])), |scope| checks::everything(scope, false)),
            server(EVERYTHING_HTTP, everything_http, |scope| checks::everything(scope, true)),
            server(EVERYTHING_SSE, everything_sse, |scope| checks::everything(scope, true)),
            server("filesystem", filesystem, move |scope| checks::filesystem(scope, &files)),
            server("legacy", python(json!([source("python/legacy_server.py")])), checks::legacy),
            server(MODERN, node(json!([modern, "stdio"])), |scope| checks::modern(scope, "stdio")),
            server("modern-http", modern_http, |scope| checks::modern(scope, "http")),
            server("time", python(json!(["-m", "mcp_server_time", "--local-timezone=UTC"])), checks::time),
        ];
        Ok(Self { all, listeners })
    }

    pub fn origins(&self) -> Vec<&str> {
        self.listeners.iter().map(|(_, origin)| origin.as_str()).collect()
    }
}

pub fn write_config<'a>(file: &Path, servers: impl Iterator<Item = &'a Server>) -> Result<()> {
    let entries: Map<_, _> = servers.map(|server| (server.name.into(), server.entry.clone())).collect();
    Ok(fs::write(file, format!("{:#}", json!({ "mcpServers": entries })))?)
}

fn server(name: &'static str, entry: Value, checks: impl Fn(&Scope) -> Vec<Check> + 'static) -> Server {
    Server { name, entry, checks: Box::new(checks) }
}
