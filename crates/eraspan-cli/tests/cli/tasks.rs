//! Tasks over HTTP, across a restart, and among replicas.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::store_server::{KEY, Redis};
use crate::support::{
    Listening, Reply, Sandbox, demo_entry, eventually, initialize, legacy, modern, text_of,
};

/// A modern server at a URL, whose one task ends when the test says so.
#[derive(Clone, Default)]
struct Hosted {
    is_done: Arc<Mutex<bool>>,
    methods: Arc<Mutex<Vec<String>>>,
}

impl Hosted {
    fn start(&self) -> String {
        let (listener, hosted) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone());
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        std::thread::spawn(move || listener.incoming().for_each(|stream| _ = hosted.serve(stream.unwrap())));
        url
    }

    fn serve(&self, stream: std::net::TcpStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut body =
            vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
        reader.read_exact(&mut body).ok()?;
        let request: Value = serde_json::from_slice(&body).ok()?;
        self.methods.lock().unwrap().push(request["method"].as_str()?.into());
        let mut task = json!({"taskId": "own", "status": "working", "ttlMs": null, "pollIntervalMs": 60_000});
        let result = match request["method"].as_str()? {
            "tools/list" => json!({"tools": [{"name": "job"}]}),
            "tools/call" => {
                task["resultType"] = "task".into();
                task
            }
            "tasks/get" if *self.is_done.lock().unwrap() && head.contains(&"mcp-name: own".into()) => {
                json!({"taskId": "own", "status": "completed", "result": {"content": [{"type": "text", "text": "x".repeat(50)}]}})
            }
            "tasks/get" => task,
            _ => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}),
        };
        let body = json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string();
        let head =
            format!("content-type: application/json\r\nconnection: close\r\ncontent-length: {}", body.len());
        reader.get_mut().write_all(format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n{body}").as_bytes()).ok()
    }

    fn count(&self, method: &str) -> usize {
        self.methods.lock().unwrap().iter().filter(|got| *got == method).count()
    }
}

fn serve(sandbox: &Sandbox, servers: Value, mut settings: Value) -> Listening {
    settings["auth"] = json!({"tokens": {"ann": "ann-of-these-tests", "bob": "bob-of-these-tests"}});
    sandbox.write("home/mcp.json", json!({"mcpServers": servers, "eraspan": settings}));
    Listening::start(sandbox.command(&["serve", "--listen", "127.0.0.1:0"]).env("ERASPAN_KEY", KEY))
}

fn ask(gateway: &Listening, principal: &str, method: &str, params: Value, name: Option<&str>) -> Reply {
    let mut request = modern(1, method, params);
    request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let token = format!("Bearer {principal}-of-these-tests");
    let headers: Vec<_> =
        [("Authorization", &*token)].into_iter().chain(name.map(|name| ("Mcp-Name", name))).collect();
    gateway.post("/mcp", &request, &headers)
}

fn create(gateway: &Listening) -> String {
    let created = ask(gateway, "ann", "tools/call", json!({"name": "a__job"}), None).body;
    created["result"]["taskId"].as_str().unwrap().to_owned()
}

fn get(gateway: &Listening, principal: &str, id: &str) -> Value {
    ask(gateway, principal, "tasks/get", json!({"taskId": id}), Some(id)).body
}

#[test]
fn the_task_of_a_modern_server_at_a_url_outlasts_the_gateway() {
    let (sandbox, hosted) = (Sandbox::new(), Hosted::default());
    let servers = json!({"a": {"url": hosted.start(), "maxResultChars": 20}});
    let gateway = serve(&sandbox, servers.clone(), json!({}));
    let id = create(&gateway);
    for name in [None, Some("another")] {
        assert_eq!(
            ask(&gateway, "ann", "tasks/get", json!({"taskId": id}), name).body["error"]["code"],
            -32020
        );
    }
    // This era has no such method, so it has no rule for the method's headers either.
    let removed = ask(&gateway, "ann", "tasks/result", json!({"taskId": id}), None);
    assert_eq!(removed.body["error"]["code"], -32601);
    drop(gateway);

    *hosted.is_done.lock().unwrap() = true;
    let gateway = serve(&sandbox, servers, json!({}));
    for (principal, id) in
        [("bob", &*id), ("ann", &id[..id.len() - 2]), ("ann", "own"), ("ann", &format!("x{id}"))]
    {
        assert_eq!(get(&gateway, principal, id)["error"]["code"], -32602);
    }
    assert_eq!(hosted.count("tasks/get"), 0);
    assert_eq!(text_of(&get(&gateway, "ann", &id)["result"]), "x".repeat(20));
    assert_eq!((hosted.count("tools/call"), hosted.count("tasks/cancel")), (1, 0));
}

#[test]
fn a_task_that_was_begun_through_tool_search_outlasts_the_gateway_too() {
    let (sandbox, hosted) = (Sandbox::new(), Hosted::default());
    let servers = json!({"a": {"url": hosted.start()}});
    let start = || serve(&sandbox, servers.clone(), json!({"search": true}));
    let call = json!({"name": "eraspan__call", "arguments": {"name": "a__job"}});
    let created = ask(&start(), "ann", "tools/call", call, None).body;
    *hosted.is_done.lock().unwrap() = true;
    let task = get(&start(), "ann", created["result"]["taskId"].as_str().unwrap());
    assert_eq!(text_of(&task["result"]), "x".repeat(50));
}

#[test]
#[ignore = "needs redis-server; cargo xtask cluster runs it"]
fn a_task_is_found_through_any_replica() {
    let (redis, hosted, homes) = (Redis::start(&[]), Hosted::default(), [Sandbox::new(), Sandbox::new()]);
    let servers = json!({"a": {"url": hosted.start()}, "demo": demo_entry("modern")});
    let [first, second] =
        homes.each_ref().map(|home| serve(home, servers.clone(), json!({"store": redis.url()})));
    let token = ("Authorization", "Bearer ann-of-these-tests");
    let open = |gateway: &Listening| gateway.post("/mcp", &initialize(), &[token]).session.unwrap();
    let request = |gateway: &Listening, session: &str, method, params| {
        gateway.post("/mcp", &legacy(1, method, params), &[token, ("Mcp-Session-Id", session)]).body
    };
    let (creator, other) = (open(&first), open(&second));
    let created = request(&second, &creator, "tools/call", json!({"name": "demo__work", "task": {}}));
    let id = created["result"]["task"]["taskId"].as_str().unwrap();
    assert!(request(&second, &other, "tasks/result", json!({"taskId": id}))["result"]["content"].is_array());
    assert_eq!(request(&second, &creator, "tasks/list", json!({}))["result"]["tasks"][0]["taskId"], id);
    assert_eq!(get(&second, "ann", id)["result"]["status"], "completed");
    assert_eq!(get(&second, "bob", id)["error"]["code"], -32602);

    let durable = create(&first);
    assert_eq!(get(&second, "ann", &durable)["result"]["status"], "working");
    drop(first);
    *hosted.is_done.lock().unwrap() = true;
    eventually("the other replica to follow it", || {
        get(&second, "ann", &durable)["result"]["status"] == "completed"
    });
    assert_eq!(get(&second, "ann", id)["error"]["code"], -32602);
}
