//! Makes each URI in a result lead back to the server that gave it. One is rewritten only if it would lead elsewhere.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use eraspan::{Caller, Json, ListKind, Object};
use eraspan_core::FastMap;
use eraspan_core::time_slice::{self, TimeSlice};
use eraspan_proto::convert::convert_each;
use parking_lot::Mutex;

use super::owners::{Fit, is_web_address};
use super::table::Route;
use super::view::{View, Wait};
use crate::apps;
use crate::layers::OfferLinks;
use crate::names::is_remainder;

/// At least this many of a principal's latest links are remembered, and at most twice as many.
const REMEMBERED_LINKS: usize = 10_000;

/// The server that gave each of one principal's links. A URI may be a secret, so only its hash is kept.
#[derive(Default)]
pub(super) struct LinkSources {
    hasher: RandomState,
    /// The newer links, and the older ones, which are forgotten together.
    generations: Mutex<[FastMap<u64, Arc<str>>; 2]>,
}

impl LinkSources {
    fn remember(&self, uri: &str, server: &str) {
        let [newer, older] = &mut *self.generations.lock();
        if newer.len() >= REMEMBERED_LINKS {
            *older = std::mem::take(newer);
        }
        newer.insert(self.hasher.hash_one(uri), server.into());
    }

    pub fn recall(&self, uri: &str) -> Option<Arc<str>> {
        let hash = self.hasher.hash_one(uri);
        self.generations.lock().iter().find_map(|links| links.get(&hash).cloned())
    }
}

/// Whether a result may hold a link, an embedded resource or a view. Most are ruled out without being parsed.
///
/// A long one is not searched here, where that would hold the thread.
pub(super) fn may_have_links(result: &Object) -> bool {
    mentions_links(result, is_long)
}

fn mentions_links(result: &Object, is_assumed_to: impl Fn(&Json) -> bool) -> bool {
    let mentions =
        |key, text| result.get(key).is_some_and(|value| is_assumed_to(&value) || value.contains_text(text));
    mentions("content", "\"resource")
        || mentions("messages", "\"resource")
        || mentions("_meta", "resourceUri")
}

fn is_long(value: &Json) -> bool {
    value.as_bytes().len() >= time_slice::LONG_MESSAGE_BYTES
}

/// The URIs that `walk` finds, which it leaves as they are.
fn uris_in(result: &mut Object, walk: Walk) -> Vec<String> {
    let mut uris = Vec::new();
    walk(result, &mut |uri| {
        uris.push(uri.to_owned());
        None
    });
    uris
}

impl View {
    pub fn source_of(&self, uri: &str) -> Option<usize> {
        let name = self.link_sources.recall(uri)?;
        self.members.iter().position(|member| *member.server.name == *name)
    }

    /// Goes through the result of a tool call or of a prompt.
    pub async fn offer_links(&self, server: usize, result: &mut Object, caller: &Caller) {
        let views = apps::views(result);
        let find = |result: &mut Object| match mentions_links(result, |_| false) {
            true => uris_in(result, for_each_link),
            false => Vec::new(),
        };
        let links = time_slice::with_result(result, find).await;
        if !links.is_empty() || !views.is_empty() {
            self.learn_resources(&self.allowed(caller).collect::<Vec<_>>(), Wait::Routing, caller).await;
            self.claim_views(server, &views);
            replace_found(result, for_each_link, &links, |uri| self.offer(server, uri, caller)).await;
            apps::rename_views(result, |uri| self.offer(server, uri, caller));
        }
    }

    /// The same caller, for which `maxResultChars` offers the links that it takes out of this server's result.
    pub fn with_link_offer(self: &Arc<View>, server: usize, caller: &Caller) -> Caller {
        let (view, original) = (self.clone(), caller.clone());
        caller.with_extension(OfferLinks(Box::new(move |mut result| {
            let (view, caller) = (view.clone(), original.clone());
            Box::pin(async move {
                view.offer_links(server, &mut result, &caller).await;
                result
            })
        })))
    }

    /// The URI that leads to this resource of this server, unless its own does.
    pub fn offer(&self, server: usize, uri: &str, caller: &Caller) -> Option<String> {
        if is_remainder(uri) {
            return None;
        }
        if let Some(name) = self.table(ListKind::Resources).name_of(server, uri) {
            return (name != uri).then(|| name.to_owned());
        }
        let (own, naming) = (Route { server, key: uri.into() }, &self.members[server].naming);
        // Nothing can be read from such a server, so its link is for the client to open, or is another server's.
        let has_resources = self.has_resources(server) != Some(false);
        let leads_elsewhere = match self.named_owner(uri) {
            Some(owner) => owner != own,
            None => self.would_lead_elsewhere(&own, caller),
        };
        if leads_elsewhere {
            return has_resources.then(|| naming.name(ListKind::Resources, uri, 1));
        }
        self.link_sources.remember(uri, &self.members[server].server.name);
        None
    }

    /// For a URI that no server has claimed by name. Remembering it makes it lead to its source, with two exceptions.
    fn would_lead_elsewhere(&self, own: &Route, caller: &Caller) -> bool {
        let (uri, fit) = (&*own.key, self.fit(&own.key));
        let leads_here = match &fit {
            Fit::One(owner) => owner == own,
            Fit::Several => false,
            Fit::None => self.only_possible_owner(uri, caller).as_ref() == Some(own),
        };
        // Two servers have such a template, and the client may build the same URI from the other's.
        let aliased = self.members[own.server].naming.name(ListKind::Resources, uri, 1);
        let has_own_template =
            [uri, &aliased].iter().any(|uri| self.template_route(own.server, uri).is_some());
        // Another replica has not seen the link. A web address stays as it is, since the client may open it itself.
        let is_unknown_elsewhere = self.settings.has_replicas && !is_web_address(uri);
        !leads_here && (has_own_template || is_unknown_elsewhere)
    }
}

/// Gives another URI in place of one, or nothing if it can stay.
pub(super) type Offer<'a> = dyn FnMut(&str) -> Option<String> + 'a;
/// Asks the offer about each URI in one sort of result, always in the same order.
type Walk = fn(&mut Object, &mut Offer<'_>);

/// Replaces each URI that `walk` finds and for which `offer` gives another.
pub(super) async fn replace_uris(result: &mut Object, walk: Walk, offer: impl Fn(&str) -> Option<String>) {
    let uris = time_slice::with_result(result, move |result| uris_in(result, walk)).await;
    replace_found(result, walk, &uris, offer).await;
}

/// A walk cannot yield, and each offer may try every template, so all offers are made before the walk that applies them.
async fn replace_found(
    result: &mut Object,
    walk: Walk,
    uris: &[String],
    offer: impl Fn(&str) -> Option<String>,
) {
    let (mut slice, mut offers) = (TimeSlice::default(), Vec::with_capacity(uris.len()));
    for uri in uris {
        slice.step().await;
        offers.push(offer(uri));
    }
    if offers.iter().any(Option::is_some) {
        let mut offers = offers.into_iter();
        time_slice::with_result(result, move |result| walk(result, &mut |_| offers.next().flatten())).await;
    }
}

/// Replaces the URI of each link and embedded resource for which `offer` gives another.
fn for_each_link(result: &mut Object, offer: &mut Offer<'_>) {
    let mut in_block = |block: &mut Object| {
        let holder = match block.str("type").as_deref() {
            Some("resource_link") => Some(block),
            Some("resource") => block.object_mut("resource"),
            _ => None,
        };
        holder.is_some_and(|holder| replace_uri(holder, offer))
    };
    convert_each(result, "content", &mut in_block);
    convert_each(result, "messages", |message| message.object_mut("content").is_some_and(&mut in_block));
}

pub(super) fn replace_uri(holder: &mut Object, offer: &mut Offer<'_>) -> bool {
    let offered = holder.str("uri").and_then(|uri| offer(&uri));
    offered.map(|uri| holder.set("uri", uri)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_right_links_are_replaced_in_a_short_result_and_in_a_long_one() {
        for name in ["short".to_owned(), "x".repeat(time_slice::LONG_MESSAGE_BYTES)] {
            let link =
                |uri| Object::new().with("type", "resource_link").with("name", &*name).with("uri", uri);
            let mut result = Object::new().with("content", Json::array(["x://1", "x://2"].map(link)));
            replace_uris(&mut result, for_each_link, |uri| (uri == "x://2").then(|| format!("a+{uri}")))
                .await;
            assert!(result.get("content") == Some(Json::array(["x://1", "a+x://2"].map(link))));
        }
    }
}
