//! List changes and resource updates.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn list_changes_cross_every_pairing() {
    let all = json!({"toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true});
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        let mut meta = Value::Null;
        if client_era == Modern {
            let acknowledged = client.listen(all.clone()).await;
            assert_eq!(acknowledged["params"]["notifications"], all);
            meta = acknowledged.meta().clone();
        }
        for list in ["tools", "prompts", "resources"] {
            let method = format!("notifications/{list}/list_changed");
            server.announce(&method, json!({}));
            assert_eq!(client.next(&method).await.meta(), &meta);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_reaches_only_those_who_subscribed_to_it() {
    for (client_era, server_era) in PAIRINGS {
        let server = Server::new(server_era);
        let bridge = Bridge::new(&server);
        let (client, other) = (bridge.client(client_era).await, bridge.client(client_era).await);
        other.subscribe("a:other").await;
        let id = client.subscribe("a:b").await;
        server.announce(UPDATED, json!({"uri": "a:b", "vendor": 1}));
        let mut expected = json!({"uri": "a:b", "vendor": 1});
        if client_era == Modern {
            expected["_meta"] = json!({SUBSCRIPTION: id});
        }
        assert_eq!(client.next(UPDATED).await["params"], expected);
        quiet().await;
        assert_eq!((client.count(UPDATED), other.count(UPDATED)), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_is_held_once_until_its_last_client_leaves() {
    for (era, start, end) in
        [(Legacy, "resources/subscribe", "resources/unsubscribe"), (Modern, LISTEN, CANCELLED)]
    {
        let server = Server::offering(era, json!({"resources": {"subscribe": true}}));
        let bridge = Bridge::new(&server);
        let (legacy, modern) = (bridge.client(Legacy).await, bridge.client(Modern).await);
        legacy.subscribe("a:b").await;
        let listen = modern.subscribe("a:b").await;
        legacy.request("resources/unsubscribe", json!({"uri": "a:b"})).await;
        server.announce(UPDATED, json!({"uri": "a:b"}));
        quiet().await;
        assert_eq!((legacy.count(UPDATED), modern.count(UPDATED), server.count(end)), (0, 1, 0));
        modern.cancel(&listen);
        quiet().await;
        assert_eq!((server.count(start), server.count(end)), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_leaves_is_unsubscribed() {
    for era in ERAS {
        let server = Server::new(Legacy);
        let bridge = Bridge::new(&server);
        bridge.client(era).await.subscribe("a:b").await;
        assert_eq!(server.next("resources/unsubscribe").await["params"]["uri"], "a:b");
    }
}

#[tokio::test(start_paused = true)]
async fn a_listen_is_acknowledged_once_in_force_with_the_subset_honoured() {
    let server =
        Server::offering(Legacy, json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}}));
    server.holds("resources/subscribe");
    let client = Bridge::new(&server).client(Modern).await;
    let wanted = json!({"toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": ["a:1", "a:2"]});
    client.send(LISTEN, json!({"notifications": wanted}));
    let subscribes = [server.next("resources/subscribe").await, server.next("resources/subscribe").await];
    server.notify(UPDATED, json!({"uri": "a:1"}));
    quiet().await;
    assert_eq!((client.count(ACKNOWLEDGED), client.count(UPDATED)), (0, 0));

    for subscribe in &subscribes {
        if subscribe["params"]["uri"] == "a:1" {
            server.reply(subscribe, json!({}))
        } else {
            server.fail(subscribe, error(-32002))
        }
    }
    let honoured = json!({"toolsListChanged": true, "resourceSubscriptions": ["a:1"]});
    assert_eq!(client.next(ACKNOWLEDGED).await["params"]["notifications"], honoured);
    assert_eq!(client.next(UPDATED).await["params"]["uri"], "a:1");
}

#[tokio::test(start_paused = true)]
async fn a_modern_client_hears_only_what_it_listens_for() {
    let (client, server) = pair(Modern, Legacy).await;
    client.listen(json!({"promptsListChanged": true})).await;
    server.notify(TOOLS_CHANGED, json!({}));
    quiet().await;
    assert_eq!(client.count(TOOLS_CHANGED), 0);
}

#[tokio::test(start_paused = true)]
async fn a_subscribe_that_a_modern_server_does_not_honour_is_an_error() {
    let (client, server) = pair(Legacy, Modern).await;
    server.on(LISTEN, |listen| Some(Server::acknowledgement(listen, &json!({}))));
    client.request("resources/subscribe", json!({"uri": "a:b"})).await.assert_error(-32602, "a:b");
}

#[tokio::test(start_paused = true)]
async fn no_listen_stream_is_opened_to_a_server_that_announces_nothing() {
    let server = Server::plain(Modern);
    let client = Bridge::new(&server).client(Modern).await;
    let acknowledged =
        client.listen(json!({"toolsListChanged": true, "resourceSubscriptions": ["a:b"]})).await;
    assert_eq!(acknowledged["params"]["notifications"], json!({}));
    assert_eq!(server.methods(), [DISCOVER]);
}

#[tokio::test(start_paused = true)]
async fn a_listen_stream_that_ends_at_once_is_reopened_ever_more_slowly() {
    let server = Server::new(Modern);
    let _bridge = Bridge::new(&server);
    let ending = server.clone();
    server.on(LISTEN, move |listen| {
        ending.send(Server::acknowledgement(listen, &listen["params"]["notifications"]));
        Some(success(&listen["id"], json!({"resultType": "complete"})))
    });
    pass(120).await;
    assert!((5..=9).contains(&server.count(LISTEN)), "{}", server.count(LISTEN));
}

#[tokio::test(start_paused = true)]
async fn subscriptions_are_restored_after_a_crash() {
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        client.subscribe("a:b").await;
        server.exit();
        pass(5).await;
        let subscribes = server.seen(if server_era == Legacy { "resources/subscribe" } else { LISTEN });
        assert_eq!(subscribes.iter().filter(|request| request.raw.contains("a:b")).count(), 2);
        server.announce(UPDATED, json!({"uri": "a:b", "fresh": true}));
        quiet().await;
        assert_eq!(client.seen(UPDATED).last().unwrap()["params"]["fresh"], true);
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_survives_a_second_crash_while_it_is_restored() {
    for (era, method) in [(Legacy, "resources/subscribe"), (Modern, LISTEN)] {
        let server = Server::offering(era, json!({"resources": {"subscribe": true}}));
        let client = Bridge::new(&server).client(Legacy).await;
        client.subscribe("a:b").await;
        server.holds(method);
        for _ in 0..2 {
            server.next(method).await;
            server.exit();
        }
        assert_says(server.next(method).await.raw, "a:b");
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_a_modern_server_ends_is_opened_again_and_announced_as_changed() {
    let server = Server::offering(Modern, json!({"resources": {"subscribe": true}}));
    let client = Bridge::new(&server).client(Legacy).await;
    client.subscribe("a:b").await;
    server.notify(CANCELLED, json!({"requestId": server.next(LISTEN).await["id"]}));
    assert_says(server.next(LISTEN).await.raw, "a:b");
    assert_eq!(client.next(UPDATED).await["params"]["uri"], "a:b");
}

#[tokio::test(start_paused = true)]
async fn many_subscriptions_to_a_modern_server_share_few_streams_and_all_hold() {
    let server = Server::offering(Modern, json!({"resources": {"subscribe": true}}));
    let client = Bridge::new(&server).client(Legacy).await;
    let uris: Vec<String> = (0..40).map(|number| format!("a:{number}")).collect();
    for uri in &uris {
        client.subscribe(uri).await;
    }
    quiet().await;
    let closed: Vec<Value> =
        server.seen(CANCELLED).iter().map(|note| note["params"]["requestId"].clone()).collect();
    let open: Vec<Message> =
        server.seen(LISTEN).into_iter().filter(|listen| !closed.contains(&listen["id"])).collect();
    assert!(open.len() <= 16, "{}", open.len());
    assert!(uris.iter().all(|uri| open.iter().any(|listen| listen.raw.contains(&format!("\"{uri}\"")))));
}

#[tokio::test(start_paused = true)]
async fn an_unsubscribe_ends_a_subscription_that_is_still_being_set_up() {
    let (client, server) = pair(Legacy, Legacy).await;
    server.holds("resources/subscribe");
    client.send("resources/subscribe", json!({"uri": "a:b"}));
    let subscribe = server.next("resources/subscribe").await;
    client.request("resources/unsubscribe", json!({"uri": "a:b"})).await;
    server.reply(&subscribe, json!({}));
    assert_eq!(server.next("resources/unsubscribe").await["params"]["uri"], "a:b");
}
