//! Reads resources and subscribes to them, each at its own server.

use std::collections::BTreeMap;
use std::sync::Arc;

use eraspan::{
    Announcement, Caller, Change, ChangeSink, Error, ErrorKind, Filter, ListKind, Object, Outcome, Request,
    Result, Watch, code,
};
use eraspan_core::time_slice::TimeSlice;
use eraspan_proto::convert::convert_each;
use futures_util::future::join_all;

use super::instructions;
use super::links::{Offer, replace_uri, replace_uris};
use super::table::Route;
use super::view::View;
use crate::access;
use crate::config::rules::Item;
use crate::names::is_remainder;

impl View {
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
        if uri == instructions::URI {
            return Ok(self.read_instructions(caller).await.into());
        }
        // Looked for here first, so that no server is asked for the rest of another's result.
        if is_remainder(&uri)
            && let Some(rest) = Box::pin(self.find_remainder(&uri, caller)).await?
        {
            return Ok(rest.into());
        }
        let route = self.route_uri(&uri, caller).await?;
        let is_claimed = self.table(ListKind::Resources).route(&uri).is_some()
            || self.template_route(route.server, &uri).is_some();
        match self.read_from(&route, &uri, request.clone(), caller).await {
            // What looks like its alias may be the same server's own scheme, as in `git+ssh://`.
            Err(error) if is_missing(&error) && *route.key != *uri && !is_claimed => {
                let as_written = Route { key: uri.as_str().into(), ..route };
                self.read_from(&as_written, &uri, request, caller).await.map_err(|_| error)
            }
            read => read,
        }
    }

    async fn read_from(
        &self,
        route: &Route,
        uri: &str,
        request: Request,
        caller: &Caller,
    ) -> Result<Outcome> {
        let server = route.server;
        let is_allowed = access::demand(
            caller,
            &self.members[server].server.name,
            &Item::listed(ListKind::Resources, &*route.key),
        );
        if is_allowed
            && self.service(server, caller)?.describe(caller).await?.capability("resources").is_none()
        {
            return Err(Error::resource_not_found(uri));
        }
        let mut outcome = self.call(route, request, caller).await?;
        if let Outcome::Complete(reply) = &mut outcome
            && (self.only.is_none() || *route.key != *uri)
        {
            let (naming, aliases) = (&self.members[server].naming, self.aliases_in(uri, route));
            let offer = |own: &str| match aliases {
                0 if own == uri => None,
                0 => self.offer(server, own, caller),
                _ => Some(naming.name(ListKind::Resources, own, aliases)),
            };
            replace_uris(reply.result_mut(), for_each_content, offer).await;
        }
        Ok(outcome)
    }

    /// How often the server's alias stands before its own URI.
    fn aliases_in(&self, uri: &str, route: &Route) -> usize {
        self.members[route.server].naming.aliases_of_length(uri.len() - route.key.len())
    }

    pub async fn watch_resources(
        &self,
        filter: &Filter,
        sink: &ChangeSink,
        caller: &Caller,
        watch: &mut Watch,
    ) {
        let mut groups: BTreeMap<(usize, usize), Filter> = BTreeMap::new();
        let mut slice = TimeSlice::default();
        for uri in filter.uris() {
            slice.step().await;
            match self.route_uri(uri, caller).await {
                Ok(route) => {
                    let group = groups.entry((route.server, self.aliases_in(uri, &route))).or_default();
                    group.extend([Change::Resource(route.key.to_string())]);
                }
                Err(why) => watch.refuse(why),
            }
        }
        let subscribe = async |((server, aliases), filter): ((usize, usize), Filter)| {
            let naming = self.members[server].naming.clone();
            let offered = move |own: &str| naming.name(ListKind::Resources, own, aliases);
            let (sink, renamed) = (sink.clone(), offered.clone());
            let sink = Arc::new(move |update: &Announcement| match update.change().uri() {
                Some(own) if aliases > 0 => sink(&update.with_uri(renamed(own))),
                _ => sink(update),
            });
            Ok::<_, Error>((offered, self.service(server, caller)?.watch(filter, sink, caller).await?))
        };
        for watched in join_all(groups.into_iter().map(subscribe)).await {
            match watched {
                Ok((offered, watched)) => {
                    for own in watched.honoured().uris() {
                        watch.honour(Change::Resource(offered(own)));
                    }
                    if let Some(why) = watched.refusal() {
                        watch.refuse(why.clone());
                    }
                    watch.hold(watched);
                }
                Err(why) => watch.refuse(why),
            }
        }
    }
}

fn for_each_content(result: &mut Object, offer: &mut Offer<'_>) {
    convert_each(result, "contents", |content| replace_uri(content, offer));
}

/// Legacy servers often say "not found" with the modern era's code.
fn is_missing(error: &Error) -> bool {
    error.kind() == ErrorKind::ResourceNotFound
        || error.rpc().is_some_and(|error| error.code() == code::INVALID_PARAMS)
}
