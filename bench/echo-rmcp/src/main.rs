//! The tool `echo {text}` over HTTP, in rmcp's macro style and with the settings that cost it least.
//!
//! It is a package of its own, so that our crates turn on no feature of its dependencies.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, schemars, tool, tool_handler, tool_router};
use tokio::net::TcpListener;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
}

struct Server;

/// By default it would be built again for each call.
static TOOLS: LazyLock<ToolRouter<Server>> = LazyLock::new(Server::tool_router);

#[tool_router]
impl Server {
    #[tool(description = "Returns the text.")]
    async fn echo(&self, Parameters(echo): Parameters<Echo>) -> String {
        echo.text
    }
}

#[tool_handler(router = TOOLS)]
impl ServerHandler for Server {}

#[tokio::main]
async fn main() -> Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).context("usage: echo-rmcp ADDRESS")?).await?;
    // Plain JSON where rmcp allows it, and no priming event where it does not.
    let config = StreamableHttpServerConfig::default().with_json_response(true).with_sse_retry(None);
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.sse_retry = None;
    // By default it keeps each finished stream for a minute, and looks through them all on every message.
    sessions.session_config.completed_cache_ttl = Duration::ZERO;
    let service =
        TowerToHyperService::new(StreamableHttpService::new(|| Ok(Server), Arc::new(sessions), config));
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
    }
}
