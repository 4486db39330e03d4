//! What a principal may use, how often, and what is written down about it.

use serde_json::{Value, json};

use crate::support::{
    Listening, Reply, Sandbox, demo_entry, eventually, initialize, legacy, modern, text_of,
};

fn config(principals: Value) -> Value {
    let auth = json!({"tokens": {"ann": "ann-token", "bob": "bob-token"}, "principals": principals});
    let servers = json!({"a": demo_entry("legacy"), "b": demo_entry("modern")});
    json!({"mcpServers": servers, "eraspan": {"auth": auth, "builtins": ["events"]}})
}

fn serve(sandbox: &Sandbox, principals: Value) -> Listening {
    sandbox.write("home/mcp.json", config(principals));
    Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0"]))
}

fn post(gateway: &Listening, who: &str, path: &str, method: &str, params: Value) -> Reply {
    gateway.post(path, &modern(1, method, params), &[("Authorization", &format!("Bearer {who}-token"))])
}

fn call(gateway: &Listening, who: &str, tool: &str) -> Reply {
    post(gateway, who, "/mcp", "tools/call", json!({"name": tool}))
}

#[test]
fn what_a_principal_may_not_use_looks_absent_on_every_endpoint() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({"*": {"servers": {"a": ["ech?"]}}, "ann": {"servers": ["*"]}}));
    let bob = |path, method, params| post(&gateway, "bob", path, method, params);
    for (path, prefix) in [("/mcp", "a__"), ("/servers/a/mcp", "")] {
        let listed = bob(path, "tools/list", json!({})).body["result"].take();
        assert_eq!(
            (listed["tools"].as_array().unwrap().len(), &listed["cacheScope"]),
            (1, &json!("private"))
        );
        let error = |tool: &str| {
            bob(path, "tools/call", json!({"name": format!("{prefix}{tool}")})).text.replace(tool, "it")
        };
        assert!(error("increment") == error("nonsense") && error("increment").contains("unknown tool"));
    }
    assert!(call(&gateway, "bob", "b__increment").text.contains("unknown tool"));
    let [forbidden, absent] =
        ["/servers/b/mcp", "/servers/c/mcp"].map(|path| bob(path, "tools/list", json!({})));
    assert_eq!((forbidden.status, forbidden.text), (404, absent.text));
    assert!(!bob("/mcp", "resources/list", json!({})).text.contains("demo://modern"));
    assert!(
        bob("/mcp", "resources/read", json!({"uri": "demo://modern/counter"})).text.contains("not found")
    );
    assert!(
        bob("/mcp", "resources/read", json!({"uri": "demo://legacy/counter"})).body["result"].is_object()
    );
    assert_eq!(text_of(&call(&gateway, "ann", "b__increment").body), "1");
}

#[test]
fn a_principal_over_its_rate_gets_429_and_can_still_cancel() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({"bob": {"rateLimit": "2/h"}}));
    let token = ("Authorization", "Bearer bob-token");
    let session = gateway.post("/mcp", &initialize(), &[token]).session.unwrap();
    assert_eq!(call(&gateway, "bob", "a__increment").status, 200);
    let in_session = |message: &Value| gateway.post("/mcp", message, &[token, ("Mcp-Session-Id", &session)]);
    for refused in [call(&gateway, "bob", "a__increment"), in_session(&legacy(1, "tools/list", json!({})))] {
        assert_eq!((refused.status, &refused.body["id"]), (429, &json!(1)));
        assert!((1..=1_800).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    }
    let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    assert_eq!(in_session(&cancel).status, 202);
    assert!((0..5).all(|_| call(&gateway, "ann", "a__increment").status == 200));
}

#[test]
fn the_pages_are_for_admins_and_events_for_their_owners() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({"ann": {"admin": true}, "bob": {"servers": ["a", "eraspan"]}}));
    assert!(["ann", "bob"].iter().all(|who| call(&gateway, who, "a__increment").status == 200));
    for (request, allowed) in
        [("GET /", 200), ("GET /status", 200), ("GET /metrics", 200), ("POST /servers/a/restart", 202)]
    {
        let status = |who| {
            gateway
                .send(request, &format!("Authorization: Bearer {who}-token\r\nX-Eraspan-Restart: 1\r\n"), "")
                .status
        };
        assert_eq!([status("nobody"), status("bob"), status("ann")], [401, 403, allowed], "{request}");
    }
    let restarts = |who| {
        let events =
            call(&gateway, who, "eraspan__events_tail").body["result"]["structuredContent"]["events"].take();
        let events = events.as_array().unwrap().clone();
        assert!(who == "ann" || events.iter().all(|event| event["server"] == "a"), "{events:?}");
        let restarts =
            events.into_iter().filter(|event| event["message"].to_string().contains("restarted on request"));
        restarts.map(|event| event["principal"].clone()).collect::<Vec<_>>()
    };
    for who in ["ann", "bob"] {
        eventually("the restart", || !restarts(who).is_empty());
        assert_eq!(restarts(who), [who]);
    }
}

#[test]
fn each_call_has_an_audit_line_with_no_arguments() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({"bob": {"servers": {"a": ["echo"]}, "rateLimit": "3/h"}}));
    for name in ["a__echo", "a__increment", "a__\"no\" principal=\"ann", "a__echo"] {
        post(
            &gateway,
            "bob",
            "/mcp",
            "tools/call",
            json!({"name": name, "arguments": {"text": "a payload"}}),
        );
    }
    post(&gateway, "bob", "/servers/b/mcp", "tools/call", json!({"name": "echo"}));
    let lines = || {
        gateway
            .log()
            .lines()
            .filter_map(|line| Some(line.split_once("audit ")?.1.to_owned()))
            .collect::<Vec<_>>()
    };
    eventually("the audit lines", || lines().len() == 5);
    let expected = [
        r#"server="a" method="tools/call" tool="echo" outcome="ok""#,
        r#"server="a" method="tools/call" tool="a__increment" outcome="forbidden""#,
        r#"server="-" method="tools/call" tool="a__\"no\" principal=\"ann" outcome="unknown""#,
        r#"server="-" method="tools/call" tool="a__echo" outcome="rate_limited""#,
        r#"server="b" method="-" tool="-" outcome="forbidden""#,
    ];
    for (line, expected) in lines().iter().zip(expected) {
        assert!(line.starts_with(&format!("principal=\"bob\" {expected} duration_ms=")), "{line}");
    }
    assert!(!gateway.log().contains("a payload") && !gateway.log().contains("bob-token"));
}

#[test]
fn a_reload_revokes_a_token_and_never_opens_the_gateway() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({}));
    assert_eq!(text_of(&call(&gateway, "ann", "a__increment").body), "1");
    let mut changed = config(json!({}));
    changed["eraspan"]["auth"]["tokens"] = json!({"ann": "next-token"});
    sandbox.write("home/mcp.json", &changed);
    eventually("the reload", || call(&gateway, "bob", "a__nonsense").status == 401);
    assert_eq!(text_of(&call(&gateway, "next", "a__increment").body), "2");
    changed["eraspan"]["auth"] = Value::Null;
    sandbox.write("home/mcp.json", &changed);
    eventually("the reload", || call(&gateway, "next", "a__nonsense").status == 401);
    assert_eq!(gateway.post("/mcp", &initialize(), &[]).status, 401);
}

#[test]
fn a_token_is_revoked_even_if_what_is_left_keeps_the_file_from_being_reloaded() {
    let sandbox = Sandbox::new();
    let principals = json!({"bob": {"servers": ["a"]}});
    let gateway = serve(&sandbox, principals.clone());
    assert_eq!(call(&gateway, "bob", "a__increment").status, 200);
    let mut changed = config(principals);
    changed["eraspan"]["auth"]["tokens"] = json!({"ann": "ann-token", "bobby": "new-token"});
    sandbox.write("home/mcp.json", &changed);
    eventually("the revocation", || call(&gateway, "bob", "a__nonsense").status == 401);
    assert_eq!(["ann", "new"].map(|who| call(&gateway, who, "a__increment").status), [200, 401]);
    changed["eraspan"]["auth"] = json!({"tokens": {}});
    sandbox.write("home/mcp.json", &changed);
    eventually("the last revocation", || call(&gateway, "ann", "a__nonsense").status == 401);
}

#[test]
fn a_revoked_tokens_streams_end_and_the_others_go_on() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({}));
    let [bobs, mut anns] = ["bob", "ann"].map(|who| {
        let token = format!("Bearer {who}-token");
        let listen = json!({"notifications": {"resourceSubscriptions": ["demo://legacy/counter"]}});
        let listen = modern(1, "subscriptions/listen", listen);
        let headers = Listening::headers_for(&listen, &[("Authorization", &token)]);
        gateway.open_stream("POST /mcp", &headers, &listen.to_string())
    });
    let channel = gateway.open_stream("GET /sse", "Authorization: Bearer bob-token\r\n", "");
    let mut changed = config(json!({}));
    changed["eraspan"]["auth"]["tokens"]["bob"] = "next-token".into();
    sandbox.write("home/mcp.json", &changed);
    assert!(bobs.count() > 0 && channel.count() > 0);
    assert_eq!(call(&gateway, "ann", "a__increment").status, 200);
    assert!(anns.any(|line| line.contains("resources/updated")));
}

#[test]
fn a_guard_that_would_not_hold_is_refused_with_its_remedy() {
    let oauth = json!({"issuer": "http://127.0.0.1:1"});
    for (auth, words) in [
        (
            json!({"tokens": {"ann": "t"}, "principals": {"anne": {"servers": []}}}),
            "\"anne\" in auth.principals is nobody",
        ),
        (json!({"principals": {"*": {"rateLimit": "1/s"}}}), "names no token"),
        (json!({"tokens": {"ann": "t"}, "scopes": {"a": {}}}), "add auth.oauth"),
        (json!({"tokens": {"ann": "t"}, "principals": {"ann": {"rateLimit": 5}}}), "\"600/min\""),
        (json!({"tokens": {"ann": "t"}, "principals": {"ann": {"server": []}}}), "did you mean \"servers\""),
        (json!({"tokens": {"oauth:ann": "t"}, "oauth": oauth}), "another name"),
        (json!({"oauth": oauth, "scopes": {"two words": {}}}), "one scope"),
        (json!({"oauth": {"issuer": "http://issuer.example"}}), "https"),
        (json!({"oauth": {}}), "needs \"issuer\""),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(
            "home/mcp.json",
            json!({"mcpServers": {"a": demo_entry("legacy")}, "eraspan": {"auth": auth}}),
        );
        let ran = sandbox.run(&["serve", "--listen", "127.0.0.1:0"], "");
        assert!(ran.code == Some(2) && ran.stderr.contains(words), "{words}: {ran:?}");
    }
}
