use std::sync::Arc;

use eraspan::server::{Server, Structured, Tool};
use eraspan::{Client, Era};
use eraspan_context::store::MemoryStore;
use eraspan_context::testing::Harness;
use eraspan_context::{App, Context, Identity, Lifetime, Lineage, Observed, Reducer, Runtime};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Log(pub Vec<String>);

impl Reducer for Log {
    const NAME: &str = "log";
    const LIFETIME: Lifetime = Lifetime::Durable;
    type Event = String;
    type Output = usize;

    fn reduce(&mut self, line: &String) -> usize {
        self.0.push(line.clone());
        self.0.len()
    }
}

pub fn server() -> Server {
    Server::new("test", "1")
}

/// Runs `work` in a handler's context on this store, as the agent `agent` under the root `root`.
pub async fn within<T: Send + 'static, Fut: Future<Output = T> + Send + 'static>(
    store: &(impl eraspan_context::store::Store + Clone),
    agent: &'static str,
    work: impl FnOnce(Context) -> Fut + Send + 'static,
) -> T {
    let (work, result) = (Mutex::new(Some(work)), Arc::new(Mutex::new(None)));
    let kept = result.clone();
    let script = move |_: Vec<String>, context: Context| {
        let (running, kept) = (work.lock().take().unwrap()(context), kept.clone());
        async move {
            let value = running.await;
            *kept.lock() = Some(value);
            Ok(std::process::ExitCode::SUCCESS)
        }
    };
    let harness = Harness::new(App::new(Runtime::new("test"), server()).script("work", "", script))
        .store(store.clone())
        .identity(move |identity| identity.lineage = Observed::native(Lineage::new(agent, "root")));
    harness.script("work", &[]).await.unwrap();
    result.lock().take().unwrap()
}

/// A host, with a server whose one tool tells its caller's identity.
pub struct Rig {
    pub harness: Harness,
    pub store: MemoryStore,
    pub client: Client,
}

impl Rig {
    pub async fn new() -> Rig {
        let (runtime, store) = (Runtime::new("test"), MemoryStore::new());
        let whoami =
            runtime.handler(async |context: Context| Structured::<Identity>(context.identity().clone()));
        let app = App::new(runtime, server().with(Tool::new("whoami", "", whoami)));
        let harness = Harness::new(app).store(store.clone());
        Rig { client: harness.connect(Era::Modern).await.unwrap(), harness, store }
    }

    /// A hook of Claude Code from this agent, and the context that it gives.
    pub async fn hook(&self, name: &str, agent: &str, mut fields: Value) -> String {
        fields["hook_event_name"] = name.into();
        fields.as_object_mut().unwrap().entry("session_id").or_insert("root".into());
        if agent != "root" {
            fields["agent_id"] = agent.into();
        }
        let output = self.harness.hook(fields).await.unwrap().unwrap_or_default();
        output["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().to_owned()
    }

    pub async fn ask_for_child(&self, parent: &str, child: &str) {
        self.hook("PreToolUse", parent, json!({"tool_name": "Agent", "tool_use_id": child})).await;
    }

    pub async fn spawn(&self, parent: &str, child: &str) {
        self.ask_for_child(parent, child).await;
        self.hook("SubagentStart", child, json!({"agent_type": "worker"})).await;
    }

    pub async fn whoami(&self, key: &str, meta: Value, arguments: Value) -> Value {
        self.client.call_tool("whoami", arguments).meta(key, meta).await.unwrap().structured().unwrap()
    }

    pub async fn lineage_of(&self, agent: &str) -> Value {
        self.hook("PreToolUse", agent, json!({"tool_name": "mcp__test__whoami", "tool_use_id": "call"}))
            .await;
        self.whoami("claudecode/toolUseId", "call".into(), json!({})).await["lineage"].take()
    }
}

/// Such as `deep < one, depth 2, registry`, or the reason that there is no place.
pub fn place(lineage: &Value) -> String {
    let text = |key: &str| lineage["value"][key].as_str().unwrap_or("-");
    let depth = &lineage["value"]["depth"];
    let found =
        format!("{} < {}, depth {depth}, {}", text("conversation"), text("parent"), text("resolution"));
    lineage["reason"].as_str().map_or(found, String::from)
}

pub fn peers(lineage: &Value, kind: &str) -> String {
    let peers = lineage["value"]["tree"][kind].as_array().unwrap();
    peers.iter().map(|peer| peer["conversation"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}
