//! Who is calling the gateway over HTTP, and what they may use.
//!
//! The `gate` authenticates a request, by a static token or by a `jwt` that the issuer's `keys` verify, and gives it a
//! `grant`. The grant answers for the config's rules wherever something is routed, listed or called.

pub(crate) mod audit;
mod gate;
mod grant;
mod jwt;
mod keys;
mod own_user;
mod principals;
mod refused_tokens;
mod resource;
mod revocation;
mod shared_rate;
mod short_scopes;

pub(crate) use self::gate::{Gate, METRICS_PATH};
pub(crate) use self::grant::{
    allows, demand, is_admin, is_restricted, keep_allowed, may_use_server, on_forgotten, shapes_lists,
};
pub use self::own_user::OwnUser;
pub(crate) use self::revocation::{Membership, end_when_revoked, limit_watch, unless_revoked};
