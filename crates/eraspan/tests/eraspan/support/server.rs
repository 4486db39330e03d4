use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;

use super::inbox::{Inbox, Outlet, attach};
use super::*;

type Script = Box<dyn FnMut(&Message) -> Option<Value> + Send>;

/// A server that answers the opening and the lists from a script, and leaves all else to the test.
#[derive(Clone)]
pub struct Server {
    era: Era,
    inbox: Arc<Inbox<Message>>,
    scripts: Arc<Mutex<HashMap<String, Script>>>,
    /// One for each connection, and `None` once that is closed.
    outlets: Arc<Mutex<Vec<Option<Outlet>>>>,
}

impl Server {
    pub fn new(era: Era) -> Server {
        let resources = json!({"listChanged": true, "subscribe": true});
        let changing = json!({"listChanged": true});
        let capabilities = json!({"tools": changing, "prompts": changing, "resources": resources, "logging": {}, "completions": {}});
        Server::offering(era, capabilities)
    }

    /// A server with tools, which announces no changes.
    pub fn plain(era: Era) -> Server {
        Server::offering(era, json!({"tools": {}}))
    }

    pub fn offering(era: Era, capabilities: Value) -> Server {
        let server = Server { era, inbox: Inbox::new(), scripts: Arc::default(), outlets: Arc::default() };
        server.answers("tools/list", json!({"tools": [tool("t")]}));
        match era {
            Legacy => {
                server.refuses(DISCOVER, error(-32601));
                server.answers("initialize", Server::welcome(LEGACY, capabilities));
                for method in ["ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"] {
                    server.answers(method, json!({}));
                }
            }
            Modern => {
                server.refuses("initialize", error(-32601));
                server.answers(DISCOVER, Server::discovery(&[MODERN], capabilities));
                server.on(LISTEN, |listen| {
                    Some(Server::acknowledgement(listen, &listen["params"]["notifications"]))
                });
            }
        }
        server
    }

    pub fn welcome(revision: &str, capabilities: Value) -> Value {
        json!({
            "protocolVersion": revision, "capabilities": capabilities, "instructions": "be kind",
            "serverInfo": {"name": "mock", "version": "1"},
        })
    }

    pub fn discovery(revisions: &[&str], capabilities: Value) -> Value {
        json!({
            "resultType": "complete", "supportedVersions": revisions, "capabilities": capabilities,
            "instructions": "be kind", "ttlMs": 0, "cacheScope": "private",
            "_meta": {SERVER_INFO: {"name": "mock", "version": "1"}},
        })
    }

    pub fn acknowledgement(listen: &Value, honoured: &Value) -> Value {
        notification(ACKNOWLEDGED, json!({"notifications": honoured, "_meta": {SUBSCRIPTION: listen["id"]}}))
    }

    /// Sets the message, if any, with which each request of this method is met.
    pub fn on(&self, method: &str, script: impl FnMut(&Message) -> Option<Value> + Send + 'static) {
        self.scripts.lock().insert(method.into(), Box::new(script));
    }

    pub fn answers(&self, method: &str, result: Value) {
        self.on(method, move |request| Some(success(&request["id"], result.clone())));
    }

    pub fn refuses(&self, method: &str, error: Value) {
        self.on(method, move |request| Some(failure(&request["id"], error.clone())));
    }

    /// Leaves this method to the test.
    pub fn holds(&self, method: &str) {
        self.scripts.lock().remove(method);
    }

    pub(super) fn receive(&self, message: Message) -> Option<Value> {
        let method = message["method"].as_str().unwrap_or_default();
        let scripted = self.scripts.lock().get_mut(method).and_then(|script| script(&message));
        self.inbox.push(message);
        scripted
    }

    pub fn options(&self) -> UpstreamOptions {
        let server = self.clone();
        UpstreamOptions::streams(move || {
            let (ours, theirs) = tokio::io::duplex(1 << 16);
            let receiver = server.clone();
            let outlet = attach(ours, move |message| {
                receiver.receive(message).into_iter().for_each(|scripted| receiver.send(scripted));
            });
            server.outlets.lock().push(Some(outlet));
            tokio::io::split(theirs)
        })
    }

    pub fn connections(&self) -> usize {
        self.outlets.lock().len()
    }

    pub fn exit(&self) {
        self.outlets.lock().last_mut().unwrap().take();
    }

    pub fn write(&self, bytes: impl Into<Vec<u8>>) {
        if let Some(Some(outlet)) = self.outlets.lock().last() {
            outlet.try_send(bytes.into()).unwrap();
        }
    }

    pub fn send(&self, message: impl Display) {
        self.write(format!("{message}\n"));
    }

    pub fn reply(&self, request: &Message, mut result: Value) {
        if self.era == Modern {
            result.as_object_mut().unwrap().entry("resultType").or_insert("complete".into());
        }
        self.send(success(&request["id"], result));
    }

    pub fn fail(&self, request: &Message, error: Value) {
        self.send(failure(&request["id"], error));
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(notification(method, params));
    }

    /// Announces a change, which in the modern era names the latest subscription.
    pub fn announce(&self, method: &str, mut params: Value) {
        if let Some(listen) = self.seen(LISTEN).last() {
            params["_meta"] = json!({SUBSCRIPTION: listen["id"]});
        }
        self.notify(method, params);
    }

    pub fn progress(&self, call: &Message, progress: u64) {
        self.notify(PROGRESS, json!({"progressToken": call.meta()["progressToken"], "progress": progress}));
    }

    /// Sends a form whose id is its message.
    pub fn ask(&self, message: &str) {
        self.send(request(message, ELICIT, form(message)));
    }

    /// Asks a form in the way of the server's era.
    pub fn ask_during(&self, call: &Message) {
        match self.era {
            Legacy => self.ask("q"),
            Modern => self.reply(call, input_required("s")),
        }
    }

    pub async fn answer_to(&self, id: &str) -> Message {
        self.inbox.take(&format!("the answer to {id}"), |message| message.answers(&id.into())).await
    }

    pub fn has_answer_to(&self, id: &str) -> bool {
        !self.inbox.all(|message| message.answers(&id.into())).is_empty()
    }

    pub async fn next(&self, method: &str) -> Message {
        self.inbox.take(&format!("{method} at the server"), |message| message["method"] == method).await
    }

    pub fn seen(&self, method: &str) -> Vec<Message> {
        self.inbox.all(|message| message["method"] == method)
    }

    pub fn count(&self, method: &str) -> usize {
        self.seen(method).len()
    }

    pub fn methods(&self) -> Vec<String> {
        self.inbox
            .all(|_| true)
            .iter()
            .filter_map(|message| message["method"].as_str().map(String::from))
            .collect()
    }
}
