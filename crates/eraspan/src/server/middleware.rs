//! Wraps a service in code that sees its requests, and passes on whatever that code leaves alone.

use std::fmt;
use std::sync::Arc;

use crate::edge::{self, EdgeOptions};
#[cfg(feature = "http")]
use crate::edge::{HttpOptions, HttpService};
use crate::{
    BoxFuture, Caller, ChangeSink, Description, Filter, LogLevel, Notification, Outcome, PreparedTool,
    Request, Result, Service, Watch,
};

/// Code around a [`Service`], for [`Server::layer`](super::Server::layer) or [`Layered::new`].
///
/// Each method passes on to `next` unless you override it. An async function of a [`Request`], a [`Caller`] and a
/// [`Next`] is a middleware that overrides [`Middleware::call`].
#[diagnostic::on_unimplemented(
    note = "implement `Middleware`, or write `async |request: Request, caller: Caller, next: Next| next.call(request, &caller).await`"
)]
pub trait Middleware: Send + Sync + 'static {
    /// Answers a request: a call, a list, a read or any other. Subscriptions go to [`Middleware::watch`].
    fn call(
        &self,
        request: Request,
        caller: Caller,
        next: Next,
    ) -> impl Future<Output = Result<Outcome>> + Send {
        async move { next.call(request, &caller).await }
    }

    /// Gives the server's name, capabilities and instructions.
    fn describe(&self, caller: Caller, next: Next) -> impl Future<Output = Result<Description>> + Send {
        async move { next.describe(&caller).await }
    }

    /// Subscribes to changes.
    fn watch(
        &self,
        filter: Filter,
        sink: ChangeSink,
        caller: Caller,
        next: Next,
    ) -> impl Future<Output = Result<Watch>> + Send {
        async move { next.watch(filter, sink, &caller).await }
    }

    /// Takes a client's notification.
    fn notify(
        &self,
        notification: Notification,
        caller: Caller,
        next: Next,
    ) -> impl Future<Output = ()> + Send {
        async move { next.notify(notification, &caller).await }
    }
}

impl<F, Fut> Middleware for F
where
    F: Fn(Request, Caller, Next) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Outcome>> + Send,
{
    fn call(
        &self,
        request: Request,
        caller: Caller,
        next: Next,
    ) -> impl Future<Output = Result<Outcome>> + Send {
        self(request, caller, next)
    }
}

/// The service that a [`Middleware`] wraps. It has the methods of [`Service`].
#[derive(Clone)]
pub struct Next(Arc<dyn Service>);

impl std::ops::Deref for Next {
    type Target = dyn Service;

    fn deref(&self) -> &dyn Service {
        &*self.0
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

/// A service inside one or more [`Middleware`]s. Clones are the same service.
#[derive(Clone)]
#[must_use = "the service that it wraps does not change; serve this one"]
pub struct Layered(Arc<dyn Service>);

impl Layered {
    /// Wraps any service, such as an upstream.
    pub fn new(service: impl Service, middleware: impl Middleware) -> Layered {
        Layered(Arc::new(service)).layer(middleware)
    }

    /// Wraps it once more. The middleware that is added last sees a request before the others.
    pub fn layer(self, middleware: impl Middleware) -> Layered {
        Layered(Arc::new(Layer { middleware, next: Next(self.0) }))
    }

    /// Like [`Server::serve_stdio`](super::Server::serve_stdio).
    pub async fn serve_stdio(self) -> std::io::Result<()> {
        edge::serve_stdio(self.0, EdgeOptions::default()).await
    }

    /// Like [`Server::into_http_service`](super::Server::into_http_service).
    #[cfg(feature = "http")]
    #[track_caller]
    pub fn into_http_service(self) -> HttpService {
        HttpService::new(self.0, EdgeOptions::default(), HttpOptions::default())
    }
}

impl Service for Layered {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.0)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.0.describe(caller)
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        self.0.call(request, caller)
    }
}

impl fmt::Debug for Layered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layered").finish_non_exhaustive()
    }
}

struct Layer<M> {
    middleware: M,
    next: Next,
}

/// It names no `inner`, so that `list` reads its pages through the middleware's `call` and cannot bypass a filter there.
impl<M: Middleware> Service for Layer<M> {
    fn check(&self) -> Result<()> {
        self.next.check()
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(self.middleware.describe(caller.clone(), self.next.clone()))
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(super::handler::catch_panic(async move {
            self.middleware.call(request, caller.clone(), self.next.clone()).await
        }))
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        self.next.tool(name, caller)
    }

    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        Box::pin(self.middleware.watch(filter, sink, caller.clone(), self.next.clone()))
    }

    fn notify<'a>(&'a self, notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(self.middleware.notify(notification, caller.clone(), self.next.clone()))
    }

    fn set_log_level<'a>(&'a self, level: LogLevel, caller: &'a Caller) -> BoxFuture<'a, ()> {
        self.next.set_log_level(level, caller)
    }
}
