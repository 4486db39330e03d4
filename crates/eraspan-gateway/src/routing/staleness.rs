//! Decides when routing a URI must read a server's lists again.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use eraspan::{Caller, ErrorKind, ListKind};

use super::view::{Listed, View, Wait};

/// For each kind of list, one more than the changes that its server had announced when the last reading began.
#[derive(Default)]
pub(super) struct Readings([AtomicU64; ListKind::ALL.len()]);

impl Clone for Readings {
    fn clone(&self) -> Readings {
        Readings(self.0.each_ref().map(|reading| reading.load(Relaxed).into()))
    }
}

/// Whether the server has neither given a list nor failed yet.
pub(super) fn is_late(listed: &Listed) -> bool {
    listed.as_ref().is_err_and(|error| error.kind() == ErrorKind::Timeout)
}

impl View {
    pub fn change_count(&self, kind: ListKind, server: usize) -> u64 {
        self.members[server].server.pool().map_or(0, |pool| pool.change_count(kind))
    }

    /// A reading that failed counts too, since the server's recovery is announced as a change.
    pub fn note_reading(&self, kind: ListKind, server: usize, change_count: u64) {
        self.members[server].readings.0[kind as usize].fetch_max(change_count + 1, Relaxed);
    }

    fn is_stale(&self, kind: ListKind, server: usize) -> bool {
        self.members[server].readings.0[kind as usize].load(Relaxed) <= self.change_count(kind, server)
    }

    /// Reads those of these servers' resources and templates that may have changed, and returns the late servers.
    pub async fn learn_resources(&self, servers: &[usize], wait: Wait, caller: &Caller) -> Vec<usize> {
        let learn = async |kind| {
            let stale: Vec<usize> =
                servers.iter().copied().filter(|server| self.is_stale(kind, *server)).collect();
            let lists = self.read_lists(kind, &stale, None, wait, caller).await;
            drop(self.enter(kind, &stale, &lists, caller));
            stale
                .into_iter()
                .zip(lists)
                .filter(|(_, listed)| is_late(listed))
                .map(|(server, _)| server)
                .collect()
        };
        let (resources, templates): (Vec<usize>, Vec<usize>) =
            tokio::join!(learn(ListKind::Resources), learn(ListKind::Templates));
        servers
            .iter()
            .copied()
            .filter(|server| resources.contains(server) || templates.contains(server))
            .collect()
    }
}
