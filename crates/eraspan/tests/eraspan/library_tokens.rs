//! Subscriptions to a library server's resources, through change tokens.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use eraspan::ListKind;
use eraspan::server::{ChangeToken, Resource, Template};

use crate::support::*;

const STATUS: &str = "p://status";

fn status(token: &ChangeToken) -> Resource {
    Resource::new(STATUS, "status", async || "green").changes(token)
}

fn project(token: &ChangeToken) -> eraspan::Server {
    serving(status(token))
        .with(Resource::new("p://fixed", "fixed", async || "always"))
        .with(Template::new("p://files/{+path}", "file", async || "text").changes(token))
}

/// A token that reads a number every ten seconds, and cannot while it is zero.
fn polled() -> (ChangeToken, Arc<AtomicU32>) {
    let number = Arc::new(AtomicU32::new(1));
    let source = number.clone();
    let read =
        move |_, _| std::future::ready(std::num::NonZero::new(source.load(Relaxed)).ok_or("it is zero"));
    (ChangeToken::polled(Duration::from_secs(10), read), number)
}

async fn subscriber(server: &eraspan::Server, era: Era, uri: &str) -> Client {
    let client = Client::of(server.clone(), era).await;
    client.subscribe(uri).await;
    client
}

/// How many updates have come, once every token has been read again.
async fn updates(client: &Client) -> usize {
    pass(11).await;
    client.count(UPDATED)
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_one_update() {
    for era in ERAS {
        let token = ChangeToken::new();
        let client = subscriber(&project(&token), era, STATUS).await;
        for _ in 0..10 {
            token.changed();
            quiet().await;
        }
        assert_eq!(updates(&client).await, 1);
        assert_eq!(client.next(UPDATED).await["params"]["uri"], STATUS);
        token.changed();
        assert_eq!(updates(&client).await, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_never_rests_is_still_announced() {
    let token = ChangeToken::new();
    let client = subscriber(&project(&token), Modern, STATUS).await;
    for _ in 0..175 {
        token.changed();
        quiet().await;
    }
    assert_eq!(client.count(UPDATED), 3);
}

#[tokio::test(start_paused = true)]
async fn each_subscriber_has_its_own_baseline_from_when_it_subscribed() {
    for (first, second) in PAIRINGS {
        let (token, number) = polled();
        let server = project(&token);
        let early = subscriber(&server, first, STATUS).await;
        number.store(2, Relaxed);
        let late = subscriber(&server, second, STATUS).await;
        assert_eq!((updates(&early).await, updates(&late).await), (1, 0));
        number.store(3, Relaxed);
        assert_eq!((updates(&early).await, updates(&late).await), (2, 1));
    }
}

#[tokio::test]
async fn a_change_before_the_clients_stream_opens_is_delivered() {
    let token = ChangeToken::new();
    let front =
        Front::of(axum::Router::new().route_service("/mcp", project(&token).into_http_service())).await;
    let session = front.session(LEGACY).await;
    session.post(request(1, "resources/subscribe", json!({"uri": STATUS}))).expect(200).await.result();
    token.changed();
    skip(5).await;
    assert_eq!(session.draft("GET").expect(200).await["params"]["uri"], STATUS);
}

#[tokio::test(start_paused = true)]
async fn subscribing_again_keeps_the_baseline() {
    let (token, number) = polled();
    let client = subscriber(&project(&token), Legacy, STATUS).await;
    number.store(2, Relaxed);
    client.subscribe(STATUS).await;
    assert_eq!(updates(&client).await, 1);
}

#[tokio::test(start_paused = true)]
async fn unsubscribing_drops_the_baseline() {
    for era in ERAS {
        let (token, number) = polled();
        let client = Client::of(project(&token), era).await;
        let id = client.subscribe(STATUS).await;
        number.store(2, Relaxed);
        match era {
            Legacy => _ = client.request("resources/unsubscribe", json!({"uri": STATUS})).await,
            Modern => client.cancel(&id),
        }
        assert_eq!(updates(&client).await, 0);
        client.subscribe(STATUS).await;
        assert_eq!(updates(&client).await, 0);
        number.store(3, Relaxed);
        assert_eq!(updates(&client).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_token_a_subscribe_is_refused_and_an_acknowledgement_leaves_it_out() {
    let server = project(&ChangeToken::new());
    let legacy = Client::of(server.clone(), Legacy).await;
    for uri in ["p://fixed", "p://nothing"] {
        let refusal = legacy.request("resources/subscribe", json!({"uri": uri})).await;
        refusal.assert_error(-32602, "these do: p://status, p://files/{+path}");
    }
    let wanted = json!({"resourceSubscriptions": ["p://fixed", STATUS]});
    let acknowledgement = Client::of(server, Modern).await.listen(wanted).await;
    assert_eq!(acknowledgement["params"]["notifications"], json!({"resourceSubscriptions": [STATUS]}));
}

#[tokio::test(start_paused = true)]
async fn a_change_at_one_uri_reaches_only_its_subscribers() {
    for era in ERAS {
        let token = ChangeToken::new();
        let client = subscriber(&project(&token), era, "p://files/a").await;
        ["p://files/b", "p://files/a/below", STATUS].iter().for_each(|uri| token.changed_at(uri));
        assert_eq!(updates(&client).await, 0);
        token.changed_at("p://files/a");
        assert_eq!(updates(&client).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_that_cannot_be_read_refuses_a_new_subscriber_and_keeps_an_old_one() {
    let (token, number) = polled();
    let server = project(&token);
    let client = subscriber(&server, Legacy, STATUS).await;
    number.store(0, Relaxed);
    assert_eq!(updates(&client).await, 0);
    let other = Client::of(server, Legacy).await;
    other.request("resources/subscribe", json!({"uri": STATUS})).await.assert_error(-32603, "it is zero");
    number.store(2, Relaxed);
    assert_eq!(updates(&client).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_hears_of_a_replaced_resource_and_follows_its_new_token() {
    for era in ERAS {
        let (old, new) = (ChangeToken::new(), ChangeToken::new());
        let server = project(&old);
        let client = subscriber(&server, era, STATUS).await;
        assert!(server.remove(ListKind::Resources, "p://fixed"));
        assert_eq!(updates(&client).await, 0);
        server.add(status(&new)).unwrap();
        assert_eq!(updates(&client).await, 1);
        old.changed();
        assert_eq!(updates(&client).await, 1);
        new.changed();
        assert_eq!(updates(&client).await, 2);
        assert!(server.remove(ListKind::Resources, STATUS));
        assert_eq!(updates(&client).await, 3);
    }
}
