//! Tells the router of the replicas whether a client may get a process of its own, before its request is served.

use std::sync::Arc;

use eraspan::{BoxFuture, LogLevel, Notification, Object, Question, Result, Revision, Session};
use eraspan_core::caller::{self, Link, Profile};
use eraspan_core::{ClientCapabilities, ClientId, ClientKind, KnownClient};
use eraspan_edge::Identity;

use crate::access;
use crate::config::rules::Item;
use crate::server::ManagedServer;

/// Whether one of the servers at this mount may give a client of this identity its own process.
///
/// A pool pins each session that it may isolate when it greets it, so the pools are shown a session of no client.
pub(crate) fn may_isolate(servers: &[Arc<ManagedServer>], mount: &str, identity: &Identity) -> bool {
    let session = Arc::new(Session::new(KnownClient::new(ClientId::next(), ClientKind::Session)));
    let revision = Revision::V2025_11_25;
    let profile = Profile {
        client: ClientId::next(),
        known: None,
        revision,
        capabilities: ClientCapabilities::new(Object::new().into(), revision),
        info: None,
        principal: identity.principal.clone(),
        session: Some(session.clone()),
    };
    let caller = caller::new(Arc::new(profile), Arc::new(NoClient), identity.extensions.clone());
    let only = mount.strip_prefix("/servers/");
    let mounted = servers.iter().filter(|server| only.is_none_or(|name| name == server.name));
    let allowed = mounted.filter(|server| access::allows(&caller, &server.name, &Item::Basics));
    allowed.filter_map(|server| server.pool()).any(|pool| {
        pool.greet(&caller);
        session.is_pinned()
    })
}

struct NoClient;

impl Link for NoClient {
    fn wants_progress(&self) -> bool {
        false
    }

    fn log_level(&self) -> Option<LogLevel> {
        None
    }

    fn notify(&self, _: Notification) {}

    fn ask(&self, _: &Profile, _: Question) -> Result<BoxFuture<'static, Result<Object>>> {
        Err(caller::client_gone())
    }
}
