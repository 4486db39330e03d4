//! Calls a server in memory, as a client of either era.
//!
//! Every message is written and read as on stdio, and nothing needs a socket, a process or real time.
//!
//! ```
//! use eraspan::server::Tool;
//! use eraspan::{Era, Server, testing};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> eraspan::Result<()> {
//! let server = Server::new("clock", "1.0.0").with(Tool::new("now", "Tells the time.", async || "noon"));
//! for era in [Era::Legacy, Era::Modern] {
//!     let client = testing::connect(server.clone(), era).await?;
//!     assert_eq!(client.call_tool("now", ()).await?.text(), "noon");
//! }
//! # Ok(()) }
//! ```

use std::sync::Arc;

use crate::edge::{self, EdgeOptions};
use crate::upstream::{Protocol, UpstreamOptions};
use crate::{Client, Result, Service};

const PIPE_BYTES: usize = 64 << 10;

/// A client with no handlers, connected to `server` in this era or revision.
pub async fn connect(server: impl Service, protocol: impl Into<Protocol>) -> Result<Client> {
    server.check()?;
    Client::connect(target(server, protocol)).await
}

/// The same connection, for a [`ClientBuilder`](crate::client::ClientBuilder) with handlers.
///
/// # Panics
///
/// If [`Service::check`] finds a mistake in the server.
#[track_caller]
#[allow(clippy::panic, reason = "a mistake in the program fails its test")]
pub fn target(server: impl Service, protocol: impl Into<Protocol>) -> UpstreamOptions {
    if let Err(mistake) = server.check() {
        panic!("{mistake}");
    }
    let server: Arc<dyn Service> = Arc::new(server);
    let mut options = UpstreamOptions::streams(move || {
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let (input, output) = tokio::io::split(theirs);
        tokio::spawn(edge::serve_streams(server.clone(), EdgeOptions::default(), input, output));
        tokio::io::split(ours)
    });
    options.protocol = protocol.into();
    options
}
