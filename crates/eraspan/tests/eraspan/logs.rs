//! Log levels, and who gets each message.

use crate::support::*;

const MESSAGE: &str = "notifications/message";
const SET_LEVEL: &str = "logging/setLevel";

fn log(server: &Server, level: &str) {
    server.notify(MESSAGE, json!({"level": level, "data": "words"}));
}

fn levels(messages: Vec<Message>) -> Vec<Value> {
    messages.iter().map(|message| message["params"]["level"].clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn set_level_becomes_the_log_level_of_each_later_request() {
    let (client, server) = pair(Legacy, Modern).await;
    assert_eq!(client.reach(&server, "t").await.1.meta().get(LOG_LEVEL), None);
    assert_eq!(client.request(SET_LEVEL, json!({"level": "warning"})).await.result(), &json!({}));
    assert_eq!(client.reach(&server, "t").await.1.meta()[LOG_LEVEL], "warning");
    assert_eq!(server.count(SET_LEVEL), 0);
}

#[tokio::test(start_paused = true)]
async fn a_client_gets_the_messages_at_or_above_its_level() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        if client_era == Legacy {
            client.request(SET_LEVEL, json!({"level": "warning"})).await;
            client.call("t");
        } else {
            client.send(CALL, json!({"name": "t", "_meta": {LOG_LEVEL: "warning"}}));
        }
        server.next(CALL).await;
        ["info", "warning", "error"].iter().for_each(|level| log(&server, level));
        quiet().await;
        assert_eq!(levels(client.seen(MESSAGE)), ["warning", "error"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_modern_request_with_no_level_gets_no_messages() {
    for era in ERAS {
        let (client, server) = pair(Modern, era).await;
        client.reach(&server, "t").await;
        log(&server, "emergency");
        quiet().await;
        assert_eq!(client.count(MESSAGE), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_server_is_kept_at_the_lowest_level_asked_for_even_after_a_crash() {
    let (client, server) = pair(Modern, Legacy).await;
    server.answers(CALL, text("done"));
    for level in ["error", "debug", "warning"] {
        client.request(CALL, json!({"name": "t", "_meta": {LOG_LEVEL: level}})).await;
    }
    server.exit();
    pass(5).await;
    assert_eq!(levels(server.seen(SET_LEVEL)), ["error", "debug", "debug"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_without_logging_is_never_told_a_level() {
    let server = Server::plain(Legacy);
    let client = Bridge::new(&server).client(Modern).await;
    client.send(CALL, json!({"name": "t", "_meta": {LOG_LEVEL: "debug"}}));
    server.next(CALL).await;
    assert_eq!(server.count(SET_LEVEL), 0);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_could_be_for_either_of_two_clients_goes_to_neither() {
    for era in ERAS {
        let server = Server::new(era);
        let bridge = Bridge::new(&server);
        let clients = [bridge.client(Legacy).await, bridge.client(Legacy).await];
        log(&server, "error");
        quiet().await;
        for client in &clients {
            client.reach(&server, "t").await;
        }
        log(&server, "error");
        quiet().await;
        assert_eq!(clients.each_ref().map(|client| client.count(MESSAGE)), [0, 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_could_be_a_cancelled_calls_goes_to_no_other_client() {
    for era in ERAS {
        let server = Server::new(era);
        let bridge = Bridge::new(&server);
        let (quitter, other) = (bridge.client(Legacy).await, bridge.client(Legacy).await);
        let (id, cancelled) = quitter.reach(&server, "t").await;
        quitter.cancel(&id);
        other.reach(&server, "t").await;
        pass(60).await;
        log(&server, "error");
        server.reply(&cancelled, text("late"));
        log(&server, "warning");
        quiet().await;
        assert_eq!(levels(other.seen(MESSAGE)), ["warning"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_level_is_refused() {
    let (client, _server) = pair(Legacy, Modern).await;
    client.request(SET_LEVEL, json!({"level": "loud"})).await.assert_error(-32602, "level");
}
