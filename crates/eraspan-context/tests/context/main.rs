//! Every surface in memory, the stores on disk, and the example as real processes.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failed step fails its test")]

mod cursor;
#[cfg(unix)]
mod example;
mod lineage;
mod mistakes;
mod notices;
mod providers;
mod state;
mod stores;
mod support;
