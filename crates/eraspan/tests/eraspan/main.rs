#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod bad_input;
mod cancelling;
mod changes;
mod children;
mod detection_http;
mod detection_stdio;
mod edge_guard;
mod edge_legacy;
mod edge_limits;
mod edge_modern;
mod field_faults;
mod lists;
mod logs;
mod older_revisions;
mod opening;
mod parking;
mod proxy;
mod questions;
mod recovery;
mod requests;
mod sharing;
mod support;
mod timeouts;
mod untouched;
mod upstream_headers;
mod upstream_streams;
