//! The client side of eraspan: makes a `Service` of any MCP server, whichever era and transport it uses.
//!
//! Programs use this through the `eraspan` crate. What that crate does not export may change in any release.

mod channel;
mod command;
mod deadline;
mod declaration;
mod detect;
mod legacy;
mod lists;
mod login;
mod modern;
pub mod net;
pub mod oauth;
mod observer;
mod options;
mod peer;
mod pooled;
pub mod raw;
mod secrets;
mod supervisor;
mod tasks;
mod transport;
mod upstream;
mod workaround;

pub use self::channel::own_info;
pub use self::command::Command;
pub use self::declaration::{Declaration, Variant};
pub use self::lists::Catalogue;
pub use self::login::{login, logout};
pub use self::observer::{Observer, Topic};
pub use self::options::{Protocol, SseAttempt, Transport, UpstreamOptions};
pub use self::peer::{MakeRoom, StopRivals};
pub use self::pooled::PooledUpstream;
pub use self::supervisor::{Deadline, RootsGuard, Setup};
pub use self::transport::child::{child_count, find_program, log_path};
pub use self::upstream::{Lease, Status, Upstream};
