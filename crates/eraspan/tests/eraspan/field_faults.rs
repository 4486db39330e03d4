//! Faults known from other bridges, in the forms and on the transports that no other file covers.

use std::time::Duration;

use crate::support::*;

#[tokio::test]
async fn an_odd_answer_to_the_probe_over_http_leads_to_a_handshake() {
    for code in [Some(0), Some(-32600), Some(-32602), None] {
        let site = Site::start(Server::plain(Legacy));
        site.on(DISCOVER, move |probe| match code {
            Some(code) => Page::json(200, failure(&probe["id"], error(code))),
            None => Page::json(200, success(&probe["id"], json!({}))),
        });
        assert_eq!(verdict(&site.bridge().0).await.unwrap(), (LEGACY, Transport::Http), "{code:?}");
    }
}

#[tokio::test]
async fn a_refused_probe_and_a_second_initialize_over_http_leave_one_handshake_at_the_server() {
    let legacy_only = vec![eraspan::Revision::V2025_11_25];
    let (front, server) = Front::with(Legacy, |options, _| options.revisions = legacy_only).await;
    front.modern(DISCOVER, json!({})).expect(400).await.assert_error(-32022, LEGACY);
    let session = front.session(LEGACY).await;
    session.post(request(1, "initialize", greeting(LEGACY, every_question()))).expect(200).await.result();
    server.answers(CALL, text("done"));
    assert_eq!(session.post(request(2, CALL, json!({"name": "t"}))).expect(200).await.text(), "done");
    assert_eq!(server.count("initialize"), 1);
}

#[tokio::test(start_paused = true)]
async fn what_a_modern_server_omits_is_filled_in() {
    let server = Server::plain(Modern);
    server.answers(DISCOVER, json!({"supportedVersions": [MODERN], "capabilities": {"tools": {}}}));
    let client = Bridge::new(&server).client(Modern).await;
    for method in [DISCOVER, "tools/list"] {
        let reply = client.request(method, json!({})).await;
        let filled = ["resultType", "ttlMs", "cacheScope"].map(|key| reply.result()[key].clone());
        assert_eq!(filled, [json!("complete"), json!(0), json!("private")], "{method}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_absent_field_becomes_null_in_any_pairing() {
    for (client_era, server_era) in PAIRINGS {
        let server = Server::plain(server_era);
        server.answers(CALL, text("done"));
        server.answers(DISCOVER, json!({"supportedVersions": [if server_era == Modern { MODERN } else { LEGACY }], "capabilities": {"tools": {}}}));
        server.answers("initialize", json!({"protocolVersion": LEGACY, "capabilities": {"tools": {}}}));
        server.refuses("prompts/get", error(-32602));
        let client = Bridge::new(&server).stranger(client_era);
        let mut messages = vec![match client_era {
            Legacy => client.initialize(LEGACY).await,
            Modern => client.request(DISCOVER, json!({})).await,
        }];
        for (method, params) in
            [("tools/list", json!({})), (CALL, json!({"name": "t"})), ("prompts/get", json!({"name": "p"}))]
        {
            messages.extend([client.request(method, params).await, server.next(method).await]);
        }
        messages.iter().for_each(|message| assert!(!message.raw.contains("null"), "{}", message.raw));
    }
}

#[tokio::test(start_paused = true)]
async fn questions_asked_at_once_all_reach_a_client_of_the_same_era() {
    let (client, server) = pair(Legacy, Legacy).await;
    client.reach(&server, "t").await;
    ["a", "b"].iter().for_each(|id| server.ask(id));
    for question in [client.next(ELICIT).await, client.next(ELICIT).await].iter().rev() {
        let id = question["params"]["message"].as_str().unwrap();
        client.answer(question, accept(id));
        assert_eq!(server.answer_to(id).await.result(), &accept(id));
    }

    let ((client, server), mut round) = (pair(Modern, Modern).await, input_required("s"));
    round["inputRequests"]["r"] = json!({"method": "roots/list"});
    server.answers(CALL, round.clone());
    assert_eq!(client.reply(&client.call("t")).await.result()["inputRequests"], round["inputRequests"]);
}

/// Lets at least this many seconds of simulated time pass in small steps, between which the sockets are polled.
async fn creep(seconds: u64) {
    tokio::time::pause();
    for _ in 0..seconds * 1_000 {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    tokio::time::resume();
}

#[tokio::test]
async fn a_stream_of_changes_that_closes_at_once_is_reopened_slowly_and_no_sooner_than_its_retry() {
    for (era, name) in [(Legacy, "GET"), (Modern, LISTEN)] {
        for (retry, most) in [("", 6), ("retry: 60000\n\n", 1)] {
            let site = Site::start(Server::new(era));
            site.on(name, move |_| Page::events(retry));
            let bridge = site.bridge();
            verdict(&bridge.0).await.unwrap();
            site.next(name).await;
            creep(10).await;
            assert!(site.count(name) <= most, "{name} {retry:?} {}", site.count(name));
            skip(61).await;
            site.next(name).await;
        }
    }
}

#[tokio::test]
async fn a_result_of_20_mib_crosses_http_intact() {
    let (site, large) = (Site::start(Server::plain(Modern)), "世".repeat(7 << 20));
    let client = site.bridge().client(Legacy).await;
    let id = client.call("t");
    let call = site.next(CALL).await;
    call.respond(Page::events(format!("data: {}\n\n", success(&call["id"], text(&large)))));
    assert!(client.reply(&id).await.text() == large);
}
