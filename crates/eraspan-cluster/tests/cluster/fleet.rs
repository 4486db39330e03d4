use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use eraspan::edge::{EdgeOptions, HttpEdge, HttpOptions};
use eraspan::{BoxFuture, Error, Result, Service};
use eraspan_cluster::{Backplane, MayIsolate, Replicas};
use eraspan_edge::ReplicaId;
use eraspan_edge::http::Hooks;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::support::inbox::Inbox;
use crate::support::*;

type Sink = Arc<dyn Fn(Bytes) + Send + Sync>;

/// What a store does for replicas, in memory.
#[derive(Default)]
pub struct Store {
    pub records: HashMap<String, (String, Instant)>,
    sinks: HashMap<ReplicaId, Sink>,
    pub is_down: bool,
    pub operations: usize,
    /// All that was sent through it.
    pub traffic: Vec<u8>,
}

impl Store {
    fn replace(
        &mut self,
        expected: &[(String, Option<String>)],
        record: Option<&str>,
        ttl: Duration,
    ) -> bool {
        if expected.iter().any(|(key, text)| self.records.get(key).map(|(text, _)| text) != text.as_ref()) {
            return false;
        }
        for (key, _) in expected {
            match record {
                Some(record) => self.records.insert(key.clone(), (record.into(), Instant::now() + ttl)),
                None => self.records.remove(key),
            };
        }
        true
    }
}

struct Plane {
    replica: ReplicaId,
    store: Arc<Mutex<Store>>,
}

impl Plane {
    fn operate<T: Send + 'static>(&self, operation: impl FnOnce(&mut Store) -> T) -> Result<T> {
        self.check()?;
        let mut store = self.store.lock();
        store.operations += 1;
        store.records.retain(|_, (_, expires)| *expires > Instant::now());
        Ok(operation(&mut store))
    }

    fn deliver(&self, to: Option<ReplicaId>, message: Bytes) -> Result<bool> {
        let sinks: Vec<Sink> = self.operate(|store| {
            store.traffic.extend_from_slice(&message);
            let addressed = store.sinks.iter().filter(|(replica, _)| to.is_none_or(|to| to == **replica));
            addressed.map(|(_, sink)| sink.clone()).collect()
        })?;
        sinks.iter().for_each(|sink| sink(message.clone()));
        Ok(!sinks.is_empty())
    }
}

impl Backplane for Plane {
    fn replica(&self) -> ReplicaId {
        self.replica
    }

    fn check(&self) -> Result<()> {
        let store = self.store.lock();
        let is_cut_off = store.is_down || !store.sinks.contains_key(&self.replica);
        if is_cut_off { Err(Error::store_down("the store is down")) } else { Ok(()) }
    }

    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move { self.operate(|store| store.records.get(key).map(|(text, _)| text.clone())) })
    }

    fn replace<'a>(
        &'a self,
        key: &'a str,
        expected: Option<&'a str>,
        record: Option<&'a str>,
        ttl: Duration,
    ) -> BoxFuture<'a, Result<bool>> {
        let expected = [(key.to_owned(), expected.map(String::from))];
        Box::pin(async move { self.operate(|store| store.replace(&expected, record, ttl)) })
    }

    fn read_client<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move {
            let text = self.read(key).await;
            // A real store takes time, in which other replicas read the same.
            tokio::task::yield_now().await;
            text
        })
    }

    fn replace_client<'a>(
        &'a self,
        expected: &'a [(String, Option<String>)],
        record: Option<&'a str>,
        ttl: Duration,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move { self.operate(|store| store.replace(expected, record, ttl)) })
    }

    fn send(&self, to: ReplicaId, message: Bytes) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move { self.deliver(Some(to), message) })
    }

    fn broadcast(&self, message: Bytes) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move { self.deliver(None, message).map(drop) })
    }

    fn listen(&self, sink: Box<dyn Fn(Bytes) + Send + Sync>) {
        self.store.lock().sinks.insert(self.replica, sink.into());
    }

    fn leave(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { _ = self.store.lock().sinks.remove(&self.replica) })
    }
}

/// Replicas on loopback.
#[derive(Default)]
pub struct Fleet {
    pub store: Arc<Mutex<Store>>,
    /// What each replica is told when it asks whether a client may get a process of its own.
    pub may_isolate: Arc<AtomicBool>,
    fronts: Vec<Front>,
    serving: HashMap<ReplicaId, (CancellationToken, JoinHandle<std::io::Result<()>>)>,
}

/// The messages that wait for a replica, which gets them when this is dropped.
pub struct Backlog {
    replica: ReplicaId,
    store: Arc<Mutex<Store>>,
    sink: Sink,
    messages: Arc<Inbox<Bytes>>,
}

impl Backlog {
    pub async fn has_begun(&self) {
        self.messages.take("a message for a stalled replica", |_| true).await;
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.store.lock().sinks.insert(self.replica, self.sink.clone());
        self.messages.all(|_| true).into_iter().for_each(|message| (self.sink)(message));
    }
}

impl Fleet {
    /// Three replicas of one service.
    pub async fn of(
        service: Arc<dyn Service>,
        configure: fn(&mut EdgeOptions, &mut HttpOptions),
    ) -> (Fleet, [Front; 3]) {
        let mut fleet = Fleet::default();
        for _ in 0..3 {
            fleet.add(service.clone(), &["key"], configure).await;
        }
        let fronts = std::array::from_fn(|place| fleet.fronts[place]);
        (fleet, fronts)
    }

    /// Three replicas in front of one mock server.
    pub async fn start(era: Era) -> (Fleet, [Front; 3], Server) {
        let server = Server::new(era);
        let (fleet, fronts) = Fleet::of(Arc::new(Bridge::new(&server).0), |_, _| ()).await;
        (fleet, fronts, server)
    }

    /// The first of the `keys` seals.
    pub async fn add(
        &mut self,
        service: Arc<dyn Service>,
        keys: &[&str],
        configure: fn(&mut EdgeOptions, &mut HttpOptions),
    ) -> Front {
        let (mut options, mut http) = Default::default();
        configure(&mut options, &mut http);
        let replica = ReplicaId::new(u32::MAX - self.fronts.len() as u32).unwrap();
        let fallbacks: Vec<String> = keys[1..].iter().map(ToString::to_string).collect();
        let plane = Arc::new(Plane { replica, store: self.store.clone() });
        let may_isolate = self.may_isolate.clone();
        let may_isolate: MayIsolate = Box::new(move |_, _| may_isolate.load(Ordering::Relaxed));
        let replicas = Replicas::new(plane, keys[0], &fallbacks, &options, may_isolate).unwrap();
        let mut edge = HttpEdge::new(options, http).mount("", service);
        Hooks { router: Some(Arc::new(replicas)), ..Hooks::default() }.install(&mut edge);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let front = Front(listener.local_addr().unwrap());
        let stop = CancellationToken::new();
        let serving = tokio::spawn(edge.serve(listener, stop.clone().cancelled_owned()));
        self.serving.insert(replica, (stop, serving));
        assert_eq!(front.draft("GET", "/readyz").status().await, 200);
        self.fronts.push(front);
        front
    }

    fn replica(&self, front: Front) -> ReplicaId {
        let place = self.fronts.iter().position(|other| other.0 == front.0).unwrap();
        ReplicaId::new(u32::MAX - place as u32).unwrap()
    }

    /// To the others, it is as if its process had died.
    pub fn cut_off(&self, front: Front) {
        self.store.lock().sinks.remove(&self.replica(front));
    }

    /// To the others, it is as if its process had been stopped.
    pub fn stall(&self, front: Front) -> Backlog {
        let (replica, messages) = (self.replica(front), Inbox::new());
        let waiting = messages.clone();
        let sink = self.store.lock().sinks.insert(replica, Arc::new(move |message| waiting.push(message)));
        Backlog { replica, store: self.store.clone(), sink: sink.unwrap(), messages }
    }

    /// Begins its shutdown, and gives what ends with it.
    pub fn shut_down(&mut self, front: Front) -> JoinHandle<std::io::Result<()>> {
        let (stop, serving) = self.serving.remove(&self.replica(front)).unwrap();
        stop.cancel();
        serving
    }
}
