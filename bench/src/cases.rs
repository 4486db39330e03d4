//! What is measured, and the targets it must meet.

use std::fmt;

use crate::load::Work;
use crate::protocol::Era;

pub const CONNECTIONS: usize = 32;
pub const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    /// How the gateway reaches the server. nginx always uses HTTP.
    pub transport: Transport,
    pub work: Work,
    pub servers: &'static [Era],
    pub measure: Measure,
    /// The gateway's figure, as a multiple of nginx's.
    pub max_ratio: f64,
    /// The gateway's peak `RssAnon`.
    pub max_anonymous_mib: Option<f64>,
    /// Whether the config has the `agents` built-in and a provider, which these calls must not pay for.
    pub has_agents: bool,
    /// Its heading in the chart. Other gateways run the workloads that have one.
    pub title: Option<&'static str>,
}

const SMALL: Workload = Workload {
    name: "http-64B",
    transport: Transport::Http,
    work: Work::SMALL_CALL,
    servers: &Era::BOTH,
    measure: Measure::Cpu,
    max_ratio: 1.2,
    max_anonymous_mib: Some(8.0),
    has_agents: false,
    title: Some("64 B, to an HTTP server"),
};
const STDIO: Workload = Workload {
    name: "stdio-64B",
    transport: Transport::Stdio,
    max_ratio: 0.8,
    title: Some("64 B, to a stdio server"),
    ..SMALL
};
const PLAIN: Workload = Workload { max_anonymous_mib: None, title: None, ..SMALL };

pub const WORKLOADS: &[Workload] = &[
    SMALL,
    STDIO,
    Workload {
        name: "code-16KiB",
        work: Work::CallWithCode { text_bytes: 16 << 10 },
        max_ratio: 1.3,
        ..PLAIN
    },
    Workload {
        name: "code-1MiB",
        work: Work::CallWithCode { text_bytes: MIB },
        max_ratio: 1.5,
        title: Some("1 MiB of source code each way, to an HTTP server"),
        ..PLAIN
    },
    Workload { name: "text-1MiB", work: Work::Call { text_bytes: MIB }, max_ratio: 1.3, ..PLAIN },
    Workload { name: "agents-64B", servers: &[Era::Modern], has_agents: true, title: None, ..STDIO },
    // A list that is not built again costs no more than passing its bytes on.
    Workload {
        name: "list-1000",
        work: Work::List { tools: 1_000 },
        servers: &[Era::Modern],
        max_ratio: 1.0,
        ..PLAIN
    },
    Workload { name: "latency", measure: Measure::Latency, max_ratio: 1.3, ..PLAIN },
    Workload { name: "cold-start", measure: Measure::ColdStart, max_ratio: 1.5, ..PLAIN },
];

#[derive(Clone, Copy)]
pub enum Transport {
    Http,
    Stdio,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    /// For each request, at [`CONNECTIONS`] connections.
    Cpu,
    /// The median time of a call on one connection.
    Latency,
    /// From the start of the program to the reply to the first call.
    ColdStart,
}

#[derive(Clone, Copy)]
pub struct Case {
    pub workload: &'static Workload,
    pub client: Era,
    pub server: Era,
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}-to-{}", self.workload.name, self.client.name(), self.server.name())
    }
}

/// A library server's CPU per call, as a multiple of rmcp's.
pub const MAX_LIBRARY_RATIO: f64 = 0.5;

/// A client of this era calls the echo servers directly.
#[derive(Clone, Copy)]
pub struct LibraryCase(pub Era);

impl fmt::Display for LibraryCase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "library-64B/{}", self.0.name())
    }
}

pub fn library() -> impl Iterator<Item = LibraryCase> {
    Era::BOTH.into_iter().map(LibraryCase)
}

/// Every workload in each of its pairings of eras.
pub fn gateway() -> impl Iterator<Item = Case> {
    WORKLOADS.iter().flat_map(|workload| {
        Era::BOTH.into_iter().flat_map(move |client| {
            workload.servers.iter().map(move |&server| Case { workload, client, server })
        })
    })
}
