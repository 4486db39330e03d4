//! What is known about a server's clients: whose capabilities it hears, whether one of them owns it, and which log
//! level they want.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use eraspan_core::caller::known_client;
use eraspan_core::{Caller, wait};
use eraspan_proto::LogLevel;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Roots;
use crate::{Declaration, UpstreamOptions};

#[derive(Default)]
pub struct Clients {
    /// Unset while an exclusive connection waits for its first caller.
    declaration: OnceLock<Declaration>,
    decided: Notify,
    is_owned: AtomicBool,
    /// The way to the owner outside any call. A modern client has none.
    owner: OnceLock<Caller>,
    pub log_level: Mutex<Option<LogLevel>>,
    /// Whether a question came outside any call while the connection had no owner.
    pub had_question_for_nobody: AtomicBool,
    pub roots: Roots,
}

impl Clients {
    pub fn new(declaration: Option<Declaration>) -> Clients {
        Clients { declaration: declaration.map(OnceLock::from).unwrap_or_default(), ..Clients::default() }
    }

    /// The first caller of an exclusive connection owns it, unless that is a single anonymous request.
    pub fn claim(&self, caller: &Caller, options: &UpstreamOptions) -> &Declaration {
        let declaration = self.declaration.get_or_init(|| {
            if known_client(caller).is_none() && caller.outside_call().is_none() {
                return Declaration::shared(options);
            }
            self.give_to(caller);
            Declaration::of_client(caller, options)
        });
        self.decided.notify_waiters();
        declaration
    }

    /// From now on every call is this client's.
    pub fn give_to(&self, caller: &Caller) {
        self.is_owned.store(true, Relaxed);
        if self.owner.get().is_none()
            && let Some(outside_call) = caller.outside_call()
        {
            _ = self.owner.set(outside_call);
        }
    }

    /// Whether the connection belongs to one client, of either era.
    pub fn is_owned(&self) -> bool {
        self.is_owned.load(Relaxed)
    }

    /// The client that the connection belongs to, if it can be reached outside a call.
    pub fn owner(&self) -> Option<&Caller> {
        self.owner.get()
    }

    pub fn declaration(&self) -> Option<&Declaration> {
        self.declaration.get()
    }

    /// Waits until it is known what the handshake declares.
    pub async fn claimed(&self) -> &Declaration {
        wait::until(&self.decided, || self.declaration.get()).await
    }

    /// A legacy owner's level stands as it is, since nobody else is listening.
    pub fn want_log_level(&self, wanted: LogLevel) {
        let mut level = self.log_level.lock();
        *level = Some(level.filter(|_| self.owner().is_none()).map_or(wanted, |level| level.min(wanted)));
    }
}
