use std::time::Duration;

use eraspan::Era;
use eraspan_gateway::Config;
use serde_json::json;

use crate::support::{Client, ERAS, Mock, config_of};

#[tokio::test(start_paused = true)]
async fn every_tool_is_callable_under_its_listed_name() {
    const LONG: &str = "a_name_that_is_far_too_long_to_fit_behind_any_prefix_in_64_characters";
    for era in ERAS {
        let first = Mock { tools: vec!["b__c", "x.y", "x_y", LONG], ..Mock::named("a") };
        let mut client =
            Client::connect(era, config_of(&[first, Mock { tools: vec!["c"], ..Mock::named("a__b") }])).await;
        let mut said = Vec::new();
        for name in client.tools().await {
            assert!(name.len() <= 64 && !name.contains('.'), "{name}");
            said.push(client.result("tools/call", json!({"name": name})).await["said"].take());
        }
        assert_eq!(said, ["a b__c", "a x.y", "a x_y", &format!("a {LONG}"), "a__b c"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_collision_has_one_winner_whichever_name_is_called_first() {
    let servers = [
        Mock { tools: vec!["c"], ..Mock::named("a__b") },
        Mock { tools: vec!["b__c", "d"], ..Mock::named("a") },
    ];
    let mut client = Client::connect(Era::Modern, config_of(&servers)).await;
    client.result("tools/call", json!({"name": "a__d"})).await;
    assert_eq!(client.result("tools/call", json!({"name": "a__b__c"})).await["said"], "a__b c");
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_wait_for_another_server() {
    let slow = Mock { starts_after: Duration::from_secs(50), ..Mock::named("slow") };
    let mut client = Client::connect(Era::Legacy, config_of(&[slow.clone(), Mock::named("quick")])).await;
    assert_eq!(client.result("tools/call", json!({"name": "quick__echo"})).await["said"], "quick echo");
    assert!(slow.methods.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unknown_tool_is_named_and_reaches_no_server() {
    let mock = Mock::named("a");
    let mut client = Client::connect(Era::Modern, config_of(std::slice::from_ref(&mock))).await;
    let error = client.request("tools/call", json!({"name": "a__nothing"})).await["error"].take();
    assert_eq!(error["code"], -32602);
    assert!(error["message"].as_str().unwrap().contains("a__nothing"));
    assert!(!mock.methods.lock().contains(&"tools/call".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn prompts_and_their_completions_lose_their_prefix() {
    let servers = ["a", "b"].map(|name| Mock { prompts: vec!["hi"], ..Mock::named(name) });
    let mut client = Client::connect(Era::Modern, config_of(&servers)).await;
    assert_eq!(client.result("prompts/get", json!({"name": "b__hi"})).await["said"], "b hi");
    let completed =
        client.result("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "b__hi"}})).await;
    assert_eq!(completed["said"], "b hi");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_method_passes_only_where_one_server_could_be_meant() {
    let mut alone = Client::connect(Era::Modern, config_of(&[Mock::named("a")])).await;
    assert_eq!(alone.result("vendor/extra", json!({"name": "x"})).await["said"], "a x");
    let mut several = Client::connect(Era::Modern, config_of(&[Mock::named("a"), Mock::named("b")])).await;
    assert_eq!(several.request("vendor/extra", json!({})).await["error"]["code"], -32601);
}

#[tokio::test(start_paused = true)]
async fn one_unnamed_server_is_transparent() {
    for era in ERAS {
        let mut client = Client::connect(era, Config::single("a", Mock::named("a").options())).await;
        assert_eq!(client.hello["instructions"], "Use a.");
        assert_eq!(client.hello["capabilities"], json!({"tools": {}, "completions": {}}));
        assert_eq!(client.tools().await, ["echo"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_server_hears_the_capabilities_of_a_modern_pipes_first_call() {
    let mock = Mock::named("a");
    let mut client = Client::connect(Era::Modern, config_of(std::slice::from_ref(&mock))).await;
    for (declared, starts) in [("elicitation", 2), ("sampling", 2)] {
        client.capabilities = json!({declared: {}});
        client.result("tools/call", json!({"name": "a__echo"})).await;
        assert_eq!(mock.starts(), starts);
    }
}
