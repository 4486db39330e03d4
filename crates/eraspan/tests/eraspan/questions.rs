//! A modern server's `input_required`, and questions between peers of one era.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn input_required_becomes_a_request_and_then_a_retry_with_the_exact_state() {
    for (method, params) in asking_requests() {
        let (client, server) = pair(Legacy, Modern).await;
        let id = client.send(method, params);
        let first = server.next(method).await;
        server.reply(&first, input_required("état 1"));
        let question = client.next(ELICIT).await;
        assert_eq!(question["params"], form("sure?"));
        client.answer(&question, accept("yes"));

        let retry = server.next(method).await;
        let mut expected = first["params"].clone();
        (expected["requestState"], expected["inputResponses"]) =
            (json!("état 1"), json!({"q": accept("yes")}));
        assert_eq!(retry["params"], expected);
        assert_ne!(retry["id"], first["id"]);
        server.reply(&retry, text("done"));
        assert_eq!(client.reply(&id).await.result(), &text("done"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_carries_nothing_from_an_earlier_round() {
    let (client, server) = pair(Legacy, Modern).await;
    server.reply(&client.reach(&server, "t").await.1, input_required("one"));
    client.answer(&client.next(ELICIT).await, accept("yes"));
    let roots = json!({"resultType": "input_required", "inputRequests": {"r": {"method": "roots/list"}}});
    server.reply(&server.next(CALL).await, roots);
    client.answer(&client.next("roots/list").await, json!({"roots": []}));
    let retry = server.next(CALL).await;
    assert_eq!(retry["params"]["inputResponses"], json!({"r": {"roots": []}}));
    assert_eq!(retry["params"].get("requestState"), None);
}

#[tokio::test(start_paused = true)]
async fn the_questions_of_one_round_are_all_asked_before_any_is_answered() {
    let (client, server) = pair(Legacy, Modern).await;
    let mut round = input_required("s");
    round["inputRequests"]["s"] = json!({"method": "sampling/createMessage", "params": {"messages": []}});
    server.reply(&client.reach(&server, "t").await.1, round);
    let (asked, sampled) = (client.next(ELICIT).await, client.next("sampling/createMessage").await);
    client.answer(&sampled, json!({"model": "m"}));
    client.answer(&asked, accept("yes"));
    assert_eq!(
        server.next(CALL).await["params"]["inputResponses"],
        json!({"q": accept("yes"), "s": {"model": "m"}})
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_stops_asking_is_given_up_after_32_rounds() {
    let (client, server) = pair(Legacy, Modern).await;
    server.answers(CALL, input_required("again"));
    let id = client.call("t");
    for _ in 0..32 {
        client.answer(&client.next(ELICIT).await, accept("yes"));
    }
    client.reply(&id).await.assert_error(-32603, "32 rounds");
    assert_eq!((client.count(ELICIT), server.count(CALL)), (32, 33));
}

#[tokio::test(start_paused = true)]
async fn a_clients_error_about_a_question_fails_the_call_without_a_retry() {
    let (client, server) = pair(Legacy, Modern).await;
    server.answers(CALL, input_required("s"));
    let id = client.call("t");
    client.write(failure(&client.next(ELICIT).await["id"], error(-32601)));
    client.reply(&id).await.assert_error(-32603, "the mock says no");
    assert_eq!(server.count(CALL), 1);
}

#[tokio::test(start_paused = true)]
async fn input_required_with_nothing_in_it_never_passes_as_an_answer() {
    for era in ERAS {
        let (client, server) = pair(era, Modern).await;
        server.answers(CALL, json!({"resultType": "input_required"}));
        client.reply(&client.call("t")).await.assert_error(-32603, "inputRequests");
    }
}

#[tokio::test(start_paused = true)]
async fn modern_peers_exchange_their_own_state() {
    let (client, server) = pair(Modern, Modern).await;
    server.answers(CALL, input_required("theirs"));
    let round = client.reply(&client.call("t")).await;
    assert_eq!(round.result()["inputRequests"], input_required("")["inputRequests"]);
    let retry = json!({"name": "t", "requestState": round.result()["requestState"], "inputResponses": {"q": accept("y")}});
    client.request(CALL, retry).await;
    let got = &server.seen(CALL)[1]["params"];
    assert_eq!((&got["requestState"], &got["inputResponses"]["q"]), (&json!("theirs"), &accept("y")));
}

#[tokio::test(start_paused = true)]
async fn legacy_peers_exchange_questions_answers_and_errors() {
    let (client, server) = pair(Legacy, Legacy).await;
    client.reach(&server, "t").await;
    server.ask("first");
    server.ask("second");
    let (first, second) = (client.next(ELICIT).await, client.next(ELICIT).await);
    client.write(failure(&second["id"], error(-1)));
    client.answer(&first, accept("yes"));
    assert_eq!(server.answer_to("first").await.result(), &accept("yes"));
    assert_eq!(server.answer_to("second").await["error"], error(-1));
}

#[tokio::test(start_paused = true)]
async fn a_question_that_the_server_takes_back_is_withdrawn_from_the_client() {
    let (client, server) = pair(Legacy, Legacy).await;
    client.reach(&server, "t").await;
    server.ask("q");
    let question = client.next(ELICIT).await;
    server.notify(CANCELLED, json!({"requestId": "q"}));
    assert_eq!(client.next(CANCELLED).await["params"]["requestId"], question["id"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_is_never_asked_what_it_did_not_declare() {
    for (client_era, server_era) in PAIRINGS {
        let server = Server::new(server_era);
        let client = Bridge::new(&server).client_declaring(client_era, json!({})).await;
        let (id, call) = client.reach(&server, "t").await;
        if server_era == Legacy {
            server.ask("q");
            server.answer_to("q").await.assert_error(-32601, "elicitation");
            server.fail(&call, error(-32603));
        } else {
            server.reply(&call, input_required("s"));
        }
        let reply = client.reply(&id).await;
        assert!(reply.get("error").is_some() && client.count(ELICIT) == 0, "{}", reply.raw);
        if client_era == Modern {
            reply.assert_error(-32021, "elicitation");
            assert_eq!(reply["error"]["data"]["requiredCapabilities"], json!({"elicitation": {}}));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_copes_with_a_refused_question_succeeds() {
    let server = Server::new(Legacy);
    let client = Bridge::new(&server).client_declaring(Modern, json!({})).await;
    let (id, call) = client.reach(&server, "t").await;
    server.ask("q");
    server.answer_to("q").await;
    server.reply(&call, text("coped"));
    assert_eq!(client.reply(&id).await.text(), "coped");
}

#[tokio::test(start_paused = true)]
async fn a_url_question_gains_an_id_and_needs_the_url_mode_declared() {
    let server = Server::new(Modern);
    let mut round = input_required("s");
    round["inputRequests"]["q"]["params"] =
        json!({"mode": "url", "url": "https://example.com", "message": "go"});
    server.answers(CALL, round);
    let bridge = Bridge::new(&server);

    let client = bridge.client(Legacy).await;
    client.call("t");
    assert!(client.next(ELICIT).await["params"]["elicitationId"].is_string());

    let forms_only = bridge.client_declaring(Legacy, json!({"elicitation": {}})).await;
    assert_says(&forms_only.reply(&forms_only.call("t")).await["error"], "elicitation.url");
    assert_eq!(forms_only.count(ELICIT), 0);
}
