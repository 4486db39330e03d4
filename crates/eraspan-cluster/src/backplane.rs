//! The `Backplane` trait: a shared store for sessions and named clients, and messages between replicas.

use std::time::Duration;

use bytes::Bytes;
use eraspan_core::{BoxFuture, Result};
use eraspan_edge::ReplicaId;

/// Keeps and carries what the edge has sealed, and understands none of it.
///
/// While the store is down each method fails at once, with [`Error::store_down`](eraspan_core::Error::store_down).
pub trait Backplane: Send + Sync + 'static {
    /// This process.
    fn replica(&self) -> ReplicaId;

    /// Fails if the store is known to be down. It does no I/O.
    fn check(&self) -> Result<()>;

    /// A session's record.
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>>;

    /// Sets a session's record for `ttl`, or removes it, if it still holds `expected`.
    fn replace<'a>(
        &'a self,
        key: &'a str,
        expected: Option<&'a str>,
        record: Option<&'a str>,
        ttl: Duration,
    ) -> BoxFuture<'a, Result<bool>>;

    /// A named client's record.
    fn read_client<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>>;

    /// Sets a named client's record for `ttl` under several keys, or removes it, if each still holds what is `expected`.
    fn replace_client<'a>(
        &'a self,
        expected: &'a [(String, Option<String>)],
        record: Option<&'a str>,
        ttl: Duration,
    ) -> BoxFuture<'a, Result<bool>>;

    /// Sends a message at most once, and gives `false` if that replica is gone.
    ///
    /// Messages to one replica arrive in the order in which their sending ended.
    fn send(&self, to: ReplicaId, message: Bytes) -> BoxFuture<'_, Result<bool>>;

    /// Sends a message at most once to every replica, this one included.
    fn broadcast(&self, message: Bytes) -> BoxFuture<'_, Result<()>>;

    /// Gives each message for this replica to `sink` from now on, one at a time. The sink never waits.
    fn listen(&self, sink: Box<dyn Fn(Bytes) + Send + Sync>);

    /// Stops listening, so that to the others this replica is gone while its process still winds down.
    fn leave(&self) -> BoxFuture<'_, ()>;
}
