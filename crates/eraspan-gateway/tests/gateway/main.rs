//! The gateway in memory, under paused time.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failed step fails its test")]

mod config;
mod dialects;
mod lists;
mod reload;
mod resources;
mod sleep;
mod stopping;
mod support;
mod tools;
