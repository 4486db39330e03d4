//! One process or upstream session of a pool, and how the pool starts it.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use eraspan::{Announcement, Caller, ChangeSink, Watch};
use eraspan_core::KnownClient;
use eraspan_core::caller::{known_client, profile};
use eraspan_upstream::{Declaration, PooledUpstream, Setup};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Pool;
use super::owner::Owner;
use super::watchers::Source;
use crate::access::Membership;
use crate::config::Isolation;
use crate::telemetry::Reporter;

pub(crate) struct Process {
    upstream: PooledUpstream,
    pub(super) reporter: Reporter,
    /// It is unset for a spare, and never changes once it is set.
    owner: OnceLock<Owner>,
    first_caller: OnceLock<FirstCaller>,
    /// The key of the project whose roots it has, where its owner may have several.
    pub(super) project: OnceLock<String>,
    pub(super) has_projects: AtomicBool,
    pub(super) began_as_spare: bool,
    /// Whether it is a spare that was started ahead of any client, with a guess at the capabilities.
    pub(super) is_guess: AtomicBool,
    /// Whether a call has waited for it.
    pub(super) has_had_call: AtomicBool,
    last_used: Mutex<Instant>,
    _watches: [Watch; 2],
}

/// The caller that made a process its own.
struct FirstCaller {
    /// It is set if the process is that client's alone.
    client: Option<Arc<KnownClient>>,
    principal: Option<Arc<str>>,
    membership: Option<Membership>,
}

impl Deref for Process {
    type Target = PooledUpstream;

    fn deref(&self) -> &PooledUpstream {
        &self.upstream
    }
}

impl Process {
    pub(super) fn owner(&self) -> Option<&Owner> {
        self.owner.get()
    }

    pub(super) fn client(&self) -> Option<&Arc<KnownClient>> {
        self.first_caller.get()?.client.as_ref()
    }

    pub(super) fn principal(&self) -> Option<&Arc<str>> {
        self.first_caller.get()?.principal.as_ref()
    }

    /// Whether the config no longer lets its owner use this server.
    pub(super) fn is_revoked(&self) -> bool {
        let membership = self.first_caller.get().and_then(|first_caller| first_caller.membership.as_ref());
        membership.is_some_and(|membership| !membership.may_use(self.reporter.server()))
    }

    pub(super) fn assign(&self, owner: Owner, caller: &Caller) {
        let client = known_client(caller).filter(|_| matches!(owner, Owner::Client(_))).cloned();
        if let Some(client) = &client {
            client.note_own_process();
            self.give_to(caller);
        }
        self.reporter.give_to(caller);
        let principal = profile(caller).principal.clone();
        _ = self.first_caller.set(FirstCaller { client, principal, membership: Membership::of(caller) });
        _ = self.owner.set(owner);
    }

    pub(super) fn touch(&self) {
        *self.last_used.lock() = Instant::now();
    }

    /// For how long nobody has needed it, unless somebody does now.
    ///
    /// A client's subscriptions do not count, because a session that was abandoned still has them.
    pub(super) fn idle_time(&self) -> Option<Duration> {
        if self.has_leases() {
            return None;
        }
        match self.client() {
            Some(client) => client.idle_time(),
            None => (!self.has_subscriptions()).then(|| self.last_used.lock().elapsed()),
        }
    }
}

impl Pool {
    /// A process with no owner is a spare. One with no declaration waits for its first caller.
    pub(super) fn start_process(
        &self,
        declaration: Option<Declaration>,
        starts_asleep: bool,
        owner: Option<Owner>,
    ) -> Arc<Process> {
        let (reporter, mut options) = (self.reporter.unowned(), self.options.clone());
        options.observer = Some((self.observer)(&reporter));
        Arc::new_cyclic(|process: &Weak<Process>| {
            let (set, asker) = (self.set.clone(), process.clone());
            let make_room = move || asker.upgrade().is_some_and(|asker| set.make_room_for(&asker));
            let (pool, failed) = (self.me.clone(), process.clone());
            let stop_rivals = move || {
                let spares =
                    pool.upgrade().zip(failed.upgrade()).map(|(pool, failed)| pool.take_rivals_of(&failed));
                Box::pin(async move {
                    !join_all(spares.iter().flatten().map(|spare| spare.stop())).await.is_empty()
                }) as _
            };
            let setup = Setup {
                catalogue: Some(self.catalogue.clone()),
                declaration,
                starts_asleep,
                has_other_clients: self.isolation != Isolation::Shared,
                make_room: Some(Box::new(make_room)),
                stop_rivals: Some(Box::new(stop_rivals)),
            };
            let upstream = PooledUpstream::start(reporter.server(), options, setup);
            let watches = [
                upstream.watch_lists(self.sink(process, Source::Server)),
                upstream.watch_catalogue(self.sink(process, Source::Catalogue)),
            ];
            Process {
                upstream,
                reporter,
                project: OnceLock::new(),
                has_projects: false.into(),
                began_as_spare: owner.is_none(),
                owner: owner.map(OnceLock::from).unwrap_or_default(),
                first_caller: OnceLock::new(),
                is_guess: false.into(),
                has_had_call: false.into(),
                last_used: Mutex::new(Instant::now()),
                _watches: watches,
            }
        })
    }

    fn sink(&self, process: &Weak<Process>, source: Source) -> ChangeSink {
        let (pool, process) = (self.me.clone(), process.clone());
        Arc::new(move |announcement: &Announcement| {
            if let Some((pool, process)) = pool.upgrade().zip(process.upgrade()) {
                pool.announce(&process, source, announcement);
            }
        })
    }
}
