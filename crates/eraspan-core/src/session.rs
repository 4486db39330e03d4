//! The session of a legacy client, as a service sees it.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::KnownClient;

/// A legacy client's session, from `initialize` until it is deleted, expires or its pipe closes.
pub struct Session {
    client: Arc<KnownClient>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_pinned: bool,
    shared_key: Option<u64>,
}

impl Session {
    /// A session that has just begun. The edge makes them.
    pub fn new(client: Arc<KnownClient>) -> Session {
        Session { client, state: Mutex::default() }
    }

    /// A number that no other session in this process has. It is not the secret `Mcp-Session-Id`.
    pub fn key(&self) -> u64 {
        self.client.id().0
    }

    /// Among replicas, a number that the session has on each of them. It is no secret either.
    pub fn shared_key(&self) -> Option<u64> {
        self.state.lock().shared_key
    }

    /// Sets [`Session::shared_key`].
    pub fn share_as(&self, key: u64) {
        self.state.lock().shared_key = Some(key);
    }

    /// Says that the session has something of its own in this process, so that replicas send its requests here.
    pub fn pin(&self) {
        self.state.lock().is_pinned = true;
    }

    /// Whether [`Session::pin`] was called.
    pub fn is_pinned(&self) -> bool {
        self.state.lock().is_pinned
    }

    /// Runs `action` when the session ends, or at once if it has.
    pub fn on_end(&self, action: impl FnOnce() + Send + 'static) {
        self.client.on_end(action);
    }

    /// Runs the actions of [`Session::on_end`]. The edge calls it.
    pub fn end(&self) {
        self.client.end();
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(&self.key()).finish()
    }
}
