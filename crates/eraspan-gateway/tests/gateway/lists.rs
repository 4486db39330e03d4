use std::time::Duration;

use eraspan::Era;
use serde_json::json;

use crate::support::{Client, ERAS, Mock, config_of};

fn starting_after(seconds: u64, name: &'static str) -> Mock {
    Mock { starts_after: Duration::from_secs(seconds), ..Mock::named(name) }
}

#[tokio::test(start_paused = true)]
async fn a_list_waits_for_starting_servers_and_keeps_the_order_of_the_config() {
    for era in ERAS {
        let mut client =
            Client::connect(era, config_of(&[starting_after(30, "slow"), Mock::named("quick")])).await;
        let expected =
            json!([{"name": "slow__echo", "x-owner": "slow"}, {"name": "quick__echo", "x-owner": "quick"}]);
        assert_eq!(client.result("tools/list", json!({})).await["tools"], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_misses_its_start_is_named_and_announced_when_it_comes() {
    for era in ERAS {
        let mut client =
            Client::connect(era, config_of(&[starting_after(100, "late"), Mock::named("good")])).await;
        client.subscribe(None).await;
        let result = client.result("tools/list", json!({})).await;
        assert_eq!(result["tools"].as_array().unwrap().len(), 1);
        let unavailable = &result["_meta"]["eraspan/unavailable"][0];
        assert_eq!(unavailable["server"], "late");
        assert!(unavailable["error"].as_str().unwrap().contains("startupTimeout"));
        let refused = client.request("tools/call", json!({"name": "late__echo"})).await;
        assert_eq!(refused["error"]["message"], unavailable["error"]);

        client.notification("notifications/tools/list_changed").await;
        assert_eq!(client.tools().await, ["late__echo", "good__echo"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_an_error_when_every_server_failed() {
    let mut client =
        Client::connect(Era::Modern, config_of(&[starting_after(500, "a"), starting_after(500, "b")])).await;
    let message = client.request("tools/list", json!({})).await["error"]["message"].to_string();
    assert!(message.contains(r#"server \"a\""#) && message.contains(r#"server \"b\""#), "{message}");
}

#[tokio::test(start_paused = true)]
async fn each_server_is_asked_only_for_what_it_advertises() {
    let (plain, rich) =
        (Mock::named("plain"), Mock { prompts: vec!["hi"], resources: vec!["x://1"], ..Mock::named("rich") });
    let mut client = Client::connect(Era::Modern, config_of(&[plain.clone(), rich])).await;
    assert_eq!(client.listed("prompts/list", "prompts", "name").await, ["rich__hi"]);
    let templates = client.result("resources/templates/list", json!({})).await;
    assert_eq!((&templates["resourceTemplates"], templates.get("_meta")), (&json!([]), None));
    assert_eq!(*plain.methods.lock(), ["server/discover", "initialize"]);
}

#[tokio::test(start_paused = true)]
async fn instructions_are_joined_under_their_servers_names() {
    let client = Client::connect(Era::Legacy, config_of(&[Mock::named("a"), Mock::named("b")])).await;
    assert_eq!(client.hello["instructions"], "# a\n\nUse a.\n\n# b\n\nUse b.");
}

#[tokio::test(start_paused = true)]
async fn a_cursor_that_was_not_issued_is_refused() {
    let mut client = Client::connect(Era::Legacy, config_of(&[Mock::named("a")])).await;
    assert_eq!(client.request("tools/list", json!({"cursor": "2"})).await["error"]["code"], -32602);
}
