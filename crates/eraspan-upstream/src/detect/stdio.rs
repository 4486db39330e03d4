//! Detects the era of a server on stdio.

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::{Error, ErrorKind, Result};
use eraspan_proto::detect::{self, Verdict};
use eraspan_proto::message::Answer;
use eraspan_proto::{Era, Object};
use tokio::time::Instant;

use super::{
    Opener, PINNED, REMEMBERED, fell_back, hints, modern, names_only, not_modern, probe,
    refuses_what_it_names,
};
use crate::channel::{Channel, Connection, OwnedChannel};
use crate::legacy::handshake;
use crate::options::Target;
use crate::transport::Fault;

/// What the first exchanges with a child showed.
enum Finding {
    Modern(Object),
    /// It accepted `initialize`, for this reason.
    Legacy(Object, String),
    /// It exited or refused the handshake, and may only have been upset by the probe.
    Disturbed(Error),
}

impl Opener {
    pub async fn open_stdio(&mut self) -> Result<Connection> {
        let peer = self.channels.peer.clone();
        let target = &peer.options.target;
        let catalogue = self.channels.lists.catalogue.as_ref();
        let is_catalogued_as_legacy = catalogue.is_some_and(|catalogue| catalogue.is_surely_legacy());
        match peer.options.protocol.era() {
            Some(Era::Legacy) => return handshake_with(self.spawn().await?, PINNED.into()).await,
            Some(Era::Modern) => return open_modern(self.spawn().await?).await,
            None if hints::is_legacy(target) || is_catalogued_as_legacy => {
                let channel = self.spawn().await?;
                let trial = hints::Trial::of(target);
                if let Ok(connection) = handshake_with(channel, REMEMBERED.into()).await {
                    trial.passed();
                    return Ok(connection);
                }
            }
            None => {}
        }
        let channel = self.spawn().await?;
        match detect_era(&channel).await? {
            Finding::Modern(discovered) => Ok(modern(channel, discovered)),
            Finding::Legacy(result, reason) => {
                handshake::complete(channel, result, reason).await.map(fell_back)
            }
            Finding::Disturbed(first) => {
                drop(channel);
                tracing::debug!("{first}; starting it again, with no probe");
                handshake_with(
                    self.spawn().await?,
                    "it exited or refused the handshake after server/discover".into(),
                )
                .await
                .map(fell_back)
            }
        }
    }

    async fn spawn(&mut self) -> Result<OwnedChannel> {
        // A stop ends the attempt under way, which must not look like a reason for another.
        if self.channels.peer.stopping.is_cancelled() {
            return Err(self.channels.peer.stopped());
        }
        match &self.channels.peer.options.target {
            Target::Command(command) => {
                self.stderr = None;
                let (channel, stderr) = self.channels.child(command).await?;
                self.stderr = Some(stderr);
                Ok(channel)
            }
            Target::Streams(connect) => Ok(self.channels.streams(connect())),
            Target::Url { .. } => {
                Err(self.channels.peer.error(ErrorKind::Internal, "a URL cannot be started"))
            }
        }
    }
}

async fn handshake_with(channel: OwnedChannel, reason: String) -> Result<Connection> {
    let result = accepted(&channel, handshake::initialize(&channel).await)?;
    handshake::complete(channel, result, reason).await
}

fn accepted(channel: &Channel, reply: Result<Answer, Fault>) -> Result<Object> {
    reply
        .map_err(|fault| fault.into_error(&channel.peer))?
        .map_err(|error| handshake::refused(&channel.peer, &error))
}

async fn open_modern(channel: OwnedChannel) -> Result<Connection> {
    let peer = &channel.peer;
    let answer = probe(&channel).await.map_err(|fault| fault.into_error(peer))?;
    match settle(&channel, detect::judge(answer)).await? {
        Settled::Modern(discovered) => Ok(modern(channel, discovered)),
        Settled::Handshake { reason, .. } => Err(not_modern(peer, &reason)),
    }
}

/// A verdict with nothing left to ask.
enum Settled {
    Modern(Object),
    Handshake { reason: String, understood_probe: bool },
}

async fn settle(channel: &Arc<Channel>, mut verdict: Verdict) -> Result<Settled> {
    let peer = &channel.peer;
    if let Verdict::ProbeAgain = verdict {
        verdict = detect::judge(probe(channel).await.map_err(|fault| fault.into_error(peer))?);
    }
    match verdict {
        Verdict::Modern(discovered) => Ok(Settled::Modern(discovered)),
        Verdict::ProbeAgain => Err(refuses_what_it_names(peer)),
        Verdict::Unusable(why) => Err(peer.error(ErrorKind::Protocol, why)),
        Verdict::Legacy { named } => {
            Ok(Settled::Handshake { reason: names_only(&named), understood_probe: true })
        }
        Verdict::Refused(error) => Ok(Settled::Handshake {
            reason: format!("it answered server/discover with {error}"),
            understood_probe: false,
        }),
    }
}

/// How long an answer that may never come is waited for, once this much of `startup_timeout` is spent.
/// Half of what is left is kept for the next step.
fn wait_limit(channel: &Channel, spent: Duration) -> Duration {
    let options = &channel.peer.options;
    options.probe_timeout.min(options.startup_timeout.saturating_sub(spent) / 2)
}

async fn detect_era(channel: &Arc<Channel>) -> Result<Finding> {
    let peer = &channel.peer;
    let first_wait = wait_limit(channel, Duration::ZERO);
    let mut probed = std::pin::pin!(probe(channel));
    let silence = async {
        tokio::time::sleep(first_wait).await;
        channel.clients.claimed().await;
    };
    let answer = tokio::select! {
        biased;
        answer = &mut probed => answer,
        () = silence => return detect_slow(channel, probed, first_wait).await,
    };
    let verdict = match answer {
        Ok(answer) => detect::judge(answer),
        Err(fault) => return Ok(Finding::Disturbed(fault.into_error(peer))),
    };
    match settle(channel, verdict).await? {
        Settled::Modern(discovered) => Ok(Finding::Modern(discovered)),
        Settled::Handshake { reason, understood_probe } => {
            match accepted(channel, handshake::initialize(channel).await) {
                Ok(result) => Ok(Finding::Legacy(result, reason)),
                Err(error) if understood_probe => Err(error.and(&format!("before that, {reason}"))),
                Err(error) => Ok(Finding::Disturbed(error)),
            }
        }
    }
}

/// A silent child may be old or merely slow, so it gets `initialize` too, and that answer decides.
async fn detect_slow(
    channel: &Arc<Channel>,
    probed: impl Future<Output = Result<Answer, Fault>>,
    waited: Duration,
) -> Result<Finding> {
    let (peer, began) = (&channel.peer, Instant::now());
    let next_wait = || wait_limit(channel, waited + began.elapsed());
    let mut probed = std::pin::pin!(async { probed.await.ok().map(detect::judge) });
    let mut initialized = std::pin::pin!(handshake::initialize(channel));
    let (late, reply) = tokio::select! {
        biased;
        late = &mut probed => match (tokio::time::timeout(next_wait(), &mut initialized).await, late) {
            (Ok(reply), late) => (late, reply),
            // A modern server owes no answer to a method that it does not have.
            (Err(_), Some(Verdict::Modern(discovered))) => return Ok(Finding::Modern(discovered)),
            (Err(_), late) => (late, initialized.await),
        },
        reply = &mut initialized => match reply {
            // Handlers that run side by side can refuse faster than they describe.
            Ok(Err(_)) => (tokio::time::timeout(next_wait(), probed).await.ok().flatten(), reply),
            _ => (None, reply),
        },
    };
    let refused_as_modern = matches!(&reply, Ok(Err(error)) if error.is_modern());
    let refusal = match accepted(channel, reply) {
        Ok(result) => {
            let limit = if waited < peer.options.probe_timeout {
                "half of `startup_timeout`"
            } else {
                "`probe_timeout`"
            };
            return Ok(Finding::Legacy(
                result,
                format!("it did not answer server/discover within {limit} ({waited:?})"),
            ));
        }
        Err(refusal) => refusal,
    };
    let Some(verdict) = late.or(refused_as_modern.then_some(Verdict::ProbeAgain)) else {
        return Ok(Finding::Disturbed(refusal));
    };
    match settle(channel, verdict).await? {
        Settled::Modern(discovered) => Ok(Finding::Modern(discovered)),
        Settled::Handshake { reason, understood_probe } if understood_probe || refused_as_modern => {
            Err(refusal.and(&format!("before that, {}", peer.mask(reason))))
        }
        Settled::Handshake { .. } => Ok(Finding::Disturbed(refusal)),
    }
}
