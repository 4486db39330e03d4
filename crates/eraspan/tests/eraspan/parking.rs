//! A legacy server's question to a modern client, whose call waits for the retry.

use std::time::Duration;

use crate::support::*;

/// The parameters of a retry that answers each form with its own message.
fn retry(mut params: Value, round: &Message) -> Value {
    assert_eq!(round.result()["resultType"], "input_required", "{}", round.raw);
    let questions = round.result()["inputRequests"].as_object().unwrap().iter();
    params["inputResponses"] = questions
        .map(|(key, question)| (key.clone(), accept(question["params"]["message"].as_str().unwrap())))
        .collect();
    if let Some(state) = round.result().get("requestState") {
        params["requestState"] = state.clone();
    }
    params
}

fn questions(round: &Message) -> Vec<Value> {
    round.result()["inputRequests"].as_object().unwrap().values().cloned().collect()
}

/// Parks a call of `t` on the question `q`. Returns the call at the server, and its retry.
async fn park(client: &Client, server: &Server) -> (Message, Value) {
    let (id, call) = client.reach(server, "t").await;
    server.ask("q");
    (call, retry(json!({"name": "t"}), &client.reply(&id).await))
}

#[tokio::test(start_paused = true)]
async fn a_retry_resumes_the_same_call() {
    for (method, params) in asking_requests() {
        let (client, server) = pair(Modern, Legacy).await;
        let id = client.send(method, params.clone());
        let call = server.next(method).await;
        server.ask("q");
        let round = client.reply(&id).await;
        assert_eq!(questions(&round), [json!({"method": ELICIT, "params": form("q")})]);

        let id = client.send(method, retry(params, &round));
        assert_eq!(server.answer_to("q").await.result(), &accept("q"));
        server.reply(&call, text("done"));
        assert_eq!(client.reply(&id).await.text(), "done");
        assert_eq!((server.count(method), server.count(CANCELLED)), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn questions_that_arrive_together_share_a_round_and_a_later_one_gets_the_next() {
    let (client, server) = pair(Modern, Legacy).await;
    let (id, _) = client.reach(&server, "t").await;
    server.ask("a");
    tokio::time::sleep(Duration::from_millis(5)).await;
    server.ask("b");
    let first = client.reply(&id).await;
    server.ask("c");
    let second = client.request(CALL, retry(json!({"name": "t"}), &first)).await;
    assert_eq!((questions(&first).len(), questions(&second).len()), (2, 1));
    client.send(CALL, retry(json!({"name": "t"}), &second));
    for id in ["a", "b", "c"] {
        assert_eq!(server.answer_to(id).await.result(), &accept(id));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_with_an_answer_missing_is_asked_again() {
    let (client, server) = pair(Modern, Legacy).await;
    let (_, mut unanswered) = park(&client, &server).await;
    unanswered["inputResponses"] = json!({"unasked": accept("x")});
    let again = client.request(CALL, unanswered).await;
    client.send(CALL, retry(json!({"name": "t"}), &again));
    assert_eq!(server.answer_to("q").await.result(), &accept("q"));
}

#[tokio::test(start_paused = true)]
async fn a_state_works_once() {
    let (client, server) = pair(Modern, Legacy).await;
    let (_, retry) = park(&client, &server).await;
    client.send(CALL, retry.clone());
    server.answer_to("q").await;
    client.request(CALL, retry).await.assert_error(-32602, "already used");
    assert_eq!(server.count(CALL), 1);
}

#[tokio::test(start_paused = true)]
async fn a_bad_state_is_refused_and_leaves_the_call_parked() {
    let (client, server) = pair(Modern, Legacy).await;
    let (_, retry) = park(&client, &server).await;
    let mut altered = retry["requestState"].as_str().unwrap().to_owned();
    let replacement = if &altered[10..11] == "A" { "B" } else { "A" };
    altered.replace_range(10..11, replacement);
    let cases = [
        (CALL, "requestState", json!(altered)),
        (CALL, "requestState", json!("made up")),
        (CALL, "requestState", json!(7)),
        (CALL, "name", json!("other")),
        ("prompts/get", "name", json!("t")),
    ];
    for (method, key, value) in cases {
        let mut bad = retry.clone();
        bad[key] = value;
        client.request(method, bad).await.assert_error(-32602, "requestState");
    }
    client.send(CALL, retry);
    assert_eq!(server.answer_to("q").await.result(), &accept("q"));
    assert_eq!((server.count(CALL), server.count("prompts/get")), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn expiry_cancels_the_call_and_voids_its_state() {
    let server = Server::new(Legacy);
    let client =
        Bridge::with(&server, |options| options.input_timeout = Duration::from_secs(60)).client(Modern).await;
    let (call, retry) = park(&client, &server).await;
    pass(59).await;
    assert_eq!(server.count(CANCELLED), 0);
    assert_eq!(server.next(CANCELLED).await["params"]["requestId"], call["id"]);
    quiet().await;
    assert!(!server.has_answer_to("q"));
    client.request(CALL, retry).await.assert_error(-32602, "expired");
}

#[tokio::test(start_paused = true)]
async fn a_result_that_arrives_while_parked_is_kept_for_the_retry() {
    let (client, server) = pair(Modern, Legacy).await;
    let (call, retry) = park(&client, &server).await;
    server.reply(&call, text("went on without"));
    pass(5).await;
    assert_eq!(client.request(CALL, retry).await.text(), "went on without");
}

#[tokio::test(start_paused = true)]
async fn a_retry_rebinds_the_progress_token_and_the_log_level() {
    let (client, server) = pair(Modern, Legacy).await;
    let id = client.send(CALL, json!({"name": "t", "_meta": {"progressToken": "old"}}));
    let call = server.next(CALL).await;
    server.ask("q");
    let params = json!({"name": "t", "_meta": {"progressToken": "new", LOG_LEVEL: "info"}});
    client.send(CALL, retry(params, &client.reply(&id).await));
    server.answer_to("q").await;
    assert_eq!(server.seen("logging/setLevel")[0]["params"]["level"], "info");
    server.progress(&call, 1);
    server.notify("notifications/message", json!({"level": "info", "data": "resumed"}));
    assert_eq!(client.next(PROGRESS).await["params"]["progressToken"], "new");
    assert_eq!(client.next("notifications/message").await["params"]["data"], "resumed");
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_retry_cancels_the_call() {
    let (client, server) = pair(Modern, Legacy).await;
    let (call, retry) = park(&client, &server).await;
    let id = client.send(CALL, retry);
    server.answer_to("q").await;
    client.cancel(&id);
    assert_eq!(server.next(CANCELLED).await["params"]["requestId"], call["id"]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_while_parked_is_reported_to_the_retry() {
    let (client, server) = pair(Modern, Legacy).await;
    let (_, retry) = park(&client, &server).await;
    server.exit();
    pass(5).await;
    client.request(CALL, retry).await.assert_error(-32603, "closed its connection");
    assert_eq!(server.count(CALL), 1);
}

#[tokio::test(start_paused = true)]
async fn answers_with_no_state_are_dropped_before_a_legacy_server() {
    let (client, server) = pair(Modern, Legacy).await;
    client.send(CALL, json!({"name": "t", "inputResponses": {"q": accept("yes")}}));
    assert_eq!(server.next(CALL).await["params"], json!({"name": "t"}));
}

#[tokio::test(start_paused = true)]
async fn the_error_that_demands_a_visit_becomes_a_url_question() {
    let (client, server) = pair(Modern, Legacy).await;
    let visit = json!({"mode": "url", "url": "https://example.com", "message": "sign in"});
    let mut with_id = visit.clone();
    with_id["elicitationId"] = json!("e1");
    server.refuses(CALL, json!({"code": -32042, "message": "visit", "data": {"elicitations": [with_id]}}));
    let round = client.reply(&client.call("t")).await;
    assert_eq!(questions(&round), [json!({"method": ELICIT, "params": visit})]);

    server.answers(CALL, text("signed in"));
    assert_eq!(client.request(CALL, retry(json!({"name": "t"}), &round)).await.text(), "signed in");
}
