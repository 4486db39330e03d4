//! The tools that one caller may use, as their lists stood a moment ago, with their index.

use std::sync::Arc;
use std::time::Duration;

use eraspan::{Caller, ClientCapabilities, Error, Json, ListKind, Listing, Result, Revision};
use eraspan_search::{Hit, Index, Indexes, Source, similar_names};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::SEARCH;
use crate::access;
use crate::config::rules::Item;
use crate::routing::table::Table;
use crate::routing::view::View;

/// How long a snapshot serves if no change is announced. Some servers announce none, and must be asked each time, which
/// a burst of searches should not multiply.
const MAX_AGE: Duration = Duration::from_secs(1);
/// How many a view keeps, for callers that differ in their capabilities or scopes.
const MAX_SNAPSHOTS: usize = 4;
const MAX_SUGGESTIONS: usize = 3;

/// A view's snapshots, the latest last.
#[derive(Default)]
pub(in crate::routing) struct Snapshots(Mutex<Vec<Arc<Snapshot>>>);

pub(super) struct Snapshot {
    pub index: Arc<Index>,
    /// The place in the view of each of the index's sources, and its list.
    pub lists: Vec<(usize, Arc<Listing>)>,
    /// The servers that gave no list, or that have gone down since their last.
    pub failures: Vec<(usize, Error)>,
    /// All the servers that the caller may use.
    pub servers: Vec<usize>,
    table: Arc<Table>,
    /// For each list, the places of the tools that the caller's rules leave out.
    hidden: Vec<Vec<usize>>,
    /// A server may list other tools for a client that declares other things.
    client: (Revision, ClientCapabilities),
    change_count: u64,
    taken_at: Instant,
}

/// Rules are applied at each request, so that a right that is revoked ends at once.
fn hidden_tools(view: &View, lists: &[(usize, Arc<Listing>)], caller: &Caller) -> Vec<Vec<usize>> {
    let is_shaped = access::shapes_lists(caller);
    let hidden = |(server, listing): &(usize, Arc<Listing>)| {
        let allows = |item| access::allows(caller, &view.members[*server].server.name, &item);
        if !is_shaped || allows(Item::WholeServer) {
            return Vec::new();
        }
        let entries = listing.entries();
        (0..entries.len()).filter(|place| !allows(Item::Tool(entries[*place].key().into()))).collect()
    };
    lists.iter().map(hidden).collect()
}

/// A model may know a server by its name or by the prefix of its tools.
fn searched_name(view: &View, server: usize) -> String {
    let (name, prefix) = (&view.members[server].server.name, view.members[server].naming.prefix());
    let letters = |text: &str| text.replace(|character: char| !character.is_alphanumeric(), "");
    if prefix.is_empty() || letters(prefix) == letters(name) {
        name.clone()
    } else {
        format!("{name} {prefix}")
    }
}

impl Snapshot {
    /// Reads the lists as `tools/list` would, so a server that is asleep or late answers from its catalogue.
    pub async fn take(view: &View, indexes: &Indexes, caller: &Caller) -> Result<Arc<Snapshot>> {
        let kind = ListKind::Tools;
        let servers: Vec<usize> = view.allowed(caller).collect();
        let change_count = servers.iter().map(|server| view.change_count(kind, *server)).sum();
        let is_this_callers = |kept: &&Arc<Snapshot>| {
            (kept.client.0, &kept.client.1) == (caller.revision(), caller.capabilities())
                && kept.servers == servers
                && kept.hidden == hidden_tools(view, &kept.lists, caller)
        };
        let earlier = view.snapshots.0.lock().iter().rev().find(is_this_callers).cloned();
        if let Some(earlier) = &earlier
            && earlier.change_count == change_count
            && earlier.taken_at.elapsed() < MAX_AGE
            && Arc::ptr_eq(&earlier.table, &view.table_for(kind, caller))
        {
            return Ok(earlier.clone());
        }

        let listed = Box::pin(view.read_lists(kind, &servers, None, view.list_wait(), caller)).await;
        let (table, taken_at) = (view.enter(kind, &servers, &listed, caller).clone(), Instant::now());
        let (mut lists, mut failures) = (Vec::new(), Vec::new());
        for (server, listed) in servers.iter().copied().zip(listed) {
            match listed {
                Ok(listing) => {
                    lists.extend(listing.map(|listing| (server, listing)));
                    failures
                        .extend(view.members[server].server.failure_for(caller).map(|error| (server, error)));
                }
                Err(error) => failures.push((server, error)),
            }
        }
        let hidden = hidden_tools(view, &lists, caller);
        let source = |((server, listing), hidden): (&(usize, Arc<Listing>), &Vec<usize>)| Source {
            server: searched_name(view, *server),
            listing: listing.clone(),
            hidden: hidden.clone(),
        };
        let sources: Vec<Source> = lists.iter().zip(&hidden).map(source).collect();
        let index = match earlier.as_ref().filter(|earlier| earlier.index.is_for(&sources)) {
            Some(earlier) => earlier.index.clone(),
            None => indexes.get(sources).await?,
        };
        let client = (caller.revision(), caller.capabilities().clone());
        let taken =
            Snapshot { index, lists, failures, servers, table, hidden, client, change_count, taken_at };
        Ok(view.snapshots.keep(taken))
    }

    /// The name under which the endpoint offers a tool.
    pub fn name_of(&self, hit: Hit<'_>) -> Option<&str> {
        self.table.name_of(self.lists[hit.source].0, &hit.tool.key)
    }

    /// The tool of the index that a call of this name would reach.
    pub fn named(&self, name: &str) -> Option<Hit<'_>> {
        let route = self.table.route(name)?;
        let source = self.source_of(route.server)?;
        self.index.tools().find(|hit| hit.source == source && hit.tool.key == *route.key)
    }

    /// A server's place among the index's sources.
    pub fn source_of(&self, server: usize) -> Option<usize> {
        self.lists.iter().position(|(listed, _)| *listed == server)
    }

    /// A tool's definition as a list would have it, if the tool is in the index.
    pub fn definition(&self, name: &str) -> Option<&Json> {
        let hit = self.named(name)?;
        let (server, name) = (self.lists[hit.source].0, self.name_of(hit)?);
        self.table.items(server).find(|(offered, _)| offered == name).map(|(_, definition)| definition)
    }

    /// The tools whose names are spelt almost like this.
    pub fn similar_names(&self, typed: &str) -> Vec<&str> {
        let mut names = similar_names(typed, self.index.tools().filter_map(|hit| self.name_of(hit)));
        names.truncate(MAX_SUGGESTIONS);
        names
    }

    /// What to tell a model that gave a name which is not in the index. It is the same whether or not the tool exists.
    pub fn unknown_tool(&self, name: &str) -> String {
        let mut meant = self.similar_names(name);
        if meant.is_empty() {
            let hits = self.index.search(name, None, None, MAX_SUGGESTIONS);
            meant.extend(hits.into_iter().filter_map(|hit| self.name_of(hit)));
        }
        let unknown = format!("There is no tool \"{}\".", eraspan_core::printable(&format!("{name:.200}")));
        match meant.is_empty() {
            true => format!("{unknown} Find one with {SEARCH}."),
            false => {
                format!("{unknown} Did you mean {}? If not, find one with {SEARCH}.", meant.join(" or "))
            }
        }
    }
}

impl Snapshots {
    fn keep(&self, snapshot: Snapshot) -> Arc<Snapshot> {
        let (snapshot, mut kept) = (Arc::new(snapshot), self.0.lock());
        kept.retain(|old| {
            (&old.client, &old.servers, &old.hidden)
                != (&snapshot.client, &snapshot.servers, &snapshot.hidden)
        });
        if kept.len() >= MAX_SNAPSHOTS {
            kept.remove(0);
        }
        kept.push(snapshot.clone());
        snapshot
    }
}
