//! Servers that forget, ignore or stop reading what we send.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::Instant;

use crate::support::*;

const SUBSCRIBE: &str = "resources/subscribe";
const SET_LEVEL: &str = "logging/setLevel";

#[tokio::test(start_paused = true)]
async fn a_subscription_that_could_not_be_restored_is_tried_again_ever_more_slowly() {
    for (era, method) in [(Legacy, SUBSCRIBE), (Modern, LISTEN)] {
        let server = Server::offering(era, json!({"resources": {"subscribe": true}}));
        let client = Bridge::new(&server).client(Legacy).await;
        client.subscribe("a:b").await;
        server.refuses(method, error(-32603));
        server.exit();
        pass(120).await;
        let (attempts, updates) = (server.count(method), client.count(UPDATED));
        assert!((5..12).contains(&attempts), "{attempts}");
        server.on(method, move |request| match era {
            Legacy => Some(success(&request["id"], json!({}))),
            Modern => Some(Server::acknowledgement(request, &request["params"]["notifications"])),
        });
        pass(600).await;
        assert_eq!(
            (server.count(method), client.count(UPDATED), server.connections()),
            (attempts + 1, updates + 1, 2)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_ignores_set_level_delays_calls_by_a_second_and_once() {
    let (client, server) = pair(Modern, Legacy).await;
    server.holds(SET_LEVEL);
    server.answers(CALL, text("done"));
    let began = Instant::now();
    for _ in 0..3 {
        assert_eq!(
            client.request(CALL, json!({"name": "t", "_meta": {LOG_LEVEL: "info"}})).await.text(),
            "done"
        );
    }
    assert_eq!((began.elapsed().as_secs(), server.count(SET_LEVEL)), (1, 1));
}

#[tokio::test]
async fn calls_go_ahead_of_a_hung_list_which_serves_once_it_comes() {
    let site = Site::start(Server::plain(Modern));
    site.holds("tools/list");
    site.server.answers(CALL, text("done"));
    let client = site.bridge().client(Legacy).await;
    let query = json!({"name": "query", "arguments": {"region": "west"}});
    for _ in 0..3 {
        assert_eq!(client.request(CALL, query.clone()).await.text(), "done");
    }
    assert_eq!(site.count("tools/list"), 1);

    site.on(CALL, |call| match call.header("mcp-param-region") {
        Some(_) => Page::json(200, success(&call["id"], text("mirrored"))),
        None => Page::json(400, failure(&call["id"], error(-32020))),
    });
    let (id, tools) = (client.send(CALL, query), json!({"tools": [mirroring_tool("Region")]}));
    let hung = site.next("tools/list").await;
    for _ in 0..4 {
        site.next(CALL).await;
    }
    hung.respond(Page::json(200, success(&hung["id"], tools.clone())));
    site.on("tools/list", move |list| Page::json(200, success(&list["id"], tools.clone())));
    assert_eq!(client.reply(&id).await.text(), "mirrored");
}

#[tokio::test]
async fn a_hung_list_does_not_hold_up_a_modern_client_over_http() {
    let (front, server) = Front::start(Legacy).await;
    server.holds("tools/list");
    server.answers(CALL, text("done"));
    assert_eq!(front.modern(CALL, json!({"name": "t"})).expect(200).await.text(), "done");
}

/// How a server turns away a session that it does not know.
type Refusal = fn(&Value) -> Page;

const REFUSALS: [Refusal; 6] = [
    |_| Page::empty(404),
    |_| Page::json(404, failure(&Value::Null, error(-32001))),
    |_| Page::json(404, failure(&json!("server-error"), error(-32600))),
    |id| Page::json(404, failure(id, error(-32001))),
    |_| Page::json(400, failure(&Value::Null, error(-32000))),
    |id| Page::json(400, failure(id, error(-32000))),
];

fn forget_first_session(site: &Site, refuse: Refusal) {
    for method in [CALL, SUBSCRIBE, SET_LEVEL, "tools/list", "ping"] {
        site.on(method, move |hit| match hit.header("mcp-session-id") {
            Some("session-1") => refuse(&hit["id"]),
            _ => Page::json(200, success(&hit["id"], json!({"content": [], "tools": []}))),
        });
    }
}

#[tokio::test]
async fn a_forgotten_session_is_renewed_unseen_whatever_the_refusal_and_the_request() {
    let requests =
        [(CALL, json!({"name": "t"})), ("tools/list", json!({})), (SUBSCRIBE, json!({"uri": "c:d"}))];
    for (refuse, (method, params)) in
        REFUSALS.iter().flat_map(|refuse| requests.clone().map(|request| (*refuse, request)))
    {
        let site = Site::start(Server::new(Legacy));
        let client = site.bridge().client(Legacy).await;
        client.subscribe("a:b").await;
        site.next(SUBSCRIBE).await;
        forget_first_session(&site, refuse);
        client.request(SET_LEVEL, json!({"level": "info"})).await.result();
        client.request(method, params).await.result();
        while site.next(SUBSCRIBE).await["params"]["uri"] != "a:b" {}
        while site.next(SET_LEVEL).await.header("mcp-session-id") != Some("session-2") {}
        assert_eq!((site.count("initialize"), site.count(CALL)), (2, if method == CALL { 2 } else { 0 }));
    }
}

#[tokio::test]
async fn a_session_that_the_get_stream_finds_forgotten_is_renewed_with_no_request() {
    let site = Site::start(Server::new(Legacy));
    site.holds("GET");
    let bridge = site.bridge();
    let feed = site.next("GET").await.open_stream();
    let client = bridge.client(Legacy).await;
    client.subscribe("a:b").await;
    site.next(SUBSCRIBE).await;
    site.on("GET", |_| Page::empty(404));
    site.on("ping", |_| Page::empty(404));
    drop(feed);
    assert_eq!(site.next(SUBSCRIBE).await.header("mcp-session-id"), Some("session-2"));
}

#[tokio::test]
async fn a_calls_own_404_in_a_living_session_is_relayed_and_not_sent_again() {
    let site = Site::start(Server::plain(Legacy));
    site.on(CALL, |call| {
        Page::json(404, failure(&call["id"], json!({"code": -32001, "message": "no such session"})))
    });
    let client = site.bridge().client(Legacy).await;
    client.reply(&client.call("t")).await.assert_error(-32001, "no such session");
    assert_eq!((site.count(CALL), site.count("initialize")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_stops_reading_is_dropped_once_it_is_silent_too() {
    let mut options = UpstreamOptions::streams(|| {
        let (ours, theirs) = tokio::io::duplex(1_024);
        tokio::spawn(async move {
            let (mut pipe, mut line) = (BufReader::new(ours), String::new());
            pipe.read_line(&mut line).await.unwrap();
            let welcome = success(&Message::parse(line)["id"], Server::welcome(LEGACY, json!({"tools": {}})));
            for message in [welcome].into_iter().chain(vec![notification(TOOLS_CHANGED, json!({})); 10]) {
                pipe.write_all(format!("{message}\n").as_bytes()).await.unwrap();
                pass(30).await;
            }
            pass(3_600).await;
        });
        tokio::io::split(theirs)
    });
    (options.protocol, options.call_timeout) = (eraspan::Era::Legacy.into(), Duration::from_secs(10));
    let bridge = Bridge::to(options);
    let (client, began) = (bridge.client(Legacy).await, Instant::now());
    client.send(CALL, json!({"name": "t", "arguments": {"text": "x".repeat(10_000)}}));
    let error = loop {
        assert!(began.elapsed().as_secs() < 430);
        match bridge.0.status() {
            Status::Failed(error) if error.kind() == eraspan::ErrorKind::Unreachable => break error,
            _ => quiet().await,
        }
    };
    assert!(began.elapsed().as_secs() >= 360);
    assert_says(error, "read nothing of what we wrote for 60s");
}
