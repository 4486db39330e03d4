//! What a legacy server has been told about its client's roots.

use eraspan_core::Caller;
use eraspan_proto::Json;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

#[derive(Default)]
pub struct Roots {
    state: Mutex<RootsState>,
    /// Notified whenever `told` changes.
    pub changed: Notify,
}

#[derive(Default)]
pub struct RootsState {
    /// The roots of a client that cannot be asked outside a call. They answer every `roots/list`.
    pub given: Option<Json>,
    /// A legacy client's call that waits for the roots. Its stream is open, and the client may have no other.
    pub waiting_call: Option<Caller>,
    /// Whether a modern call has answered with roots that hold only for that call.
    pub has_lent_roots: bool,
    /// Whether a client was ever asked, or its roots were passed on.
    pub involves_client: bool,
    pub told: Told,
}

/// How far the server's latest `roots/list` has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Told {
    /// There has been no handshake yet.
    #[default]
    Nothing,
    /// The server got a reason to ask at this time: its handshake, or a change to the roots.
    MayAsk(Instant),
    /// It asked when no client could answer, and got an empty list.
    Placeholder,
    /// The client has had its request since this time.
    Asking(Instant),
    /// It got the client's roots at this time, and may not have applied them yet.
    Answered(Instant),
    /// Calls need not wait.
    Settled,
}

impl Roots {
    pub fn state(&self) -> MutexGuard<'_, RootsState> {
        self.state.lock()
    }

    pub fn told(&self) -> Told {
        self.state.lock().told
    }

    pub fn set_told(&self, told: Told) {
        self.state.lock().told = told;
        self.changed.notify_waiters();
    }

    /// Calls need not wait any longer, unless something has happened since `seen`.
    pub fn settle(&self, seen: Told) {
        let mut state = self.state.lock();
        if state.told == seen {
            state.told = Told::Settled;
            self.changed.notify_waiters();
        }
    }
}
