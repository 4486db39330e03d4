//! The `agents` built-in, `"context": true` and command providers.

use std::time::Duration;

use eraspan::upstream::UpstreamOptions;
use eraspan::{Change, Client, Era};
use eraspan_context::store::{SqliteStore, Store, Write};
use eraspan_context::testing::Harness;
use eraspan_context::{App, Runtime};
use serde_json::{Value, json};

use crate::scripts::{EXITED_WITH_3, Script};
use crate::store_server::{Redis, config};
use crate::support::{Listening, Sandbox, demo_entry};

const INBOX: &str = "eraspan://notices/inbox";

fn serve(sandbox: &Sandbox, config: Value) -> Listening {
    sandbox.write("mcp.json", config);
    Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0", "--config", "mcp.json"]))
}

async fn connect(gateway: &Listening, era: Era, token: &str) -> Client {
    let mut options = UpstreamOptions::url(&format!("http://{}/mcp", gateway.address)).unwrap();
    options.protocol = era.into();
    options.add_header("Authorization", &format!("Bearer {token}")).unwrap();
    Client::connect(options).await.unwrap()
}

/// What a hook of this root prints, before its call `<root>-call`.
fn hook(sandbox: &Sandbox, principal: &str, root: &str) -> String {
    let id = format!("{root}-call");
    let event = json!({"hook_event_name": "PreToolUse", "session_id": root, "tool_name": "mcp__gw__x", "tool_use_id": id});
    sandbox.run(&["hook", "--principal", principal], &event.to_string()).stdout
}

async fn call(client: &Client, root: &str, tool: &str, arguments: Value) -> Value {
    let call = client.call_tool(&format!("eraspan__{tool}"), arguments);
    let result = call.meta("claudecode/toolUseId", format!("{root}-call")).await.unwrap();
    result.structured().unwrap_or_else(|_| result.text().into())
}

#[tokio::test]
async fn one_agent_messages_another_and_no_other_principal_sees_either() {
    for era in [Era::Legacy, Era::Modern] {
        let sandbox = Sandbox::new();
        let settings = json!({"builtins": ["agents"], "auth": {"tokens": {"ann": "token-a-of-these-tests", "bob": "token-b-of-these-tests"}}});
        let gateway = serve(&sandbox, json!({"mcpServers": {}, "eraspan": settings}));
        let (ann, bob) = (
            connect(&gateway, era, "token-a-of-these-tests").await,
            connect(&gateway, era, "token-b-of-these-tests").await,
        );
        for (principal, root) in [("ann", "one"), ("ann", "two"), ("bob", "two")] {
            assert_eq!(hook(&sandbox, principal, root), "");
        }
        assert_eq!(
            call(&ann, "one", "whoami", json!({})).await["lineage"]["value"]["tree"]["roots"][0]["conversation"],
            "two"
        );
        assert_eq!(
            call(&bob, "two", "whoami", json!({})).await["lineage"]["value"]["tree"]["roots"],
            json!([])
        );
        assert_eq!(call(&bob, "one", "whoami", json!({})).await["lineage"]["reason"], "id-not-resolvable");

        let mut changes = ann.subscribe([Change::Resource(INBOX.into())]).await.unwrap();
        let sent =
            call(&ann, "one", "notify", json!({"to": {"conversation": "two"}, "text": "I own a.rs"})).await;
        let change = tokio::time::timeout(Duration::from_secs(60), changes.next()).await.unwrap();
        assert_eq!(change, Some(Change::Resource(INBOX.into())));
        let read = ann.read_resource(INBOX).meta("claudecode/toolUseId", "two-call").await.unwrap();
        assert_eq!(serde_json::from_str::<Value>(&read.text()).unwrap(), json!({"notices": [sent]}));

        assert_eq!(hook(&sandbox, "bob", "two"), "");
        assert_eq!(call(&bob, "two", "inbox", json!({})).await, json!({"notices": []}));
        let id = json!({"id": sent["id"]});
        assert!(call(&bob, "two", "acknowledge", id.clone()).await.as_str().unwrap().contains("no notice"));
        assert!(hook(&sandbox, "ann", "two").contains("I own a.rs"));
        assert_eq!(call(&ann, "two", "acknowledge", id).await["state"], "acknowledged");
    }
}

/// Before members had receipts, a notice had one state for all, so it cannot say which member was shown it.
async fn check_notices_without_receipts(store: impl Store) {
    let record = |(id, to, state)| {
        let notice = json!({"id": id, "text": id, "priority": "normal", "from": {"workspace": "/w"}, "to": to, "state": state});
        let stored = json!({"notice": notice, "createdAt": 1_700_000_000_000_000_u64, "expiresAt": 99_000_000_000_000_000_u64});
        Write::new("notices.1:", id, None, Some(&stored.to_string()))
    };
    let notices = [
        ("group-waiting", json!({"host": "claude-code"}), "pending"),
        ("group-shown", json!({"host": "claude-code"}), "attempted"),
        ("own-shown", json!({"conversation": "one"}), "attempted"),
    ];
    assert!(store.commit(notices.map(record).into()).await.unwrap());
    let harness =
        Harness::new(App::new(Runtime::new("test"), eraspan::Server::new("test", "1"))).store(store);
    for (agent, is_first) in [("one", true), ("one", false), ("two", true), ("two", false)] {
        let event = json!({"hook_event_name": "PreToolUse", "session_id": agent, "tool_name": "Read", "tool_use_id": "id"});
        let said = harness.hook(event).await.unwrap().unwrap_or_default().to_string();
        assert_eq!(
            ["group-waiting", "group-shown", "own-shown"].map(|id| said.contains(id)),
            [is_first, is_first, false]
        );
    }
}

#[tokio::test]
async fn group_notices_of_an_earlier_release_in_sqlite_reach_each_member_once() {
    let sandbox = Sandbox::new();
    check_notices_without_receipts(SqliteStore::new(sandbox.0.path().join("context.sqlite"))).await;
}

#[tokio::test]
#[ignore = "needs redis-server; cargo xtask cluster runs it"]
async fn group_notices_of_an_earlier_release_in_redis_reach_each_member_once() {
    let redis = Redis::start(&[]);
    check_notices_without_receipts(eraspan_cluster::SharedStore::open(&config(&redis.url(), "p")).records())
        .await;
}

/// The demo, with what it is sent copied to a file.
#[cfg(unix)]
fn recorded(file: &str, has_context: bool) -> Value {
    let demo = demo_entry("modern");
    let args = json!(["-c", format!("tee {file} | \"$0\" demo"), demo["command"]]);
    json!({"command": "sh", "args": args, "context": has_context})
}

#[cfg(unix)]
fn shell(line: &str) -> Value {
    json!({"command": "sh", "args": ["-c", line]})
}

#[cfg(unix)]
#[test]
fn only_a_server_that_asks_gets_context_and_never_the_clients_own() {
    use crate::support::modern;

    let sandbox = Sandbox::new();
    let providers = json!({"b": shell("printf b >> order; echo 2"), "a": shell("printf a >> order; cat")});
    let servers = json!({"wants": recorded("wants", true), "plain": recorded("plain", false)});
    let gateway = serve(&sandbox, json!({"mcpServers": servers, "eraspan": {"providers": providers}}));
    let read = |name: &str| std::fs::read_to_string(sandbox.0.path().join(name)).unwrap_or_default();
    let contexts = |server: &str| {
        let mut list = modern(1, "tools/list", json!({}));
        list["params"]["_meta"]["eraspan/context"] = "forged".into();
        assert!(
            gateway.post(&format!("/servers/{server}/mcp"), &list, &[]).body["result"]["tools"].is_array()
        );
        for (path, name) in
            [("/mcp".into(), format!("{server}__echo")), (format!("/servers/{server}/mcp"), "echo".into())]
        {
            let mut call = modern(1, "tools/call", json!({"name": name, "arguments": {"text": "hi"}}));
            call["params"]["_meta"]["eraspan/context"] = "forged".into();
            assert_eq!(gateway.post(&path, &call, &[]).body["result"]["content"][0]["text"], "hi");
        }
        // tee may write its file after its stdout.
        let calls = std::iter::repeat_with(|| read(server))
            .take(1_000_000)
            .find(|sent| sent.matches("\"hi\"").count() == 2);
        let sent: Vec<Value> =
            calls.unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        sent.iter()
            .filter_map(|message| message["params"]["_meta"].get("eraspan/context").cloned())
            .collect::<Vec<_>>()
    };
    assert!(contexts("plain").is_empty() && !sandbox.0.path().join("home/state/gateway").exists());
    let given = contexts("wants");
    assert_eq!((given.len(), read("order")), (2, "abab".into()));
    let (context, view) = (&given[1], &given[1]["providers"]["a"]);
    for axis in ["host", "session", "workspace", "lineage", "plugin"] {
        assert!(context[axis].is_object() && context[axis] == view[axis], "{context}");
    }
    assert_eq!([&context["providers"]["b"], &view["process"]["hits"]], [2, 2]);
}

#[test]
fn a_provider_that_fails_is_named_with_the_reason() {
    let sandbox = Sandbox::new();
    let script = |sh, cmd| Script { sh, cmd }.entry(&sandbox);
    sandbox.write("large", "y\n".repeat(1 << 20));
    let mut slow = script("sleep 60", r#""$0" demo --listen 127.0.0.1:0"#);
    slow["timeout"] = "50ms".into();
    for (provider, why) in [
        (
            script("echo sorry >&2; exit 3", ">&2 echo sorry\nexit 3"),
            &*format!("{EXITED_WITH_3}; its last words on stderr: sorry"),
        ),
        (script("echo prose", "echo prose"), "not one JSON value"),
        (script("yes", "type large"), "more than 1 MiB"),
        (slow, "within its \"timeout\" (50ms)"),
        (json!({"command": "./absent"}), "failed: could not start"),
    ] {
        sandbox.write(
            "mcp.json",
            json!({"mcpServers": {}, "eraspan": {"builtins": ["agents"], "providers": {"mine": provider}}}),
        );
        let ran = sandbox.run(&["call", "eraspan__whoami", "--config", "mcp.json"], "");
        assert!(
            ran.code == Some(1) && ran.stderr.contains("provider \"mine\"") && ran.stderr.contains(why),
            "{ran:?}"
        );
    }
}

#[test]
fn the_command_line_is_no_host() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "mcp.json",
        json!({"mcpServers": {"a": demo_entry("modern")}, "eraspan": {"builtins": ["agents"]}}),
    );
    let ran = sandbox.run(&["call", "eraspan__whoami", "--config", "mcp.json"], "");
    let identity: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!([&identity["host"]["reason"], &identity["lineage"]["reason"]], ["unsupported-surface"; 2]);
}
