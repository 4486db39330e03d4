use std::io::{BufRead, BufReader, Write};

use super::*;
use crate::support::{Listening, demo_entry, initialize, legacy, modern, text_of};

fn call(tool: &str) -> Value {
    modern(1, "tools/call", json!({"name": tool}))
}

#[test]
fn a_command_names_the_login_that_it_needs_and_works_after_it_until_the_logout() {
    let user = User::new();
    assert_ends(&user.run(&["call", "docs__read"]), 3, "it needs a login; run `eraspan login docs`");
    assert_ends(&user.run(&["status", "--json"]), 3, r#""login""#);
    assert!(user.opened().is_empty());
    user.log_in();
    let (asked, traded) = (user.hosted.hits("/authorize").remove(0), user.hosted.hits("/token").remove(0));
    assert_eq!([&asked.parameters["resource"], &traded.parameters["resource"]], [&user.hosted.origin; 2]);
    assert_eq!([&asked.parameters["code_challenge_method"], &asked.parameters["scope"]], ["S256", "read"]);

    user.hosted.state().hits.clear();
    assert_ends(&user.run(&["call", "read", "--url", &user.hosted.url()]), 0, "done");
    assert!(user.hosted.state().hits.iter().all(|hit| hit.path == "/mcp" && hit.authorization.is_some()));
    // It gets in, and finds the rules that the mock breaks.
    assert_ends(&user.run(&["check"]), 1, "discover");

    assert_ends(&user.run(&["logout", &user.hosted.url()]), 0, "Logged out");
    assert!(user.hosted.state().access.is_empty(), "nothing was revoked");
    assert_ends(&user.run(&["logout", "docs"]), 0, "No login");
    assert_ends(&user.run(&["list"]), 3, "eraspan login docs");
    let entry = json!({"url": user.hosted.url()});
    user.sandbox.write("home/mcp.json", json!({"mcpServers": {"docs": entry, "wiki": entry}}));
    assert_ends(&user.run(&["list"]), 3, "eraspan login wiki");
}

#[test]
fn with_no_browser_the_redirect_is_pasted() {
    let user = User::new();
    let mut login = user.command(&["login", "docs"]).env("BROWSER", "false").spawn().unwrap();
    let mut said = BufReader::new(login.stderr.take().unwrap()).lines().map_while(Result::ok);
    let url = said.find(|line| line.contains("/authorize")).unwrap();
    writeln!(login.stdin.take().unwrap(), "what?\n{url}\n {}\r", consent(url.trim())).unwrap();
    assert_eq!(said.filter(|line| line.contains("That is not it")).count(), 2);
    assert!(login.wait().unwrap().success());
    assert_ends(&user.run(&["call", "docs__read"]), 0, "done");
}

#[test]
fn a_login_that_cannot_be_says_why() {
    let user = User::new();
    let servers = json!({"child": demo_entry("modern"), "off": {"url": user.hosted.url(), "oauth": false}});
    user.sandbox.write("other.json", json!({"mcpServers": servers}));
    for (name, words) in [("dcos", "it has child, off"), ("child", "no login"), ("off", "no login")] {
        assert_ends(&user.run(&["login", name, "--config", "other.json"]), 2, words);
    }
    assert_ends(&user.run(&["list", "--url", &user.hosted.url(), "--header", "Authorization: x"]), 3, "401");
    assert!(user.hosted.hits("/resource").is_empty());
    user.configure(json!({"loginTimeout": "100ms"}));
    assert_ends(&user.run(&["login", "docs"]), 3, "nobody finished the login");
}

#[test]
fn a_bridge_logs_in_and_steps_up_by_itself_on_either_transport() {
    for path in ["mcp", "sse"] {
        let user = User::new();
        let input = format!("{}\n{}\n", initialize(), legacy(1, "tools/call", json!({"name": "write"})));
        let url = format!("{}/{path}", user.hosted.origin);
        let ran = user.agreeing(|| Ran::of(&mut user.command(&[&url]), &input));
        assert_eq!(text_of(&ran.response(1)), "done");
        let scopes: Vec<_> =
            user.hosted.hits("/authorize").iter().map(|hit| hit.parameters["scope"].clone()).collect();
        assert_eq!(scopes, ["read", "read write"]);
        assert_eq!(user.hosted.state().ran, ["write"]);
    }
}

#[test]
fn bridges_that_start_together_open_one_tab() {
    let user = User::new();
    let bridge = || Ran::of(&mut user.command(&[&user.hosted.url()]), &format!("{}\n", call("read")));
    std::thread::scope(|scope| {
        let bridges = [(); 3].map(|()| scope.spawn(bridge));
        wait_for("discovery", || (user.hosted.hits("/resource").len() >= 3).then_some(()));
        get(&consent(&wait_for("the browser", || user.opened().pop())));
        for bridge in bridges {
            assert_eq!(text_of(&bridge.join().unwrap().response(1)), "done");
        }
    });
    assert_eq!(user.opened().len(), 1);
}

#[test]
fn a_gateway_shows_the_login_that_it_needs_and_takes_it_up_with_no_restart() {
    let user = User::new();
    let servers = json!({"docs": {"url": user.hosted.url()}, "demo": demo_entry("modern")});
    user.sandbox.write("my team.json", json!({"mcpServers": servers}));
    let gateway = Listening::start(&mut user.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--config",
        "my team.json",
    ]));
    let await_state = |state: &str| {
        wait_for(state, || {
            let response = get(&format!("http://{}/status", gateway.address));
            let status: Value = serde_json::from_str(response.split_once("\r\n\r\n")?.1).ok()?;
            status["servers"]
                .as_array()?
                .iter()
                .find(|one| one["name"] == "docs" && one["state"] == state)
                .cloned()
        })
    };
    let post = |message: Value| gateway.post("/mcp", &message, &[]).body;
    let log_in =
        || assert_ends(&user.agreeing(|| user.run(&["login", "docs", "--config", "my team.json"])), 0, "");
    let file = user.path("my team.json");
    let command = if cfg!(windows) {
        format!("eraspan login docs --config \"{}\"", file.display())
    } else {
        format!("eraspan login docs --config '{}'", file.canonicalize().unwrap().display())
    };
    let in_json = json!(command).to_string();
    let in_json = &in_json[1..in_json.len() - 1];

    assert_eq!(await_state("login")["login"], command);
    assert!(post(call("docs__read")).to_string().contains(in_json));
    assert_eq!(
        text_of(&post(modern(1, "tools/call", json!({"name": "demo__echo", "arguments": {"text": "hi"}})))),
        "hi"
    );
    log_in();
    await_state("ready");
    assert_eq!(text_of(&post(call("docs__read"))), "done");

    let refusal = post(call("docs__write")).to_string();
    assert!(refusal.contains("more scopes (write)") && refusal.contains(in_json), "{refusal}");
    log_in();
    assert_eq!(text_of(&post(call("docs__write"))), "done");

    // With a token that works, the store is not read.
    std::fs::remove_file(user.record()).unwrap();
    assert_eq!(text_of(&post(call("docs__read"))), "done");
    user.hosted.state().access.clear();
    assert!(post(call("docs__read")).to_string().contains(in_json));
    await_state("login");
    assert_eq!(user.opened().len(), 2);
}
