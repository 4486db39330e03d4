//! Which process a client gets, and when it loses that.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan_edge::http::Gate as _;
use proptest::prelude::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::callers::Kind::{self, Anonymous, Named, Session};
use super::callers::TestClient;
use super::legacy_server::LegacyServer;
use crate::access::Gate;
use crate::routing::ServerSet;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn each_isolation_shares_what_it_says() {
    // Whether a second client of the same principal sees the first one's state, for each kind of client.
    for (isolation, shares) in [
        (Value::Null, [false, false, true]),
        ("session".into(), [false, true, true]),
        ("principal".into(), [true; 3]),
        ("shared".into(), [true; 3]),
    ] {
        for (kind, shares) in [Session, Named, Anonymous].into_iter().zip(shares) {
            let server = LegacyServer::default();
            let servers =
                server.start(if isolation.is_null() { json!({}) } else { json!({"isolation": isolation}) });
            let client = |principal| TestClient::new(&servers, kind).of(principal);
            client("ann").set("staging").await;
            assert_eq!(client("ann").call("get").await == "staging", shares, "{isolation} {kind:?}");
            assert_eq!(
                client("bob").call("get").await == "staging",
                isolation == "shared",
                "{isolation} {kind:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn listing_starts_no_process_and_the_first_call_adopts_the_spare() {
    let server = LegacyServer::default();
    let servers = server.start(json!({}));
    let clients: Vec<_> =
        (0..50).map(|number| TestClient::new(&servers, Session).of(&number.to_string())).collect();
    for client in &clients {
        client.added_tools().await;
    }
    clients[0].call("get").await;
    for client in &clients[1..] {
        assert_eq!(client.added_tools().await, [""; 0]);
    }
    assert_eq!(server.handshakes().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_holds_for_every_process_reaches_a_client_that_has_none() {
    let server = LegacyServer::default();
    let servers = server.start(json!({}));
    let [owner, lister] = [Session, Session].map(|kind| TestClient::new(&servers, kind));
    lister.added_tools().await;
    owner.call("get").await;
    let (_watch, changes) = lister.count_changes().await;
    *server.tool_for_all.lock() = Some("new");
    owner.set("mine").await;
    sleep(MINUTE).await;
    assert_eq!((changes.load(Relaxed), lister.added_tools().await), (1, vec!["s__new".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_legacy_server_hears_of_apps_only_from_those_that_show_them_unless_the_entry_shares() {
    let apps = json!({"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}});
    for (entry, processes) in [(json!({}), 2), (json!({"isolation": "principal"}), 1)] {
        let server = LegacyServer::default();
        let servers = server.start(entry);
        TestClient::new(&servers, Anonymous).call("get").await;
        TestClient::declaring(&servers, Anonymous, json!({"extensions": apps})).call("get").await;
        let heard: Vec<bool> =
            server.handshakes().iter().map(|declared| declared["extensions"] == apps).collect();
        assert_eq!(heard, [false, true][2 - processes..]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_is_unknown_to_every_other_principal() {
    let server = LegacyServer::default();
    let servers = server.start(json!({"isolation": "shared"}));
    let client = |principal| TestClient::new(&servers, Session).of(principal);
    let created = client("ann").request("tools/call", json!({"name": "s__get", "task": {}})).await.unwrap();
    let id = json!({"taskId": created["task"]["taskId"]});
    for (principal, count) in [("bob", 0), ("ann", 1)] {
        assert_eq!(client(principal).request("tasks/result", id.clone()).await.is_ok(), count == 1);
        let listed = client(principal).request("tasks/list", json!({})).await.unwrap();
        assert_eq!(listed["tasks"].as_array().unwrap().len(), count);
    }
}

#[tokio::test(start_paused = true)]
async fn a_process_declares_its_clients_capabilities_and_replaces_a_spare_that_guessed_others() {
    let (server, declared) = (LegacyServer::default(), json!({"elicitation": {"url": {}}}));
    let servers = server.start(json!({}));
    let client = TestClient::declaring(&servers, Session, declared.clone());
    client.added_tools().await;
    client.call("get").await;
    assert_eq!(server.handshakes()[1..], [declared]);
    assert_eq!(server.running().await, 1);
}

#[tokio::test(start_paused = true)]
async fn only_the_owner_hears_that_its_process_changed_a_list() {
    let server = LegacyServer::default();
    let servers = server.start(json!({}));
    let [owner, other, lister] = [Session, Named, Session].map(|kind| TestClient::new(&servers, kind));
    other.call("get").await;
    let changes = [owner.count_changes().await, other.count_changes().await, lister.count_changes().await];
    owner.set("mine").await;
    sleep(MINUTE).await;
    assert_eq!(changes.map(|(_, count)| count.load(Relaxed)), [1, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_process_ends_with_its_session_and_an_eager_server_starts_a_spare_for_the_next() {
    let server = LegacyServer::default();
    let servers = server.start(json!({}));
    let client = || TestClient::declaring(&servers, Session, json!({}));
    let first = client();
    first.set("mine").await;
    first.known().end();
    assert_eq!(server.running().await, 0);
    sleep(MINUTE).await;
    assert_eq!(server.running().await, 1);
    let started = server.handshakes().len();
    assert_eq!(client().call("get").await, Value::Null);
    assert_eq!(server.handshakes().len(), started);
}

async fn clients_with_state(
    servers: &ServerSet,
    kind: Kind,
    principal: &str,
    count: usize,
) -> Vec<TestClient> {
    let clients: Vec<_> = (0..count).map(|_| TestClient::new(servers, kind).of(principal)).collect();
    for client in &clients {
        client.set("mine").await;
        sleep(Duration::from_millis(100)).await;
    }
    clients
}

#[tokio::test(start_paused = true)]
async fn the_least_recently_used_of_more_than_sixteen_idle_sessions_are_ended() {
    let server = LegacyServer::default();
    let servers = server.start(json!({}));
    let clients = clients_with_state(&servers, Session, "ann", 20).await;
    let others = clients_with_state(&servers, Session, "bob", 16).await;
    let _stream = clients[0].known().begin_use();
    sleep(Duration::from_secs(20)).await;
    assert_eq!(server.running().await, 36);
    sleep(MINUTE).await;
    let evicted: Vec<usize> = (0..20).filter(|number| clients[*number].known().was_evicted()).collect();
    assert_eq!(evicted, [1, 2, 3]);
    assert!(others.iter().all(|client| !client.known().was_evicted()));
    assert_eq!(server.running().await, 33);
}

#[tokio::test(start_paused = true)]
async fn a_named_client_whose_process_was_given_up_fails_once() {
    let server = LegacyServer::default();
    let servers = server.start(json!({}));
    let clients = clients_with_state(&servers, Named, "ann", 17).await;
    sleep(MINUTE).await;
    clients[0].added_tools().await;
    clients[0].notify("vendor/anything").await;
    let error = clients[0].try_call("get", json!({})).await.unwrap_err().to_string();
    assert!(error.contains("idle") && error.contains("send it again"), "{error}");
    assert_eq!((clients[0].call("get").await, clients[1].call("get").await), (Value::Null, "mine".into()));
}

#[tokio::test(start_paused = true)]
async fn spares_for_capabilities_that_nobody_calls_with_do_not_pile_up() {
    let server = LegacyServer::default();
    let servers = server.start(json!({}));
    for number in 0..40 {
        TestClient::declaring(&servers, Session, json!({"experimental": {"n": {"n": number}}}))
            .added_tools()
            .await;
    }
    assert_eq!(server.running().await, 32);
    sleep(MINUTE).await;
    assert_eq!(server.running().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_principal_whose_token_is_removed_loses_its_processes() {
    let server = LegacyServer::default();
    let with_token =
        |name: &str| server.config(json!({}), json!({"auth": {"tokens": {name: name.repeat(8)}}}));
    let config = with_token("ann");
    let gate = Gate::new(&config.settings, ([127, 0, 0, 1], 1).into(), None);
    let servers = ServerSet::start(config.servers, false, &config.settings, None);
    let (mut client, head) =
        (TestClient::new(&servers, Named).of("ann"), http::Request::new(()).into_parts().0);
    client.extensions.insert(gate.admit(&head, Some(&"ann".repeat(8)), Some(""), None).await.unwrap());
    client.set("mine").await;
    sleep(MINUTE).await;
    assert_eq!(server.handshakes().len(), 1);
    gate.reload(&with_token("bob").settings);
    sleep(MINUTE).await;
    // The one that runs now is a new spare.
    assert_eq!((server.running().await, server.handshakes().len()), (1, 2));
}

#[derive(Clone, Debug)]
enum Step {
    Set,
    Get,
    List,
    Wait(u64),
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..ProptestConfig::default() })]

    #[test]
    fn a_client_sees_its_own_state_or_is_told_that_it_is_lost(
        steps in prop::collection::vec(
            (0..24_usize, prop_oneof![
                6 => Just(Step::Set), 4 => Just(Step::Get), 2 => Just(Step::List), 1 => (1..50_u64).prop_map(Step::Wait),
            ]),
            40..160,
        ),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let server = LegacyServer::default();
            let servers = server.start(json!({}));
            let new = |number: usize| {
                let declared = json!({"experimental": {"n": {"n": number % 3}}});
                (TestClient::declaring(&servers, [Session, Named][number % 2], declared), None::<String>)
            };
            let mut clients: Vec<_> = (0..24).map(new).collect();
            for (serial, (number, step)) in steps.into_iter().enumerate() {
                if clients[number].0.known().was_evicted() {
                    clients[number] = new(number);
                }
                let ((client, expected), value) = (&mut clients[number], format!("v{serial}"));
                match step {
                    Step::Wait(seconds) => sleep(Duration::from_secs(seconds)).await,
                    Step::List => {
                        let own = expected.as_ref().map(|value| format!("s__{value}"));
                        assert!(client.added_tools().await.iter().all(|tool| Some(tool) == own.as_ref()));
                    }
                    Step::Set => *expected = client.try_call("set", json!({"value": value})).await.ok().map(|_| value),
                    Step::Get => match client.try_call("get", json!({})).await {
                        Ok(said) => assert_eq!(said, json!(expected)),
                        Err(error) => {
                            assert!(error.to_string().contains("is lost"), "{error}");
                            *expected = None;
                        }
                    },
                }
            }
        });
    }
}
