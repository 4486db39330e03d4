//! Cancels a request whose future was dropped.

use std::sync::Arc;

use eraspan_core::wait;
use eraspan_proto::message;
use tokio::time::Instant;

use super::Channel;

/// Takes a request out of the tables when its exchange ends, however it ends.
pub(super) struct Registered<'a> {
    pub channel: &'a Arc<Channel>,
    pub id: u64,
    /// Whether the server may still be working on it.
    pub cancel: bool,
}

impl Drop for Registered<'_> {
    fn drop(&mut self) {
        let Registered { channel, id, cancel } = *self;
        let mut pending = channel.pending.lock();
        let Some(entry) = pending.by_id.remove(&id) else { return };
        if entry.task.is_some() {
            pending.tasks.forget(id);
        }
        if cancel {
            // A server may ignore a cancellation, and need not answer the call if it heeds one.
            pending.attribution.cancel(id, wait::after(Instant::now(), channel.peer.options.call_timeout));
        } else {
            pending.attribution.end(id);
        }
        drop(pending);
        channel.completed.notify_waiters();
        // On modern HTTP, closing the stream was the cancellation.
        if cancel && channel.adapter().is_multiplexed(&channel.wire) {
            channel.send_in_background(message::encode_cancellation(id, "the request is no longer wanted"));
        }
    }
}
