//! The headers that an HTTP server gets.

use crate::support::*;

fn modern_site(header: &str) -> Site {
    let site = Site::start(Server::plain(Modern));
    site.server.answers("tools/list", json!({"tools": [mirroring_tool(header)], "ttlMs": 3_600_000}));
    site.server.answers(CALL, text("done"));
    site
}

#[tokio::test]
async fn a_modern_server_gets_the_mirrored_headers_though_the_client_never_listed() {
    let site = modern_site("Region");
    let client = site.bridge().client(Legacy).await;
    for (region, header) in
        [(json!("west"), Some("west")), (json!("é"), Some("=?base64?w6k=?=")), (Value::Null, None)]
    {
        client.request(CALL, json!({"name": "query", "arguments": {"region": region}})).await;
        let call = site.next(CALL).await;
        let got = ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"]
            .map(|name| call.header(name));
        assert_eq!(got, [Some(MODERN), Some(CALL), Some("query"), header]);
    }
}

#[tokio::test]
async fn a_name_that_is_not_ascii_or_looks_encoded_is_encoded() {
    let site = Site::start(Server::plain(Modern));
    let client = site.bridge().client(Legacy).await;
    for (uri, header) in
        [("a:é", "=?base64?YTrDqQ==?="), ("=?base64?YQ==?=", "=?base64?PT9iYXNlNjQ/WVE9PT89?=")]
    {
        client.send("resources/read", json!({"uri": uri}));
        assert_eq!(site.next("resources/read").await.header("mcp-name"), Some(header));
    }
}

#[tokio::test]
async fn a_header_mismatch_is_retried_once_with_a_fresh_list() {
    let site = modern_site("Old");
    let client = site.bridge().client(Legacy).await;
    client.list_tools().await;
    site.server.answers("tools/list", json!({"tools": [mirroring_tool("New")]}));
    site.on(CALL, |call| match call.header("mcp-param-new") {
        Some("west") => Page::json(200, success(&call["id"], text("done"))),
        _ => Page::json(400, failure(&call["id"], error(-32020))),
    });
    let query = |region| client.request(CALL, json!({"name": "query", "arguments": {"region": region}}));
    assert_eq!((query("west").await.text(), site.count(CALL)), ("done", 2));
    query("east").await.assert_error(-32603, "-32020");
    assert_eq!(site.count(CALL), 4);
}

#[tokio::test]
async fn a_modern_servers_error_is_relayed_whatever_its_status() {
    let site = modern_site("Region");
    let client = site.bridge().client(Modern).await;
    for (status, code) in [(404, -32601), (400, -32021), (400, -32602), (500, -32603)] {
        site.on(CALL, move |call| Page::json(status, failure(&call["id"], error(code))));
        assert_eq!(client.reply(&client.call("query")).await["error"], error(code));
    }
    assert_eq!((site.count(CALL), site.count(DISCOVER)), (4, 1));
}

#[tokio::test]
async fn a_legacy_server_gets_its_session_and_revision_and_the_configured_headers_until_delete() {
    let site = Site::start(Server::plain(Legacy));
    site.server.answers("initialize", Server::welcome("2025-06-18", json!({})));
    let mut options = site.options();
    options.add_header("X-Key", "configured").unwrap();
    let bridge = Bridge::to(options);
    bridge.client(Modern).await.assert_served_by(&site.server).await;
    bridge.0.stop().await;
    for name in ["notifications/initialized", "GET", CALL, "DELETE"] {
        let hit = site.next(name).await;
        let got =
            ["mcp-session-id", "mcp-protocol-version", "x-key", "mcp-method"].map(|name| hit.header(name));
        assert_eq!(got, [Some("session-1"), Some("2025-06-18"), Some("configured"), None], "{name}");
    }
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_not_followed() {
    let (site, elsewhere) = (modern_site("Region"), modern_site("Region"));
    let location = elsewhere.url.clone();
    site.on(DISCOVER, move |_| Page::empty(307).header("location", &location));
    assert_says(verdict(&site.bridge().0).await.unwrap_err(), "another origin");
    assert_eq!((elsewhere.count(DISCOVER), site.count("initialize")), (0, 0));
}
