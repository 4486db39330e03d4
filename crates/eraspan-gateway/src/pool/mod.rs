//! One server's processes or upstream sessions. The pool alone decides which of them a caller gets.
//!
//! A process is either *owned*, by a client or by those who share it, or it is a *spare*. Spares answer the openings
//! and lists of callers that have no process, mostly from the catalogue. A caller's first call adopts a running spare
//! that has its capabilities, or starts a new process.

mod eviction;
mod lease;
mod open_rounds;
mod owner;
mod process;
mod roots;
mod service;
mod spares;
mod status;
mod watchers;

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use eraspan::ListKind;
use eraspan::upstream::{Observer, UpstreamOptions};
use eraspan_core::FastMap;
use eraspan_upstream::{Catalogue, Declaration};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::lease::{ProcessLease, bind_failure};
pub(crate) use self::open_rounds::OpenRounds;
use self::owner::Owner;
pub(crate) use self::process::Process;
pub(crate) use self::watchers::Watchers;
use crate::config::Isolation;
use crate::telemetry::Reporter;

/// Makes the observer of a process that has this reporter.
pub(crate) type ObserverFactory = Box<dyn Fn(&Reporter) -> Observer + Send + Sync>;

/// What the pools of one gateway share.
#[derive(Default)]
pub(crate) struct PoolSet {
    /// They share `maxChildren`, so one may give up a process for another.
    pools: Mutex<Vec<Weak<Pool>>>,
    /// Those who follow the lists of every server.
    pub watchers: Watchers,
    /// Where catalogues are kept between runs, if they are.
    catalogue_folder: Option<PathBuf>,
}

impl PoolSet {
    pub fn new(catalogue_folder: Option<PathBuf>) -> Arc<PoolSet> {
        Arc::new(PoolSet { catalogue_folder, ..PoolSet::default() })
    }

    /// Reads a server's catalogue, if it has a file.
    pub fn open_catalogue(&self, server: &str, options: &UpstreamOptions) -> Arc<Catalogue> {
        Catalogue::open(server, options, self.catalogue_folder.as_deref())
    }

    /// See [`Catalogue::last_with_resources`].
    pub fn former_catalogue(&self, server: &str) -> Option<Arc<Catalogue>> {
        Catalogue::last_with_resources(self.catalogue_folder.as_deref()?, server)
    }
}

pub(crate) struct Pool {
    pub options: UpstreamOptions,
    pub open_rounds: Arc<OpenRounds>,
    isolation: Isolation,
    reporter: Reporter,
    observer: ObserverFactory,
    catalogue: Arc<Catalogue>,
    /// Whether anonymous requests' roots reach the server, which they do unless the entry settles that.
    takes_anonymous_roots: bool,
    /// A process must be dropped after this is unlocked, because that can end its client, which locks it again.
    processes: Mutex<Processes>,
    /// Those who follow the lists of this server alone.
    watchers: Watchers,
    /// For each kind of list, how many changes any of the processes has announced.
    changes: [AtomicU64; ListKind::ALL.len()],
    set: Arc<PoolSet>,
    me: Weak<Pool>,
    _sweeper: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Processes {
    owned: FastMap<Owner, Vec<Arc<Process>>>,
    /// At most one for each set of capabilities. The most recently used is last.
    spares: Vec<Arc<Process>>,
    /// What the latest spare declared, which is the best guess for the next client.
    last_declaration: Option<Declaration>,
    /// The owners that have yet to hear that their process was given up. The oldest is first.
    evicted: VecDeque<eviction::Notice>,
    /// The principals whose processes will be dropped when they are forgotten.
    principals: HashSet<Arc<str>>,
    /// Whether the server is being stopped or replaced.
    is_closed: bool,
}

impl Processes {
    fn all(&self) -> impl Iterator<Item = &Arc<Process>> {
        self.spares.iter().rev().chain(self.owned.values().flatten())
    }
}

impl Pool {
    /// `open_rounds` are those of the pool that this one replaces, if there is one.
    pub fn start(
        options: UpstreamOptions,
        catalogue: Arc<Catalogue>,
        isolation: Isolation,
        reporter: &Reporter,
        observer: ObserverFactory,
        open_rounds: Arc<OpenRounds>,
        set: &Arc<PoolSet>,
    ) -> Arc<Pool> {
        let pool = Arc::new_cyclic(|me: &Weak<Pool>| Pool {
            catalogue,
            takes_anonymous_roots: Declaration::shared_with(&options, true, None).has_client_roots(),
            options,
            open_rounds,
            isolation,
            reporter: reporter.unowned(),
            observer,
            processes: Mutex::default(),
            watchers: Watchers::default(),
            changes: Default::default(),
            set: set.clone(),
            me: me.clone(),
            _sweeper: (isolation != Isolation::Shared)
                .then(|| AbortOnDropHandle::new(tokio::spawn(eviction::sweep_forever(me.clone())))),
        });
        let mut pools = set.pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
        drop(pools);
        if isolation == Isolation::Shared {
            let declaration = (!pool.options.exclusive).then(|| pool.shared_declaration());
            let process = pool.start_process(declaration, pool.is_lazy(), Some(Owner::Everyone));
            pool.processes.lock().owned.insert(Owner::Everyone, vec![process]);
        } else if !pool.is_lazy() {
            pool.start_warm_spare();
        }
        pool
    }

    fn is_lazy(&self) -> bool {
        self.options.lazy_folder.is_some()
    }

    /// Returns the processes, for the caller to stop. From now on the pool starts none of its own accord.
    pub fn close(&self) -> Vec<Arc<Process>> {
        let mut processes = self.processes.lock();
        processes.is_closed = true;
        processes.all().cloned().collect()
    }
}
