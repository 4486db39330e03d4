use std::cell::Cell;
use std::fmt::Display;
use std::sync::Arc;

use eraspan::edge::{self, EdgeOptions};

use super::inbox::{Inbox, Outlet, attach};
use super::*;

/// A client on a pipe to an edge of its own.
pub struct Client {
    era: Era,
    pub capabilities: Value,
    inbox: Arc<Inbox<Message>>,
    outlet: Outlet,
    last_id: Cell<u64>,
}

/// Adds the keys of a modern request that `params` does not have yet.
pub fn stamped(mut params: Value, capabilities: &Value) -> Value {
    let info = json!({"name": "mock client", "version": "1"});
    for (key, value) in [(REVISION, MODERN.into()), (CAPABILITIES, capabilities.clone()), (CLIENT_INFO, info)]
    {
        if params["_meta"][key].is_null() {
            params["_meta"][key] = value;
        }
    }
    params
}

impl Client {
    /// A client that has sent nothing yet.
    pub fn connect(upstream: &Upstream, era: Era, options: EdgeOptions) -> Client {
        Client::to(upstream.clone(), era, options)
    }

    /// A client of a service, ready for requests.
    pub async fn of(service: impl eraspan::Service, era: Era) -> Client {
        println!("{era:?} client");
        let client = Client::to(service, era, EdgeOptions::default());
        if era == Legacy {
            client.initialize(LEGACY).await.result();
        }
        client
    }

    fn to(service: impl eraspan::Service, era: Era, options: EdgeOptions) -> Client {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (input, output) = tokio::io::split(theirs);
        tokio::spawn(edge::serve_streams(Arc::new(service), options, input, output));
        let inbox = Inbox::new();
        let receiver = inbox.clone();
        let outlet = attach(ours, move |message| receiver.push(message));
        // Far from the ids that the upstream mints, so that a test notices one passed through.
        Client { era, capabilities: every_question(), inbox, outlet, last_id: Cell::new(7_000) }
    }

    pub async fn initialize(&self, revision: &str) -> Message {
        let welcome = self.request("initialize", greeting(revision, self.capabilities.clone())).await;
        self.notify("notifications/initialized", json!({}));
        welcome
    }

    pub fn write(&self, line: impl Display) {
        self.outlet.try_send(format!("{line}\n").into()).unwrap();
    }

    pub fn close_input(&mut self) {
        self.outlet = tokio::sync::mpsc::channel(1).0;
    }

    /// Sends a request in the client's era, and returns its id.
    pub fn send(&self, method: &str, params: Value) -> Value {
        let id = self.last_id.replace(self.last_id.get() + 1);
        self.send_as(id.into(), method, params)
    }

    pub fn send_as(&self, id: Value, method: &str, params: Value) -> Value {
        let params = if self.era == Modern { stamped(params, &self.capabilities) } else { params };
        self.write(request(id.clone(), method, params));
        id
    }

    pub fn call(&self, name: &str) -> Value {
        self.send(CALL, json!({"name": name}))
    }

    pub async fn call_with(&self, name: &str, arguments: Value) -> Message {
        self.request(CALL, json!({"name": name, "arguments": arguments})).await
    }

    /// Starts a call, and returns its id with the request as the server got it.
    pub async fn reach(&self, server: &Server, name: &str) -> (Value, Message) {
        (self.call(name), server.next(CALL).await)
    }

    pub async fn request(&self, method: &str, params: Value) -> Message {
        self.reply(&self.send(method, params)).await
    }

    pub async fn list_tools(&self) -> Message {
        self.request("tools/list", json!({})).await
    }

    /// Subscribes in the client's era, and returns the request's id once that is in force.
    pub async fn subscribe(&self, uri: &str) -> Value {
        if self.era == Modern {
            return self.listen(json!({"resourceSubscriptions": [uri]})).await.meta()[SUBSCRIPTION].clone();
        }
        let reply = self.request("resources/subscribe", json!({"uri": uri})).await;
        assert_eq!(reply.result(), &json!({}));
        reply["id"].clone()
    }

    /// Returns the acknowledgement.
    pub async fn listen(&self, filter: Value) -> Message {
        self.send(LISTEN, json!({"notifications": filter}));
        self.next(ACKNOWLEDGED).await
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.write(notification(method, params));
    }

    pub fn cancel(&self, id: &Value) {
        self.notify(CANCELLED, json!({"requestId": id}));
    }

    pub fn answer(&self, question: &Message, answer: Value) {
        self.write(success(&question["id"], answer));
    }

    pub async fn reply(&self, id: &Value) -> Message {
        self.inbox.take(&format!("the reply to {id}"), |message| message.answers(id)).await
    }

    pub fn has_reply(&self, id: &Value) -> bool {
        !self.inbox.all(|message| message.answers(id)).is_empty()
    }

    pub async fn next(&self, method: &str) -> Message {
        self.inbox.take(&format!("{method} at the client"), |message| message["method"] == method).await
    }

    pub async fn next_batch(&self) -> Message {
        self.inbox.take("a batch", |message| message.is_array()).await
    }

    pub fn seen(&self, method: &str) -> Vec<Message> {
        self.inbox.all(|message| message["method"] == method)
    }

    pub fn count(&self, method: &str) -> usize {
        self.seen(method).len()
    }

    /// Proves that a call still gets through.
    pub async fn assert_served_by(&self, server: &Server) {
        server.answers(CALL, text("still here"));
        assert_eq!(self.reply(&self.call("t")).await.text(), "still here");
    }
}
