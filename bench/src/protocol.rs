//! The parts of MCP that both the echo server and the load generator speak.

use hyper::header::HeaderName;

pub const TOOL: &str = "echo";
pub const ENDPOINT: &str = "/mcp";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// A gateway that has no tokens ignores it. It is also the replicas' key.
pub const TOKEN: &str = "the-benchmark-has-no-secret-to-keep";

/// In which the balancer names the replicas that it tried.
pub const REPLICA_HEADER: HeaderName = HeaderName::from_static("x-replica");
pub const CLIENT_HEADER: HeaderName = HeaderName::from_static("eraspan-client");
pub const METHOD_HEADER: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME_HEADER: HeaderName = HeaderName::from_static("mcp-name");
pub const REVISION_HEADER: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");

/// What follows [`TOOL`] in the name at this place in the list.
pub fn tool_suffix(place: usize) -> String {
    if place == 0 { String::new() } else { format!("-{place:05}") }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Era {
    Legacy,
    Modern,
}

impl Era {
    pub const BOTH: [Self; 2] = [Self::Legacy, Self::Modern];

    pub fn name(self) -> &'static str {
        match self {
            Self::Legacy => "legacy",
            Self::Modern => "modern",
        }
    }

    pub fn revision(self) -> &'static str {
        match self {
            Self::Legacy => "2025-11-25",
            Self::Modern => "2026-07-28",
        }
    }
}
