//! MCP in both of its eras, behind one abstraction.
//!
//! A [`Service`] answers requests without knowing which era its [`Caller`] speaks. The [`edge`] serves
//! any service to clients of every revision, and an [`upstream::Upstream`] makes a service of any server.
//! Joined, they are a bridge:
//!
//! ```no_run
//! use std::sync::Arc;
//! use eraspan::edge::{self, EdgeOptions};
//! use eraspan::upstream::{Command, Upstream, UpstreamOptions};
//!
//! # async fn bridge() -> std::io::Result<()> {
//! let upstream = Upstream::start("time", UpstreamOptions::command(Command::new("mcp-server-time")));
//! edge::serve_stdio(Arc::new(upstream.clone()), EdgeOptions::default()).await?;
//! upstream.stop().await;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod caller;
mod changes;
mod collect;
mod error;
mod outbox;
mod pipe;
mod rounds;
mod service;
mod session;
mod text;
mod tool;
mod wait;

pub mod edge;
pub mod upstream;

pub use caller::{Caller, Question};
pub use changes::{Announcement, ChangeHub, ChangeSink, Watch};
pub use eraspan_proto::{
    Change, ClientCapabilities, Era, Filter, Json, ListKind, LogLevel, Notification, Object, Request,
    Revision, RpcError, SyntaxError, code, method,
};
pub use error::{Error, ErrorKind, Result};
pub use service::{BoxFuture, Description, InputRound, Outcome, Reply, Service};
pub use session::Session;
#[doc(hidden)]
pub use text::printable;
pub use tool::PreparedTool;

/// The default limit on one message, in bytes.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(20260728);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
