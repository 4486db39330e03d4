//! Reads server-sent events from a response's body.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use eraspan_core::budget::{BUDGET, Source};
use eraspan_core::io::frame_charge::FrameCharge;
use eraspan_core::time_slice::TimeSlice;
use eraspan_proto::framing::{Event, EventDecoder};
use http_body_util::BodyExt;

use super::http1::Incoming;
use crate::peer::Peer;
use crate::transport::MessageSink;

/// The events in a response's body. The decoder is borrowed, since it outlives a connection.
pub struct EventStream {
    pub body: Incoming,
    unread: Bytes,
    charge: FrameCharge,
    slice: TimeSlice,
}

impl EventStream {
    pub fn new(body: Incoming) -> EventStream {
        let charge = FrameCharge::new(BUDGET.charge(Source::Server));
        EventStream { body, unread: Bytes::new(), charge, slice: TimeSlice::default() }
    }

    pub async fn next(&mut self, decoder: &mut EventDecoder) -> std::io::Result<Option<Event>> {
        loop {
            if !self.unread.is_empty() {
                self.slice.step().await;
            }
            let mut rest = &self.unread[..];
            let event = decoder.next(&mut rest);
            self.unread.advance(self.unread.len() - rest.len());
            if let Some(event) = event {
                return Ok(Some(Event { data: self.charge.complete(event.data), ..event }));
            }
            self.charge.cover(decoder.gatherer(), &mut self.slice).await;
            let Some(frame) = self.slice.wait_for(self.body.frame()).await else { return Ok(None) };
            self.unread = frame?.into_data().unwrap_or_default();
        }
    }

    /// Passes on each message until the stream ends.
    pub(crate) async fn read_into(
        &mut self,
        decoder: &mut EventDecoder,
        peer: &Arc<Peer>,
        sink: &impl MessageSink,
    ) -> std::io::Result<()> {
        while let Some(event) = self.next(decoder).await? {
            if event.name == "message" {
                sink.receive(peer.parse_any_size(event.data).await, None);
            }
        }
        Ok(())
    }
}
