use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan::Era;
use eraspan::upstream::UpstreamOptions;
use eraspan_gateway::Config;
use serde_json::json;
use tokio::time::Instant;

use crate::support::{Client, ERAS, Mock, config_of};

fn starting_after(seconds: u64, name: &'static str) -> Mock {
    Mock { starts_after: Duration::from_secs(seconds), ..Mock::named(name) }
}

#[tokio::test(start_paused = true)]
async fn a_list_waits_for_starting_servers_and_keeps_the_order_of_the_config() {
    for era in ERAS {
        let mut client =
            Client::connect(era, config_of(&[starting_after(7, "slow"), Mock::named("quick")])).await;
        let tool = |owner| json!({"name": format!("{owner}__echo"), "x-owner": owner, "inputSchema": {"type": "object"}});
        let expected = json!([tool("slow"), tool("quick")]);
        assert_eq!(client.result("tools/list", json!({})).await["tools"], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_slow_to_start_is_waited_for_once_and_announced_when_it_comes() {
    for era in ERAS {
        let began = Instant::now();
        let mut client =
            Client::connect(era, config_of(&[starting_after(30, "late"), Mock::named("good")])).await;
        let (index, rest) = client.hello["instructions"].as_str().unwrap().split_once('\n').unwrap();
        assert!(
            index.ends_with("late, good.") && rest.contains("- server \"late\": it is still starting"),
            "{rest}"
        );
        client.subscribe(None).await;
        let result = client.result("tools/list", json!({})).await;
        assert_eq!(result["tools"].as_array().unwrap().len(), 1);
        assert_eq!(result["_meta"]["eraspan/unavailable"][0]["server"], "late");
        client.result("tools/call", json!({"name": "good__echo"})).await;
        assert_eq!(began.elapsed().as_secs(), 8);

        client.notification("notifications/tools/list_changed").await;
        assert_eq!(client.tools().await, ["late__echo", "good__echo"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_and_a_command_wait_for_a_slow_start() {
    let mut client = Client::connect(Era::Legacy, config_of(&[starting_after(30, "late")])).await;
    assert_eq!(client.tools().await, [""; 0]);
    assert_eq!(client.result("tools/call", json!({"name": "late__echo"})).await["said"], "late echo");

    let mut config = config_of(&[starting_after(30, "late")]);
    config.wait_for_servers();
    assert_eq!(Client::connect(Era::Legacy, config).await.tools().await, ["late__echo"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_stays_listed_and_delays_one_list_briefly() {
    let hung = Mock::named("hung");
    let mut client = Client::connect(Era::Legacy, config_of(&[hung.clone(), Mock::named("good")])).await;
    client.tools().await;
    hung.is_frozen.store(true, Relaxed);
    for seconds in [2, 0] {
        let began = Instant::now();
        assert_eq!(client.tools().await, ["hung__echo", "good__echo"]);
        assert_eq!(began.elapsed().as_secs(), seconds);
    }
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(
        client.result("tools/list", json!({})).await["_meta"]["eraspan/unavailable"][0]["server"],
        "hung"
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_is_an_error_when_every_server_failed() {
    let closed = || UpstreamOptions::streams(|| (tokio::io::empty(), tokio::io::sink()));
    let config = Config::default().with_server("a", closed()).with_server("b", closed());
    let mut client = Client::connect(Era::Modern, config).await;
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
    let (index, rest) = client.hello["instructions"].as_str().unwrap().split_once("\n\n").unwrap();
    assert!(index.ends_with(": a, b."), "{index}");
    assert_eq!(rest, "# a\n\nUse a.\n\n# b\n\nUse b.");
}

#[tokio::test(start_paused = true)]
async fn a_cursor_that_was_not_issued_is_refused() {
    let mut client = Client::connect(Era::Legacy, config_of(&[Mock::named("a")])).await;
    assert_eq!(client.request("tools/list", json!({"cursor": "2"})).await["error"]["code"], -32602);
}

#[tokio::test(start_paused = true)]
async fn long_lists_are_named_as_short_ones_are() {
    let uris: Vec<&'static str> = (0..5_000).map(|number| &*format!("x://{number}").leak()).collect();
    let mocks = ["a", "b"].map(|name| Mock { resources: uris.clone(), ..Mock::named(name) });
    let mut client = Client::connect(Era::Modern, config_of(&mocks)).await;
    let offered =
        ["", "b+"].into_iter().flat_map(|alias| uris.iter().map(move |uri| format!("{alias}{uri}")));
    assert_eq!(client.listed("resources/list", "resources", "uri").await, offered.collect::<Vec<_>>());
}
