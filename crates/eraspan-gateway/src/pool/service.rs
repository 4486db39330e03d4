//! The pool as the innermost `Service` of a server's stack.

use std::sync::Arc;

use eraspan::{
    BoxFuture, Caller, ChangeSink, Description, Filter, ListKind, Listing, LogLevel, Notification, Outcome,
    PreparedTool, Request, Result, RpcError, Service, Watch, code, method,
};
use eraspan_upstream::Deadline;

use super::lease::{Binding, ProcessLease, Purpose};
use super::{Pool, Process};

impl Pool {
    /// Lets the handshake of a gateway for one client go ahead, and ties a session to the replica of its processes.
    pub fn greet(&self, caller: &Caller) {
        if let Some(process) = self.own_process(caller).filter(|_| self.options.exclusive) {
            process.claim(caller);
        }
        if let Some(session) = caller.session().filter(|_| self.may_isolate_sessions()) {
            session.pin();
        }
    }

    /// The process that the caller's call has leased, if this is part of a call.
    fn bound(&self, caller: &Caller) -> Option<Result<Arc<Process>>> {
        Some(match caller.extensions().get()? {
            Binding::Process(process) | Binding::BeforeRoots(process) => {
                process.upgrade().ok_or_else(|| self.stopped())
            }
            Binding::Failure(error) => Err(error.clone()),
        })
    }

    fn leased(&self, lease: &ProcessLease) -> Result<Arc<Process>> {
        lease.process.upgrade().ok_or_else(|| self.stopped())
    }

    /// The process that answers what starts no process of the caller's own: openings and lists.
    async fn viewer(&self, caller: &Caller) -> Result<Arc<Process>> {
        match self.bound(caller).or_else(|| self.own_process(caller).map(Ok)) {
            Some(process) => process,
            None => Box::pin(self.spare_for(caller)).await,
        }
    }

    async fn forward(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        if let Some(process) = self.bound(caller).transpose()? {
            // Another request may have given its roots while this one waited for a confirmation.
            let is_outdated =
                matches!(caller.extensions().get(), Some(Binding::BeforeRoots(_))) && process.has_project();
            if !is_outdated {
                return process.forward(request, caller).await;
            }
        }
        Box::pin(async {
            let lease = self.lease(&request, caller).await?;
            self.leased(&lease)?.forward(request, caller).await
        })
        .await
    }

    async fn read_list(
        &self,
        kind: ListKind,
        request: Option<&Request>,
        caller: &Caller,
    ) -> Result<Arc<Listing>> {
        loop {
            let process = self.viewer(caller).await?;
            let was_spare = process.owner().is_none();
            let listed = match caller.extensions().get::<Deadline>() {
                Some(deadline) => process.list_by(kind, request, caller, *deadline).await,
                None => eraspan::upstream::Upstream::list(&process, kind, request, caller).await,
            };
            // If another client has adopted and called the spare meanwhile, the list may show what that client did.
            let is_own = || self.own_process(caller).is_some_and(|own| Arc::ptr_eq(&own, &process));
            if !was_spare || !process.is_used() || is_own() {
                if self.has_other_owners()
                    && listed
                        .as_ref()
                        .is_ok_and(|listed| process.differs_from_catalogue(kind, listed, caller))
                {
                    self.catalogue.doubt(kind);
                }
                return listed;
            }
        }
    }

    async fn subscribe(&self, filter: Filter, sink: ChangeSink, caller: &Caller) -> Result<Watch> {
        let (lists, viewer) = (filter.only_lists(), self.viewer(caller).await?);
        let mut watch = viewer.watch(lists.clone(), Arc::new(|_| ()), caller).await?.promises();
        self.watchers.add(lists, sink.clone(), caller, &mut watch);
        let resources: Filter = filter.iter().filter(|change| change.uri().is_some()).cloned().collect();
        let Some(resource) = resources.iter().next() else { return Ok(watch) };
        // Asked first, so that no process is started only to refuse.
        if !viewer.describe(caller).await?.announces(resource) {
            let why = format!("server \"{}\" does not announce changes to resources", self.reporter.server());
            watch.refuse(RpcError::new(code::METHOD_NOT_FOUND, why).into());
            return Ok(watch);
        }
        let lease = self.acquire(caller, Purpose::OtherRequest).await?;
        let process = self.leased(&lease)?;
        let subscribed = process.watch(resources, sink, caller).await?;
        if let Some(level) = caller.log_level().filter(|_| caller.session().is_some()) {
            process.set_log_level(level, caller).await;
        }
        subscribed.honoured().iter().for_each(|change| watch.honour(change.clone()));
        if let Some(why) = subscribed.refusal() {
            watch.refuse(why.clone());
        }
        watch.hold(subscribed);
        Ok(watch)
    }

    async fn pass_on(&self, notification: Notification, caller: &Caller) -> Result<()> {
        let is_about_roots = notification.method() == method::ROOTS_CHANGED;
        if let Some(process) = self.own_process(caller) {
            if is_about_roots && (process.client().is_some() || self.options.exclusive) {
                process.expect_roots_request();
            }
            process.notify(notification, caller).await;
        } else if !is_about_roots {
            // We do not know what it means, so it counts as a call. A process that starts later asks for the roots.
            let lease = self.acquire(caller, Purpose::Notification).await?;
            let process = self.leased(&lease)?;
            process.ready().await?;
            process.notify(notification, caller).await;
        }
        Ok(())
    }
}

impl Service for Pool {
    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async {
            let process = self.viewer(caller).await;
            let described = match (process, caller.extensions().get::<Deadline>()) {
                (Ok(process), Some(deadline)) => process.describe_by(caller, *deadline).await,
                (Ok(process), None) => process.describe(caller).await,
                (Err(error), _) => Err(error),
            };
            // Only now, since the wait may have shown that the server is modern.
            self.greet(caller);
            described
        })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.forward(request, caller))
    }

    fn list<'a>(
        &'a self,
        kind: ListKind,
        request: Option<&'a Request>,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Arc<Listing>>> {
        Box::pin(self.read_list(kind, request, caller))
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        Box::pin(async { self.viewer(caller).await.ok()?.tool(name, caller).await })
    }

    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        Box::pin(self.subscribe(filter, sink, caller))
    }

    fn notify<'a>(&'a self, notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async {
            if let Err(error) = self.pass_on(notification, caller).await {
                tracing::warn!("a client's notification was not delivered: {error}");
            }
        })
    }

    /// A process that the caller gets later hears of the level with its first call.
    fn set_log_level<'a>(&'a self, level: LogLevel, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if let Some(process) = self.own_process(caller) {
                process.set_log_level(level, caller).await;
            }
        })
    }
}
