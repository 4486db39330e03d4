//! The HTTP+SSE transport of 2024-11-05: one event stream, which names the address for POSTs.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use eraspan_core::ErrorKind;
use eraspan_core::text::with_causes;
use eraspan_proto::framing::EventDecoder;
use http::{Method, Uri};

use super::{EventStream, Headers, HttpClient, client};
use crate::peer::Peer;
use crate::transport::{Fault, MessageSink};

/// Where messages are posted.
pub struct SseEndpoint {
    client: Arc<HttpClient>,
    uri: Uri,
    /// Whether it has ever taken a message.
    has_worked: AtomicBool,
}

/// The rest of the event stream.
pub struct SseEvents(EventStream, EventDecoder);

impl SseEndpoint {
    /// Opens the stream, and reads it as far as the endpoint.
    pub async fn open(client: &HttpClient) -> Result<(SseEndpoint, SseEvents), Fault> {
        let client = Arc::new(client.for_session());
        let peer = &client.peer;
        let response = client.send(Method::GET, None, &Headers::new(), Bytes::new()).await?;
        if !response.status().is_success() || !client::has_type(&response, "text/event-stream") {
            return Err(client::fault_of(peer, None, response).await);
        }
        let mut events = EventStream::new(response.into_body());
        let mut decoder = EventDecoder::new(peer.options.max_message_bytes);
        let broken = |why: String| peer.error(ErrorKind::Protocol, why);
        let first = events.next(&mut decoder).await.ok().flatten().filter(|event| event.name == "endpoint");
        let named = first.and_then(|event| event.data.ok()).ok_or_else(|| {
            broken("its event stream does not begin with an endpoint event; check the URL".into())
        })?;
        let uri = client
            .resolve(None, String::from_utf8_lossy(&named).trim())
            .map_err(|why| broken(format!("its endpoint event names {why}")))?;
        Ok((
            SseEndpoint { client: client.clone(), uri, has_worked: AtomicBool::new(false) },
            SseEvents(events, decoder),
        ))
    }

    pub async fn post(&self, id: Option<u64>, message: Bytes) -> Result<(), Fault> {
        let response = self.client.send(Method::POST, Some(&self.uri), &Headers::new(), message).await?;
        if !response.status().is_success() {
            let (peer, status) = (&self.client.peer, response.status());
            let fault = client::fault_of(peer, id, response).await;
            if !matches!(status.as_u16(), 404 | 405) || self.has_worked.load(Relaxed) {
                return Err(fault);
            }
            // The query holds the session's id.
            let why = format!(
                "its event stream names the endpoint {:.200}, which answers {}; if a proxy adds a prefix to its paths, \
                 the server must add it to that endpoint too",
                self.uri.path(),
                fault.describe()
            );
            return Err(peer.error(ErrorKind::Protocol, why).into());
        }
        self.has_worked.store(true, Relaxed);
        client::release(response.into_body());
        Ok(())
    }
}

impl SseEvents {
    /// Passes on each message until the stream ends, and says how it ended.
    pub async fn read_into(mut self, peer: &Arc<Peer>, sink: &impl MessageSink) -> String {
        match self.0.read_into(&mut self.1, peer, sink).await {
            Ok(()) => "it closed its event stream".into(),
            Err(error) => format!("its event stream broke: {}", with_causes(&error)),
        }
    }
}
