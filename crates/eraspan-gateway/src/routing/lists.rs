//! Merges several servers' lists into one page.

use std::time::Duration;

use eraspan::{Caller, Error, ErrorKind, Json, ListKind, Object, Request, Result, RpcError};

use super::instructions;
use super::staleness::is_late;
use super::table::Route;
use super::view::View;
use crate::access;
use crate::host_limits::HostLimits;

const UNAVAILABLE: &str = "eraspan/unavailable";

fn none_available(failures: Vec<&Error>, caller: &Caller) -> Error {
    let causes: Vec<String> = failures.iter().map(|error| error.message_for(caller)).collect();
    let kind = match failures[..] {
        [only] => only.kind(),
        _ if failures.iter().all(|error| error.kind() == ErrorKind::Unauthorized) => ErrorKind::Unauthorized,
        _ => ErrorKind::Unreachable,
    };
    Error::new(kind, format!("no server is available: {}", causes.join("; ")))
}

impl View {
    pub async fn list(&self, kind: ListKind, request: &Request, caller: &Caller) -> Result<Object> {
        if request.params().present("cursor").is_some_and(|cursor| cursor.as_str().as_deref() != Some("")) {
            return Err(RpcError::invalid_params("lists come whole here, so ask again with no cursor").into());
        }
        let servers: Vec<usize> = self.allowed(caller).collect();
        let lists = self.read_lists(kind, &servers, Some(request), self.list_wait(), caller).await;
        // An error would make a host give up on the whole endpoint, and miss the list that is announced later.
        let may_come = !self.settings.waits_for_servers && lists.iter().any(is_late);
        if !lists.is_empty() && lists.iter().all(Result::is_err) && !may_come {
            return Err(none_available(
                lists.iter().filter_map(|listed| listed.as_ref().err()).collect(),
                caller,
            ));
        }
        // A server that has gone down keeps its items, so that a host still knows them when it is back.
        let failures: Vec<(&str, Error)> = (servers.iter().zip(&lists))
            .filter_map(|(server, listed)| {
                let server = &self.members[*server].server;
                let failure = listed.as_ref().err().cloned().or_else(|| server.failure_for(caller))?;
                Some((server.name.as_str(), failure))
            })
            .collect();

        let listings = || {
            servers
                .iter()
                .copied()
                .zip(&lists)
                .filter_map(|(server, listed)| Some((server, listed.as_ref().ok()?.as_ref()?)))
        };
        let has_cut_instructions = kind == ListKind::Resources && self.cuts_instructions(caller).await;
        let limits = HostLimits::of(caller).filter(|_| kind == ListKind::Tools && self.settings.fits_names);
        let max_name_length = limits.map(|limits| limits.name_length);
        let (table, is_shaped) = (self.enter(kind, &servers, &lists, caller), access::shapes_lists(caller));
        let mut page = if is_shaped {
            let allows = |route: Route| self.allows_item(kind, &route, caller);
            let items = listings().flat_map(|(server, _)| table.items(server));
            Json::array(
                items
                    .filter(|(name, _)| table.route(name).is_some_and(allows))
                    .map(|item| table.definition_for(item, max_name_length)),
            )
        } else {
            table.page(listings().map(|(server, _)| server).collect(), max_name_length)
        };
        if has_cut_instructions {
            page =
                Json::array(page.to_array().into_iter().flatten().chain([instructions::resource().into()]));
        }
        let mut result = Object::new().with(kind.field(), page);
        drop(table);
        if failures.is_empty() {
            let ttl = listings().map(|(_, listing)| listing.ttl()).min().unwrap_or(Duration::ZERO);
            let is_public = !is_shaped
                && !has_cut_instructions
                && max_name_length.is_none()
                && listings().next().is_some()
                && listings().all(|(_, listing)| listing.is_public());
            result.set("ttlMs", u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX));
            result.set("cacheScope", if is_public { "public" } else { "private" });
            return Ok(result);
        }
        let names: Vec<&str> = failures.iter().map(|(name, _)| *name).collect();
        tracing::warn!(
            "{} was answered while these servers were unavailable: {}",
            kind.method(),
            eraspan_core::printable(&names.join(", "))
        );
        let unavailable = failures.iter().map(|(name, error)| {
            Object::new().with("server", *name).with("error", error.message_for(caller))
        });
        Ok(result.with("_meta", Object::new().with(UNAVAILABLE, Json::array(unavailable))))
    }
}
