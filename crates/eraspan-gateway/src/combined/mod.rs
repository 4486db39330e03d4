//! Several servers behind one endpoint.

mod description;
mod learning;
mod lists;
pub(crate) mod names;
mod resources;
mod table;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use eraspan::upstream::Status;
use eraspan::{
    BoxFuture, Caller, ChangeSink, Description, Error, Filter, Json, ListKind, LogLevel, Notification,
    Object, Outcome, PreparedTool, Request, Result, Revision, RpcError, Service, Watch, code, method,
};
use futures_util::future::join_all;

use self::table::{Route, Table};
use self::view::View;
use crate::server::Server;
use crate::tenants::{self, Tenants};

/// How long a client waits while every server is told of something.
const BROADCAST_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Combined {
    servers: Arc<[Arc<Server>]>,
    max_name_length: usize,
    isolates_sessions: bool,
    views: Tenants<Arc<View>>,
    /// Each principal's tables from before the config changed.
    inherited: HashMap<String, Vec<Table>>,
}

impl Combined {
    pub fn new(servers: Arc<[Arc<Server>]>, max_name_length: usize) -> Combined {
        let isolates_sessions = servers.iter().any(|server| server.isolates_sessions());
        Combined {
            servers,
            max_name_length,
            isolates_sessions,
            views: Tenants::default(),
            inherited: HashMap::new(),
        }
    }

    /// The endpoint for these servers, on which each name and URI keeps its owner if that is still among them.
    pub fn successor(&self, servers: Arc<[Arc<Server>]>) -> Combined {
        let origin = |new: &Arc<Server>| {
            self.servers.iter().position(|old| (&old.name, &old.prefix) == (&new.name, &new.prefix))
        };
        let origins: Vec<Option<usize>> = servers.iter().map(origin).collect();
        let mut inherited: HashMap<String, Vec<Table>> = (self.inherited.iter())
            .map(|(principal, tables)| {
                (principal.clone(), tables.iter().map(|table| table.rearranged(&origins)).collect())
            })
            .collect();
        for (principal, view) in self.views.principals() {
            inherited.insert(
                principal,
                ListKind::ALL.iter().map(|kind| view.table(*kind).rearranged(&origins)).collect(),
            );
        }
        Combined { inherited, ..Combined::new(servers, self.max_name_length) }
    }

    fn view(&self, caller: &Caller) -> Arc<View> {
        let inherited = || self.inherited.get(tenants::principal(caller)).map(Vec::as_slice);
        let make = || Arc::new(View::new(&self.servers, self.max_name_length, inherited(), caller));
        match caller.session().filter(|_| self.isolates_sessions) {
            Some(session) => self.views.of_session(session, make),
            None => self.views.of_principal(tenants::principal(caller), |_| make()),
        }
    }

    async fn route(&self, mut request: Request, caller: &Caller) -> Result<Outcome> {
        let view = self.view(caller);
        let is_alone = self.servers.len() == 1;
        let caller = &if is_alone { caller.clone() } else { caller.without_tasks() };
        let kind = match request.method() {
            method::CALL_TOOL => ListKind::Tools,
            method::GET_PROMPT => ListKind::Prompts,
            method::READ_RESOURCE => return Box::pin(view.read_resource(request, caller)).await,
            method::COMPLETE => return Box::pin(complete(&view, request, caller)).await,
            other => {
                return match ListKind::from_method(other) {
                    Some(kind) => Box::pin(view.list(kind, &request, caller)).await.map(Outcome::from),
                    None if is_alone => view.instance(0, caller)?.call(request, caller).await,
                    None => Err(unroutable(other)),
                };
            }
        };
        let route = view.route_name(kind, &request.required_str("name")?, caller).await?;
        request.params_mut().set("name", &*route.key);
        view.instance(route.server, caller)?.call(request, caller).await
    }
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
    request.params_mut().edit("ref", |reference| reference.set(key, &*route.key));
    let instance = view.instance(route.server, caller)?;
    // The endpoint advertises completion, so a server that has none simply suggests nothing.
    let nothing =
        || Object::new().with("completion", Object::new().with("values", Json::array::<Json>([]))).into();
    let advertises = instance.describe(caller).await?.capability("completions").is_some();
    let predates_capability =
        matches!(instance.upstream.status(), Status::Ready { revision: Revision::V2024_11_05, .. });
    if !advertises && !predates_capability {
        return Ok(nothing());
    }
    match instance.call(request, caller).await {
        Err(error) if error.rpc().is_some_and(|error| error.code() == code::METHOD_NOT_FOUND) => {
            Ok(nothing())
        }
        outcome => outcome,
    }
}

async fn route_template(view: &View, template: &str, caller: &Caller) -> Result<Route> {
    let candidates = view.candidates(template, caller).await;
    let listed = view.table(ListKind::Templates).route(template);
    let fitting = || candidates.into_iter().next().map(|candidate| candidate.route);
    listed.or_else(fitting).ok_or_else(|| Error::resource_not_found(template))
}

impl Service for Combined {
    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async { Ok(description::describe(&self.servers, caller).await) })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.route(request, caller))
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        Box::pin(async {
            let view = self.view(caller);
            let route = view.route_name(ListKind::Tools, name, caller).await.ok()?;
            view.instance(route.server, caller).ok()?.tool(&route.key, caller).await
        })
    }

    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        Box::pin(async move {
            let view = self.view(caller);
            let mut watch = view.hub.watch(filter.only_lists(), sink.clone());
            view.watch_resources(&filter, &sink, caller, &mut watch).await;
            Ok(watch)
        })
    }

    fn notify<'a>(&'a self, notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if self.servers.len() > 1 && notification.method() != method::ROOTS_CHANGED {
                return tracing::debug!(
                    "{:.80?} names no one server, and went to none",
                    notification.method()
                );
            }
            let view = self.view(caller);
            let told = join_all(
                view.started_upstreams().map(|upstream| upstream.notify(notification.clone(), caller)),
            );
            if tokio::time::timeout(BROADCAST_PATIENCE, told).await.is_err() {
                tracing::warn!("a server did not take {:.80?} in time", notification.method());
            }
        })
    }

    fn set_log_level<'a>(&'a self, level: LogLevel, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let view = self.view(caller);
            let told =
                join_all(view.started_upstreams().map(|upstream| upstream.set_log_level(level, caller)));
            // A server that is too slow for this is told before its next call.
            _ = tokio::time::timeout(BROADCAST_PATIENCE, told).await;
        })
    }
}
