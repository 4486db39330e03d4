//! What the hosts allow for a tool's name and for a server's instructions.

use eraspan::Caller;

/// One host's limits, if its entry for us is called `eraspan`.
pub(crate) struct HostLimits {
    /// How the `name` of its `clientInfo` begins, in lower case.
    client: &'static str,
    /// What its own limit leaves of a name after its prefix.
    pub name_length: usize,
    /// In UTF-16 units, as JavaScript counts.
    pub instructions_length: Option<usize>,
}

const fn names(client: &'static str, limit: usize, prefix: &str) -> HostLimits {
    HostLimits { client, name_length: limit - prefix.len(), instructions_length: None }
}

pub(crate) const HOSTS: [HostLimits; 6] = [
    HostLimits { instructions_length: Some(4_096), ..names("claude-code", 64, "mcp__eraspan__") },
    names("codex", 64, "mcp__eraspan__"),
    names("gemini-cli", 63, "mcp_eraspan_"),
    names("opencode", 64, "eraspan_"),
    names("cursor", 60, "eraspan:"),
    names("visual studio code", 64, "mcp_eraspan_"),
];

impl HostLimits {
    /// The limits of the caller's host, if that is a known one.
    pub fn of(caller: &Caller) -> Option<&'static HostLimits> {
        let info = caller.info()?.to_object()?;
        let name = info.str("name")?;
        HOSTS.iter().find(|host| {
            name.get(..host.client.len()).is_some_and(|start| start.eq_ignore_ascii_case(host.client))
        })
    }
}
