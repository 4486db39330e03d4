//! The built binary, with real child processes and loopback sockets.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failed step fails its test")]

#[cfg(unix)]
mod aliases;
mod certificates;
mod check;
#[cfg(unix)]
mod children;
mod commands;
#[cfg(target_os = "linux")]
mod connect_files;
#[cfg(target_os = "linux")]
mod connect_rules;
#[cfg(target_os = "linux")]
mod connect_running;
#[cfg(target_os = "linux")]
mod connect_undo;
#[cfg(unix)]
mod context;
#[cfg(unix)]
mod dialects;
#[cfg(unix)]
mod floods;
#[cfg(unix)]
mod guard_children;
mod guard_jwt;
#[cfg(target_os = "linux")]
mod guard_own_user;
mod guard_revocation;
mod guard_rules;
mod guard_tls;
mod hidden_tools;
#[cfg(unix)]
mod hooks;
mod hooks_remote;
#[cfg(target_os = "linux")]
mod host;
#[cfg(target_os = "linux")]
mod host_rules;
#[cfg(target_os = "linux")]
mod import;
#[cfg(unix)]
mod inheritance;
mod issuer;
#[cfg(unix)]
mod login;
#[cfg(target_os = "linux")]
mod manage;
#[cfg(unix)]
mod nesting;
mod offered;
mod policy;
mod reload;
mod search;
mod seeing;
#[cfg(feature = "semantic")]
mod semantic;
mod serve;
mod stdio;
#[cfg(unix)]
mod store_config;
#[cfg(unix)]
mod store_gateway;
#[cfg(unix)]
mod store_processes;
#[cfg(unix)]
#[allow(dead_code, reason = "the store's own tests use the rest")]
#[path = "../../../eraspan-cluster/tests/cluster/store_server.rs"]
mod store_server;
mod support;
mod tap;
mod tasks;
#[cfg(target_os = "linux")]
mod user_files;
