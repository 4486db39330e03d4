//! What the server answers, whatever the transport.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use serde_json::json;
use tokio::sync::oneshot;

use super::{CHANGE_INTERVAL, Request, tools};
use crate::echo::methods::{SERVER_INFO, reply};
use crate::protocol::Era;
use crate::soak::journal::Event;
use crate::soak::message::{ACKNOWLEDGED, Filter, LISTEN, Message, Tool, UPDATED, notification, uri_prefix};

const CAPABILITIES: &str =
    r#""capabilities":{"tools":{"listChanged":true},"resources":{"subscribe":true},"logging":{}}"#;
/// One cancelled call in this many is never answered. It then holds up a shared connection's questions and logs until
/// the next restart, so more of them would leave none to check.
const NEVER_ANSWERED: u64 = 32;

impl Request<'_> {
    pub async fn serve(&self, message: &Message, cancelled: oneshot::Receiver<()>) -> Result<()> {
        let is_modern = self.server.options.era == Era::Modern;
        tokio::select! {
            biased;
            served = self.dispatch(message) => return served,
            _ = cancelled => {}
            () = self.out.closed(), if is_modern => {}
        }
        if message.method != "tools/call" {
            return Ok(());
        }
        let call = message.params.arguments.call;
        self.server.journal.record(call, Event::Cancelled)?;
        if message.params.name == Tool::Linger.name() {
            self.go_on_after_cancellation(call).await
        } else if self.is_on_stdio() && !call.is_multiple_of(NEVER_ANSWERED) {
            self.refuse(-32800, "Request cancelled").await
        } else {
            Ok(())
        }
    }

    async fn dispatch(&self, Message { method, params, .. }: &Message) -> Result<()> {
        let era = self.server.options.era;
        let revision = era.revision();
        let caching = if era == Era::Modern { r#","ttlMs":0,"cacheScope":"private""# } else { "" };
        match (era, method.as_str()) {
            (_, "tools/call") => self.call(params).await,
            (_, "tools/list") => {
                self.server.journal.record(0, Event::Listed)?;
                let stored =
                    self.session.state.lock().stored.map(tools::state_definition).unwrap_or_default();
                self.reply(&[r#""tools":["#, &self.server.tools, &stored, "]", caching]).await
            }
            (_, "resources/list") => self.reply(&[r#""resources":[]"#, caching]).await,
            (_, "resources/templates/list") => {
                let templates = json!([{"name": "changing", "uriTemplate": self.uri_prefix() + "{name}"}]);
                self.reply(&[&format!(r#""resourceTemplates":{templates}"#), caching]).await
            }
            (Era::Modern, "server/discover") => {
                self.reply(&[&format!(r#""supportedVersions":["{revision}"],"#), CAPABILITIES, caching]).await
            }
            (Era::Modern, LISTEN) => self.listen(&params.notifications).await,
            (Era::Legacy, "initialize") => {
                self.session.has_roots.store(params.capabilities["roots"].is_object(), Relaxed);
                let opening = format!(r#""protocolVersion":"{revision}","serverInfo":{SERVER_INFO},"#);
                self.reply(&[&opening, CAPABILITIES]).await
            }
            (Era::Legacy, "ping" | "logging/setLevel") => self.reply(&[]).await,
            (Era::Legacy, "resources/subscribe") if params.uri.starts_with(&self.uri_prefix()) => {
                self.session.subscribed.send_modify(|uris| _ = uris.insert(params.uri.clone()));
                self.reply(&[]).await
            }
            (Era::Legacy, "resources/subscribe") => self.refuse(-32002, "Resource not found").await,
            (Era::Legacy, "resources/unsubscribe") => {
                self.session.subscribed.send_modify(|uris| _ = uris.remove(&params.uri));
                self.reply(&[]).await
            }
            _ => self.refuse(-32601, "Method not found").await,
        }
    }

    async fn listen(&self, wanted: &Filter) -> Result<()> {
        let prefix = self.uri_prefix();
        let uris: Vec<_> =
            wanted.resource_subscriptions.iter().filter(|uri| uri.starts_with(&prefix)).collect();
        let meta = json!({"io.modelcontextprotocol/subscriptionId": self.id});
        let honoured = json!({"toolsListChanged": wanted.tools_list_changed, "resourceSubscriptions": uris});
        self.out.send(notification(ACKNOWLEDGED, &json!({"_meta": meta, "notifications": honoured}))).await?;
        loop {
            tokio::time::sleep(CHANGE_INTERVAL).await;
            for uri in &uris {
                self.out.send(notification(UPDATED, &json!({"_meta": meta, "uri": uri}))).await?;
            }
        }
    }

    pub fn is_on_stdio(&self) -> bool {
        self.server.options.listen.is_none()
    }

    fn uri_prefix(&self) -> String {
        uri_prefix(&self.server.options.name)
    }

    pub async fn reply(&self, members: &[&str]) -> Result<()> {
        Ok(self.out.send(reply(self.server.options.era, &self.id.to_string(), members)).await?)
    }

    pub async fn refuse(&self, code: i32, message: &str) -> Result<()> {
        let refusal = json!({"jsonrpc": "2.0", "id": self.id, "error": {"code": code, "message": message}});
        Ok(self.out.send(refusal.to_string()).await?)
    }
}
