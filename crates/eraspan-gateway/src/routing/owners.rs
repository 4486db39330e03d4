//! Finds the one server that a URI belongs to. No other server ever hears of it.

use eraspan::{Caller, Error, ErrorKind, ListKind, Object, Result, RpcError, code};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::table::{Route, after_variable};
use super::view::{View, Wait};
use crate::apps;

/// How many servers an error names as examples.
const SHOWN_ALIASES: usize = 8;
/// Each template searches the whole URI, so a longer one would hold the serving thread.
const MAX_MATCHED_BYTES: usize = 16 << 10;

/// What the servers' templates say about a URI.
pub(super) enum Fit {
    None,
    One(Route),
    /// Those of several servers fit equally well.
    Several,
}

impl View {
    /// The server of a URI, and that server's own URI.
    pub async fn route_uri(&self, uri: &str, caller: &Caller) -> Result<Route> {
        if self.named_owner(uri).is_none() {
            Box::pin(self.look_for_uri(uri, caller)).await;
        }
        let owner = self.named_owner(uri).or_else(|| self.likely_owner(uri, caller));
        // A server that the caller may not use must not be told from one that has no such resource.
        owner.filter(|owner| self.allows(owner.server, caller)).ok_or_else(|| self.unowned(uri, caller))
    }

    /// The server that offers a URI under this name, that its alias names, or that gave it in a result.
    ///
    /// A listed URI is offered under no name that would lead elsewhere, so the order of these does not matter.
    pub fn named_owner(&self, uri: &str) -> Option<Route> {
        let listed = self.table(ListKind::Resources).route(uri);
        let aliased = || {
            let (server, own) = self
                .members
                .iter()
                .enumerate()
                .find_map(|(place, member)| Some((place, member.naming.strip_alias(uri)?)))?;
            Some(
                self.template_route(server, uri)
                    .map_or(Route { server, key: own.into() }, |(_, route)| route),
            )
        };
        let given = || self.source_of(uri).filter(|server| self.has_resources(*server) != Some(false));
        listed.or_else(aliased).or_else(|| Some(Route { server: given()?, key: uri.into() }))
    }

    /// The server of a URI that none has claimed by name.
    fn likely_owner(&self, uri: &str, caller: &Caller) -> Option<Route> {
        // Its source is gone or has no resources. Such a server's other links may well be to another's resources.
        if self.link_sources.recall(uri).is_some() && (is_web_address(uri) || self.source_of(uri).is_none()) {
            return None;
        }
        match self.fit(uri) {
            Fit::One(route) => Some(route),
            _ => self.only_possible_owner(uri, caller),
        }
    }

    /// The route by a server's best template for a URI, with the number of characters that it fixes.
    pub fn template_route(&self, server: usize, uri: &str) -> Option<(usize, Route)> {
        let templates = self.table(ListKind::Templates);
        let fitting =
            templates.items(server).filter_map(|(name, _)| Some((literal_length(name, uri)?, name)));
        let (length, name) = fitting.max_by_key(|(length, _)| *length)?;
        let key =
            self.members[server].naming.strip_aliases(uri, name.len() - templates.route(name)?.key.len())?;
        Some((length, Route { server, key: key.into() }))
    }

    /// Where several templates fit, the one that fixes most of the URI wins.
    pub fn fit(&self, uri: &str) -> Fit {
        let mut fitting: Vec<_> =
            (0..self.members.len()).filter_map(|server| self.template_route(server, uri)).collect();
        fitting.sort_by_key(|(length, _)| *length);
        match (fitting.pop(), fitting.last()) {
            (Some((best, _)), Some((next, _))) if best == *next => Fit::Several,
            (best, _) => best.map_or(Fit::None, |(_, route)| Fit::One(route)),
        }
    }

    /// Whether a configured server has resources. That is unknown for one that has never described itself.
    pub fn has_resources(&self, server: usize) -> Option<bool> {
        let server = self.members[server].server.current();
        if server.is_builtin() { Some(true) } else { server.pool()?.has_resources() }
    }

    /// The servers that could have a URI which none claims. The built-in one lists all that it has.
    fn possible_owners(&self, caller: &Caller) -> Vec<usize> {
        let is_possible = |server: &usize| {
            !self.members[*server].server.is_builtin() && self.has_resources(*server) != Some(false)
        };
        self.allowed(caller).filter(is_possible).collect()
    }

    /// The only server with resources, or else the only one that lists anything with this URI's scheme.
    pub fn only_possible_owner(&self, uri: &str, caller: &Caller) -> Option<Route> {
        // A server with no resources gave it, so it is for the client to open, and may be a secret.
        if self.source_of(uri).is_some_and(|server| self.has_resources(server) == Some(false)) {
            return None;
        }
        // It may be a signed link that another replica, or an earlier run, has seen.
        if self.only.is_none() && is_web_address(uri) && uri.contains('?') {
            return None;
        }
        let mut servers = self.possible_owners(caller);
        if servers.len() > 1 {
            let scheme = &uri[..=uri.find(':')?];
            let has_scheme = |server: usize| {
                [ListKind::Resources, ListKind::Templates]
                    .iter()
                    .any(|kind| self.table(*kind).has_key_with(server, scheme))
            };
            if servers.iter().any(|server| self.has_resources(*server).is_none()) {
                return None;
            }
            servers.retain(|server| has_scheme(*server));
        }
        let [server] = servers[..] else { return None };
        // If this server's is offered under its alias, the plain URI meant that of a server which is now gone.
        let aliased = self.members[server].naming.name(ListKind::Resources, uri, 1);
        let is_listed_as_alias =
            self.table(ListKind::Resources).route(&aliased).is_some_and(|route| *route.key == *uri);
        let fits_as_alias =
            self.template_route(server, &aliased).is_some_and(|(_, route)| *route.key == *uri);
        (!is_listed_as_alias && !fits_as_alias).then(|| Route { server, key: uri.into() })
    }

    /// Reads the lists that may have changed. A late server is waited for only while no other claims the URI.
    async fn look_for_uri(&self, uri: &str, caller: &Caller) {
        let servers: Vec<usize> = self.allowed(caller).collect();
        let is_listed = || self.named_owner(uri).is_some();
        let has_template = || !matches!(self.fit(uri), Fit::None);
        if uri.starts_with(apps::SCHEME) {
            self.name_views(self.list_wait(), caller).await;
        }
        if self.settings.waits_for_servers {
            // One by one, so that the earlier of two servers that list a URI gets it, whichever starts first.
            for server in servers.iter().take_while(|_| !is_listed()) {
                self.learn_resources(
                    &[*server],
                    if has_template() { Wait::List } else { Wait::Full },
                    caller,
                )
                .await;
            }
            return;
        }
        let late = self.learn_resources(&servers, Wait::Routing, caller).await;
        let learn = async |server: &usize| self.learn_resources(&[*server], Wait::List, caller).await;
        let mut readings: FuturesUnordered<_> = late.iter().map(learn).collect();
        while !is_listed() && !has_template() && readings.next().await.is_some() {}
    }

    /// "Not found" is said only if every server is known.
    fn unowned(&self, uri: &str, caller: &Caller) -> Error {
        let (servers, shown) = (self.possible_owners(caller), format!("{uri:.200}"));
        let alias = |server: &usize| self.members[*server].naming.name(ListKind::Resources, &shown, 1);
        let aliases: Vec<String> = servers.iter().take(SHOWN_ALIASES).map(alias).collect();
        let remedy = match aliases.is_empty() {
            true => String::new(),
            false => format!(
                "; nothing tells which server has it, so name that server, as in {}",
                aliases.join(" or ")
            ),
        };
        if let Some(unknown) = servers.iter().find(|server| self.has_resources(**server).is_none()) {
            let name = &self.members[*unknown].server.name;
            let why = format!("{shown} may belong to server \"{name}\", which is unavailable{remedy}");
            return Error::new(ErrorKind::Unreachable, why);
        }
        let error = RpcError::new(code::RESOURCE_NOT_FOUND, format!("resource not found: {shown}{remedy}"));
        Error::from_rpc(ErrorKind::ResourceNotFound, error.with_data(Object::new().with("uri", uri)))
    }
}

pub(super) fn is_web_address(uri: &str) -> bool {
    uri.starts_with("https://") || uri.starts_with("http://")
}

/// If a URI has a template's literal parts in order, how long those are. Its server has the last word on the rest.
fn literal_length(template: &str, uri: &str) -> Option<usize> {
    if uri.len() > MAX_MATCHED_BYTES {
        return None;
    }
    let mut parts = template.split('{');
    let mut rest = uri.strip_prefix(parts.next().unwrap_or_default())?;
    let mut length = uri.len() - rest.len();
    let mut literals = parts.map(after_variable);
    let Some(last) = literals.next_back() else { return rest.is_empty().then_some(length) };
    for literal in literals {
        rest = rest.split_once(literal)?.1;
        length += literal.len();
    }
    rest.ends_with(last).then_some(length + last.len())
}

#[cfg(test)]
mod tests {
    use super::{MAX_MATCHED_BYTES, literal_length};

    #[test]
    fn a_uri_fits_a_template_by_its_literal_parts() {
        let fits = |template, uri| literal_length(template, uri).is_some();
        assert_eq!(literal_length("db://{table}/rows/{id}.json", "db://users/rows/7.json"), Some(16));
        assert!(fits("file:///{+path}{?query}", "file:///a/b?query=1") && fits("x://y", "x://y"));
        assert!(!fits("db://{table}/rows/{id}", "db://users/7") && !fits("x://y", "x://yz"));
        assert!(!fits("a{x}ab{y}b", "aab") && !fits("db://{id}", "other+db://1"));
    }

    #[test]
    fn a_uri_past_the_limit_fits_no_template() {
        let uri = "x".repeat(MAX_MATCHED_BYTES);
        assert_eq!([literal_length("x{a}", &uri), literal_length("x{a}", &(uri + "x"))], [Some(1), None]);
    }
}
