//! `initialize`, `server/discover` and `ping`, whichever the server has.

use eraspan::Revision;
use eraspan::edge::EdgeOptions;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn initialize_is_answered_with_the_servers_own_description() {
    for era in ERAS {
        let welcome = Bridge::new(&Server::plain(era)).stranger(Legacy).initialize(LEGACY).await;
        assert_eq!(welcome.result(), &Server::welcome(LEGACY, json!({"tools": {}})), "{era:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn discover_is_answered_with_the_servers_own_description() {
    let served = [MODERN, LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"];
    for era in ERAS {
        let found = Bridge::new(&Server::plain(era)).stranger(Modern).request(DISCOVER, json!({})).await;
        assert_eq!(found.result(), &Server::discovery(&served, json!({"tools": {}})), "{era:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_ping_is_answered_without_the_server() {
    for era in ERAS {
        let (client, server) = pair(Legacy, era).await;
        assert_eq!(client.request("ping", json!({})).await.result(), &json!({}));
        assert_eq!(server.count("ping"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_ping_is_answered_without_the_client() {
    let (client, server) = pair(Legacy, Legacy).await;
    server.send(request("alive", "ping", json!({})));
    assert_eq!(server.answer_to("alive").await.result(), &json!({}));
    assert_eq!(client.count("ping"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_legacy_client_of_an_unknown_revision_is_offered_the_newest_legacy_one() {
    for revision in ["2031-01-01", MODERN] {
        let welcome = Bridge::new(&Server::new(Modern)).stranger(Legacy).initialize(revision).await;
        assert_eq!(welcome.result()["protocolVersion"], LEGACY);
    }
}

#[tokio::test(start_paused = true)]
async fn a_modern_request_of_an_unknown_revision_is_told_the_supported_ones() {
    let (client, _server) = pair(Modern, Legacy).await;
    let refusal = client.request("tools/list", json!({"_meta": {REVISION: "2031-01-01"}})).await;
    refusal.assert_error(-32022, "2031-01-01");
    assert_eq!(refusal["error"]["data"]["supported"][0], MODERN);
}

#[tokio::test(start_paused = true)]
async fn a_request_of_neither_era_is_told_how_to_open() {
    let client = Bridge::new(&Server::new(Legacy)).stranger(Legacy);
    client.list_tools().await.assert_error(-32602, "initialize");
    client
        .request("tools/list", json!({"_meta": {REVISION: MODERN}}))
        .await
        .assert_error(-32602, CAPABILITIES);
}

#[tokio::test(start_paused = true)]
async fn a_method_of_the_other_era_is_not_found() {
    for (era, method) in [(Modern, "ping"), (Modern, "resources/subscribe"), (Legacy, LISTEN)] {
        let (client, _server) = pair(era, Legacy).await;
        client.request(method, json!({"uri": "a:b"})).await.assert_error(-32601, method);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_probe_and_a_second_initialize_leave_one_handshake_at_the_server() {
    let server = Server::new(Legacy);
    let mut options = EdgeOptions::default();
    options.revisions = vec![Revision::V2025_11_25];
    let client = Client::connect(&Bridge::new(&server).0, Legacy, options);
    client.request(DISCOVER, stamped(json!({}), &json!({}))).await.assert_error(-32022, LEGACY);
    assert_eq!(client.initialize(LEGACY).await.result(), client.initialize(LEGACY).await.result());
    client.assert_served_by(&server).await;
    server.notify(TOOLS_CHANGED, json!({}));
    quiet().await;
    assert_eq!((server.count("initialize"), client.count(TOOLS_CHANGED)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn tasks_are_withheld_across_eras() {
    let extension = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let legacy = Bridge::new(&Server::offering(Legacy, json!({"tasks": {}})));
    let found = legacy.stranger(Modern).request(DISCOVER, json!({})).await;
    assert_eq!(found.result()["capabilities"], json!({}));

    let server = Server::offering(Modern, extension);
    let mut client = Bridge::new(&server).stranger(Legacy);
    client.capabilities = json!({"tasks": {}, "sampling": {}});
    assert!(!client.initialize(LEGACY).await.raw.contains("tasks"));
    assert_eq!(client.reach(&server, "t").await.1.meta()[CAPABILITIES], json!({"sampling": {}}));
}
