//! Tells clients apart, and follows how long each has been idle.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Tells clients apart: a [`KnownClient`], or one anonymous request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub u64);

impl ClientId {
    /// One that no other client in this process has.
    pub fn next() -> ClientId {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        ClientId(NEXT.fetch_add(1, Relaxed))
    }

    /// The id for a hash of a client's name. [`ClientId::next`] never counts this high.
    pub fn from_hash(hash: u64) -> ClientId {
        ClientId(hash | 1 << 63)
    }
}

/// What holds a client's requests together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientKind {
    /// One stream that carries all of them. Such a client is never idle.
    Stream,
    /// A legacy session on Streamable HTTP.
    Session,
    /// The `Eraspan-Client` header of modern HTTP requests.
    Named,
}

/// A client that lasts longer than one request. It ends at the latest when it is dropped.
pub struct KnownClient {
    id: ClientId,
    kind: ClientKind,
    has_own_process: AtomicBool,
    state: Mutex<State>,
}

struct State {
    /// Requests and streams that are open.
    uses: usize,
    last_used: Instant,
    has_ended: bool,
    was_evicted: bool,
    on_end: Vec<Box<dyn FnOnce() + Send>>,
}

/// Keeps a client from counting as idle.
pub struct ClientUse(Arc<KnownClient>);

impl KnownClient {
    /// A client that has just come.
    pub fn new(id: ClientId, kind: ClientKind) -> Arc<KnownClient> {
        let state = State {
            uses: 0,
            last_used: Instant::now(),
            has_ended: false,
            was_evicted: false,
            on_end: Vec::new(),
        };
        Arc::new(KnownClient { id, kind, has_own_process: false.into(), state: Mutex::new(state) })
    }

    /// The id that each of its requests has.
    pub fn id(&self) -> ClientId {
        self.id
    }

    /// What holds its requests together.
    pub fn kind(&self) -> ClientKind {
        self.kind
    }

    /// Notes that a server runs for this client alone, so that its lists may differ from everyone else's.
    pub fn note_own_process(&self) {
        self.has_own_process.store(true, Relaxed);
    }

    /// Whether [`KnownClient::note_own_process`] was called.
    pub fn has_own_process(&self) -> bool {
        self.has_own_process.load(Relaxed)
    }

    /// Counts a request or a stream as open, until the result is dropped.
    pub fn begin_use(self: &Arc<KnownClient>) -> ClientUse {
        self.state.lock().uses += 1;
        ClientUse(self.clone())
    }

    /// For how long it has had no request and no stream, unless it has one now.
    pub fn idle_time(&self) -> Option<Duration> {
        let state = self.state.lock();
        (state.uses == 0 && self.kind != ClientKind::Stream).then(|| state.last_used.elapsed())
    }

    /// Runs `action` when the client ends, or at once if it has.
    pub fn on_end(&self, action: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        if !state.has_ended {
            return state.on_end.push(Box::new(action));
        }
        drop(state);
        action();
    }

    /// Runs the actions of [`KnownClient::on_end`].
    pub fn end(&self) {
        let actions = {
            let mut state = self.state.lock();
            state.has_ended = true;
            std::mem::take(&mut state.on_end)
        };
        actions.into_iter().for_each(|action| action());
    }

    /// Ends a session because its process was needed for another client. The edge then answers it with 404.
    pub fn evict(&self) {
        self.state.lock().was_evicted = true;
        self.end();
    }

    /// Whether [`KnownClient::evict`] ended it.
    pub fn was_evicted(&self) -> bool {
        self.state.lock().was_evicted
    }
}

impl Drop for KnownClient {
    fn drop(&mut self) {
        self.end();
    }
}

impl Clone for ClientUse {
    fn clone(&self) -> ClientUse {
        self.0.begin_use()
    }
}

impl Drop for ClientUse {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.uses -= 1;
        state.last_used = Instant::now();
    }
}
