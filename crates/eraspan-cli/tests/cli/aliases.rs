use serde_json::json;

use crate::offered::{echoes, list, recorded, write_recorder};
use crate::support::{BINARY, Listening, Sandbox, demo_entry, initialize, legacy, modern, text_of};

#[test]
fn a_url_is_bridged_to_stdio_in_each_bridges_words() {
    let sandbox = Sandbox::new();
    let remote = Listening::start(
        sandbox.command(&["demo", "--listen", "127.0.0.1:0"]).env("ERASPAN_TOKEN", "a-long-enough-token"),
    );
    let run = |line: &str| {
        let line = line.replace('@', &format!("http://{}", remote.address));
        list(sandbox.command(&line.split('|').collect::<Vec<_>>()).env("TOKEN", "a-long-enough-token"))
    };
    for line in [
        "@/mcp|--header|Authorization:Bearer ${TOKEN}|--transport|http-only|--allow-http|--debug",
        "@/sse|--header|Authorization: Bearer a-long-enough-token",
        "@/sse|--oauth2Bearer|a-long-enough-token|--transport|sse-only",
        "@/sse|--oauth2Bearer|a-long-enough-token|--transport|sse-first",
        "@/mcp|--oauth2Bearer|a-long-enough-token|--transport|sse-first",
        "--sse|@/sse|--oauth2Bearer|a-long-enough-token",
        "--streamableHttp|@/mcp|--oauth2Bearer|a-long-enough-token|--outputTransport|stdio",
        "--transport|streamablehttp|-H|Authorization|Bearer a-long-enough-token|@/mcp",
    ] {
        assert_eq!(echoes(&run(line)), ["echo"], "{line}");
    }
    for line in [
        "@/sse|--oauth2Bearer|a-long-enough-token|--transport|http-only",
        "--sse|@/mcp|--oauth2Bearer|a-long-enough-token",
    ] {
        assert!(run(line).response(1).get("error").is_some(), "{line}");
    }
}

#[test]
fn a_command_is_served_over_http_in_each_bridges_words() {
    let shell_line = if cfg!(windows) {
        r#"--stdio|cd sub && set "X=1" && .\run|--port=0|--cors|--outputTransport|streamableHttp"#
    } else {
        "--stdio|cd sub && X=1 ./run|--port=0|--cors|--outputTransport|streamableHttp"
    };
    for (line, path, seen) in [
        ("--stdio|./sub/run 'a b'|--port|0|--stateful|--cors|https://a.example", "/mcp", "|a b|"),
        (shell_line, "/mcp", "1||sub"),
        ("./run|x|--port|0|-e|X|-1|--cwd|sub|--allow-origin|https://a.example", "/mcp", "-1|x|sub"),
        ("--host|127.0.0.1|--port|0|--allow-origin=*|--|sub/run|--x", "/mcp", "|--x|"),
        ("serve|--named-server|n|sub/run x|--port|0|--cors", "/servers/n/mcp", "|x|"),
        ("--named-server-config|sub/mcp.json|--port|0|--cors", "/servers/n/mcp", "||sub"),
    ] {
        let sandbox = Sandbox::new();
        write_recorder(&sandbox, "sub/run");
        sandbox.write("sub/mcp.json", json!({"mcpServers": {"n": {"command": "./run", "enabled": true}}}));
        let gateway = Listening::start(&mut sandbox.command(&line.split('|').collect::<Vec<_>>()));
        let reply =
            gateway.post(path, &modern(1, "tools/list", json!({})), &[("Origin", "https://a.example")]);
        assert!(reply.body["result"]["tools"].is_array(), "{line}: {}", reply.body);
        assert!(recorded(&sandbox).starts_with(seen), "{line}: {}", recorded(&sandbox));
    }
}

#[test]
fn a_flag_that_would_have_no_effect_is_refused_by_name() {
    let url = "http://127.0.0.1:9/mcp";
    for (arguments, words) in [
        (&[url, "--static-oauth-client-info", "{}"][..], "needs a \"client_id\""),
        (&["stdio", "--demo", "--resource=x"], "--resource applies only"),
        (&[url, "96960"], "callback port"),
        (&[url, "--port", "0"], "--port"),
        (&[url, "--made-up"], "--made-up"),
        (&[url, "-e", "A", "b"], "--env"),
        (&[url, "--device-code"], "--device-code is not supported: run `eraspan login"),
        (&[url, "--header-command", "x"], "--header-command is not supported"),
        (&[url, "--body-timeout", "0"], "--body-timeout is not supported"),
        (&[url, "--ping-interval", "5"], "--ping-interval below 20 is not supported"),
        (&[url, "--username", "a"], "--username is not supported"),
        (&["--stdio", BINARY, "--ssePath", "/x"], "--ssePath is not supported"),
        (&["--stdio", BINARY, "--outputTransport", "ws"], "--outputTransport"),
        (&["--stdio", BINARY, "--oauth2Bearer", "t"], "--oauth2Bearer"),
        (&["--stdio", BINARY, "--cors", "/x$/"], "regular expression"),
        (&["stdio", "--demo", "--header", "A: b"], "--header"),
        (&["--debug", "stdio"], "before its flags"),
        (&["srve", "--port", "0"], "serve"),
    ] {
        let ran = Sandbox::new().run(arguments, "");
        assert!(ran.code == Some(2) && ran.stderr.contains(words), "{arguments:?}: {ran:?}");
    }
}

#[test]
fn sessions_share_a_process_only_under_the_flags_of_a_bridge_that_shares() {
    let sandbox = Sandbox::new();
    sandbox.write("servers.json", json!({"mcpServers": {"a": demo_entry("legacy")}}));
    for (line, path, shares) in [
        ("--stdio|@ demo --era legacy|--port|0", "/mcp", true),
        ("--stdio|@ demo --era legacy|--port|0|--stateful", "/mcp", false),
        ("--port|0|--named-server-config|servers.json", "/servers/a/mcp", true),
        ("serve|--port|0|--|@|demo|--era|legacy", "/mcp", true),
        ("serve|--port|0|--config|servers.json", "/servers/a/mcp", false),
        ("serve|--listen|127.0.0.1:0|--|@|demo|--era|legacy", "/mcp", false),
    ] {
        let words: Vec<String> = line.split('|').map(|word| word.replace('@', BINARY)).collect();
        let gateway =
            Listening::start(&mut sandbox.command(&words.iter().map(String::as_str).collect::<Vec<_>>()));
        let count = || {
            let session = gateway.post(path, &initialize(), &[]).session.unwrap();
            let call = legacy(1, "tools/call", json!({"name": "increment"}));
            text_of(&gateway.post(path, &call, &[("Mcp-Session-Id", &session)]).body).to_owned()
        };
        assert_eq!([count(), count()], ["1", if shares { "2" } else { "1" }], "{line}");
    }
}
