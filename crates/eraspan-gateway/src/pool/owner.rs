//! Whose process a caller's request belongs in.

use std::sync::Arc;

use eraspan::{Caller, Era};
use eraspan_core::ClientId;
use eraspan_core::caller::{known_client, profile};
use eraspan_upstream::Declaration;

use super::{Pool, Process, Processes};
use crate::config::Isolation;

/// Who may call a process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Everyone,
    /// Where clients do not authenticate, the principal has no name.
    Principal(Option<Arc<str>>, Roots),
    Client(ClientId),
}

/// The roots of the anonymous requests that share a process.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Roots {
    /// The process has no client's roots.
    None,
    /// The requests have roots, and the server had not asked for any when they came.
    Unasked,
    /// The digest of a list of roots.
    These(String),
}

impl Owner {
    pub fn principal(caller: &Caller, roots: Roots) -> Owner {
        Owner::Principal(profile(caller).principal.clone(), roots)
    }
}

impl Pool {
    /// The owner as far as that can be told without asking for the caller's roots.
    pub(super) fn owner_of(&self, caller: &Caller) -> Owner {
        match (self.isolation, known_client(caller)) {
            (Isolation::Shared, _) => Owner::Everyone,
            (Isolation::Session, Some(client)) if caller.session().is_some() => Owner::Client(client.id()),
            (Isolation::Auto, client) if !self.is_modern() => match client {
                Some(client) => Owner::Client(client.id()),
                None if self.shared_with_roots.is_some() && caller.capabilities().declares("roots") => {
                    Owner::principal(caller, Roots::Unasked)
                }
                None => Owner::principal(caller, Roots::None),
            },
            _ => Owner::principal(caller, Roots::None),
        }
    }

    pub(super) fn is_modern(&self) -> bool {
        self.catalogue.era() == Some(Era::Modern)
    }

    /// Whether a session may get a process of its own. An era from an earlier run may no longer hold.
    pub(super) fn may_isolate_sessions(&self) -> bool {
        match self.isolation {
            Isolation::Session => true,
            Isolation::Auto => !(self.is_modern() && self.catalogue.has_started()),
            Isolation::Principal | Isolation::Shared => false,
        }
    }

    /// What the handshake of this owner's process declares.
    pub(super) fn declaration_for(&self, owner: &Owner, caller: &Caller) -> Declaration {
        match (owner, &self.shared_with_roots) {
            (Owner::Client(_), _) => Declaration::of_client(caller, &self.options),
            (Owner::Principal(_, Roots::Unasked | Roots::These(_)), Some(with_roots)) => with_roots.clone(),
            _ => self.shared.clone(),
        }
    }

    /// The owned process that answers this caller's lists, if there is one.
    pub(super) fn own_process(&self, caller: &Caller) -> Option<Arc<Process>> {
        let owner = self.owner_of(caller);
        self.processes.lock().of(&owner).cloned()
    }
}

impl Processes {
    /// A process that has asked one request for its roots is not for requests whose roots are unknown.
    pub(super) fn of(&self, owner: &Owner) -> Option<&Arc<Process>> {
        let process = self.owned.get(owner)?;
        let is_unasked = matches!(owner, Owner::Principal(_, Roots::Unasked));
        (!(is_unasked && process.has_asked_for_roots())).then_some(process)
    }
}
