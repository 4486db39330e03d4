//! The gateway, its config and its servers, and the ways to disturb them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Map, Value, json};

use super::{processes, server};
use crate::child::{Child, free_address};
use crate::load::Connection;
use crate::protocol::{ENDPOINT, Era};
use crate::proxy::gateway;

/// It is short, so that a run can wait for its abandoned sessions to end.
const SESSION_IDLE_TIMEOUT: &str = "3s";

#[derive(Clone, Copy)]
pub struct Upstream {
    pub name: &'static str,
    pub era: Era,
    pub is_http: bool,
}

pub const SERVERS: [Upstream; 4] = [
    Upstream { name: "legacy-stdio", era: Era::Legacy, is_http: false },
    Upstream { name: "modern-stdio", era: Era::Modern, is_http: false },
    Upstream { name: "legacy-http", era: Era::Legacy, is_http: true },
    Upstream { name: "modern-http", era: Era::Modern, is_http: true },
];

impl Upstream {
    /// Its questions name no call, so where clients share it the gateway refuses those that it cannot place.
    pub fn asks_ambiguously(self) -> bool {
        self.era == Era::Legacy && !self.is_http
    }

    /// The modern era has no state, and so its servers are shared.
    pub fn has_state(self) -> bool {
        self.era == Era::Legacy
    }
}

pub struct Stage {
    pub gateway: Child,
    pub address: SocketAddr,
    pub servers: Servers,
}

/// What a client needs to start a gateway of its own, on the same config.
pub struct StdioGateway {
    pub program: PathBuf,
    pub config: PathBuf,
    pub folder: PathBuf,
}

pub struct Servers {
    this_program: PathBuf,
    folder: PathBuf,
    pub journal: PathBuf,
    http: HashMap<&'static str, (Child, SocketAddr)>,
    /// What each entry says, in place of the default.
    isolation: Option<String>,
    rewrites: u64,
    /// The rewrite that last changed each entry.
    changed_by: HashMap<&'static str, u64>,
}

impl Stage {
    pub async fn start(program: &Path, folder: &Path, isolation: Option<String>) -> Result<Self> {
        let servers = Servers { isolation, ..Servers::start(folder).await? };
        let (gateway, address) = gateway::serve(program, None, &servers.write_config()?, folder).await?;
        Ok(Self { gateway, address, servers })
    }

    /// Kills every process of a server. Each gateway restarts its stdio servers. An HTTP one is restarted here, without its sessions.
    pub async fn kill(&mut self, server: Upstream) -> Result<()> {
        if let Some((child, address)) = self.servers.http.remove(server.name) {
            kill(child.pid(), Signal::SIGKILL)?;
            drop(child);
            return self.servers.start_http(server, address).await;
        }
        let mut children = processes::descendants(Pid::this())?;
        children.retain(|pid| self.servers.is_process_of(server, *pid));
        ensure!(!children.is_empty(), "the gateway has no child for {}", server.name);
        // A child that a rewrite retired may end by itself first.
        let killed = children.into_iter().filter(|pid| kill(*pid, Signal::SIGKILL).is_ok()).count();
        ensure!(killed > 0, "{} could not be killed", server.name);
        Ok(())
    }
}

impl Servers {
    /// Starts those on HTTP.
    pub async fn start(folder: &Path) -> Result<Self> {
        let mut servers = Servers {
            this_program: std::env::current_exe()?,
            folder: folder.to_owned(),
            journal: folder.join("journal"),
            http: HashMap::new(),
            isolation: None,
            rewrites: 0,
            changed_by: HashMap::new(),
        };
        for server in SERVERS.into_iter().filter(|server| server.is_http) {
            servers.start_http(server, free_address()?).await?;
        }
        Ok(servers)
    }

    pub fn entries(&self) -> Map<String, Value> {
        SERVERS.map(|server| (server.name.into(), self.entry(server))).into_iter().collect()
    }

    pub fn config(&self) -> PathBuf {
        self.folder.join("mcp.json")
    }

    /// Whether this is a running process of a stdio server of this run.
    pub fn is_process_of(&self, server: Upstream, pid: Pid) -> bool {
        processes::arguments(pid) == self.arguments(server.name, server.era)
    }

    pub fn cut_connections(&self, server: Upstream) -> Result<()> {
        let (child, _) = self.http.get(server.name).context("only an HTTP server has connections")?;
        Ok(kill(child.pid(), Signal::SIGUSR1)?)
    }

    /// Changes the server's entry, and replaces the guest by one with a new name.
    pub fn rewrite_config(&mut self, server: Upstream) -> Result<()> {
        self.rewrites += 1;
        self.changed_by.insert(server.name, self.rewrites);
        self.write_config().map(drop)
    }

    /// A server that only the newest config has, so that a call to it proves the reload.
    pub fn guest(&self) -> String {
        format!("guest-{}", self.rewrites)
    }

    fn write_config(&self) -> Result<PathBuf> {
        let mut entries = self.entries();
        let guest = json!({"command": self.this_program, "args": self.arguments(&self.guest(), Era::Modern)});
        entries.insert(self.guest(), guest);
        let (draft, config) = (self.folder.join("draft.json"), self.config());
        let settings = json!({"sessionIdleTimeout": SESSION_IDLE_TIMEOUT});
        std::fs::write(&draft, json!({"mcpServers": entries, "eraspan": settings}).to_string())?;
        std::fs::rename(draft, &config)?;
        Ok(config)
    }

    fn entry(&self, Upstream { name, era, .. }: Upstream) -> Value {
        let mark = json!({"Soak-Rewrite": self.changed_by.get(name).unwrap_or(&0).to_string()});
        let mut entry = match self.http.get(name) {
            Some((_, address)) => json!({"url": format!("http://{address}{ENDPOINT}"), "headers": mark}),
            None => json!({"command": self.this_program, "args": self.arguments(name, era), "env": mark}),
        };
        if let Some(isolation) = &self.isolation {
            entry["isolation"] = json!(isolation);
        }
        entry
    }

    fn arguments(&self, name: &str, era: Era) -> Vec<String> {
        server::arguments(name, era, &self.journal, 0)
    }

    async fn start_http(&mut self, server: Upstream, address: SocketAddr) -> Result<()> {
        let mut command = Child::command(&self.this_program, None)?;
        command.args(self.arguments(server.name, server.era)).args(["--listen", &address.to_string()]);
        let mut child = Child::spawn(server.name, &mut command, &self.folder)?;
        child.wait_until(async || Connection::open(address).await).await?;
        self.http.insert(server.name, (child, address));
        Ok(())
    }
}
