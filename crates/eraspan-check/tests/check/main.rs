//! Each check against a peer that passes it and one that fails it, and the tap between two peers.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failed step fails its test")]

mod client;
mod mock;
mod server;
mod support;
mod tap;
