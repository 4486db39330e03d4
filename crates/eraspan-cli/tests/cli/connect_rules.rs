//! No permission rule of a host is lost by `connect --combined`: it is carried, or the command refuses.

use serde_json::{Value, json};

use crate::host::Window;
use crate::support::Sandbox;

const CLAUDE: &str = "user/.claude.json";
const SETTINGS: &str = "user/.claude/settings.json";
const CODEX: &str = "user/.codex/config.toml";
const OWN: &str = "home/mcp.json";

fn servers(entries: Value) -> Value {
    json!({"mcpServers": entries})
}

fn with_db(file: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    match file {
        CODEX => sandbox.write(file, "[mcp_servers.db]\ncommand = 'x'\n"),
        _ => sandbox.write(file, servers(json!({"db": {"command": "x"}}))),
    }
    sandbox
}

fn hook(matcher: &str) -> Value {
    json!({"hooks": {"PreToolUse": [{"matcher": matcher}]}})
}

/// Returns what the command printed, with single spaces.
fn combine(sandbox: &Sandbox, code: i32, flags: &[&str]) -> String {
    let ran = sandbox.expect(code, &[&["connect", "--combined", "--yes"], flags].concat());
    (ran.stdout + &ran.stderr).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn search_is_refused_while_a_rule_names_a_tool_of_the_combined_entry() {
    let cases = [
        (CLAUDE, SETTINGS, json!({"permissions": {"deny": ["mcp__eraspan__db__rm"]}}).to_string()),
        (CLAUDE, SETTINGS, json!({"permissions": {"ask": ["mcp__*__db__rm"]}}).to_string()),
        (CLAUDE, SETTINGS, json!({"permissions": {"deny": ["mcp__eraspan__db__sql(drop:*)"]}}).to_string()),
        (CLAUDE, SETTINGS, hook("mcp__eraspan__db__.*").to_string()),
        (CLAUDE, SETTINGS, hook("mcp__.*__rm").to_string()),
        (CODEX, ".codex/config.toml", "[mcp_servers.eraspan]\ndisabled_tools = ['db__rm']".into()),
        (
            "user/.gemini/settings.json",
            "user/.gemini/policies/a.toml",
            "[[rule]]\nmcpName = 'eraspan'\ntoolName = 'db__rm'\ndecision = 'deny'".into(),
        ),
    ];
    for (file, rule_file, rules) in cases {
        let sandbox = with_db(file);
        combine(&sandbox, 0, &[]);
        let connected = sandbox.text(file);
        sandbox.write(rule_file, &rules);
        combine(&sandbox, 0, &[]);
        assert!(combine(&sandbox, 2, &["--search"]).contains("would stop holding"), "{rules}");
        assert_eq!(sandbox.text(file), connected);
    }
}

#[test]
fn search_counts_when_our_config_turns_it_on_and_so_does_a_list_in_the_entry() {
    let sandbox = with_db(CODEX);
    combine(&sandbox, 0, &[]);
    sandbox.write(CODEX, sandbox.text(CODEX) + "disabled_tools = ['db__rm']\n");
    let mut own = sandbox.json(OWN);
    own["eraspan"] = json!({"search": true});
    sandbox.write(OWN, own);
    assert!(combine(&sandbox, 2, &[]).contains("db__rm"));
}

#[test]
fn search_keeps_the_rules_that_still_match_and_says_that_others_would_not() {
    let sandbox = with_db(CLAUDE);
    let mut rules = hook("mcp__.*|Edit");
    rules["permissions"] =
        json!({"ask": ["mcp__eraspan__eraspan__call"], "deny": ["mcp__*__rm", "Bash(rm:*)"]});
    sandbox.write(SETTINGS, rules);
    for _ in 0..2 {
        assert!(combine(&sandbox, 0, &["--search"]).contains("for single tools stop applying"));
    }
    assert!(sandbox.json(OWN)["mcpServers"]["db"]["excludeTools"].as_array().unwrap().contains(&json!("rm")));
}

#[test]
fn a_server_that_our_config_had_already_gets_the_hosts_rules_and_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write(OWN, servers(json!({"mine": sandbox.counted_entry("modern")})));
    sandbox.write(SETTINGS, json!({"permissions": {"deny": ["mcp__mine__increment"]}}));
    assert!(
        combine(&sandbox, 0, &["claude-code"])
            .contains("mine is in eraspan's config, so the host gets it too")
    );
    let tools = || Window::open(&sandbox, &sandbox.json(CLAUDE)["mcpServers"]["eraspan"], "app", &[]).tools();
    assert_eq!(tools(), ["mine__echo", "mine__greet", "mine__work"]);
    sandbox.write(SETTINGS, json!({"permissions": {"deny": ["mcp__mine__work"]}}));
    combine(&sandbox, 0, &["claude-code"]);
    assert_eq!(tools(), ["mine__echo", "mine__greet"]);
    sandbox.write(SETTINGS, hook("mcp__mine__echo"));
    combine(&sandbox, 2, &["claude-code"]);
}

#[test]
fn a_numbered_server_gets_the_rules_of_its_first_name() {
    let sandbox = with_db(CLAUDE);
    sandbox.write(OWN, servers(json!({"db": {"command": "x"}, "db-2": {"command": "y"}})));
    sandbox.write(SETTINGS, json!({"permissions": {"deny": ["mcp__db__wipe"]}}));
    combine(&sandbox, 0, &[]);
    assert_eq!(sandbox.json(OWN)["mcpServers"]["db-2"]["excludeTools"], json!(["wipe"]));
}

#[test]
fn the_settings_of_an_entry_from_server_hold_behind_the_combined_entry_too() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, &["add", "db", "--", "x"]);
    sandbox.expect(0, &["connect", "codex", "--server", "db", "--yes"]);
    sandbox.write(CODEX, sandbox.text(CODEX).replace("args = ", "disabled_tools = ['wipe']\nargs = "));
    combine(&sandbox, 0, &[]);
    assert_eq!(sandbox.json(OWN)["mcpServers"]["db"]["excludeTools"], json!(["wipe"]));
}

#[test]
fn a_codex_projects_rules_are_imported_and_stop_combining() {
    let rules = "[mcp_servers.db]\ndisabled_tools = ['wipe']\n[mcp_servers.db.tools.read]\napproval_mode = 'prompt'\n";
    let sandbox = with_db(CODEX);
    sandbox.write(".codex/config.toml", rules);
    assert!(combine(&sandbox, 2, &[]).contains("move them into the entry"));
    sandbox.expect(0, &["import", "--yes"]);
    let db = sandbox.json(OWN)["mcpServers"]["db"].take();
    assert_eq!((&db["excludeTools"], &db["confirmTools"]), (&json!(["wipe"]), &json!(["read"])));

    let sandbox = Sandbox::new();
    sandbox.expect(0, &["add", "db", "--", "x"]);
    sandbox
        .write(CODEX, format!("[projects.'{}']\ntrust_level = 'trusted'\n", sandbox.path("other").display()));
    sandbox.write("other/.codex/config.toml", rules);
    assert!(combine(&sandbox, 2, &[]).contains(&crate::host::shown("other/.codex/config.toml")));
}

#[test]
fn a_pattern_is_refused_if_it_would_stop_matching() {
    let deny = |rule: &str| json!({"permissions": {"deny": [rule]}});
    for (file, rules, code) in [
        (SETTINGS, hook("mcp__(db|other)__wipe"), 2),
        (SETTINGS, hook("mcp__d.*__wipe"), 2),
        (SETTINGS, hook("mcp__.*__wipe"), 0),
        (SETTINGS, hook("Edit|mcp__other__.*"), 0),
        (SETTINGS, deny("mcp__d*__sql(drop:*)"), 2),
        ("other/.claude/settings.json", deny("mcp__d*__wipe"), 2),
        ("other/.claude/settings.json", deny("mcp__git*__wipe"), 0),
    ] {
        let sandbox = Sandbox::new();
        let projects = json!({sandbox.path("other").to_str().unwrap(): {}});
        sandbox.write(CLAUDE, json!({"mcpServers": {"db": {"command": "x"}}, "projects": projects}));
        sandbox.write(file, &rules);
        assert_eq!(combine(&sandbox, code, &[]).contains(&crate::host::shown(file)), code == 2, "{rules}");
    }
}

#[test]
fn a_server_that_the_host_has_switched_off_is_neither_served_nor_disabled_for_others() {
    for command in ["x", "another"] {
        let sandbox = Sandbox::new();
        sandbox.expect(0, &["add", "db", "--", "x"]);
        let own = sandbox.text(OWN);
        let entries = json!({"db": {"command": command, "disabled": true}, "other": {"command": "y"}});
        sandbox.write("user/.cursor/mcp.json", servers(entries));
        assert!(combine(&sandbox, 2, &[]).contains("`eraspan disable db`"));
        assert_eq!(sandbox.text(OWN), own);
        sandbox.expect(0, &["disable", "db"]);
        combine(&sandbox, 0, &[]);
    }
}

#[test]
fn a_second_hosts_servers_get_the_rules_of_the_host_that_was_combined_first() {
    let sandbox = with_db(CLAUDE);
    sandbox.write(SETTINGS, json!({"permissions": {"deny": ["mcp__db__wipe", "mcp__git__push(force)"]}}));
    sandbox.write("user/.cursor/mcp.json", servers(json!({"db": {"command": "another"}})));
    combine(&sandbox, 0, &[]);
    assert_eq!(sandbox.json(OWN)["mcpServers"]["db-2"]["excludeTools"], json!(["wipe"]));
    sandbox.write(CODEX, "[mcp_servers.git]\ncommand = 'x'\n");
    assert!(combine(&sandbox, 2, &["codex"]).contains(".claude.json, which is combined too"));
}

#[test]
fn doctor_finds_a_rule_that_a_server_added_since_does_not_have() {
    let sandbox = Sandbox::new();
    sandbox.write(CLAUDE, servers(json!({"db": sandbox.counted_entry("modern")})));
    sandbox.write(SETTINGS, json!({"permissions": {"deny": ["mcp__later__work"]}}));
    combine(&sandbox, 0, &[]);
    sandbox.expect(0, &["doctor"]);
    sandbox.expect(0, &["add", "later", "--", crate::support::BINARY, "demo", "--era", "legacy"]);
    assert!(sandbox.expect(1, &["doctor"]).stdout.contains("--combined"));
    combine(&sandbox, 0, &[]);
    sandbox.expect(0, &["doctor"]);
}
