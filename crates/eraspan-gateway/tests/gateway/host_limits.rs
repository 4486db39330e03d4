use eraspan::Era;
use serde_json::{Value, json};

use crate::support::{Client, Mock, config_of};

const LONG: [&str; 2] = [
    "add_pull_request_review_comment_to_pending_review",
    "add_pull_request_review_comment_to_pending_review_v2",
];

fn from(host: &str, mut params: Value) -> Value {
    params["_meta"] = json!({"io.modelcontextprotocol/clientInfo": {"name": host, "version": "1"}});
    params
}

#[tokio::test(start_paused = true)]
async fn names_leave_room_for_the_hosts_prefix_and_work_before_any_list() {
    let mocks = [Mock { tools: LONG.into(), ..Mock::named("github") }, Mock::named("b")];
    let mut client = Client::connect(Era::Modern, config_of(&mocks)).await;
    for (host, longest) in [("claude-code", 50), ("gemini-cli-mcp-client", 51), ("another", 60)] {
        let listed = client.result("tools/list", from(host, json!({}))).await;
        let names: Vec<&str> =
            listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
        assert_eq!((names.iter().map(|name| name.len()).max(), names[2]), (Some(longest), "b__echo"));
        for (name, own) in names.iter().zip(LONG) {
            let mut fresh = Client::connect(Era::Legacy, config_of(&mocks)).await;
            assert_eq!(
                fresh.result("tools/call", json!({"name": name})).await["said"],
                format!("github {own}")
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn instructions_share_the_hosts_limit_and_the_rest_is_a_resource() {
    let wordy = |name| Mock {
        more_instructions: format!("{}The end of {name}.", " Be careful.".repeat(300)),
        ..Mock::named(name)
    };
    let mut client =
        Client::connect(Era::Modern, config_of(&[wordy("a"), wordy("b"), Mock::named("c")])).await;
    let whole = client.hello["instructions"].clone();
    let described = client.result("server/discover", from("claude-code", json!({}))).await;
    let cut = described["instructions"].as_str().unwrap();
    assert!((4_000..=4_096).contains(&cut.chars().count()) && !cut.contains("The end"), "{cut}");
    assert!(["Use a.", "Use b.", "Use c.\n"].iter().all(|start| cut.contains(start)), "{cut}");

    assert_eq!(client.listed("resources/list", "resources", "uri").await, [""; 0]);
    let uri =
        client.result("resources/list", from("claude-code", json!({}))).await["resources"][0]["uri"].take();
    assert!(cut.contains(uri.as_str().unwrap()));
    assert_eq!(client.result("resources/read", json!({"uri": uri})).await["contents"][0]["text"], whole);
}
