//! The gateway in memory, under paused time.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failed step fails its test")]

mod apps;
mod config;
mod dialects;
mod host_limits;
mod links;
mod lists;
mod reload;
mod resources;
mod search;
mod sleep;
mod stopping;
mod support;
mod task_server;
mod tasks;
mod tools;
