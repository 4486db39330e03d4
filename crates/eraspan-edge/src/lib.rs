//! The server side of eraspan: serves a `Service` to clients of every revision, over stdio or HTTP.
//!
//! Programs use this through the `eraspan` crate. What that crate does not export may change in any release.

mod detect;
mod duplex;
mod edge;
#[cfg(feature = "http")]
pub mod http;
mod identity;
mod in_flight;
pub mod legacy;
mod modern;
mod options;
mod parse;
mod replica_label;
pub mod shutdown;
mod stdio;
pub mod tasks;

pub use self::identity::Identity;
pub use self::options::EdgeOptions;
pub use self::replica_label::{ReplicaId, ReplicaLabel, replica_of_task, task_id_prefix};
pub use self::stdio::{StdoutGuard, protocol_output, serve_stdio, serve_streams};
