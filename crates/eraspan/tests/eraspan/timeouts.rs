//! `callTimeout`, `inputTimeout` and `concurrency`.

use std::time::Duration;

use crate::support::*;

/// A pair whose calls get 10 seconds, one at a time, and whose questions get 100.
async fn impatient(client: Era, server: Era) -> (Client, Server) {
    let server = Server::new(server);
    let bridge = Bridge::with(&server, |options| {
        options.call_timeout = Duration::from_secs(10);
        options.input_timeout = Duration::from_secs(100);
        options.concurrency = 1;
    });
    (bridge.client(client).await, server)
}

#[tokio::test(start_paused = true)]
async fn a_silent_call_is_cancelled_at_its_timeout() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = impatient(client_era, server_era).await;
        let (id, call) = client.reach(&server, "t").await;
        pass(9).await;
        assert!(!client.has_reply(&id));
        client.reply(&id).await.assert_error(-32603, "call_timeout");
        assert_eq!(server.next(CANCELLED).await["params"]["requestId"], call["id"]);
        client.assert_served_by(&server).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_reports_progress_outlives_its_timeout() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = impatient(client_era, server_era).await;
        let id = client.send(CALL, json!({"name": "t", "_meta": {"progressToken": 1}}));
        let call = server.next(CALL).await;
        for step in 1..=5 {
            pass(9).await;
            server.progress(&call, step);
        }
        server.reply(&call, text("done"));
        assert_eq!(client.reply(&id).await.text(), "done");
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_user_takes_to_answer_does_not_count() {
    for era in ERAS {
        let (client, server) = impatient(Legacy, era).await;
        let (id, mut call) = client.reach(&server, "t").await;
        server.ask_during(&call);
        let question = client.next(ELICIT).await;
        pass(90).await;
        client.answer(&question, accept("yes"));
        if era == Modern {
            call = server.next(CALL).await;
        }
        pass(5).await;
        server.reply(&call, text("done"));
        assert_eq!(client.reply(&id).await.text(), "done");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_question_fails_its_call_and_is_withdrawn() {
    for era in ERAS {
        let (client, server) = impatient(Legacy, era).await;
        let (id, call) = client.reach(&server, "t").await;
        server.ask_during(&call);
        let question = client.next(ELICIT).await;
        pass(99).await;
        client.reply(&id).await.assert_error(-32603, "input_timeout");
        assert_eq!(client.next(CANCELLED).await["params"]["requestId"], question["id"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_beyond_the_concurrency_waits_and_says_so_if_it_never_ran() {
    let (client, server) = impatient(Legacy, Legacy).await;
    client.reach(&server, "t").await;
    server.ask("q");
    client.reply(&client.call("waiting")).await.assert_error(-32603, "concurrency");
    assert_eq!(server.count(CALL), 1);
}

/// The runtime sees a timer that is long overdue before it has read anything, as when the process was suspended.
#[tokio::test]
async fn a_reply_that_arrived_during_a_pause_beats_the_timeout() {
    for era in ERAS {
        let (server, site) = (Server::plain(era), Site::start(Server::plain(era)));
        let (on_pipe, on_http) =
            (Bridge::new(&server).client(Legacy).await, site.bridge().client(Legacy).await);
        let (pipe_id, pipe_call) = on_pipe.reach(&server, "t").await;
        let (http_id, http_call) = (on_http.call("t"), site.next(CALL).await);

        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(3_600)).await;
        tokio::time::resume();
        let large = text(&"x".repeat(1 << 20));
        server.reply(&pipe_call, large.clone());
        http_call.respond(Page::json(200, success(&http_call["id"], large)));
        assert_eq!(on_pipe.reply(&pipe_id).await.text().len(), 1 << 20);
        assert_eq!(on_http.reply(&http_id).await.text().len(), 1 << 20);
    }
}
