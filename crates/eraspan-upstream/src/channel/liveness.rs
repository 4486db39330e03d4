//! What a channel's traffic says about whether its server is up.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use eraspan_core::Error;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Liveness {
    was_heard: AtomicBool,
    /// Why the server counts as down, until it is heard again.
    problem: Mutex<Option<Error>>,
    /// Notified when a request did not get through, so that the server is checked at once.
    pub doubted: Notify,
}

impl Liveness {
    /// The server has sent something.
    pub fn note_message(&self) {
        self.was_heard.store(true, Relaxed);
    }

    /// Whether the server has sent anything since this was last asked.
    pub fn take_heard(&self) -> bool {
        let mut problem = self.problem.lock();
        let was_heard = self.was_heard.swap(false, Relaxed);
        if was_heard {
            *problem = None;
        }
        was_heard
    }

    pub fn set_problem(&self, why: Error) {
        *self.problem.lock() = Some(why);
    }

    pub fn problem(&self) -> Option<Error> {
        let problem = self.problem.lock();
        if self.was_heard.load(Relaxed) { None } else { problem.clone() }
    }
}
