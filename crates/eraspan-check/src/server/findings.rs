//! Lists the checks of a server, and combines their findings into a report.

use std::fmt::Display;
use std::sync::Arc;

use eraspan::upstream::Transport;
use eraspan_upstream::raw::Peer;

use crate::{Check, Status};

pub(super) mod id {
    pub const ERAS: &str = "eras";
    pub const PROBE: &str = "probe";
    pub const NEGOTIATION: &str = "negotiation";
    pub const DISCOVER: &str = "discover";
    pub const UNKNOWN_REVISION: &str = "unknown-revision";
    pub const REQUIRED_META: &str = "required-meta";
    pub const UNKNOWN_METHOD: &str = "unknown-method";
    pub const RESULT_FIELDS: &str = "result-fields";
    pub const CAPABILITIES: &str = "capabilities";
    pub const CURSORS: &str = "cursors";
    pub const NAMES: &str = "names";
    pub const SCHEMAS: &str = "schemas";
    pub const PARAM_HEADERS: &str = "x-mcp-header";
    pub const HEADERS: &str = "headers";
    pub const STATUSES: &str = "statuses";
    pub const ORIGIN: &str = "origin";
    pub const STDOUT: &str = "stdout";
    pub const READINESS: &str = "ready-for-2026-07-28";
}

/// The order of the report, with what each check needs in order to run.
const ORDER: &[(&str, &str)] = &[
    (id::ERAS, "a server that answers"),
    (id::PROBE, "a server that is only legacy, and no pinned protocol"),
    (id::NEGOTIATION, "the legacy era"),
    (id::DISCOVER, "the modern era"),
    (id::UNKNOWN_REVISION, "the modern era"),
    (id::REQUIRED_META, "the modern era"),
    (id::UNKNOWN_METHOD, "a revision in common"),
    (id::RESULT_FIELDS, "a revision in common"),
    (id::CAPABILITIES, "a revision in common"),
    (id::CURSORS, "a list"),
    (id::NAMES, "something listed"),
    (id::SCHEMAS, "a tool"),
    (id::PARAM_HEADERS, "a tool that uses it"),
    (id::HEADERS, "Streamable HTTP in 2025-06-18 or later"),
    (id::STATUSES, "Streamable HTTP"),
    (id::ORIGIN, "HTTP"),
    (id::STDOUT, "stdio"),
];

/// How many findings of one status a check shows, and how many more it counts.
const SHOWN: usize = 3;
const COUNTED: usize = 100;

#[derive(Default)]
pub(super) struct Findings {
    all: Vec<Check>,
    /// How many of them were found in the modern era, which is checked first.
    modern: usize,
}

impl Findings {
    pub fn pass(&mut self, id: &'static str, detail: impl Display) {
        self.add(Check::new(id, Status::Pass, detail));
    }

    pub fn note(&mut self, id: &'static str, detail: impl Display) {
        self.add(Check::new(id, Status::Note, detail));
    }

    pub fn fail(&mut self, id: &'static str, sent: impl Display, got: impl Display, rule: impl Display) {
        self.add(Check::breach(id, Status::Fail, sent, got, rule));
    }

    /// A breach of what the specification only recommends.
    pub fn advise(&mut self, id: &'static str, sent: impl Display, got: impl Display, rule: impl Display) {
        self.add(Check::breach(id, Status::Note, sent, got, rule));
    }

    fn add(&mut self, finding: Check) {
        let alike =
            || self.all.iter().filter(|other| (other.id, other.status) == (finding.id, finding.status));
        if alike().count() < SHOWN + COUNTED && alike().all(|other| other.lines != finding.lines) {
            self.all.push(finding);
        }
    }

    pub fn end_modern_era(&mut self) {
        self.modern = self.all.len();
    }

    pub fn failed_in_modern_era(&self) -> Vec<&'static str> {
        let counts = |(place, finding): &(usize, &Check)| {
            finding.status == Status::Fail && (*place < self.modern || finding.id == id::DISCOVER)
        };
        let failed =
            |id: &&str| self.all.iter().enumerate().filter(counts).any(|(_, finding)| finding.id == *id);
        ORDER.iter().map(|(id, _)| *id).filter(failed).collect()
    }

    pub fn into_checks(self, peer: &Arc<Peer>, transport: Transport) -> impl Iterator<Item = Check> {
        let shares_a_revision =
            self.all.iter().any(|found| (found.id, found.status) == (id::ERAS, Status::Pass));
        ORDER.iter().map(move |&(id, needs)| {
            let needs = if shares_a_revision { needs } else { "a revision in common" };
            let applies = id != id::STDOUT || transport == Transport::Stdio;
            let own = || self.all.iter().filter(|finding| finding.id == id && applies);
            let Some(status) = own().map(|finding| finding.status).max() else {
                return Check::new(id, Status::Skip, format!("needs {needs}"));
            };
            let weightiest = || own().filter(|finding| finding.status == status);
            let shown = if status == Status::Pass { COUNTED } else { SHOWN };
            let mut lines: Vec<String> = weightiest()
                .take(shown)
                .flat_map(|finding| &finding.lines)
                .map(|line| peer.mask(line.clone()))
                .collect();
            match weightiest().skip(shown).count() {
                0 => {}
                COUNTED => lines.push(format!("and {COUNTED} or more others")),
                more => lines.push(format!("and {more} more")),
            }
            Check { id, status, lines }
        })
    }
}
