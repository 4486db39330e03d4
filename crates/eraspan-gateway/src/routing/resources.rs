//! Routes a URI to a server: by its lists, then by its templates, and then by trying each server.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use eraspan::{
    Announcement, Caller, Change, ChangeSink, Error, ErrorKind, Filter, Json, ListKind, Object, Outcome,
    Request, Result, RpcError, Watch, code,
};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;

use super::table::Route;
use super::view::{View, Wait};
use crate::names::is_remainder;

const MAX_ASKERS: usize = 10_000;
/// How long a server that may not have a resource at all keeps the others from being asked.
const GUESS_WAIT: Duration = Duration::from_secs(2);

/// A server that may have a resource.
pub(super) struct Candidate {
    pub route: Route,
    /// Whether it lists the URI or a template for it. If not, this is a guess.
    has_claim: bool,
}

impl Candidate {
    /// What stands before the server's own URIs for a client that asked for `uri`.
    fn alias<'u>(&self, uri: &'u str) -> &'u str {
        uri.strip_suffix(&*self.route.key).unwrap_or_default()
    }
}

/// Who last asked a question about an unlisted URI, so that the answers go to no other server.
#[derive(Default)]
pub(super) struct Askers {
    hasher: RandomState,
    recent: Mutex<VecDeque<(u64, usize)>>,
}

impl Askers {
    fn remember(&self, uri: &str, server: usize) {
        let mut recent = self.recent.lock();
        recent.truncate(MAX_ASKERS - 1);
        recent.push_front((self.hasher.hash_one(uri), server));
    }

    fn recall(&self, uri: &str) -> Option<usize> {
        let wanted = self.hasher.hash_one(uri);
        self.recent.lock().iter().find(|(hash, _)| *hash == wanted).map(|(_, server)| *server)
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

    async fn find_remainder(&self, uri: &str, caller: &Caller) -> Result<Option<Object>> {
        let mut ended = Ok(None);
        for member in self.members.iter() {
            let Some(remainders) = &member.server.remainders else { continue };
            match remainders.read(uri, caller).await {
                Ok(rest) => return Ok(Some(rest)),
                // A later one may have it in memory.
                Err(error) if error.is_store_down() => ended = Err(error),
                Err(_) => {}
            }
        }
        ended
    }

    pub async fn read_resource(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        let uri = request.required_str("uri")?.into_owned();
        // Looked for here first, so that no server is asked for the rest of another's result.
        if is_remainder(&uri)
            && let Some(rest) = Box::pin(self.find_remainder(&uri, caller)).await?
        {
            return Ok(rest.into());
        }
        let mut candidates = self.candidates(&uri, caller).await;
        let is_retry = ["requestState", "inputResponses"].iter().any(|key| request.params().contains(key));
        if let Some(asker) =
            is_retry.then(|| self.askers.recall(&uri)).flatten().filter(|_| candidates.len() > 1)
        {
            candidates.retain(|candidate| candidate.route.server == asker);
        }
        let (mut untried, mut reads, mut failures) = (candidates.iter(), FuturesUnordered::new(), Vec::new());
        let read = async |candidate| {
            let &Candidate { has_claim, .. } = candidate;
            let wait = if has_claim || candidates.len() == 1 { Wait::Full } else { self.list_wait() };
            (candidate, self.read_from(candidate, &uri, request.clone(), wait, caller).await)
        };
        let mut is_guess = false;
        loop {
            if let Some(candidate) = untried.next() {
                is_guess = !candidate.has_claim;
                reads.push(read(candidate));
            }
            let ended = tokio::select! {
                biased;
                ended = reads.next() => ended,
                () = tokio::time::sleep(GUESS_WAIT), if is_guess && untried.len() > 0 => continue,
            };
            match ended {
                None => return Err(self.explain(&uri, failures)),
                Some((_, Ok(None))) => {}
                Some((candidate, Ok(Some(outcome)))) => {
                    if matches!(outcome, Outcome::InputRequired(_)) {
                        self.askers.remember(&uri, candidate.route.server);
                    }
                    return Ok(outcome);
                }
                Some((candidate, Err(error)))
                    if candidates.len() == 1 || candidate.has_claim && !is_missing(&error) =>
                {
                    return Err(error);
                }
                Some((candidate, Err(error))) => failures.push((candidate, error)),
            }
        }
    }

    /// It gives nothing if the server has no resources.
    async fn read_from(
        &self,
        candidate: &Candidate,
        uri: &str,
        request: Request,
        wait: Wait,
        caller: &Caller,
    ) -> Result<Option<Outcome>> {
        let server = candidate.route.server;
        let description =
            self.service(server, caller)?.describe(&self.with_deadline(server, wait, caller)).await?;
        if description.capability("resources").is_none() {
            return Ok(None);
        }
        let alias = candidate.alias(uri);
        let mut outcome = self.call(&candidate.route, request, caller).await?;
        if let (Outcome::Complete(reply), false) = (&mut outcome, alias.is_empty()) {
            add_alias(reply.result_mut(), alias);
        }
        Ok(Some(outcome))
    }

    /// Why no server gave a resource. "Not found" is said only if every server could be asked.
    fn explain(&self, uri: &str, mut failures: Vec<(&Candidate, Error)>) -> Error {
        let decisive = |(candidate, error): &(&Candidate, Error)| {
            candidate.has_claim || error.rpc().is_none_or(RpcError::is_modern)
        };
        if let Some(index) = failures.iter().position(decisive) {
            return failures.swap_remove(index).1;
        }
        let remarks: String = (failures.iter().filter(|(_, error)| !is_missing(error)))
            .map(|(candidate, error)| {
                format!(
                    "; server \"{}\" said {:.200}",
                    self.members[candidate.route.server].server.name,
                    error.to_string()
                )
            })
            .collect();
        let error =
            RpcError::new(code::RESOURCE_NOT_FOUND, format!("resource not found: {uri:.500}{remarks}"));
        error.with_data(Object::new().with("uri", uri)).into()
    }

    pub async fn watch_resources(
        &self,
        filter: &Filter,
        sink: &ChangeSink,
        caller: &Caller,
        watch: &mut Watch,
    ) {
        let mut groups: BTreeMap<(usize, &str), Filter> = BTreeMap::new();
        let mut owners = BTreeSet::new();
        for uri in filter.uris() {
            let candidates = self.candidates(uri, caller).await;
            let is_claimed = candidates.iter().any(|candidate| candidate.has_claim);
            // Many servers accept any subscription, so the first to accept need not be the owner.
            for candidate in candidates.iter().filter(|candidate| candidate.has_claim == is_claimed) {
                let key = (candidate.route.server, candidate.alias(uri));
                groups.entry(key).or_default().extend([Change::Resource(candidate.route.key.to_string())]);
                owners.extend(is_claimed.then_some(key));
            }
        }
        let subscribe = |((server, alias), filter)| async move {
            let watched =
                async { self.service(server, caller)?.watch(filter, aliased(sink, alias), caller).await };
            (server, alias, watched.await)
        };
        let mut subscribing: FuturesUnordered<_> = groups.into_iter().map(subscribe).collect();
        let mut guesses_end = std::pin::pin!(tokio::time::sleep(GUESS_WAIT));
        loop {
            // Once every URI is followed somewhere, a server that is slow and claims none of them is left out.
            let is_complete = owners.is_empty()
                && filter.uris().all(|uri| watch.honoured().contains(&Change::Resource(uri.into())));
            let next = tokio::select! {
                biased;
                next = subscribing.next() => next,
                () = &mut guesses_end, if is_complete => None,
            };
            let Some((server, alias, watched)) = next else { return };
            owners.remove(&(server, alias));
            match watched {
                Ok(watched) => {
                    watched
                        .honoured()
                        .uris()
                        .for_each(|uri| watch.honour(Change::Resource(format!("{alias}{uri}"))));
                    watched.refusal().into_iter().for_each(|why| watch.refuse(why.clone()));
                    watch.hold(watched);
                }
                Err(why) => watch.refuse(why),
            }
        }
    }
}

/// Legacy servers often say "not found" with the modern era's code.
fn is_missing(error: &Error) -> bool {
    error.kind() == ErrorKind::ResourceNotFound
        || error.rpc().is_some_and(|error| error.code() == code::INVALID_PARAMS)
}

fn aliased(sink: &ChangeSink, alias: &str) -> ChangeSink {
    let (sink, alias) = (sink.clone(), alias.to_owned());
    if alias.is_empty() {
        return sink;
    }
    Arc::new(move |announcement: &Announcement| {
        sink(&announcement.with_uri(format!("{alias}{}", announcement.change().uri().unwrap_or_default())));
    })
}

fn add_alias(result: &mut Object, alias: &str) {
    let Some(contents) = result.array("contents") else { return };
    let renamed = |content: &Json| {
        let content = content.to_object()?;
        let uri = format!("{alias}{}", content.str("uri")?);
        Some(content.with("uri", uri).into())
    };
    result.set(
        "contents",
        Json::array(contents.into_iter().map(|content| renamed(&content).unwrap_or(content))),
    );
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
