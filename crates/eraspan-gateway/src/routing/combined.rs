//! The service that routes one endpoint's requests to several servers.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use eraspan::upstream::Status;
use eraspan::{
    BoxFuture, Caller, ChangeSink, Description, Error, Filter, Json, ListKind, LogLevel, Notification,
    Object, Outcome, PreparedTool, Request, Result, Revision, RpcError, Service, Watch, code, method,
};
use eraspan_core::caller::known_client;
use eraspan_core::question::NamesAsker;
use futures_util::future::join_all;
use parking_lot::RwLock;

use super::links::may_have_links;
use super::table::Route;
use super::tenants::Tenants;
use super::view::{Rearranged, View, ViewSettings};
use crate::access::audit;
use crate::pool::PoolSet;
use crate::server::ManagedServer;
use crate::telemetry::Events;

/// How long a client waits while every server is told of something.
const BROADCAST_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Combined {
    servers: RwLock<Arc<[Arc<ManagedServer>]>>,
    settings: ViewSettings,
    /// The log that clients hear when they set a log level, if it is offered.
    events: Option<Events>,
    pools: Arc<PoolSet>,
    views: Tenants<Arc<View>>,
}

impl Combined {
    pub fn new(
        servers: Vec<Arc<ManagedServer>>,
        settings: ViewSettings,
        events: Option<Events>,
        pools: Arc<PoolSet>,
    ) -> Combined {
        Combined { servers: RwLock::new(servers.into()), settings, events, pools, views: Tenants::default() }
    }

    /// Routes to these servers from now on. Each name and URI keeps its owner, if that is still among them.
    pub fn set_servers(&self, configured: &[Arc<ManagedServer>]) {
        let builtin = self.servers.read().iter().find(|server| server.is_builtin()).cloned();
        let servers: Arc<[_]> = builtin.iter().chain(configured).cloned().collect();
        let _previous = std::mem::replace(&mut *self.servers.write(), servers.clone());
        let mut rearranged = Rearranged::default();
        self.views.update(|view| Arc::new(View::new(&servers, self.settings, Some(view), &mut rearranged)));
    }

    /// The caller's view, and the caller as the servers are to see it.
    pub fn view<'a>(&self, caller: &'a Caller) -> (Arc<View>, Cow<'a, Caller>) {
        let new =
            || Arc::new(View::new(&self.servers.read(), self.settings, None, &mut Rearranged::default()));
        let of_principal = || self.views.of_principal(caller, new);
        let view = match known_client(caller).filter(|client| client.has_own_process()) {
            Some(client) => self.views.of_client(client, || Arc::new(of_principal().fork())),
            None => of_principal(),
        };
        let caller = match view.only {
            Some(_) => Cow::Borrowed(caller),
            None => Cow::Owned(caller.with_extension(NamesAsker)),
        };
        (view, caller)
    }

    async fn route(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        let (view, caller) = self.view(caller);
        let caller = &*caller;
        let kind = match request.method() {
            method::CALL_TOOL => ListKind::Tools,
            method::GET_PROMPT => ListKind::Prompts,
            method::READ_RESOURCE => return Box::pin(view.read_resource(request, caller)).await,
            method::COMPLETE => return Box::pin(complete(&view, request, caller)).await,
            other => {
                return match (ListKind::from_method(other), view.only) {
                    (Some(kind), _) => Box::pin(view.list(kind, &request, caller)).await.map(Outcome::from),
                    (None, Some(only)) if view.allows(only, caller) => {
                        view.service(only, caller)?.call(request, caller).await
                    }
                    (None, _) => Err(unroutable(other)),
                };
            }
        };
        let route = view.route_name(kind, &request.required_str("name")?, caller).await;
        let route = route.inspect_err(|error| {
            let outcome = if error.rpc().is_some() { "unknown" } else { "failure" };
            audit::refused(caller.principal(), caller.address(), None, &request, outcome);
        })?;
        let may_be_cut = view.only.is_none() && view.members[route.server].server.remainders.is_some();
        let offering = may_be_cut.then(|| view.with_link_offer(route.server, caller));
        let mut outcome = view.call(&route, request, offering.as_ref().unwrap_or(caller)).await?;
        if view.only.is_none()
            && let Outcome::Complete(reply) = &mut outcome
            && may_have_links(reply.result())
        {
            Box::pin(view.offer_links(route.server, reply.result_mut(), caller)).await;
        }
        Ok(outcome)
    }
}

/// The stacks of the configured servers that this caller may use.
fn stacks<'a>(view: &'a View, caller: &Caller) -> impl Iterator<Item = &'a dyn Service> {
    let servers = view.allowed(caller).map(|server| &view.members[server].server);
    servers.filter(|server| !server.is_builtin()).map(|server| &*server.stack)
}

fn unroutable(method: &str) -> Error {
    let message = format!(
        "method not found: {method:.100} names none of the servers behind this endpoint; send it to /servers/<name>/mcp"
    );
    RpcError::new(code::METHOD_NOT_FOUND, message).into()
}

async fn complete(view: &View, mut request: Request, caller: &Caller) -> Result<Outcome> {
    let reference = request.params().object("ref").unwrap_or_default().into_owned();
    let (key, route) = match (reference.str("type").as_deref(), reference.str("name"), reference.str("uri")) {
        (Some("ref/prompt"), Some(name), _) => {
            ("name", view.route_name(ListKind::Prompts, &name, caller).await?)
        }
        (Some("ref/resource"), _, Some(uri)) => ("uri", route_template(view, &uri, caller).await?),
        _ => return Err(Error::bad_reference()),
    };
    if key == "name" && !view.allows_item(ListKind::Prompts, &route, caller) {
        return Err(Error::unknown_item(ListKind::Prompts, &reference.str(key).unwrap_or_default()));
    }
    request.params_mut().edit("ref", |reference| reference.set(key, &*route.key));
    let service = view.service(route.server, caller)?;
    // The endpoint advertises completion, so a server that has none simply suggests nothing.
    let nothing =
        || Object::new().with("completion", Object::new().with("values", Json::array::<Json>([]))).into();
    let advertises = service.describe(caller).await?.capability("completions").is_some();
    let predates_capability = matches!(
        view.members[route.server].server.status(),
        Status::Ready { revision: Revision::V2024_11_05, .. }
    );
    if !advertises && !predates_capability {
        return Ok(nothing());
    }
    match view.call(&route, request, caller).await {
        Err(error) if error.rpc().is_some_and(|error| error.code() == code::METHOD_NOT_FOUND) => {
            Ok(nothing())
        }
        outcome => outcome,
    }
}

async fn route_template(view: &View, template: &str, caller: &Caller) -> Result<Route> {
    let by_uri = view.route_uri(template, caller).await;
    let listed = view.table(ListKind::Templates).route(template);
    let route = listed.map_or(by_uri, Ok)?;
    let is_allowed = view.allows_item(ListKind::Templates, &route, caller);
    if is_allowed { Ok(route) } else { Err(Error::resource_not_found(template)) }
}

impl Service for Combined {
    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async move {
            let (view, caller) = self.view(caller);
            Ok(view.describe(&caller).await)
        })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.route(request, caller))
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        Box::pin(async {
            let (view, caller) = self.view(caller);
            let route = view.route_name(ListKind::Tools, name, &caller).await.ok()?;
            view.service(route.server, &caller).ok()?.tool(&route.key, &caller).await
        })
    }

    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        Box::pin(async move {
            let ((view, caller), mut watch) = (self.view(caller), Watch::default());
            for pool in view.allowed(&caller).filter_map(|server| view.members[server].server.pool()) {
                pool.greet(&caller);
            }
            filter.only_lists().iter().for_each(|change| watch.honour(change.clone()));
            self.pools.watchers.add(filter.only_lists(), sink.clone(), &caller, &mut watch);
            view.watch_resources(&filter, &sink, &caller, &mut watch).await;
            Ok(watch)
        })
    }

    fn notify<'a>(&'a self, notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let (view, caller) = self.view(caller);
            if view.only.is_none() && notification.method() != method::ROOTS_CHANGED {
                return tracing::debug!(
                    "{:.80?} names no one server, and went to none",
                    notification.method()
                );
            }
            let told =
                join_all(stacks(&view, &caller).map(|service| service.notify(notification.clone(), &caller)));
            if tokio::time::timeout(BROADCAST_TIMEOUT, told).await.is_err() {
                tracing::warn!("a server did not take {:.80?} in time", notification.method());
            }
        })
    }

    fn set_log_level<'a>(&'a self, level: LogLevel, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let (view, caller) = self.view(caller);
            self.events.iter().for_each(|events| events.tell(&caller));
            let told = join_all(stacks(&view, &caller).map(|service| service.set_log_level(level, &caller)));
            // A server that is too slow for this is told before its next call.
            _ = tokio::time::timeout(BROADCAST_TIMEOUT, told).await;
        })
    }
}
