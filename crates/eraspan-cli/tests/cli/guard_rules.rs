//! What a principal may use, how often, and what is written down about it.

use serde_json::{Value, json};

use crate::support::{
    Listening, Ran, Reply, Sandbox, demo_entry, eventually, initialize, legacy, modern, text_of,
};

pub fn config(principals: Value) -> Value {
    let auth = json!({"tokens": {"ann": "ann-token-of-these-tests", "bob": "bob-token-of-these-tests"}, "principals": principals});
    let servers = json!({"a": demo_entry("legacy"), "b": demo_entry("modern")});
    json!({"mcpServers": servers, "eraspan": {"auth": auth, "builtins": ["events"]}})
}

pub fn serve(sandbox: &Sandbox, principals: Value) -> Listening {
    sandbox.write("home/mcp.json", config(principals));
    Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0"]))
}

pub fn post(gateway: &Listening, who: &str, path: &str, method: &str, params: Value) -> Reply {
    gateway.post(
        path,
        &modern(1, method, params),
        &[("Authorization", &format!("Bearer {who}-token-of-these-tests"))],
    )
}

pub fn call(gateway: &Listening, who: &str, tool: &str) -> Reply {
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
    assert_eq!(text_of(&call(&gateway, "ann", "b__increment").body), "1");
}

#[test]
fn a_principal_over_its_rate_gets_429_and_can_still_cancel() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({"bob": {"rateLimit": "2/h"}}));
    let token = ("Authorization", "Bearer bob-token-of-these-tests");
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
                .send(
                    request,
                    &format!("Authorization: Bearer {who}-token-of-these-tests\r\nX-Eraspan-Restart: 1\r\n"),
                    "",
                )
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
        assert!(line.ends_with(r#" client="127.0.0.1""#), "{line}");
    }
    assert!(!gateway.log().contains("a payload") && !gateway.log().contains("bob-token-of-these-tests"));
}

#[test]
fn a_rule_grants_only_the_kinds_of_item_that_it_lists() {
    const COUNTER: &str = "demo://legacy/counter";
    let sandbox = Sandbox::new();
    let gateway = serve(
        &sandbox,
        json!({"ann": {"servers": {"a": {"resources": ["demo://legacy/*"]}, "b": true}}, "bob": {"servers": {"a": ["*"]}}}),
    );
    for path in ["/mcp", "/servers/a/mcp"] {
        let sees = |who, method, params| post(&gateway, who, path, method, params).text.contains(COUNTER);
        let reads = |who, uri| {
            post(&gateway, who, path, "resources/read", json!({"uri": uri})).body["result"].is_object()
        };
        assert_eq!(["ann", "bob"].map(|who| sees(who, "resources/list", json!({}))), [true, false], "{path}");
        assert_eq!(["ann", "bob"].map(|who| reads(who, COUNTER)), [true, false], "{path}");
        let follows = |who: &str| {
            let listen = json!({"notifications": {"resourceSubscriptions": [COUNTER]}});
            let listen = modern(1, "subscriptions/listen", listen);
            let token = format!("Bearer {who}-token-of-these-tests");
            let headers = Listening::headers_for(&listen, &[("Authorization", &token)]);
            let mut lines = gateway.open_stream(&format!("POST {path}"), &headers, &listen.to_string());
            lines.find(|line| line.contains("acknowledged")).unwrap().contains(COUNTER)
        };
        assert_eq!(["ann", "bob"].map(follows), [true, false], "{path}");
    }
    assert!(call(&gateway, "ann", "a__increment").text.contains("unknown tool"));
    assert_eq!(text_of(&call(&gateway, "ann", "b__increment").body), "1");
    post(&gateway, "bob", "/servers/a/mcp", "acme/dump", json!({}));
    eventually("the refusal", || {
        gateway.log().contains(r#"method="acme/dump" tool="-" outcome="forbidden""#)
    });
}

#[test]
fn only_a_rule_opens_the_pages_and_the_metrics_rule_opens_nothing_else() {
    let statuses = |gateway: &Listening| {
        ["GET /status", "GET /metrics"].map(|request| {
            gateway.send(request, "Authorization: Bearer bob-token-of-these-tests\r\n", "").status
        })
    };
    let sandbox = Sandbox::new();
    assert_eq!(statuses(&serve(&sandbox, Value::Null)), [403, 403]);
    let gateway = serve(&sandbox, json!({"bob": {"metrics": true}}));
    assert_eq!(statuses(&gateway), [403, 200]);
    assert_eq!(call(&gateway, "bob", "a__increment").status, 403);
    let bob = [("Authorization", "Bearer bob-token-of-these-tests")];
    assert_eq!(["/mcp", "/hook"].map(|path| gateway.post(path, &initialize(), &bob).status), [403, 403]);
}

#[test]
fn refused_tokens_are_logged_with_a_count_and_show_in_the_metrics() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({"ann": {"admin": true}, "bob": {"servers": ["b"]}}));
    let ann = ("Authorization", "Bearer ann-token-of-these-tests");
    assert!(gateway.post("/mcp", &initialize(), &[ann]).session.is_some());
    for _ in 0..16 {
        let headers = [("Authorization", "Bearer a-wrong-guess"), ("X-Forwarded-For", "forged, 192.0.2.7")];
        assert_eq!(gateway.post("/mcp", &initialize(), &headers).status, 401);
    }
    eventually("the count", || gateway.log().contains(r#"client="192.0.2.7 via 127.0.0.1" count=16"#));
    assert!(gateway.log().matches("a token was refused").count() == 5 && !gateway.log().contains("guess"));
    post(&gateway, "bob", "/servers/a/mcp", "tools/list", json!({}));
    let metrics = gateway.send("GET /metrics", &format!("{}: {}\r\n", ann.0, ann.1), "").text;
    for line in [
        "eraspan_children 2",
        "eraspan_sessions 1",
        r#"eraspan_refusals_total{reason="unauthorized"} 16"#,
        r#"eraspan_refusals_total{reason="rule"} 1"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line}: {metrics}");
    }
}

#[test]
fn a_short_token_in_the_environment_is_refused() {
    let sandbox = Sandbox::new();
    let ran = Ran::of(
        sandbox.command(&["serve", "--listen", "127.0.0.1:0", "--demo"]).env("ERASPAN_TOKEN", "short"),
        "",
    );
    assert!(ran.code == Some(2) && ran.stderr.contains("at least 16 characters"), "{ran:?}");
}

#[test]
fn a_guard_that_would_not_hold_is_refused_with_its_remedy() {
    let oauth = json!({"issuer": "http://127.0.0.1:1"});
    for (auth, words) in [
        (
            json!({"tokens": {"ann": "ann-token-of-these-tests"}, "principals": {"anne": {"servers": []}}}),
            "\"anne\" in auth.principals is not a known principal",
        ),
        (json!({"tokens": {"ann": "fifteen-letters"}}), "at least 16 characters"),
        (json!({"tokens": {"ann": ["ann-token-of-these-tests", "short"]}}), "at least 16 characters"),
        (json!({"principals": {"*": {"servers": {"a": "echo"}}}}), "must be true, a list of tools"),
        (json!({"principals": {"*": {"rateLimit": "1/s"}}}), "names no token"),
        (json!({"tokens": {"ann": "ann-token-of-these-tests"}, "scopes": {"a": {}}}), "add auth.oauth"),
        (
            json!({"tokens": {"ann": "ann-token-of-these-tests"}, "principals": {"ann": {"rateLimit": 5}}}),
            "\"600/min\"",
        ),
        (
            json!({"tokens": {"ann": "ann-token-of-these-tests"}, "principals": {"ann": {"server": []}}}),
            "did you mean \"servers\"",
        ),
        (json!({"tokens": {"oauth:ann": "ann-token-of-these-tests"}, "oauth": oauth}), "another name"),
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

#[test]
fn a_tool_that_stands_for_resources_obeys_the_rule_for_them() {
    let sandbox = Sandbox::new();
    let granted = json!({"tools": ["*"], "resources": ["demo://legacy/counter"]});
    let mut config = config(json!({"bob": {"servers": {"a": ["*"]}}, "ann": {"servers": {"a": granted}}}));
    config["mcpServers"]["a"]["exposeAsTools"] = json!(true);
    sandbox.write("home/mcp.json", config);
    let gateway = Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0"]));
    let read = json!({"name": "a__read_resource", "arguments": {"uri": "demo://legacy/counter"}});
    for (who, is_granted) in [("ann", true), ("bob", false)] {
        assert_eq!(
            call(&gateway, who, "a__list_resources").text.contains("demo://legacy/counter"),
            is_granted
        );
        let reply = post(&gateway, who, "/mcp", "tools/call", read.clone());
        assert_eq!(reply.text.contains("not found"), !is_granted, "{}", reply.text);
    }
}
