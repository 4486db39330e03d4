//! OAuth tokens for a server at a URL.
//!
//! `authorizer` holds the token in use, and `renewal` finds the next one: in the stored `records`, by a refresh,
//! or by `discovery`, `registration` and a `login`. Each of their requests passes the checks in `fetch`.

mod address_class;
mod agent;
mod authorizer;
mod challenge;
mod discovery;
mod fetch;
mod file_store;
mod key;
mod login;
mod records;
mod redirect;
mod registration;
mod renewal;
mod settings;
mod store;
mod tokens;

use eraspan_core::{Error, ErrorKind};

pub(crate) use self::agent::Agent;
pub(crate) use self::authorizer::{Authorizer, TokenChange, without_login};
pub(crate) use self::challenge::Challenge;
pub use self::discovery::issuer_metadata_urls;
pub(crate) use self::fetch::TIMEOUT as FETCH_TIMEOUT;
pub use self::file_store::FileStore;
pub use self::key::PrivateKey;
pub use self::settings::{Grant, OAuth};
pub use self::store::{CredentialStore, Lock, MemoryStore};

fn refused(why: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::Unauthorized, why)
}

fn misconfigured(why: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::Config, why)
}
