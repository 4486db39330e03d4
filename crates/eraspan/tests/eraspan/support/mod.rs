//! Peers that speak raw JSON. They share no code with the crate, so that they can catch its mistakes.

mod bridge;
mod client;
mod front;
pub mod inbox;
mod server;
mod site;

use std::time::Duration;

pub use eraspan::upstream::{Status, Transport, Upstream, UpstreamOptions};
pub use serde_json::{Value, json};

pub use self::Era::{Legacy, Modern};
pub use self::bridge::{Bridge, pair};
pub use self::client::{Client, stamped};
#[allow(unused_imports, reason = "the tests of the replicas use them")]
pub use self::front::{Draft, Response};
pub use self::front::{Front, Session, two_principals};
pub use self::inbox::Message;
pub use self::server::Server;
pub use self::site::{Page, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

impl From<Era> for eraspan::upstream::Protocol {
    fn from(era: Era) -> Self {
        Self::Era(if era == Legacy { eraspan::Era::Legacy } else { eraspan::Era::Modern })
    }
}

pub const ERAS: [Era; 2] = [Legacy, Modern];
/// The client's era, then the server's.
pub const PAIRINGS: [(Era, Era); 4] =
    [(Legacy, Legacy), (Legacy, Modern), (Modern, Legacy), (Modern, Modern)];

pub const LEGACY: &str = "2025-11-25";
pub const MODERN: &str = "2026-07-28";
pub const REVISION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

pub const CALL: &str = "tools/call";
pub const DISCOVER: &str = "server/discover";
pub const LISTEN: &str = "subscriptions/listen";
pub const ELICIT: &str = "elicitation/create";
pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";
pub const UPDATED: &str = "notifications/resources/updated";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// Turns a wait that would never end into a failure.
pub async fn soon<T>(what: &str, wait: impl Future<Output = T>) -> T {
    let waited = tokio::time::timeout(Duration::from_secs(20), wait).await;
    waited.unwrap_or_else(|_| panic!("waited in vain for {what}"))
}

/// Paused time moves only once every task waits, so after this nothing more is on its way.
pub async fn quiet() {
    tokio::time::sleep(Duration::from_millis(20)).await;
}

pub async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// [`pass`], for a test on sockets, whose clock runs otherwise.
pub async fn skip(seconds: u64) {
    tokio::time::pause();
    pass(seconds).await;
    tokio::time::resume();
}

#[track_caller]
pub fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in: {text:.2000}");
}

/// A library server with this one item.
pub fn serving(item: impl Into<eraspan::server::Item>) -> eraspan::Server {
    eraspan::Server::new("library", "1").with(item)
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub fn success(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub fn failure(id: &Value, error: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": error})
}

pub fn error(code: i64) -> Value {
    json!({"code": code, "message": "the mock says no"})
}

pub fn unsupported(supported: &[&str]) -> Value {
    json!({"code": -32022, "message": "unsupported", "data": {"supported": supported, "requested": MODERN}})
}

pub fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

/// A tool whose argument `region` is mirrored in a header.
pub fn mirroring_tool(header: &str) -> Value {
    let properties = json!({"region": {"type": "string", "x-mcp-header": header}});
    json!({"name": "query", "inputSchema": {"type": "object", "properties": properties}})
}

pub fn form(message: &str) -> Value {
    json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}})
}

pub fn accept(answer: &str) -> Value {
    json!({"action": "accept", "content": {"answer": answer}})
}

/// A modern server's result with one form, under the key `q`.
pub fn input_required(state: &str) -> Value {
    let question = json!({"method": ELICIT, "params": form("sure?")});
    json!({"resultType": "input_required", "inputRequests": {"q": question}, "requestState": state})
}

pub fn greeting(revision: &str, capabilities: Value) -> Value {
    let info = json!({"name": "mock client", "version": "1"});
    json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": info})
}

pub fn every_question() -> Value {
    json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}})
}

/// The three requests that may ask questions.
pub fn asking_requests() -> [(&'static str, Value); 3] {
    [
        (CALL, json!({"name": "t"})),
        ("prompts/get", json!({"name": "p"})),
        ("resources/read", json!({"uri": "a:b"})),
    ]
}

/// The revision and transport that detection settles on, or its error.
pub async fn verdict(upstream: &Upstream) -> Result<(&'static str, Transport), eraspan::Error> {
    soon("detection", upstream.ready()).await?;
    match upstream.status() {
        Status::Ready { revision, transport, .. } => Ok((revision.name(), transport)),
        other => panic!("ready, and yet {other:?}"),
    }
}
