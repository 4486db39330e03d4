//! Subscribes to resources at the servers that may have them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use eraspan::{Announcement, Caller, Change, ChangeSink, Filter, Watch};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::candidates::GUESS_WAIT;
use super::view::View;

impl View {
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
        let (mut guesses_end, mut refusal) = (std::pin::pin!(tokio::time::sleep(GUESS_WAIT)), None);
        let has_all =
            |watch: &Watch| filter.uris().all(|uri| watch.honoured().contains(&Change::Resource(uri.into())));
        loop {
            // Once every URI is followed somewhere, a server that is slow and claims none of them is left out.
            let next = tokio::select! {
                biased;
                next = subscribing.next() => next,
                () = &mut guesses_end, if owners.is_empty() && has_all(watch) => None,
            };
            let Some((server, alias, watched)) = next else { break };
            owners.remove(&(server, alias));
            match watched {
                Ok(watched) => {
                    for uri in watched.honoured().uris() {
                        watch.honour(Change::Resource(format!("{alias}{uri}")));
                    }
                    refusal = refusal.or(watched.refusal().cloned());
                    watch.hold(watched);
                }
                Err(why) => refusal = refusal.or(Some(why)),
            }
        }
        if let Some(why) = refusal.filter(|_| !has_all(watch)) {
            watch.refuse(why);
        }
    }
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
