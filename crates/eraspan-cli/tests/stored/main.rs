//! Opens what an earlier build stored: a file or record of every format, from the folder `v1`.
//!
//! These tests only run the binary, so they stay as they are when the code behind a format changes.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a failed step fails its test")]

mod catalogues;
mod connected;
mod context;
mod fixtures;
mod gateway;
mod logins;
mod mock;
mod redis;
#[allow(dead_code, reason = "the target `cli` uses the rest")]
#[path = "../../../eraspan-cluster/tests/cluster/store_server.rs"]
mod store_server;
#[allow(dead_code, reason = "the target `cli` uses the rest")]
#[path = "../cli/support.rs"]
mod support;
mod tap;
