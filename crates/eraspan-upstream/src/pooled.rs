//! An upstream that is one of several processes of a server, with what a pool needs to hand it to a client.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use eraspan_core::{
    Caller, ChangeSink, Description, Filter, Json, ListKind, Listing, Request, Result, Watch,
};
use tokio::time::Instant;

use crate::channel::Told;
use crate::supervisor::{Deadline, RootsGuard, Setup, State, UpstreamState, WaitingCall};
use crate::{Upstream, UpstreamOptions, Variant};

/// One process or upstream session in a pool.
pub struct PooledUpstream(Upstream);

impl Deref for PooledUpstream {
    type Target = Upstream;

    fn deref(&self) -> &Upstream {
        &self.0
    }
}

impl PooledUpstream {
    /// See [`Upstream::start`].
    pub fn start(name: &str, options: UpstreamOptions, setup: Setup) -> PooledUpstream {
        PooledUpstream(Upstream::start_with(name.to_owned(), options, setup))
    }

    fn state(&self) -> &Arc<UpstreamState> {
        self.0.state()
    }

    /// Lets an exclusive connection's handshake go ahead for this caller, who may only want to listen.
    pub fn claim(&self, caller: &Caller) {
        self.state().claim(Some(caller));
    }

    /// From now on every call is this caller's client's, which also gets what the server says outside any call.
    pub fn give_to(&self, caller: &Caller) {
        self.state().clients.give_to(caller);
    }

    /// The capabilities that it declares, unless it waits for its first caller.
    pub fn variant(&self) -> Option<&Variant> {
        self.state().clients.declaration().map(|declaration| declaration.variant())
    }

    /// Whether it is not running, and the next request would start it.
    pub fn is_asleep(&self) -> bool {
        self.state().is_asleep()
    }

    /// Gives the catalogue a moment to get the lists, if it is ready and nobody has used it.
    pub async fn let_lists_be_read(&self) {
        self.state().let_lists_be_read().await;
    }

    /// Whether a client's call, subscription or notification has reached it.
    pub fn is_used(&self) -> bool {
        self.state().lists.is_used()
    }

    /// Whether a request, or a call between two of its rounds, holds it.
    pub fn has_leases(&self) -> bool {
        !self.state().leases.is_empty()
    }

    /// Whether anyone is subscribed to one of its resources.
    pub fn has_subscriptions(&self) -> bool {
        self.0.has_subscriptions()
    }

    /// Whether it takes up one of the places that `max_children` counts.
    pub fn has_child(&self) -> bool {
        crate::transport::child::has_place(&self.state().peer)
    }

    /// Whether it asked a question that only a client could answer, before it had one.
    pub fn has_missed_its_client(&self) -> bool {
        self.state().clients.had_question_for_nobody.load(Relaxed)
    }

    /// Starts it, if it is asleep.
    pub fn wake(&self) {
        self.state().wake();
    }

    /// Whether it has been told to stop.
    pub fn is_stopping(&self) -> bool {
        self.state().peer.stopping.is_cancelled()
    }

    /// Whether it has been used, and gives a list that the catalogue does not have.
    pub fn differs_from_catalogue(&self, kind: ListKind, listing: &Arc<Listing>, caller: &Caller) -> bool {
        let catalogued = || self.state().lists.catalogued(kind, Some(caller))?.listing;
        self.is_used()
            && catalogued().is_some_and(|known| {
                !Arc::ptr_eq(&known, listing) && known.definitions() != listing.definitions()
            })
    }

    /// [`Upstream::stop`] without waiting.
    pub fn begin_stop(&self) {
        self.state().peer.stopping.cancel();
    }

    /// Hears of each list that this process has changed in the catalogue.
    pub fn watch_catalogue(&self, sink: ChangeSink) -> Watch {
        self.state().lists.catalogue_changes.watch(Filter::lists(), sink)
    }

    /// Waits for it to start, and fails when the deadline has passed.
    pub async fn ready_by(&self, caller: &Caller, deadline: Deadline) -> Result<()> {
        let _lease = self.lease();
        self.state().ready_by(caller, deadline, false).await.map(drop)
    }

    /// Its description, or the catalogue's when the deadline has passed.
    pub async fn describe_by(&self, caller: &Caller, deadline: Deadline) -> Result<Description> {
        self.state().describe_by(caller, deadline).await
    }

    /// A list, or the one last known when the deadline has passed. A list that comes later is announced.
    pub async fn list_by(
        &self,
        kind: ListKind,
        request: Option<&Request>,
        caller: &Caller,
        deadline: Deadline,
    ) -> Result<Arc<Listing>> {
        self.state().list_by(kind, request, caller, deadline).await
    }

    /// Its tools, if they can be told without starting it or waiting for its start.
    pub async fn known_tools(&self) -> Option<Arc<Listing>> {
        let (upstream, kind) = (self.state(), ListKind::Tools);
        match upstream.state() {
            State::Asleep => upstream.list_asleep(kind, None)?.ok(),
            State::Ready(connection) if connection.description.capability(kind.capability()).is_none() => {
                Some(Arc::new(Listing::empty(kind)))
            }
            State::Ready(_) => match upstream.lists.unchanged(kind) {
                Some(listing) => Some(listing),
                None => upstream.list(kind, None, None).await.ok(),
            },
            _ => None,
        }
    }
}

/// Roots, for a server that asks for them outside any call.
impl PooledUpstream {
    /// Whether its handshake declares roots that a client is to give.
    pub fn has_client_roots(&self) -> bool {
        self.state().clients.declaration().is_some_and(|declaration| declaration.has_client_roots)
    }

    /// Whether the server asks for roots outside any call. The first time, this waits a moment to find out.
    pub async fn wants_roots(&self, caller: &Caller) -> Result<bool> {
        self.state().wants_roots(caller).await
    }

    /// Makes these the server's roots until the guard is dropped, and waits until it has applied them.
    pub async fn give_roots(&self, roots: Json, caller: &Caller) -> Result<RootsGuard> {
        self.state().give_roots(roots, caller).await
    }

    /// Whether [`PooledUpstream::wait_for_roots`] has nothing to wait for.
    pub fn has_settled_roots(&self) -> bool {
        self.state().clients.roots.told() == Told::Settled && matches!(self.state().state(), State::Ready(_))
    }

    /// If the server wants roots, waits until it has applied those of its options or of the legacy owner who calls.
    pub async fn wait_for_roots(&self, caller: &Caller) -> Result<()> {
        let state = self.state();
        let _waiting = WaitingCall::new(state, caller);
        if state.wants_roots(caller).await? { state.settle_roots(caller).await } else { Ok(()) }
    }

    /// The owner is about to say that its roots have changed, so its next call waits for the server to ask.
    pub fn expect_roots_request(&self) {
        let roots = &self.state().clients.roots;
        if matches!(roots.told(), Told::Answered(_) | Told::Settled) {
            roots.set_told(Told::MayAsk(Instant::now()));
        }
    }

    /// Whether the server has asked a client for its roots.
    pub fn has_asked_for_roots(&self) -> bool {
        self.state().clients.roots.state().involves_client
    }
}
