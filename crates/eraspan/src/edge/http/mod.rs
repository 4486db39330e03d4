//! The HTTP edge: connections, and the path that each request takes.

mod body;
mod connection;
pub(crate) mod guard;
mod legacy;
mod modern;
mod mounts;
mod response;
mod sessions;
mod sse;
mod tower;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use eraspan_proto::message::{Message, Payload};
use eraspan_proto::{Era, Revision, header};
use http::request::Parts;
use http::{Method, StatusCode};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::guard::Guard;
pub use self::guard::HttpOptions;
pub use self::mounts::Mounts;
use self::response::{Refusal, Response};
use self::sessions::Sessions;
pub use self::tower::{HttpService, Principal, ResponseBody};
use super::{Edge, EdgeOptions, era_of};
use crate::Service;
use crate::collect::Readable;
use crate::process::SHUTDOWN_GRACE;

/// After the grace of a shutdown, the time in which a call that was cut off is told so.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// What a request's token proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nobody needs a token.
    Open,
    /// It has a valid one.
    Authenticated,
    /// It lacks one, and gets 401 unless a page says otherwise.
    Refused,
}

type Pages =
    Box<dyn Fn(Parts, Access) -> crate::BoxFuture<'static, Option<http::Response<String>>> + Send + Sync>;

/// Serves services over HTTP, to both eras on one endpoint and to the HTTP+SSE transport beside it.
pub struct HttpEdge {
    options: EdgeOptions,
    http: HttpOptions,
    mounts: Mounts,
    pages: Option<Pages>,
    is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    closing: CancellationToken,
}

impl HttpEdge {
    /// An edge with nothing mounted yet. It answers `/healthz` and `/readyz` itself.
    pub fn new(options: EdgeOptions, http: HttpOptions) -> HttpEdge {
        let closing = CancellationToken::new();
        let mounts = Mounts::new(options.clone(), closing.clone());
        HttpEdge { options, http, mounts, pages: None, is_ready: Box::new(|| true), closing }
    }

    /// Serves a service at `{base}/mcp` and `{base}/sse`. The base is empty or starts with a slash.
    #[must_use]
    pub fn mount(self, base: &str, service: Arc<dyn Service>) -> HttpEdge {
        self.mounts.add(base, service);
        self
    }

    #[doc(hidden)]
    pub fn mounts(&self) -> Mounts {
        self.mounts.clone()
    }

    /// Lets `pages` answer the paths that are not MCP's, once `Host` and `Origin` are checked.
    #[doc(hidden)]
    #[must_use]
    pub fn pages<F>(mut self, pages: impl Fn(Parts, Access) -> F + Send + Sync + 'static) -> HttpEdge
    where
        F: Future<Output = Option<http::Response<String>>> + Send + 'static,
    {
        self.pages = Some(Box::new(move |head, access| Box::pin(pages(head, access))));
        self
    }

    /// Makes `/readyz` answer 503 until `is_ready` says otherwise.
    #[must_use]
    pub fn ready_when(mut self, is_ready: impl Fn() -> bool + Send + Sync + 'static) -> HttpEdge {
        self.is_ready = Box::new(is_ready);
        self
    }

    /// Serves until `shutdown` completes, then ends the streams and gives calls ten seconds to finish.
    pub async fn serve(self, listener: TcpListener, shutdown: impl Future<Output = ()>) -> io::Result<()> {
        let server = Server::new(self, listener.local_addr()?.ip());
        let connections = TaskTracker::new();
        tokio::select! {
            () = shutdown => {}
            () = server.sessions.expire_idle() => {}
            () = server.accept(&listener, &connections) => {}
        }
        drop(listener);
        server.finish_streams();
        connections.close();
        _ = tokio::time::timeout(SHUTDOWN_GRACE + LAST_WORDS, connections.wait()).await;
        server.end_calls();
        Ok(())
    }
}

struct Server {
    edge: HttpEdge,
    guard: Guard,
    sessions: Sessions,
}

/// A request that has passed the guard, on its way to one mounted service.
struct Visitor {
    edge: Arc<Edge>,
    principal: Option<Arc<str>>,
    head: Parts,
}

impl Visitor {
    fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }
}

impl Server {
    fn new(edge: HttpEdge, listening_on: std::net::IpAddr) -> Arc<Server> {
        Arc::new(Server {
            guard: Guard::new(&edge.http, listening_on),
            sessions: Sessions::new(&edge.options),
            edge,
        })
    }

    fn finish_streams(&self) {
        self.edge.closing.cancel();
        self.sessions.finish_streams();
    }

    fn end_calls(&self) {
        self.sessions.end_all();
        self.edge.mounts.close_all();
    }

    async fn respond(self: &Arc<Server>, request: http::Request<impl Readable>) -> Response {
        let (head, body) = request.into_parts();
        match head.uri.path() {
            "/healthz" => return response::text(StatusCode::OK, "ok\n"),
            "/readyz" if (self.edge.is_ready)() => return response::text(StatusCode::OK, "ready\n"),
            "/readyz" => return response::text(StatusCode::SERVICE_UNAVAILABLE, "servers are starting\n"),
            _ => {}
        }
        let cors = match self.guard.check_site(&head) {
            Ok(cors) => cors,
            Err(refusal) => return refusal.into(),
        };
        let mut response = match &cors {
            Some(_) if head.method == Method::OPTIONS => guard::preflight(&head),
            _ => self.route(head, body).await.unwrap_or_else(Response::from),
        };
        if let Some(origin) = cors {
            guard::allow_reading(&mut response, origin);
        }
        response
    }

    async fn route(self: &Arc<Server>, head: Parts, body: impl Readable) -> Result<Response, Refusal> {
        if !head.uri.path().ends_with("/mcp")
            && let Some(page) = Box::pin(self.page(&head)).await
        {
            return Ok(page);
        }
        let principal =
            self.guard.authenticate(&head)?.or_else(|| Some(head.extensions.get::<Principal>()?.0.clone()));
        let uri = head.uri.clone();
        let (base, endpoint) = uri.path().trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        let mounted = self.edge.mounts.get(&percent_encoding::percent_decode_str(base).decode_utf8_lossy());
        let unknown = || {
            Refusal::new(
                StatusCode::NOT_FOUND,
                "nothing is served at this path; use /mcp, /sse or /servers/<name>/mcp",
            )
        };
        let visitor = Visitor { edge: mounted.ok_or_else(unknown)?, principal, head };
        let limit = self.edge.options.max_message_bytes;
        match (endpoint, &visitor.head.method) {
            ("mcp", &Method::POST) => {
                let payload = body::read(&visitor.head, body, limit).await?;
                self.post(visitor, payload).await
            }
            ("mcp", &Method::GET) => self.open_stream(&visitor),
            ("mcp", &Method::DELETE) => self.delete_session(&visitor),
            ("mcp", _) => Err(Refusal::method("GET, POST, DELETE", "send messages with POST")),
            ("sse", &Method::GET) => self.open_channel(&visitor, base),
            ("sse", _) => Err(Refusal::method(
                "GET",
                "this is the HTTP+SSE transport, which opens with GET; POST to /mcp instead",
            )),
            ("messages", &Method::POST) => {
                self.post_to_channel(&visitor, body::read(&visitor.head, body, limit).await?).await
            }
            _ => Err(unknown()),
        }
    }

    async fn page(&self, head: &Parts) -> Option<Response> {
        let access = match self.guard.authenticate(head) {
            Ok(None) => Access::Open,
            Ok(Some(_)) => Access::Authenticated,
            Err(_) => Access::Refused,
        };
        let page = self.edge.pages.as_ref()?(head.clone(), access).await?;
        Some(page.map(|text| response::Body::Whole(Some(text.into()))))
    }

    async fn post(&self, visitor: Visitor, payload: body::Parsed) -> Result<Response, Refusal> {
        let in_session = visitor.head.headers.contains_key(header::SESSION);
        let header_is_modern = || {
            visitor.header(header::REVISION).and_then(Revision::from_name).map(Revision::era)
                == Some(Era::Modern)
        };
        // The header alone sends a request this way, so that it is told what its body lacks.
        let is_modern = |request: &eraspan_proto::Request| {
            era_of(request, in_session) == Era::Modern
                || !in_session && request.method() != eraspan_proto::method::INITIALIZE && header_is_modern()
        };
        match payload {
            Ok(Payload::Single(Message::Request(id, request))) if is_modern(&request) => {
                modern::post(visitor, id, request).await
            }
            Ok(Payload::Single(Message::Notification(notification))) if is_modern(&notification) => {
                Ok(modern::hear(visitor, notification).await)
            }
            payload => self.post_legacy(&visitor, payload).await,
        }
    }
}
