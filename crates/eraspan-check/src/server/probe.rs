//! Sends `server/discover`, and checks how a server that is not modern answers it.

use eraspan::upstream::Transport;
use eraspan::{ErrorKind, Object, Result, Revision, code, method};
use eraspan_proto::detect::{HANDSHAKE, MODERN};

use super::exchange::{Draft, Exchange, Outcome};
use super::findings::id;
use super::link::Link;
use super::{Run, legacy};

pub(super) fn discover() -> Draft {
    Draft::modern(method::DISCOVER, Object::new())
}

fn manner(exchange: &Exchange) -> String {
    let verb = match exchange.outcome {
        _ if exchange.result().is_some() => "processes",
        Outcome::Silent(_) => "ignores",
        Outcome::Lost(_) => "exits or hangs up on",
        _ => "rejects",
    };
    format!("it {verb} {}: {exchange}", exchange.sent)
}

impl<'a> Run<'a> {
    pub(super) async fn check_modern_era(&mut self) -> Result<()> {
        let (mut link, probe) = self.probe().await?;
        if let Some(result) = probe.result().filter(|_| probe.names_modern()).cloned() {
            self.spoken.push(MODERN);
            self.check_modern(&mut link, &probe, &result).await?;
            self.discovered = Some(probe);
            self.close(link).await;
        } else {
            self.describe_refusal(&mut link, &probe).await?;
            self.refusals.push(probe);
            // What a legacy server prints about a probe is not scored.
            link.close().await;
        }
        self.findings.end_modern_era();
        Ok(())
    }

    async fn probe(&mut self) -> Result<(Link<'a>, Exchange)> {
        let (options, is_stdio) = (&self.peer.options, self.transport == Transport::Stdio);
        let mut link = Link::open(self.peer, self.transport).await?;
        let limit =
            if self.transport == Transport::Http { options.startup_timeout } else { options.probe_timeout };
        let mut probe = link.ask_within(discover(), limit).await?;
        if probe.is_silent() && is_stdio {
            // Only its answer to a handshake tells a slow start from a server that ignores the probe.
            let nudge =
                link.ask_within(legacy::initialize(HANDSHAKE.name()), options.startup_timeout).await?;
            let was_only_slow = link.was_only_slow().await;
            let strays = link.close().await;
            if nudge.is_silent() && !was_only_slow {
                let remedy = strays
                    .first()
                    .map_or("check that it is an MCP server, or raise startupTimeout".into(), |stray| {
                        format!("its stdout has stray output, {}", stray.what)
                    });
                let why = format!("server/discover and initialize got {nudge}; {remedy}");
                return Err(self.peer.error(ErrorKind::Unreachable, why));
            }
            link = Link::open(self.peer, self.transport).await?;
            if was_only_slow {
                probe = link.ask_within(discover(), options.startup_timeout).await?;
            }
        }
        // A firewall may refuse only the probe, which the handshake will show.
        if probe.status != Some(403) || !self.wants(HANDSHAKE) {
            self.require_authorization(&probe)?;
        }
        if probe.error().is_some() && probe.names_modern() {
            probe = link.ask(discover()).await?;
        }
        Ok((link, probe))
    }

    pub(super) fn require_authorization(&self, opening: &Exchange) -> Result<()> {
        if matches!(opening.status, Some(401 | 403)) {
            let why = format!(
                "{} got {opening}; send credentials with --header, or \"headers\" in the config",
                opening.sent
            );
            return Err(self.peer.error(ErrorKind::Unauthorized, why));
        }
        Ok(())
    }

    async fn describe_refusal(&mut self, link: &mut Link<'a>, probe: &Exchange) -> Result<()> {
        if probe.names_modern()
            || matches!(probe.code(), Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY))
        {
            self.findings.fail(
                id::DISCOVER,
                &probe.sent,
                probe,
                "a modern server answers a valid server/discover",
            );
            return Ok(());
        }
        self.findings.note(id::PROBE, manner(probe));
        if matches!(probe.status, Some(403 | 500..)) {
            let rule = "a legacy server answers it with 400, or a client does not go on to initialize";
            self.findings.advise(id::PROBE, &probe.sent, probe, rule);
            return Ok(());
        }
        if matches!(probe.outcome, Outcome::Silent(_) | Outcome::Lost(_)) {
            return Ok(());
        }
        // A client may open with any request, and this one means something in both eras.
        let draft = Draft::modern(method::LIST_TOOLS, Object::new());
        let list = link.ask_within(draft, self.peer.options.probe_timeout).await?;
        if list.result().is_some_and(|result| result.contains("resultType")) {
            let got = match probe.result() {
                Some(_) => format!("supportedVersions without {MODERN}"),
                None => probe.to_string(),
            };
            let rule = format!("a server that answers tools/list in {MODERN} says so in server/discover");
            self.findings.fail(id::DISCOVER, &probe.sent, got, rule);
        }
        self.findings.note(id::PROBE, manner(&list));
        Ok(())
    }

    /// Holds a discover result to the handshakes that were tried.
    pub(super) fn judge_claimed_revisions(&mut self) {
        let Some(discovered) = &self.discovered else { return };
        let claimed = discovered.named_revisions();
        for revision in claimed.iter().filter_map(|name| Revision::from_name(name)) {
            if self.wants(revision) && !self.spoken.contains(&revision) {
                let got = format!("supportedVersions with {revision}, which initialize does not agree to");
                self.findings.fail(
                    id::DISCOVER,
                    &discovered.sent,
                    got,
                    "supportedVersions names only revisions that the server speaks",
                );
            }
        }
        self.findings.pass(id::DISCOVER, format!("it names {:.200}", claimed.join(", ")));
    }
}
