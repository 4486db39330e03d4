//! `Upstream`: a [`Service`] for any server, whichever era and transport it uses.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use eraspan_core::{
    BoxFuture, Caller, ChangeSink, Description, Error, ErrorKind, Listing, Outcome, PreparedTool, Result,
    Service, Watch, answer_list, wait,
};
use eraspan_proto::{
    Change, Filter, ListKind, LogLevel, Notification, Request, Revision, RpcError, message, method,
};
use tokio_util::sync::DropGuard;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::channel::Clock;
use crate::supervisor::{self, Setup, State, Subscriptions, UpstreamState};
use crate::tasks::{self, TaskCall};
use crate::{Transport, UpstreamOptions};

/// Enough for a child that ignores every signal but the last.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

/// A server that is kept connected. Clones share it, and it stops when the last is dropped.
///
/// It finds the server's era, translates for each caller, and starts the server again if it is lost.
#[derive(Clone)]
pub struct Upstream(Arc<Shared>);

struct Shared {
    upstream: Arc<UpstreamState>,
    subscriptions: Subscriptions,
    _stop: DropGuard,
}

/// See [`Upstream::lease`].
#[derive(Debug)]
pub struct Lease {
    _token: TaskTrackerToken,
}

/// How an [`Upstream`] is doing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Status {
    /// It is not running, and the next call starts it.
    Idle,
    /// Requests wait for it.
    Starting,
    /// It takes requests.
    #[non_exhaustive]
    Ready {
        /// The revision spoken to it.
        revision: Revision,
        /// How it is reached.
        transport: Transport,
        /// Why this era was chosen.
        reason: String,
    },
    /// It is down, or has stopped answering.
    ///
    /// If its connection is still open, requests are sent all the same. Otherwise they fail with this error until a
    /// new attempt succeeds.
    Failed(Error),
}

impl Upstream {
    /// Starts connecting, in the background. The name stands in errors and the log.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(name: impl Into<String>, options: UpstreamOptions) -> Upstream {
        let setup = Setup::alone(&options);
        Upstream::start_with(name.into(), options, setup)
    }

    pub(crate) fn start_with(name: String, options: UpstreamOptions, setup: Setup) -> Upstream {
        let upstream = Arc::new(UpstreamState::new(name, options, setup));
        let wanted = Arc::default();
        upstream.peer.tasks.spawn(supervisor::supervise(upstream.clone(), Arc::clone(&wanted)));
        let subscriptions = Subscriptions::start(&upstream, wanted);
        Upstream(Arc::new(Shared {
            _stop: upstream.peer.stopping.clone().drop_guard(),
            upstream,
            subscriptions,
        }))
    }

    pub(crate) fn state(&self) -> &Arc<UpstreamState> {
        &self.0.upstream
    }

    pub(crate) fn has_subscriptions(&self) -> bool {
        !self.0.subscriptions.is_empty()
    }

    /// How it is doing now.
    pub fn status(&self) -> Status {
        match self.0.upstream.state() {
            State::Asleep => Status::Idle,
            State::Starting => Status::Starting,
            State::Ready(connection) if let Some(why) = connection.channel.liveness.problem() => {
                Status::Failed(why)
            }
            State::Ready(connection) => Status::Ready {
                revision: connection.revision,
                transport: connection.channel.wire.transport(),
                reason: connection.reason.clone(),
            },
            State::Failed(error) => Status::Failed(error),
        }
    }

    /// Waits until the server has started or failed.
    pub async fn ready(&self) -> Result<()> {
        self.0.upstream.ready(None).await.map(drop)
    }

    /// The list as it was last read, however long ago, even if the server is down.
    pub fn last_list(&self, kind: ListKind) -> Option<Arc<Listing>> {
        self.0.upstream.lists.last(kind)
    }

    /// Hears of every change to the lists, and of the server coming up after a failure, without waiting for it.
    pub fn watch_lists(&self, sink: ChangeSink) -> Watch {
        self.0.upstream.lists.hub.watch(Filter::lists(), sink)
    }

    /// Fails what is in flight and starts the server again, with no backoff.
    pub fn restart(&self) {
        self.0.upstream.restart.notify_waiters();
        self.0.upstream.wake();
    }

    /// Keeps the server from being stopped for idleness until the lease is dropped.
    ///
    /// Each request holds one while it runs. Take your own for a call that has several rounds.
    pub fn lease(&self) -> Lease {
        Lease { _token: self.0.upstream.leases.token() }
    }

    /// Waits until no lease is held.
    pub async fn leases_ended(&self) {
        let leases = &self.0.upstream.leases;
        leases.close();
        // A call may take its next lease right after it has dropped one.
        while !leases.is_empty() {
            leases.wait().await;
        }
    }

    /// One of the server's lists, whole, from the cache if that is known to hold.
    ///
    /// `request` is the client's own list request, if there is one; its `_meta` is passed on.
    pub async fn list(
        &self,
        kind: ListKind,
        request: Option<&Request>,
        caller: &Caller,
    ) -> Result<Arc<Listing>> {
        if request
            .and_then(|request| request.params().present("cursor"))
            .is_some_and(|cursor| cursor.as_bytes() != b"\"\"")
        {
            return Err(RpcError::invalid_params(
                "this cursor was not issued here: lists come whole, so ask again with no cursor",
            )
            .into());
        }
        let _lease = self.lease();
        self.0.upstream.list(kind, Some(caller), request).await
    }

    /// Fails what is in flight, stops the child or ends the session, and waits for that.
    pub async fn stop(&self) {
        let upstream = &self.0.upstream;
        // If a list were missing from a lazy server's catalogue, the next run would have to start the server for it.
        if upstream.peer.options.lazy_folder.is_some() && matches!(upstream.state(), State::Ready(_)) {
            upstream.let_lists_be_read().await;
        }
        _ = tokio::time::timeout(STOP_TIMEOUT, upstream.peer.stop()).await;
    }

    /// [`Service::call`], with a future that is not boxed.
    pub async fn forward(&self, mut request: Request, caller: &Caller) -> Result<Outcome> {
        let upstream = &self.0.upstream;
        if let Some(kind) = ListKind::from_method(request.method()) {
            return Box::pin(answer_list(self, kind, &request, caller)).await.map(Outcome::Complete);
        }
        let _lease = self.lease();
        upstream.calls.fetch_add(1, Ordering::Relaxed);
        if let Some(oauth) = &upstream.peer.oauth {
            oauth.calls.fetch_add(1, Ordering::Relaxed);
        }
        let connection = upstream.ready(Some(caller)).await?;
        let may_become_task = tasks::may_become_task(&connection, &request, caller);
        let era = connection.revision.era();
        // A call must not keep a connection open that it may never use.
        drop(connection);
        upstream.begin_use().await;
        let clock = Clock::start(upstream.peer.options.call_timeout);
        let permit = wait::within(clock.timeout, upstream.permits.acquire()).await.ok_or_else(|| {
            let limit = upstream.peer.options.concurrency;
            let why = format!("the request did not run: `call_timeout` passed while it waited behind {limit} others; raise `concurrency`");
            upstream.peer.error(ErrorKind::Timeout, why)
        })?;
        if !may_become_task {
            let outcome = upstream.send(&mut request, Some(caller), clock).await;
            if !tasks::needs_task(&request, &outcome) {
                return outcome;
            }
        }
        Box::pin(
            TaskCall { upstream, request, caller, clock, permit: permit.ok() }.run(era, !may_become_task),
        )
        .await
    }

    async fn subscribe(&self, filter: Filter, sink: ChangeSink, caller: &Caller) -> Result<Watch> {
        let Shared { upstream, subscriptions, .. } = &*self.0;
        if let Some(description) =
            upstream.describe_asleep(Some(caller)).filter(|_| filter.uris().next().is_none())
        {
            let mut watch = Watch::default();
            filter
                .iter()
                .filter(|change| description.announces(change))
                .for_each(|change| watch.honour(change.clone()));
            watch.hold(upstream.lists.hub.watch(filter, sink));
            return Ok(watch);
        }
        let connection = upstream.ready(Some(caller)).await?;
        let mut watch = Watch::default();
        let lists = filter.only_lists();
        if !lists.is_empty() {
            watch.hold(upstream.lists.hub.watch(lists.clone(), sink.clone()));
            let promised = connection.channel.adapter().promised_lists(&connection, &lists, caller).await;
            promised.iter().for_each(|change| watch.honour(change.clone()));
        }
        let uris: Vec<String> = filter.uris().map(String::from).collect();
        if uris.is_empty() {
            return Ok(watch);
        }
        upstream.begin_use().await;
        // Registered first, since a server may send an update before it confirms.
        let register = |uri: &String| {
            upstream.lists.hub.watch(Filter::from_iter([Change::Resource(uri.clone())]), sink.clone())
        };
        let registrations: Vec<Watch> = uris.iter().map(register).collect();
        let shares = subscriptions.acquire(upstream, uris.clone()).await?;
        for ((uri, registration), share) in uris.into_iter().zip(registrations).zip(shares) {
            match share {
                Ok(share) => {
                    watch.hold((registration, share));
                    watch.honour(Change::Resource(uri));
                }
                Err(why) => watch.refuse(why),
            }
        }
        Ok(watch)
    }

    async fn pass_on(&self, mut notification: Notification, caller: &Caller) -> Result<()> {
        let upstream = &self.0.upstream;
        // By JSON-RPC a server would run it, unseen by all that decides who may call what.
        if method::target_key(notification.method()).is_some() {
            let why = format!("{} is a request; send it with an id", notification.method());
            return Err(upstream.peer.error(ErrorKind::Protocol, why));
        }
        let State::Ready(connection) = upstream.state() else { return Ok(()) };
        let channel = &connection.channel;
        match channel.adapter().prepare_notification(channel, &mut notification, caller)? {
            Some(mode) => {
                if notification.method() != method::ROOTS_CHANGED {
                    upstream.begin_use().await;
                }
                channel.send(message::encode_notification(&notification), mode).await
            }
            None => Ok(()),
        }
    }
}

impl Service for Upstream {
    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async {
            match self.0.upstream.describe_asleep(Some(caller)) {
                Some(description) => Ok(description),
                None => {
                    let _lease = self.lease();
                    Ok(self.0.upstream.ready(Some(caller)).await?.description.clone())
                }
            }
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
        Box::pin(Upstream::list(self, kind, request, caller))
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        Box::pin(self.0.upstream.tool(name, Some(caller)))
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

    fn set_log_level<'a>(&'a self, level: LogLevel, _: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let upstream = &self.0.upstream;
            upstream.clients.want_log_level(level);
            if let State::Ready(connection) = upstream.state() {
                connection.channel.adapter().send_log_level(&connection.channel).await;
            }
        })
    }
}

impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream")
            .field("name", &self.0.upstream.peer.name)
            .field("status", &self.status())
            .finish()
    }
}
