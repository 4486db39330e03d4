//! A request is sent again, and a connection replaced, only on proof. An update is announced if it may have been lost.

use crate::support::*;

/// Refusals that a lost session or another era would cause, and that one request can cause as well.
const REFUSALS: [fn(&Value) -> Page; 5] = [
    |_| Page::json(404, json!({"detail": "Not Found"})),
    |_| Page::json(400, failure(&Value::Null, error(-32700))),
    |id| Page::json(400, failure(id, error(-32000))),
    |id| Page::json(400, failure(id, error(-32021))),
    |id| Page::json(400, failure(id, unsupported(&[LEGACY]))),
];

fn sessionless_site() -> Site {
    let site = Site::start(Server::plain(Legacy));
    site.on("initialize", |hit| {
        Page::json(200, success(&hit["id"], Server::welcome(LEGACY, json!({"tools": {}}))))
    });
    site
}

#[tokio::test]
async fn a_refusal_of_one_call_neither_repeats_it_nor_replaces_the_connection() {
    for refuse in REFUSALS {
        for site in
            [Site::start(Server::plain(Legacy)), sessionless_site(), Site::start(Server::plain(Modern))]
        {
            let client = site.bridge().client(Legacy).await;
            let handshakes = site.count("initialize");
            site.on(CALL, move |call| refuse(&call["id"]));
            assert!(client.reply(&client.call("t")).await["error"].is_object());
            assert_eq!((site.count(CALL), site.count("initialize")), (1, handshakes));
        }
    }
}

#[tokio::test]
async fn a_ping_that_fails_in_another_way_proves_nothing() {
    for status in [400, 503] {
        let site = Site::start(Server::plain(Legacy));
        site.on(CALL, |_| Page::empty(404));
        site.on("ping", move |_| Page::empty(status));
        let client = site.bridge().client(Legacy).await;
        client.reply(&client.call("t")).await.assert_error(-32603, "may have run");
        assert_eq!((site.count(CALL), site.count("initialize")), (1, 1));
    }
}

#[tokio::test]
async fn a_sessionless_server_that_refuses_a_ping_too_is_detected_again() {
    let site = sessionless_site();
    let client = site.bridge().client(Legacy).await;
    site.on(DISCOVER, |probe| {
        Page::json(200, success(&probe["id"], Server::discovery(&[MODERN], json!({}))))
    });
    for method in ["initialize", "ping", CALL] {
        site.on(method, |hit| match hit.header("mcp-method") {
            Some(_) => Page::json(200, success(&hit["id"], text("modern now"))),
            None => Page::empty(400),
        });
    }
    assert_eq!(client.reply(&client.call("t")).await.text(), "modern now");
}

#[tokio::test(start_paused = true)]
async fn a_modern_child_is_started_again_only_if_it_refuses_the_probe_too() {
    let (client, server) = pair(Modern, Modern).await;
    server.refuses(CALL, unsupported(&[LEGACY]));
    client.reply(&client.call("t")).await.assert_error(-32603, "-32022");
    assert_eq!((server.count(CALL), server.connections()), (1, 1));

    server.refuses(DISCOVER, unsupported(&[LEGACY]));
    server.answers("initialize", Server::welcome(LEGACY, json!({})));
    client.reply(&client.call("t")).await;
    assert_eq!((server.count(CALL), server.connections()), (3, 2));
}

#[tokio::test]
async fn over_http_and_sse_a_session_is_replaced_only_if_a_ping_is_refused_too() {
    let site = Site::start(Server::plain(Legacy));
    site.holds("GET");
    site.on("initialize", |_| Page::empty(202));
    site.on("ping", |_| Page::empty(202));
    site.on(CALL, |call| Page::empty(if call.head.uri == "/first" { 404 } else { 202 }));
    let bridge = Bridge::to(UpstreamOptions::sse_url(&site.url).unwrap());
    let open_session = async |endpoint: &str| {
        let feed = site.next("GET").await.open_stream();
        feed.write(format!("event: endpoint\ndata: {endpoint}\n\n"));
        feed.send(success(&site.next("initialize").await["id"], Server::welcome("2024-11-05", json!({}))));
        feed
    };
    let first = open_session("/first").await;
    let client = bridge.client(Legacy).await;
    let id = client.call("t");
    first.send(success(&site.next("ping").await["id"], json!({})));
    client.reply(&id).await.assert_error(-32603, "may have run");
    assert_eq!((site.count(CALL), site.count("GET")), (1, 1));

    site.on("ping", |_| Page::empty(404));
    let id = client.call("t");
    let second = open_session("/second").await;
    for _refused in 0..2 {
        site.next(CALL).await;
    }
    second.send(success(&site.next(CALL).await["id"], text("done")));
    assert_eq!(client.reply(&id).await.text(), "done");
}

#[tokio::test]
async fn a_refused_subscription_does_not_replace_the_connection() {
    for (era, method) in [(Legacy, "resources/subscribe"), (Modern, LISTEN)] {
        let site = Site::start(Server::offering(era, json!({"resources": {"subscribe": true}})));
        site.on(method, |_| Page::empty(404));
        let client = site.bridge().client(Legacy).await;
        client.request("resources/subscribe", json!({"uri": "a:b"})).await.assert_error(-32603, "404");
        assert_eq!(site.count(method), 1);
    }
}

#[tokio::test]
async fn a_get_stream_that_comes_back_announces_the_subscribed_resources_in_the_same_session() {
    for refusal in [None, Some(400), Some(404), Some(405)] {
        let site = Site::start(Server::new(Legacy));
        site.holds("GET");
        let bridge = site.bridge();
        let feed = site.next("GET").await.open_stream();
        let client = bridge.client(Legacy).await;
        client.subscribe("a:b").await;
        drop(feed);
        if let Some(status) = refusal {
            site.next("GET").await.respond(Page::empty(status));
        }
        let reopening = site.next("GET").await;
        assert_eq!(client.count(UPDATED), 0);
        let _feed = reopening.open_stream();
        assert_eq!(client.next(UPDATED).await["params"]["uri"], "a:b");
        assert_eq!(site.count("initialize"), 1);
    }
}
