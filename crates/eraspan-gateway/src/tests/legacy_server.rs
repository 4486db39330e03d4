//! A legacy server that keeps state in each process, and that may want roots.

use std::sync::Arc;
use std::time::Duration;

use eraspan::upstream::UpstreamOptions;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::time::Instant;

use crate::config::Config;
use crate::routing::ServerSet;

/// How long a process takes to apply the roots that it was given.
const APPLYING: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct LegacyServer {
    /// Whether it asks for roots after its handshake, and when they change.
    pub wants_roots: bool,
    /// A tool that every process offers from now on.
    pub tool_for_all: Arc<Mutex<Option<&'static str>>>,
    /// Each running process holds a clone.
    running: Arc<()>,
    /// The capabilities of each handshake.
    handshakes: Arc<Mutex<Vec<Value>>>,
}

/// The tool `set` stores its argument and offers a tool of that name, `get` returns it, `granted` returns the roots
/// that were applied, and `ask` asks for the roots during the call.
#[derive(Default)]
struct Process {
    has_roots: bool,
    value: Option<String>,
    /// What `ask` was told, until the roots change.
    kept_roots: Option<Value>,
    /// The roots that it has been given, each with the time from which they count.
    roots: Vec<(Instant, Value)>,
}

impl LegacyServer {
    pub fn wanting_roots() -> LegacyServer {
        LegacyServer { wants_roots: true, ..LegacyServer::default() }
    }

    /// Lets the processes that are stopping end first.
    pub async fn running(&self) -> usize {
        tokio::time::sleep(Duration::from_millis(10)).await;
        Arc::strong_count(&self.running) - 1
    }

    pub fn handshakes(&self) -> Vec<Value> {
        self.handshakes.lock().clone()
    }

    /// A config whose server `s` is this one, with these keys.
    pub fn config(&self, mut entry: Value, settings: Value) -> Config {
        entry["command"] = "unused".into();
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mcp.json");
        std::fs::write(&file, json!({"mcpServers": {"s": entry}, "eraspan": settings}).to_string()).unwrap();
        let mut config = Config::read(&[file]).unwrap();
        let (wants_roots, running, handshakes) =
            (self.wants_roots, Arc::downgrade(&self.running), self.handshakes.clone());
        let tool_for_all = self.tool_for_all.clone();
        let mut options = UpstreamOptions::streams(move || {
            let (ours, theirs) = tokio::io::duplex(1 << 16);
            let running = running.upgrade().unwrap_or_default();
            tokio::spawn(
                LegacyServer {
                    wants_roots,
                    tool_for_all: tool_for_all.clone(),
                    running,
                    handshakes: handshakes.clone(),
                }
                .serve(theirs),
            );
            tokio::io::split(ours)
        });
        options.roots = config.servers[0].options.as_ref().unwrap().roots.clone();
        config.servers[0].options = Ok(options);
        config
    }

    pub fn start(&self, entry: Value) -> ServerSet {
        let config = self.config(entry, json!({}));
        ServerSet::start(config.servers, false, &config.settings, None)
    }

    async fn serve(self, stream: DuplexStream) {
        let (mut lines, mut process) = (BufReader::new(stream).lines(), Process::default());
        while let Ok(Some(line)) = lines.next_line().await {
            for mut message in self.answer(&mut process, serde_json::from_str(&line).unwrap()) {
                message["jsonrpc"] = "2.0".into();
                _ = lines.get_mut().write_all(format!("{message}\n").as_bytes()).await;
            }
        }
    }

    fn answer(&self, process: &mut Process, message: Value) -> Vec<Value> {
        let (id, params) = (&message["id"], &message["params"]);
        let said = |id: &Value, said: Value| json!({"id": id, "result": {"content": [], "said": said}});
        let Some(method) = message["method"].as_str() else {
            let roots = message["result"]["roots"].clone();
            // A question during a call has that call's id in its own.
            return match id.as_str().and_then(|id| id.parse::<u64>().ok()) {
                Some(call) => vec![said(&call.into(), process.kept_roots.insert(roots).clone())],
                None => {
                    process.roots.push((Instant::now() + APPLYING, roots));
                    Vec::new()
                }
            };
        };
        match (method, params["name"].as_str()) {
            ("initialize", _) => {
                self.handshakes.lock().push(params["capabilities"].clone());
                process.has_roots = params["capabilities"].get("roots").is_some();
                let capabilities = json!({"tools": {"listChanged": true}});
                vec![
                    json!({"id": id, "result": {"protocolVersion": "2025-11-25", "capabilities": capabilities}}),
                ]
            }
            ("notifications/initialized" | "notifications/roots/list_changed", _)
                if self.wants_roots && process.has_roots =>
            {
                vec![json!({"id": "outside", "method": "roots/list"})]
            }
            ("tools/list", _) => {
                let names = ["set", "get", "granted", "ask"]
                    .into_iter()
                    .chain(*self.tool_for_all.lock())
                    .map(String::from)
                    .chain(process.value.clone());
                let tools: Value = names.map(|name| json!({"name": name})).collect();
                vec![json!({"id": id, "result": {"tools": tools}})]
            }
            ("tools/call", Some("set")) => {
                process.value = params["arguments"]["value"].as_str().map(String::from);
                vec![json!({"method": "notifications/tools/list_changed"}), said(id, Value::Null)]
            }
            ("tools/call", Some("get")) => vec![said(id, json!(process.value))],
            ("tools/call", Some("granted")) => {
                let applied = process.roots.iter().rfind(|(from, _)| *from <= Instant::now());
                vec![said(id, json!(applied.map(|(_, roots)| roots)))]
            }
            ("notifications/roots/list_changed", _) => {
                process.kept_roots = None;
                Vec::new()
            }
            ("tools/call", Some("ask")) if let Some(roots) = &process.kept_roots => {
                vec![said(id, roots.clone())]
            }
            ("tools/call", Some("ask")) => vec![json!({"id": id.to_string(), "method": "roots/list"})],
            ("ping", _) => vec![json!({"id": id, "result": {}})],
            _ if id.is_null() => Vec::new(),
            _ => vec![json!({"id": id, "error": {"code": -32601, "message": "no"}})],
        }
    }
}
