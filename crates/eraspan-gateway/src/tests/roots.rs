//! Roots reach a legacy server before the call, and no call runs with another project's.

use std::sync::atomic::Ordering::Relaxed;

use eraspan::method;
use serde_json::{Value, json};

use super::callers::Kind::{Anonymous, Named, Session};
use super::callers::{TestClient, roots};
use super::legacy_server::LegacyServer;

#[tokio::test(start_paused = true)]
async fn each_clients_first_call_finds_its_roots_applied() {
    for kind in [Session, Named, Anonymous] {
        for lists_first in [false, true] {
            let server = LegacyServer::wanting_roots();
            let servers = server.start(json!({}));
            let [one, two] = ["one", "two"].map(|project| TestClient::with_roots(&servers, kind, project));
            if lists_first {
                one.added_tools().await;
            }
            for _ in 0..2 {
                let granted = tokio::join!(one.call("granted"), two.call("granted"));
                assert_eq!(granted, (roots("one"), roots("two")), "{kind:?}");
            }
            assert_eq!(server.running().await, 2, "{kind:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_announce_changes_gets_its_roots_to_a_spare_too() {
    let server = LegacyServer::wanting_roots();
    let servers = server.start(json!({}));
    let client = TestClient::declaring(&servers, Session, json!({"roots": {}}));
    client.move_to("one");
    client.added_tools().await;
    assert_eq!(client.call("granted").await, roots("one"));
}

#[tokio::test(start_paused = true)]
async fn new_roots_are_applied_before_the_next_call_and_the_state_stays() {
    for kind in [Session, Named] {
        let server = LegacyServer::wanting_roots();
        let servers = server.start(json!({}));
        let client = TestClient::with_roots(&servers, kind, "one");
        client.set("mine").await;
        client.move_to("one two");
        if kind == Session {
            client.notify(method::ROOTS_CHANGED).await;
        }
        assert_eq!(
            (client.call("granted").await, client.call("get").await),
            (roots("one two"), "mine".into())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn anonymous_requests_with_the_same_roots_share_a_process() {
    let server = LegacyServer::wanting_roots();
    let servers = server.start(json!({}));
    let client = |project| TestClient::with_roots(&servers, Anonymous, project);
    client("one").set("shared").await;
    assert_eq!(
        (client("one").call("get").await, client("two").call("get").await),
        ("shared".into(), Value::Null)
    );
    assert_eq!(TestClient::new(&servers, Anonymous).call("granted").await, Value::Null);
}

#[tokio::test(start_paused = true)]
async fn no_client_is_asked_for_a_server_that_wants_no_roots() {
    for kind in [Session, Named, Anonymous] {
        let server = LegacyServer::default();
        let servers = server.start(json!({}));
        let client = TestClient::with_roots(&servers, kind, "one");
        client.call("get").await;
        assert_eq!(client.questions(), 0);
        assert_eq!(client.call("ask").await, roots("one"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_keeps_the_roots_of_one_call_is_told_to_forget_them() {
    for kind in [Named, Anonymous] {
        let server = LegacyServer::default();
        let servers = server.start(json!({}));
        let client = TestClient::with_roots(&servers, kind, "one");
        assert_eq!(client.call("ask").await, roots("one"));
        client.move_to("two");
        client.call("get").await;
        assert_eq!((client.call("ask").await, client.questions()), (roots("two"), 2));
    }
}

#[tokio::test(start_paused = true)]
async fn the_roots_of_an_entry_take_the_place_of_every_clients() {
    for kind in [Session, Named, Anonymous] {
        let server = LegacyServer::wanting_roots();
        let servers = server.start(json!({"roots": ["file:///fixed"]}));
        let client = TestClient::with_roots(&servers, kind, "one");
        assert_eq!(client.call("granted").await[0]["uri"], "file:///fixed");
        assert_eq!(client.questions(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn windows_that_share_a_name_never_get_each_others_roots() {
    let server = LegacyServer::wanting_roots();
    let servers = server.start(json!({}));
    let client = TestClient::with_roots(&servers, Named, "one");
    client.set("of one").await;
    for project in ["one", "two", "", "one"] {
        client.move_to(project);
        assert_eq!(client.call("granted").await, roots(project));
        assert_eq!(client.call("get").await == "of one", project == "one");
    }
}

#[tokio::test(start_paused = true)]
async fn the_order_of_an_anonymous_requests_roots_does_not_matter() {
    let server = LegacyServer::wanting_roots();
    let servers = server.start(json!({}));
    TestClient::with_roots(&servers, Anonymous, "one two").set("shared").await;
    assert_eq!(TestClient::with_roots(&servers, Anonymous, "two one").call("get").await, "shared");
}

#[tokio::test(start_paused = true)]
async fn anonymous_requests_are_listed_from_their_process_while_there_is_only_one() {
    let server = LegacyServer::wanting_roots();
    let servers = server.start(json!({}));
    let [one, two] = ["one", "two"].map(|project| TestClient::with_roots(&servers, Anonymous, project));
    let (_watch, changes) = one.count_changes().await;
    one.set("mine").await;
    assert_eq!((one.added_tools().await, changes.load(Relaxed)), (vec!["s__mine".to_owned()], 1));
    two.call("get").await;
    assert_eq!(two.added_tools().await, [""; 0]);
}
