//! Resource subscriptions: counted over all clients, held once at the server, and restored on a new connection.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use eraspan_core::Result;
use eraspan_core::wait::Backoff;
use eraspan_proto::{Change, RpcError, code};
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Instant;

use super::{State, UpstreamState};
use crate::channel::{Channel, Connection, Refusals, Subscriber, refuse_all};

/// The most resources subscribed to at one server.
const MAX_RESOURCES: usize = 100_000;

type Demand = (Vec<String>, oneshot::Sender<Result<Refusals>>);

pub struct Subscriptions {
    wanted: Arc<Wanted>,
    demands: mpsc::Sender<Demand>,
}

#[derive(Default)]
pub struct Wanted {
    counts: Mutex<HashMap<String, usize>>,
    /// Notified when a count reaches zero, and when there is a new connection.
    pub review: Notify,
}

impl Wanted {
    fn contains(&self, uri: &str) -> bool {
        self.counts.lock().contains_key(uri)
    }

    pub fn is_empty(&self) -> bool {
        self.counts.lock().is_empty()
    }
}

/// One watcher's share in a subscription.
pub struct Share {
    wanted: Arc<Wanted>,
    uri: String,
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut counts = self.wanted.counts.lock();
        let Some(count) = counts.get_mut(&self.uri) else { return };
        *count -= 1;
        if *count == 0 {
            counts.remove(&self.uri);
            self.wanted.review.notify_one();
        }
    }
}

impl Subscriptions {
    pub fn start(upstream: &Arc<UpstreamState>, wanted: Arc<Wanted>) -> Subscriptions {
        let (demands, queue) = mpsc::channel(64);
        let task = SubscriptionTask {
            upstream: upstream.clone(),
            wanted: wanted.clone(),
            current: None,
            unrestored: HashSet::new(),
            retry_at: Instant::now(),
            backoff: Backoff::default(),
        };
        upstream.peer.tasks.spawn(upstream.peer.stopping.clone().run_until_cancelled_owned(task.run(queue)));
        Subscriptions { wanted, demands }
    }

    pub fn is_empty(&self) -> bool {
        self.wanted.is_empty()
    }

    /// Returns once each URI is subscribed to or refused, in the order of `uris`.
    pub async fn acquire(&self, upstream: &UpstreamState, uris: Vec<String>) -> Result<Vec<Result<Share>>> {
        let shares: Vec<Share> = {
            let mut counts = self.wanted.counts.lock();
            if counts.len() + uris.len() > MAX_RESOURCES {
                return Err(RpcError::invalid_params(format!(
                    "at most {MAX_RESOURCES} resources of one server can be subscribed to"
                ))
                .into());
            }
            uris.iter().for_each(|uri| *counts.entry(uri.clone()).or_default() += 1);
            uris.iter().map(|uri| Share { wanted: self.wanted.clone(), uri: uri.clone() }).collect()
        };
        let (done, outcome) = oneshot::channel();
        self.demands.send((uris, done)).await.map_err(|_| upstream.peer.stopped())?;
        let mut refusals = outcome.await.map_err(|_| upstream.peer.stopped())??;
        Ok(shares.into_iter().map(|share| refusals.remove(&share.uri).map_or(Ok(share), Err)).collect())
    }
}

/// The one task that talks to the server about subscriptions, so that a client who hangs up breaks nothing off.
struct SubscriptionTask {
    upstream: Arc<UpstreamState>,
    wanted: Arc<Wanted>,
    /// The latest channel, and the subscriptions on it.
    current: Option<(Arc<Channel>, Box<dyn Subscriber>)>,
    /// What clients were promised and could not be restored. Only the clock tries it again, since a new
    /// channel may come of the very attempt.
    unrestored: HashSet<String>,
    retry_at: Instant,
    backoff: Backoff,
}

impl SubscriptionTask {
    async fn run(mut self, mut demands: mpsc::Receiver<Demand>) {
        loop {
            let channel = self.current.as_ref().map(|(channel, _)| channel.clone());
            let updates_missed =
                OptionFuture::from(channel.as_ref().map(|channel| channel.updates_missed.notified()));
            tokio::select! {
                Some(()) = updates_missed => self.announce_subscribed(),
                demand = demands.recv() => {
                    let Some((uris, done)) = demand else { return };
                    _ = done.send(self.meet(&uris).await);
                }
                () = tokio::time::sleep_until(self.retry_at), if !self.unrestored.is_empty() => self.retry().await,
                () = self.wanted.review.notified() => {
                    if let State::Ready(connection) = self.upstream.state() {
                        self.move_to(&connection).await;
                        if let Some((_, subscriber)) = &mut self.current {
                            subscriber.release(&|uri| self.wanted.contains(uri)).await;
                        }
                    }
                }
            }
        }
    }

    fn announce_subscribed(&self) {
        let Some((_, subscriber)) = &self.current else { return };
        for uri in subscriber.subscribed() {
            self.upstream.lists.hub.announce_exactly(Change::Resource(uri.clone()));
        }
    }

    async fn meet(&mut self, uris: &[String]) -> Result<Refusals> {
        let mut connection = self.upstream.ready(None).await?;
        self.move_to(&connection).await;
        let mut refusals = self.subscribe(&connection, uris).await;
        if !refusals.is_empty() && connection.channel.retired.is_cancelled() {
            connection = self.upstream.ready(None).await?;
            self.move_to(&connection).await;
            refusals = self.subscribe(&connection, uris).await;
        }
        Ok(refusals)
    }

    /// Restores the subscriptions, if this is a new connection.
    async fn move_to(&mut self, connection: &Connection) {
        let channel = Arc::clone(&connection.channel);
        if self.current.as_ref().is_some_and(|(current, _)| Arc::ptr_eq(current, &channel)) {
            return;
        }
        let earlier = self.current.replace((channel.clone(), channel.adapter().subscriber(channel.clone())));
        let lost = earlier.map(|(_, subscriber)| subscriber.subscribed().clone()).unwrap_or_default();
        let lost: Vec<String> = lost.into_iter().filter(|uri| self.wanted.contains(uri)).collect();
        let refusals = self.subscribe(connection, &lost).await;
        if let Some(why) = refusals.values().next() {
            self.upstream.peer.warn(format!(
                "{} subscriptions could not be restored, and we keep trying ({why})",
                refusals.len()
            ));
            self.backoff = Backoff::default();
            self.retry_at = Instant::now() + self.backoff.next();
        }
        self.unrestored.extend(refusals.into_keys());
        // They may have changed while nobody was subscribed.
        lost.into_iter().for_each(|uri| self.upstream.lists.hub.announce(Change::Resource(uri)));
    }

    async fn retry(&mut self) {
        if let State::Ready(connection) = self.upstream.state() {
            self.move_to(&connection).await;
            let uris: Vec<String> = std::mem::take(&mut self.unrestored)
                .into_iter()
                .filter(|uri| self.wanted.contains(uri))
                .collect();
            self.unrestored = self.subscribe(&connection, &uris).await.into_keys().collect();
            let restored = uris.into_iter().filter(|uri| !self.unrestored.contains(uri));
            restored.for_each(|uri| self.upstream.lists.hub.announce(Change::Resource(uri)));
        }
        self.retry_at = Instant::now() + self.backoff.next();
    }

    async fn subscribe(&mut self, connection: &Connection, uris: &[String]) -> Refusals {
        let Some((_, subscriber)) = &mut self.current else { return Refusals::new() };
        let is_wanted = |uri: &str| self.wanted.contains(uri);
        let new: Vec<String> = uris
            .iter()
            .filter(|uri| !subscriber.subscribed().contains(*uri) && is_wanted(uri))
            .cloned()
            .collect();
        match new.first() {
            None => Refusals::new(),
            Some(uri) if !connection.description.announces(&Change::Resource(uri.clone())) => {
                let why =
                    format!("server \"{}\" does not announce changes to resources", self.upstream.peer.name);
                refuse_all(&new, &RpcError::new(code::METHOD_NOT_FOUND, why).into())
            }
            Some(_) => subscriber.subscribe(&new, &is_wanted).await,
        }
    }
}
