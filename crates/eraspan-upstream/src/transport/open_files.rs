//! Shares the limit on open files among the servers, so that one with many connections or children cannot take them all.

use std::collections::BTreeMap;
use std::time::Duration;

use eraspan_core::{ErrorKind, Result, wait};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::peer::Peer;

const FILE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a child that was given up gets to close its files, before another is given up.
const EVICTION_PAUSE: Duration = Duration::from_secs(2);

static HELD: Mutex<Held> = Mutex::new(Held::new());

struct Held {
    total: usize,
    /// By name, since all processes and sessions of a server count together.
    by_server: BTreeMap<String, usize>,
}

impl Held {
    const fn new() -> Held {
        Held { total: 0, by_server: BTreeMap::new() }
    }

    /// A quarter of the limit is left to clients and to our own files. Of the rest, a server leaves as many as it has.
    fn take(&mut self, server: &str, count: usize, limit: usize) -> bool {
        let own = self.by_server.get(server).copied().unwrap_or(0) + count;
        let fits = self.total + count + own <= limit - limit / 4;
        if fits {
            self.total += count;
            self.by_server.insert(server.to_owned(), own);
        }
        fits
    }

    fn give_back(&mut self, server: &str, count: usize) {
        self.total -= count;
        let Some(own) = self.by_server.get_mut(server) else { return };
        *own -= count;
        if *own == 0 {
            self.by_server.remove(server);
        }
    }
}

#[cfg(unix)]
fn limit() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn limit() -> usize {
    usize::MAX
}

/// The right to keep some files open for a server.
pub struct FilePermit {
    server: String,
    count: usize,
}

impl FilePermit {
    pub fn try_take(peer: &Peer, count: usize) -> Option<FilePermit> {
        let is_taken = HELD.lock().take(&peer.name, count, limit());
        is_taken.then(|| FilePermit { server: peer.name.clone(), count })
    }

    /// Has idle children given up if that is needed, as `max_children` does.
    pub async fn take_for_child(peer: &Peer, count: usize) -> Result<FilePermit> {
        let mut next_eviction = Instant::now();
        let attempt = || {
            let permit = FilePermit::try_take(peer, count);
            if permit.is_none()
                && Instant::now() >= next_eviction
                && peer.make_room.as_ref().is_some_and(|make_room| make_room())
            {
                next_eviction = Instant::now() + EVICTION_PAUSE;
            }
            permit
        };
        wait_for(peer, attempt).await
    }
}

impl Drop for FilePermit {
    fn drop(&mut self) {
        HELD.lock().give_back(&self.server, self.count);
    }
}

/// Repeats an attempt that needs a permit for a while, and then fails with the limit's name.
pub async fn wait_for<T>(peer: &Peer, attempt: impl FnMut() -> Option<T>) -> Result<T> {
    wait::retry(FILE_TIMEOUT, attempt).await.ok_or_else(|| {
        let why = format!(
            "nothing was sent to it, since it has used up its share of the limit on open files ({}); try again when \
             it has fewer calls and clients, or raise `ulimit -n`",
            limit()
        );
        peer.error(ErrorKind::Internal, why)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_servers_leave_files_for_the_next_and_get_back_what_they_return() {
        let mut held = Held::new();
        let mut take_all =
            |server| std::iter::repeat(()).take_while(|()| held.take(server, 1, 1_024)).count();
        assert_eq!(["a", "b", "c"].map(&mut take_all), [384, 192, 96]);
        assert!(held.take("d", 6, 1_024) && !held.take("a", 1, 1_024));
        held.give_back("a", 384);
        assert!(held.take("a", 1, 1_024));
    }
}
