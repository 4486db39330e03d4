//! Offers the HTTP edge as a tower service, for use in another server.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use eraspan_core::{BoxError, BoxFuture, Service};
use http::header::{HOST, HeaderValue};
use http::request::Parts;
use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, SizeHint};
use tokio_util::task::AbortOnDropHandle;

use super::{ConnectionInfo, HttpEdge, HttpOptions, HttpServer, response};
use crate::EdgeOptions;

/// Who your own middleware found the client to be. Put it in the request's extensions.
///
/// Handlers see it as [`Caller::principal`](eraspan_core::Caller::principal), and sessions and parked calls belong to it.
#[derive(Clone, Debug)]
pub struct Principal(pub Arc<str>);

impl Principal {
    /// The principal with this name.
    pub fn new(name: &str) -> Principal {
        Principal(name.into())
    }
}

/// The URI that the app passed on, which is replaced by the edge's own path.
#[derive(Clone)]
struct ReceivedUri(Uri);

/// A copy of a request's head, as it was before it reached the edge.
pub(super) fn as_received(head: &Parts) -> Parts {
    let mut head = head.clone();
    if let Some(ReceivedUri(uri)) = head.extensions.remove() {
        head.uri = uri;
    }
    head
}

/// One Streamable HTTP endpoint for both eras, as a tower service. Clones share their sessions.
///
/// It answers at whichever path it is mounted. It accepts only loopback as `Host` and `Origin`, until
/// [`HttpOptions`] list more.
#[derive(Clone)]
pub struct HttpService(Arc<Shared>);

struct Shared {
    server: Arc<HttpServer>,
    /// Started by the first request, since there may be no runtime before.
    expiry: OnceLock<AbortOnDropHandle<()>>,
}

impl HttpService {
    /// An endpoint for this service.
    ///
    /// # Panics
    ///
    /// If [`Service::check`] finds a mistake in the program.
    #[track_caller]
    #[allow(clippy::panic, reason = "a mistake in the program shows as it starts")]
    pub fn new(service: Arc<dyn Service>, options: EdgeOptions, http: HttpOptions) -> HttpService {
        if let Err(mistake) = service.check() {
            panic!("{mistake}");
        }
        let server =
            HttpServer::new(HttpEdge::new(options, http).mount("", service), Ipv4Addr::LOCALHOST.into());
        HttpService(Arc::new(Shared { server, expiry: OnceLock::new() }))
    }

    /// Ends the streams that would otherwise hold up your server's graceful shutdown for ever.
    pub fn close(&self) {
        self.0.server.finish_streams();
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.server.finish_streams();
        self.server.end_calls();
    }
}

impl std::fmt::Debug for HttpService {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HttpService").finish_non_exhaustive()
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static> tower_service::Service<Request<B>>
    for HttpService
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let mut request = request.map(|body| body.map_err(Into::into).boxed_unsync());
        let uri = std::mem::replace(request.uri_mut(), Uri::from_static("/mcp"));
        // HTTP/2 names the host in the URI.
        if let Some(host) = uri.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok()) {
            request.headers_mut().entry(HOST).or_insert(host);
        }
        request.extensions_mut().insert(ReceivedUri(uri));
        let shared = self.0.clone();
        Box::pin(async move {
            shared.expiry.get_or_init(|| {
                let server = shared.server.clone();
                AbortOnDropHandle::new(tokio::spawn(async move { server.sessions.expire_idle().await }))
            });
            Ok(shared.server.respond(request, &ConnectionInfo::default()).await.map(ResponseBody))
        })
    }
}

/// The body of an [`HttpService`]'s response.
pub struct ResponseBody(response::Body);

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut ResponseBody>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl std::fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
