//! Modern clients that name themselves, and whose processes run on one replica.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;

use crate::fleet::Fleet;
use crate::processes::{Processes, count, isolating, until};
use crate::support::*;

const HOUR: u64 = 3600;

fn call(front: Front, name: &str) -> Draft {
    front.modern(CALL, json!({"name": "t"})).header("eraspan-client", name)
}

fn slow_call(front: Front) -> Draft {
    front.modern(CALL, json!({"name": "slow"})).header("eraspan-client", "one")
}

/// A stream whose acknowledgement has come.
async fn listen(front: Front) -> Response {
    let listen = front.modern("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let mut stream = listen.header("eraspan-client", "one").send().await;
    assert_eq!(stream.message().await["method"], "notifications/subscriptions/acknowledged");
    stream
}

#[tokio::test]
async fn first_requests_on_all_replicas_at_once_agree_on_one_process() {
    let (_fleet, fronts, processes) = isolating(|_, _| ()).await;
    let mut counts = join_all(fronts.repeat(3).into_iter().map(|front| count(call(front, "one")))).await;
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=9));
    assert_eq!(processes.iter().map(|it| it.count()).sum::<usize>(), 1);
}

#[tokio::test]
async fn a_name_is_its_principals_and_the_store_does_not_see_it() {
    let (fleet, [a, b, _], processes) = isolating(two_principals).await;
    let call_as = |front, who| count(call(front, "private").header("authorization", format!("Bearer {who}")));
    assert_eq!([call_as(a, "ann").await, call_as(b, "bob").await, call_as(b, "ann").await], [1, 1, 2]);
    assert_eq!(processes.map(|it| it.count()), [1, 1, 0]);
    assert!(!format!("{:?}", fleet.store.lock().records).contains("private"));
}

#[tokio::test]
async fn a_request_reads_one_record_and_none_if_no_server_isolates() {
    let (fleet, [a, b, _], _processes) = isolating(|_, _| ()).await;
    count(call(a, "one")).await;
    let before = fleet.store.lock().operations;
    count(call(a, "one")).await;
    assert_eq!(fleet.store.lock().operations, before + 1);

    fleet.store.lock().is_down = true;
    call(a, "one").expect(503).await.assert_error(-32603, "the store is down");
    fleet.may_isolate.store(false, Relaxed);
    count(call(b, "other")).await;
}

#[tokio::test]
async fn the_owners_death_fails_what_runs_and_the_next_request_gets_a_new_process() {
    let (fleet, [a, b, c], processes) = isolating(|_, _| ()).await;
    count(call(a, "one")).await;
    let (mut stream, pending) = (listen(b).await, slow_call(c).start());
    until("the call", || processes[0].has_slow_call.load(Relaxed)).await;
    fleet.cut_off(a);
    pending.await.unwrap().message().await.assert_error(-32603, "this client's processes stopped answering");
    stream.message().await.assert_error(-32603, "stopped answering");
    assert_eq!([count(call(b, "one")).await, count(call(c, "one")).await], [1, 2]);
}

#[tokio::test]
async fn an_owner_that_wakes_up_stops_the_process_and_the_stream_that_it_has_lost() {
    let (fleet, [a, b, _], processes) = isolating(|_, _| ()).await;
    count(call(a, "one")).await;
    let (mut stream, backlog) = (listen(a).await, fleet.stall(a));
    let pending = call(b, "one").start();
    backlog.has_begun().await;
    skip(7).await;
    assert_eq!(pending.await.unwrap().status, 502);
    assert_eq!(count(call(b, "one")).await, 1);
    drop(backlog);
    skip(70).await;
    while stream.event().await.is_some() {}
    assert_eq!(processes[0].count(), 0);
    assert_eq!(count(call(a, "one")).await, 2);
}

#[tokio::test]
async fn a_client_leaves_an_owner_in_its_shutdown_whose_calls_still_end() {
    let (mut fleet, [a, b, c], processes) = isolating(|_, _| ()).await;
    count(call(a, "one")).await;
    let pending = slow_call(b).start();
    until("the call", || processes[0].has_slow_call.load(Relaxed)).await;
    let mut stream = listen(b).await;
    let ending = fleet.shut_down(a);
    while stream.event().await.is_some() {}
    assert_eq!([count(call(c, "one")).await, count(call(b, "one")).await], [1, 2]);
    processes[0].slow_calls.add_permits(1);
    assert_eq!(pending.await.unwrap().message().await.result()["count"], 2);
    ending.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_client_stays_while_it_has_a_process_and_for_a_day_after_that() {
    let (fleet, [a, b, _], processes) = isolating(|_, _| ()).await;
    count(call(a, "one")).await;
    // The owner writes the record again when the store has lost it.
    fleet.store.lock().records.clear();
    skip(70).await;
    assert_eq!(count(call(b, "one")).await, 2);
    processes[0].evict();
    skip(23 * HOUR).await;
    count(call(b, "one")).await;
    assert_eq!(processes.each_ref().map(|it| it.count()), [1, 0, 0]);
    processes[0].evict();
    skip(25 * HOUR).await;
    count(call(b, "one")).await;
    assert_eq!(processes.map(|it| it.count()), [0, 1, 0]);
}

#[tokio::test]
async fn a_stream_from_before_a_server_could_isolate_ends_so_that_it_is_opened_on_the_owner() {
    let (fleet, [a, _, _], _processes) = isolating(|_, _| ()).await;
    fleet.may_isolate.store(false, Relaxed);
    let mut stream = listen(a).await;
    fleet.may_isolate.store(true, Relaxed);
    skip(3).await;
    while stream.event().await.is_some() {}
}

#[tokio::test]
async fn replicas_agree_on_the_owner_while_the_key_is_changed() {
    for keys in
        [[&["old"][..], &["old", "new"]], [&["old", "new"], &["new", "old"]], [&["new", "old"], &["new"]]]
    {
        let mut fleet = Fleet::default();
        fleet.may_isolate.store(true, Relaxed);
        let a = fleet.add(Processes::new(), keys[0], |_, _| ()).await;
        let b = fleet.add(Processes::new(), keys[1], |_, _| ()).await;
        for (name, first, second) in [("one", a, b), ("other", b, a)] {
            assert_eq!([count(call(first, name)).await, count(call(second, name)).await], [1, 2]);
        }
    }
}
