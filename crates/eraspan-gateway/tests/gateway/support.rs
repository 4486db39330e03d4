//! Scripted servers behind a gateway, and a client in front of it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan::Era;
use eraspan::upstream::UpstreamOptions;
use eraspan_gateway::{Config, Gateway};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};

pub const ERAS: [Era; 2] = [Era::Legacy, Era::Modern];

/// A legacy server. Each result names the server, and says what it was asked for.
#[derive(Clone, Default)]
pub struct Mock {
    pub name: &'static str,
    pub tools: Vec<&'static str>,
    pub prompts: Vec<&'static str>,
    pub resources: Vec<&'static str>,
    pub templates: Vec<&'static str>,
    /// Readable, but in no list.
    pub unlisted: Vec<&'static str>,
    /// Listed and readable once a tool has been called, which announces the change.
    pub added: Vec<&'static str>,
    /// More tools, with their whole definitions.
    pub definitions: Vec<Value>,
    pub more_instructions: String,
    /// Methods that get no answer.
    pub ignored: Vec<&'static str>,
    /// Methods whose answer takes a tenth of a second.
    pub slow: Vec<&'static str>,
    /// While this is set, nothing gets an answer.
    pub is_frozen: Arc<AtomicBool>,
    pub starts_after: Duration,
    pub methods: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    pub fn named(name: &'static str) -> Mock {
        Mock { name, tools: vec!["echo"], ..Mock::default() }
    }

    /// How many requests of this method it has got.
    pub fn count(&self, method: &str) -> usize {
        self.methods.lock().iter().filter(|got| *got == method).count()
    }

    /// How often it has been started.
    pub fn starts(&self) -> usize {
        self.count("initialize")
    }

    pub fn options(&self) -> UpstreamOptions {
        let (mock, ready_at) = (self.clone(), tokio::time::Instant::now() + self.starts_after);
        UpstreamOptions::streams(move || {
            let (ours, theirs) = tokio::io::duplex(1 << 16);
            let mock = mock.clone();
            tokio::spawn(async move {
                tokio::time::sleep_until(ready_at).await;
                mock.serve(theirs).await;
            });
            tokio::io::split(ours)
        })
    }

    async fn serve(mut self, stream: DuplexStream) {
        let mut lines = BufReader::new(stream).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let request: Value = serde_json::from_str(&line).unwrap();
            let (Some(method), Some(id)) = (request["method"].as_str(), request.get("id")) else { continue };
            self.methods.lock().push(method.to_owned());
            if self.ignored.contains(&method) || self.is_frozen.load(Relaxed) {
                continue;
            }
            if self.slow.contains(&method) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            if method == "tools/call" && !self.added.is_empty() {
                self.resources.append(&mut self.added);
                let change = json!({"jsonrpc": "2.0", "method": "notifications/resources/list_changed"});
                _ = lines.get_mut().write_all(format!("{change}\n").as_bytes()).await;
            }
            let mut out = match self.answer(method, &request["params"]) {
                Ok(result) => format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "result": result})),
                Err(code) => format!(
                    "{}\n",
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "no"}})
                ),
            };
            if let Some(uri) = request["params"]["arguments"].get("touch") {
                out += &format!(
                    "{}\n",
                    json!({"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": uri}})
                );
            }
            _ = lines.get_mut().write_all(out.as_bytes()).await;
        }
    }

    fn answer(&self, method: &str, params: &Value) -> Result<Value, i64> {
        let items = |key: &str, values: &[&str]| -> Value {
            values.iter().map(|value| json!({key: value, "x-owner": self.name})).collect()
        };
        let echo = |key: &str| {
            format!("{} {}", self.name, params.pointer(key).and_then(Value::as_str).unwrap_or_default())
        };
        let uri = params["uri"].as_str().unwrap_or_default();
        let is_known = [&self.resources, &self.unlisted].iter().any(|uris| uris.contains(&uri))
            || self.templates.iter().any(|template| uri.starts_with(template.split('{').next().unwrap()));
        Ok(match method {
            "initialize" => {
                json!({"protocolVersion": "2025-11-25", "capabilities": self.capabilities(), "instructions": format!("Use {}.{}", self.name, self.more_instructions)})
            }
            "tools/list" => {
                let mut tools = items("name", &self.tools);
                tools.as_array_mut().unwrap().extend(self.definitions.clone());
                json!({"tools": tools})
            }
            // The arguments are the result that is wanted.
            "tools/call" | "prompts/get" if params["arguments"].get("give").is_some() => {
                params["arguments"]["give"].clone()
            }
            "prompts/list" => json!({"prompts": items("name", &self.prompts)}),
            "resources/list" => json!({"resources": items("uri", &self.resources)}),
            "resources/templates/list" if !self.templates.is_empty() => {
                json!({"resourceTemplates": items("uriTemplate", &self.templates)})
            }
            "tools/call" | "prompts/get" | "vendor/extra" => json!({"said": echo("/name")}),
            "completion/complete" => {
                json!({"said": echo(if params["ref"]["type"] == "ref/prompt" { "/ref/name" } else { "/ref/uri" })})
            }
            "resources/read" if is_known => json!({"contents": [{"uri": uri, "text": echo("/uri")}]}),
            "resources/read" => return Err(-32002),
            "resources/subscribe" | "resources/unsubscribe" => json!({}),
            _ => return Err(-32601),
        })
    }

    fn capabilities(&self) -> Value {
        let mut capabilities = json!({"tools": {}, "completions": {}});
        if !self.prompts.is_empty() {
            capabilities["prompts"] = json!({});
        }
        if [&self.resources, &self.templates, &self.unlisted].iter().any(|uris| !uris.is_empty()) {
            capabilities["resources"] = json!({"subscribe": true});
        }
        capabilities
    }
}

/// The answer that a client gives to every question.
pub fn accepted() -> Value {
    json!({"action": "accept", "content": {}})
}

pub fn config_of(mocks: &[Mock]) -> Config {
    mocks.iter().fold(Config::default(), |config, mock| config.with_server(mock.name, mock.options()))
}

pub struct Client {
    pub gateway: Gateway,
    era: Era,
    lines: Lines<BufReader<DuplexStream>>,
    last_id: u64,
    pub notifications: Vec<Value>,
    /// The params of each question that it has answered.
    pub questions: Vec<Value>,
    /// What each modern request declares.
    pub capabilities: Value,
    /// The result of `initialize` or `server/discover`.
    pub hello: Value,
}

impl Client {
    pub async fn connect(era: Era, config: Config) -> Client {
        Client::declaring(era, config, json!({})).await
    }

    pub async fn declaring(era: Era, config: Config, capabilities: Value) -> Client {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (gateway, (input, output)) = (Gateway::start_for_one_client(config), tokio::io::split(theirs));
        let serving = gateway.clone();
        tokio::spawn(async move { serving.serve_streams(input, output).await });
        let mut client = Client {
            gateway,
            era,
            lines: BufReader::new(ours).lines(),
            last_id: 0,
            notifications: Vec::new(),
            questions: Vec::new(),
            capabilities: capabilities.clone(),
            hello: Value::Null,
        };
        client.hello = match era {
            Era::Legacy => {
                client
                    .result(
                        "initialize",
                        json!({"protocolVersion": "2025-11-25", "capabilities": capabilities}),
                    )
                    .await
            }
            _ => client.result("server/discover", json!({})).await,
        };
        client
    }

    pub async fn send(&mut self, method: &str, mut params: Value) {
        if self.era == Era::Modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        self.last_id += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.write(request).await;
    }

    pub async fn write(&mut self, message: Value) {
        self.lines.get_mut().write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    /// Cancels the last request.
    pub async fn cancel(&mut self) {
        let params = json!({"requestId": self.last_id});
        self.write(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})).await;
    }

    async fn receive(&mut self) -> Value {
        let line = tokio::time::timeout(Duration::from_secs(600), self.lines.next_line()).await;
        serde_json::from_str(&line.unwrap().unwrap().unwrap()).unwrap()
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).await;
        loop {
            match self.receive().await {
                question if question.get("method").is_some() && question.get("id").is_some() => {
                    self.write(json!({"jsonrpc": "2.0", "id": question["id"], "result": accepted()})).await;
                    self.questions.push(question["params"].clone());
                }
                response if response["id"] == self.last_id => return response,
                notification => self.notifications.push(notification),
            }
        }
    }

    pub async fn result(&mut self, method: &str, params: Value) -> Value {
        let response = self.request(method, params).await;
        response.get("result").unwrap_or_else(|| panic!("{method}: {response}")).clone()
    }

    /// Calls a tool, and answers its questions in either era.
    pub async fn call(&mut self, mut params: Value) -> Value {
        loop {
            let response = self.request("tools/call", params.clone()).await;
            let Some(asked) = response["result"]["inputRequests"].as_object() else { return response };
            self.questions.extend(asked.values().map(|question| question["params"].clone()));
            params["inputResponses"] = asked.keys().map(|key| (key.clone(), accepted())).collect();
            params["requestState"] = response["result"]["requestState"].clone();
        }
    }

    /// One field of each item of a list.
    pub async fn listed(&mut self, method: &str, field: &str, key: &str) -> Vec<String> {
        let result = self.result(method, json!({})).await;
        result[field].as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
    }

    pub async fn tools(&mut self) -> Vec<String> {
        self.listed("tools/list", "tools", "name").await
    }

    /// Follows the tool list and one resource, in this client's era.
    pub async fn subscribe(&mut self, uri: Option<&str>) {
        match (self.era, uri) {
            (Era::Legacy, Some(uri)) => _ = self.result("resources/subscribe", json!({"uri": uri})).await,
            (Era::Legacy, None) => {}
            _ => {
                let filter = json!({"toolsListChanged": true, "resourceSubscriptions": Vec::from_iter(uri)});
                self.send("subscriptions/listen", json!({"notifications": filter})).await;
                self.notification("notifications/subscriptions/acknowledged").await;
            }
        }
    }

    /// The params of the next notification with this method.
    pub async fn notification(&mut self, method: &str) -> Value {
        loop {
            if let Some(place) =
                self.notifications.iter().position(|notification| notification["method"] == method)
            {
                return self.notifications.remove(place)["params"].take();
            }
            let next = self.receive().await;
            self.notifications.push(next);
        }
    }
}
