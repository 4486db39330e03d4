//! The named clients that this replica owns, and when their records must be renewed. Does no I/O.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use eraspan_core::{Error, ErrorKind, KnownClient, Result};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::client_record::{ClientKeys, LIFETIME};

/// Clients choose their names, so this also bounds the records that one replica keeps in the store.
pub(super) const MAX_CLIENTS: usize = 20_000;
/// A renewal is also how a replica that was silent finds out that another has taken its client.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct OwnedClients {
    limit: usize,
    by_keys: Mutex<HashMap<ClientKeys, Entry>>,
}

struct Entry {
    /// It lives for as long as the client has a request or a process here.
    client: Weak<KnownClient>,
    had_process: bool,
    owned_since: Instant,
    /// When the client was last seen to have a request or a process.
    needed_at: Instant,
    renewed_at: Instant,
    lost: CancellationToken,
}

impl Entry {
    fn note_use(&mut self, client: &KnownClient) {
        self.had_process |= client.has_own_process();
        self.needed_at = Instant::now();
    }
}

impl OwnedClients {
    pub fn new(limit: usize) -> OwnedClients {
        OwnedClients { limit, by_keys: Mutex::default() }
    }

    pub fn contains(&self, keys: &ClientKeys) -> bool {
        self.by_keys.lock().contains_key(keys)
    }

    /// Makes sure that there is room for this client. Gives the client that was forgotten for it, if one was.
    pub fn make_room_for(&self, keys: &ClientKeys) -> Result<Option<ClientKeys>> {
        let mut by_keys = self.by_keys.lock();
        if by_keys.len() < self.limit || by_keys.contains_key(keys) {
            return Ok(None);
        }
        // One that had a process may still have to be told of its loss, so the others go first.
        let unused = by_keys.iter().filter(|(_, entry)| entry.client.strong_count() == 0);
        let Some((oldest, _)) = unused.min_by_key(|(_, entry)| (entry.had_process, entry.needed_at)) else {
            let why = format!(
                "{} named clients have requests or processes on this replica; try again later, or add a replica",
                self.limit
            );
            return Err(Error::new(ErrorKind::Internal, why));
        };
        let oldest = oldest.clone();
        by_keys.remove(&oldest);
        Ok(Some(oldest))
    }

    /// Notes that the client's record has just been written with this replica as its owner.
    pub fn add(&self, keys: &ClientKeys) {
        let now = Instant::now();
        let new = || Entry {
            client: Weak::new(),
            had_process: false,
            owned_since: now,
            needed_at: now,
            renewed_at: now,
            lost: CancellationToken::new(),
        };
        self.by_keys.lock().entry(keys.clone()).or_insert_with(new).renewed_at = now;
    }

    pub fn note_renewal(&self, keys: &ClientKeys) {
        if let Some(entry) = self.by_keys.lock().get_mut(keys) {
            entry.renewed_at = Instant::now();
        }
    }

    /// Notes a request. The token is cancelled when another replica is found to own the client.
    pub fn note_use(&self, keys: &ClientKeys, client: &Arc<KnownClient>) -> Option<CancellationToken> {
        let mut by_keys = self.by_keys.lock();
        let entry = by_keys.get_mut(keys)?;
        entry.client = Arc::downgrade(client);
        entry.note_use(client);
        Some(entry.lost.clone())
    }

    /// Forgets a client that another replica owned at `read_at`, unless this one has taken it since.
    /// Gives the client if it still has a request or a process here.
    pub fn lose(&self, keys: &ClientKeys, read_at: Instant) -> Option<Arc<KnownClient>> {
        let mut by_keys = self.by_keys.lock();
        if by_keys.get(keys)?.owned_since > read_at {
            return None;
        }
        let entry = by_keys.remove(keys)?;
        entry.lost.cancel();
        entry.client.upgrade()
    }

    /// Forgets the clients whose records have expired, and gives those whose records are due for renewal.
    pub fn due_for_renewal(&self) -> Vec<ClientKeys> {
        let (now, mut due) = (Instant::now(), Vec::new());
        self.by_keys.lock().retain(|keys, entry| {
            if let Some(client) = entry.client.upgrade() {
                entry.note_use(&client);
            }
            let was_needed = entry.needed_at > entry.renewed_at;
            if was_needed && now - entry.renewed_at >= RENEWAL_INTERVAL {
                due.push(keys.clone());
            }
            was_needed || now - entry.renewed_at < LIFETIME
        });
        due
    }
}

#[cfg(test)]
mod tests {
    use eraspan_core::{ClientId, ClientKind};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_full_table_forgets_first_those_who_have_lost_nothing_and_never_one_in_use() {
        let (owned, keys) = (OwnedClients::new(3), ClientKeys::for_test);
        let mut clients = Vec::new();
        for name in ["in use", "evicted", "only listed"] {
            let client = KnownClient::new(ClientId::next(), ClientKind::Named);
            if name == "evicted" {
                client.note_own_process();
            }
            owned.add(&keys(name));
            owned.note_use(&keys(name), &client);
            clients.push(client);
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        clients.truncate(1);
        for (new, forgotten) in [("first", "only listed"), ("second", "evicted")] {
            assert!(owned.make_room_for(&keys(new)).unwrap() == Some(keys(forgotten)));
            owned.add(&keys(new));
            owned.note_use(&keys(new), &clients[0]);
        }
        assert!(owned.make_room_for(&keys("third")).is_err());
        assert!(owned.make_room_for(&keys("in use")).unwrap().is_none());
    }
}
