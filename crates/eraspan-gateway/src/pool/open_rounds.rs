//! The leases of calls that wait between a modern server's `input_required` result and the client's retry.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan::{Caller, Json, Request, method};
use eraspan_core::ClientId;
use eraspan_core::caller::known_client;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::lease::ProcessLease;

/// Past this many, a round is still passed on, but nothing waits for its retry.
const MAX_OPEN_ROUNDS: usize = 10_000;

/// A retry must come from the same principal and client, for the same item, with the same `requestState`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RoundKey {
    principal: String,
    client: Option<ClientId>,
    target_and_state: u64,
}

/// Calls that nothing tells apart have the same key, so each also has a serial number.
type Rounds = BTreeMap<(RoundKey, u64), (ProcessLease, AbortOnDropHandle<()>)>;

#[derive(Default)]
pub(crate) struct OpenRounds {
    /// A state can be large, so only its hash is kept.
    hasher: RandomState,
    last_serial: AtomicU64,
    rounds: Arc<Mutex<Rounds>>,
}

impl OpenRounds {
    fn round_key(&self, target: Option<Json>, state: Option<Json>, caller: &Caller) -> RoundKey {
        RoundKey {
            principal: caller.principal().unwrap_or_default().to_owned(),
            client: known_client(caller).map(|client| client.id()),
            target_and_state: self
                .hasher
                .hash_one([&target, &state].map(|json| json.as_ref().and_then(Json::as_str))),
        }
    }

    pub(super) fn keep(
        &self,
        mut lease: ProcessLease,
        state: Option<Json>,
        caller: &Caller,
        timeout: Duration,
    ) {
        let mut rounds = self.rounds.lock();
        if rounds.len() >= MAX_OPEN_ROUNDS {
            return;
        }
        let key =
            (self.round_key(lease.target.take(), state, caller), self.last_serial.fetch_add(1, Relaxed));
        let (all, expired) = (Arc::downgrade(&self.rounds), key.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(timeout).await;
            drop(all.upgrade().and_then(|rounds| rounds.lock().remove(&expired)));
        });
        rounds.insert(key, (lease, AbortOnDropHandle::new(expiry)));
    }

    /// The lease of the round that a request retries, if its process is still there.
    pub(super) fn take(&self, request: &Request, caller: &Caller) -> Option<ProcessLease> {
        let mut rounds = self.rounds.lock();
        if rounds.is_empty()
            || ["requestState", "inputResponses"].iter().all(|key| !request.params().contains(key))
        {
            return None;
        }
        let key = self.round_key(target_of(request), request.params().present("requestState"), caller);
        let (_, (lease, _)) = rounds.extract_if((key.clone(), 0)..=(key, u64::MAX), |_, _| true).next()?;
        (lease.process.strong_count() > 0).then_some(lease)
    }
}

pub(super) fn target_of(request: &Request) -> Option<Json> {
    request.params().get(method::target_key(request.method())?)
}
