//! A server of either era whose tool `must` runs only as a task, and whose tool `may` runs either way.
//!
//! The arguments say how many `seconds` the task takes, whether it will `ask` first, and how it is to `end`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use eraspan::Era;
use eraspan::upstream::UpstreamOptions;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

pub const EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub const RELATED: &str = "io.modelcontextprotocol/related-task";

#[derive(Clone)]
pub struct TaskServer {
    era: Era,
    tasks: Arc<Mutex<HashMap<String, Task>>>,
    received: Arc<Mutex<Vec<Value>>>,
}

#[derive(Clone)]
struct Task {
    arguments: Value,
    ends: Instant,
    waits_for_answer: bool,
    is_cancelled: bool,
}

fn question() -> Value {
    json!({"method": "elicitation/create", "params": {"message": "which?", "requestedSchema": {"type": "object", "properties": {}}}})
}

impl TaskServer {
    pub fn new(era: Era) -> TaskServer {
        TaskServer { era, tasks: Arc::default(), received: Arc::default() }
    }

    /// The params of each request with this method.
    pub fn got(&self, method: &str) -> Vec<Value> {
        self.received
            .lock()
            .iter()
            .filter(|message| message["method"] == method)
            .map(|message| message["params"].clone())
            .collect()
    }

    pub fn options(&self) -> UpstreamOptions {
        let server = self.clone();
        UpstreamOptions::streams(move || {
            let ((ours, theirs), (out, mut to_write)) =
                (tokio::io::duplex(1 << 16), mpsc::channel::<Value>(64));
            let (input, mut output) = tokio::io::split(theirs);
            let server = server.clone();
            server.tasks.lock().clear();
            tokio::spawn(async move {
                while let Some(mut message) = to_write.recv().await {
                    message["jsonrpc"] = "2.0".into();
                    _ = output.write_all(format!("{message}\n").as_bytes()).await;
                }
            });
            tokio::spawn(async move {
                let mut lines = BufReader::new(input).lines();
                while let Ok(Some(line)) = lines.next_line().await {
                    tokio::spawn(server.clone().serve(serde_json::from_str(&line).unwrap(), out.clone()));
                }
            });
            tokio::io::split(ours)
        })
    }

    async fn serve(self, message: Value, out: mpsc::Sender<Value>) {
        self.received.lock().push(message.clone());
        let Some(id) = message.get("id") else { return };
        let Some(method) = message["method"].as_str() else {
            assert_eq!(message["result"]["_meta"][RELATED]["taskId"], *id);
            return self.edit(id, |task| task.waits_for_answer = false);
        };
        let response = match self.answer(method, &message["params"], &out).await {
            Ok(result) => json!({"id": id, "result": result}),
            Err(error) => json!({"id": id, "error": error}),
        };
        _ = out.send(response).await;
    }

    fn edit(&self, id: &Value, edit: impl FnOnce(&mut Task)) {
        edit(self.tasks.lock().get_mut(id.as_str().unwrap()).unwrap());
    }

    fn task(&self, id: &Value) -> Result<Task, Value> {
        self.tasks
            .lock()
            .get(id.as_str().unwrap())
            .cloned()
            .ok_or(json!({"code": -32602, "message": "no such task"}))
    }

    fn outcome(task: &Task) -> Result<Value, Value> {
        match task.arguments["end"].as_str() {
            Some("error") => Err(json!({"code": -32050, "message": "broken"})),
            end => {
                Ok(json!({"content": [{"type": "text", "text": "done"}], "isError": end == Some("isError")}))
            }
        }
    }

    fn state(&self, id: &Value) -> Result<Value, Value> {
        let (task, is_modern) = (self.task(id)?, self.era == Era::Modern);
        let (status, key, payload) = match TaskServer::outcome(&task) {
            _ if task.is_cancelled => ("cancelled", "", Value::Null),
            _ if task.waits_for_answer => ("input_required", "inputRequests", json!({"which": question()})),
            _ if Instant::now() < task.ends => ("working", "", Value::Null),
            Ok(result) if result["isError"] == true && !is_modern => ("failed", "", Value::Null),
            Ok(result) => ("completed", "result", result),
            Err(error) => ("failed", "error", error),
        };
        let (ttl, interval) = if is_modern { ("ttlMs", "pollIntervalMs") } else { ("ttl", "pollInterval") };
        let time = "2026-01-01T00:00:00Z";
        let mut state = json!({"taskId": id, "status": status, "statusMessage": status, "createdAt": time, "lastUpdatedAt": time,
            ttl: task.arguments.get("ttl").unwrap_or(&json!(3_600_000)), interval: 5_000, "x-own": 1});
        if is_modern && !key.is_empty() {
            state[key] = payload;
        }
        Ok(state)
    }

    async fn answer(&self, method: &str, params: &Value, out: &mpsc::Sender<Value>) -> Result<Value, Value> {
        let (id, is_modern) = (&params["taskId"], self.era == Era::Modern);
        let tool = |name, support| {
            if is_modern {
                json!({"name": name})
            } else {
                json!({"name": name, "execution": {"taskSupport": support}})
            }
        };
        match (method, is_modern) {
            ("server/discover", true) => Ok(
                json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}, "extensions": {EXTENSION: {}}}}),
            ),
            ("initialize", false) => {
                let tasks = json!({"cancel": {}, "requests": {"tools": {"call": {}}}});
                Ok(json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "tasks": tasks}}))
            }
            ("tools/list", _) => {
                Ok(json!({"tools": [tool("must", "required"), tool("may", "optional"), {"name": "plain"}]}))
            }
            ("tools/call", _) => {
                if let Some(seconds) = params["arguments"]["delay"].as_u64() {
                    sleep(Duration::from_secs(seconds)).await;
                }
                self.call(params, out)
            }
            ("tasks/get", _)
                if self.task(id)?.arguments["failedPolls"].as_u64()
                    >= Some(self.got(method).len() as u64) =>
            {
                Err(json!({"code": -32603, "message": "busy"}))
            }
            ("tasks/get", _) => self.state(id),
            ("tasks/update", true) => {
                assert_eq!(params["inputResponses"]["which"]["action"], "accept");
                self.edit(id, |task| task.waits_for_answer = false);
                Ok(json!({}))
            }
            ("tasks/cancel", _) => {
                self.edit(id, |task| task.is_cancelled = true);
                if is_modern { Ok(json!({})) } else { self.state(id) }
            }
            ("tasks/result", false) => {
                if self.task(id)?.waits_for_answer {
                    let mut question = question();
                    question["id"] = id.clone();
                    question["params"]["_meta"] = json!({RELATED: {"taskId": id}});
                    _ = out.send(question).await;
                }
                while matches!(self.state(id)?["status"].as_str(), Some("working" | "input_required")) {
                    sleep(Duration::from_millis(100)).await;
                }
                let mut result = TaskServer::outcome(&self.task(id)?)?;
                result["_meta"] = json!({RELATED: {"taskId": id}});
                if self.task(id)?.is_cancelled {
                    Err(json!({"code": -32603, "message": "no result"}))
                } else {
                    Ok(result)
                }
            }
            _ => Err(json!({"code": -32601, "message": "no"})),
        }
    }

    fn call(&self, params: &Value, out: &mpsc::Sender<Value>) -> Result<Value, Value> {
        let (is_modern, arguments) = (self.era == Era::Modern, params["arguments"].clone());
        let declared =
            &params["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"][EXTENSION];
        let as_task = if is_modern { declared.is_object() } else { params["task"].is_object() };
        let seconds = Duration::from_secs(arguments["seconds"].as_u64().unwrap_or(1));
        let task = Task {
            ends: Instant::now() + seconds,
            waits_for_answer: arguments["ask"] == true,
            is_cancelled: false,
            arguments,
        };
        if params["name"] == "must" && !as_task {
            let needed = json!({"requiredCapabilities": {"extensions": {EXTENSION: {}}}});
            return Err(
                json!({"code": if is_modern { -32021 } else { -32601 }, "message": "only as a task", "data": needed}),
            );
        }
        if params["name"] == "plain" || !as_task {
            return TaskServer::outcome(&task);
        }
        let id = Value::from(format!("own-{}", self.got("tools/call").len()));
        self.tasks.lock().insert(id.as_str().unwrap().into(), task);
        if let Some(token) = params["_meta"].get("progressToken").filter(|_| !is_modern) {
            let (out, params) = (
                out.clone(),
                json!({"progressToken": token, "progress": 7, "_meta": {RELATED: {"taskId": id}}}),
            );
            tokio::spawn(async move {
                sleep(seconds / 2).await;
                _ = out.send(json!({"method": "notifications/progress", "params": params})).await;
            });
        }
        let mut state = self.state(&id)?;
        state["resultType"] = "task".into();
        Ok(if is_modern { state } else { json!({"task": self.state(&id)?}) })
    }
}
