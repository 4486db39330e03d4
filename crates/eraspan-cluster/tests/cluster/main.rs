//! Replicas on a store in memory, and the store on a real Valkey or Redis.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod fleet;
mod named_clients;
mod pinning;
mod processes;
mod replicas;
mod session_owner;
mod store;
#[allow(dead_code, reason = "the binary's tests use the rest")]
mod store_server;
#[allow(dead_code, unused_imports, reason = "the library's tests use the rest")]
#[path = "../../../eraspan/tests/eraspan/support/mod.rs"]
mod support;
