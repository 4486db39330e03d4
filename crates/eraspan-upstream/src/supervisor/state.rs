//! A server's state across its connections: asleep, starting, ready or failed.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use eraspan_core::{Caller, Error, Result, wait};
use eraspan_proto::ListKind;
use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock, Semaphore};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::channel::{Clients, Connection};
use crate::lists::{Catalogue, Lists};
use crate::peer::{MakeRoom, Peer, StopRivals};
use crate::{Declaration, UpstreamOptions};

/// What a pool decides about one of its processes.
pub struct Setup {
    /// The one that all processes of the server share.
    pub catalogue: Option<Arc<Catalogue>>,
    /// With none, the first caller decides.
    pub declaration: Option<Declaration>,
    /// Whether only a request starts it.
    pub starts_asleep: bool,
    /// Whether other clients will be listed from the catalogue.
    pub has_other_clients: bool,
    /// Is called when it needs a child and `max_children` is reached.
    pub make_room: Option<MakeRoom>,
    /// Is called when a start has failed.
    pub stop_rivals: Option<StopRivals>,
}

impl Setup {
    /// For a server that has just this one process.
    pub(crate) fn alone(options: &UpstreamOptions) -> Setup {
        let can_sleep = options.lazy_folder.is_some() || options.idle_timeout.is_some();
        Setup {
            catalogue: can_sleep.then(|| Catalogue::open(&options.name(), options, None)),
            declaration: (!options.exclusive).then(|| Declaration::shared(options)),
            starts_asleep: options.lazy_folder.is_some(),
            has_other_clients: false,
            make_room: None,
            stop_rivals: None,
        }
    }
}

pub struct UpstreamState {
    pub peer: Arc<Peer>,
    pub lists: Arc<Lists>,
    pub clients: Arc<Clients>,
    pub permits: Semaphore,
    /// The leases that keep the server from being stopped for idleness.
    pub leases: TaskTracker,
    /// How many calls have begun.
    pub calls: AtomicU64,
    /// Asks the supervisor for a new connection at once.
    pub restart: Notify,
    /// Whether it waits for a request, and not for a free place, after `max_children` kept it from starting.
    pub starts_on_demand: bool,
    /// Whether `max_children` kept it from starting. The next request then tries again, and notifies `demanded`.
    pub lacks_room: AtomicBool,
    pub demanded: Notify,
    pub stop_rivals: Option<StopRivals>,
    /// Whether it reads the lists that nobody has asked for, so that asking later starts nothing.
    pub reads_every_list: bool,
    /// Whether it is starting although no request needs it. The catalogue goes on answering meanwhile.
    pub starts_in_background: AtomicBool,
    /// Whether a client was given lists without it, and must be told when it is ready.
    pub was_missed: AtomicBool,
    /// For each kind of list, when the reading began that clients no longer wait for.
    pub overdue_since: [Mutex<Option<Instant>>; ListKind::ALL.len()],
    /// Each call that depends on the roots holds it for reading.
    pub calls_with_roots: Arc<RwLock<()>>,
    /// The tools of a modern server that have been refused as plain calls.
    pub task_tools: Mutex<HashSet<String>>,
    starting_since: Mutex<Instant>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Clone)]
pub enum State {
    /// It is lazy or idle, and the next request starts it.
    Asleep,
    Starting,
    Ready(Arc<Connection>),
    Failed(Error),
}

impl UpstreamState {
    pub fn new(name: String, options: UpstreamOptions, setup: Setup) -> UpstreamState {
        let Setup { catalogue, declaration, starts_asleep, has_other_clients, make_room, stop_rivals } =
            setup;
        let is_listed_later = has_other_clients || options.idle_timeout.is_some();
        let reads_every_list =
            catalogue.as_ref().is_some_and(|catalogue| is_listed_later || catalogue.has_file());
        let peer = Peer::in_pool(name, options, make_room);
        let lists = Arc::new(Lists::new(peer.clone(), catalogue));
        lists.follow_token();
        if let Some(declaration) = &declaration {
            lists.set_variant(declaration.variant().clone());
        }
        UpstreamState {
            lists,
            clients: Arc::new(Clients::new(declaration)),
            permits: Semaphore::new(peer.options.concurrency.clamp(1, Semaphore::MAX_PERMITS)),
            leases: TaskTracker::new(),
            calls: AtomicU64::new(0),
            restart: Notify::new(),
            starts_on_demand: starts_asleep,
            lacks_room: false.into(),
            demanded: Notify::new(),
            stop_rivals,
            reads_every_list,
            starts_in_background: false.into(),
            was_missed: false.into(),
            overdue_since: Default::default(),
            calls_with_roots: Arc::default(),
            task_tools: Mutex::default(),
            starting_since: Mutex::new(Instant::now()),
            state: Mutex::new(if starts_asleep { State::Asleep } else { State::Starting }),
            changed: Notify::new(),
            peer,
        }
    }

    pub fn state(&self) -> State {
        match &*self.state.lock() {
            // The supervisor is about to say what comes next.
            State::Ready(connection) if connection.channel.retired.is_cancelled() => State::Starting,
            state => state.clone(),
        }
    }

    /// When its latest start began. The attempts after a failure do not count, since nobody waits for them.
    pub fn starting_since(&self) -> Instant {
        *self.starting_since.lock()
    }

    /// The first caller of an exclusive connection decides what its handshake declares.
    pub fn claim(&self, caller: Option<&Caller>) {
        if self.clients.declaration().is_none()
            && let Some(caller) = caller
        {
            self.lists.set_variant(self.clients.claim(caller, &self.peer.options).variant().clone());
        }
    }

    pub fn set_state(&self, state: State) {
        if matches!(state, State::Starting) {
            *self.starting_since.lock() = Instant::now();
        } else {
            self.starts_in_background.store(false, Relaxed);
        }
        let _previous = std::mem::replace(&mut *self.state.lock(), state);
        self.changed.notify_waiters();
    }

    /// The connection, once the server has started. While it is down this fails at once.
    pub async fn ready(&self, caller: Option<&Caller>) -> Result<Arc<Connection>> {
        self.claim(caller);
        if self.lacks_room.load(Relaxed) && self.lacks_room.swap(false, Relaxed) {
            self.set_state(State::Starting);
            self.demanded.notify_one();
        }
        let settled = || match self.state() {
            State::Asleep => {
                self.wake();
                None
            }
            State::Starting => None,
            State::Ready(connection) => Some(Ok(connection)),
            State::Failed(error) => Some(Err(error)),
        };
        wait::until(&self.changed, settled).await
    }

    pub fn wake(&self) {
        let mut state = self.state.lock();
        if matches!(*state, State::Asleep) {
            *self.starting_since.lock() = Instant::now();
            *state = State::Starting;
            self.changed.notify_waiters();
        }
    }

    pub async fn awake(&self) {
        wait::until(&self.changed, || (!matches!(self.state(), State::Asleep)).then_some(())).await;
    }
}
