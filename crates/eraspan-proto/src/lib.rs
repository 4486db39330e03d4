//! The MCP wire layer of eraspan: no I/O, no clock, and no JSON tree.
//!
//! A message stays the bytes that it arrived as. An [`Object`] finds the members of one level and
//! splices edits in, so unknown fields, key order, escapes and number spellings survive.
//!
//! ```
//! use eraspan_proto::Object;
//!
//! let mut params = Object::parse(r#"{"name": "a__add", "n": 1.10}"#)?;
//! params.set("name", "add");
//! assert_eq!(params.to_string(), r#"{"name": "add", "n": 1.10}"#);
//! # Ok::<(), eraspan_proto::SyntaxError>(())
//! ```
//!
//! Items that these pages do not show serve the other eraspan crates and may change in any release.

#![warn(missing_docs)]

mod capabilities;
mod change;
mod error;
mod json;
mod level;
mod list;
mod request;
mod revision;
mod salvage;

pub mod code;
pub mod method;

#[doc(hidden)]
pub mod convert;
#[doc(hidden)]
pub mod detect;
#[doc(hidden)]
pub mod framing;
#[doc(hidden)]
pub mod header;
#[doc(hidden)]
pub mod message;
#[doc(hidden)]
pub mod meta;
#[doc(hidden)]
pub mod repair;
pub mod task;

pub use capabilities::ClientCapabilities;
pub use change::{Change, Filter};
pub use error::RpcError;
pub use json::{Json, Object, SyntaxError};
pub use level::LogLevel;
pub use list::ListKind;
pub use request::{Notification, Request};
pub use revision::{Era, Revision};
