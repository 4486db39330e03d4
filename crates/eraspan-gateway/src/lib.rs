//! The gateway behind the `eraspan` binary: it reads a config, keeps its servers running, and serves them.
//!
//! This crate exists for that binary, and may change in any release. To build on eraspan, use the `eraspan` crate.

mod access;
mod admin;
mod apps;
mod builtins;
pub mod config;
mod context;
mod demo;
mod gateway;
mod host_limits;
mod layers;
mod names;
mod pool;
mod reload;
mod routing;
pub mod running;
mod server;
mod server_log;
mod tasks;
mod telemetry;
#[cfg(test)]
mod tests;
mod tls;

pub use self::access::OwnUser;
pub use self::admin::ServerStatus;
pub use self::config::{Config, guard_by_environment};
pub use self::context::run_hook;
pub use self::demo::demo_server;
pub use self::gateway::Gateway;
pub use self::routing::{SEARCH_TOOL, SEARCH_TOOLS};
pub use self::server_log::ServerLog;
pub use self::telemetry::{DROPPED_LINES, SpanExport};
