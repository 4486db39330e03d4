//! What the crates of eraspan share: the [`Service`] trait, its [`Caller`], errors, questions and changes.
//!
//! Programs use these through the `eraspan` crate. What that crate does not export may change in any release.

#![warn(missing_docs)]

#[allow(missing_docs, reason = "the facade exports only `set_max_buffered_bytes`")]
pub mod budget;
#[allow(missing_docs, reason = "the facade exports only `Caller` and `ClientAddress`")]
pub mod caller;
mod changes;
mod client;
mod error;
mod extensions;
pub mod files;
#[allow(missing_docs, reason = "not in the facade")]
pub mod io;
mod list_item;
mod listing;
#[allow(missing_docs, reason = "not in the facade")]
pub mod outbox;
pub mod question;
pub mod rounds;
pub mod schema;
pub mod seal;
mod service;
mod session;
pub mod settings;
pub mod task;
pub mod text;
pub mod time_slice;
mod tool;
pub mod types;
pub mod variable;
pub mod wait;

pub use caller::{Caller, ClientAddress};
pub use changes::{Announcement, ChangeHub, ChangeSink, Watch};
pub use client::{ClientId, ClientKind, ClientUse, KnownClient};
pub use eraspan_proto::{
    Change, ClientCapabilities, Era, Filter, Json, ListKind, LogLevel, Notification, Object, Request,
    Revision, RpcError, SyntaxError, code, method,
};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use extensions::Extensions;
pub use list_item::ListItem;
pub use listing::{Entry, Listing, Pages};
pub use question::Question;
pub use seal::random_token;
pub use service::{Description, InputRound, Outcome, Reply, Service, answer_list};
pub use session::Session;
pub use text::printable;
pub use tool::PreparedTool;

/// The future that a [`Service`]'s methods return.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// For the tables that every call looks into, where SipHash would cost a thirtieth of the call.
pub type FastMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// The default limit on one message, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
