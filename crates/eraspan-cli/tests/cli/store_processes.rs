//! Each client's own processes, among replicas that share a real Valkey or Redis.

use serde_json::{Value, json};

use crate::store_server::{KEY, Redis};
use crate::support::{
    Listening, Reply, Sandbox, demo_entry, eventually, initialize, legacy, modern, text_of,
};

/// The key of the client `one`. If it changes, the replicas of a rolling upgrade give that client two processes.
const RECORD_OF_ONE: &str = "eraspan:v1:clients.1/lA3-eo_TK0TcQDSuMCRKWOzg5gHKeCvMkAsLO9TZbdE";

/// Asks for roots after its handshake, and answers each call with the root that it got.
const WANTS_ROOTS: &str = r#"
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([^,}]*\).*/\1/p')
  reply() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$1}"; }
  case $line in
    *'"initialize"'*) reply '"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *notifications/initialized*|*roots/list_changed*) echo '{"jsonrpc":"2.0","id":"r","method":"roots/list"}' ;;
    *'"id":"r"'*) root=$(echo "$line" | sed -n 's/.*"uri":"\([^"]*\)".*/\1/p') ;;
    *tools/list*) reply '"result":{"tools":[{"name":"root","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) reply "\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"$root\"}]}" ;;
    *'"id"'*) reply '"error":{"code":-32601,"message":"unknown"}' ;;
  esac
done"#;

/// The fields are in the order in which they end.
struct Cluster {
    replicas: Vec<Listening>,
    homes: [Sandbox; 3],
    redis: Redis,
}

impl Cluster {
    fn start(config: Value) -> Cluster {
        let homes = [(); 3].map(|()| Sandbox::new());
        let mut cluster = Cluster { replicas: Vec::new(), homes, redis: Redis::start(&[]) };
        cluster.configure(config);
        for home in &cluster.homes {
            let mut command = home.command(&["serve", "--listen", "127.0.0.1:0"]);
            let replica = Listening::start(command.env("ERASPAN_KEY", KEY));
            eventually("a replica", || replica.send("GET /readyz", "", "").status == 200);
            cluster.replicas.push(replica);
        }
        cluster
    }

    fn configure(&self, mut config: Value) {
        config["eraspan"]["store"] = self.redis.url().into();
        self.homes.iter().for_each(|home| home.write("home/mcp.json", &config));
    }

    fn open_session(&self, place: usize) -> Client {
        let id = self.replicas[place].post("/mcp", &initialize(), &[]).session.unwrap();
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        assert_eq!(self.replicas[place].post("/mcp", &initialized, &[("Mcp-Session-Id", &id)]).status, 202);
        Client::Session(id)
    }

    fn increment(&self, client: &Client, place: usize) -> Reply {
        let params = json!({"name": "demo__increment"});
        let (message, header) = match client {
            Client::Session(id) => (legacy(1, "tools/call", params), ("Mcp-Session-Id", id.as_str())),
            Client::Named(name) => (modern(1, "tools/call", params), ("Eraspan-Client", *name)),
        };
        self.replicas[place].post("/mcp", &message, &[header])
    }

    /// Increments the client's counter once on each of these replicas.
    fn counts<const N: usize>(&self, client: &Client, places: [usize; N]) -> [String; N] {
        places.map(|place| text_of(&self.increment(client, place).body).to_owned())
    }
}

enum Client {
    Session(String),
    Named(&'static str),
}

#[test]
#[ignore = "needs redis-server; cargo xtask cluster runs it"]
fn each_client_has_one_process_and_gets_a_new_one_when_its_replica_dies() {
    let mut cluster = Cluster::start(json!({"mcpServers": {"demo": demo_entry("legacy")}}));
    let (session, named, other) = (cluster.open_session(0), Client::Named("one"), Client::Named("other"));
    assert_eq!(cluster.counts(&session, [1, 2, 0]), ["1", "2", "3"]);
    assert_eq!(cluster.counts(&named, [0, 1, 2]), ["1", "2", "3"]);
    assert_eq!(cluster.counts(&other, [1, 2, 0]), ["1", "2", "3"]);
    let keys = cluster.redis.ask("KEYS eraspan:v1:clients.1*");
    assert!(keys.len() == 2 && keys.contains(&RECORD_OF_ONE.into()), "{keys:?}");
    keys.iter().for_each(|key| assert_ne!(cluster.redis.ask(&format!("PTTL {key}")), ["-1"], "{key}"));

    drop(cluster.replicas.remove(0));
    eventually("the store to notice", || cluster.redis.ask("PUBSUB CHANNELS").len() == 3);
    assert_eq!(cluster.counts(&session, [0, 1]), ["1", "2"]);
    assert_eq!(cluster.counts(&named, [1, 0]), ["1", "2"]);
    assert_eq!(cluster.counts(&other, [1, 0]), ["4", "5"]);
}

#[test]
#[ignore = "needs redis-server; cargo xtask cluster runs it"]
fn a_client_whose_process_was_given_up_is_told_on_any_replica() {
    let config = json!({"mcpServers": {"demo": demo_entry("legacy")}, "eraspan": {"maxChildren": 1}});
    let cluster = Cluster::start(config);
    let (session, named) = (cluster.open_session(0), Client::Named("one"));
    assert_eq!(cluster.counts(&session, [1]), ["1"]);
    assert_eq!(cluster.counts(&named, [0]), ["1"]);
    assert_eq!([2, 1, 0].map(|place| cluster.increment(&session, place).status), [404; 3]);

    assert_eq!(cluster.counts(&Client::Named("other"), [0]), ["1"]);
    let told = cluster.increment(&named, 1).text;
    assert!(told.contains("stopped while the client was idle"), "{told}");
    assert_eq!(cluster.counts(&named, [2]), ["1"]);
}

#[test]
#[ignore = "needs redis-server; cargo xtask cluster runs it"]
fn nothing_is_relayed_until_a_reload_adds_a_server_that_isolates() {
    let mut shared = demo_entry("legacy");
    shared["isolation"] = "shared".into();
    let cluster = Cluster::start(json!({"mcpServers": {"demo": demo_entry("modern"), "shared": shared}}));
    let clients = [cluster.open_session(0), Client::Named("one")];
    assert_eq!(cluster.counts(&clients[0], [0, 1, 2]), ["1", "1", "1"]);
    assert_eq!(cluster.counts(&clients[1], [0, 1, 2]), ["2", "2", "2"]);
    assert_eq!(cluster.redis.ask("KEYS *clients*"), [""; 0]);

    cluster.configure(json!({"mcpServers": {"demo": demo_entry("legacy")}}));
    let list = modern(1, "tools/list", json!({}));
    for replica in &cluster.replicas {
        eventually("the reload", || replica.post("/servers/shared/mcp", &list, &[]).status == 404);
    }
    for client in &clients {
        assert_eq!(cluster.counts(client, [2, 1, 0]), ["1", "2", "3"]);
    }
}

#[test]
#[ignore = "needs redis-server; cargo xtask cluster runs it"]
fn the_round_that_asks_for_roots_ends_on_any_replica() {
    let cluster =
        Cluster::start(json!({"mcpServers": {"files": {"command": "sh", "args": ["-c", WANTS_ROOTS]}}}));
    for headers in [&[][..], &[("Eraspan-Client", "one")]] {
        for (first, second, root) in [(0, 1, "file:///a"), (0, 2, "file:///b"), (1, 0, "file:///a")] {
            let mut call = modern(1, "tools/call", json!({"name": "files__root"}));
            call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"roots": {}});
            let asked = cluster.replicas[first].post("/mcp", &call, headers).body;
            let key = asked["result"]["inputRequests"].as_object().and_then(|all| all.keys().next());
            let key = key.unwrap_or_else(|| panic!("no question in {asked}"));
            call["params"]["inputResponses"] = json!({key: {"roots": [{"uri": root}]}});
            call["params"]["requestState"] = asked["result"]["requestState"].clone();
            assert_eq!(text_of(&cluster.replicas[second].post("/mcp", &call, headers).body), root);
        }
    }
}
