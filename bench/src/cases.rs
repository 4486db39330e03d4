//! What is measured, and the targets it must meet.

use std::fmt;

use crate::protocol::Era;

pub const CONNECTIONS: usize = 32;
pub const MIB: usize = 1 << 20;

#[rustfmt::skip]
const WORKLOADS: &[Workload] = &[
    Workload { name: "http-64B",  transport: Transport::Http,  text_bytes: 64,  max_ratio: 3.0, max_anonymous_mib: Some(24.0) },
    Workload { name: "stdio-64B", transport: Transport::Stdio, text_bytes: 64,  max_ratio: 2.5, max_anonymous_mib: Some(24.0) },
    Workload { name: "http-1MiB", transport: Transport::Http,  text_bytes: MIB, max_ratio: 6.0, max_anonymous_mib: None },
];

pub struct Workload {
    pub name: &'static str,
    /// How the gateway reaches the server. nginx always uses HTTP.
    pub transport: Transport,
    /// The length of the text that each call sends and gets back.
    pub text_bytes: usize,
    /// The gateway's CPU per call, as a multiple of nginx's.
    pub max_ratio: f64,
    /// The gateway's peak `RssAnon`.
    pub max_anonymous_mib: Option<f64>,
}

#[derive(Clone, Copy)]
pub enum Transport {
    Http,
    Stdio,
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
pub const LIBRARY_TEXT_BYTES: usize = 64;

/// A client of this era calls the echo servers directly.
#[derive(Clone, Copy)]
pub struct LibraryCase(pub Era);

impl fmt::Display for LibraryCase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "library-{LIBRARY_TEXT_BYTES}B/{}", self.0.name())
    }
}

pub fn library() -> impl Iterator<Item = LibraryCase> {
    Era::BOTH.into_iter().map(LibraryCase)
}

/// Every workload in every pairing of eras.
pub fn gateway() -> impl Iterator<Item = Case> {
    WORKLOADS.iter().flat_map(|workload| {
        Era::BOTH
            .into_iter()
            .flat_map(move |client| Era::BOTH.map(|server| Case { workload, client, server }))
    })
}
