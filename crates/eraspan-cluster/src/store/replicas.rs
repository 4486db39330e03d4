//! [`Backplane`] on Redis: sessions and named clients are records, and messages go over one channel for each replica and one for all.

use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use eraspan_context::store::{Store, Write};
use eraspan_core::{BoxFuture, Result};
use eraspan_edge::ReplicaId;
use parking_lot::{Mutex, RwLock};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, PushInfo, PushKind, RedisResult, Value};

use super::address::Connected;
use super::link::{Link, RECONNECT_INTERVAL, check_size};
use super::{RedisStore, StoreAddress, StoreConfig};
use crate::Backplane;

pub(super) const SESSIONS: &str = "sessions.1";
const CLIENTS: &str = "clients.1";
const EVERYONE: &str = "all";
/// For this long after the store came back, a replica that does not listen may only be slower than we were.
const RECONNECT_GRACE: Duration = Duration::from_secs(3);
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

type Sink = Box<dyn Fn(Bytes) + Send + Sync>;

/// Where this replica's messages arrive, over whichever connection is the current one.
pub(super) struct Mailbox {
    replica: ReplicaId,
    /// Channels belong to no database, so their names hold its number.
    channels: String,
    sink: RwLock<Option<Sink>>,
    subscriber: Mutex<Option<MultiplexedConnection>>,
}

impl Mailbox {
    pub fn new(StoreConfig { address, prefix, .. }: &StoreConfig) -> Mailbox {
        // Its keys come from the system's randomness, so replicas that start together still differ.
        let replica = ReplicaId::new(RandomState::new().hash_one(()) as u32).unwrap_or(ReplicaId::MIN);
        let channels = format!("{prefix}:v1:{}", address.database);
        Mailbox { replica, channels, sink: RwLock::default(), subscriber: Mutex::default() }
    }

    fn channel(&self, to: Option<ReplicaId>) -> String {
        format!("{}:{}", self.channels, to.map_or(EVERYONE.into(), |replica| format!("{replica:08x}")))
    }

    pub async fn subscribe(self: &Arc<Self>, address: &StoreAddress) -> RedisResult<Connected> {
        let mailbox = self.clone();
        let config = AsyncConnectionConfig::new().set_push_sender(move |push| {
            mailbox.deliver(push);
            Ok::<(), Infallible>(())
        });
        let (mut connection, driver) = address.connect(config).await?;
        for to in [None, Some(self.replica)] {
            connection.subscribe(self.channel(to)).await?;
        }
        *self.subscriber.lock() = Some(connection.clone());
        Ok((connection, driver))
    }

    fn deliver(&self, PushInfo { kind, mut data }: PushInfo) {
        if let (PushKind::Message, Some(Value::BulkString(message)), Some(sink)) =
            (kind, data.pop(), &*self.sink.read())
        {
            sink(message.into());
        }
    }
}

pub(super) struct RedisBackplane {
    pub link: Arc<Link>,
    pub sessions: RedisStore,
    pub clients: RedisStore,
    pub mailbox: Arc<Mailbox>,
}

impl RedisBackplane {
    /// Tells whether anyone got it.
    async fn publish(&self, to: Option<ReplicaId>, message: &[u8]) -> Result<bool> {
        check_size(message.len())?;
        let publish = |mut connection| async move {
            let channel = self.mailbox.channel(to);
            redis::cmd("PUBLISH").arg(channel).arg(message).query_async::<u64>(&mut connection).await
        };
        Ok(self.link.run(publish).await? > 0)
    }
}

impl Backplane for RedisBackplane {
    fn replica(&self) -> ReplicaId {
        self.mailbox.replica
    }

    fn check(&self) -> Result<()> {
        self.link.check()
    }

    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        self.sessions.get(SESSIONS, key)
    }

    fn replace<'a>(
        &'a self,
        key: &'a str,
        expected: Option<&'a str>,
        record: Option<&'a str>,
        ttl: Duration,
    ) -> BoxFuture<'a, Result<bool>> {
        self.sessions.commit(vec![Write::new(SESSIONS, key, expected, record).expiring(ttl)])
    }

    fn read_client<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        self.clients.get(CLIENTS, key)
    }

    fn replace_client<'a>(
        &'a self,
        expected: &'a [(String, Option<String>)],
        record: Option<&'a str>,
        ttl: Duration,
    ) -> BoxFuture<'a, Result<bool>> {
        let writes = expected.iter().map(|(key, text)| Write::new(CLIENTS, key, text.as_deref(), record));
        self.clients.commit(writes.map(|write| write.expiring(ttl)).collect())
    }

    fn send(&self, to: ReplicaId, message: Bytes) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move {
            // Only a message that nobody got is sent again.
            while !self.publish(Some(to), &message).await? {
                if self.link.recovered_at().is_none_or(|time| time.elapsed() > RECONNECT_GRACE) {
                    return self.link.check().map(|()| false);
                }
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
            Ok(true)
        })
    }

    fn broadcast(&self, message: Bytes) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            // Nobody can tell who missed it, so it waits for the replicas that are slower to reconnect.
            if let Some(recovered_at) = self.link.recovered_at() {
                tokio::time::sleep_until(recovered_at + 2 * RECONNECT_INTERVAL).await;
            }
            self.publish(None, &message).await.map(drop)
        })
    }

    fn listen(&self, sink: Sink) {
        *self.mailbox.sink.write() = Some(sink);
    }

    fn leave(&self) -> BoxFuture<'_, ()> {
        let subscriber = self.mailbox.subscriber.lock().take();
        Box::pin(async move {
            if let Some(mut subscriber) = subscriber {
                _ = subscriber.unsubscribe(self.mailbox.channel(Some(self.replica()))).await;
            }
        })
    }
}
