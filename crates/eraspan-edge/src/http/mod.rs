//! Serves services over Streamable HTTP in both eras, and over HTTP+SSE.

pub mod body;
mod connection;
mod gate;
mod guard;
mod header_names;
mod hooks;
mod legacy;
mod listener;
mod modern;
mod mounts;
mod named_clients;
mod pages;
pub mod response;
mod server;
pub mod sessions;
mod sse;
mod tokens;
mod tower;
mod wake_filter;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::Service;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::gate::{Denial, Gate, Grant, Prepaid};
pub use self::guard::HttpOptions;
pub use self::hooks::{Action, Hooks, Router};
pub use self::listener::{allow_many_files, bind};
pub use self::mounts::Mounts;
pub use self::pages::{Access, EdgeCounts, Page, PageHandler};
pub use self::server::{ConnectionInfo, HttpRequest, HttpServer};
pub use self::tokens::{Tokens, add_default_token};
pub use self::tower::{HttpService, Principal, ResponseBody};
use crate::EdgeOptions;
use crate::shutdown::SHUTDOWN_GRACE;

/// After the grace of a shutdown, the time in which a call that was cut off is told so.
const FINAL_REPLY_TIMEOUT: Duration = Duration::from_millis(500);

/// Serves services over HTTP, to both eras on one endpoint and to the HTTP+SSE transport beside it.
pub struct HttpEdge {
    options: EdgeOptions,
    http: HttpOptions,
    mounts: Mounts,
    hooks: Hooks,
    is_ready: Box<dyn Fn() -> bool + Send + Sync>,
    closing: CancellationToken,
}

impl HttpEdge {
    /// An edge with nothing mounted yet. It answers `/healthz` and `/readyz` itself.
    pub fn new(options: EdgeOptions, http: HttpOptions) -> HttpEdge {
        let closing = CancellationToken::new();
        let mounts = Mounts::new(options.clone(), closing.clone());
        HttpEdge { options, http, mounts, hooks: Hooks::default(), is_ready: Box::new(|| true), closing }
    }

    /// Serves a service at `{base}/mcp` and `{base}/sse`. The base is empty or starts with a slash.
    #[must_use]
    pub fn mount(self, base: &str, service: Arc<dyn Service>) -> HttpEdge {
        self.mounts.add(base, service);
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
        self.mounts.check().map_err(io::Error::other)?;
        let server = HttpServer::new(self, listener.local_addr()?.ip());
        let (connections, router) = (TaskTracker::new(), server.edge.hooks.router.clone());
        let _routing = router.clone().and_then(|router| router.start(&server));
        tokio::select! {
            () = shutdown => {}
            () = server.sessions.expire_idle() => {}
            () = server.accept(&listener, &connections) => {}
        }
        drop(listener);
        server.finish_streams();
        connections.close();
        let relayed =
            router.as_ref().map_or_else(TaskTracker::new, |router| router.relayed_requests().clone());
        relayed.close();
        _ = tokio::time::timeout(SHUTDOWN_GRACE + FINAL_REPLY_TIMEOUT, async {
            tokio::join!(connections.wait(), relayed.wait())
        })
        .await;
        if let Some(router) = &router {
            _ = tokio::time::timeout(FINAL_REPLY_TIMEOUT, router.leave()).await;
        }
        server.end_calls();
        Ok(())
    }
}
