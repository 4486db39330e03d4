//! Several gateways as one, behind a load balancer that knows nothing of sessions.
//!
//! `replicas` routes requests between them over a [`Backplane`], and `store` implements that on Valkey or Redis.
//! This crate exists for the `eraspan` binary, and may change in any release.

mod backplane;
mod replicas;
mod store;

pub use self::backplane::Backplane;
pub use self::replicas::{MayIsolate, Replicas};
pub use self::store::{
    Credentials, RedisStore, SharedRemainders, SharedStore, StoreAddress, StoreConfig, release_locks,
};
