//! The running gateway: its servers, and the endpoints in front of them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use eraspan::client::ClientBuilder;
use eraspan::edge::{self, HttpEdge};
use eraspan::upstream::{Status, Upstream};
use eraspan::{Client, Service};
use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::combined::Combined;
use crate::config::{Config, Isolation, Settings};
use crate::server::Server;
use crate::status::ServerStatus;

/// Shorter than the edge's own grace, so that a call that is cut off still gets its error.
const CALL_GRACE: Duration = Duration::from_millis(1_500);

/// The servers of a [`Config`], running.
pub struct Gateway {
    servers: Arc<[Arc<Server>]>,
    /// What `/mcp` and stdio serve.
    root: Arc<dyn Service>,
    settings: Settings,
}

impl Gateway {
    /// Starts the servers, for any number of clients.
    pub fn start(config: Config) -> Gateway {
        let Config { mut servers, settings, is_transparent, .. } = config;
        for options in servers.iter_mut().filter_map(|server| server.options.as_mut().ok()) {
            settings.apply_to(options);
        }
        let servers: Arc<[_]> = servers.into_iter().map(Server::start).map(Arc::new).collect();
        let root: Arc<dyn Service> = match &*servers {
            [only] if is_transparent => only.clone(),
            _ => Arc::new(Combined::new(servers.clone(), settings.max_name_length)),
        };
        Gateway { servers, root, settings }
    }

    /// Starts the servers for the one client on a pipe, to which every connection then belongs.
    pub fn start_for_one_client(mut config: Config) -> Gateway {
        for server in &mut config.servers {
            server.isolation = Isolation::Shared;
            server.options.iter_mut().for_each(|options| options.exclusive = true);
        }
        Gateway::start(config)
    }

    /// Serves `/mcp`, `/sse` and each server's own endpoints, until `shutdown` completes, and stops the servers.
    pub async fn serve_http(
        &self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let servers = self.servers.clone();
        let edge = HttpEdge::new(self.settings.edge.clone(), self.settings.http.clone())
            .mount("", self.root.clone())
            .ready_when(move || !servers.iter().any(|server| matches!(server.status(), Status::Starting)));
        let mount = |edge: HttpEdge, server: &Arc<Server>| {
            edge.mount(&format!("/servers/{}", server.name), server.clone())
        };
        let ((stop, to_stop), (serving, served)) = (oneshot::channel(), oneshot::channel::<()>());
        let serve = async {
            let _serving = serving;
            // Taken before the sessions end, which would drop theirs with nobody waiting for them.
            let shutdown = async {
                shutdown.await;
                _ = stop.send(self.upstreams());
            };
            self.servers.iter().fold(edge, mount).serve(listener, shutdown).await
        };
        let stop = async {
            let upstreams = to_stop.await.unwrap_or_default();
            _ = tokio::time::timeout(CALL_GRACE, served).await;
            join_all(upstreams.iter().map(Upstream::stop)).await;
        };
        tokio::join!(serve, stop).0
    }

    /// Serves one client until its input ends and its replies are written.
    pub async fn serve_streams(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        edge::serve_streams(self.root.clone(), self.settings.edge.clone(), input, output).await
    }

    /// A client in this process, of what `/mcp` serves.
    pub fn client(&self, builder: ClientBuilder) -> Client {
        builder.attach(self.root.clone())
    }

    /// Waits until every server has started or failed, and says how each is doing for such a client.
    pub async fn survey(&self, client: &ClientBuilder) -> Vec<ServerStatus> {
        join_all(self.servers.iter().map(|server| ServerStatus::survey(server, client.clone()))).await
    }

    /// Whether every server has failed.
    pub fn is_down(&self) -> bool {
        self.servers.iter().all(|server| matches!(server.status(), Status::Failed(_)))
    }

    /// Stops every child and ends every upstream session.
    pub async fn stop(&self) {
        join_all(self.upstreams().iter().map(Upstream::stop)).await;
    }

    fn upstreams(&self) -> Vec<Upstream> {
        self.servers.iter().flat_map(|server| server.upstreams()).collect()
    }
}
