use std::sync::atomic::{AtomicUsize, Ordering};

use eraspan::Era;
use eraspan_gateway::config::{Config, Reader};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Client, Mock};

fn write(folder: &TempDir, name: &str, content: &str) -> std::path::PathBuf {
    let path = folder.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

async fn unavailable(config: Config) -> String {
    let config = config.with_server("good", Mock::named("good").options());
    let result = Client::connect(Era::Modern, config).await.result("tools/list", json!({})).await;
    result["_meta"]["eraspan/unavailable"][0]["error"].as_str().unwrap_or_default().to_owned()
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_honoured_fails_the_entry_in_the_hosts_own_words() {
    for (name, content, words) in [
        ("a.json", r#"{"mcpServers": {"a": {"comand": "hush"}}}"#, r#"did you mean "command""#),
        (
            "a.json",
            r#"{"mcpServers": {"a": {"command": "hush", "excludeTool": ["x"]}}}"#,
            r#"mean "excludeTools""#,
        ),
        (
            "a.json",
            r#"{"mcpServers": {"a": {"command": "hush", "inheritenv": false}}}"#,
            r#"mean "inheritEnv""#,
        ),
        (
            "a.json",
            r#"{"mcpServers": {"a": {"command": "hush", "disabledTools": ["[hush"]}}}"#,
            r#""disabledTools" ("#,
        ),
        ("a.json", r#"{"mcpServers": {"a": {"command": "hush && hush"}}}"#, "needs a shell"),
        ("a.json", r#"{"mcpServers": {"a": {"command": "hush 'hush"}}}"#, "quote"),
        ("a.json", r#"{"mcpServers": {"a": {"command": "hush", "envFile": "none"}}}"#, r#""envFile" ("#),
        ("a.json", r#"{"servers": {"a": {"command": "hush", "sandboxEnabled": true}}}"#, "sandbox"),
        ("a.json", r#"{"servers": {"a": {"command": "${input:my-key}"}}}"#, "ERASPAN_INPUT_MY_KEY"),
        ("a.json", r#"{"servers": {"a": {"command": "${command:pick}"}}}"#, "only its host"),
        (
            ".gemini/settings.json",
            r#"{"tools": {"sandbox": "docker"}, "mcpServers": {"a": {"command": "hush"}}}"#,
            "sandbox",
        ),
        (".mcp.json", r#"{"mcpServers": {"a": {"command": "hush", "timeout": "hush"}}}"#, r#""timeout" ("#),
        (
            "a.json",
            r#"{"context_servers": {"a": {"url": "http://127.0.0.1:9", "headers": {"K": "${hush}"}}}}"#,
            "placeholder",
        ),
        (
            "a.json",
            r#"{"mcpServers": {"a": {"url": "http://127.0.0.1:9", "headers": {"K": "Bearer $T"}}}}"#,
            "placeholder",
        ),
        (
            "a.toml",
            "mcp_servers.a = { url = 'http://127.0.0.1:9', bearer_token_env_var = 'NOT_SET_' }",
            "NOT_SET_",
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let error = unavailable(Config::read(&[write(&folder, name, content)]).unwrap()).await;
        assert!(error.contains(words) && error.contains(&format!("{name}:1")), "{content}: {error}");
        assert!(!error.contains("hush"), "{error}");
    }
}

#[test]
fn a_broken_file_is_located_and_not_quoted() {
    for (name, content, words) in [
        ("a.toml", "x = 1\ntoken = hush hush", "a.toml:2:9"),
        ("a.toml", "[mcp_servers.a]\n[mcp_servers.a]", "duplicate"),
        ("a.toml", &format!("x = {}", "[".repeat(100_000)), "a.toml:1"),
        ("a.json", "{\n“hush”: 1}", "curly quotes"),
        ("a.json", r#"{"mcpservers": {}}"#, r#"did you mean "mcpServers""#),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let error = Config::read(&[write(&folder, name, content)]).err().unwrap().to_string();
        assert!(error.contains(words) && !error.contains("hush"), "{error}");
    }
}

#[test]
fn an_input_is_asked_for_once_and_only_if_it_is_needed() {
    static ASKED: AtomicUsize = AtomicUsize::new(0);
    let reader = Reader::with_prompt(|input| {
        assert!(input.id == "key" && input.is_secret);
        Some(ASKED.fetch_add(1, Ordering::Relaxed).to_string())
    });
    let content = json!({
        "inputs": [{"id": "key", "password": true}, {"id": "given", "default": "x"}],
        "servers": {
            "a": {"command": "${input:key}", "args": ["${input:key}", "${input:given}"]},
            "off": {"command": "${input:other}", "disabled": true},
        },
    });
    let folder = tempfile::tempdir().unwrap();
    let files = [write(&folder, "mcp.json", &content.to_string())];
    assert!(reader.read(&files).is_ok() && reader.read(&files).is_ok());
    assert_eq!(ASKED.load(Ordering::Relaxed), 1);
}

#[test]
fn a_config_knows_the_files_that_it_depends_on() {
    let folder = tempfile::tempdir().unwrap();
    let content =
        r#"{"mcpServers": {"a": {"command": "${NOT_SET_:-x}", "args": ["${file:key}"], "envFile": "vars"}}}"#;
    let config = Config::read(&[write(&folder, ".cursor/mcp.json", content)]).unwrap();
    assert_eq!(
        config.files(),
        [".cursor/mcp.json", ".env", ".env.local", "key", "vars"].map(|name| folder.path().join(name))
    );
}

#[tokio::test(start_paused = true)]
async fn an_entry_for_our_own_address_is_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let own = listener.local_addr().unwrap();
    let content = json!({"mcpServers": {"a": {"url": format!("http://localhost:{}/mcp", own.port())}}});
    let mut config = Config::read(&[write(&folder, "mcp.json", &content.to_string())]).unwrap();
    config.skip_own_address(own);
    assert_eq!(unavailable(config).await, "");
}
