//! What `connect` and `disconnect` do to the hosts' files.

use serde_json::json;

use crate::host::{binary, escaped_binary, shown};
use crate::support::Sandbox;

/// A file of each host, as people and programs write them.
const FILES: [(&str, &str, &str); 11] = [
    (
        "claude-code",
        ".claude.json",
        r#"{"n":12345678901234567890123,"mcpServers":{"db":{"command":"x","args":[],"env":{"K":"hunter2-secret"}}},"projects":{"/p":{"mcpServers":{"db":{"command":"y"}}}}}"#,
    ),
    (
        "claude-desktop",
        ".config/Claude/claude_desktop_config.json",
        "{\n    \"mcpServers\": {\n        \"db\": {\n            \"command\": \"C:\\\\x\\u00e9\"\n        }\n    }\n}",
    ),
    (
        "codex",
        ".codex/config.toml",
        "\u{feff}# mine\r\n[mcp_servers.db]\r\ncommand = 'x' # why\r\n\r\n[mcp_servers.db.env]\r\nK = 'hunter2-secret'\n\r\n[other]\r\na = 1",
    ),
    ("codex", ".codex/config.toml", "# mine\nmcp_servers = { db = { command = \"x\", args = [\"a\"] } }\n"),
    (
        "gemini",
        ".gemini/settings.json",
        "{\r\n\t// mine\r\n\t\"mcp\": {\"excluded\": []},\r\n\t\"mcpServers\": {\"db\": {\"command\": \"x\", \"trust\": true}}\r\n}\r\n",
    ),
    (
        "opencode",
        ".config/opencode/opencode.jsonc",
        "{\"mcp\": {\"servers\": {\"db\": {\"type\": \"local\", \"command\": [\"x\", /* mine */ \"a\",],},},},}",
    ),
    (
        "cursor",
        ".cursor/mcp.json",
        "{\n\n  \"mcpServers\": {\n\n    \"db\": {\n\n      \"command\": \"x a\"\n\n    }\n  }\n}\n",
    ),
    (
        "vscode",
        ".config/Code/User/mcp.json",
        "{\"servers\": {\"db\": {\"type\": \"stdio\", \"command\": \"x\", \"args\": [\n  // mine\n  \"a\", 7\n]}}}",
    ),
    (
        "windsurf",
        ".codeium/windsurf/mcp_config.json",
        r#"{"mcpServers": {"db": {"args": null, "command": "x"}}}"#,
    ),
    (
        "zed",
        ".config/zed/settings.json",
        "// mine\n{\"context_servers\": {\"db\": {\"command\": {\"path\": \"x\", \"args\": []}}, \"ext\": {\"settings\": {}}}}",
    ),
    (
        "cline",
        ".cline/data/settings/cline_mcp_settings.json",
        r#"{"mcpServers": {"db": {"transport": {"type": "stdio", "command": "x"}, "autoApprove": []}}}"#,
    ),
];

#[test]
fn every_hosts_file_is_connected_once_and_comes_back_byte_for_byte() {
    for (mode, (host, name, text)) in
        ["--eager", "--combined"].into_iter().flat_map(|mode| FILES.map(|file| (mode, file)))
    {
        let (sandbox, file) = (Sandbox::new(), &format!("user/{name}"));
        sandbox.write(file, text);
        let said = sandbox.expect(0, &["connect", mode, "--dry-run"]).stdout;
        sandbox.expect(2, &["connect", host, mode]);
        assert!(said.contains("db") && !said.contains("hunter2") && sandbox.text(file) == text, "{said}");
        sandbox.expect(0, &["connect", host, mode, "--yes"]);
        let connected = sandbox.text(file);
        assert!([binary(), escaped_binary()].iter().any(|path| connected.contains(path)), "{connected}");
        assert!(mode == "--combined" || connected.contains("mine") == text.contains("mine"), "{connected}");
        sandbox.expect(0, &["connect", host, mode, "--yes"]);
        assert_eq!(sandbox.text(file), connected);
        let record = sandbox.path("home/state/connected").read_dir().unwrap().next().unwrap().unwrap().path();
        assert!(mode == "--combined" || !std::fs::read_to_string(&record).unwrap().contains("hunter2"));
        sandbox.expect(0, &["disconnect", host, "--yes"]);
        assert_eq!((sandbox.text(file).as_str(), record.exists()), (text, false), "{mode}");
    }
}

#[test]
fn edits_made_since_are_kept() {
    let (sandbox, file) = (Sandbox::new(), "user/.cursor/mcp.json");
    let text = "{\n  \"mcpServers\": {\n    \"a\": {\n      \"command\": \"x\", // why\n      \"args\": [\n        \"old\"\n      ]\n    },\n    \"b\": {\"command\": \"y\"},\n    \"c\": {\"command\": \"y\", \"args\": []}\n  }\n}\n";
    sandbox.write(file, text);
    sandbox.expect(0, &["connect", "cursor", "--yes"]);
    sandbox.write(file, sandbox.text(file).replace("\"old\"", "\"new\""));
    sandbox.expect(0, &["disconnect", "--yes"]);
    assert_eq!(sandbox.text(file), text.replace("old", "new"));
}

#[cfg(unix)]
#[test]
fn a_link_and_the_mode_survive_and_the_binarys_new_path_is_written() {
    use std::os::unix::fs::PermissionsExt;

    let (sandbox, link) = (Sandbox::new(), "user/.cursor/mcp.json");
    sandbox.write("dotfiles/mcp.json", json!({"mcpServers": {"db": {"command": "x"}}}));
    std::fs::set_permissions(sandbox.path("dotfiles/mcp.json"), PermissionsExt::from_mode(0o640)).unwrap();
    std::fs::create_dir_all(sandbox.path("user/.cursor")).unwrap();
    std::os::unix::fs::symlink("../../dotfiles/mcp.json", sandbox.path(link)).unwrap();
    sandbox.expect(0, &["connect", "--yes"]);
    let connected = sandbox.text(link);
    sandbox.write(link, connected.replace(&escaped_binary(), "/gone/eraspan"));
    assert!(sandbox.expect(1, &["doctor"]).stdout.contains("/gone/eraspan"));
    sandbox.expect(0, &["connect", "--yes"]);
    assert!(sandbox.path(link).is_symlink() && sandbox.text(link) == connected);
    assert_eq!(sandbox.path(link).metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_broken_file_is_left_alone_and_the_other_hosts_are_connected() {
    let sandbox = Sandbox::new();
    sandbox.write("user/.claude.json", "{\"mcpServers\": {");
    sandbox.write("user/.cursor/mcp.json", json!({"mcpServers": {"db": {"command": "x"}}}));
    assert!(sandbox.expect(2, &["connect", "--yes"]).stderr.contains(".claude.json:1:"));
    assert_eq!(sandbox.text("user/.claude.json"), "{\"mcpServers\": {");
    assert_eq!(sandbox.json("user/.cursor/mcp.json")["mcpServers"]["db"]["command"], binary());
}

#[test]
fn entries_that_would_lose_by_it_are_left_alone() {
    let sandbox = Sandbox::new();
    let left = json!({
        "remote": {"type": "http", "url": "https://a.example/mcp"},
        "ours": {"command": "npx", "args": ["-y", "eraspan@1", "stdio"]},
        "denied": {"command": "rm", "args": ["-rf"]},
        "sandboxed": {"command": "x", "sandboxEnabled": true},
    });
    let mut servers = left.clone();
    servers["files"] = json!({"command": "x", "args": ["/src/eraspan"]});
    sandbox.write(".mcp.json", json!({"mcpServers": servers}));
    sandbox
        .write("user/.claude/settings.json", json!({"deniedMcpServers": [{"serverCommand": ["rm", "-rf"]}]}));
    let said = sandbox.expect(0, &["connect", "--file", ".mcp.json", "--yes"]).stdout;
    let mut servers = sandbox.json(".mcp.json")["mcpServers"].take();
    assert_eq!(servers.as_object_mut().unwrap().remove("files").unwrap()["command"], binary());
    assert_eq!((servers, said.matches("is left alone").count()), (left, 4), "{said}");
}

#[test]
fn a_file_that_connect_made_is_removed_again() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, &["add", "db", "--", "x"]);
    for host in ["codex", "vscode", "zed", "opencode"] {
        sandbox.expect(0, &["connect", host, "--all", "--yes"]);
    }
    assert!(sandbox.text("user/.codex/config.toml").starts_with("[mcp_servers.db]\ncommand = "));
    assert_eq!(sandbox.json("user/.config/Code/User/mcp.json")["servers"]["db"]["type"], "stdio");
    assert_eq!(sandbox.json("user/.config/opencode/opencode.json")["mcp"]["db"]["command"][0], binary());
    sandbox.expect(0, &["disconnect", "--yes"]);
    assert!(
        !sandbox.path("user/.codex/config.toml").exists()
            && !sandbox.path("user/.config/zed/settings.json").exists()
    );
}

#[test]
fn codex_is_told_to_pass_on_what_the_servers_need() {
    let (sandbox, file) = (Sandbox::new(), "user/.codex/config.toml");
    let docs = "[mcp_servers.docs]\nurl = 'https://a.example'\nbearer_token_env_var = 'DOCS_TOKEN'\n";
    let text = format!(
        "{docs}\n[mcp_servers.db] # why\ncommand = 'x'\nenv_vars = ['REGION']\ntool_timeout_sec = 900\n"
    );
    sandbox.write(file, &text);
    sandbox.expect(0, &["connect", "codex", "--remote", "--yes"]);
    assert!(sandbox.text(file).contains("Bearer ${DOCS_TOKEN}") && !sandbox.text(file).contains("url"));
    sandbox.expect(0, &["connect", "codex", "--combined", "--yes"]);
    let connected = sandbox.text(file);
    assert!(
        connected.contains("env_vars = [\"DOCS_TOKEN\", \"REGION\"]\n")
            && connected.contains("tool_timeout_sec = 900"),
        "{connected}"
    );
    sandbox.write(file, connected.replace(", \"REGION\"", ""));
    assert!(sandbox.expect(1, &["doctor"]).stdout.contains("withholds REGION"));
    sandbox.write(file, format!("model = 'new'\n{connected}"));
    sandbox.expect(0, &["disconnect", "codex", "--yes"]);
    let back = sandbox.text(file);
    assert!(
        ["model = 'new'", "# why", "DOCS_TOKEN", "https://a.example"].iter().all(|part| back.contains(part))
            && !back.contains("eraspan"),
        "{back}"
    );
}

#[test]
fn combining_refuses_a_rule_that_it_cannot_carry() {
    let servers = json!({"mcpServers": {"db": {"command": "x"}}});
    let cases = [
        (
            ".claude.json",
            "user/.claude/settings.json",
            json!({"permissions": {"deny": ["mcp__db__sql(drop:*)"]}}).to_string(),
        ),
        (
            ".claude.json",
            "user/.claude/settings.json",
            json!({"hooks": {"PreToolUse": [{"matcher": "mcp__db__.*"}]}}).to_string(),
        ),
        (
            ".claude.json",
            "user/.claude/agents/a.md",
            "---\ndisallowedTools: Bash, mcp__db__sql\n---\n".into(),
        ),
        (
            ".gemini/settings.json",
            "user/.gemini/policies/a.toml",
            "[[rule]]\nmcpName = 'db'\nargsPattern = 'drop'\ndecision = 'deny'".into(),
        ),
        (
            ".cursor/mcp.json",
            "user/.cursor/cli-config.json",
            json!({"permissions": {"deny": ["Mcp(db:sql)"]}}).to_string(),
        ),
    ];
    for (host_file, rule_file, rules) in cases {
        let (sandbox, host_file) = (Sandbox::new(), &format!("user/{host_file}"));
        sandbox.write(host_file, &servers);
        sandbox.write(rule_file, rules);
        assert!(sandbox.expect(2, &["connect", "--combined", "--yes"]).stderr.contains(&shown(rule_file)));
        assert!(sandbox.json(host_file) == servers && !sandbox.path("home/mcp.json").exists());
    }
}

#[test]
fn entries_that_stay_eager_are_not_shown_as_lazy() {
    let sandbox = Sandbox::new();
    sandbox.write("user/.cursor/mcp.json", json!({"mcpServers": {"db": {"command": "x"}}}));
    sandbox.expect(0, &["connect", "--eager", "--yes"]);
    assert!(!sandbox.expect(0, &["connect", "--yes"]).stdout.contains("--lazy"));
}

#[test]
fn a_combined_entry_keeps_its_flags_when_the_binary_has_moved() {
    let (sandbox, file) = (Sandbox::new(), "user/.cursor/mcp.json");
    sandbox.write(file, json!({"mcpServers": {"db": {"command": "x"}}}));
    sandbox.expect(0, &["connect", "--combined", "--search", "--eager", "--yes"]);
    let connected = sandbox.text(file);
    sandbox.write(file, connected.replace(&escaped_binary(), "/gone/eraspan"));
    let said = sandbox.expect(1, &["doctor"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(said.contains("connect cursor --combined --search --eager"), "{said}");
    sandbox.expect(0, &["connect", "--yes"]);
    assert_eq!(sandbox.text(file), connected);
}

#[cfg(unix)]
#[test]
fn a_host_gets_the_link_by_which_the_binary_was_started() {
    let sandbox = Sandbox::new();
    let link = sandbox.path("eraspan");
    std::os::unix::fs::symlink(binary(), &link).unwrap();
    sandbox.write("mcp.json", json!({"mcpServers": {"db": {"command": "x"}}}));
    for (file, arguments) in
        [("mcp.json", &["connect", "--yes"][..]), ("hooks.json", &["hook", "install", "--host", "cursor"])]
    {
        let mut command = std::process::Command::new(&link);
        command.args(arguments).arg("--file").arg(sandbox.path(file)).env_clear();
        let output = command.env("HOME", sandbox.path("user")).output().unwrap();
        assert!(sandbox.text(file).contains(link.to_str().unwrap()), "{output:?}");
    }
}
