//! Adds and removes items, in a server and in every server that it is merged into or mounted in.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::entry::Entry;
use super::{Item, Server, Shared};
use crate::{Error, ErrorKind, ListKind, Result};

/// A server that offers this one's items too.
#[derive(Clone)]
pub(super) struct Parent {
    server: Weak<Shared>,
    /// What comes before the names of tools and prompts, with its separator.
    prefix: String,
}

/// Entries that have passed every check, each with the server that is to have it.
type Insertions = Vec<(Server, Entry)>;

fn mistake(why: String) -> Error {
    Error::new(ErrorKind::Config, why)
}

impl Server {
    /// Adds an item, with the view that it brings. Nothing is added unless all of it can be.
    pub(super) fn insert(&self, item: Item, may_replace: bool) -> Result<()> {
        let view = item.view.as_ref().and_then(|view| view.to_resource()).map(Entry::new);
        let (entry, mut insertions) = (Entry::new(item)?, Vec::new());
        if let Some(view) = view.transpose()? {
            self.plan(view, &|taken| may_replace && taken.item.view.is_some(), &mut insertions)?;
        } else if self.0.is_checked.load(Ordering::Relaxed) {
            entry.check_view(self)?;
        }
        self.plan(entry, &|_| may_replace, &mut insertions)?;
        apply(insertions);
        Ok(())
    }

    /// Checks an entry for this server, and for those above it.
    fn plan(&self, entry: Entry, replaces: &dyn Fn(&Entry) -> bool, into: &mut Insertions) -> Result<()> {
        let taken = self.0.registry.read().get(entry.item.kind, &entry.key);
        if taken.as_ref().is_some_and(|taken| !replaces(taken) && !taken.is_same(&entry)) {
            return Err(mistake(format!("the server already has \"{}\"", entry.key)));
        }
        // Until it is served, the state that a handler needs may still be given.
        if self.0.is_checked.load(Ordering::Relaxed) {
            entry.check_state(self)?;
        }
        let earlier = taken.map(|taken| taken.item.clone());
        for (parent, prefix) in self.parents() {
            let is_ours = |taken: &Entry| earlier.as_ref().is_some_and(|item| Arc::ptr_eq(item, &taken.item));
            parent.plan(entry.for_parent(self, &prefix)?, &is_ours, into)?;
        }
        into.push((self.clone(), entry));
        Ok(())
    }

    /// Removes this very item, so that one which has replaced it in a parent stays.
    pub(super) fn remove_entry(&self, key: &str, item: &Arc<Item>) -> bool {
        let is_removed = self.0.registry.write().remove(key, item);
        if is_removed {
            self.0.hub.announce(item.kind.change());
            for (parent, prefix) in self.parents() {
                parent.remove_entry(&Entry::prefixed(item.kind, &prefix, key), item);
            }
        }
        is_removed
    }

    /// Offers a child's items from now on.
    pub(super) fn adopt(&self, child: &Server, prefix: String) -> Result<()> {
        if self.is_within(child) {
            return Err(mistake(format!("the server \"{}\" cannot contain itself", child.0.name)));
        }
        let entries: Vec<Arc<Entry>> = child.0.registry.read().entries().cloned().collect();
        let mut insertions = Vec::new();
        for entry in entries {
            let remedy = match entry.item.kind {
                ListKind::Tools | ListKind::Prompts => "rename it, or mount its server under a prefix",
                _ => "a prefix does not change URIs, so give it another",
            };
            let planned = self.plan(entry.for_parent(child, &prefix)?, &|_| false, &mut insertions);
            planned.map_err(|error| error.and(&format!("it comes from \"{}\"; {remedy}", child.0.name)))?;
        }
        apply(insertions);
        child.0.parents.lock().push(Parent { server: Arc::downgrade(&self.0), prefix });
        let (offers, seal) = (child.0.registry.read().offers, child.0.settings.read().seal.clone());
        self.0.registry.write().offers.include(offers);
        let mut settings = self.0.settings.write();
        settings.seal = settings.seal.take().or(seal);
        Ok(())
    }

    fn parents(&self) -> Vec<(Server, String)> {
        let mut parents = self.0.parents.lock();
        parents.retain(|parent| parent.server.strong_count() > 0);
        parents
            .iter()
            .filter_map(|parent| Some((Server(parent.server.upgrade()?), parent.prefix.clone())))
            .collect()
    }

    fn is_within(&self, other: &Server) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.parents().iter().any(|(parent, _)| parent.is_within(other))
    }
}

fn apply(insertions: Insertions) {
    for (server, entry) in insertions {
        let change = entry.item.kind.change();
        // It is dropped after the lock, since a handler's captures may do anything as they go.
        let _replaced = server.0.registry.write().insert(entry);
        server.0.hub.announce(change);
    }
}
