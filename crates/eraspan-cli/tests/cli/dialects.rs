use serde_json::json;

use crate::offered::{echoes, list, recorded, write_recorder};
use crate::support::{HOME, Listening, Ran, Sandbox, demo_entry};

/// Runs a file in the workspace `my café`, which has the recorder as `./run`.
fn run(sandbox: &Sandbox, name: &str, content: &str) -> Ran {
    let file = format!("my café/{name}");
    write_recorder(sandbox, "my café/run");
    sandbox.write(&file, content);
    let mut command = sandbox.command(&["stdio", "--config", &file]);
    list(command.env("SECRET", "s 1").env("ERASPAN_INPUT_THE_KEY", "s 1").env(HOME, sandbox.0.path()))
}

#[test]
fn every_dialect_gives_the_same_servers() {
    let remote = Listening::start(
        Sandbox::new()
            .command(&["demo", "--listen", "127.0.0.1:0"])
            .env("ERASPAN_TOKEN", "a-long-enough-token")
            .current_dir("/"),
    );
    for (name, content) in [
        (
            ".mcp.json",
            r#"{"mcpServers": {"a": {"command": "./run", "args": ["x"], "env": {"X": "${SECRET}"}}, "b": {"type": "HTTP", "url": "URL", "headers": {"Authorization": "Bearer ${NO:-a-long-enough-token}"}}}}"#,
        ),
        (
            "line.json",
            r#"{"mcpServers": {"a": {"command": "'~/my café/run' x", "env": {"X": "s 1"}}, "b": {"url": "URL", "headers": AUTH}}}"#,
        ),
        (
            ".cursor/mcp.json",
            r#"{"mcpServers": {"a": {"command": "${workspaceFolder}/run", "args": ["x"], "envFile": "vars"}, "b": {"url": "URL", "headers": AUTH}}}"#,
        ),
        (
            ".vscode/mcp.json",
            r#"{"inputs": [{"id": "t", "default": "a-long-enough-token"}], "servers": {"a": {"command": "./run", "args": ["x"], "env": {"X": "${input:the-key}", "N": 1}}, "b": {"type": "http", "url": "URL", "headers": {"Authorization": "Bearer ${input:t}"}}}}"#,
        ),
        (
            ".vscode/settings.json",
            r#"{"mcp": {"servers": {"a": {"command": "${userHome}/my café/run", "args": ["x"], "env": {"X": "${env:SECRET}"}}, "b": {"url": "URL", "headers": AUTH}}}}"#,
        ),
        (
            "mcp_config.json",
            r#"{"mcpServers": {"a": {"command": "./run", "args": ["x"], "env": {"X": "${file:secret}"}}, "b": {"serverUrl": "URL", "headers": AUTH}, "off": {"disabled": true}}}"#,
        ),
        (
            ".gemini/settings.json",
            r#"{"mcp": {"excluded": ["off"]}, "mcpServers": {"a": {"command": "./run", "args": ["x"], "env": {"X": "$SECRET"}, "includeTools": ["echo(text)"]}, "b": {"httpUrl": "URL", "headers": AUTH}, "off": {}}}"#,
        ),
        (
            ".roo/mcp.json",
            r#"{"mcpServers": {"a": {"transportType": "stdio", "command": "./run", "args": ["x"], "env": {"X": "s 1"}, "timeout": 60}, "b": {"transport": {"type": "streamableHttp", "url": "URL", "headers": AUTH}}}}"#,
        ),
        (
            ".zed/settings.json",
            r#"{"context_servers": {"a": {"command": {"path": "./run", "args": ["x"], "env": {"X": "s 1"}}}, "b": {"url": "URL", "headers": AUTH}, "off": {"enabled": false}}}"#,
        ),
        (
            "opencode.jsonc",
            r#"{"mcp": {"a": {"type": "local", "command": ["./run", "x"], "environment": {"X": "{env:SECRET}"}}, "b": {"type": "remote", "url": "URL", "oauth": false, "headers": AUTH}}}"#,
        ),
        (
            "opencode.json",
            r#"{"mcp": {"timeout": {"startup": 90000}, "a": {"type": "local", "command": ["./run", "x"], "environment": {"X": "{env:SECRET}"}}, "servers": {"b": {"type": "remote", "url": "URL", "headers": AUTH}, "off": {"disabled": true}}}}"#,
        ),
        (
            "copy-of-opencode-2.json",
            r#"{"mcp": {"servers": {"a": {"type": "local", "command": ["./run", "x"], "environment": {"X": "{env:SECRET}"}, "codemode": false, "timeout": {"execution": 90000}}, "b": {"type": "remote", "url": "URL", "headers": AUTH}}}}"#,
        ),
        (
            ".mcp.json",
            r#"{"$schema": "x", "a": {"command": "${CLAUDE_PLUGIN_ROOT}/run", "args": ["x"], "env": {"X": "${SECRET}"}}, "b": {"type": "http", "url": "URL", "headers": AUTH}}"#,
        ),
        (
            ".kiro/settings/mcp.json",
            r#"{"mcpServers": {"a": {"command": "./run", "args": ["x"], "env": {"X": "${SECRET}"}, "autoApprove": []}, "b": {"url": "URL", "headers": AUTH}}}"#,
        ),
        (
            ".copilot/mcp-config.json",
            r#"{"mcpServers": {"a": {"command": "./run", "args": ["x"], "env": {"X": "$SECRET"}, "timeout": 90000}, "b": {"url": "URL", "headers": {"Authorization": "Bearer $TOKEN"}}}}"#,
        ),
        (
            ".github/mcp.json",
            r#"{"a": {"type": "local", "command": "./run", "args": ["x"], "env": {"X": "$SECRET"}}, "b": {"url": "URL", "headers": AUTH}}"#,
        ),
        (
            ".codex/config.toml",
            "[mcp_servers.a]\ncommand = './run'\nargs = ['x']\nenv = { X = 's 1' }\ntool_timeout_sec = 90.5\n[mcp_servers.b]\nurl = 'URL'\nbearer_token_env_var = 'TOKEN'\n",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("my café/vars", "X=s 1");
        sandbox.write("my café/secret", "s 1\n");
        sandbox.write("my café/.env", "TOKEN=a-long-enough-token");
        let content = content.replace("URL", &format!("http://{}/mcp", remote.address));
        let ran = run(
            &sandbox,
            name,
            &content.replace("AUTH", r#"{"Authorization": "Bearer a-long-enough-token"}"#),
        );
        assert_eq!(echoes(&ran), ["a__echo", "b__echo"], "{name}: {ran:?}");
        assert_eq!(recorded(&sandbox), "s 1|x|my café", "{name}");
        assert!(!ran.stderr.contains("WARN"), "{name}: {ran:?}");
    }
}

#[test]
fn a_host_without_a_form_of_variable_passes_it_on() {
    for name in ["claude_desktop_config.json", ".cursor/mcp.json"] {
        let sandbox = Sandbox::new();
        run(&sandbox, name, r#"{"mcpServers": {"a": {"command": "./run", "args": ["Key:${SECRET}"]}}}"#);
        assert_eq!(recorded(&sandbox), "|Key:${SECRET}|my café", "{name}");
    }
}

#[test]
fn gemini_leaves_an_unset_variable_in_the_arguments_alone() {
    let sandbox = Sandbox::new();
    let entry = json!({"command": "./run", "args": ["$unset_ ${unset_} $SECRET ${SECRET} $1"]});
    run(&sandbox, ".gemini/settings.json", &json!({"mcpServers": {"a": entry}}).to_string());
    assert_eq!(recorded(&sandbox), "|$unset_ ${unset_} s 1 s 1 $1|my café");
}

#[test]
fn codex_takes_a_header_from_its_variable_only_if_that_is_set() {
    let remote = Listening::start(
        Sandbox::new()
            .command(&["demo", "--listen", "127.0.0.1:0"])
            .env("ERASPAN_TOKEN", "a-long-enough-token")
            .current_dir("/"),
    );
    for (fixed, variable) in [("Bearer wrong", "RIGHT"), ("Bearer a-long-enough-token", "UNSET_")] {
        let sandbox = Sandbox::new();
        sandbox.write("my café/.env", "RIGHT='Bearer a-long-enough-token'");
        // The server would refuse an empty `Origin`.
        let content = format!(
            "[mcp_servers.a]\nurl = 'http://{}/mcp'\nenv_http_headers = {{ Authorization = '{variable}', Origin = 'UNSET_' }}\n\
             http_headers = {{ Authorization = '{fixed}' }}",
            remote.address
        );
        let ran = run(&sandbox, ".codex/config.toml", &content);
        assert_eq!(echoes(&ran), ["a__echo"], "{ran:?}");
        assert_eq!(ran.stderr.matches("is left out").count(), 1, "{ran:?}");
    }
}

#[test]
fn a_file_without_servers_is_refused_in_the_terms_of_its_format() {
    for (name, content, words) in [
        ("a.toml", "", "is empty; add a table [mcp_servers."),
        ("a.toml", "model = 'x'", "has no enabled server; add a table [mcp_servers."),
        ("a.yml", "- name: a", "is YAML"),
        (".mcp.json", r#"{"mcpServer": {"a": {"command": "x"}}}"#, "did you mean"),
        (".mcp.json", r#"{"a": {"command": "x"}, "auth": {"token": "x"}}"#, "would guard nothing"),
    ] {
        let ran = run(&Sandbox::new(), name, content);
        assert!(ran.code == Some(2) && ran.stderr.contains(words), "{words}: {ran:?}");
    }
}

#[test]
fn variables_come_from_the_env_files_and_then_the_process() {
    let sandbox = Sandbox::new();
    sandbox.write("my café/.env", "A=env\nB=env\nSECRET=env\n");
    sandbox.write("my café/.env.local", "\u{feff}export B=\"local\"\r\nSECRET=local\r\n");
    run(
        &sandbox,
        "mcp.json",
        r#"{"mcpServers": {"a": {"command": "./run ${SECRET}", "env": {"X": "${A} ${B}"}}}}"#,
    );
    assert_eq!(recorded(&sandbox), "env local|s 1|my café");
}

#[test]
fn what_has_no_effect_is_said() {
    let mut entry = demo_entry("modern");
    (entry["timeout"], entry["callTimout"]) = (json!(30), json!("1s"));
    entry["excludeTools"] = json!(["greet", "Echo"]);
    let ran = run(
        &Sandbox::new(),
        "mcp.json",
        &format!(r#"{{"mcpServers": {{"a": {{}}, "a": {entry}}}, "servers": {{"b": {{}}}}}}"#),
    );
    assert_eq!(echoes(&ran), ["a__echo"]);
    for words in [
        "none of its tools with item 2",
        "named twice",
        "use \"callTimeout\"",
        "did you mean \"callTimeout\"",
        "\"servers\"",
    ] {
        assert!(ran.stderr.contains(words), "{words}: {ran:?}");
    }
}

#[test]
fn a_guard_in_the_wrong_place_or_case_ends_the_command() {
    let (auth, tls) =
        (json!({"tokens": {"ops": "a-long-enough-token"}}), json!({"cert": "c.pem", "key": "k.pem"}));
    let server = demo_entry("modern");
    for mut config in [
        json!({"auth": auth}),
        json!({"TLS": tls}),
        json!({"Eraspan": {"auth": auth}}),
        json!({"erapsan": {"tls": tls}}),
        json!({"eraspan": {"Auth": auth}}),
        json!({"eraspan.auth": auth}),
        json!({"gateway": {"auth": auth}}),
        json!({"mcpServers": {"eraspan": {"auth": auth}}}),
        json!({"mcpServers": {"b": {"command": "x", "tls": tls}}}),
        json!({"excludeTools": ["echo"]}),
    ] {
        let sandbox = Sandbox::new();
        config["mcpServers"]["a"] = server.clone();
        sandbox.write("mcp.json", &config);
        let ran = sandbox.run(&["list", "--config", "mcp.json"], "");
        assert!(ran.code == Some(2) && ran.stderr.contains("mcp.json:1"), "{config}: {ran:?}");
    }
    let ran = run(&Sandbox::new(), "mcp.json", &json!({"mcpServers": {"auth": server}}).to_string());
    assert_eq!(echoes(&ran), ["auth__echo"]);
}

#[test]
fn a_guard_at_the_top_of_a_hosts_file_ends_the_command_unless_it_may_be_the_hosts_own() {
    let (token, oauth) =
        (json!({"token": "a-long-enough-token"}), json!({"OAuth": {"issuer": "https://a.example"}}));
    for (file, key, guard, code) in [
        (".mcp.json", "auth", &token, 2),
        (".mcp.json", "Auth", &oauth, 2),
        (".cursor/mcp.json", "auth", &token, 2),
        (".gemini/settings.json", "Auth", &oauth, 2),
        (".gemini/settings.json", "auth", &token, 0),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(file, json!({"mcpServers": {"a": demo_entry("modern")}, key: guard}));
        let ran = sandbox.run(&["list", "--config", file], "");
        assert_eq!(ran.code, Some(code), "{file} {guard}: {ran:?}");
    }
}

#[test]
fn no_default_is_suggested_for_a_missing_secret() {
    for token in ["${NOT_SET_}", "${input:not-set}"] {
        let sandbox = Sandbox::new();
        sandbox.write("mcp.json", json!({"eraspan": {"auth": {"tokens": {"ops": token}}}}));
        let ran = sandbox.run(&["list", "--config", "mcp.json"], "");
        assert!(ran.stderr.contains("NOT_SET") && !ran.stderr.contains("default"), "{ran:?}");
    }
}

#[test]
fn the_checked_in_schema_is_current() {
    let file = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/config.schema.json"));
    let is_current = Sandbox::new().run(&["schema"], "").stdout == file.unwrap();
    assert!(is_current, "run: cargo run -- schema > docs/config.schema.json");
}
