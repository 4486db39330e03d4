//! Several clients on one legacy connection, where a question does not say whose it is.

use std::time::Duration;

use eraspan::Json;

use crate::support::*;

async fn two_clients() -> (Client, Client, Server) {
    let server = Server::new(Legacy);
    let bridge = Bridge::with(&server, |options| options.call_timeout = Duration::from_secs(15));
    (bridge.client(Legacy).await, bridge.client(Legacy).await, server)
}

/// Runs one call that asks, after which the tool is known to.
async fn mark_as_asking(client: &Client, server: &Server, name: &str) {
    let (id, call) = client.reach(server, name).await;
    server.ask("mark");
    client.answer(&client.next(ELICIT).await, accept("yes"));
    server.answer_to("mark").await;
    server.reply(&call, text("done"));
    client.reply(&id).await;
}

#[tokio::test(start_paused = true)]
async fn clients_share_one_handshake_that_declares_forms_and_sampling() {
    let (_first, _second, server) = two_clients().await;
    assert_eq!(server.methods(), [DISCOVER, "initialize", "notifications/initialized"]);
    let declared = &server.next("initialize").await["params"]["capabilities"];
    assert_eq!(declared, &json!({"elicitation": {}, "sampling": {}}));
}

#[tokio::test(start_paused = true)]
async fn a_question_goes_to_the_only_client_with_calls_in_flight() {
    let (client, idle, server) = two_clients().await;
    client.reach(&server, "one").await;
    client.reach(&server, "two").await;
    server.ask("q");
    quiet().await;
    assert_eq!((client.count(ELICIT), idle.count(ELICIT)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_question_is_held_until_the_other_clients_call_ends() {
    let (asker, other, server) = two_clients().await;
    asker.reach(&server, "ask").await;
    let (_, slow) = other.reach(&server, "slow").await;
    server.ask("q");
    pass(1).await;
    assert_eq!(asker.count(ELICIT), 0);
    server.reply(&slow, text("done"));
    quiet().await;
    assert_eq!((asker.count(ELICIT), other.count(ELICIT)), (1, 0));
}

/// A call that reports progress to its client.
async fn reach_with_progress(client: &Client, server: &Server, name: &str) -> Message {
    client.send(CALL, json!({"name": name, "_meta": {"progressToken": 1}}));
    server.next(CALL).await
}

#[tokio::test(start_paused = true)]
async fn a_question_outlasts_its_calls_timeout_while_another_call_makes_progress() {
    let (asker, other, server) = two_clients().await;
    let (id, ask) = asker.reach(&server, "ask").await;
    let slow = reach_with_progress(&other, &server, "slow").await;
    server.ask("q");
    for step in 1..=10 {
        pass(10).await;
        server.progress(&slow, step);
    }
    server.reply(&slow, text("done"));
    asker.answer(&asker.next(ELICIT).await, accept("yes"));
    assert_eq!(server.answer_to("q").await.result(), &accept("yes"));
    server.reply(&ask, text("done"));
    assert_eq!(asker.reply(&id).await.text(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_question_waits_for_another_clients_open_form() {
    let (first, second, server) = two_clients().await;
    let (_, call) = first.reach(&server, "ask").await;
    server.ask("first");
    let form = first.next(ELICIT).await;
    second.reach(&server, "other").await;
    server.ask("second");
    pass(100).await;
    first.answer(&form, accept("yes"));
    server.answer_to("first").await;
    pass(10).await;
    server.reply(&call, text("done"));
    assert_eq!(second.next(ELICIT).await["params"]["message"], "second");
}

#[tokio::test(start_paused = true)]
async fn a_question_is_held_no_longer_than_the_input_timeout() {
    let server = Server::new(Legacy);
    let bridge = Bridge::with(&server, |options| options.input_timeout = Duration::from_secs(10));
    let clients = [bridge.client(Legacy).await, bridge.client(Legacy).await];
    for client in &clients {
        client.reach(&server, "t").await;
    }
    server.ask("q");
    server.answer_to("q").await.assert_error(-32603, "several clients");
}

#[tokio::test(start_paused = true)]
async fn a_question_is_refused_once_all_its_candidates_have_been_silent_for_the_call_timeout() {
    let (asker, other, server) = two_clients().await;
    let ((ask_id, ask), (hung_id, _)) =
        (asker.reach(&server, "ask").await, other.reach(&server, "hung").await);
    let asked_at = tokio::time::Instant::now();
    server.ask("q");
    server.answer_to("q").await.assert_error(-32603, "`exclusive`");
    assert_eq!((asked_at.elapsed().as_secs(), asker.count(ELICIT), other.count(ELICIT)), (15, 0, 0));
    server.reply(&ask, text("refused"));
    assert_eq!(asker.reply(&ask_id).await.text(), "refused");
    other.reply(&hung_id).await.assert_error(-32603, "call_timeout");
}

#[tokio::test(start_paused = true)]
async fn one_held_question_after_another_does_not_keep_a_hung_call_alive() {
    let (asker, other, server) = two_clients().await;
    let (hung_id, _) = other.reach(&server, "hung").await;
    for question in ["one", "two", "three"] {
        let (_, ask) = asker.reach(&server, question).await;
        server.ask(question);
        pass(10).await;
        server.notify(CANCELLED, json!({"requestId": question}));
        server.fail(&ask, error(-32603));
    }
    assert!(other.has_reply(&hung_id));
}

/// Both calls ask, so neither can end. Returns them once both questions are refused.
async fn collide(first: &Client, second: &Client, server: &Server, names: [&str; 2]) -> [Message; 2] {
    let calls = [first.reach(server, names[0]).await.1, second.reach(server, names[1]).await.1];
    let asked_at = tokio::time::Instant::now();
    server.ask("one");
    server.ask("two");
    for id in ["one", "two"] {
        server.answer_to(id).await.assert_error(-32603, "several clients");
    }
    assert_eq!(asked_at.elapsed(), Duration::ZERO);
    calls
}

#[tokio::test(start_paused = true)]
async fn questions_are_refused_at_once_when_every_candidate_waits_and_calling_again_works() {
    for names in [["ask", "ask"], ["ask", "other"]] {
        let (first, second, server) = two_clients().await;
        let [one, two] = collide(&first, &second, &server, names).await;
        server.fail(&one, error(-32603));
        first.call("ask");
        quiet().await;
        assert_eq!(server.count(CALL), 2);
        server.fail(&two, error(-32603));
        server.next(CALL).await;
        server.ask("again");
        assert_eq!(first.next(ELICIT).await["params"]["message"], "again");
        assert_eq!(second.count(ELICIT), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_form_does_not_hold_a_candidate_for_a_refused_question() {
    let (first, second, server) = two_clients().await;
    for call in collide(&first, &second, &server, ["ask", "slow"]).await {
        server.reply(&call, text("done"));
    }
    first.reach(&server, "ask").await;
    server.ask("left open");
    first.next(ELICIT).await;
    second.call("ask");
    assert_eq!(second.reach(&server, "slow").await.1["params"]["name"], "slow");
}

#[tokio::test(start_paused = true)]
async fn an_open_form_does_not_hold_a_tool_that_was_once_the_last_candidate() {
    let (first, second, server) = two_clients().await;
    let ((_, job), (_, slow)) = (first.reach(&server, "job").await, first.reach(&server, "slow").await);
    server.ask("from the job");
    server.reply(&job, text("started"));
    first.answer(&first.next(ELICIT).await, accept("yes"));
    server.answer_to("from the job").await;
    server.reply(&slow, text("done"));

    first.reach(&server, "ask").await;
    server.ask("left open");
    first.next(ELICIT).await;
    assert_eq!(second.reach(&server, "slow").await.1["params"]["name"], "slow");
}

#[tokio::test]
async fn the_refusal_has_its_own_remedy_for_requests_outside_a_session() {
    let (front, server) = Front::start(Legacy).await;
    let _calls = [(); 2].map(|()| front.modern(CALL, json!({"name": "t"})).start());
    for _ in 0..2 {
        server.next(CALL).await;
    }
    server.ask("one");
    server.ask("two");
    server.answer_to("one").await.assert_error(-32603, "give each HTTP client an `exclusive` upstream");
}

#[tokio::test(start_paused = true)]
async fn a_held_question_is_refused_if_a_candidate_is_cancelled() {
    let (asker, other, server) = two_clients().await;
    let (id, _) = asker.reach(&server, "ask").await;
    other.reach(&server, "slow").await;
    server.ask("q");
    quiet().await;
    asker.cancel(&id);
    server.answer_to("q").await.assert_error(-32603, "cancelled");
    assert_eq!(other.count(ELICIT), 0);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_is_a_candidate_until_it_is_answered_or_the_call_timeout_has_passed() {
    for is_answered in [true, false] {
        let (quitter, other, server) = two_clients().await;
        let (id, cancelled) = quitter.reach(&server, "ask").await;
        quitter.cancel(&id);
        pass(14).await;
        other.reach(&server, "slow").await;
        let asked_at = tokio::time::Instant::now();
        server.ask("early");
        server.answer_to("early").await.assert_error(-32603, "cancelled");
        assert_eq!(asked_at.elapsed(), Duration::ZERO);
        if is_answered {
            server.reply(&cancelled, text("late"));
        } else {
            pass(2).await;
        }
        server.ask("late");
        assert_eq!(other.next(ELICIT).await["params"]["message"], "late");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_cancelled_during_its_own_question_gets_no_answer_and_costs_others_nothing() {
    let (quitter, other, server) = two_clients().await;
    let (id, _) = quitter.reach(&server, "ask").await;
    server.ask("abandoned");
    let form = quitter.next(ELICIT).await;
    other.call("ask");
    quitter.cancel(&id);
    server.next(CALL).await;
    quitter.answer(&form, accept("too late"));
    server.ask("next");
    assert_eq!(other.next(ELICIT).await["params"]["message"], "next");
    pass(3_600).await;
    assert!(!server.has_answer_to("abandoned"));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_gives_up_its_turn() {
    let (quitter, other, server) = two_clients().await;
    mark_as_asking(&quitter, &server, "ask").await;
    let (id, _) = quitter.reach(&server, "ask").await;
    other.call("ask");
    quitter.cancel(&id);
    quiet().await;
    assert_eq!(server.count(CALL), 3);
}

#[tokio::test(start_paused = true)]
async fn calls_of_a_tool_that_has_asked_take_turns_while_others_run() {
    let (first, second, server) = two_clients().await;
    mark_as_asking(&first, &server, "ask").await;
    let (_, running) = first.reach(&server, "ask").await;
    second.call("ask");
    quiet().await;
    let (_, other) = second.reach(&server, "other").await;
    assert_eq!(other["params"]["name"], "other");
    server.reply(&other, text("done"));
    server.reply(&running, text("done"));
    server.next(CALL).await;
    server.ask("second's");
    assert_eq!(second.next(ELICIT).await["params"]["message"], "second's");
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_turn_counts_against_the_timeout() {
    let (first, second, server) = two_clients().await;
    first.reach(&server, "ask").await;
    server.ask("q");
    first.next(ELICIT).await;
    second.reply(&second.call("ask")).await.assert_error(-32603, "did not run");
    assert_eq!(server.count(CALL), 1);
}

#[tokio::test(start_paused = true)]
async fn a_question_outside_any_call_is_refused() {
    let (client, _other, server) = two_clients().await;
    server.ask("q");
    server.answer_to("q").await.assert_error(-32603, "outside any call");
    assert_eq!(client.count(ELICIT), 0);
}

#[tokio::test(start_paused = true)]
async fn a_shared_server_gets_the_configured_roots_and_never_a_clients() {
    let roots = json!([{"uri": "file:///project"}]);
    for configured in [None, Some(Json::parse(roots.to_string()).unwrap())] {
        let server = Server::new(Legacy);
        let client = Bridge::with(&server, |options| options.roots = configured.clone()).client(Legacy).await;
        client.reach(&server, "t").await;
        server.send(request("r", "roots/list", json!({})));
        let answer = server.answer_to("r").await;
        match configured {
            Some(_) => assert_eq!(answer.result()["roots"], roots),
            None => answer.assert_error(-32601, "roots"),
        }
        assert_eq!(client.count("roots/list"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn configured_capabilities_make_roots_a_question_like_any_other() {
    let server = Server::new(Legacy);
    let declared = Json::parse(r#"{"roots":{}}"#).ok();
    let client = Bridge::with(&server, |options| options.capabilities = declared).client(Legacy).await;
    assert_eq!(server.next("initialize").await["params"]["capabilities"], json!({"roots": {}}));
    client.reach(&server, "t").await;
    server.send(request("r", "roots/list", json!({})));
    client.answer(&client.next("roots/list").await, json!({"roots": []}));
    assert_eq!(server.answer_to("r").await.result(), &json!({"roots": []}));
}

#[tokio::test(start_paused = true)]
async fn an_exclusive_connection_waits_for_its_client_and_passes_everything_both_ways() {
    let server = Server::new(Legacy);
    let bridge = Bridge::with(&server, |options| options.exclusive = true);
    pass(600).await;
    assert_eq!(server.methods(), [DISCOVER]);
    let client = bridge.client(Legacy).await;
    assert_eq!(server.next("initialize").await["params"], greeting(LEGACY, every_question()));

    client.notify("notifications/roots/list_changed", json!({}));
    server.next("notifications/roots/list_changed").await;
    server.send(request("r", "roots/list", json!({})));
    client.answer(&client.next("roots/list").await, json!({"roots": []}));
    assert_eq!(server.answer_to("r").await.result(), &json!({"roots": []}));
    server.notify("notifications/vendor", json!({"a": 1}));
    assert_eq!(client.next("notifications/vendor").await["params"], json!({"a": 1}));
}

#[tokio::test(start_paused = true)]
async fn a_modern_pipe_owns_an_exclusive_connection_too() {
    let server = Server::new(Legacy);
    let _client = Bridge::with(&server, |options| options.exclusive = true).client(Modern).await;
    assert_eq!(
        server.next("initialize").await["params"]["capabilities"],
        json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": true}})
    );
}
