//! One line in the log for each call: who, which server and tool, how it ended and how long it took.

use std::time::Duration;

use eraspan::{Caller, Request, method, printable};
use tracing::Level;

const TARGET: &str = "eraspan::audit";
/// Stands for what a line has none of.
const NONE: &str = "-";

/// A call that is still to be written down.
pub(crate) struct Entry {
    principal: Option<String>,
    method: String,
    /// A tool's or a prompt's. A URI is an argument, and can hold a secret.
    name: Option<String>,
}

impl Entry {
    /// There is none if it would not be logged. Where nobody has a name, it takes the debug level.
    pub fn begin(principal: Option<&str>, request: &Request) -> Option<Entry> {
        let is_wanted = match principal {
            Some(_) => tracing::enabled!(target: TARGET, Level::INFO),
            None => tracing::enabled!(target: TARGET, Level::DEBUG),
        };
        let is_named = matches!(request.method(), method::CALL_TOOL | method::GET_PROMPT);
        let shown = |text: &str| printable(&format!("{text:.256}"));
        is_wanted.then(|| Entry {
            principal: principal.map(printable),
            method: shown(request.method()),
            name: request.target().filter(|_| is_named).map(|name| shown(&name)),
        })
    }

    pub fn end(&self, server: Option<&str>, outcome: &str, took: Duration) {
        tracing::info!(
            target: TARGET,
            principal = self.principal.as_deref().unwrap_or(NONE),
            server = printable(server.unwrap_or(NONE)),
            method = self.method,
            tool = self.name.as_deref().unwrap_or(NONE),
            outcome,
            duration_ms = took.as_micros() as f64 / 1e3,
            "audit"
        );
    }
}

/// Writes down a call that reached no server.
pub(crate) fn refused(principal: Option<&str>, server: Option<&str>, request: &Request, outcome: &str) {
    Entry::begin(principal, request).iter().for_each(|entry| entry.end(server, outcome, Duration::ZERO));
}

/// Writes down a visit to the endpoint of a server that the principal may not use. Its body is not read.
pub(crate) fn turned_away(principal: &str, server: &str) {
    let entry = Entry { principal: Some(printable(principal)), method: NONE.into(), name: None };
    entry.end(Some(&format!("{server:.256}")), "forbidden", Duration::ZERO);
}

/// The error for a tool that the caller may not use, which is that for one that does not exist.
pub(crate) fn forbidden(caller: &Caller, server: &str, request: &Request) -> eraspan::Error {
    refused(caller.principal(), Some(server), request, "forbidden");
    let kind = match request.method() {
        method::GET_PROMPT => eraspan::ListKind::Prompts,
        _ => eraspan::ListKind::Tools,
    };
    eraspan::Error::unknown_item(kind, &request.target().unwrap_or_default())
}
