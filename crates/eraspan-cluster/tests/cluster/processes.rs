//! A service that gives each client a process of its own, as the gateway's pool does.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use eraspan::edge::{EdgeOptions, HttpOptions};
use eraspan::{
    BoxFuture, Caller, ChangeSink, Description, Filter, Object, Outcome, Request, Result, Service, Watch,
};
use eraspan_core::caller::known_client;
use eraspan_core::{ClientId, KnownClient};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::fleet::Fleet;
use crate::support::*;

pub struct Processes {
    me: Weak<Processes>,
    /// Each client with the number of calls that its process has had.
    running: Mutex<HashMap<ClientId, (Arc<KnownClient>, u64)>>,
    /// A call of the tool `slow` waits for a permit.
    pub slow_calls: Semaphore,
    pub has_slow_call: AtomicBool,
}

impl Processes {
    pub fn new() -> Arc<Processes> {
        Arc::new_cyclic(|me| Processes {
            me: me.clone(),
            running: Mutex::default(),
            slow_calls: Semaphore::new(0),
            has_slow_call: false.into(),
        })
    }

    pub fn count(&self) -> usize {
        self.running.lock().len()
    }

    /// Gives up every process.
    pub fn evict(&self) {
        let running = std::mem::take(&mut *self.running.lock());
        running.values().for_each(|(client, _)| client.evict());
    }

    fn count_call(&self, caller: &Caller) -> u64 {
        let client = known_client(caller).unwrap();
        client.note_own_process();
        caller.session().into_iter().for_each(eraspan::Session::pin);
        let (me, id) = (self.me.clone(), client.id());
        client.on_end(move || drop(me.upgrade().and_then(|me| me.running.lock().remove(&id))));
        let mut running = self.running.lock();
        let (_, calls) = running.entry(id).or_insert((client.clone(), 0));
        *calls += 1;
        *calls
    }
}

impl Service for Processes {
    fn describe<'a>(&'a self, _: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async { Ok(Description::new("processes", "1")) })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            if request.target().as_deref() == Some("slow") {
                self.has_slow_call.store(true, Ordering::Relaxed);
                self.slow_calls.acquire().await.unwrap().forget();
            }
            Ok(Object::new().with("count", self.count_call(caller)).into())
        })
    }

    fn watch<'a>(&'a self, filter: Filter, _: ChangeSink, _: &'a Caller) -> BoxFuture<'a, Result<Watch>> {
        let mut watch = Watch::default();
        filter.iter().for_each(|change| watch.honour(change.clone()));
        Box::pin(async { Ok(watch) })
    }
}

/// Three replicas, each with its own processes. They expect clients to get some.
pub async fn isolating(
    configure: fn(&mut EdgeOptions, &mut HttpOptions),
) -> (Fleet, [Front; 3], [Arc<Processes>; 3]) {
    let (mut fleet, processes, mut fronts) =
        (Fleet::default(), [(); 3].map(|()| Processes::new()), Vec::new());
    fleet.may_isolate.store(true, Ordering::Relaxed);
    for service in &processes {
        fronts.push(fleet.add(service.clone(), &["key"], configure).await);
    }
    (fleet, std::array::from_fn(|place| fronts[place]), processes)
}

/// The number of calls that the process has had, with this one.
pub async fn count(call: Draft) -> u64 {
    call.expect(200).await.result()["count"].as_u64().unwrap()
}

pub async fn until(what: &str, holds: impl Fn() -> bool) {
    soon(what, async {
        while !holds() {
            quiet().await;
        }
    })
    .await;
}
