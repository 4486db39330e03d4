//! The cancelled calls that a server may still be working on. Does no I/O and reads no clock.

use std::collections::VecDeque;

use eraspan_core::ClientId;
use tokio::time::Instant;

/// Beyond this many, the oldest are merged, and a reply no longer ends one of those.
const MAX_CALLS: usize = 1_024;

/// The clients of some calls, as far as it matters whether there is only one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientSet {
    Empty,
    One(ClientId),
    Several,
}

impl ClientSet {
    pub fn union(self, other: ClientSet) -> ClientSet {
        match (self, other) {
            (ClientSet::Empty, set) | (set, ClientSet::Empty) => set,
            _ if self == other => self,
            _ => ClientSet::Several,
        }
    }

    /// The union with all of `others`, which are read only as far as they can change it.
    pub fn union_all(mut self, others: impl Iterator<Item = ClientSet>) -> ClientSet {
        for other in others {
            self = self.union(other);
            if self == ClientSet::Several {
                break;
            }
        }
        self
    }
}

struct CancelledCall {
    /// There is none once it stands for several calls.
    id: Option<u64>,
    clients: ClientSet,
    expires: Instant,
}

/// The oldest is first.
#[derive(Default)]
pub struct CancelledCalls(VecDeque<CancelledCall>);

impl CancelledCalls {
    pub fn add(&mut self, id: u64, client: ClientId, expires: Instant) {
        if self.0.len() >= MAX_CALLS
            && let Some(oldest) = self.0.pop_front()
            && let Some(next) = self.0.front_mut()
        {
            next.id = None;
            next.clients = next.clients.union(oldest.clients);
        }
        self.0.push_back(CancelledCall { id: Some(id), clients: ClientSet::One(client), expires });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn remove(&mut self, id: u64) {
        self.0.retain(|call| call.id != Some(id));
    }

    /// The clients of those that have not expired.
    pub fn clients(&mut self, now: Instant) -> ClientSet {
        while self.0.front().is_some_and(|call| call.expires <= now) {
            self.0.pop_front();
        }
        ClientSet::Empty.union_all(self.0.iter().map(|call| call.clients))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_call_beyond_the_limit_still_counts_until_it_expires() {
        let (mut calls, now) = (CancelledCalls::default(), Instant::now());
        let expires = now + Duration::from_secs(1);
        calls.add(0, ClientId(1), expires);
        for id in 1..5_000 {
            calls.add(id, ClientId(2), expires);
        }
        assert_eq!(calls.0.len(), MAX_CALLS);
        for id in 1..5_000 {
            calls.remove(id);
        }
        assert_eq!(calls.clients(now), ClientSet::Several);
        assert_eq!(calls.clients(expires), ClientSet::Empty);
    }
}
