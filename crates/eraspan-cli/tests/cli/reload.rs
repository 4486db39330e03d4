use serde_json::{Value, json};

use crate::support::{Listening, Sandbox, demo_entry, eventually, modern, text_of};

#[test]
fn a_changed_file_restarts_only_its_changed_entries_and_moves_their_endpoints() {
    let (sandbox, entry) = (Sandbox::new(), demo_entry("legacy"));
    sandbox
        .write("home/mcp.json", json!({"mcpServers": {"kept": entry, "changed": entry, "removed": entry}}));
    let gateway = Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0"]));
    let post = |server: &str, message: Value| gateway.post(&format!("/servers/{server}/mcp"), &message, &[]);
    let increment = |server| {
        text_of(&post(server, modern(1, "tools/call", json!({"name": "increment"}))).body).to_owned()
    };
    let exists = |server| post(server, modern(1, "tools/list", json!({}))).status == 200;
    assert_eq!(["kept", "changed"].map(increment), ["1", "1"]);

    sandbox.write("home/mcp.json", "{ broken");
    assert_eq!(increment("removed"), "1");
    sandbox.write(
        "home/mcp.json",
        json!({"mcpServers": {"new": entry, "changed": demo_entry("modern"), "kept": entry}}),
    );
    eventually("the reload", || !exists("removed"));
    assert_eq!(["kept", "changed", "new"].map(increment), ["2", "1", "1"]);

    sandbox.write("home/mcp.json", json!({"mcpServers": {}}));
    eventually("the reload", || !exists("kept"));
}
