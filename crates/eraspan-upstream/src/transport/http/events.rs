//! Reads server-sent events from a response's body.

use bytes::{Buf, Bytes};
use eraspan_proto::framing::{Event, EventDecoder};
use http_body_util::BodyExt;

use super::http1::Incoming;
use crate::peer::Peer;
use crate::transport::MessageSink;

/// The events in a response's body. The decoder is borrowed, since it outlives a connection.
pub struct EventStream {
    pub body: Incoming,
    unread: Bytes,
}

impl EventStream {
    pub fn new(body: Incoming) -> EventStream {
        EventStream { body, unread: Bytes::new() }
    }

    pub async fn next(&mut self, decoder: &mut EventDecoder) -> std::io::Result<Option<Event>> {
        loop {
            let mut rest = &self.unread[..];
            let event = decoder.next(&mut rest);
            self.unread.advance(self.unread.len() - rest.len());
            if event.is_some() {
                return Ok(event);
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.unread = frame?.into_data().unwrap_or_default();
        }
    }

    /// Passes on each message until the stream ends.
    pub(crate) async fn read_into(
        &mut self,
        decoder: &mut EventDecoder,
        peer: &Peer,
        sink: &impl MessageSink,
    ) -> std::io::Result<()> {
        while let Some(event) = self.next(decoder).await? {
            if event.name == "message" {
                sink.receive(peer.parse(event.data), None);
            }
        }
        Ok(())
    }
}
