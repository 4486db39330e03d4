//! Sessions whose processes run on one replica: late pins, evictions and the death of that replica.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;

use crate::processes::{count, isolating, until};
use crate::replicas::{call, ping, subscribe};
use crate::support::*;

fn slow_call() -> Value {
    request(8, CALL, json!({"name": "slow"}))
}

#[tokio::test]
async fn a_session_is_pinned_before_its_first_calls_once_a_server_may_isolate_it() {
    let (fleet, fronts, processes) = isolating(|_, _| ()).await;
    fleet.may_isolate.store(false, Relaxed);
    let session = fronts[0].session(LEGACY).await;
    fleet.may_isolate.store(true, Relaxed);
    let call_at =
        |place: usize| count(session.at(fronts[place]).post(request(place as u64, CALL, json!({}))));
    let mut counts = join_all([2, 1, 0].map(call_at)).await;
    counts.sort_unstable();
    assert_eq!((counts, processes.map(|it| it.count())), (vec![1, 2, 3], [1, 0, 0]));
}

#[tokio::test]
async fn a_process_that_nobody_expected_pins_its_session_and_a_second_one_is_reported_and_stopped() {
    let (fleet, [a, b, c], processes) = isolating(|_, _| ()).await;
    fleet.may_isolate.store(false, Relaxed);
    let session = a.session(LEGACY).await;
    let pending = session.at(c).post(slow_call()).without("accept").start();
    until("the call", || processes[2].has_slow_call.load(Relaxed)).await;
    assert_eq!([count(session.at(b).post(call())).await, count(session.post(call())).await], [1, 2]);
    processes[2].slow_calls.add_permits(1);
    pending.await.unwrap().message().await.assert_error(-32603, "on two replicas at once");
    skip(3).await;
    assert_eq!(processes.each_ref().map(|it| it.count()), [0, 1, 0]);
    assert_eq!(count(session.at(c).post(call())).await, 3);
}

#[tokio::test]
async fn an_evicted_session_ends_on_every_replica_even_if_the_store_was_down() {
    for is_down in [false, true] {
        let (fleet, fronts, processes) = isolating(|_, _| ()).await;
        let session = fronts[0].session(LEGACY).await;
        count(session.at(fronts[1]).post(call())).await;
        fleet.store.lock().is_down = is_down;
        processes[0].evict();
        if is_down {
            quiet().await;
            fleet.store.lock().is_down = false;
        } else {
            until("the record's removal", || fleet.store.lock().records.is_empty()).await;
        }
        for front in fronts.into_iter().rev() {
            assert_eq!(session.at(front).post(ping()).status().await, 404);
        }
    }
}

#[tokio::test]
async fn the_owners_death_fails_what_runs_and_the_session_goes_on_with_its_subscriptions() {
    let (fleet, [a, b, c], processes) = isolating(|_, _| ()).await;
    let session = a.session(LEGACY).await;
    session.at(b).post(subscribe("a:b")).expect(200).await.result();
    let mut stream = session.at(b).draft("GET").send().await;
    let (primed, pending) = (stream.event().await.unwrap(), session.at(c).post(slow_call()).start());
    until("the call", || processes[0].has_slow_call.load(Relaxed)).await;
    fleet.cut_off(a);
    pending.await.unwrap().message().await.assert_error(-32603, "may have run");
    while stream.event().await.is_some() {}
    // A call moves the session before its stream is opened again.
    assert_eq!([count(session.at(c).post(call())).await, count(session.at(b).post(call())).await], [1, 2]);
    let mut stream = session.at(b).draft("GET").header("last-event-id", &primed["id"]).send().await;
    while stream.message().await["params"]["uri"] != "a:b" {}
}

#[tokio::test]
async fn what_a_silent_owner_has_left_is_stopped_or_evicted_without_ending_the_session() {
    for is_evicted in [false, true] {
        let (fleet, [a, b, _], processes) = isolating(|_, _| ()).await;
        let session = a.session(LEGACY).await;
        count(session.post(call())).await;
        let (backlog, pending) = (fleet.stall(a), session.at(b).post(ping()).start());
        backlog.has_begun().await;
        skip(7).await;
        assert_eq!(pending.await.unwrap().status, 502);
        assert_eq!(count(session.at(b).post(call())).await, 1);
        if is_evicted {
            processes[0].evict();
        }
        drop(backlog);
        until("the stop", || processes[0].count() == 0).await;
        assert_eq!(count(session.at(a).post(call())).await, 2);
    }
}
