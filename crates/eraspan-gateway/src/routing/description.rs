//! Builds the capabilities and instructions of an endpoint that has several servers.

use eraspan::{Caller, Description, Error, Object, Result};
use eraspan_core::printable;
use futures_util::future::join_all;

use super::instructions;
use super::view::View;
use crate::host_limits::HostLimits;

/// Hosts cut instructions short, so one server's error must leave room for the others.
const MAX_CAUSE_CHARACTERS: usize = 480;

/// One server's part in the description.
struct Part<'a> {
    name: &'a str,
    described: Result<Description>,
    /// Why it is down, if it is described all the same.
    failure: Option<Error>,
}

impl View {
    async fn parts(&self, caller: &Caller) -> Vec<Part<'_>> {
        let servers = self.allowed(caller).filter(|server| !self.members[*server].server.is_builtin());
        join_all(servers.map(async |place| {
            let server = &self.members[place].server;
            let described = server.stack.describe(&self.with_deadline(place, self.list_wait(), caller)).await;
            Part { name: &server.name, described, failure: server.failure_for(caller) }
        }))
        .await
    }

    /// Whether the caller's host takes less than the whole instructions.
    pub async fn cuts_instructions(&self, caller: &Caller) -> bool {
        let Some(limit) = instructions_limit(caller) else { return false };
        instructions::exceed(&sections(&self.parts(caller).await, caller), limit)
    }

    pub async fn read_instructions(&self, caller: &Caller) -> Object {
        instructions::contents(&sections(&self.parts(caller).await, caller))
    }

    pub async fn describe(&self, caller: &Caller) -> Description {
        let parts = self.parts(caller).await;
        // A server that starts late may bring any of these, and a client asks only once.
        let announced = || Object::new().with("listChanged", true);
        let mut description = Description::new("eraspan", env!("CARGO_PKG_VERSION"))
            .with_capability("tools", announced())
            .with_capability("prompts", announced())
            .with_capability("resources", announced().with("subscribe", true))
            .with_capability("completions", Object::new())
            .with_capability("logging", Object::new());
        for name in ["experimental", "extensions"] {
            let mut merged = Object::new();
            for settings in parts.iter().filter_map(|part| part.described.as_ref().ok()?.capability(name)) {
                for (key, value) in settings.iter() {
                    if !merged.contains(&key) {
                        merged.set(key.into_owned(), value);
                    }
                }
            }
            if !merged.is_empty() {
                description = description.with_capability(name, merged);
            }
        }
        if parts.is_empty() {
            description
        } else {
            let limit = instructions_limit(caller).unwrap_or(usize::MAX);
            description.with_instructions(&instructions::within(&sections(&parts, caller), limit))
        }
    }
}

fn instructions_limit(caller: &Caller) -> Option<usize> {
    HostLimits::of(caller)?.instructions_length
}

/// Hosts show `_meta` to nobody, so this is where a model learns which servers there are and which are missing.
fn sections(parts: &[Part<'_>], caller: &Caller) -> Vec<String> {
    let names: Vec<String> = parts.iter().map(|part| one_line(part.name)).collect();
    let mut sections =
        vec![format!("This gateway offers the tools of these MCP servers: {}.", names.join(", "))];
    let unavailable: Vec<String> = (parts.iter())
        .filter_map(|part| part.described.as_ref().err().or(part.failure.as_ref()))
        .map(|error| format!("- {}", shortened(&one_line(&error.message_for(caller)))))
        .collect();
    if !unavailable.is_empty() {
        sections.push(format!(
            "These are unavailable at the moment. If a task needs one, tell the user why; `eraspan status` checks them \
             again.\n{}",
            unavailable.join("\n")
        ));
    }
    for part in parts {
        if let Some(own) = part.described.as_ref().ok().and_then(Description::instructions) {
            sections.push(format!("# {}\n\n{own}", one_line(part.name)));
        }
    }
    sections
}

fn one_line(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Leaves out the middle, because a message ends with its remedy or with the last line of a child's stderr.
fn shortened(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= MAX_CAUSE_CHARACTERS {
        return text.to_owned();
    }
    let half = MAX_CAUSE_CHARACTERS / 2;
    characters[..half].iter().chain(&[' ', '…', ' ']).chain(&characters[characters.len() - half..]).collect()
}
