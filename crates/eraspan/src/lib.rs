//! MCP servers and clients that speak both eras of the protocol, written once.
//!
//! Start at [`server`] or [`client`]. [`testing`] joins the two in memory, and [`types`] has what they exchange.
//!
//! Under both lies one abstraction. A [`Service`] answers requests without knowing which era its [`Caller`] speaks. The [`edge`] serves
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

#[cfg(feature = "client")]
pub mod client;
pub mod server;
#[cfg(feature = "client")]
pub mod testing;

/// The server side: serves a [`Service`] to clients of every revision, over stdio or HTTP.
pub mod edge {
    #[cfg(feature = "http")]
    pub use eraspan_edge::http::{HttpEdge, HttpOptions, HttpService, Principal, ResponseBody};
    pub use eraspan_edge::{EdgeOptions, StdoutGuard, serve_stdio, serve_streams};
}

#[cfg(feature = "client")]
pub mod upstream;

pub use eraspan_core::budget::set_max_buffered_bytes;
pub use eraspan_core::{
    Announcement, BoxFuture, Caller, Change, ChangeHub, ChangeSink, ClientAddress, ClientCapabilities,
    Description, Entry, Era, Error, ErrorKind, Extensions, Filter, InputRound, Json, ListKind, Listing,
    LogLevel, Notification, Object, Outcome, PreparedTool, Question, Reply, Request, Result, Revision,
    RpcError, Service, Session, SyntaxError, Watch, answer_list, code, method, types,
};

/// The `http` crate, whose `request::Parts` and `HeaderMap` a handler can take.
#[cfg(feature = "http")]
pub use http;

#[cfg(feature = "client")]
pub use self::client::Client;
pub use self::server::Server;

/// The examples in the manual compile and run.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/login.md")]
struct Manual;
