//! Maps each offered name or URI to its server. A name never changes its server while its item is listed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use eraspan::upstream::Listing;
use eraspan::{Json, ListKind};
use eraspan_core::FastMap;
use parking_lot::Mutex;

use crate::names::Naming;

/// A server, by its place in the config, and its own name or URI for an item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub server: usize,
    pub key: Arc<str>,
}

#[derive(Clone)]
pub(super) struct Table {
    kind: ListKind,
    routes: FastMap<String, Route>,
    by_server: Vec<ServerItems>,
    /// The last page that was asked for, with its servers, until any list changes. Copies of a table share it.
    page: Arc<Mutex<Option<Page>>>,
}

type Page = (Vec<usize>, Json);

#[derive(Clone, Default)]
struct ServerItems {
    listing: Option<Arc<Listing>>,
    /// The offered name for each of the server's own.
    names: HashMap<Arc<str>, String>,
    /// The offered names and definitions, in the server's order.
    items: Vec<(String, Json)>,
}

impl Table {
    pub fn new(kind: ListKind, servers: usize) -> Table {
        Table {
            kind,
            page: Arc::default(),
            routes: FastMap::default(),
            by_server: (0..servers).map(|_| ServerItems::default()).collect(),
        }
    }

    /// The same names for another order of servers. `origins` has each one's place in this table, if it had one.
    pub fn rearranged(&self, origins: &[Option<usize>]) -> Table {
        // Its list is read again, since its entry may have changed.
        let offered = |origin: &Option<usize>| {
            origin.map(|origin| ServerItems { listing: None, ..self.by_server[origin].clone() })
        };
        let by_server: Vec<ServerItems> =
            origins.iter().map(|origin| offered(origin).unwrap_or_default()).collect();
        let routes = by_server.iter().enumerate().flat_map(|(server, offered)| {
            offered.names.iter().map(move |(key, name)| (name.clone(), Route { server, key: key.clone() }))
        });
        Table { kind: self.kind, routes: routes.collect(), by_server, page: Arc::default() }
    }

    pub fn route(&self, name: &str) -> Option<Route> {
        self.routes.get(name).cloned()
    }

    /// Whether a server's items are those of this very list.
    pub fn has(&self, server: usize, listing: &Arc<Listing>) -> bool {
        self.by_server[server].listing.as_ref().is_some_and(|known| Arc::ptr_eq(known, listing))
    }

    /// A server's items under their offered names.
    pub fn items(&self, server: usize) -> &[(String, Json)] {
        &self.by_server[server].items
    }

    /// The definitions of all these servers' items, as one array.
    pub fn page(&self, servers: Vec<usize>) -> Json {
        let mut kept = self.page.lock();
        if let Some((_, page)) = kept.as_ref().filter(|(known, _)| *known == servers) {
            return page.clone();
        }
        let page = Json::array(
            servers.iter().flat_map(|server| self.items(*server)).map(|(_, definition)| definition),
        );
        kept.insert((servers, page)).1.clone()
    }

    pub fn update(&mut self, server: usize, naming: &Naming, listing: &Arc<Listing>) {
        if self.has(server, listing) {
            return;
        }
        self.page = Arc::default();
        let keys: Vec<&str> = listing.entries().iter().map(|entry| entry.key()).collect();
        self.assign_names(server, naming, &keys);
        let (kind, offered, mut seen) = (self.kind, &mut self.by_server[server], HashSet::new());
        let offer = |key: &str, definition: &Json| {
            let name = offered.names.get(key)?;
            let renamed = || Some(definition.to_object()?.with(kind.key(), name.as_str()).into());
            Some((name.clone(), if name == key { definition.clone() } else { renamed()? }))
        };
        let unique = listing.entries().iter().filter(|entry| seen.insert(entry.key()));
        offered.items = unique.filter_map(|entry| offer(entry.key(), entry.definition())).collect();
        offered.listing = Some(listing.clone());
    }

    fn assign_names(&mut self, server: usize, naming: &Naming, keys: &[&str]) {
        let listed: HashSet<&str> = keys.iter().copied().collect();
        let mut names = std::mem::take(&mut self.by_server[server].names);
        // A URI that another server lists too stays ours, so that it never starts to mean something else.
        let is_contested = |key: &str| {
            self.by_server.iter().any(|other| other.names.get(key).is_some_and(|name| name != key))
        };
        let is_kept = |key: &str, name: &str| listed.contains(key) || name == key && is_contested(key);
        for (_, name) in names.extract_if(|key, name| !is_kept(key, name)) {
            self.routes.remove(&name);
        }
        // Sorted, so that the outcome does not depend on the server's order; names that need no change go first.
        let mut new: Vec<&str> = listed.iter().copied().filter(|key| !names.contains_key(*key)).collect();
        new.sort_by_cached_key(|key| (!naming.name(self.kind, key, 0).ends_with(key), *key));
        for key in new.into_iter().map(Arc::<str>::from) {
            let mut attempts = (0..).map(|attempt| naming.name(self.kind, &key, attempt));
            let Some(name) = attempts.find(|name| !self.routes.contains_key(name)) else { continue };
            self.routes.insert(name.clone(), Route { server, key: key.clone() });
            names.insert(key, name);
        }
        self.by_server[server].names = names;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SERVERS: [&str; 3] = ["a", "a__b", "a.b"];

    fn assign(table: &mut Table, server: usize, keys: &[&str]) {
        table.assign_names(server, &Naming::new(SERVERS[server], SERVERS[server], 16), keys);
    }

    #[test]
    fn a_name_that_needs_no_change_wins_a_collision() {
        let mut table = Table::new(ListKind::Tools, 1);
        assign(&mut table, 0, &["x.y", "x_y"]);
        assert_eq!(table.route("a__x_y").unwrap().key.as_ref(), "x_y");
    }

    #[test]
    fn a_contested_uri_keeps_its_owner() {
        let mut table = Table::new(ListKind::Resources, 2);
        assign(&mut table, 0, &["x://1", "x://2"]);
        assign(&mut table, 1, &["x://1"]);
        assign(&mut table, 0, &[]);
        assert_eq!(table.route("x://1").unwrap().server, 0);
        assert_eq!(table.route("a--b+x://1").unwrap().server, 1);
        assert_eq!(table.route("x://2"), None);
    }

    #[test]
    fn a_page_is_built_again_only_for_another_list_or_other_servers() {
        let mut table = Table::new(ListKind::Tools, 2);
        let list = |name: &str| {
            let page = eraspan::Object::parse(format!(r#"{{"tools":[{{"name":"{name}"}}]}}"#)).unwrap();
            let mut pages = eraspan_core::Pages::new(ListKind::Tools, None, usize::MAX);
            pages.add(page).unwrap();
            Arc::new(pages.finish(None))
        };
        let (naming, first) = (Naming::new("a", "a", 16), list("x"));
        table.update(0, &naming, &first);
        let page = table.page(vec![0]);
        table.update(0, &naming, &first);
        assert!(std::ptr::eq(table.page(vec![0]).as_bytes(), page.as_bytes()));
        table.update(0, &naming, &list("y"));
        assert_eq!(table.page(vec![0]).to_string(), r#"[{"name":"a__y"}]"#);
        assert_eq!(table.page(vec![1]).to_string(), "[]");
    }

    proptest! {
        #[test]
        fn every_listed_item_has_one_route_that_never_moves(
            updates in prop::collection::vec((0..3_usize, prop::collection::vec("(b__)?[c._]{1,2}|x{14,15}", 0..6)), 0..12),
        ) {
            let mut table = Table::new(ListKind::Tools, 3);
            for (server, keys) in updates {
                let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
                let before = table.routes.clone();
                assign(&mut table, server, &keys);
                for (name, route) in before.iter().filter(|(_, route)| route.server != server || keys.contains(&&*route.key)) {
                    prop_assert_eq!(table.routes.get(name), Some(route));
                }
                for key in keys {
                    prop_assert_eq!(table.route(&table.by_server[server].names[key]), Some(Route { server, key: key.into() }));
                }
                prop_assert_eq!(table.routes.len(), table.by_server.iter().map(|offered| offered.names.len()).sum::<usize>());
            }
        }
    }
}
