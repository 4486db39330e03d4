//! Ends a session on every replica when its owner gives up one of its processes.

use std::collections::HashSet;
use std::sync::Arc;

use eraspan_core::Result;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Replicas;
use super::frame::Frame;
use super::local_session::LocalSession;

/// The ids of the sessions that were evicted here and whose records are still in the store.
///
/// `maxSessions` bounds them, because they stay only while the store is down, and no session opens then.
#[derive(Default)]
pub(super) struct Evictions {
    pending: Mutex<HashSet<String>>,
    added: Notify,
}

impl Evictions {
    pub fn watch(self: &Arc<Evictions>, local: &LocalSession) {
        let client = &local.client.session.client;
        let (evictions, id, watched) = (self.clone(), local.id.clone(), Arc::downgrade(client));
        client.on_end(move || {
            if watched.upgrade().is_some_and(|client| client.was_evicted()) {
                evictions.pending.lock().insert(id);
                evictions.added.notify_one();
            }
        });
    }

    /// Waits for the next eviction.
    pub async fn added(&self) {
        self.added.notified().await;
    }
}

impl Replicas {
    /// Removes the record of a session if it was evicted here, and tells whether the session has thereby ended.
    pub(super) async fn end_if_evicted(&self, id: &str) -> Result<bool> {
        if !self.evictions.pending.lock().contains(id) {
            return Ok(false);
        }
        // What is left of a session that has moved to another replica is no loss to it.
        let has_ended =
            self.records.remove_if(id, |record| !record.is_pinned || record.owner == self.me).await?;
        self.evictions.pending.lock().remove(id);
        if has_ended {
            // A replica that misses this finds the record gone.
            _ = self.announce(&Frame::Ended(id.to_owned().into())).await;
        }
        Ok(has_ended)
    }

    pub(super) async fn end_evicted(&self) {
        let pending = Vec::from_iter(self.evictions.pending.lock().iter().cloned());
        for id in pending {
            // A store that is down says so itself, and the next sweep tries again.
            _ = self.end_if_evicted(&id).await;
        }
    }
}
