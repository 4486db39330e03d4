//! Who is calling the gateway over HTTP, and what they may use.
//!
//! The `gate` proves an identity, by a static token or by a `jwt` that the issuer's `keys` verify, and gives the
//! request a `pass`. Whatever routes or lists then asks the pass, which asks the `rules`.

mod gate;
mod jwt;
mod keys;
mod pass;
mod principals;
mod rate;
mod resource;
mod rules;
mod shared_rate;

pub(crate) use self::gate::Gate;
pub(crate) use self::jwt::PRINCIPAL_PREFIX;
pub(crate) use self::pass::{allows, demand, is_admin, on_forgotten, shapes_lists};
pub(crate) use self::rate::Rate;
pub(crate) use self::rules::{EVERYONE, OPERATOR, Rules};
