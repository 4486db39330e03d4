//! Whose process a caller's request belongs in.

use std::sync::Arc;

use eraspan::{Caller, Era, Json, Object};
use eraspan_core::ClientId;
use eraspan_core::caller::{known_client, profile};
use eraspan_upstream::Declaration;

use super::{Pool, Process, Processes};
use crate::apps;
use crate::config::Isolation;

/// Who may call a process. An owner has several only if its requests come from several [projects](super::roots).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Everyone,
    /// Where clients do not authenticate, the principal has no name.
    Principal(Option<Arc<str>>, Declared),
    Client(ClientId),
}

/// What anonymous requests must agree on to share a legacy server, which hears it only once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Declared {
    pub has_roots: bool,
    /// The text of their `extensions`.
    extensions: Option<String>,
}

fn legacy_extensions(caller: &Caller) -> Option<Json> {
    caller.capabilities().without_tasks().extensions()
}

impl Pool {
    pub(super) fn owner_of(&self, caller: &Caller) -> Owner {
        let principal = |declared| Owner::Principal(profile(caller).principal.clone(), declared);
        match (self.isolation, known_client(caller)) {
            (Isolation::Shared, _) => Owner::Everyone,
            (Isolation::Session, Some(client)) if caller.session().is_some() => Owner::Client(client.id()),
            (Isolation::Auto, Some(client)) if !self.is_modern() => Owner::Client(client.id()),
            (Isolation::Auto, None) if !self.is_modern() => principal(self.declared_by(caller)),
            _ => principal(Declared::default()),
        }
    }

    fn declared_by(&self, caller: &Caller) -> Declared {
        let has_roots = self.takes_anonymous_roots && caller.capabilities().declares("roots");
        // The entry's capabilities stand as they are.
        let extensions = if self.options.capabilities.is_some() { None } else { legacy_extensions(caller) };
        Declared { has_roots, extensions: extensions.map(|extensions| extensions.to_string()) }
    }

    pub(super) fn is_modern(&self) -> bool {
        self.catalogue.era() == Some(Era::Modern)
    }

    /// Whether a session may get a process of its own. An era from an earlier run may no longer hold.
    pub fn may_isolate_sessions(&self) -> bool {
        match self.isolation {
            Isolation::Session => true,
            Isolation::Auto => !(self.is_modern() && self.catalogue.has_started()),
            Isolation::Principal | Isolation::Shared => false,
        }
    }

    /// Whether the entry makes clients with and without MCP Apps share a process, which is then told of apps for all.
    pub fn declares_apps_for_all(&self) -> bool {
        self.isolation != Isolation::Auto && !self.options.exclusive && self.options.capabilities.is_none()
    }

    /// Whether the server may list tools to this caller that are only for apps, though the caller has declared none.
    pub fn declares_apps_for(&self, caller: &Caller) -> bool {
        self.declares_apps_for_all()
            && !self.is_modern()
            && !matches!(self.owner_of(caller), Owner::Client(_))
    }

    /// What the handshake of this owner's process declares.
    pub(super) fn declaration_for(&self, owner: &Owner, caller: &Caller) -> Declaration {
        match owner {
            Owner::Client(_) => Declaration::of_client(caller, &self.options),
            Owner::Principal(_, Declared { has_roots, extensions }) if *has_roots || extensions.is_some() => {
                let extensions = extensions.as_ref().and_then(|_| legacy_extensions(caller));
                Declaration::shared_with(&self.options, *has_roots, extensions)
            }
            _ => self.shared_declaration(),
        }
    }

    pub(super) fn shared_declaration(&self) -> Declaration {
        let apps = || Object::new().with(apps::EXTENSION, apps::usual_settings()).into();
        Declaration::shared_with(&self.options, false, self.declares_apps_for_all().then(apps))
    }

    /// The owned process that answers this caller's lists, if there is one.
    pub(super) fn own_process(&self, caller: &Caller) -> Option<Arc<Process>> {
        let owner = self.owner_of(caller);
        match (&owner, self.processes.lock().of(&owner)) {
            // A list cannot ask for roots, so nothing tells which of several projects an anonymous one is from.
            (Owner::Principal(..), [_, _, ..]) => None,
            (_, own) => own.last().cloned(),
        }
    }
}

impl Processes {
    /// The most recently used is last.
    pub(super) fn of(&self, owner: &Owner) -> &[Arc<Process>] {
        self.owned.get(owner).map_or(&[], Vec::as_slice)
    }

    /// Takes out the owned processes that `is_meant` picks.
    pub(super) fn take_owned(
        &mut self,
        owner: &Owner,
        is_meant: impl Fn(&Arc<Process>) -> bool,
    ) -> Vec<Arc<Process>> {
        let Some(own) = self.owned.get_mut(owner) else { return Vec::new() };
        let taken = own.extract_if(.., |process| is_meant(process)).collect();
        if own.is_empty() {
            self.owned.remove(owner);
        }
        taken
    }
}
