//! A server that wants OAuth, and its authorization server, on two loopback ports.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};
use url::{Position, Url, form_urlencoded};

#[derive(Clone, Debug)]
pub struct Hit {
    pub method: String,
    pub path: String,
    pub authorization: Option<String>,
    /// Of the query, and of a form.
    pub parameters: HashMap<String, String>,
    pub json: Value,
}

#[derive(Default)]
pub struct State {
    pub hits: Vec<Hit>,
    /// The tools that ran.
    pub ran: Vec<String>,
    /// The scopes of each access token that works.
    pub access: HashMap<String, String>,
    /// The scopes of each refresh token that has not been used.
    pub refresh: HashMap<String, String>,
    pub life: Option<u64>,
    /// How long a refresh takes, so that others can run into it.
    pub refresh_delay: Duration,
    pub refuses_all: bool,
    /// Responses that take the place of the usual ones, by path.
    pub pages: HashMap<&'static str, String>,
    /// The issuer that the server names, if not its own.
    pub other_issuer: Option<String>,
    /// Members that replace those of the issuer's metadata.
    pub metadata: Value,
    /// Whether a token is listed only the tools of its scopes, in a private list that may be kept for long.
    pub lists_by_scope: bool,
    codes: HashMap<String, String>,
    events: Option<TcpStream>,
}

#[derive(Clone)]
pub struct Hosted {
    pub origin: String,
    pub issuer: String,
    state: Arc<Mutex<State>>,
}

pub fn page(status: u16, header: &str, body: impl std::fmt::Display) -> String {
    let (body, header) = (body.to_string(), if header.is_empty() { "Server: mock" } else { header });
    let fixed = "Connection: close\r\nContent-Type: application/json";
    format!("HTTP/1.1 {status} Mock\r\n{fixed}\r\n{header}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

/// The whole response to a GET.
pub fn get(url: &str) -> String {
    let url = Url::parse(url).unwrap();
    let (host, target) = (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..]);
    let (mut stream, mut response) = (TcpStream::connect(host).unwrap(), String::new());
    write!(stream, "GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// Where the issuer sends a user who agrees.
pub fn consent(url: &str) -> String {
    get(url).lines().find_map(|line| line.strip_prefix("Location: ")).unwrap().to_owned()
}

fn read_hit(stream: &TcpStream) -> Option<Hit> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        (&mut reader).lines().map_while(|line| line.ok().filter(|line| !line.is_empty())).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).map(String::from);
    let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let (method, target) = head.first()?.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Some(Hit {
        method: method.into(),
        path: path.into(),
        authorization: header("authorization: "),
        parameters: [query.as_bytes(), &body]
            .into_iter()
            .flat_map(|form| form_urlencoded::parse(form).into_owned())
            .collect(),
        json: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

impl Hosted {
    pub fn start() -> Hosted {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [origin, issuer] =
            listeners.each_ref().map(|one| format!("http://{}", one.local_addr().unwrap()));
        let hosted = Hosted { origin, issuer, state: Arc::default() };
        for listener in listeners {
            let hosted = hosted.clone();
            std::thread::spawn(move || {
                for stream in listener.incoming().map_while(Result::ok) {
                    let hosted = hosted.clone();
                    std::thread::spawn(move || hosted.serve(stream));
                }
            });
        }
        hosted
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn hits(&self, path: &str) -> Vec<Hit> {
        self.state().hits.iter().filter(|hit| hit.path == path).cloned().collect()
    }

    /// The `grant_type` of each token request.
    pub fn grants(&self) -> Vec<String> {
        self.hits("/token").iter().map(|hit| hit.parameters["grant_type"].clone()).collect()
    }

    fn serve(&self, mut stream: TcpStream) {
        let Some(hit) = read_hit(&stream) else { return };
        self.state().hits.push(hit.clone());
        if hit.parameters.contains_key("refresh_token") {
            let delay = self.state().refresh_delay;
            std::thread::sleep(delay);
        }
        let mut state = self.state();
        let response = match state.pages.get(&*hit.path) {
            Some(page) => page.clone(),
            None => self.respond(&mut state, &hit, &stream),
        };
        _ = stream.write_all(response.as_bytes());
    }

    fn respond(&self, state: &mut State, hit: &Hit, stream: &TcpStream) -> String {
        let Hosted { origin, issuer, .. } = self;
        let parameter = |name| hit.parameters.get(name).cloned().unwrap_or_default();
        let body = match &*hit.path {
            "/mcp" | "/sse" | "/messages" => return self.guard(state, hit, stream),
            "/resource" => {
                let issuer = state.other_issuer.as_ref().unwrap_or(issuer);
                json!({"resource": origin, "authorization_servers": [issuer], "scopes_supported": ["read"]})
            }
            "/.well-known/oauth-authorization-server" | "/.well-known/oauth-authorization-server/tenant" => {
                let mut metadata = json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{issuer}/authorize"),
                "token_endpoint": format!("{issuer}/token"),
                "registration_endpoint": format!("{issuer}/register"),
                "revocation_endpoint": format!("{issuer}/revoke"),
                "code_challenge_methods_supported": ["S256"],
                "authorization_response_iss_parameter_supported": true,
                });
                for (key, value) in state.metadata.as_object().into_iter().flatten() {
                    metadata[key] = value.clone();
                }
                metadata
            }
            "/register" => json!({"client_id": "registered"}),
            "/authorize" => {
                let code = format!("code-{}", state.hits.len());
                state.codes.insert(code.clone(), parameter("scope"));
                let named = state.metadata["issuer"].as_str().filter(|named| named.ends_with("/tenant"));
                let issuer = named.unwrap_or(issuer).to_owned();
                let answer = [("code", code), ("state", parameter("state")), ("iss", issuer)];
                let back = Url::parse_with_params(&parameter("redirect_uri"), answer).unwrap();
                return page(302, &format!("Location: {back}"), "");
            }
            "/token" => {
                let scopes = match &*parameter("grant_type") {
                    "authorization_code" => state.codes.remove(&parameter("code")),
                    "refresh_token" => state.refresh.remove(&parameter("refresh_token")),
                    _ => Some(parameter("scope")),
                };
                let Some(scopes) = scopes else {
                    // A second use means theft, and ends the whole grant.
                    (state.access, state.refresh) = Default::default();
                    return page(400, "", json!({"error": "invalid_grant"}));
                };
                let [access, refresh] =
                    ["access", "refresh"].map(|kind| format!("{kind}-token-{}", state.hits.len()));
                state.access.insert(access.clone(), scopes.clone());
                state.refresh.insert(refresh.clone(), scopes);
                json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": state.life})
            }
            "/revoke" if state.refresh.remove(&parameter("token")).is_some() => {
                state.access.clear();
                json!({})
            }
            _ => return page(404, "", ""),
        };
        page(200, "", body)
    }

    /// A call needs the scope that its tool is named for.
    fn guard(&self, state: &mut State, hit: &Hit, stream: &TcpStream) -> String {
        let challenge = format!("WWW-Authenticate: Bearer resource_metadata=\"{}/resource\"", self.origin);
        let token = hit.authorization.as_deref().and_then(|header| header.strip_prefix("Bearer "));
        let Some(scopes) = token.and_then(|token| state.access.get(token)).filter(|_| !state.refuses_all)
        else {
            return page(401, &challenge, "");
        };
        let tool = hit.json["params"]["name"].as_str();
        if let Some(tool) = tool.filter(|tool| !scopes.split(' ').any(|scope| scope == *tool)) {
            return page(403, &format!("{challenge}, error=\"insufficient_scope\", scope=\"{tool}\""), "");
        }
        state.ran.extend(tool.map(String::from));
        let (tools, info) = (
            json!({"tools": {"listChanged": state.lists_by_scope}}),
            json!({"name": "hosted", "version": "1"}),
        );
        let result = match hit.json["method"].as_str().unwrap_or_default() {
            "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": tools}),
            "initialize" => {
                json!({"protocolVersion": "2024-11-05", "capabilities": tools, "serverInfo": info})
            }
            "tools/list" if state.lists_by_scope => {
                let tools =
                    scopes.split(' ').map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
                json!({"tools": tools.collect::<Vec<_>>(), "ttlMs": 600_000, "cacheScope": "private"})
            }
            "tools/list" => {
                json!({"tools": (["read", "write"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}})))})
            }
            _ => json!({"content": [{"type": "text", "text": "done"}]}),
        };
        let reply = json!({"jsonrpc": "2.0", "id": hit.json["id"], "result": result});
        match (&*hit.method, &*hit.path) {
            ("POST", "/mcp") => page(200, "", reply),
            ("GET", "/sse") => {
                state.events = stream.try_clone().ok();
                "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\nevent: endpoint\ndata: /messages\n\n".into()
            }
            ("POST", "/messages") => {
                if let Some(events) = state.events.as_mut().filter(|_| hit.json.get("id").is_some()) {
                    _ = write!(events, "data: {reply}\n\n");
                }
                page(202, "", "")
            }
            _ => page(405, "", ""),
        }
    }
}
