//! `eraspan check`: what a server really speaks, and which rules it breaks. No tool is ever called.

mod arrival;
mod definitions;
mod exchange;
mod findings;
mod legacy;
mod link;
mod lists;
mod modern;
mod origin;
mod probe;
mod schema;
mod wire;

use std::sync::Arc;

use eraspan::upstream::{Protocol, Transport};
use eraspan::{Era, Error, ErrorKind, Result, Revision};
use eraspan_upstream::raw::{Peer, Workaround};

use self::exchange::{Exchange, Outcome};
use self::findings::{Findings, id};
use self::link::Link;
use crate::{Check, Status};

const NO_SUCH_METHOD: &str = "eraspan-check/no-such-method";
const UNKNOWN_REVISION: &str = "2099-01-01";

/// Checks one server. The error says why that could not be finished.
pub async fn check(peer: &Arc<Peer>) -> Result<Vec<Check>> {
    let mut run = Run {
        peer,
        transport: peer.transport(),
        findings: Findings::default(),
        spoken: Vec::new(),
        discovered: None,
        refusals: Vec::new(),
    };
    if run.wants(Revision::V2026_07_28) {
        run.check_modern_era().await?;
    }
    run.check_legacy_era().await?;
    run.judge_eras()?;
    run.judge_workarounds();
    let readiness = run.readiness();
    Ok(run.findings.into_checks(peer, run.transport).chain([readiness]).collect())
}

/// The report on a server that could not be checked.
pub fn unchecked(error: &Error) -> Vec<Check> {
    vec![Check::new(id::ERAS, Status::Fail, error)]
}

struct Run<'a> {
    peer: &'a Arc<Peer>,
    transport: Transport,
    findings: Findings,
    /// The revisions that it was seen to speak, newest first.
    spoken: Vec<Revision>,
    /// The `server/discover` that succeeded.
    discovered: Option<Exchange>,
    /// The openings that led nowhere.
    refusals: Vec<Exchange>,
}

impl<'a> Run<'a> {
    fn wants(&self, revision: Revision) -> bool {
        match self.peer.options.protocol {
            Protocol::Era(era) => era == revision.era(),
            Protocol::Revision(pinned) => pinned == revision,
            _ => true,
        }
    }

    fn speaks(&self, era: Era) -> bool {
        self.spoken.iter().any(|revision| revision.era() == era)
    }

    /// Ends a link, and scores what it carried besides answers.
    async fn close(&mut self, link: Link<'a>) {
        let strays = link.close().await;
        let (check, rule) = match self.transport {
            Transport::Stdio => {
                (id::STDOUT, "stdout carries only MCP messages, one on a line; logs belong on stderr")
            }
            _ => (id::STATUSES, "an event stream carries only MCP messages"),
        };
        self.findings.pass(id::STDOUT, "nothing but MCP messages");
        for stray in strays {
            self.findings.fail(check, stray.after, format!("stray output, {}", stray.what), rule);
        }
    }

    /// Reports what the HTTP client had to work around during the other checks.
    fn judge_workarounds(&mut self) {
        for fault in self.peer.workarounds() {
            let (got, rule) = match fault {
                Workaround::Gzip => {
                    ("a compressed reply", "a server that is asked for identity compresses nothing")
                }
                Workaround::FoldedHeader => {
                    ("a header on several lines", "HTTP/1.1 forbids folding, and most clients reject it")
                }
                Workaround::Cookie => {
                    ("a cookie", "most MCP clients keep none, so no session may depend on one")
                }
                Workaround::ShortKeepAlive => (
                    "a Keep-Alive timeout below 5 s",
                    "many clients use an idle connection for longer, and their calls then fail",
                ),
                _ => continue,
            };
            if fault == Workaround::FoldedHeader {
                self.findings.fail(id::HEADERS, "a request", got, rule);
            } else {
                self.findings.advise(id::HEADERS, "a request", got, rule);
            }
        }
    }

    fn judge_eras(&mut self) -> Result<()> {
        if self.spoken.is_empty() {
            let was_heard =
                |refusal: &Exchange| !matches!(refusal.outcome, Outcome::Silent(_) | Outcome::Lost(_));
            if let Some(last) = self.refusals.last().filter(|_| !self.refusals.iter().any(was_heard)) {
                return Err(match &last.outcome {
                    Outcome::Lost(error) => error.clone(),
                    _ => self.peer.error(
                        ErrorKind::Unreachable,
                        format!("{} got {last}; check that it is an MCP server", last.sent),
                    ),
                });
            }
            let rule = match Revision::ALL.iter().any(|old| old.era() == Era::Legacy && self.wants(*old)) {
                true => "a server answers server/discover, or initialize with a known revision",
                false => "a server of 2026-07-28 answers server/discover",
            };
            for refusal in &self.refusals {
                self.findings.fail(id::ERAS, &refusal.sent, refusal, rule);
            }
            return Ok(());
        }
        let era = match (self.speaks(Era::Modern), self.speaks(Era::Legacy)) {
            (true, true) => "both eras",
            (true, false) => "the modern era",
            _ => "the legacy era",
        };
        self.findings
            .pass(id::ERAS, format!("{era} over {}: {}", self.transport, Revision::join(&self.spoken)));
        self.judge_claimed_revisions();
        Ok(())
    }

    fn readiness(&self) -> Check {
        let note = |detail: String| Check::new(id::READINESS, Status::Note, detail);
        if !self.wants(Revision::V2026_07_28) {
            return Check::new(id::READINESS, Status::Skip, "the protocol is pinned to the legacy era");
        }
        let failed = self.findings.failed_in_modern_era();
        if self.speaks(Era::Modern) {
            return match failed.is_empty() {
                true => Check::new(id::READINESS, Status::Pass, "it lacks nothing that is checked here"),
                false => note(format!("it lacks a pass in: {}", failed.join(", "))),
            };
        }
        let mut lacks = vec![
            "server/discover",
            "requests that carry their own _meta, with no handshake",
            "resultType on results, and ttlMs and cacheScope on lists and reads",
            "input_required for any question, and subscriptions/listen for any change",
        ];
        match self.transport {
            Transport::Stdio => {}
            Transport::Sse => {
                lacks.push("Streamable HTTP, with no sessions and with validated Mcp-* headers")
            }
            _ => lacks.push("validation of the Mcp-* headers, with no sessions"),
        }
        let lines = lacks.iter().map(|lack| format!("it lacks {lack}")).collect();
        Check { id: id::READINESS, status: Status::Note, lines }
    }
}
