//! The running gateway: its servers, and the endpoints in front of them.

use std::io;
use std::sync::Arc;

use eraspan::Service;
use eraspan::edge::{self, HttpEdge};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;

use crate::combined::Combined;
use crate::config::{Config, Isolation, Settings};
use crate::server::Server;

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
            options.max_message_bytes = settings.edge.max_message_bytes;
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

    /// Serves `/mcp`, `/sse` and each server's own endpoints, until `shutdown` completes.
    pub async fn serve_http(
        &self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let servers = self.servers.clone();
        let edge = HttpEdge::new(self.settings.edge.clone(), self.settings.http.clone())
            .mount("", self.root.clone())
            .ready_when(move || !servers.iter().any(|server| server.is_starting()));
        let mount = |edge: HttpEdge, server: &Arc<Server>| {
            edge.mount(&format!("/servers/{}", server.name), server.clone())
        };
        self.servers.iter().fold(edge, mount).serve(listener, shutdown).await
    }

    /// Serves one client until its input ends and its replies are written.
    pub async fn serve_streams(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        edge::serve_streams(self.root.clone(), self.settings.edge.clone(), input, output).await
    }

    /// Stops every child and ends every upstream session.
    pub async fn stop(&self) {
        futures_util::future::join_all(self.servers.iter().map(|server| server.stop())).await;
    }
}
