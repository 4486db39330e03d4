//! Finds the servers that may have a URI: by their lists, then by their templates, and then by guessing.

use std::time::Duration;

use eraspan::{Caller, ListKind};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::table::Route;
use super::view::{View, Wait};

/// How long a server that may not have a resource at all keeps a client waiting, while another may have it.
pub(super) const GUESS_WAIT: Duration = Duration::from_secs(2);

/// A server that may have a resource.
pub(super) struct Candidate {
    pub route: Route,
    /// Whether it lists the URI or a template for it. If not, this is a guess.
    pub has_claim: bool,
}

impl Candidate {
    /// What stands before the server's own URIs for a client that asked for `uri`.
    pub fn alias<'u>(&self, uri: &'u str) -> &'u str {
        uri.strip_suffix(&*self.route.key).unwrap_or_default()
    }
}

impl View {
    fn listed(&self, uri: &str, caller: &Caller) -> Option<Route> {
        let route = self.table(ListKind::Resources).route(uri)?;
        self.allows_item(ListKind::Resources, &route, caller).then_some(route)
    }

    /// Reads the lists that may have changed. A late server is waited for only while no other claims the URI.
    async fn look_for_uri(&self, uri: &str, caller: &Caller) {
        let servers: Vec<usize> = self.allowed(caller).collect();
        let is_claimed = || {
            let templates = self.table(ListKind::Templates).clone();
            servers
                .iter()
                .flat_map(|server| templates.items(*server))
                .any(|(template, _)| fits(template, uri))
        };
        if self.settings.waits_for_servers {
            // One by one, so that the earlier of two servers that list a URI gets it, whichever starts first.
            for server in &servers {
                let wait = if is_claimed() { Wait::List } else { Wait::Full };
                self.learn_resources(&[*server], wait, caller).await;
                if self.listed(uri, caller).is_some() {
                    break;
                }
            }
            return;
        }
        let late = self.learn_resources(&servers, Wait::Routing, caller).await;
        let learn = async |server: &usize| self.learn_resources(&[*server], Wait::List, caller).await;
        let mut readings: FuturesUnordered<_> = late.iter().map(learn).collect();
        while self.listed(uri, caller).is_none() && !is_claimed() && readings.next().await.is_some() {}
    }

    /// The servers to try for a URI, in order.
    pub async fn candidates(&self, uri: &str, caller: &Caller) -> Vec<Candidate> {
        if self.listed(uri, caller).is_none() {
            Box::pin(self.look_for_uri(uri, caller)).await;
        }
        if let Some(route) = self.listed(uri, caller) {
            return vec![Candidate { route, has_claim: true }];
        }
        let (mut claims, mut aliased, mut guesses) = (Vec::new(), Vec::new(), Vec::new());
        for (server, member) in
            self.members.iter().enumerate().filter(|(server, _)| self.allows(*server, caller))
        {
            let candidate =
                |key: &str, has_claim| Candidate { route: Route { server, key: key.into() }, has_claim };
            let templates = self.table(ListKind::Templates);
            let matching = templates.items(server).iter().find(|(template, _)| fits(template, uri));
            let alias_length =
                matching.and_then(|(name, _)| Some(name.len() - templates.route(name)?.key.len()));
            match (alias_length.and_then(|length| uri.get(length..)), member.naming.strip_alias(uri)) {
                (Some(own), _) => claims.push(candidate(own, true)),
                (None, own) => {
                    aliased.extend(own.map(|own| candidate(own, false)));
                    // What looks like an alias may be the URI's own scheme, as in `git+ssh://`.
                    guesses.push(candidate(uri, false));
                }
            }
        }
        let is_allowed =
            |candidate: &Candidate| self.allows_item(ListKind::Resources, &candidate.route, caller);
        claims.into_iter().chain(aliased).chain(guesses).filter(is_allowed).collect()
    }
}

/// Whether a URI has a template's literal parts in order. Its server has the last word on the rest.
fn fits(template: &str, uri: &str) -> bool {
    let mut parts = template.split('{');
    let Some(mut rest) = uri.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let mut literals = parts.map(|part| part.split_once('}').map_or(part, |(_, literal)| literal));
    let Some(last) = literals.next_back() else { return rest.is_empty() };
    literals.all(|literal| rest.split_once(literal).map(|(_, after)| rest = after).is_some())
        && rest.ends_with(last)
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_uri_fits_a_template_by_its_literal_parts() {
        assert!(fits("db://{table}/rows/{id}.json", "db://users/rows/7.json"));
        assert!(fits("file:///{+path}{?query}", "file:///a/b?query=1") && fits("x://y", "x://y"));
        assert!(!fits("db://{table}/rows/{id}", "db://users/7") && !fits("x://y", "x://yz"));
        assert!(!fits("a{x}ab{y}b", "aab") && !fits("db://{id}", "other+db://1"));
    }
}
