//! A server's items, in the order in which they were added.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::entry::Entry;
use super::item::Item;
use crate::{Json, ListKind, Object, Result, RpcError};

#[derive(Default)]
pub(super) struct Registry {
    lists: [ItemList; ListKind::ALL.len()],
    pub offers: Offers,
}

/// What a server advertises. A capability stays once it was advertised.
#[derive(Clone, Copy, Default)]
pub(super) struct Offers {
    lists: [bool; ListKind::ALL.len()],
    pub tasks: bool,
    pub views: bool,
}

impl Offers {
    pub fn add_list(&mut self, kind: ListKind) {
        self.lists[kind as usize] = true;
    }

    pub fn include(&mut self, other: Offers) {
        self.lists.iter_mut().zip(other.lists).for_each(|(ours, theirs)| *ours |= theirs);
        self.tasks |= other.tasks;
        self.views |= other.views;
    }

    /// Tools are always offered, since they most often come later.
    pub fn has(&self, capability: &str) -> bool {
        if capability == "completions" {
            return self.has("prompts") || self.has("resources");
        }
        let mut kinds = ListKind::ALL.iter().filter(|kind| kind.capability() == capability);
        kinds.any(|kind| *kind == ListKind::Tools || self.lists[*kind as usize])
    }
}

#[derive(Default)]
struct ItemList {
    /// By place. A place is never given twice, so a cursor survives changes.
    entries: BTreeMap<u64, Arc<Entry>>,
    places: HashMap<String, u64>,
    last_place: u64,
}

impl Registry {
    fn list(&self, kind: ListKind) -> &ItemList {
        &self.lists[kind as usize]
    }

    /// Returns the entry whose place this one takes.
    pub fn insert(&mut self, entry: Entry) -> Option<Arc<Entry>> {
        self.offers.add_list(entry.item.kind);
        self.offers.tasks |= entry.item.task.is_some();
        self.offers.views |= entry.item.view.is_some();
        let list = &mut self.lists[entry.item.kind as usize];
        list.last_place += 1;
        let place = *list.places.entry(entry.key.clone()).or_insert(list.last_place);
        list.entries.insert(place, Arc::new(entry))
    }

    /// Removes this item if it has this key, and tells whether it had.
    pub fn remove(&mut self, key: &str, item: &Arc<Item>) -> bool {
        let is_there = self.get(item.kind, key).is_some_and(|entry| Arc::ptr_eq(&entry.item, item));
        let list = &mut self.lists[item.kind as usize];
        is_there && list.places.remove(key).and_then(|place| list.entries.remove(&place)).is_some()
    }

    pub fn get(&self, kind: ListKind, key: &str) -> Option<Arc<Entry>> {
        self.list(kind).entries.get(self.list(kind).places.get(key)?).cloned()
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.lists.iter().flat_map(|list| list.entries.values())
    }

    /// The resource at a URI or the first template that it fits, with the handler's arguments.
    pub fn resolve(&self, uri: &str) -> Option<(Arc<Entry>, Json)> {
        let fitting = |entry: &Arc<Entry>| {
            let variables = entry.template.as_ref()?.variables(uri)?;
            Some((
                entry.clone(),
                entry.typed(variables.into_iter().map(|(name, value)| (name, value.into()))),
            ))
        };
        let listed = self.get(ListKind::Resources, uri).map(|entry| (entry, Object::new().into()));
        listed.or_else(|| self.list(ListKind::Templates).entries.values().find_map(fitting))
    }

    /// The URIs and templates that have a change token.
    pub fn subscribable(&self) -> impl Iterator<Item = &str> {
        let entries = [ListKind::Resources, ListKind::Templates]
            .into_iter()
            .flat_map(|kind| self.list(kind).entries.values());
        entries.filter(|entry| entry.item.token.is_some()).map(|entry| entry.key.as_str())
    }

    pub fn page(
        &self,
        kind: ListKind,
        cursor: Option<Json>,
        size: usize,
        shows_tasks: bool,
    ) -> Result<Object> {
        let list = self.list(kind);
        let issued = |cursor: Json| cursor.as_str()?.parse().ok().filter(|place| *place <= list.last_place);
        let foreign =
            || RpcError::invalid_params("this cursor was not issued here; ask again with no cursor");
        let first = cursor
            .filter(|cursor| cursor.as_bytes() != b"\"\"")
            .map_or(Some(0), issued)
            .ok_or_else(foreign)?;
        let mut rest = list.entries.range(first..);
        let definitions = rest.by_ref().take(size).map(|(_, entry)| match shows_tasks {
            true => &entry.definition_with_task,
            false => &entry.definition,
        });
        let mut page = Object::new().with(kind.field(), Json::array(definitions));
        rest.next().into_iter().for_each(|(place, _)| page.set("nextCursor", place.to_string()));
        Ok(page)
    }
}
