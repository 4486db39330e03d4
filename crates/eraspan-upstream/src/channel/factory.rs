//! Opens a channel over each transport.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use eraspan_core::outbox::Outbox;
use eraspan_core::{ErrorKind, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::{Adapter, Channel, Clients, Liveness, MAX_QUEUED_SENDS};
use crate::Command;
use crate::lists::Lists;
use crate::options::Streams;
use crate::peer::Peer;
use crate::transport::child::{self, Stderr};
use crate::transport::http::HttpClient;
use crate::transport::http::sse::SseEndpoint;
use crate::transport::http::streamable::Streamable;
use crate::transport::pipe::Pipe;
use crate::transport::{Fault, Wire};

const DELETE_TIMEOUT: Duration = Duration::from_secs(2);

/// A channel that is closed when this is dropped, which stops its child or ends its session.
pub struct OwnedChannel(pub Arc<Channel>);

impl Deref for OwnedChannel {
    type Target = Arc<Channel>;

    fn deref(&self) -> &Arc<Channel> {
        &self.0
    }
}

impl Drop for OwnedChannel {
    fn drop(&mut self) {
        self.0.close(self.0.peer.stopped());
    }
}

/// What all channels to one server have in common.
pub struct ChannelFactory {
    pub peer: Arc<Peer>,
    pub lists: Arc<Lists>,
    pub clients: Arc<Clients>,
    /// Makes the adapter that a channel has until its era is known.
    pub opening_adapter: fn() -> Box<dyn Adapter>,
}

impl ChannelFactory {
    fn open(&self, wire: Wire) -> OwnedChannel {
        let closed = self.peer.stopping.child_token();
        OwnedChannel(Arc::new(Channel {
            peer: self.peer.clone(),
            wire,
            lists: self.lists.clone(),
            clients: self.clients.clone(),
            opening_adapter: (self.opening_adapter)(),
            chosen_adapter: OnceLock::new(),
            pending: Mutex::default(),
            liveness: Liveness::default(),
            completed: Notify::new(),
            turns: tokio::sync::Mutex::default(),
            queued_sends: Arc::new(Semaphore::new(MAX_QUEUED_SENDS)),
            followed: Mutex::default(),
            changes_settled: closed.child_token(),
            updates_missed: Notify::new(),
            retired: closed.child_token(),
            closed,
            tools_are_overdue: AtomicBool::new(false),
        }))
    }

    fn open_pipe(&self) -> (OwnedChannel, Pipe<Arc<Channel>>) {
        let outbox = Arc::new(Outbox::default());
        let channel = self.open(Wire::Pipe(outbox.clone()));
        let (sink, closed) = (Arc::clone(&channel), channel.closed.clone());
        (
            channel,
            Pipe {
                peer: self.peer.clone(),
                outbox,
                sink,
                closed,
                has_spoken: Arc::default(),
                parsing: Arc::default(),
            },
        )
    }

    pub async fn child(&self, command: &Command) -> Result<(OwnedChannel, Stderr)> {
        let (channel, pipe) = self.open_pipe();
        Ok((channel, child::spawn(pipe, command).await?))
    }

    pub fn streams(&self, streams: Streams) -> OwnedChannel {
        let (channel, pipe) = self.open_pipe();
        self.peer.tasks.spawn(pipe.run(streams));
        channel
    }

    pub async fn sse(&self, client: &Arc<HttpClient>) -> Result<OwnedChannel, Fault> {
        let (endpoint, events) = SseEndpoint::open(client).await?;
        let owned = self.open(Wire::Sse(endpoint));
        let channel = Arc::clone(&owned);
        self.peer.tasks.spawn(async move {
            channel.close(
                match channel.closed.run_until_cancelled(events.read_into(&channel.peer, &channel)).await {
                    Some(why) => channel.peer.error(ErrorKind::Unreachable, why),
                    None => channel.peer.stopped(),
                },
            );
        });
        Ok(owned)
    }

    pub fn streamable(&self, client: &Arc<HttpClient>) -> OwnedChannel {
        let owned = self.open(Wire::Http(Streamable::new(client.clone())));
        let channel = Arc::clone(&owned);
        self.peer.tasks.spawn(async move {
            channel.closed.cancelled().await;
            channel.close(channel.peer.stopped());
            if let Wire::Http(http) = &channel.wire
                && http.has_session()
            {
                // A cancellation that came after the session's end would be refused.
                _ = tokio::time::timeout(DELETE_TIMEOUT / 4, channel.sends_done()).await;
                _ = tokio::time::timeout(DELETE_TIMEOUT, http.end_session()).await;
            }
        });
        owned
    }
}
