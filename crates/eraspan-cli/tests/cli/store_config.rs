//! The setting `"store"`, where no server is needed.

use serde_json::{Value, json};

use crate::scripts::Script;
use crate::support::{Ran, Sandbox, demo_entry};

const KEY: &str = "01234567890123456789012345678901";

fn run(store: Value, entry: Value, keys: &[(&str, &str)], arguments: &[&str]) -> Ran {
    let sandbox = Sandbox::new();
    sandbox.write("mcp.json", json!({"mcpServers": {"a": entry}, "eraspan": {"store": store}}));
    let mut command = sandbox.command(&[arguments, &["--config", "mcp.json"]].concat());
    command.env_remove("ERASPAN_KEY").env_remove("ERASPAN_KEY_FALLBACK");
    Ran::of(command.envs(keys.iter().copied()), "")
}

#[test]
fn a_store_that_cannot_be_used_is_refused_without_its_password() {
    let (url, key) = ("redis://:hunter2@127.0.0.1:1", ("ERASPAN_KEY", KEY));
    for (store, keys, said) in [
        (json!(url), &[][..], "needs ERASPAN_KEY to hold 32"),
        (json!(url), &[("ERASPAN_KEY", "hunter2")], "needs ERASPAN_KEY to hold 32"),
        (json!(url), &[key, ("ERASPAN_KEY_FALLBACK", "hunter2")], "needs ERASPAN_KEY_FALLBACK"),
        (json!("redis://:hunter2/x@127.0.0.1"), &[key], "percent-encoded"),
        (json!("https://:hunter2@127.0.0.1"), &[key], "must be redis://"),
        (json!({"prefix": "a"}), &[key], "needs a \"url\""),
        (json!({"url": url, "prefix": "a*"}), &[key], "needs a \"prefix\""),
        (json!({"url": url, "prefx": "a"}), &[key], "did you mean \"prefix\""),
    ] {
        let ran = run(store, demo_entry("modern"), keys, &["serve", "--listen", "127.0.0.1:0"]);
        assert!(
            ran.code == Some(2) && ran.stderr.contains(said) && !ran.stderr.contains("hunter2"),
            "{ran:?}"
        );
    }
}

#[test]
fn children_inherit_neither_key() {
    let scripts = Sandbox::new();
    let script = Script {
        sh: r#"echo "[$ERASPAN_KEY$ERASPAN_KEY_FALLBACK]" >&2; exit 3"#,
        cmd: ">&2 echo [%ERASPAN_KEY%%ERASPAN_KEY_FALLBACK%]\nexit 3",
    };
    let entry = script.entry(&scripts);
    let url = format!("redis://127.0.0.1:{}", crate::store_server::free_port());
    let keys = [("ERASPAN_KEY", KEY), ("ERASPAN_KEY_FALLBACK", KEY), ("STORE", &url)];
    let ran = run(json!("${STORE}"), entry, &keys, &["status"]);
    assert!(ran.stdout.contains("[]"), "{ran:?}");
}
