//! What `disconnect` gives back after the file, its link or the record has changed.

use serde_json::json;

use crate::support::Sandbox;

const CURSOR: &str = "user/.cursor/mcp.json";
const CODEX: &str = "user/.codex/config.toml";

const COMMENTED_JSON: &str = r#"{
  "theme": "dark",
  "mcpServers": {
    // about the first
    "first": { // inside
      "command": "x"
    }, // after the first
    "off": {"command": "y", "disabled": true, "env": {"K": "hunter2-staying"}},
    /* about docs */
    "docs": {
      // where it is
      "url": "https://a.example/mcp?key=hunter2-url", // for now
      "headers": {
        // from the vault
        "Authorization": "Bearer hunter2-header"
      },
      "timeout": 5
    }
  }
}
"#;
const COMMENTED_TOML: &str = r#"theme = "dark"

# about docs
[mcp_servers.docs]
# where it is
url = "https://a.example/mcp?key=hunter2-url" # for now
bearer_token_env_var = "TOKEN"
http_headers = { X-Key = "hunter2-header" } # from the vault
tool_timeout_sec = 5

[mcp_servers.off]
command = "y"
enabled = false
env = { K = "hunter2-staying" }

[other]
a = 1
"#;

fn records(sandbox: &Sandbox) -> String {
    let files = sandbox.path("home/state/connected").read_dir().unwrap();
    files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

fn edit(sandbox: &Sandbox, file: &str, old: &str, new: &str) {
    assert!(sandbox.text(file).contains(old), "{old}: {}", sandbox.text(file));
    sandbox.write(file, sandbox.text(file).replace(old, new));
}

#[test]
fn comments_and_order_come_back_after_an_unrelated_edit_and_the_record_has_no_secret() {
    let one_line = r#"{"theme":"dark","mcpServers":{"docs":{"url":"https://a.example/?hunter2-url","timeout":5},"off":{"command":"y","disabled":true}}}"#;
    for (file, text) in [(CURSOR, COMMENTED_JSON), (CODEX, COMMENTED_TOML), (CURSOR, one_line)] {
        for (mode, secret) in [("--remote", "hunter2"), ("--combined", "hunter2-staying")] {
            let sandbox = Sandbox::new();
            sandbox.write(file, text);
            sandbox.expect(0, &["connect", mode, "--yes"]);
            assert!(!records(&sandbox).contains(secret), "{mode}: {}", records(&sandbox));
            edit(&sandbox, file, "dark", "much lighter");
            sandbox.expect(0, &["disconnect", "--yes"]);
            let (back, expected) = (sandbox.text(file), text.replace("dark", "much lighter"));
            // Spaces beside the edited value may differ.
            let words = |text: &str| text.split_whitespace().collect::<String>();
            assert!(
                back == expected || text == one_line && words(&back) == words(&expected),
                "{mode}: {back}"
            );
        }
    }
}

#[test]
fn a_rotated_token_keeps_its_comments() {
    for (file, text) in [(CURSOR, COMMENTED_JSON), (CODEX, COMMENTED_TOML)] {
        let sandbox = Sandbox::new();
        sandbox.write(file, text);
        sandbox.expect(0, &["connect", "--remote", "--yes"]);
        edit(&sandbox, file, "hunter2-header", "a-rotated-token");
        sandbox.expect(0, &["disconnect", "--yes"]);
        assert_eq!(sandbox.text(file), text.replace("hunter2-header", "a-rotated-token"));
    }
}

#[test]
fn a_remote_entry_is_unwrapped_in_its_hosts_words_without_the_record() {
    let (sandbox, url) = (Sandbox::new(), "https://a.example/mcp");
    let files = [
        (
            "user/.gemini/settings.json",
            json!({"a": {"httpUrl": url, "headers": {"K": "v"}}, "b": {"url": url}}),
        ),
        ("user/.codeium/windsurf/mcp_config.json", json!({"a": {"serverUrl": url}})),
        (
            "user/.cline/data/settings/cline_mcp_settings.json",
            json!({"a": {"type": "streamableHttp", "url": url}}),
        ),
    ];
    for (file, servers) in &files {
        sandbox.write(file, json!({"mcpServers": servers}));
    }
    let keys = [
        "bearer_token_env_var = \"TOKEN\"",
        "http_headers = { A = \"b\" }",
        "env_http_headers = { C = \"D\" }",
    ];
    sandbox.write(CODEX, format!("[mcp_servers.a]\nurl = '{url}'\n{}\n", keys.join("\n")));
    sandbox.expect(0, &["connect", "--remote", "--yes"]);
    std::fs::remove_dir_all(sandbox.path("home/state")).unwrap();
    sandbox.expect(0, &["disconnect", "--yes"]);
    for (file, servers) in files {
        assert_eq!(sandbox.json(file)["mcpServers"], servers);
    }
    let codex = sandbox.text(CODEX);
    assert!(keys.iter().all(|key| codex.lines().any(|line| line == *key)), "{codex}");
}

#[test]
fn a_token_variable_that_was_renamed_keeps_its_new_name() {
    let sandbox = Sandbox::new();
    sandbox.write(CODEX, COMMENTED_TOML);
    sandbox.expect(0, &["connect", "--remote", "--yes"]);
    edit(&sandbox, CODEX, "TOKEN", "RENAMED");
    sandbox.expect(0, &["disconnect", "--yes"]);
    let back = sandbox.text(CODEX);
    assert!(back.contains("bearer_token_env_var = \"RENAMED\"") && !back.contains("TOKEN"), "{back}");
}

#[test]
fn an_entry_that_server_replaced_keeps_its_variables_and_later_edits() {
    let sandbox = Sandbox::new();
    sandbox.expect(0, &["add", "db", "--", "x"]);
    sandbox.write(CODEX, "[mcp_servers.db]\ncommand = 'x' # why\nenv_vars = ['TOKEN']\nrequired = true\n");
    let connect = || sandbox.expect(0, &["connect", "codex", "--server", "db", "--yes"]);
    connect();
    assert_eq!(sandbox.json("home/mcp.json")["mcpServers"]["db"]["env_vars"], json!(["TOKEN"]));
    edit(&sandbox, CODEX, "required = true", "disabled_tools = [\"wipe\"]");
    edit(&sandbox, CODEX, "TOKEN", "TOKEN\", \"REGION");
    edit(&sandbox, CODEX, "--lazy", "--old-flag");
    connect();
    sandbox.expect(0, &["disconnect", "--yes"]);
    let back = sandbox.text(CODEX);
    let kept = ["command = 'x' # why", "disabled_tools = [\"wipe\"]", "TOKEN", "REGION"];
    assert!(kept.iter().all(|part| back.contains(part)), "{back}");
    assert!(["required", "args", "ERASPAN"].iter().all(|part| !back.contains(part)), "{back}");
}

#[cfg(unix)]
#[test]
fn the_record_is_found_after_the_file_has_become_a_link() {
    let sandbox = Sandbox::new();
    sandbox.write(CURSOR, COMMENTED_JSON);
    sandbox.expect(0, &["connect", "--combined", "--yes"]);
    std::fs::rename(sandbox.path(CURSOR), sandbox.path("dotfile.json")).unwrap();
    std::os::unix::fs::symlink("../../dotfile.json", sandbox.path(CURSOR)).unwrap();
    sandbox.expect(0, &["disconnect", "--yes"]);
    assert_eq!((sandbox.text("dotfile.json").as_str(), records(&sandbox).as_str()), (COMMENTED_JSON, ""));
}

#[cfg(unix)]
#[test]
fn a_link_that_had_no_target_has_none_again() {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("user/.cursor")).unwrap();
    std::os::unix::fs::symlink("../../dotfile.json", sandbox.path(CURSOR)).unwrap();
    sandbox.expect(0, &["add", "db", "--", "x"]);
    sandbox.expect(0, &["connect", "cursor", "--all", "--yes"]);
    sandbox.expect(0, &["disconnect", "--yes"]);
    assert!(sandbox.path(CURSOR).is_symlink() && !sandbox.path("dotfile.json").exists());
}

#[test]
fn another_program_with_our_flags_is_left_alone() {
    let sandbox = Sandbox::new();
    let entry =
        |last: &[&str]| json!({"command": "mytool", "args": ([&["stdio", "--from", "a"], last].concat())});
    let servers = json!({"mcpServers": {"a": entry(&["--", "b"]), "b": entry(&["--remote"])}});
    sandbox.write(CURSOR, &servers);
    sandbox.expect(0, &["disconnect", "--yes"]);
    assert_eq!(sandbox.json(CURSOR), servers);
}

#[test]
fn a_project_that_was_reverted_by_hand_is_no_longer_reported() {
    let (sandbox, servers) = (Sandbox::new(), json!({"mcpServers": {"db": {"command": "x"}}}));
    sandbox.write(".mcp.json", &servers);
    sandbox.expect(0, &["connect", "--file", ".mcp.json", "--yes"]);
    let is_reported =
        || sandbox.expect(0, &["disconnect", "cursor", "--yes"]).stderr.contains("still connected");
    assert!(is_reported());
    sandbox.write(".mcp.json", &servers);
    assert!(!is_reported());
}

#[test]
fn mixed_line_ends_come_back_also_on_the_lines_that_were_removed() {
    let ends = ["\r\n", "\n"].into_iter().cycle();
    let text: String = COMMENTED_JSON.lines().zip(ends).flat_map(|(line, end)| [line, end]).collect();
    for mode in ["--remote", "--combined"] {
        let sandbox = Sandbox::new();
        sandbox.write(CURSOR, &text);
        sandbox.expect(0, &["connect", mode, "--yes"]);
        sandbox.expect(0, &["disconnect", "--yes"]);
        assert_eq!(sandbox.text(CURSOR), text, "{mode}");
    }
}
