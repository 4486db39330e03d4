//! Modern requests at the HTTP edge: statuses, headers and streams.

use crate::support::*;

fn call_with_progress() -> Value {
    json!({"name": "t", "_meta": {"progressToken": "p"}})
}

#[tokio::test]
async fn a_request_is_answered_with_plain_json_and_no_session() {
    for era in ERAS {
        let (front, server) = Front::start(era).await;
        server.answers(CALL, text("done"));
        let mut response =
            front.modern(CALL, json!({"name": "t"})).header("mcp-session-id", "stale").send().await;
        let head = (response.status, response.header("content-type"), response.header("mcp-session-id"));
        assert_eq!(head, (200, Some("application/json"), None));
        assert_eq!(response.message().await.text(), "done");
    }
}

#[tokio::test]
async fn the_status_follows_the_error() {
    let (front, server) = Front::start(Modern).await;
    for (theirs, status, ours) in
        [(-32601, 404, -32601), (-32021, 400, -32021), (-32000, 200, -32000), (-32020, 200, -32603)]
    {
        server.refuses(CALL, error(theirs));
        front.modern(CALL, json!({"name": "t"})).expect(status).await.assert_error(ours, "the mock says no");
    }
    front.modern("ping", json!({})).expect(404).await.assert_error(-32601, "ping");
}

#[tokio::test]
async fn an_unknown_revision_or_a_missing_stamp_is_a_bad_request() {
    let (front, _server) = Front::start(Modern).await;
    let future = front.modern(DISCOVER, json!({"_meta": {REVISION: "2031-01-01"}}));
    let refusal = future.header("mcp-protocol-version", "2031-01-01").expect(400).await;
    refusal.assert_error(-32022, MODERN);
    assert_eq!((&refusal["id"], &refusal["error"]["data"]["requested"]), (&json!(1), &json!("2031-01-01")));

    let bare = front.modern("tools/list", json!({})).body(request(1, "tools/list", json!({})));
    bare.expect(400).await.assert_error(-32602, REVISION);
}

#[tokio::test]
async fn a_header_that_is_missing_or_differs_from_the_body_is_refused() {
    let (front, server) = Front::start(Legacy).await;
    let call = || front.modern(CALL, json!({"name": "t"}));
    for (name, wrong) in [("mcp-protocol-version", LEGACY), ("mcp-method", "tools/list"), ("mcp-name", "T")] {
        call().without(name).expect(400).await.assert_error(-32020, "missing");
        call().header(name, wrong).expect(400).await.assert_error(-32020, "differs");
    }
    call().header("mcp-name", "=?base64?***?=").expect(400).await.assert_error(-32020, "malformed");
    assert_eq!(server.count(CALL), 0);
}

#[tokio::test]
async fn an_encoded_name_is_decoded_before_it_is_compared() {
    let (front, server) = Front::start(Legacy).await;
    server.answers(CALL, text("done"));
    let encoded = front.modern(CALL, json!({"name": "é"})).header("mcp-name", "=?base64?w6k=?=");
    assert_eq!(encoded.expect(200).await.text(), "done");
    front.modern(CALL, json!({"name": "=?base64?w6k=?="})).expect(400).await.assert_error(-32020, "Mcp-Name");
}

#[tokio::test]
async fn a_mirrored_argument_must_match_its_header() {
    for era in ERAS {
        let (front, server) = Front::start(era).await;
        server.answers("tools/list", json!({"tools": [mirroring_tool("Region")]}));
        server.answers(CALL, text("done"));
        let query = |arguments| front.modern(CALL, json!({"name": "query", "arguments": arguments}));
        let west = || query(json!({"region": "west"}));
        for bad in [
            west(),
            west().header("mcp-param-region", "east"),
            query(json!({})).header("mcp-param-region", "west"),
        ] {
            bad.expect(400).await.assert_error(-32020, "mcp-param-region");
        }
        for good in [west().header("mcp-param-region", "west"), query(json!({}))] {
            assert_eq!(good.expect(200).await.text(), "done");
        }
        assert_eq!(server.count(CALL), 2);
    }
}

#[tokio::test]
async fn progress_turns_the_response_into_a_stream_that_ends_with_the_reply() {
    let (front, server) = Front::start(Legacy).await;
    let pending = front.modern(CALL, call_with_progress()).start();
    let call = server.next(CALL).await;
    server.progress(&call, 1);
    let mut stream = pending.await.unwrap();
    assert_eq!(stream.message().await["params"]["progressToken"], "p");
    server.reply(&call, text("done"));
    assert_eq!(stream.message().await.text(), "done");
    assert_eq!(stream.event().await, None);
}

#[tokio::test]
async fn hanging_up_cancels_the_call_before_or_after_the_head() {
    for after_head in [false, true] {
        let (front, server) = Front::start(Legacy).await;
        let pending = front.modern(CALL, call_with_progress()).start();
        let call = server.next(CALL).await;
        if after_head {
            server.progress(&call, 1)
        } else {
            pending.abort()
        }
        drop(pending.await);
        assert_eq!(server.next(CANCELLED).await["params"]["requestId"], call["id"]);
    }
}

#[tokio::test]
async fn a_listen_stream_carries_changes_until_it_is_closed() {
    let (front, server) = Front::start(Legacy).await;
    let mut stream =
        front.modern(LISTEN, json!({"notifications": {"resourceSubscriptions": ["a:b"]}})).send().await;
    assert_eq!(stream.message().await["method"], ACKNOWLEDGED);
    server.notify(UPDATED, json!({"uri": "a:b"}));
    assert_eq!(stream.message().await["params"], json!({"uri": "a:b", "_meta": {SUBSCRIPTION: 1}}));
    drop(stream);
    assert_eq!(server.next("resources/unsubscribe").await["params"]["uri"], "a:b");
}

#[tokio::test]
async fn a_parked_call_outlives_its_connection_and_resumes_only_for_its_principal() {
    let (front, server) = Front::with(Legacy, two_principals).await;
    let call_as = |name, params| front.modern(CALL, params).header("authorization", format!("Bearer {name}"));
    let pending = call_as("ann", json!({"name": "t"})).start();
    let call = server.next(CALL).await;
    server.ask("q");
    let round = pending.await.unwrap().message().await;
    let key = round.result()["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let retry = json!({"name": "t", "requestState": round.result()["requestState"], "inputResponses": {key: accept("yes")}});

    call_as("bob", retry.clone()).send().await.message().await.assert_error(-32602, "requestState");
    let pending = call_as("ann", retry).start();
    assert_eq!(server.answer_to("q").await.result(), &accept("yes"));
    server.reply(&call, text("done"));
    assert_eq!(pending.await.unwrap().message().await.text(), "done");
}

#[tokio::test]
async fn without_a_session_there_is_no_get_and_no_delete() {
    let (front, _server) = Front::start(Modern).await;
    for method in ["GET", "DELETE", "PUT"] {
        assert_eq!(front.draft(method, "/mcp").status().await, 405);
    }
}

#[tokio::test]
async fn the_head_is_held_for_a_slow_error_but_no_longer_than_15_seconds() {
    let (front, server) = Front::start(Legacy).await;
    for (delay, status) in [(5, 404), (16, 200)] {
        let pending = front.modern(CALL, json!({"name": "t"})).start();
        let call = server.next(CALL).await;
        skip(delay).await;
        server.fail(&call, error(-32601));
        let mut response = pending.await.unwrap();
        assert_eq!(response.status, status);
        response.message().await.assert_error(-32601, "the mock says no");
    }
}

#[tokio::test]
async fn each_request_is_its_own_client_when_a_question_is_in_doubt() {
    let (front, server) = Front::start(Legacy).await;
    let ask = front.modern(CALL, json!({"name": "ask"})).start();
    server.next(CALL).await;
    let slow = front.modern(CALL, json!({"name": "slow"})).start();
    let slow_call = server.next(CALL).await;
    server.ask("q");
    skip(1).await;
    server.reply(&slow_call, text("done"));
    assert_eq!(slow.await.unwrap().message().await.text(), "done");
    assert_eq!(ask.await.unwrap().message().await.result()["resultType"], "input_required");
}
