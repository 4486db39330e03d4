//! Tool search with a config file: its rules, its audit lines, context, and the command.

use serde_json::{Value, json};

use crate::guard_rules::{config, post};
use crate::support::{Listening, Sandbox, demo_entry, eventually, modern, text_of};

fn write(sandbox: &Sandbox, principals: Value) {
    let mut config = config(principals);
    config["eraspan"]["search"] = true.into();
    config["mcpServers"]["a"]["alwaysList"] = json!(["a__echo", "incr*", "ehco"]);
    config["mcpServers"]["b"]["excludeTools"] = json!(["work"]);
    config["mcpServers"]["b"]["confirmTools"] = json!(["increment"]);
    sandbox.write("home/mcp.json", config);
}

fn serve(sandbox: &Sandbox, principals: Value) -> Listening {
    write(sandbox, principals);
    Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0"]))
}

fn own(gateway: &Listening, who: &str, tool: &str, arguments: Value) -> Value {
    post(
        gateway,
        who,
        "/mcp",
        "tools/call",
        json!({"name": format!("eraspan__{tool}"), "arguments": arguments}),
    )
    .body
}

fn matches(gateway: &Listening, who: &str, query: &str) -> Value {
    own(gateway, who, "search", json!({"query": query}))["result"]["_meta"]["eraspan/matches"].take()
}

#[test]
fn a_principal_has_the_four_tools_and_learns_of_nothing_that_it_may_not_use() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({"bob": {"servers": {"a": ["echo", "work"]}}}));
    let listed = post(&gateway, "bob", "/mcp", "tools/list", json!({})).body["result"]["tools"].take();
    let names: Vec<&Value> = listed.as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(
        names,
        ["eraspan__search", "eraspan__describe", "eraspan__call", "eraspan__call_read_only", "a__echo"]
    );
    assert!(listed[0]["description"].as_str().unwrap().ends_with("Servers: a."));
    eventually("a warning", || gateway.log().contains("matches none of its tools with item 3"));

    assert_eq!(matches(&gateway, "ann", "increment"), json!(["a__increment", "b__increment"]));
    assert_eq!(matches(&gateway, "ann", "work"), json!(["a__work"]));
    assert_eq!(matches(&gateway, "bob", "increment events"), json!([]));
    for (forbidden, absent) in [("a__increment", "a__decrement"), ("b__increment", "b__decrement")] {
        for (tool, key) in [("call", "name"), ("call_read_only", "name"), ("describe", "names")] {
            let said = |name| own(&gateway, "bob", tool, json!({key: name})).to_string().replace(name, "it");
            assert!(
                said(forbidden) == said(absent) && !said(absent).contains("increment"),
                "{}",
                said(forbidden)
            );
        }
    }
    let elsewhere = own(&gateway, "bob", "search", json!({"query": "echo", "server": "b"}));
    assert!(text_of(&elsewhere).ends_with("one of these: a."), "{elsewhere}");

    write(&sandbox, json!({"bob": {"servers": {"a": ["increment"]}}}));
    eventually("the new rule", || matches(&gateway, "bob", "increment echo") == json!(["a__increment"]));
}

#[test]
fn a_call_meets_the_real_tools_policy_and_is_audited_and_counted_as_that_tool() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({"ann": {"admin": true}, "bob": {"servers": ["b"]}}));
    let call = |who, name| own(&gateway, who, "call", json!({"name": name, "arguments": {}}));
    assert_eq!(call("ann", "b__increment")["result"]["resultType"], "input_required");
    assert!(text_of(&call("ann", "b__work")).starts_with("There is no tool"));
    assert_eq!(text_of(&call("ann", "a__increment")), "1");
    call("bob", "a__increment");
    matches(&gateway, "ann", "a private query");
    eventually("the search's line", || gateway.log().contains("tool=\"eraspan__search\" outcome=\"ok\""));
    let log = gateway.log();
    assert!(log.contains("server=\"a\" method=\"tools/call\" tool=\"increment\" outcome=\"ok\""), "{log}");
    assert!(log.contains("tool=\"a__increment\" outcome=\"unknown\""), "{log}");
    assert!(!log.contains("eraspan__call") && !log.contains("private query"), "{log}");
    let metrics = gateway.send("GET /metrics", "Authorization: Bearer ann-token-of-these-tests\r\n", "").text;
    assert!(metrics.contains("{server=\"a\",method=\"tools/call\",outcome=\"ok\"} 1"), "{metrics}");
}

#[test]
fn a_name_that_is_given_twice_runs_nothing() {
    let call = modern(
        1,
        "tools/call",
        json!({"name": "eraspan__call", "arguments": {"name": "modern__echo", "twin": "modern__increment"}}),
    );
    let ran =
        Sandbox::new().run(&["stdio", "--demo", "--search"], &format!("{call}\n").replace("twin", "name"));
    assert!(text_of(&ran.response(1)).contains("given twice"), "{ran:?}");
}

#[test]
fn a_hook_that_saw_the_wrapping_call_places_the_real_one() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "home/mcp.json",
        json!({"mcpServers": {}, "eraspan": {"builtins": ["agents"], "search": true}}),
    );
    let arguments = json!({"name": "eraspan__whoami", "arguments": {}});
    let hook = json!({
        "hook_event_name": "preToolUse", "conversation_id": "the-agent", "cursor_version": "2",
        "tool_name": "MCP:eraspan__call", "tool_input": arguments, "tool_use_id": "call-1",
    });
    sandbox.run(&["hook", "--host", "cursor"], &hook.to_string());
    let call = modern(1, "tools/call", json!({"name": "eraspan__call", "arguments": arguments}));
    let ran = sandbox.run(&["stdio"], &format!("{call}\n"));
    assert!(text_of(&ran.response(1)).contains("the-agent"), "{ran:?}");
}

#[test]
fn the_command_searches_and_the_others_still_see_every_tool() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "home/mcp.json",
        json!({"mcpServers": {"a": demo_entry("legacy")}, "eraspan": {"search": true}}),
    );
    for (line, code, expected) in [
        ("search add to the counter", 0, "a__increment() - Adds one to the counter resource."),
        ("search echo --server modern --json --demo", 0, "\"eraspan/matches\""),
        ("search quantum", 1, "No tool matches."),
        ("search echo --server b", 2, "There is no server \"b\""),
        ("list", 0, "a__greet"),
        ("list --search", 0, "eraspan__call_read_only"),
        ("call a__echo text=hello", 0, "hello"),
        ("call eraspan__describe names=a__echo", 0, "What to return."),
    ] {
        let ran = sandbox.run(&line.split(' ').collect::<Vec<_>>(), "");
        assert!(
            ran.code == Some(code) && (ran.stdout.clone() + &ran.stderr).contains(expected),
            "{line}: {ran:?}"
        );
    }
}

#[test]
fn a_wrong_setting_is_refused_and_a_model_that_cannot_be_used_leaves_the_words() {
    let sandbox = Sandbox::new();
    sandbox.write("home/empty/README", "");
    for (search, code, expected) in [
        (json!("yes"), 2, "must be true, false or an object"),
        (json!({"modle": "a/b"}), 2, "did you mean \"model\"?"),
        (json!({"model": "./absent"}), 2, "is neither a folder nor a name"),
        (json!({"model": "a/../b"}), 2, "is neither a folder nor a name"),
        (
            json!({"model": "./empty"}),
            0,
            if cfg!(feature = "semantic") { "config.json" } else { "--features semantic" },
        ),
    ] {
        sandbox.write(
            "home/mcp.json",
            json!({"mcpServers": {"a": demo_entry("modern")}, "eraspan": {"search": search}}),
        );
        let ran = sandbox.run(&["search", "echo"], "");
        assert!(ran.code == Some(code) && ran.stderr.contains(expected), "{search}: {ran:?}");
        assert_eq!(
            ran.stdout.starts_with("a__echo(") && ran.stdout.contains("by words alone"),
            code == 0,
            "{ran:?}"
        );
    }
}

#[test]
fn a_server_is_known_by_its_prefix_and_can_be_searched_alone() {
    let sandbox = Sandbox::new();
    let mut servers = json!({"site-work": demo_entry("modern"), "site-home": demo_entry("modern")});
    servers["site-work"]["prefix"] = "job".into();
    servers["site-home"]["prefix"] = "own".into();
    sandbox.write("home/mcp.json", json!({"mcpServers": servers}));
    let best = |flags: &[&str], query: &str| {
        let search =
            modern(1, "tools/call", json!({"name": "eraspan__search", "arguments": {"query": query}}));
        let mut command = sandbox.command(&["stdio", "--search"]);
        let ran = crate::support::Ran::of(command.args(flags), &format!("{search}\n"));
        ran.response(1)["result"]["_meta"]["eraspan/matches"][0].clone()
    };
    assert_eq!(best(&[], "own__echo"), "own__echo");
    assert_eq!(best(&[], "echo of own"), "own__echo");
    assert_eq!(best(&["--server", "site-home"], "echo"), "echo");
}
