//! The faults of real servers and clients that are worked around.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::support::*;

const OLDER: &str = "2025-06-18";

/// A bridge, and the warnings about its server.
fn watched(mut options: UpstreamOptions) -> (Bridge, Arc<Mutex<Vec<String>>>) {
    let warnings = Arc::<Mutex<Vec<String>>>::default();
    let seen = warnings.clone();
    options.observer = Some(Arc::new(move |_, level, what| {
        seen.lock().extend((level == eraspan::LogLevel::Warning).then(|| what.to_owned()));
    }));
    (Bridge::to(options), warnings)
}

#[tokio::test(start_paused = true)]
async fn an_invalid_tool_is_repaired_or_left_out_with_one_warning_for_each_fault() {
    let server = Server::plain(Legacy);
    let tools = json!([{"name": "a"}, {"name": "b", "inputSchema": {}}, {"name": "c", "inputSchema": "none"}, tool("d")]);
    server.answers("tools/list", json!({"tools": tools}));
    let (bridge, warnings) = watched(server.options());
    let client = bridge.client(Legacy).await;
    for _ in 0..2 {
        let repaired = |name| json!({"name": name, "inputSchema": {"type": "object"}});
        assert_eq!(
            client.list_tools().await.result()["tools"],
            json!([repaired("a"), repaired("b"), tool("d")])
        );
    }
    let warnings = warnings.lock();
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    assert_says(&warnings[0], "\"c\" was left out");
    assert_says(&warnings[1], "\"a\" and 1 more");
}

#[tokio::test(start_paused = true)]
async fn a_first_page_that_is_repeated_is_the_list_and_any_other_loop_is_an_error() {
    for (second, is_list) in [(["b", "a"], true), (["a", "c"], false)] {
        let (client, server) = pair(Legacy, Legacy).await;
        server.on("tools/list", move |request| {
            let names = if request["params"]["cursor"].is_null() { ["a", "b"] } else { second };
            Some(success(&request["id"], json!({"tools": names.map(tool), "nextCursor": "8"})))
        });
        let reply = client.list_tools().await;
        match is_list {
            true => assert_eq!(reply.result(), &json!({"tools": [tool("a"), tool("b")]})),
            false => assert_says(&reply["error"], "repeated cursor"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_array_is_an_empty_object_in_both_directions() {
    let server = Server::offering(Legacy, json!({"tools": [], "logging": []}));
    let (bridge, warnings) = watched(server.options());
    let client = bridge.stranger(Legacy);
    assert_eq!(client.initialize(LEGACY).await.result()["capabilities"]["tools"], json!({}));
    assert!(client.request("tools/list", json!([])).await.result()["tools"].is_array());

    let id = client.send(CALL, json!({"name": "t", "arguments": [], "_meta": []}));
    let call = server.next(CALL).await;
    assert_eq!(call["params"]["arguments"], json!({}));
    server.send(success(&call["id"], json!([])));
    assert_eq!(client.reply(&id).await.result(), &json!({}));
    assert_eq!(warnings.lock().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_read_after_escape_sequences_and_not_after_text() {
    let (client, server) = pair(Legacy, Legacy).await;
    for before in ["\x1b]0;{title}\x07", "\x1b[2J \x1b[0m", "\x1b]7;x\x1b\\"] {
        let (id, call) = client.reach(&server, "t").await;
        server.send(format!("\x1b[32msending:\x1b[0m {}", success(&call["id"], text("a log line"))));
        server.send(format!("\x1b[2m{}\x1b[0m", success(&call["id"], text("a log line"))));
        server.send(format!("{before}{}", success(&call["id"], text("done"))));
        assert_eq!(client.reply(&id).await.text(), "done");
    }
}

#[tokio::test]
async fn a_500_that_names_the_probe_leads_to_a_handshake_unless_the_fallback_is_strict() {
    let failing = |status, body: &'static str| {
        let site = Site::start(Server::plain(Legacy));
        site.on(DISCOVER, move |_| Page::json(status, body));
        site
    };
    let named = r#"{"jsonRpcError": {"code": -32603, "message": "no handler for server\/discover"}}"#;
    assert_eq!(verdict(&failing(500, named).bridge().0).await.unwrap(), (LEGACY, Transport::Http));
    for (status, body, is_strict) in [(500, named, true), (500, "{}", false), (403, "{}", false)] {
        let site = failing(status, body);
        let mut options = site.options();
        options.strict_fallback = is_strict;
        assert_says(verdict(&Bridge::to(options).0).await.unwrap_err(), "Era::Legacy");
        assert_eq!(site.count("initialize"), 0);
    }
}

#[tokio::test]
async fn a_refusal_of_initialize_that_names_revisions_gets_the_newest_that_is_shared() {
    let in_data =
        json!({"code": -32602, "message": "no", "data": {"supported": ["2024-11-05", OLDER, "2099-01-01"]}});
    let in_message = json!({"code": -32000, "message": format!("{LEGACY} is none of {OLDER}, 2025-03-26")});
    for (refusal, status) in [(in_data, 200), (in_message, 400)] {
        let site = Site::start(Server::plain(Legacy));
        site.on("initialize", move |hit| match hit["params"]["protocolVersion"] == OLDER {
            true => Page::json(200, success(&hit["id"], Server::welcome(OLDER, json!({}))))
                .header("mcp-session-id", "new"),
            false => {
                Page::json(status, failure(&hit["id"], refusal.clone())).header("mcp-session-id", "refused")
            }
        });
        assert_eq!(verdict(&site.bridge().0).await.unwrap(), (OLDER, Transport::Http));
        assert_eq!(site.next("notifications/initialized").await.header("mcp-session-id"), Some("new"));
    }
}

#[tokio::test]
async fn a_lost_session_is_opened_again_after_410_or_a_401_with_no_challenge() {
    for (status, challenge, handshakes) in [(410, None, 2), (401, None, 2), (401, Some("Basic"), 1)] {
        let site = Site::start(Server::plain(Legacy));
        let client = site.bridge().client(Legacy).await;
        for method in [CALL, "ping"] {
            site.on(method, move |hit| match hit.header("mcp-session-id") {
                Some("session-1") => challenge
                    .iter()
                    .fold(Page::empty(status), |page, value| page.header("www-authenticate", value)),
                _ => Page::json(200, success(&hit["id"], text("done"))),
            });
        }
        let reply = client.reply(&client.call("t")).await;
        assert_eq!((reply.get("result").is_some(), site.count("initialize")), (handshakes == 2, handshakes));
    }
}

#[tokio::test]
async fn a_cookie_returns_only_within_its_own_session() {
    let (site, count) = (Site::start(Server::plain(Legacy)), AtomicUsize::new(0));
    site.on("initialize", move |hit| {
        let name = count.fetch_add(1, Relaxed).to_string();
        let page = Page::json(200, success(&hit["id"], Server::welcome(LEGACY, json!({"tools": {}}))));
        page.header("mcp-session-id", &name).header("set-cookie", &format!("node={name}; Path=/"))
    });
    for method in [CALL, "ping"] {
        site.on(method, |hit| match hit.header("mcp-session-id") {
            Some("0") => Page::empty(404),
            _ => Page::json(200, success(&hit["id"], text("done"))).header("set-cookie", "login=ann"),
        });
    }
    let client = site.bridge().client(Legacy).await;
    for _ in 0..2 {
        assert_eq!(client.reply(&client.call("t")).await.text(), "done");
    }
    let cookies = |name| {
        site.seen(name).iter().map(|hit| hit.header("cookie").unwrap_or("").to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(cookies("initialize"), ["", ""]);
    assert_eq!(cookies(CALL), ["node=0", "node=1", "node=1"]);
}

#[tokio::test]
async fn a_modern_server_is_asked_for_identity_and_gets_no_cookie() {
    let site = Site::start(Server::plain(Modern));
    site.on(CALL, |hit| Page::json(200, success(&hit["id"], text("done"))).header("set-cookie", "user=1"));
    let client = site.bridge().client(Modern).await;
    for _ in 0..2 {
        client.reply(&client.call("t")).await;
        let call = site.next(CALL).await;
        assert_eq!((call.header("accept-encoding"), call.header("cookie")), (Some("identity"), None));
    }
    site.on(CALL, |_| Page::json(200, "x").header("content-encoding", "br"));
    assert_says(&client.reply(&client.call("t")).await["error"], "compressed with br");
}

#[tokio::test]
async fn an_sse_endpoint_that_is_not_found_is_named_without_its_query() {
    let site = Site::start(Server::plain(Legacy));
    site.on("initialize", |_| Page::empty(404));
    site.holds("GET");
    let bridge = site.bridge();
    let feed = site.next("GET").await.open_stream();
    feed.write("event: endpoint\ndata: /messages?session=secret\n\n");
    let error = verdict(&bridge.0).await.unwrap_err().to_string();
    assert!(error.contains("the endpoint /messages,") && !error.contains("secret"), "{error}");
}
