//! The path that each HTTP request takes: the guard, authentication, and then its era's adapter.

use std::net::IpAddr;
use std::sync::Arc;

use eraspan_core::io::collect::Readable;
use eraspan_core::io::write_batch::WriteBatch;
use eraspan_core::{ClientAddress, Extensions};
use eraspan_proto::message::{Message, Payload};
use eraspan_proto::{Era, Revision};
use http::request::Parts;
use http::{Method, StatusCode};

use super::gate::{Charged, StreamLimit};
use super::guard::{self, Guard};
use super::header_names;
use super::named_clients::NamedClients;
use super::pages::Refusals;
use super::response::{self, Refusal, Response};
use super::sessions::Sessions;
use super::tower::as_received;
use super::{Action, Denial, Grant, HttpEdge, Principal, body, modern};
use crate::Identity;
use crate::detect::era_of;
use crate::edge::Edge;

/// What is known of a client's connection before it sends a request.
#[derive(Default)]
pub struct ConnectionInfo {
    pub address: Option<IpAddr>,
    /// What each of its requests gets, apart from the health checks.
    pub denial: Option<Denial>,
}

/// An [`HttpEdge`] that is serving.
pub struct HttpServer {
    pub(super) edge: HttpEdge,
    guard: Guard,
    pub sessions: Sessions,
    pub named_clients: NamedClients,
    pub(super) write_batch: WriteBatch,
    pub(super) refusals: Refusals,
}

/// A request that has passed the guard, on its way to one mounted service.
pub struct HttpRequest {
    pub edge: Arc<Edge>,
    pub identity: Identity,
    pub head: Parts,
}

impl HttpRequest {
    pub fn header(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub(super) fn grant(&self) -> Option<&Arc<dyn Grant>> {
        self.identity.extensions.get()
    }

    pub fn is_modern(&self, payload: &body::Parsed) -> bool {
        let Ok(Payload::Single(Message::Request(_, request) | Message::Notification(request))) = payload
        else {
            return false;
        };
        let in_session = self.head.headers.contains_key(&header_names::SESSION);
        // The header alone sends a request this way, so that it is told what its body lacks.
        let header_is_modern = || {
            self.header(&header_names::REVISION).and_then(Revision::from_name).map(Revision::era)
                == Some(Era::Modern)
        };
        era_of(request, in_session) == Era::Modern
            || !in_session && request.method() != eraspan_proto::method::INITIALIZE && header_is_modern()
    }
}

impl HttpServer {
    pub(super) fn new(edge: HttpEdge, listening_on: IpAddr) -> Arc<HttpServer> {
        Arc::new(HttpServer {
            guard: Guard::new(&edge.http, listening_on),
            sessions: Sessions::new(
                &edge.options,
                edge.mounts.replica_label.get().map(|label| label.replica),
            ),
            named_clients: NamedClients::default(),
            write_batch: WriteBatch::default(),
            refusals: Refusals::default(),
            edge,
        })
    }

    pub(super) fn finish_streams(&self) {
        self.edge.closing.cancel();
        self.sessions.finish_streams();
    }

    pub(super) fn end_calls(&self) {
        self.sessions.end_all();
        self.edge.mounts.close_all();
    }

    pub async fn respond(
        self: &Arc<HttpServer>,
        request: http::Request<impl Readable>,
        peer: &ConnectionInfo,
    ) -> Response {
        let (head, body) = request.into_parts();
        match head.uri.path() {
            "/healthz" => return response::text(StatusCode::OK, "ok\n"),
            "/readyz" => return self.readiness(),
            _ => {}
        }
        let checked = match &peer.denial {
            Some(denial) => Err(denial.clone().into()),
            None => self.guard.check_site(&head),
        };
        let cors = checked.as_ref().ok().cloned().flatten();

        let mut response = match checked {
            Err(refusal) => refusal.into(),
            Ok(Some(_)) if head.method == Method::OPTIONS => guard::preflight(&head),
            Ok(_) => self.route(head, body, peer).await.unwrap_or_else(Response::from),
        };
        self.refusals.count(response.status());
        if let Some(origin) = cors {
            guard::allow_reading(&mut response, origin);
        }
        response
    }

    async fn route(
        self: &Arc<HttpServer>,
        head: Parts,
        body: impl Readable,
        peer: &ConnectionInfo,
    ) -> Result<Response, Refusal> {
        let uri = head.uri.clone();
        let (base, endpoint) = uri.path().trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        let is_mcp = matches!(endpoint, "mcp" | "sse" | "messages") && !base.starts_with("/.well-known/");
        let mount = is_mcp.then(|| percent_encoding::percent_decode_str(base).decode_utf8_lossy());
        let identity = self.identify(&head, mount.as_deref(), peer).await;
        let Some(mount) = mount else { return Box::pin(self.page(head, body, identity)).await };
        let (identity, edge) = (identity?, self.edge.mounts.get(&mount).ok_or_else(Denial::not_found)?);
        let incoming = HttpRequest { edge, identity, head };
        let mut limit = StreamLimit::of(&incoming);
        let mut response = match (endpoint, &incoming.head.method) {
            ("mcp" | "messages", &Method::POST) => {
                let body = body::read(&incoming.head, body, self.edge.options.max_message_bytes).await?;
                let payload = crate::parse::parse(Ok(body.clone())).await;
                if let Some(limit) = &mut limit {
                    limit.note_request(&incoming, &payload);
                }
                let charged = match incoming.grant() {
                    Some(grant) => {
                        Some(Box::pin(Charged::new(grant.clone(), &incoming.head, &payload)).await?)
                    }
                    None => None,
                };
                if endpoint == "messages" {
                    return Box::pin(self.dispatch(incoming, &mount, Action::PostToChannel(body, payload)))
                        .await;
                }
                let response = self.dispatch(incoming, &mount, Action::Post(body, payload)).await?;
                match charged {
                    Some(charged) => charged.settle(response),
                    None => Ok(response),
                }
            }
            ("mcp", &Method::GET) => Box::pin(self.dispatch(incoming, &mount, Action::OpenStream)).await,
            ("mcp", &Method::DELETE) => {
                Box::pin(self.dispatch(incoming, &mount, Action::DeleteSession)).await
            }
            ("mcp", _) => Err(Refusal::method("GET, POST, DELETE", "send messages with POST")),
            ("sse", &Method::GET) => self.open_channel(&incoming, base),
            ("sse", _) => Err(Refusal::method(
                "GET",
                "this is the HTTP+SSE transport, which opens with GET; POST to /mcp instead",
            )),
            _ => Err(Denial::not_found().into()),
        }?;
        if let Some(limit) = limit {
            limit.limit(&mut response);
        }
        Ok(response)
    }

    async fn dispatch(
        self: &Arc<HttpServer>,
        incoming: HttpRequest,
        mount: &str,
        action: Action,
    ) -> Result<Response, Refusal> {
        match (&self.edge.hooks.router, action) {
            (Some(router), action) => router.clone().route(self, incoming, mount, action).await,
            (None, Action::Post(_, payload)) => self.post(incoming, payload).await,
            (None, Action::PostToChannel(_, payload)) => {
                Box::pin(self.post_to_channel(&incoming, payload)).await
            }
            (None, Action::OpenStream) => self.open_stream(&incoming),
            (None, Action::DeleteSession) => self.delete_session(&incoming),
        }
    }

    async fn identify(
        &self,
        head: &Parts,
        mount: Option<&str>,
        peer: &ConnectionInfo,
    ) -> Result<Identity, Denial> {
        let address =
            peer.address.map(|peer| ClientAddress { peer, forwarded_for: guard::forwarded_for(head) });
        let mut extensions = Extensions::default();
        if let Some(address) = address {
            extensions.insert(address);
        }
        if !self.edge.hooks.withholds_head {
            extensions.insert(as_received(head));
        }
        if let Some(gate) = &self.edge.hooks.gate {
            let grant = gate.admit(head, guard::bearer_token(head), mount, address).await?;
            let principal = Some(grant.principal());
            extensions.insert(grant);
            return Ok(Identity { principal, extensions });
        }
        let principal =
            self.guard.authenticate(head)?.or_else(|| Some(head.extensions.get::<Principal>()?.0.clone()));
        Ok(Identity { principal, extensions })
    }

    pub async fn post(&self, incoming: HttpRequest, payload: body::Parsed) -> Result<Response, Refusal> {
        let client = |id| {
            let found = self.named_clients.find(&incoming);
            found.map_err(|error| Refusal::rpc(StatusCode::BAD_REQUEST, id, error))
        };
        match (incoming.is_modern(&payload), payload) {
            (true, Ok(Payload::Single(Message::Request(id, request)))) => {
                let client = client(Some(&id))?;
                modern::post(incoming, client, id, request).await
            }
            (true, Ok(Payload::Single(Message::Notification(notification)))) => {
                let client = client(None)?;
                Ok(modern::on_notification(incoming, client, notification).await)
            }
            (_, payload) => self.post_legacy(&incoming, payload).await,
        }
    }
}
