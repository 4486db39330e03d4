//! What a host has switched off stays off, through `--config` and `import` alike.

use serde_json::json;

use crate::support::{BINARY, Ran, Sandbox, demo_entry, modern};

const CLAUDE: &str = "user/.claude.json";
const CURSOR: &str = "user/.cursor/mcp.json";
const GEMINI: &str = "user/.gemini/settings.json";
const OPENCODE: &str = "user/.config/opencode/opencode.json";
const COPILOT: &str = "user/.copilot/mcp-config.json";
const PLAIN: &str = r#"{"mcpServers": {"db": {DEMO}}}"#;

/// In the files, `DEMO` stands for the keys that start the demo server, and `HERE` for the working directory.
fn with_files(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    let here =
        if cfg!(windows) { sandbox.0.path().to_owned() } else { sandbox.0.path().canonicalize().unwrap() };
    // Forward slashes need no escape in JSON.
    let [binary, here] = [BINARY, here.to_str().unwrap()].map(|path| path.replace('\\', "/"));
    for (name, content) in files {
        let content = content.replace("DEMO", r#""command": "BINARY", "args": ["demo"]"#);
        sandbox.write(name, content.replace("BINARY", &binary).replace("HERE", &here));
    }
    sandbox.write("other.json", json!({"mcpServers": {"other": demo_entry("modern")}}));
    sandbox
}

/// What becomes of a call of `echo` and of `increment`.
fn outcomes(sandbox: &Sandbox, configs: &[&str]) -> String {
    let flags = ["other.json"].iter().chain(configs).flat_map(|file| ["--config", file]);
    let calls = [
        modern(1, "tools/call", json!({"name": "db__echo", "arguments": {"text": "hi"}})),
        modern(2, "tools/call", json!({"name": "db__increment"})),
    ];
    let ran = Ran::of(sandbox.as_user(&["stdio"]).args(flags), &format!("{}\n{}\n", calls[0], calls[1]));
    let outcome = |id| match ran.response(id) {
        response if response["result"]["inputRequests"].is_object() => "asks",
        response if response["result"].is_object() => "runs",
        response if response["error"]["code"] == -32602 => "off",
        _ => "fails",
    };
    [1, 2].map(outcome).join(" ")
}

fn import(sandbox: &Sandbox, files: &[&str]) -> Ran {
    if !sandbox.0.path().join("home/mcp.json").exists() {
        sandbox.write("home/mcp.json", "{}");
    }
    Ran::of(sandbox.as_user(&["import", "--yes"]).args(files), "")
}

/// The first file has the server.
#[track_caller]
fn check(expected: &str, files: &[(&str, &str)]) {
    let sandbox = with_files(files);
    assert_eq!(outcomes(&sandbox, &[files[0].0]), expected, "through --config");
    let ran = import(
        &sandbox,
        if files[0].0.starts_with("user/") { &[] } else { std::slice::from_ref(&files[0].0) },
    );
    assert_eq!(outcomes(&sandbox, &["home/mcp.json"]), expected.replace("fails", "off"), "{ran:?}");
}

#[test]
fn claude_code() {
    let off = r#"{"mcpServers": {"db": {DEMO}}, "projects": {"HERE": {"disabledMcpServers": ["db"]}}}"#;
    check("off off", &[(CLAUDE, off)]);
    for (expected, file, settings) in [
        (
            "asks off",
            "user/.claude/settings.json",
            r#"{"permissions": {"ask": ["mcp__db"], "deny": ["Bash(rm *)", "mcp__db__inc*"]}}"#,
        ),
        (
            "runs runs",
            ".claude/settings.json",
            r#"{"permissions": {"deny": ["Read", "mcp__db2", "mcp__other__echo"]}}"#,
        ),
        ("off off", ".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["db"]}"#),
        ("off off", "user/.claude/settings.json", r#"{"deniedMcpServers": [{"serverName": "db"}]}"#),
        (
            "off off",
            "user/.claude/settings.json",
            r#"{"allowedMcpServers": [{"serverCommand": ["another"]}]}"#,
        ),
        ("fails fails", ".claude/settings.json", r#"{"permissions": {"deny": [1]}}"#),
        ("fails fails", ".claude/settings.json", "{broken"),
    ] {
        check(expected, &[(".mcp.json", PLAIN), (file, settings)]);
    }
}

#[test]
fn a_server_that_is_off_in_another_project_is_imported_as_disabled() {
    let sandbox = with_files(&[(
        CLAUDE,
        r#"{"mcpServers": {"db": {DEMO}}, "projects": {"/elsewhere": {"disabledMcpServers": ["db"]}}}"#,
    )]);
    assert_eq!(outcomes(&sandbox, &[CLAUDE]), "runs runs");
    assert!(import(&sandbox, &[]).stdout.contains("switched off in /elsewhere"));
    assert_eq!(outcomes(&sandbox, &["home/mcp.json"]), "off off");
}

#[test]
fn opencode() {
    for (expected, rules) in [
        ("runs off", r#""tools": {"db_increment": false, "bash": false}"#),
        ("runs off", r#""tools": {"db*": false, "db_echo": true}"#),
        ("asks off", r#""permission": {"*": "ask", "*_increment": {"*": "deny"}}"#),
        ("asks asks", r#""permission": "ask""#),
        ("runs runs", r#""permission": {"*": "deny", "db_*": "allow"}"#),
        ("off runs", r#""agent": {"build": {"tools": {"db_echo": false}}}"#),
        ("fails fails", r#""permission": {"db_echo": "never"}"#),
    ] {
        let servers = r#""mcp": {"db": {"type": "local", "command": ["BINARY", "demo"]}}"#;
        check(expected, &[(OPENCODE, &format!("{{{servers}, {rules}}}"))]);
    }
}

#[test]
fn opencode_2() {
    let rule = |action, resource, effect| json!({"action": action, "resource": resource, "effect": effect});
    let servers = json!({"servers": {"db": {"type": "local", "command": ["BINARY", "demo"]}}});
    for (expected, mut config) in [
        ("asks off", json!({"permissions": [rule("*", "*", "ask"), rule("db_inc*", "*", "deny")]})),
        ("runs runs", json!({"permissions": [rule("*", "*.env", "deny"), rule("shell", "*", "deny")]})),
        ("off runs", json!({"agents": {"build": {"permissions": [rule("db_echo", "*", "deny")]}}})),
        (
            "off runs",
            json!({"policies": [rule("tool.use", "mcp:*#echo", "deny"), rule("mcp.use", "https://*", "deny")]}),
        ),
        ("fails fails", json!({"permissions": [{"action": "db_echo"}]})),
        ("off off", json!({"policies": [rule("mcp.use", "d*", "deny")]})),
        ("runs runs", json!({"policies": [rule("mcp.use", "*", "deny"), rule("mcp.use", "db", "allow")]})),
        (
            "off off",
            json!({"permissions": [rule("db_echo", "*", "deny")],
                "policies": [rule("tool.use", "*", "allow"), rule("tool.use", "db_increment:*", "deny")]}),
        ),
    ] {
        config["mcp"] = servers.clone();
        check(expected, &[(OPENCODE, &config.to_string())]);
    }
    let off = r#"{"mcp": {"servers": {"db": {"disabled": true}}}}"#;
    check("off off", &[(OPENCODE, &json!({"mcp": servers}).to_string()), ("opencode.json", off)]);
}

#[test]
fn opencode_2_denies_a_server_by_its_url() {
    let config = json!({
        "mcp": {"servers": {"db": {"type": "remote", "url": "http://127.0.0.1:1/mcp"}}},
        "policies": [{"action": "mcp.use", "resource": "http://127.0.0.1:*", "effect": "deny"}],
    });
    let ran = import(&with_files(&[(OPENCODE, &config.to_string())]), &[]);
    assert!(ran.stdout.contains("it is disabled"), "{ran:?}");
}

#[test]
fn kiro_and_copilots_project_file() {
    let kiro = r#"{"mcpServers": {"db": {DEMO, "disabledTools": ["increment"]}}}"#;
    check("runs off", &[("user/.kiro/settings/mcp.json", kiro)]);
    let settings = ("user/.copilot/settings.json", r#"{"disabledMcpServers": ["db"]}"#);
    check("off off", &[(".github/mcp.json", r#"{"db": {DEMO}}"#), settings]);
}

#[test]
fn gemini() {
    for name in ["increment", "db__increment", "mcp_db_increment"] {
        let tools = json!({"exclude": [name, "run_shell_command(rm)"], "confirmationRequired": ["mcp_db_*"]});
        check("asks off", &[(GEMINI, &format!(r#"{{"mcpServers": {{"db": {{DEMO}}}}, "tools": {tools}}}"#))]);
    }
    check(
        "off off",
        &[(GEMINI, PLAIN), ("user/.gemini/mcp-server-enablement.json", r#"{"DB": {"enabled": false}}"#)],
    );
    check("off off", &[(".gemini/settings.json", PLAIN), (GEMINI, r#"{"mcp": {"excluded": ["db"]}}"#)]);
    let policies = r#"rule = [
        {mcpName = "db", toolName = "echo", decision = "ask_user", priority = 20},
        {mcpName = "db", decision = "deny", priority = 10},
        {mcpName = "db", toolName = "increment", argsPattern = "x", decision = "allow", priority = 30},
        {toolName = "*", modes = ["plan"], decision = "deny", priority = 40},
    ]"#;
    check("asks off", &[(GEMINI, PLAIN), ("user/.gemini/policies/mine.toml", policies)]);
}

#[test]
fn copilot() {
    for (expected, tools) in [("runs off", r#"["echo"]"#), ("runs runs", r#"["*"]"#), ("off off", "[]")] {
        check(expected, &[(COPILOT, &format!(r#"{{"mcpServers": {{"db": {{DEMO, "tools": {tools}}}}}}}"#))]);
    }
    check(
        "off off",
        &[(COPILOT, PLAIN), ("user/.copilot/settings.json", r#"{"disabledMcpServers": ["db"]}"#)],
    );
}

#[test]
fn codex() {
    for (expected, keys) in [
        ("runs asks", "tools.increment.approval_mode = 'prompt'"),
        ("asks asks", "default_tools_approval_mode = 'prompt'"),
        ("runs runs", "default_tools_approval_mode = 'approve'"),
    ] {
        let config = format!("[mcp_servers.db]\ncommand = 'BINARY'\nargs = ['demo']\n{keys}");
        check(expected, &[("user/.codex/config.toml", &config)]);
    }
}

#[test]
fn zed() {
    let agent = json!({
        "tool_permissions": {"tools": {"mcp:db:echo": {"default": "confirm"}}},
        "profiles": {"write": {"context_servers": {"db": {"tools": {"increment": false}}}}},
    });
    let settings = format!(r#"{{"context_servers": {{"db": {{DEMO}}}}, "agent": {agent}}}"#);
    check("asks off", &[("user/.config/zed/settings.json", &settings)]);
}

#[test]
fn the_stricter_of_two_hosts_wins_in_either_order() {
    for (expected, strict) in [
        ("runs off", r#"{"mcpServers": {"db": {DEMO, "includeTools": ["echo"]}}}"#),
        ("runs off", r#"{"mcpServers": {"renamed": {DEMO, "excludeTools": ["increment"]}}}"#),
        ("off off", r#"{"mcpServers": {"db": {DEMO, "disabled": true}}}"#),
    ] {
        for [one, other] in [[CURSOR, GEMINI], [GEMINI, CURSOR]] {
            let sandbox = with_files(&[(one, strict), (other, PLAIN)]);
            assert_eq!(outcomes(&sandbox, &[CURSOR, GEMINI]), expected, "{one}: {strict}");
            let ran = import(&sandbox, &[]);
            assert_eq!(outcomes(&sandbox, &["home/mcp.json"]), expected, "{ran:?}");
            assert!(!ran.stdout.contains("db-2"), "{ran:?}");
        }
    }
}

#[test]
fn a_later_import_restricts_the_entry_that_is_there() {
    let strict = r#"{"mcpServers": {"db": {DEMO}}, "tools": {"exclude": ["increment"]}}"#;
    let own = r#"{"mcpServers": {"db": {DEMO, /* mine */ "excludeTools": ["echo"]}}}"#;
    let sandbox = with_files(&[("home/mcp.json", own), (GEMINI, strict)]);
    assert!(import(&sandbox, &[]).stdout.contains("Added restrictions for 1 server"));
    assert_eq!(outcomes(&sandbox, &["home/mcp.json"]), "off off");
    assert!(std::fs::read_to_string(sandbox.0.path().join("home/mcp.json")).unwrap().contains("/* mine */"));
    assert!(import(&sandbox, &[]).stdout.contains("Nothing is new"));
}

#[cfg(unix)]
#[test]
fn a_projects_rules_hold_however_its_file_is_named() {
    let off = r#"{"projects": {"HERE/p": {"disabledMcpjsonServers": ["db"]}}}"#;
    let sandbox = with_files(&[("p/.mcp.json", PLAIN), ("p/sub/file", ""), (CLAUDE, off)]);
    for (target, link) in [("p", "linked"), ("p/.mcp.json", "link.json")] {
        std::os::unix::fs::symlink(target, sandbox.0.path().join(link)).unwrap();
    }
    for file in ["p/sub/../.mcp.json", "p/../p/.mcp.json", "linked/.mcp.json", "link.json"] {
        assert_eq!(outcomes(&sandbox, &[file]), "off off", "{file}");
    }
}

#[test]
fn a_projects_file_switches_off_a_users_server() {
    let opencode = r#"{"mcp": {"db": {"type": "local", "command": ["BINARY", "demo"]}}}"#;
    check("off off", &[(OPENCODE, opencode), ("opencode.json", r#"{"mcp": {"db": {"enabled": false}}}"#)]);
    let codex = ("user/.codex/config.toml", "[mcp_servers.db]\ncommand = 'BINARY'\nargs = ['demo']");
    check("off off", &[codex, (".codex/config.toml", "[mcp_servers.db]\nenabled = false")]);
}

#[test]
fn the_rules_at_a_repositorys_root_hold_in_its_subfolders() {
    let opencode = r#"{"mcp": {"db": {"type": "local", "command": ["BINARY", "demo"]}}}"#;
    for (user, project) in [
        ((OPENCODE, opencode), ("opencode.json", r#"{"tools": {"db_echo": false}}"#)),
        ((CLAUDE, PLAIN), (".claude/settings.local.json", r#"{"permissions": {"deny": ["mcp__db__echo"]}}"#)),
    ] {
        let sandbox = with_files(&[user, project, (".git/HEAD", ""), ("a/b/file", "")]);
        let mut list = sandbox.as_user(&["list", "--config", &format!("../../{}", user.0)]);
        let ran = Ran::of(list.current_dir(sandbox.0.path().join("a/b")), "");
        assert!(ran.stdout.contains("db__increment") && !ran.stdout.contains("db__echo"), "{ran:?}");
    }
}

#[test]
fn a_later_import_disables_the_entry_of_a_server_that_was_switched_off() {
    for files in [&[(GEMINI, PLAIN)][..], &[(CURSOR, PLAIN), (GEMINI, PLAIN)]] {
        let sandbox = with_files(files);
        import(&sandbox, &[]);
        assert_eq!(outcomes(&sandbox, &["home/mcp.json"]), "runs runs");
        sandbox.write("user/.gemini/mcp-server-enablement.json", r#"{"db": {"enabled": false}}"#);
        assert!(import(&sandbox, &[]).stdout.contains("becomes \"disabled\""));
        assert_eq!(outcomes(&sandbox, &["home/mcp.json"]), "off off");
        assert!(import(&sandbox, &[]).stdout.contains("Nothing is new"));
    }
}

#[test]
fn claude_codes_rules_about_a_plugin_hold_for_its_servers() {
    for (expected, settings) in [
        ("off off", r#"{"enabledPlugins": {"pl@market": false}}"#),
        ("runs runs", r#"{"enabledPlugins": {"pl@market": true, "other@market": false}}"#),
        ("runs off", r#"{"permissions": {"deny": ["mcp__plugin_pl_db__increment"]}}"#),
    ] {
        let manifest = ("pl/.claude-plugin/plugin.json", r#"{"name": "pl"}"#);
        check(
            expected,
            &[("pl/.mcp.json", r#"{"db": {DEMO}}"#), manifest, ("user/.claude/settings.json", settings)],
        );
    }
}

#[test]
fn a_tools_own_permission_policy_holds() {
    let file = r#"{"mcpServers": {"db": {DEMO, "tools": [{"name": "increment", "permission_policy": "always_deny"}]}}}"#;
    check("runs off", &[(".mcp.json", file)]);
}

#[test]
fn an_entry_that_was_imported_with_no_default_is_known_again_and_switched_off() {
    let codex = "[mcp_servers.db]\nurl = \"http://127.0.0.1:1/\"\nenv_http_headers = {X-Key = \"KEY\"}\nenabled = false";
    let own = r#"{"mcpServers": {"db": {"url": "http://127.0.0.1:1/", "headers": {"X-Key": "${KEY}"}}}}"#;
    let sandbox = with_files(&[("user/.codex/config.toml", codex), ("home/mcp.json", own)]);
    let ran = import(&sandbox, &[]);
    assert_eq!(outcomes(&sandbox, &["home/mcp.json"]), "off off", "{ran:?}");
}

#[test]
fn two_servers_that_differ_in_a_default_are_not_taken_for_one() {
    let server = |name: &str, database: &str, is_off: bool| {
        let entry =
            json!({"command": "BINARY", "args": ["demo"], "env": {"DB": database}, "disabled": is_off});
        json!({"mcpServers": {name: entry}}).to_string()
    };
    let (prod, dev) = (server("prod", "${DB:-prod}", true), server("db", "${DB:-dev}", false));
    assert_eq!(outcomes(&with_files(&[(CLAUDE, &prod), (CURSOR, &dev)]), &[CLAUDE, CURSOR]), "runs runs");
}
