use serde_json::{Value, json};

use crate::host::shown;
use crate::offered::{echoes, list, recorded, write_recorder};
use crate::support::{BINARY, Ran, Sandbox};

fn import(sandbox: &Sandbox, arguments: &[&str]) -> Ran {
    Ran::of(sandbox.as_user(&[&["import"], arguments].concat()).env("SECRET", "from-the-process"), "")
}

fn own(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.0.path().join("home/mcp.json")).unwrap_or_default()
}

fn with_hosts() -> Sandbox {
    let (sandbox, files) =
        (Sandbox::new(), json!({"command": "npx", "args": ["files", "--key=in-the-file"]}));
    let itself = json!({"command": BINARY, "args": ["stdio"]});
    sandbox.write(
        "user/.cursor/mcp.json",
        json!({"mcpServers": {"files": files, "eraspan": itself, "off": {"disabled": true}}}),
    );
    let docs = json!({"httpUrl": "https://a.example/mcp", "headers": {"K": "$SECRET"}, "timeout": 1500, "trust": true});
    sandbox.write("user/.gemini/settings.json", json!({"mcpServers": {"files": files, "docs": docs}}));
    sandbox.write(
        "user/.codex/config.toml",
        "[mcp_servers.docs]\nurl = 'https://b.example'\nbearer_token_env_var = 'SECRET'",
    );
    sandbox.write("user/.config/zed/settings.json", "{broken");
    sandbox.write("user/.claude.json", json!({"projects": {sandbox.0.path().to_str().unwrap(): {"mcpServers": {"local": {"type": "sse", "url": "https://c.example"}}}}}));
    sandbox.write(".mcp.json", json!({"mcpServers": {"cloned": {"command": "x"}}}));
    sandbox
}

#[test]
fn the_installed_hosts_servers_are_written_with_their_references() {
    let sandbox = with_hosts();
    let ran = import(&sandbox, &["--yes"]);
    let servers = json!({
        "files": {"command": "npx", "args": ["files", "--key=in-the-file"]},
        "docs": {"url": "https://a.example/mcp", "headers": {"K": "${SECRET}"}, "callTimeout": "1500ms"},
        "docs-2": {"url": "https://b.example", "headers": {"Authorization": "Bearer ${SECRET}"}},
    });
    assert_eq!(
        serde_json::from_str::<Value>(&own(&sandbox)).ok(),
        Some(json!({"mcpServers": servers})),
        "{ran:?}"
    );
    for words in [
        "starts eraspan itself",
        "disabled",
        "without trust",
        &shown(".config/zed/settings.json:1:"),
        "[mcp_servers.eraspan]",
    ] {
        assert!(ran.stdout.contains(words), "{words}: {ran:?}");
    }
    assert!(
        !ran.stdout.contains("in-the-file") && ran.stderr.contains("eraspan import .mcp.json"),
        "{ran:?}"
    );
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&sandbox.path("home/mcp.json").metadata().unwrap()) & 0o077,
        0
    );
}

#[test]
fn a_projects_servers_are_taken_only_by_name_or_on_request() {
    for (arguments, expected) in [
        (&["--yes"][..], [false, false]),
        (&["--yes", "user/.claude.json"], [true, false]),
        (&["--yes", "--project"], [true, true]),
    ] {
        let sandbox = with_hosts();
        let ran = import(&sandbox, arguments);
        assert_eq!(["local", "cloned"].map(|name| own(&sandbox).contains(name)), expected, "{ran:?}");
    }
}

#[test]
fn nothing_is_written_unconfirmed() {
    let sandbox = with_hosts();
    let ran = import(&sandbox, &[]);
    assert!(ran.code == Some(2) && ran.stdout.contains("files") && ran.stderr.contains("--yes"), "{ran:?}");
    assert_eq!(own(&sandbox), "");
}

#[test]
fn the_users_own_entries_and_comments_stay_and_a_second_run_adds_nothing() {
    let sandbox = with_hosts();
    sandbox.write(
        "home/mcp.json",
        "{\n  // mine\n  \"mcpServers\": {\n    \"files\": { \"command\": \"my-own\" }\n  }\n}\n",
    );
    import(&sandbox, &["--yes"]);
    let first = own(&sandbox);
    assert!(
        ["// mine", "\"files\": { \"command\": \"my-own\" }", "\"files-2\""]
            .iter()
            .all(|part| first.contains(part)),
        "{first}"
    );
    assert!(import(&sandbox, &["--yes"]).stdout.contains("Nothing is new"));
    assert_eq!(own(&sandbox), first);
}

#[test]
fn a_projects_entry_runs_the_same_after_the_import() {
    let sandbox = Sandbox::new();
    write_recorder(&sandbox, "my app/run");
    // A batch file cannot record a lone quote or a line break.
    let awkward = if cfg!(windows) { "\\" } else { "\"\\\n" };
    let entry = json!({"command": "./run ${workspaceFolderBasename}", "env": {"X": format!("${{input:key}} {awkward}")}});
    sandbox.write(
        "my app/.vscode/mcp.json",
        json!({"inputs": [{"id": "key", "default": "theirs"}], "servers": {"a": entry}}),
    );
    sandbox.write("home/mcp.json", json!({"inputs": [{"id": "key", "default": "another"}]}));
    import(&sandbox, &["--yes", "my app/.vscode/mcp.json"]);
    assert_eq!(echoes(&list(&mut sandbox.command(&["stdio"]))), ["a__echo"], "{}", own(&sandbox));
    assert_eq!(recorded(&sandbox), format!("theirs {awkward}|my app|my app"));
}

#[test]
fn a_byte_order_mark_and_the_line_ends_stay() {
    let import_into = |content: &str| {
        let sandbox = with_hosts();
        sandbox.write("home/mcp.json", content);
        import(&sandbox, &["--yes"]);
        own(&sandbox)
    };
    for content in ["{\n  // mine\n  \"mcpServers\": {}\n}\n", "\n"] {
        let plain = import_into(content);
        assert!(plain.contains("files") && !plain.contains(['\r', '\u{feff}']), "{plain}");
        for (mark, line_end) in [("\u{feff}", "\n"), ("", "\r\n"), ("\u{feff}", "\r\n")] {
            let styled = |text: &str| format!("{mark}{}", text.replace('\n', line_end));
            assert_eq!(import_into(&styled(content)), styled(&plain));
        }
    }
}
