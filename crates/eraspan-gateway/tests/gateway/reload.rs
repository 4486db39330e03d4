use std::time::Duration;

use eraspan::Era;
use eraspan_gateway::{Config, Gateway};
use serde_json::json;

use crate::support::{Client, ERAS, Mock, config_of};

fn with_resource(name: &'static str) -> Mock {
    Mock { resources: vec!["x://1"], ..Mock::named(name) }
}

#[tokio::test(start_paused = true)]
async fn clients_hear_of_new_and_removed_servers_and_the_rest_are_not_touched() {
    for era in ERAS {
        let kept = Mock::named("kept");
        let mut client = Client::connect(era, config_of(&[Mock::named("removed"), kept.clone()])).await;
        client.subscribe(None).await;
        assert_eq!(client.tools().await, ["removed__echo", "kept__echo"]);
        client.gateway.reload(config_of(&[kept.clone(), Mock::named("new")])).await;
        client.notification("notifications/tools/list_changed").await;
        assert_eq!(client.tools().await, ["kept__echo", "new__echo"]);
        assert_eq!(
            client.request("tools/call", json!({"name": "removed__echo"})).await["error"]["code"],
            -32602
        );
        assert_eq!(kept.starts(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_uri_keeps_its_owner_when_a_rival_is_put_before_it() {
    let mut client = Client::connect(Era::Modern, config_of(&[with_resource("b")])).await;
    assert_eq!(client.listed("resources/list", "resources", "uri").await, ["x://1"]);
    // Twice, with no request between.
    client.gateway.reload(config_of(&[Mock::named("c"), with_resource("b")])).await;
    client.gateway.reload(config_of(&[with_resource("a"), with_resource("b")])).await;
    assert_eq!(client.listed("resources/list", "resources", "uri").await, ["a+x://1", "x://1"]);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_follows_its_resource_to_a_new_server() {
    for era in ERAS {
        let mut client = Client::connect(era, config_of(&[with_resource("old")])).await;
        client.subscribe(Some("x://1")).await;
        let new = Mock { starts_after: std::time::Duration::from_secs(100), ..with_resource("new") };
        client.gateway.reload(config_of(&[new])).await;
        assert_eq!(client.notification("notifications/resources/updated").await["uri"], "x://1");
        client.result("tools/call", json!({"name": "new__echo", "arguments": {"touch": "x://1"}})).await;
        assert_eq!(client.notification("notifications/resources/updated").await["uri"], "x://1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_to_an_untouched_server_is_not_made_again() {
    let kept = with_resource("kept");
    let mut client = Client::connect(Era::Legacy, config_of(std::slice::from_ref(&kept))).await;
    client.subscribe(Some("x://1")).await;
    client.gateway.reload(config_of(&[kept.clone(), Mock::named("new")])).await;
    client.notification("notifications/resources/updated").await;
    client.tools().await;
    assert_eq!(kept.methods.lock().iter().filter(|method| method.contains("subscribe")).count(), 1);
}

#[tokio::test]
async fn a_file_that_is_saved_while_the_gateway_starts_is_read_again() {
    let folder = tempfile::tempdir().unwrap();
    let files = [folder.path().join("mcp.json")];
    std::fs::write(&files[0], r#"{"eraspan": {"builtins": ["events"]}}"#).unwrap();
    let config = Config::read(&files).unwrap();
    std::fs::write(&files[0], "{}").unwrap();
    let (gateway, (loading, mut loaded)) = (Gateway::start(config), tokio::sync::mpsc::channel(1));
    gateway.follow_config(Default::default(), move |_| loading.try_send(()).map(|()| Config::default()));
    assert_eq!(tokio::time::timeout(Duration::from_secs(30), loaded.recv()).await, Ok(Some(())));
}
