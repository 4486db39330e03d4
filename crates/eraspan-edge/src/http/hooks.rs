//! What a gateway adds to the HTTP edge: other paths, its own access control, TLS and replicas.

use std::sync::Arc;

use bytes::Bytes;
use eraspan_core::{BoxFuture, Result};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::body::Parsed;
use super::pages::PageHandler;
use super::response::{Refusal, Response};
use super::{Denial, Gate, HttpEdge, HttpRequest, HttpServer};
use crate::ReplicaLabel;

pub type ConnectionCheck = Box<dyn Fn(&TcpStream) -> Result<(), Denial> + Send + Sync>;

/// The parts that a gateway supplies. The default has none.
#[derive(Default)]
pub struct Hooks {
    /// Answers the paths that are not MCP's, once `Host` and `Origin` are checked.
    pub pages: Option<PageHandler>,
    /// Decides who may call, whatever tokens the options have.
    pub gate: Option<Arc<dyn Gate>>,
    /// Is asked once about each connection. One that it denies gets only `/healthz` and `/readyz`.
    pub connection_check: Option<ConnectionCheck>,
    pub router: Option<Arc<dyn Router>>,
    pub tls: Option<TlsAcceptor>,
    /// Saves copying each request's head into its caller's extensions, where no service reads it.
    pub withholds_head: bool,
}

impl Hooks {
    pub fn install(self, edge: &mut HttpEdge) {
        if let Some(router) = &self.router {
            _ = edge.mounts.replica_label.set(router.label());
        }
        edge.hooks = self;
    }
}

/// What an HTTP request to an MCP endpoint asks for. A POST has its body, and what that was parsed to.
pub enum Action {
    Post(Bytes, Parsed),
    /// A POST of the HTTP+SSE transport.
    PostToChannel(Bytes, Parsed),
    OpenStream,
    DeleteSession,
}

/// Makes the edge one of several replicas, by deciding which of them serves each request.
pub trait Router: Send + Sync + 'static {
    fn label(&self) -> ReplicaLabel;

    /// Serves the other replicas' requests, until the handle is dropped.
    fn start(self: Arc<Self>, server: &Arc<HttpServer>) -> Option<AbortOnDropHandle<()>>;

    /// Fails if the replicas' store is known to be down. It does no I/O.
    fn check(&self) -> Result<()>;

    /// Serves a request here or on another replica. `mount` is the base of its endpoint.
    fn route<'a>(
        self: Arc<Self>,
        server: &'a Arc<HttpServer>,
        incoming: HttpRequest,
        mount: &'a str,
        action: Action,
    ) -> BoxFuture<'a, Result<Response, Refusal>>;

    /// The requests from and to other replicas, which a shutdown waits for.
    fn relayed_requests(&self) -> &TaskTracker;

    /// Makes the others find this replica gone. What they have already sent is still answered.
    fn leave(&self) -> BoxFuture<'_, ()>;
}
