//! What a host gets from the entries that `connect` writes.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::host::Window;
use crate::scripts::Script;
use crate::support::{HOME, Listening, Sandbox, eventually, text_of};

const FILE: &str = "user/.claude.json";

fn connected(sandbox: &Sandbox, mut entry: Value, flags: &[&str]) -> Value {
    if entry["command"].is_string() {
        entry["env"] = json!({"REGION": "eu"});
    }
    sandbox.write(FILE, json!({"mcpServers": {"db": entry}}));
    sandbox.expect(0, &[&["connect", "claude-code", "--yes"], flags].concat());
    sandbox.json(FILE)["mcpServers"].as_object().unwrap().values().next().unwrap().clone()
}

#[test]
fn a_second_window_starts_its_server_only_for_a_call() {
    for era in ["legacy", "modern"] {
        let sandbox = Sandbox::new();
        let entry = connected(&sandbox, sandbox.counted_entry(era), &[]);
        let tools = Window::open(&sandbox, &entry, "app", &[("WINDOW", "1")]).tools();
        assert!(sandbox.text("stderr").contains("hello from stderr"));
        let mut window = Window::open(&sandbox, &entry, "app", &[("WINDOW", "2")]);
        window.send(&json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}));
        window.request("logging/setLevel", json!({"level": "debug"}));
        for method in ["ping", "prompts/list", "resources/list", "resources/templates/list"] {
            window.request(method, json!({}));
        }
        assert_eq!((window.tools(), sandbox.starts()), (tools, vec!["eu app".into()]));
        let line =
            |state: &str, calls: u64| json!([{"name": "db", "state": state, "calls": calls, "errors": 0}]);
        let gateway = || {
            serde_json::from_str::<Value>(&sandbox.expect(0, &["ps", "--json"]).stdout).unwrap()["gateways"]
                [0]
            .take()
        };
        assert_eq!(gateway()["servers"], line("idle", 0));
        assert_eq!((text_of(&window.echo("echo")), sandbox.starts().len()), ("hi", 2));
        let gateway = gateway();
        assert_eq!(
            (&gateway["servers"], &gateway["host"], &gateway["pid"]),
            (&line("ready", 1), &json!("test"), &json!(window.child.id()))
        );
        assert!(gateway["serverMemoryBytes"].as_u64() > Some(0));
        assert!(sandbox.expect(0, &["logs", "db"]).stdout.contains("hello from stderr"));
        window.child.kill().unwrap();
        drop(window);
        assert_eq!(sandbox.expect(0, &["ps"]).stdout, "No gateway is running.\n");
    }
}

#[test]
fn another_folder_or_another_variable_of_the_entry_has_another_catalogue() {
    let sandbox = Sandbox::new();
    let mut entry = connected(&sandbox, sandbox.counted_entry("legacy"), &[]);
    Window::open(&sandbox, &entry, "app", &[]).tools();
    Window::open(&sandbox, &entry, "other", &[]).tools();
    Window::open(&sandbox, &entry, "app", &[("REGION", "us")]).tools();
    entry["env"]["TOOLSETS"] = "all".into();
    sandbox.write(FILE, json!({"mcpServers": {"db": entry}}));
    for _ in 0..2 {
        Window::open(&sandbox, &entry, "app", &[]).tools();
    }
    assert_eq!(sandbox.starts(), ["eu app", "eu other", "us app", "eu app"]);
}

#[test]
fn one_window_refreshes_an_old_catalogue_and_none_waits_for_that() {
    let sandbox = Sandbox::new();
    let entry = connected(&sandbox, sandbox.counted_entry("legacy"), &[]);
    let tools = Window::open(&sandbox, &entry, "app", &[]).tools();
    for file in sandbox.path("home/cache/catalogues").read_dir().unwrap() {
        let file = std::fs::File::options().write(true).open(file.unwrap().path()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(25 * 3600)).unwrap();
    }
    // It notes its start, and never answers.
    let mut words = sandbox.write_server(Script {
        sh: "echo again >> ../starts; cat > /dev/null",
        cmd: ">> ..\\starts echo again\n\"$0\" demo --listen 127.0.0.1:0",
    });
    // A program that is newer than the catalogue would be another reason for a refresh.
    let script = std::fs::File::options().write(true).open(words.pop().unwrap()).unwrap();
    script.set_modified(SystemTime::now() - Duration::from_secs(26 * 3600)).unwrap();
    drop(script);
    let mut windows = [(); 2].map(|()| Window::open(&sandbox, &entry, "app", &[]));
    assert!(windows.iter_mut().all(|window| window.tools() == tools));
    eventually("the refresh", || sandbox.starts().len() > 1);
    drop(windows);
    assert_eq!(sandbox.starts().len(), 2);
}

#[test]
fn a_remote_entry_keeps_its_token_out_of_the_arguments() {
    let (sandbox, token) = (Sandbox::new(), "a-token-of-enough-length");
    let server =
        Listening::start(sandbox.command(&["demo", "--listen", "127.0.0.1:0"]).env("ERASPAN_TOKEN", token));
    let mut remote = json!({"type": "http", "url": format!("http://{}/mcp", server.address), "headers": {"Authorization": format!("Bearer {token}")}});
    let entry = connected(&sandbox, remote.clone(), &["--remote"]);
    assert!(entry["type"] == "stdio" && !entry["args"].to_string().contains(token), "{entry}");
    assert_eq!(text_of(&Window::open(&sandbox, &entry, "app", &[]).echo("echo")), "hi");
    sandbox.write(FILE, sandbox.text(FILE).replace(token, "rotated"));
    sandbox.expect(0, &["disconnect", "--yes"]);
    remote["headers"]["Authorization"] = "Bearer rotated".into();
    assert_eq!(sandbox.json(FILE)["mcpServers"]["db"], remote);
}

#[test]
fn combined_servers_keep_their_hosts_deny_and_ask_rules() {
    let sandbox = Sandbox::new();
    let rules = json!({"permissions": {"deny": ["mcp__db__increment"], "ask": ["mcp__db__echo"]}});
    sandbox.write("user/.claude/settings.json", rules);
    let original = sandbox.counted_entry("modern");
    connected(&sandbox, original.clone(), &[]);
    sandbox.expect(0, &["connect", "claude-code", "--combined", "--yes"]);
    assert_eq!(sandbox.json("home/mcp.json")["mcpServers"]["db"]["command"], original["command"]);
    let mut window = Window::open(&sandbox, &sandbox.json(FILE)["mcpServers"]["eraspan"], "app", &[]);
    assert_eq!(window.tools(), ["db__echo", "db__greet", "db__work"]);
    assert!(!window.echo("db__echo").to_string().contains("\"hi\""));
}

#[test]
fn a_server_of_our_config_has_its_own_names_and_follows_disable_and_enable() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "home/mcp.json",
        json!({"mcpServers": {"db": sandbox.counted_entry("legacy"), "other": {"command": "x"}}}),
    );
    assert!(sandbox.expect(2, &["connect", "cursor", "--server", "bd", "--yes"]).stderr.contains("\"db\""));
    sandbox.expect(0, &["connect", "cursor", "--server", "db", "--yes"]);
    let mut window =
        Window::open(&sandbox, &sandbox.json("user/.cursor/mcp.json")["mcpServers"]["db"], "app", &[]);
    assert_eq!(text_of(&window.echo("echo")), "hi");
    sandbox.expect(0, &["disable", "db"]);
    eventually("the refusal", || window.echo("echo").to_string().contains("no enabled server"));
    sandbox.expect(0, &["enable", "db"]);
    eventually("the server", || window.echo("echo")["result"].is_object());
}

#[test]
fn an_env_file_of_the_open_project_decides_the_catalogue_and_other_variables_do_not() {
    let sandbox = Sandbox::new();
    let mut entry = sandbox.counted_entry("legacy");
    entry["envFile"] = "${workspaceFolder}/.env".into();
    sandbox.write("user/.cursor/mcp.json", json!({"mcpServers": {"db": entry}}));
    sandbox.write("app/.env", "REGION=eu\n");
    sandbox.expect(0, &["connect", "--yes"]);
    let (entry, home) = (&sandbox.json("user/.cursor/mcp.json")["mcpServers"]["db"], sandbox.path("user"));
    for (window, region) in [("1", "eu"), ("2", "eu"), ("3", "us")] {
        let variables = [("WINDOW", window), ("REGION", region), (HOME, home.to_str().unwrap())];
        Window::open(&sandbox, entry, "app", &variables).tools();
    }
    assert_eq!(sandbox.starts(), ["eu app", "us app"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_host_file_costs_a_wrapped_gateway_little_memory() {
    let sandbox = Sandbox::new();
    let entry = connected(&sandbox, sandbox.counted_entry("legacy"), &[]);
    let peak_kilobytes = || {
        let mut window = Window::open(&sandbox, &entry, "app", &[]);
        window.tools();
        let status = std::fs::read_to_string(format!("/proc/{}/status", window.child.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    let small = peak_kilobytes();
    let project = json!({"history": vec![json!({"display": "x".repeat(100)}); 40], "mcpServers": {}});
    let projects = Value::from_iter((0..1000).map(|number| (format!("/p/{number}"), project.clone())));
    sandbox.write(FILE, json!({"mcpServers": {"db": entry}, "projects": projects}));
    let large = peak_kilobytes();
    assert!(large < small + 15_000, "{small} kB became {large} kB");
    assert_eq!(sandbox.starts().len(), 1);
}
