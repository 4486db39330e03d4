//! The built binary, with real child processes and loopback sockets.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failed step fails its test")]

#[cfg(unix)]
mod aliases;
mod certificates;
mod check;
#[cfg(unix)]
mod children;
mod commands;
#[cfg(unix)]
mod dialects;
mod hidden_tools;
#[cfg(target_os = "linux")]
mod import;
#[cfg(unix)]
mod nesting;
mod offered;
mod reload;
mod serve;
mod stdio;
mod support;
mod tap;
