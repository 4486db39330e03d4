//! Other MCP gateways, each with its logs and banners off and otherwise with its defaults.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::{Prepared, Stage};
use crate::child::{Child, free_address};
use crate::load::{Client, Endpoint, REPLY_TIMEOUT};
use crate::meter::Subject;
use crate::protocol::{ENDPOINT, TOOL};

#[derive(Clone, Copy)]
pub enum Peer {
    McpProxy,
    Supergateway,
    FastMcp,
}

/// Where the peers are installed. One that is not named is not run.
#[derive(clap::Args)]
pub struct Programs {
    /// The binary of the crate mcp-proxy
    #[arg(long, value_name = "PATH")]
    mcp_proxy: Option<PathBuf>,
    /// supergateway's `index.js`
    #[arg(long, value_name = "PATH", requires_all = ["node", "node_preload"])]
    supergateway: Option<PathBuf>,
    /// The Node.js that runs supergateway
    #[arg(long, value_name = "PATH")]
    node: Option<PathBuf>,
    /// The script that keeps supergateway on loopback, since it has no flag for that
    #[arg(long, value_name = "PATH")]
    node_preload: Option<PathBuf>,
    /// FastMCP's command
    #[arg(long, value_name = "PATH")]
    fastmcp: Option<PathBuf>,
}

impl Peer {
    pub const ALL: [Self; 3] = [Self::McpProxy, Self::Supergateway, Self::FastMcp];

    pub fn name(self) -> &'static str {
        match self {
            Self::McpProxy => "mcp-proxy",
            Self::Supergateway => "supergateway",
            Self::FastMcp => "FastMCP",
        }
    }

    /// Fails, with the reason, unless the peer is installed and answers a first request of this case rightly.
    pub async fn start(self, programs: &Programs, stage: &Stage) -> Result<Subject> {
        let mut prepared = self.prepare(programs, stage)?;
        prepared.command.current_dir(stage.folder()).env("HOME", stage.folder()).env("NO_PROXY", "127.0.0.1");
        let subject = prepared.start(stage.folder()).await?;
        let first =
            async { Client::connect(&subject.endpoint, 0).await?.perform(stage.case.workload.work).await };
        tokio::time::timeout(REPLY_TIMEOUT, first).await.context("it does not reply")??;
        Ok(subject)
    }

    fn prepare(self, programs: &Programs, stage: &Stage) -> Result<Prepared> {
        let address = free_address()?;
        let (host, port) = (address.ip().to_string(), address.port().to_string());
        let installed = |program: &Option<PathBuf>| program.clone().context("it is not installed");
        let pinned = |program: &Path| Child::command(program, stage.cores.subject);
        let (command, path, tool) = match self {
            Self::McpProxy => {
                let config = stage.folder().join("mcp-proxy.toml");
                std::fs::write(&config, mcp_proxy_config(stage, &host, &port))?;
                let mut command = pinned(&installed(&programs.mcp_proxy)?)?;
                command.arg("--config").arg(config).env("RUST_BACKTRACE", "0");
                (command, "/", "bench__echo")
            }
            Self::Supergateway => {
                let script = installed(&programs.supergateway)?;
                let Some(arguments) = stage.entry["args"].as_array() else {
                    bail!("it does not relay from HTTP to HTTP")
                };
                let words: Vec<_> =
                    [&stage.entry["command"]].into_iter().chain(arguments).map(ToString::to_string).collect();
                let mut command = pinned(&installed(&programs.node)?)?;
                command.arg("--import").arg(installed(&programs.node_preload)?).arg(script);
                command.args([
                    "--stdio",
                    &words.join(" "),
                    "--outputTransport",
                    "streamableHttp",
                    "--stateful",
                ]);
                command.args(["--port", &port, "--logLevel", "none"]);
                (command, ENDPOINT, TOOL)
            }
            Self::FastMcp => {
                let config = stage.folder().join("fastmcp-servers.json");
                std::fs::write(&config, json!({"mcpServers": {"bench": stage.entry}}).to_string())?;
                let mut command = pinned(&installed(&programs.fastmcp)?)?;
                command.arg("run").arg(config).args([
                    "--transport",
                    "http",
                    "--host",
                    &host,
                    "--port",
                    &port,
                ]);
                command.args(["--no-banner", "--log-level", "ERROR"]).env("FASTMCP_CHECK_FOR_UPDATES", "off");
                (command, ENDPOINT, TOOL)
            }
        };
        Ok(Prepared {
            name: self.name(),
            command,
            endpoint: Endpoint { address, path, era: stage.case.client, tool },
        })
    }
}

/// JSON's strings and arrays are TOML's too.
fn mcp_proxy_config(stage: &Stage, host: &str, port: &str) -> String {
    let backend = match stage.entry.get("url") {
        Some(url) => format!("transport = \"http\"\nurl = {url}"),
        None => format!(
            "transport = \"stdio\"\ncommand = {}\nargs = {}",
            stage.entry["command"], stage.entry["args"]
        ),
    };
    format!(
        "[proxy]\nname = \"bench\"\nseparator = \"__\"\n[proxy.listen]\nhost = \"{host}\"\nport = {port}\n\
         [observability]\nlog_level = \"off\"\n[[backends]]\nname = \"bench\"\n{backend}\n"
    )
}
