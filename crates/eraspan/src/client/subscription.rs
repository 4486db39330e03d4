//! A server's changes as a stream.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::Stream;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::Client;
use crate::{Announcement, Change, Error, Filter, Result, RpcError, Watch};

/// Only a server that announces resources below those subscribed to can get this far ahead.
const MAX_WAITING: usize = 100_000;

/// The changes that were subscribed to, as a [`Stream`]. Dropping it unsubscribes.
///
/// It goes on across a reconnect, after which its resources count as changed, and ends when the client is
/// closed. A change that is still waiting to be read is not queued twice.
pub struct Subscription {
    queue: Arc<Queue>,
    watch: Watch,
    closed: Pin<Box<WaitForCancellationFutureOwned>>,
    /// Keeps the connection open.
    _client: Client,
}

#[derive(Default)]
struct Queue {
    waiting: Mutex<(VecDeque<Change>, HashSet<Change>)>,
    reader: AtomicWaker,
}

impl Queue {
    fn push(&self, change: &Change, filter: &Filter) {
        let (order, known) = &mut *self.waiting.lock();
        if order.len() >= MAX_WAITING + filter.iter().size_hint().0 {
            // "Everything changed" loses nothing.
            (*order, *known) = (filter.iter().cloned().collect(), filter.iter().cloned().collect());
        } else if known.insert(change.clone()) {
            order.push_back(change.clone());
        }
        self.reader.wake();
    }

    fn pop(&self) -> Option<Change> {
        let (order, known) = &mut *self.waiting.lock();
        order.pop_front().inspect(|change| _ = known.remove(change))
    }
}

impl Subscription {
    pub(super) async fn open(client: &Client, filter: Filter) -> Result<Subscription> {
        let queue = Arc::new(Queue::default());
        let (target, wanted) = (queue.clone(), filter.clone());
        let sink = Arc::new(move |announcement: &Announcement| target.push(announcement.change(), &wanted));
        let watch = client.service.watch(filter, sink, &client.caller).await?;
        if watch.honoured().is_empty() {
            let unexplained =
                || RpcError::invalid_params("the server announces none of these changes").into();
            return Err(watch.refusal().cloned().unwrap_or_else(unexplained));
        }
        Ok(Subscription {
            queue,
            watch,
            closed: Box::pin(client.closed.clone().cancelled_owned()),
            _client: client.clone(),
        })
    }

    /// The changes that the server will announce, which may be fewer than were asked for.
    pub fn honoured(&self) -> &Filter {
        self.watch.honoured()
    }

    /// Why the others are not, if the server gave a reason.
    pub fn refusal(&self) -> Option<&Error> {
        self.watch.refusal()
    }

    /// Waits for the next change.
    pub async fn next(&mut self) -> Option<Change> {
        futures_util::StreamExt::next(self).await
    }
}

impl Stream for Subscription {
    type Item = Change;

    fn poll_next(mut self: Pin<&mut Subscription>, context: &mut Context<'_>) -> Poll<Option<Change>> {
        self.queue.reader.register(context.waker());
        match self.queue.pop() {
            Some(change) => Poll::Ready(Some(change)),
            None => self.closed.as_mut().poll(context).map(|()| None),
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("honoured", self.honoured()).finish_non_exhaustive()
    }
}
