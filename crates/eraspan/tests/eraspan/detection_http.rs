//! Finding the era and the transport of a server at a URL.

use eraspan::ErrorKind;

use crate::support::*;

async fn detect(site: &Site) -> Result<&'static str, eraspan::Error> {
    verdict(&site.bridge().0).await.map(|(revision, _)| revision)
}

/// A legacy server that meets the probe, whose id `page` is given, in its own way.
fn legacy_site(page: impl Fn(&Value) -> Page + Send + 'static) -> Site {
    let site = Site::start(Server::plain(Legacy));
    site.on(DISCOVER, move |probe| page(&probe["id"]));
    site
}

/// Makes a legacy site answer as a modern one from now on.
fn upgrade(site: &Site) {
    site.on(DISCOVER, |probe| {
        Page::json(200, success(&probe["id"], Server::discovery(&[MODERN], json!({}))))
    });
    site.on("initialize", |hit| Page::json(400, failure(&hit["id"], unsupported(&[MODERN]))));
}

#[tokio::test]
async fn the_probe_is_a_valid_modern_request() {
    let site = Site::start(Server::plain(Modern));
    assert_eq!(verdict(&site.bridge().0).await.unwrap(), (MODERN, Transport::Http));
    let probe = site.next(DISCOVER).await;
    assert_eq!(
        (probe.header("mcp-protocol-version"), probe.header("mcp-method")),
        (Some(MODERN), Some(DISCOVER))
    );
    assert_eq!(probe.header("accept"), Some("application/json, text/event-stream"));
    assert_eq!(probe.meta()[REVISION], MODERN);
    assert_eq!(site.server.methods(), [DISCOVER]);
}

#[tokio::test]
async fn a_modern_error_is_read_as_on_stdio() {
    for (refusal, cause) in
        [(error(-32020), "-32020"), (error(-32021), "-32021"), (unsupported(&["2031-01-01"]), "2031")]
    {
        let site = legacy_site(move |id| Page::json(400, failure(id, refusal.clone())));
        assert_says(detect(&site).await.unwrap_err(), cause);
        assert_eq!(site.count("initialize"), 0);
    }
    let site = legacy_site(|id| Page::json(400, failure(id, unsupported(&[LEGACY]))));
    assert_eq!(detect(&site).await.unwrap(), LEGACY);
}

#[tokio::test]
async fn any_other_400_leads_to_a_handshake_even_when_strict() {
    let pages: [fn(&Value) -> Page; 9] = [
        |_| Page::empty(400),
        |_| Page::json(400, "{\"error\":"),
        |id| Page::json(400, failure(id, error(-32000))),
        |id| Page::new(400, "text/plain", failure(id, error(-32020))),
        |_| Page::json(400, failure(&Value::Null, error(-32020))),
        |id| Page::json(400, failure(&id.to_string().into(), error(-32020))),
        |id| Page::json(400, json!({"id": id, "error": error(-32020)})),
        |id| Page::json(400, failure(id, json!({"code": -32020}))),
        |id| Page::json(400, failure(id, json!({"code": -32020, "message": "x".repeat(64 << 10)}))),
    ];
    for (index, page) in pages.into_iter().enumerate() {
        let mut options = legacy_site(page).options();
        options.strict_fallback = true;
        assert_eq!(verdict(&Bridge::to(options).0).await.unwrap(), (LEGACY, Transport::Http), "page {index}");
    }
}

#[tokio::test]
async fn another_4xx_or_an_error_with_200_leads_to_a_handshake_unless_strict() {
    for (status, code) in [(404, -32601), (405, -32000), (422, -32020), (200, -32601), (200, -32020)] {
        let site = legacy_site(move |id| Page::json(status, failure(id, error(code))));
        let mut strict = site.options();
        strict.strict_fallback = true;
        assert_says(verdict(&Bridge::to(strict).0).await.unwrap_err(), "strict_fallback");
        assert_eq!(site.count("initialize"), 0);
        assert_eq!(detect(&site).await.unwrap(), LEGACY, "{status} with {code}");
    }
}

#[tokio::test]
async fn a_refusal_of_credentials_or_a_passing_failure_decides_nothing() {
    for status in [401, 403, 408, 429, 500, 503] {
        let site = legacy_site(move |_| Page::empty(status));
        let error = detect(&site).await.unwrap_err();
        assert_eq!(error.kind() == ErrorKind::Unauthorized, matches!(status, 401 | 403), "{error}");
        assert_says(&error, &status.to_string());
        assert_eq!(error.to_string().contains("Era::Legacy"), status >= 500 || status == 403, "{error}");
        upgrade(&site);
        assert_eq!((detect(&site).await.unwrap(), site.count("initialize")), (MODERN, 0));
    }
}

#[tokio::test]
async fn a_server_that_cannot_be_reached_is_named() {
    // Bound and never listening, so the port refuses and nobody else can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let origin = format!("http://{}", socket.local_addr().unwrap());
    let bridge = Bridge::to(UpstreamOptions::url(&format!("{origin}/mcp?key=secret")).unwrap());
    let error = verdict(&bridge.0).await.unwrap_err();
    assert_eq!((error.kind(), error.to_string().contains("secret")), (ErrorKind::Unreachable, false));
    assert_says(error, &origin);
}

#[tokio::test]
async fn a_refused_handshake_leads_to_the_sse_transport() {
    for status in [400, 404, 405] {
        let site = legacy_site(move |_| Page::empty(status));
        site.on("initialize", move |hit| Page::empty(if hit.head.uri == "/mcp" { status } else { 202 }));
        site.on(CALL, |_| Page::empty(202));
        site.holds("GET");
        let bridge = site.bridge();
        let feed = site.next("GET").await.open_stream();
        feed.write("event: endpoint\ndata: /messages?session=1\n\n");
        let (_refused, handshake) = (site.next("initialize").await, site.next("initialize").await);
        assert_eq!(handshake.head.uri, "/messages?session=1");
        feed.send(success(&handshake["id"], Server::welcome("2024-11-05", json!({}))));
        assert_eq!(verdict(&bridge.0).await.unwrap(), ("2024-11-05", Transport::Sse));

        let client = bridge.client(Modern).await;
        let id = client.call("t");
        feed.send(success(&site.next(CALL).await["id"], text("done")));
        assert_eq!(client.reply(&id).await.text(), "done");
    }
}

#[tokio::test]
async fn a_handshake_refused_with_a_modern_error_does_not() {
    let site = legacy_site(|_| Page::empty(400));
    site.server.refuses("initialize", unsupported(&[MODERN]));
    assert_says(detect(&site).await.unwrap_err(), "-32022");
    assert_eq!(site.count("GET"), 0);
}

#[tokio::test]
async fn a_legacy_origin_is_not_probed_again_until_its_handshake_fails() {
    let site = legacy_site(|_| Page::empty(400));
    assert_eq!(detect(&site).await.unwrap(), LEGACY);
    let other_path = Bridge::to(UpstreamOptions::url(&format!("{}/other", site.url)).unwrap());
    assert_eq!((verdict(&other_path.0).await.unwrap().0, site.count(DISCOVER)), (LEGACY, 1));
    upgrade(&site);
    assert_eq!(detect(&site).await.unwrap(), MODERN);
}

#[tokio::test]
async fn a_server_upgraded_in_place_is_detected_again_and_gets_the_request_once_more() {
    let site = legacy_site(|_| Page::empty(400));
    let client = site.bridge().client(Legacy).await;
    upgrade(&site);
    site.on(CALL, |call| match call.header("mcp-method") {
        Some(_) => Page::json(200, success(&call["id"], text("modern now"))),
        None => Page::json(400, failure(&call["id"], error(-32020))),
    });
    assert_eq!((client.reply(&client.call("t")).await.text(), site.count(CALL)), ("modern now", 2));
}

#[tokio::test]
async fn a_server_rolled_back_in_place_is_detected_again() {
    let site = Site::start(Server::plain(Modern));
    let client = site.bridge().client(Modern).await;
    site.server.refuses(DISCOVER, error(-32601));
    site.server.answers("initialize", Server::welcome(LEGACY, json!({})));
    site.on(CALL, |call| match call.header("mcp-session-id") {
        Some(_) => Page::json(200, success(&call["id"], text("legacy now"))),
        None => Page::empty(400),
    });
    assert_eq!(client.reply(&client.call("t")).await.text(), "legacy now");
    assert_eq!(site.seen(CALL)[1]["params"], json!({"name": "t"}));
}

#[tokio::test]
async fn a_forgotten_session_costs_one_handshake_and_keeps_its_subscriptions() {
    for status in [404, 400] {
        let site = Site::start(Server::new(Legacy));
        let client = site.bridge().client(Legacy).await;
        client.subscribe("a:b").await;
        site.next("resources/subscribe").await;
        for method in [CALL, "ping"] {
            site.on(method, move |call| match call.header("mcp-session-id") {
                Some("session-1") => Page::json(status, failure(&Value::Null, error(-32000))),
                _ => Page::json(200, success(&call["id"], text("done"))),
            });
        }
        for id in [(); 3].map(|()| client.call("t")) {
            assert_eq!(client.reply(&id).await.text(), "done");
        }
        assert_eq!(site.next("resources/subscribe").await.header("mcp-session-id"), Some("session-2"));
        assert_eq!(site.count("initialize"), 2);
    }
}

#[tokio::test]
async fn a_request_is_sent_again_once_if_it_was_refused_unread_and_otherwise_never() {
    for (status, sent) in [(404, 2), (500, 1), (403, 1), (401, 2)] {
        let site = Site::start(Server::plain(Legacy));
        site.on(CALL, move |_| Page::empty(status));
        site.on("ping", move |_| Page::empty(status));
        let client = site.bridge().client(Legacy).await;
        client.reply(&client.call("t")).await.assert_error(-32603, &status.to_string());
        assert_eq!(site.count(CALL), sent);
    }
}

#[tokio::test]
async fn when_the_fallback_fails_too_the_error_keeps_both_causes() {
    let site = legacy_site(|_| Page::json(200, "{oops"));
    site.on("initialize", |_| Page::empty(503));
    let error = detect(&site).await.unwrap_err();
    ["503", "not valid JSON"].iter().for_each(|cause| assert_says(&error, cause));
}

#[tokio::test]
async fn a_server_that_never_answers_the_probe_gets_a_handshake_in_time() {
    let site = Site::start(Server::plain(Legacy));
    site.holds(DISCOVER);
    let mut options = site.options();
    options.startup_timeout = std::time::Duration::from_secs(4);
    assert_eq!(verdict(&Bridge::to(options).0).await.unwrap(), (LEGACY, Transport::Http));
}
