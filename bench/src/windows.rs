//! Five editor windows with six reference servers each, started directly and after `eraspan connect`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::pipe;

use crate::child::Child;
use crate::report::median;
use crate::usage;

pub const CASE: &str = "windows";
const WINDOWS: usize = 5;
const ROUNDS: usize = 3;
const MAX_SHARE: f64 = 1.0 / 20.0;
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// Lets a server finish what it does just after its handshake, before its memory is read.
const SETTLING: Duration = Duration::from_secs(1);

/// Where the reference servers are installed.
#[derive(clap::Args)]
pub struct ReferenceServers {
    /// The folder that has the `node_modules` of the reference servers; `node` must be on PATH
    #[arg(long, value_name = "DIR", requires = "python_servers")]
    node_servers: Option<PathBuf>,
    /// The folder of the programs mcp-server-time, mcp-server-git and mcp-server-fetch
    #[arg(long, value_name = "DIR", requires = "node_servers")]
    python_servers: Option<PathBuf>,
}

/// A scratch home folder with a host's file, and a project for each window.
struct Workspace {
    home: tempfile::TempDir,
}

/// One entry of one window, as its host speaks to it.
struct Link {
    name: String,
    child: Child,
    input: pipe::Sender,
    output: Lines<BufReader<pipe::Receiver>>,
    project: PathBuf,
    tools: Vec<Value>,
}

#[derive(Default)]
struct Opening {
    milliseconds: Vec<f64>,
    mebibytes: Vec<f64>,
    processes: Vec<f64>,
    first_calls: BTreeMap<String, Vec<f64>>,
}

/// The call that each server gets. Every call of `fetch` needs the network, so it has none.
fn call_for(server: &str) -> Option<Value> {
    let (name, arguments) = match server {
        "everything" => ("echo", json!({"message": "hello"})),
        "filesystem" => ("list_allowed_directories", json!({})),
        "memory" => ("read_graph", json!({})),
        "time" => ("get_current_time", json!({"timezone": "UTC"})),
        "git" => ("git_status", json!({"repo_path": "."})),
        _ => return None,
    };
    Some(json!({"name": name, "arguments": arguments}))
}

impl Link {
    async fn send(&mut self, mut message: Value) -> Result<()> {
        message["jsonrpc"] = "2.0".into();
        Ok(self.input.write_all(format!("{message}\n").as_bytes()).await?)
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(json!({"id": method, "method": method, "params": params})).await?;
        loop {
            let line = tokio::time::timeout(REPLY_TIMEOUT, self.output.next_line()).await??;
            let line = line.with_context(|| format!("{} ended{}", self.name, self.child.log_tail()))?;
            let mut message: Value = serde_json::from_str(&line)?;
            if message["method"] == "roots/list" {
                let roots = json!({"roots": [{"uri": format!("file://{}", self.project.display())}]});
                self.send(json!({"id": message["id"], "result": roots})).await?;
            } else if message["id"] == method {
                let is_good = message["result"].is_object() && message["result"]["isError"] != true;
                ensure!(is_good, "{} answered {method} with {line}", self.name);
                return Ok(message["result"].take());
            }
        }
    }

    /// What a host sends at its start.
    async fn open(mut self) -> Result<Link> {
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"roots": {"listChanged": true}},
            "clientInfo": {"name": "bench", "version": "1"},
        });
        let capabilities = self.request("initialize", hello).await?["capabilities"].take();
        self.send(json!({"method": "notifications/initialized"})).await?;
        for kind in ["prompts", "resources"].into_iter().filter(|kind| capabilities[kind].is_object()) {
            self.request(&format!("{kind}/list"), json!({})).await?;
        }
        let listed = self.request("tools/list", json!({})).await?;
        self.tools =
            listed["tools"].as_array().into_iter().flatten().map(|tool| tool["name"].clone()).collect();
        ensure!(!self.tools.is_empty(), "{} lists no tool", self.name);
        Ok(self)
    }
}

impl Workspace {
    fn new(node_servers: &Path, python_servers: &Path) -> Result<Workspace> {
        let workspace = Workspace { home: tempfile::tempdir()? };
        for window in 0..WINDOWS {
            let created = workspace
                .command("git".as_ref())
                .args(["init", "--quiet"])
                .arg(workspace.project(window))
                .status()?;
            ensure!(created.success(), "git could not make a project");
        }
        let node = |name: &str, args: &[&str]| {
            let script =
                node_servers.join(format!("node_modules/@modelcontextprotocol/server-{name}/dist/index.js"));
            json!({"command": "node", "args": ([&[&*script.to_string_lossy()], args].concat())})
        };
        let python =
            |name: &str| json!({"command": python_servers.join(format!("mcp-server-{name}")), "args": []});
        let servers = json!({
            "everything": node("everything", &[]),
            "filesystem": node("filesystem", &["."]),
            "memory": node("memory", &[]),
            "time": python("time"),
            "git": python("git"),
            "fetch": python("fetch"),
        });
        fs::create_dir(workspace.home.path().join(".cursor"))?;
        fs::write(workspace.file(), json!({"mcpServers": servers}).to_string())?;
        Ok(workspace)
    }

    fn file(&self) -> PathBuf {
        self.home.path().join(".cursor/mcp.json")
    }

    fn project(&self, window: usize) -> PathBuf {
        self.home.path().join(format!("project-{window}"))
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", self.home.path())
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    fn run(&self, gateway: &Path, verb: &str) -> Result<()> {
        let output = self.command(gateway).args([verb, "cursor", "--yes"]).output()?;
        ensure!(output.status.success(), "{verb} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Starts all entries of the host's file at once, and waits for their tools.
    async fn open_window(&self, window: usize) -> Result<Vec<Link>> {
        let file: Value = serde_json::from_slice(&fs::read(self.file())?)?;
        let mut links = Vec::new();
        for (name, entry) in file["mcpServers"].as_object().context("the file has no servers")? {
            let mut command = self.command(entry["command"].as_str().context("no command")?.as_ref());
            command.args(entry["args"].as_array().into_iter().flatten().filter_map(Value::as_str));
            command.current_dir(self.project(window)).env("WINDOW", window.to_string());
            let (child, input, output) = Child::spawn_piped("entry", &mut command, self.home.path())?;
            let output = BufReader::new(output).lines();
            links.push(Link {
                name: name.clone(),
                child,
                input,
                output,
                project: self.project(window),
                tools: Vec::new(),
            });
        }
        try_join_all(links.into_iter().map(Link::open)).await
    }

    /// Opens the windows one after another, and returns each entry's tools.
    async fn measure(&self, figures: &mut Opening) -> Result<Vec<Vec<Value>>> {
        let (began, mut windows) = (Instant::now(), Vec::new());
        for window in 0..WINDOWS {
            windows.push(self.open_window(window).await?);
        }
        figures.milliseconds.push(began.elapsed().as_secs_f64() * 1e3);
        tokio::time::sleep(SETTLING).await;
        let processes: Vec<_> =
            windows.iter().flatten().flat_map(|link| usage::tree(link.child.pid())).collect();
        let bytes: u64 = processes.iter().filter_map(|pid| usage::proportional_bytes(*pid).ok()).sum();
        figures.mebibytes.push(bytes as f64 / f64::from(1 << 20));
        figures.processes.push(processes.len() as f64);
        for link in &mut windows[0] {
            let (Some(call), began) = (call_for(&link.name), Instant::now()) else { continue };
            link.request("tools/call", call).await?;
            figures
                .first_calls
                .entry(link.name.clone())
                .or_default()
                .push(began.elapsed().as_secs_f64() * 1e3);
        }
        Ok(windows.iter().flatten().map(|link| link.tools.clone()).collect())
    }
}

/// Prints two tables, and gives the number of targets missed.
pub async fn run(gateway: &Path, servers: &ReferenceServers) -> Result<usize> {
    let (Some(node_servers), Some(python_servers)) = (&servers.node_servers, &servers.python_servers) else {
        bail!("the case `{CASE}` needs --node-servers and --python-servers, which `cargo xtask bench` gives");
    };
    let [mut direct, mut first, mut connected] = std::array::from_fn(|_| Opening::default());
    for _ in 0..ROUNDS {
        eprintln!("{CASE}");
        let workspace = Workspace::new(node_servers, python_servers)?;
        let tools = workspace.measure(&mut direct).await?;
        workspace.run(gateway, "connect")?;
        workspace.measure(&mut first).await?;
        // A server may announce further tools just after its handshake, and a catalogue has those too.
        let has_all = |(direct, connected): (&Vec<Value>, Vec<Value>)| {
            direct.iter().all(|tool| connected.contains(tool))
        };
        ensure!(
            tools.iter().zip(workspace.measure(&mut connected).await?).all(has_all),
            "connected, a tool is missing"
        );
    }
    let middle = |values: &Vec<f64>| median(values.clone()).unwrap_or(f64::NAN);
    println!(
        "| {WINDOWS} windows of 6 servers | Direct | Connected, first time | Connected | Share | |\n|---|--:|--:|--:|--:|---|"
    );
    let row = |title: &str, unit: &str, of: fn(&Opening) -> &Vec<f64>| {
        let [direct, first, connected] = [&direct, &first, &connected].map(|opening| middle(of(opening)));
        let is_met = connected / direct <= MAX_SHARE;
        let (share, verdict) = (direct / connected, if is_met { "met" } else { "**missed**" });
        println!(
            "| {title} | {direct:.0} {unit} | {first:.0} {unit} | {connected:.0} {unit} | 1/{share:.0} | {verdict} |"
        );
        usize::from(!is_met)
    };
    let misses = row("Time to all tool lists", "ms", |opening| &opening.milliseconds)
        + row("Memory", "MiB", |opening| &opening.mebibytes);
    let [with_direct, with_first, with_connected] =
        [&direct, &first, &connected].map(|opening| middle(&opening.processes));
    println!("| Processes | {with_direct} | {with_first} | {with_connected} | | |");
    println!("\n| First call | Direct | Connected |\n|---|--:|--:|");
    for ((name, direct), connected) in direct.first_calls.iter().zip(connected.first_calls.values()) {
        println!("| {name} | {:.0} ms | {:.0} ms |", middle(direct), middle(connected));
    }
    println!("\nMedians of {ROUNDS} rounds. Memory is the proportional set size of all processes.\n");
    Ok(misses)
}
