//! Forwards an HTTP request to another replica. It stays HTTP inside a tunnel, so a disconnect still cancels it.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use eraspan_core::ClientAddress;
use eraspan_edge::ReplicaId;
use eraspan_edge::http::response::{self, Body, Refusal, Response};
use eraspan_edge::http::{ConnectionInfo, HttpRequest, HttpServer, Prepaid};
use eraspan_proto::message::{self, Id};
use eraspan_proto::{detect, framing};
use futures_util::StreamExt;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, DATE, EXPECT, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;
use tokio_util::task::AbortOnDropHandle;

use super::Replicas;
use super::tunnel::{Fault, Tunnel};

/// Read only from a tunnel.
const HOPS_HEADER: &str = "eraspan-hops";
/// Carries the client's address through a tunnel, and is read only there.
const PEER_HEADER: &str = "eraspan-peer";
/// A client's owner can change under a request, which then follows it this often.
pub(super) const MAX_HOPS: u8 = 3;
/// Between replicas: the request has not run, and its session or named client needs another owner.
pub(super) const LEAVING: StatusCode = StatusCode::MISDIRECTED_REQUEST;

/// Marks a request that came through this many tunnels.
#[derive(Clone, Copy)]
pub struct Relayed(u8);

/// Puts the client's address into a request that may be relayed, in place of whatever the client wrote there.
pub fn note_peer(HttpRequest { identity, head, .. }: &mut HttpRequest) {
    match identity
        .extensions
        .get::<ClientAddress>()
        .and_then(|address| address.peer.to_string().try_into().ok())
    {
        Some(address) => head.headers.insert(PEER_HEADER, address),
        None => head.headers.remove(PEER_HEADER),
    };
}

/// Sends another replica's request for a client's owner back, if this one is shutting down.
pub(super) fn refuse_if_leaving(incoming: &HttpRequest) -> Result<(), Refusal> {
    if incoming.head.extensions.get::<Relayed>().is_some() && incoming.edge.closing.is_cancelled() {
        return Err(response::empty(LEAVING).into());
    }
    Ok(())
}

/// A GET stream or a listen stream has no end of its own, and would hold up a shutdown.
pub(super) fn until_closing(response: Response, incoming: &HttpRequest) -> Response {
    response.map(|body| match body {
        Body::Relayed(events) => {
            Body::Relayed(Box::pin(events.take_until(incoming.edge.closing.clone().cancelled_owned())))
        }
        body => body,
    })
}

impl Fault {
    pub fn too_many_hops() -> Fault {
        let why = "it keeps moving between replicas; try again";
        Fault::Local(eraspan_core::Error::new(eraspan_core::ErrorKind::Internal, why))
    }

    /// `work` is what the other replica held, and `remedy` what to do without it.
    pub fn refusal(&self, id: Option<&Id>, work: &str, remedy: &str) -> Refusal {
        let (status, message) = self.explain(work, remedy);
        Refusal::rpc(status, id, response::error_for(status, &message))
    }

    fn explain(&self, work: &str, remedy: &str) -> (StatusCode, String) {
        match self {
            Fault::Gone => (StatusCode::GONE, format!("the replica that held {work} is gone; {remedy}")),
            Fault::Lost | Fault::Silent => (
                StatusCode::BAD_GATEWAY,
                format!(
                    "the replica that held {work} stopped answering, and the request may have run; send it again if \
                     that is safe"
                ),
            ),
            Fault::Cut(error) => (
                StatusCode::SERVICE_UNAVAILABLE,
                format!(
                    "the way to the replica that holds {work} broke, and the request may have run: {error}"
                ),
            ),
            Fault::Local(error) => (
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the replica that holds {work} cannot be reached: {error}"),
            ),
        }
    }
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    for name in [CONNECTION, CONTENT_LENGTH, DATE, EXPECT, TRANSFER_ENCODING, UPGRADE] {
        headers.remove(name);
    }
}

impl Replicas {
    /// `id` is that of the request in the body, which is owed an error if its stream breaks.
    pub(super) async fn relay(
        &self,
        to: ReplicaId,
        head: &Parts,
        body: Bytes,
        id: Option<&Id>,
    ) -> Result<Response, Fault> {
        let hops = head.extensions.get::<Relayed>().map_or(0, |relayed| relayed.0) + 1;
        if hops > MAX_HOPS {
            return Err(Fault::too_many_hops());
        }
        self.backplane.check().map_err(Fault::Local)?;
        let mut request = http::Request::from_parts(head.clone(), Full::new(body));
        *request.version_mut() = http::Version::HTTP_11;
        drop_hop_by_hop(request.headers_mut());
        request.headers_mut().insert(HOPS_HEADER, u16::from(hops).into());

        let (stream, tunnel) = self.tunnels.open(to)?;
        let fault = |_| fault_of(&tunnel);
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(fault)?;
        let connection = AbortOnDropHandle::new(tokio::spawn(connection));
        let (mut head, body) = sender.send_request(request).await.map_err(fault)?.into_parts();
        drop_hop_by_hop(&mut head.headers);
        let content_type = head.headers.get(CONTENT_TYPE);
        if !content_type.is_some_and(|value| detect::is_media_type(value.as_bytes(), "text/event-stream")) {
            // Whole, so that a break is an error and not half a message. The other replica has bounded it.
            let whole = body.collect().await.map_err(fault)?.to_bytes();
            return Ok(Response::from_parts(head, Body::Whole(whole.into())));
        }
        let events = Events {
            body,
            unfinished: BytesMut::new(),
            id: id.cloned(),
            tunnel,
            _held: Box::new((sender, connection)),
        };
        let events = futures_util::stream::unfold(Some(events), |events| async { events?.next().await });
        Ok(Response::from_parts(head, Body::Relayed(Box::pin(events))))
    }
}

fn fault_of(tunnel: &Tunnel) -> Fault {
    tunnel.fault.get().cloned().unwrap_or(Fault::Lost)
}

struct Events {
    body: Incoming,
    /// Held back, so that an error can follow whatever has gone out.
    unfinished: BytesMut,
    id: Option<Id>,
    tunnel: Arc<Tunnel>,
    _held: Box<dyn Send>,
}

impl Events {
    async fn next(mut self) -> Option<(Bytes, Option<Events>)> {
        while let Ok(frame) = self.body.frame().await? {
            self.unfinished.extend_from_slice(&frame.into_data().unwrap_or_default());
            if self.unfinished.ends_with(b"\n\n") {
                return Some((std::mem::take(&mut self.unfinished).freeze(), Some(self)));
            }
        }
        let (status, why) = fault_of(&self.tunnel).explain("this call", "start it again");
        let error = message::encode_response(Some(&self.id?), &Err(response::error_for(status, &why)));
        let mut event = Vec::new();
        framing::write_event(&mut event, None, &error);
        Some((event.into(), None))
    }
}

impl Replicas {
    /// Answers the request of another replica's tunnel.
    pub(super) async fn serve_tunnel(self: Arc<Replicas>, server: Arc<HttpServer>, stream: DuplexStream) {
        let service = hyper::service::service_fn(|mut request: http::Request<Incoming>| {
            let server = server.clone();
            // It starts here, since a replica that wakes up finds the request already hung up on.
            let release = (request.uri().path() == super::session_owner::RELEASE_PATH)
                .then(|| tokio::spawn(self.clone().release(server.clone(), request.headers().clone())));
            async move {
                let hops =
                    request.headers().get(HOPS_HEADER).and_then(|hops| hops.to_str().ok()?.parse().ok());
                request.extensions_mut().insert(Relayed(hops.unwrap_or(MAX_HOPS).min(MAX_HOPS)));
                request.extensions_mut().insert(Prepaid);
                let address =
                    request.headers().get(PEER_HEADER).and_then(|peer| peer.to_str().ok()?.parse().ok());
                Ok::<_, Infallible>(match release {
                    Some(release) => release.await.unwrap_or_else(|_| response::empty(StatusCode::GONE)),
                    None => server.respond(request, &ConnectionInfo { address, denial: None }).await,
                })
            }
        });
        let served =
            hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        if let Err(error) = served.await {
            tracing::debug!("a request from another replica ended: {error}");
        }
    }
}
