//! The catalogue of a lazy server.

use serde_json::{Value, json};

use crate::fixtures;
use crate::gateway::SERVE;
use crate::mock::{Mock, SERVER};
use crate::support::{Listening, initialize, modern};

#[test]
fn a_lazy_server_is_described_and_listed_from_its_catalogue_alone() {
    let stored = |folder: &str| fixtures::json(&format!("{folder}/ab97d0cc95ed0d2519e2c16a143455ca.json"));
    is_served_from("catalogues", &stored("catalogues"));
    is_served_from("../v2/catalogues", &stored("../v2/catalogues")["offers"][0]);
}

fn is_served_from(folder: &str, stored: &Value) {
    let sandbox = fixtures::sandbox_with(folder, "home/cache/catalogues");
    // The file's name is a digest of the URL and the last four of these settings.
    let docs = json!({
        "url": format!("{SERVER}/open"),
        "start": "lazy",
        "headers": {"X-Team": "fixtures"},
        "protocol": "modern",
        "capabilities": ["elicitation"],
        "roots": ["file:///project"],
    });
    sandbox.write("home/mcp.json", json!({"mcpServers": {"docs": docs}}));
    let mock = Mock::start();
    let gateway = Listening::start(&mut mock.command(&sandbox, &SERVE));
    let post = |message| gateway.post("/servers/docs/mcp", &message, &[]).body;

    let description = &post(initialize())["result"];
    for field in ["serverInfo", "instructions"] {
        assert_eq!(description[field], stored["description"][field]);
    }
    for kind in ["tools", "prompts", "resources"] {
        let method = format!("{kind}/list");
        assert!(description["capabilities"][kind].is_object(), "{description}");
        assert_eq!(post(modern(1, &method, json!({})))["result"][kind], stored[&method]);
    }
    // The catalogue also records that the server lacks this method.
    assert_eq!(post(modern(1, "resources/templates/list", json!({})))["error"]["code"], -32601);
    let requests = mock.requests(SERVER);
    assert!(requests.is_empty(), "the server was woken: {requests:?}");
}
