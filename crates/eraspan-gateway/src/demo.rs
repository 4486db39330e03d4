//! A small server that shows each thing that differs between the eras.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use eraspan::{
    BoxFuture, Caller, Change, ChangeHub, ChangeSink, Description, Error, Filter, Json, Notification, Object,
    Outcome, Question, Request, Result, RpcError, Service, Watch, method,
};

const STEPS: u64 = 5;
const TOOLS: &str = r#"[
{"name":"echo","description":"Returns the text.","inputSchema":{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}},
{"name":"greet","description":"Asks for your name, then greets you.","inputSchema":{"type":"object"}},
{"name":"work","description":"Takes half a second, and reports its progress.","inputSchema":{"type":"object"}},
{"name":"increment","description":"Adds one to the counter resource.","inputSchema":{"type":"object"}}]"#;
const QUESTION: &str = r#"{"message":"What is your name?","requestedSchema":{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}}"#;

/// The server behind `eraspan demo`.
pub struct Demo {
    name: String,
    uri: String,
    counter: AtomicU64,
    hub: ChangeHub,
}

impl Demo {
    /// A demo server whose counter is at `demo://<label>/counter`.
    pub fn new(label: &str) -> Demo {
        let (name, uri) = (format!("eraspan-demo-{label}"), format!("demo://{label}/counter"));
        Demo { name, uri, counter: AtomicU64::new(0), hub: ChangeHub::default() }
    }

    async fn answer(&self, request: &Request, caller: &Caller) -> Result<Object> {
        let resource = || Object::new().with("uri", self.uri.as_str()).with("mimeType", "text/plain");
        Ok(match request.method() {
            method::LIST_TOOLS => Object::new().with("tools", Json::parse(TOOLS).unwrap_or(Json::NULL)),
            method::LIST_RESOURCES => {
                Object::new().with("resources", Json::array([resource().with("name", "counter")]))
            }
            method::LIST_TEMPLATES => Object::new().with("resourceTemplates", Json::array::<Json>([])),
            method::READ_RESOURCE if request.required_str("uri")? == self.uri => {
                let count = self.counter.load(Ordering::Relaxed).to_string();
                Object::new().with("contents", Json::array([resource().with("text", count)]))
            }
            method::READ_RESOURCE => return Err(Error::resource_not_found(&request.required_str("uri")?)),
            method::CALL_TOOL => {
                let text = self.run_tool(request, caller).await?;
                Object::new()
                    .with("content", Json::array([Object::new().with("type", "text").with("text", text)]))
            }
            other => return Err(RpcError::method_not_found(other).into()),
        })
    }

    async fn run_tool(&self, request: &Request, caller: &Caller) -> Result<String> {
        match &*request.required_str("name")? {
            "echo" => {
                let text = request
                    .params()
                    .object("arguments")
                    .and_then(|arguments| arguments.str("text").map(String::from));
                Ok(text.ok_or_else(|| RpcError::invalid_params("echo needs a string \"text\""))?)
            }
            "greet" => {
                let question = Request::new(method::ELICIT, Object::parse(QUESTION).unwrap_or_default());
                let answer = caller.ask(Question::new(question)).await?;
                let name = answer.object("content").and_then(|content| content.str("name").map(String::from));
                Ok(format!("Hello, {}!", name.as_deref().unwrap_or("stranger")))
            }
            "work" => {
                for step in 1..=STEPS {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    caller.notify(Notification::new(
                        method::PROGRESS,
                        Object::new().with("progress", step).with("total", STEPS),
                    ));
                }
                Ok("done".into())
            }
            "increment" => {
                let count = self.counter.fetch_add(1, Ordering::Relaxed) + 1;
                self.hub.announce(Change::Resource(self.uri.clone()));
                Ok(count.to_string())
            }
            other => Err(RpcError::invalid_params(format!("unknown tool \"{other:.200}\"")).into()),
        }
    }
}

impl Service for Demo {
    fn describe<'a>(&'a self, _: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        let description = Description::new(&self.name, env!("CARGO_PKG_VERSION"))
            .with_capability("tools", Object::new())
            .with_capability("resources", Object::new().with("subscribe", true));
        Box::pin(async { Ok(description) })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move { self.answer(&request, caller).await.map(Outcome::from) })
    }

    fn watch<'a>(&'a self, filter: Filter, sink: ChangeSink, _: &'a Caller) -> BoxFuture<'a, Result<Watch>> {
        let honoured = filter.iter().filter(|change| change.uri() == Some(&self.uri)).cloned().collect();
        Box::pin(async { Ok(self.hub.watch(honoured, sink)) })
    }
}
