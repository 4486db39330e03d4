//! The built binary, with real child processes and loopback sockets.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failed step fails its test")]

mod check;
mod serve;
mod stdio;
mod support;
mod tap;
