//! The gateway behind the `eraspan` binary: it reads a config, keeps its servers running, and serves them.
//!
//! This crate exists for that binary. To build on eraspan, use the `eraspan` crate.

mod combined;
#[doc(hidden)]
pub mod config;
mod demo;
mod endpoint;
mod gateway;
mod instance;
mod reload;
mod roster;
mod server;
mod status;
mod tenants;

#[doc(hidden)]
pub use {
    config::{Config, guard_by_environment},
    demo::demo_server,
    gateway::Gateway,
    status::ServerStatus,
};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(20260728);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
