//! Change tokens, which make a resource subscribable.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use eraspan_core::text::Throttle;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::handler::catch_panic;
use super::{BoxError, HandlerResult};
use crate::{BoxFuture, Caller, Change, ChangeHub, ChangeSink, Error, ErrorKind, Filter, Result, Watch};

/// A burst is over when nothing has changed for this long.
pub(super) const QUIET: Duration = Duration::from_millis(50);
/// A resource that never rests is announced after this many looks.
const LONGEST_BURST: usize = 20;

type Probe = Box<dyn Fn(String, Caller) -> BoxFuture<'static, HandlerResult<u64>> + Send + Sync>;

/// Tells when a resource has changed. Only a resource that has one can be subscribed to.
///
/// Each subscriber's baseline is taken when it subscribes. A burst of changes is one update, sent once
/// 50 ms have passed without another, and at least every second. Clones are the same token.
#[derive(Clone, Default)]
pub struct ChangeToken {
    hub: ChangeHub,
    polled: Option<Arc<(Duration, Probe)>>,
}

impl ChangeToken {
    /// A token that changes when you say so.
    pub fn new() -> ChangeToken {
        ChangeToken::default()
    }

    /// A token for what changes elsewhere: a value, such as a file's time or a table's revision, that
    /// differs whenever the resource does.
    ///
    /// `read` gets the URI and the subscriber. It runs for each subscriber at this interval, and on
    /// [`ChangeToken::changed`].
    pub fn polled<Fut, T, E>(
        interval: Duration,
        read: impl Fn(String, Caller) -> Fut + Send + Sync + 'static,
    ) -> ChangeToken
    where
        Fut: Future<Output = Result<T, E>> + Send + 'static,
        T: Hash,
        E: Into<BoxError>,
    {
        let hasher = RandomState::new();
        let probe: Probe = Box::new(move |uri, caller| {
            let (value, hasher) = (read(uri, caller), hasher.clone());
            Box::pin(async move { Ok(hasher.hash_one(value.await.map_err(Into::into)?)) })
        });
        ChangeToken { hub: ChangeHub::default(), polled: Some(Arc::new((interval.max(QUIET), probe))) }
    }

    /// Every resource with this token has changed. A polled token is read now, and its value decides.
    pub fn changed(&self) {
        self.hub.announce(Change::Resources);
    }

    /// One resource with this token has changed, such as one of a template's.
    pub fn changed_at(&self, uri: &str) {
        self.hub.announce_exactly(Change::Resource(uri.to_owned()));
    }

    pub(super) async fn subscribe(&self, uri: &str, sink: ChangeSink, caller: &Caller) -> Result<Watch> {
        let subscriber = Arc::new(Subscriber {
            token: self.clone(),
            uri: uri.to_owned(),
            caller: caller.clone(),
            signals: AtomicU64::new(0),
            signalled: Notify::new(),
        });
        let signalled = subscriber.clone();
        let mut watch = self.hub.watch(
            Filter::from_iter([Change::Resources, Change::Resource(uri.to_owned())]),
            Arc::new(move |_| {
                signalled.signals.fetch_add(1, Ordering::Relaxed);
                signalled.signalled.notify_one();
            }),
        );
        let baseline = subscriber.read().await?;
        watch.hold(AbortOnDropHandle::new(tokio::spawn(subscriber.follow(baseline, sink))));
        Ok(watch)
    }
}

impl std::fmt::Debug for ChangeToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ChangeToken").finish_non_exhaustive()
    }
}

struct Subscriber {
    token: ChangeToken,
    uri: String,
    caller: Caller,
    signals: AtomicU64,
    signalled: Notify,
}

impl Subscriber {
    async fn read(&self) -> Result<u64> {
        let Some((_, probe)) = self.token.polled.as_deref() else {
            return Ok(self.signals.load(Ordering::Relaxed));
        };
        catch_panic(async { probe(self.uri.clone(), self.caller.clone()).await }).await.map_err(|error| {
            match error.downcast_ref::<Error>() {
                Some(outage) if outage.is_store_down() => outage.clone(),
                _ => Error::new(
                    ErrorKind::Internal,
                    format!("the change token of {:.200} cannot be read: {error}", self.uri),
                ),
            }
        })
    }

    async fn follow(self: Arc<Subscriber>, mut baseline: u64, sink: ChangeSink) {
        let complaints = Throttle::default();
        loop {
            match self.token.polled.as_deref() {
                Some((interval, _)) => _ = tokio::time::timeout(*interval, self.signalled.notified()).await,
                None => self.signalled.notified().await,
            }
            match self.read().await {
                Ok(value) if value == baseline => {}
                Ok(value) => {
                    baseline = self.settle(value).await;
                    sink(&Change::Resource(self.uri.clone()).into());
                }
                Err(error) => complaints.admit().into_iter().for_each(|_| tracing::warn!("{error}")),
            }
        }
    }

    /// The value at the end of a burst.
    async fn settle(&self, mut value: u64) -> u64 {
        for _ in 0..LONGEST_BURST {
            tokio::time::sleep(QUIET).await;
            match self.read().await {
                Ok(next) if next != value => value = next,
                _ => break,
            }
        }
        value
    }
}
