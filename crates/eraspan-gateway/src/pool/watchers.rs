//! Passes a process's list changes to the callers whose lists come from that process.
//!
//! A caller follows the pool and not a process, because it may get its own process at any time.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use eraspan::{Announcement, Caller, ChangeSink, Filter, ListKind, Watch};
use eraspan_core::ClientId;
use eraspan_core::caller::profile;
use parking_lot::Mutex;

use super::owner::Owner;
use super::{Pool, Process};
use crate::access;
use crate::config::Isolation;
use crate::config::rules::Item;

/// For how many sets of capabilities one change starts a spare. The other clients find the change with their next list.
const MAX_WOKEN: usize = 4;

/// Where a process learnt of a change.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Server,
    /// The lists that it read at its start differ from the catalogue's.
    Catalogue,
}

#[derive(Default)]
pub(crate) struct Watchers(Arc<Mutex<Registered>>);

#[derive(Default)]
struct Registered {
    last_serial: u64,
    by_client: BTreeMap<(ClientId, u64), Arc<Watcher>>,
}

struct Watcher {
    filter: Filter,
    sink: ChangeSink,
    caller: Caller,
}

struct Registration {
    registered: Weak<Mutex<Registered>>,
    key: (ClientId, u64),
}

impl Drop for Registration {
    fn drop(&mut self) {
        let watcher =
            self.registered.upgrade().and_then(|registered| registered.lock().by_client.remove(&self.key));
        drop(watcher);
    }
}

impl Watchers {
    /// Sends the list changes in `filter` to `sink` for as long as `watch` lasts.
    pub fn add(&self, filter: Filter, sink: ChangeSink, caller: &Caller, watch: &mut Watch) {
        if filter.is_empty() {
            return;
        }
        let mut registered = self.0.lock();
        registered.last_serial += 1;
        let key = (profile(caller).client, registered.last_serial);
        registered.by_client.insert(key, Arc::new(Watcher { filter, sink, caller: caller.clone() }));
        watch.hold(Registration { registered: Arc::downgrade(&self.0), key });
    }

    /// Those of one client, or all.
    fn of(&self, client: Option<ClientId>) -> Vec<Arc<Watcher>> {
        let (first, last) = client.map_or((ClientId(0), ClientId(u64::MAX)), |client| (client, client));
        self.0
            .lock()
            .by_client
            .range((first, 0)..=(last, u64::MAX))
            .map(|(_, watcher)| watcher.clone())
            .collect()
    }
}

impl Pool {
    /// How many changes to this list have been announced, by any process.
    pub fn change_count(&self, kind: ListKind) -> u64 {
        self.changes[kind as usize].load(Relaxed)
    }

    pub(super) fn has_other_owners(&self) -> bool {
        self.isolation != Isolation::Shared
    }

    /// Each spare compares its lists with the catalogue when it starts, and announces any difference.
    fn wake_spares_of_watchers(&self) {
        let mut seen = HashSet::new();
        for watcher in self.watchers.of(None).into_iter().chain(self.set.watchers.of(None)) {
            let caller = &watcher.caller;
            if seen.len() < MAX_WOKEN
                && self.own_process(caller).is_none()
                && access::allows(caller, self.reporter.server(), &Item::Basics)
                && seen.insert(caller.capabilities().json().to_string())
            {
                self.spare_with(self.declaration_for(&self.owner_of(caller), caller)).wake();
            }
        }
    }

    pub(super) fn announce(&self, process: &Arc<Process>, source: Source, announcement: &Announcement) {
        // Those who were listed from a spare still depend on its lists when another client has just adopted it.
        let is_still_spare = process.began_as_spare && !process.is_used();
        let (tells_owner, tells_those_without) = match (source, is_still_spare) {
            (Source::Server, true) => (true, true),
            (Source::Server, false) => (true, false),
            (Source::Catalogue, false) => (false, true),
            // A spare announces the same difference as its server's.
            (Source::Catalogue, true) => return,
        };
        if self.processes.lock().is_closed {
            return;
        }
        for kind in ListKind::ALL.iter().filter(|kind| kind.change() == *announcement.change()) {
            self.changes[*kind as usize].fetch_add(1, Relaxed);
            // The change may be one client's doing, or may hold for all. Only a fresh process can tell.
            if process.is_used() && self.has_other_owners() && self.catalogue.doubt(*kind) {
                self.wake_spares_of_watchers();
            }
        }
        let only = match process.owner() {
            Some(Owner::Client(client)) if !tells_those_without => Some(*client),
            _ => None,
        };
        for watcher in self.watchers.of(only).into_iter().chain(self.set.watchers.of(only)) {
            let Watcher { filter, sink, caller } = &*watcher;
            let is_told = match self.own_process(caller) {
                Some(own) => tells_owner && Arc::ptr_eq(&own, process),
                None => tells_those_without,
            };
            if is_told
                && filter.contains(announcement.change())
                && access::allows(caller, self.reporter.server(), &Item::Basics)
            {
                sink(announcement);
            }
        }
    }
}
