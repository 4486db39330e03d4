//! Cancellation on a pipe, and a server that goes away.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_cancellation_names_the_servers_id_and_the_late_reply_is_discarded() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        let ((id, call), (other_id, other)) =
            (client.reach(&server, "t").await, client.reach(&server, "t").await);
        client.cancel(&id);
        assert_eq!(server.next(CANCELLED).await["params"]["requestId"], call["id"]);
        server.reply(&call, text("late"));
        server.reply(&other, text("kept"));
        assert_eq!(client.reply(&other_id).await.text(), "kept");
        assert!(!client.has_reply(&id));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_cannot_cancel_anothers_call() {
    let server = Server::new(Legacy);
    let bridge = Bridge::new(&server);
    let (client, other) = (bridge.client(Legacy).await, bridge.client(Legacy).await);
    let (id, call) = client.reach(&server, "t").await;
    other.cancel(&id);
    other.cancel(&call["id"]);
    quiet().await;
    assert_eq!(server.count(CANCELLED), 0);
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_call_withdraws_its_question() {
    for era in ERAS {
        let (client, server) = pair(Legacy, era).await;
        let (id, call) = client.reach(&server, "t").await;
        server.ask_during(&call);
        let question = client.next(ELICIT).await;
        client.cancel(&id);
        assert_eq!(client.next(CANCELLED).await["params"]["requestId"], question["id"]);
    }
}

#[tokio::test(start_paused = true)]
async fn twenty_first_requests_share_one_start_though_half_give_up() {
    let server = Server::new(Modern);
    server.holds(DISCOVER);
    server.answers(CALL, text("done"));
    let bridge = Bridge::new(&server);
    let clients: Vec<Client> = (0..20).map(|_| bridge.stranger(Modern)).collect();
    let ids: Vec<Value> = clients.iter().map(|client| client.call("t")).collect();
    quiet().await;
    clients.iter().zip(&ids).take(10).for_each(|(client, id)| client.cancel(id));
    quiet().await;
    server.reply(&server.next(DISCOVER).await, Server::discovery(&[MODERN], json!({})));
    for (client, id) in clients.iter().zip(&ids).skip(10) {
        assert_eq!(client.reply(id).await.text(), "done");
    }
    assert_eq!((server.connections(), server.count(CALL)), (1, 10));
}

#[tokio::test(start_paused = true)]
async fn a_crash_fails_calls_at_once_and_none_is_sent_again() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        let (id, _) = client.reach(&server, "t").await;
        server.exit();
        client.reply(&id).await.assert_error(-32603, "server \"mock\"");
        client.reply(&client.call("t")).await.assert_error(-32603, "closed its connection");
        assert_eq!(server.connections(), 1);
        pass(2).await;
        client.assert_served_by(&server).await;
        assert_eq!((server.connections(), server.count(CALL)), (2, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn stopping_fails_the_calls_in_flight_and_starts_nothing_again() {
    let server = Server::new(Legacy);
    let bridge = Bridge::new(&server);
    let client = bridge.client(Modern).await;
    let (id, _) = client.reach(&server, "t").await;
    bridge.0.stop().await;
    client.reply(&id).await.assert_error(-32603, "stopped");
    pass(120).await;
    assert_eq!(server.connections(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_clients_input_ends_its_listens_and_still_lets_its_calls_finish() {
    let (mut client, server) = pair(Modern, Legacy).await;
    let listen = client.subscribe("a:b").await;
    let (id, call) = client.reach(&server, "t").await;
    client.close_input();
    assert_eq!(client.reply(&listen).await.result()["_meta"][SUBSCRIPTION], listen);
    server.reply(&call, text("done"));
    assert_eq!(client.reply(&id).await.text(), "done");
}
