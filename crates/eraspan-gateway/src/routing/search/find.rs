//! `eraspan__search`.

use std::collections::HashSet;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use eraspan::types::{Progress, ToolResult};
use eraspan::{Caller, Json, Object};
use eraspan_core::printable;
use eraspan_search::{Hit, Tool, answer, similar_names};

use super::list::server_names;
use super::snapshot::Snapshot;
use super::{DESCRIBE, Refusal, Search, arguments};
use crate::routing::view::View;

const MATCHES: &str = "eraspan/matches";
const UNAVAILABLE: &str = "eraspan/unavailable";
/// Why the model had no part in an answer, if it should have had.
const WORDS_ONLY: &str = "eraspan/wordsOnly";
const MAX_CAUSE_CHARACTERS: usize = 400;

impl Search {
    pub(super) async fn find(&self, arguments: &Object, caller: &Caller) -> Result<Object, Refusal> {
        let (query, limit) = (arguments::query(arguments)?, arguments::limit(arguments)?);
        let (view, caller) = self.combined.view(caller);
        let server =
            arguments::server(arguments)?.map(|name| server_named(&view, &name, &caller)).transpose()?;
        let snapshot = Snapshot::take(&view, &self.indexes, &caller).await?;
        let (similarities, why_words_only) = match self.similarities(&snapshot, &query, &caller).await {
            Ok(similarities) => (similarities, None),
            Err(why) => (None, Some(why)),
        };
        let listed =
            server_to_list(&view, &query, server, &caller).and_then(|listed| snapshot.source_of(listed));
        let source = server.map(|server| snapshot.source_of(server));
        // A query that names a tool or a server puts that first, whatever the scores are.
        let mut hits: Vec<Hit<'_>> = snapshot.named(&query).into_iter().collect();
        let search = |source| snapshot.index.search(&query, similarities.as_deref(), source, limit);
        let mut listed_count = 0;
        if listed.is_some() {
            let all = || snapshot.index.tools().filter(|hit| Some(hit.source) == listed);
            hits.extend(search(listed).into_iter().chain(all().take(limit)));
            listed_count = all().count();
        }
        hits.extend(search(source.flatten()));
        let mut seen = HashSet::new();
        hits.retain(|hit| {
            source.is_none_or(|source| source == Some(hit.source)) && seen.insert((hit.source, &hit.tool.key))
        });
        hits.truncate(limit);
        let matches: Vec<(&str, &Tool)> =
            hits.into_iter().filter_map(|hit| Some((snapshot.name_of(hit)?, hit.tool))).collect();

        let mut text =
            if matches.is_empty() { no_match(&snapshot, &query) } else { answer(&matches, DESCRIBE) };
        if listed_count > limit {
            text +=
                &format!("\n\nThis server has {listed_count} tools. Say what you need, or raise \"limit\".");
        }
        let mut meta = Object::new().with(MATCHES, Json::array(matches.iter().map(|(name, _)| *name)));
        let failures =
            snapshot.failures.iter().filter(|(failed, _)| server.is_none_or(|server| server == *failed));
        let failures: Vec<(usize, String)> =
            failures.map(|(server, error)| (*server, error.message_for(&caller))).collect();
        if !failures.is_empty() {
            text += &unavailable_note(&view, &failures);
            let item = |(server, why): (usize, String)| {
                Object::new().with("server", &*view.members[server].server.name).with("error", why)
            };
            meta.set(UNAVAILABLE, Json::array(failures.into_iter().map(item)));
        }
        if let Some(why) = why_words_only {
            text += &format!("\n\nThis search went by words alone, since {why}.");
            meta.set(WORDS_ONLY, why);
        }
        Ok(Object::from(ToolResult::new([text])).with("_meta", meta))
    }

    /// There are none if no model is configured.
    async fn similarities(
        &self,
        snapshot: &Snapshot,
        query: &str,
        caller: &Caller,
    ) -> Result<Option<Vec<f32>>, String> {
        let Some(model) = &self.model else { return Ok(None) };
        let reports = AtomicU32::new(1);
        let report = |progress: eraspan_search::Progress| {
            caller.progress(
                Progress::new(reports.fetch_add(1, Relaxed).into()).with_message(&progress.for_clients()),
            );
        };
        Box::pin(model.similarities(&snapshot.index, query, self.model_timeout, report)).await.map(Some)
    }
}

/// The server whose tools are wanted as a whole: the query is its name, or has no word and comes with `server`.
fn server_to_list(view: &View, query: &str, server: Option<usize>, caller: &Caller) -> Option<usize> {
    let is_named = |server: &usize| {
        let member = &view.members[*server];
        [&*member.server.name, member.naming.prefix()].iter().any(|name| name.eq_ignore_ascii_case(query))
    };
    match server {
        Some(server) => (is_named(&server) || !query.contains(char::is_alphanumeric)).then_some(server),
        None => view.allowed(caller).find(is_named),
    }
}

/// A model may know a server only by the prefix of its tools.
fn server_named(view: &View, wanted: &str, caller: &Caller) -> Result<usize, String> {
    let name = |server: usize| &*view.members[server].server.name;
    let stem = format!("{}__", wanted.trim_end_matches('_'));
    let found = (view.allowed(caller).find(|server| name(*server) == wanted))
        .or_else(|| view.allowed(caller).find(|server| name(*server).eq_ignore_ascii_case(wanted)))
        .or_else(|| view.allowed(caller).find(|server| view.members[*server].naming.has_prefix_of(&stem)));
    found.ok_or_else(|| {
        let meant = similar_names(wanted, view.allowed(caller).map(name));
        let hint =
            meant.first().map(|meant| format!(" Did you mean {}?", printable(meant))).unwrap_or_default();
        format!(
            "There is no server \"{}\".{hint} Leave \"server\" out, or give one of these: {}.",
            printable(&format!("{wanted:.200}")),
            server_names(view, view.allowed(caller))
        )
    })
}

fn no_match(snapshot: &Snapshot, query: &str) -> String {
    let meant = snapshot.similar_names(query);
    let hint =
        if meant.is_empty() { String::new() } else { format!(" Did you mean {}?", meant.join(" or ")) };
    format!(
        "No tool matches.{hint} Try other words for what it should do, or a server's name to see its tools."
    )
}

fn unavailable_note(view: &View, failures: &[(usize, String)]) -> String {
    let detail = match failures {
        [(_, why)] => printable(&format!("{why:.MAX_CAUSE_CHARACTERS$}")),
        _ => {
            server_names(view, failures.iter().map(|(server, _)| *server))
                + ". Search one as \"server\" to learn why."
        }
    };
    format!("\n\nUnavailable at the moment: {detail}")
}
