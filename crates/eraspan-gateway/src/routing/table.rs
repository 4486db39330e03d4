//! Maps each offered name or URI to its server. A name never changes its server while its item is listed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use eraspan::upstream::Listing;
use eraspan::{Entry, Json, ListKind};
use eraspan_core::FastMap;
use parking_lot::Mutex;

use crate::apps;
use crate::host_limits::HOSTS;
use crate::names::{Naming, is_shortened, shortened};

/// How many of one server's views keep their URIs when its lists no longer have them.
const MAX_VIEWS: usize = 1_000;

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
    app_names: Option<AppNames>,
    /// The last page that was asked for, with its servers, until any list changes. Copies of a table share it.
    page: Arc<Mutex<Option<Page>>>,
}

/// The servers, the longest name that the client takes, and the definitions.
type Page = (Vec<usize>, Option<usize>, Json);

#[derive(Clone, Default)]
struct ServerItems {
    listing: Option<Arc<Listing>>,
    /// The offered name for each of the server's own.
    names: HashMap<Arc<str>, String>,
    /// The offered names and definitions, in the server's order.
    items: Vec<(String, Json)>,
    /// The same for the tools that its apps may call, under their own names.
    app_items: Vec<(String, Json)>,
    /// The views that it has, listed or not. The oldest is first.
    views: Vec<Arc<str>>,
}

#[derive(Clone, Default)]
struct AppNames {
    routes: FastMap<String, Route>,
    contested: BTreeSet<String>,
    is_settled: bool,
}

impl Table {
    pub fn new(kind: ListKind, servers: usize) -> Table {
        Table {
            kind,
            page: Arc::default(),
            routes: FastMap::default(),
            app_names: None,
            by_server: (0..servers).map(|_| ServerItems::default()).collect(),
        }
    }

    /// The table of tools for clients that show apps. It also has each app's tools under their own names.
    pub fn for_apps(servers: usize) -> Table {
        Table { app_names: Some(AppNames::default()), ..Table::new(ListKind::Tools, servers) }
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
        let app_names = self.app_names.as_ref().map(|_| AppNames::default());
        Table { kind: self.kind, routes: routes.collect(), by_server, app_names, page: Arc::default() }
    }

    pub fn route(&self, name: &str) -> Option<Route> {
        let known = self.routes.get(name).or_else(|| self.app_names.as_ref()?.routes.get(name));
        known.or_else(|| self.route_shortened(name)).cloned()
    }

    fn route_shortened(&self, short: &str) -> Option<&Route> {
        let is_possible =
            self.kind == ListKind::Tools && HOSTS.iter().any(|host| host.name_length == short.len());
        let mut routes = is_possible.then_some(&self.routes)?.iter();
        routes.find(|(name, _)| is_shortened(short, name)).map(|(_, route)| route)
    }

    /// An item's definition for a client that takes names of this length. An app needs its tools' own names.
    pub fn definition_for(
        &self,
        (name, definition): &(String, Json),
        max_name_length: Option<usize>,
    ) -> Json {
        let short = max_name_length.and_then(|limit| shortened(name, limit));
        let short = short.filter(|short| self.routes.contains_key(name) && !self.routes.contains_key(short));
        let renamed = short.and_then(|short| Some(definition.to_object()?.with(self.kind.key(), short)));
        renamed.map_or_else(|| definition.clone(), Json::from)
    }

    /// The name under which a server's item or view is offered.
    pub fn name_of(&self, server: usize, key: &str) -> Option<&str> {
        self.by_server[server].names.get(key).map(String::as_str)
    }

    pub fn has_key_with(&self, server: usize, start: &str) -> bool {
        self.by_server[server].names.keys().any(|key| key.starts_with(start))
    }

    /// Whether a server's items are those of this very list.
    pub fn has(&self, server: usize, listing: &Arc<Listing>) -> bool {
        self.by_server[server].listing.as_ref().is_some_and(|known| Arc::ptr_eq(known, listing))
    }

    pub fn knows(&self, server: usize) -> bool {
        self.by_server[server].listing.is_some()
    }

    /// A server's items under their offered names.
    pub fn items(&self, server: usize) -> impl Iterator<Item = &(String, Json)> {
        let ServerItems { items, app_items, .. } = &self.by_server[server];
        let is_offered =
            |name: &str| self.app_names.as_ref().is_some_and(|names| names.routes.contains_key(name));
        items.iter().chain(app_items.iter().filter(move |(name, _)| is_offered(name)))
    }

    /// The definitions of all these servers' items, as one array.
    pub fn page(&self, servers: Vec<usize>, max_name_length: Option<usize>) -> Json {
        let items = || servers.iter().flat_map(|server| self.items(*server));
        // Hosts with different limits share one page while no name is too long for them.
        let limit = max_name_length.filter(|limit| items().any(|(name, _)| name.len() > *limit));
        let mut kept = self.page.lock();
        if let Some((.., page)) = kept.as_ref().filter(|kept| (&kept.0, kept.1) == (&servers, limit)) {
            return page.clone();
        }
        let page = Json::array(items().map(|item| self.definition_for(item, limit)));
        kept.insert((servers, limit, page)).2.clone()
    }

    /// `is_taken` picks the names that mean something else outside this table, and `view_name` gives a view's URI.
    pub fn update(
        &mut self,
        server: usize,
        naming: &Naming,
        listing: &Arc<Listing>,
        is_taken: &dyn Fn(&str) -> bool,
        view_name: &dyn Fn(&str) -> Option<String>,
    ) {
        if self.has(server, listing) {
            return;
        }
        self.page = Arc::default();
        let keys: Vec<&str> = listing.entries().iter().map(|entry| entry.key()).collect();
        let is_tool = self.kind == ListKind::Tools;
        self.assign_names(server, naming, &keys, if is_tool { &|_| false } else { is_taken });
        let (kind, offered, mut seen) = (self.kind, &mut self.by_server[server], HashSet::new());
        let offer = |entry: &Entry| {
            let (name, definition) = (offered.names.get(entry.key())?, entry.definition());
            let may_have_view = is_tool && definition.may_mention("resourceUri");
            if name == entry.key() && !may_have_view {
                return Some((name.clone(), definition.clone()));
            }
            let mut renamed = definition.to_object()?.with(kind.key(), name.as_str());
            if may_have_view {
                apps::rename_views(&mut renamed, view_name);
            }
            Some((name.clone(), renamed.into()))
        };
        let unique: Vec<&Entry> = listing.entries().iter().filter(|entry| seen.insert(entry.key())).collect();
        offered.items = unique.iter().copied().filter_map(offer).collect();
        offered.listing = Some(listing.clone());
        if let Some(app_names) = &mut self.app_names {
            offered.app_items = app_items(&unique, |name| {
                is_taken(name) || offered.names.get(name).is_some_and(|own| own == name)
            });
            // They are offered again once it is known that no other server wants them.
            *app_names =
                AppNames { is_settled: false, routes: FastMap::default(), ..std::mem::take(app_names) };
        }
    }

    pub fn has_unsettled_app_names(&self) -> bool {
        self.app_names.as_ref().is_some_and(|names| !names.is_settled)
    }

    /// Offers each name of an app's tool that nothing else has or wants. Call it when every server's list is entered.
    ///
    /// `is_hidden` tells whether the config hides a server's tool. That server's app would still call the name.
    ///
    /// It returns the names that are left out, unless it has returned the same before.
    pub fn settle_app_names(&mut self, is_hidden: &dyn Fn(usize, &str) -> bool) -> Vec<String> {
        let has_app =
            |offered: &ServerItems| offered.items.iter().any(|(_, tool)| tool.may_mention("resourceUri"));
        let with_apps: Vec<usize> =
            (0..self.by_server.len()).filter(|server| has_app(&self.by_server[*server])).collect();
        let Some(app_names) = &mut self.app_names else { return Vec::new() };
        let (mut routes, mut contested) = (FastMap::default(), BTreeSet::new());
        for (server, offered) in self.by_server.iter().enumerate() {
            for (name, _) in &offered.app_items {
                let route = Route { server, key: name.as_str().into() };
                let is_hidden_elsewhere =
                    with_apps.iter().any(|other| *other != server && is_hidden(*other, name));
                if routes.insert(name.clone(), route).is_some()
                    || self.routes.contains_key(name)
                    || is_hidden_elsewhere
                {
                    contested.insert(name.clone());
                }
            }
        }
        routes.retain(|name, _| !contested.contains(name));
        let is_news = contested != app_names.contested;
        *app_names = AppNames { routes, contested, is_settled: true };
        self.page = Arc::default();
        if is_news { app_names.contested.iter().cloned().collect() } else { Vec::new() }
    }

    pub fn has_view(&self, server: usize, view: &str) -> bool {
        self.by_server[server].views.iter().any(|known| **known == *view)
    }

    /// Names views for good, since a server may show one only to some clients.
    pub fn claim_views(
        &mut self,
        server: usize,
        naming: &Naming,
        views: &[&str],
        is_taken: &dyn Fn(&str) -> bool,
    ) {
        let offered = &mut self.by_server[server];
        offered.views.extend(views.iter().copied().collect::<BTreeSet<_>>().into_iter().map(Arc::from));
        let dropped: Vec<_> = offered.views.drain(..offered.views.len().saturating_sub(MAX_VIEWS)).collect();
        let is_listed = |key: &str| offered.listing.as_ref().is_some_and(|listing| listing.contains(key));
        let kept: Vec<_> =
            offered.names.keys().filter(|key| !dropped.contains(key) || is_listed(key)).cloned().collect();
        let listed: Vec<&str> = kept.iter().map(|key| &**key).collect();
        self.assign_names(server, naming, &listed, is_taken);
    }

    fn assign_names(
        &mut self,
        server: usize,
        naming: &Naming,
        keys: &[&str],
        is_taken: &dyn Fn(&str) -> bool,
    ) {
        let views = self.by_server[server].views.clone();
        let listed: HashSet<&str> = keys.iter().copied().chain(views.iter().map(|view| &**view)).collect();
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
        let is_template = self.kind == ListKind::Templates;
        // Two templates that differ only in their variables would tie for every URI.
        let mut taken_shapes = HashSet::new();
        if is_template && !new.is_empty() {
            let others = self.routes.iter().filter(|(_, route)| route.server != server);
            taken_shapes.extend(others.map(|(name, _)| without_variables(name)));
        }
        let is_taken =
            |name: &str| is_taken(name) || is_template && taken_shapes.contains(&without_variables(name));
        for key in new.into_iter().map(Arc::<str>::from) {
            let mut attempts = (0..).map(|attempt| naming.name(self.kind, &key, attempt));
            let Some(name) = attempts.find(|name| !self.routes.contains_key(name) && !is_taken(name)) else {
                continue;
            };
            self.routes.insert(name.clone(), Route { server, key: key.clone() });
            names.insert(key, name);
        }
        self.by_server[server].names = names;
    }
}

fn without_variables(template: &str) -> String {
    template.split('{').map(after_variable).collect::<Vec<_>>().join("{}")
}

/// The literal text in a part of a template that was split at each `{`.
pub(super) fn after_variable(part: &str) -> &str {
    part.split_once('}').map_or(part, |(_, literal)| literal)
}

/// An app calls its server's tools by their own names, and some hosts call only what is listed.
fn app_items(tools: &[&Entry], is_taken: impl Fn(&str) -> bool) -> Vec<(String, Json)> {
    let definition = |tool: &Entry| tool.definition().to_object().unwrap_or_default();
    if !tools
        .iter()
        .any(|tool| tool.definition().may_mention("\"ui") && apps::is_mentioned(&definition(tool)))
    {
        return Vec::new();
    }
    let callable =
        tools.iter().filter(|tool| !is_taken(tool.key()) && apps::is_visible_to(&definition(tool), "app"));
    callable.map(|tool| (tool.key().to_owned(), apps::for_apps_only(definition(tool)).into())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SERVERS: [&str; 3] = ["a", "a__b", "a.b"];

    fn assign(table: &mut Table, server: usize, keys: &[&str]) {
        table.assign_names(server, &Naming::new(SERVERS[server], SERVERS[server], 16), keys, &|_| false);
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
    fn a_template_that_differs_from_anothers_only_in_its_variables_gets_its_alias() {
        let mut table = Table::new(ListKind::Templates, 2);
        assign(&mut table, 0, &["file:///{path}"]);
        assign(&mut table, 1, &["file:///{+name}", "file:///{+name}.md"]);
        assert_eq!(table.name_of(1, "file:///{+name}"), Some("a--b+file:///{+name}"));
        assert_eq!(table.name_of(1, "file:///{+name}.md"), Some("file:///{+name}.md"));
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
        table.update(0, &naming, &first, &|_| false, &|_| None);
        let page = table.page(vec![0], None);
        table.update(0, &naming, &first, &|_| false, &|_| None);
        assert!(std::ptr::eq(table.page(vec![0], None).as_bytes(), page.as_bytes()));
        table.update(0, &naming, &list("y"), &|_| false, &|_| None);
        assert_eq!(
            table.page(vec![0], None).to_string(),
            r#"[{"name":"a__y","inputSchema":{"type":"object"}}]"#
        );
        assert_eq!(table.page(vec![1], None).to_string(), "[]");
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
