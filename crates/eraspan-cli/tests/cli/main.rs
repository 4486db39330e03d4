//! The built binary, with real child processes and loopback sockets.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a failed step fails its test")]

mod aliases;
mod certificates;
mod check;
mod children;
mod commands;
#[cfg(any(target_os = "linux", windows))]
mod connect_files;
#[cfg(any(target_os = "linux", windows))]
mod connect_rules;
#[cfg(any(target_os = "linux", windows))]
mod connect_running;
#[cfg(any(target_os = "linux", windows))]
mod connect_undo;
mod context;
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
mod hooks;
mod hooks_remote;
#[cfg(any(target_os = "linux", windows))]
mod host;
#[cfg(any(target_os = "linux", windows))]
mod host_rules;
#[cfg(any(target_os = "linux", windows))]
mod import;
mod inheritance;
mod issuer;
mod login;
#[cfg(any(target_os = "linux", windows))]
mod manage;
mod nesting;
mod offered;
mod policy;
mod reload;
mod scripts;
mod search;
mod seeing;
#[cfg(feature = "semantic")]
mod semantic;
mod serve;
mod stdio;
mod store_config;
#[cfg(unix)]
mod store_gateway;
#[cfg(unix)]
mod store_processes;
#[allow(dead_code, reason = "the store's own tests use the rest")]
#[path = "../../../eraspan-cluster/tests/cluster/store_server.rs"]
mod store_server;
mod support;
mod tap;
mod tasks;
#[cfg(any(target_os = "linux", windows))]
mod user_files;
#[cfg(windows)]
mod windows;
