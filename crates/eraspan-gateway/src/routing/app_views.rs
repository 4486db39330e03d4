//! Gives the views of MCP Apps their URIs. A view need not be listed, so a tool's `_meta` counts as a claim too.

use std::sync::Arc;

use eraspan::{Caller, ListKind, Listing};

use super::view::{Listed, View, Wait};
use crate::apps;

/// The views that a list of tools names, or that a list of resources holds.
pub(super) fn views_in(kind: ListKind, listing: &Listing) -> Vec<String> {
    let entries = listing.entries().iter();
    match kind {
        ListKind::Tools => entries
            .filter(|tool| tool.definition().may_mention("resourceUri"))
            .flat_map(|tool| apps::views(&tool.definition().to_object().unwrap_or_default()))
            .collect(),
        ListKind::Resources => entries
            .filter(|resource| resource.key().starts_with(apps::SCHEME))
            .map(|resource| resource.key().into())
            .collect(),
        _ => Vec::new(),
    }
}

impl View {
    /// Whether these lists, which have not been entered yet, have a view with no URI of ours.
    pub fn have_new_views(
        &self,
        kind: ListKind,
        servers: &[usize],
        lists: &[Listed],
        caller: &Caller,
    ) -> bool {
        servers.iter().zip(lists).any(|(server, listed)| {
            let Ok(Some(listing)) = listed else { return false };
            let is_new = |view: &String| self.table(ListKind::Resources).name_of(*server, view).is_none();
            let is_entered = self.table_for(kind, caller).has(*server, listing);
            !is_entered && views_in(kind, listing).iter().any(is_new)
        })
    }

    /// Names every server's views in the config's order. So each replica gives a view that two servers use to the
    /// same one, whichever list it was asked for first.
    pub async fn name_views(&self, wait: Wait, caller: &Caller) {
        let servers: Vec<usize> = self.allowed(caller).collect();
        let read = |kind| self.read_from_servers(kind, &servers, None, wait, caller);
        let (tools, resources) = tokio::join!(read(ListKind::Tools), read(ListKind::Resources));
        for (place, server) in servers.iter().enumerate() {
            for (kind, listed) in [(ListKind::Tools, &tools[place]), (ListKind::Resources, &resources[place])]
            {
                if let Some(listing) = self.known_list(kind, *server, listed) {
                    self.claim_views(*server, &views_in(kind, &listing));
                }
            }
        }
    }

    pub fn claim_views(&self, server: usize, views: &[String]) {
        let mut table = self.table(ListKind::Resources);
        let new: Vec<&str> =
            views.iter().map(String::as_str).filter(|view| !table.has_view(server, view)).collect();
        if !new.is_empty() {
            let is_taken = |name: &str| self.is_taken(ListKind::Resources, server, name);
            Arc::make_mut(&mut table).claim_views(server, &self.members[server].naming, &new, &is_taken);
        }
    }
}
