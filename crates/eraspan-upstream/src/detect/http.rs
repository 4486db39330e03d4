//! Detects the era and the transport of a server at a URL.

use std::sync::Arc;

use eraspan_core::{ErrorKind, Result};
use eraspan_proto::Era;
use eraspan_proto::detect::{self, Status, Verdict};
use eraspan_proto::message::Answer;

use super::{
    PINNED, REMEMBERED, fell_back, hints, modern, names_only, not_modern, probe, refuses_what_it_names,
    startup_time_passes,
};
use crate::SseAttempt;
use crate::channel::{ChannelFactory, Connection, OwnedChannel};
use crate::legacy::handshake;
use crate::peer::Peer;
use crate::transport::Fault;
use crate::transport::http::HttpClient;

pub struct Site<'a> {
    pub peer: &'a Arc<Peer>,
    pub channels: &'a ChannelFactory,
    pub client: Arc<HttpClient>,
    pub only_sse: bool,
}

enum Finding {
    Modern(eraspan_proto::Object),
    ProbeAgain,
    /// A handshake is next, for this reason.
    Legacy(String),
}

impl Site<'_> {
    pub async fn open(&self) -> Result<Connection> {
        let (peer, target) = (self.peer, &self.peer.options.target);
        let pinned = peer.options.protocol.era();
        match pinned {
            Some(Era::Modern) if self.only_sse => {
                return Err(not_modern(peer, "the HTTP+SSE transport is legacy"));
            }
            _ if self.only_sse => {
                let channel =
                    self.channels.sse(&self.client).await.map_err(|fault| fault.into_error(peer))?;
                return self
                    .finish(
                        handshake::initialize(&channel).await,
                        channel,
                        "the HTTP+SSE transport is legacy",
                    )
                    .await;
            }
            Some(Era::Legacy) => return self.handshake_with(PINNED).await,
            None if hints::is_legacy(target) => match self.handshake_with(REMEMBERED).await {
                // Two eras can share an origin, and a server can be upgraded in place.
                Err(error) if error.kind() == ErrorKind::Protocol => hints::forget(target),
                opened => return opened,
            },
            _ => {}
        }
        let channel = self.channels.streamable(&self.client);
        let reply = tokio::select! {
            biased;
            reply = probe(&channel) => reply,
            Ok(connection) = Box::pin(self.handshake_after_silence()), if pinned.is_none() && !peer.options.strict_fallback => {
                return Ok(fell_back(connection));
            }
        };
        let mut finding = self.judge(reply)?;
        if let Finding::ProbeAgain = finding {
            finding = self.judge(probe(&channel).await)?;
        }
        match finding {
            Finding::Modern(discovered) => Ok(modern(channel, discovered)),
            Finding::ProbeAgain => Err(refuses_what_it_names(peer)),
            Finding::Legacy(reason) if pinned.is_some() => Err(not_modern(peer, &reason)),
            Finding::Legacy(reason) => self
                .handshake_with(&reason)
                .await
                .map(fell_back)
                .map_err(|error| error.and(&format!("before that, {}", peer.mask(reason)))),
        }
    }

    /// A bridge in front of a child that ignores the probe never answers it. A server at a URL is more often just
    /// slow, so this waits longer than `probe_timeout`, and only a handshake that succeeds decides anything.
    async fn handshake_after_silence(&self) -> Result<Connection> {
        startup_time_passes(self.peer, &self.channels.clients, self.peer.options.startup_timeout / 2).await;
        self.handshake_with("it did not answer server/discover within half of `startup_timeout`").await
    }

    fn judge(&self, reply: Result<Answer, Fault>) -> Result<Finding> {
        let peer = self.peer;
        let answer = match reply {
            Ok(Ok(result)) => Ok(result),
            Err(Fault::Status { status: 400, error: Some(error), .. }) if error.is_modern() => Err(error),
            // Even a modern code counts only with status 400.
            Ok(Err(error)) => {
                return self.leniently(format!("it answered server/discover with HTTP 200 and {error}"));
            }
            Err(fault) => return self.judge_fault(fault),
        };
        match detect::judge(answer) {
            Verdict::Modern(discovered) => Ok(Finding::Modern(discovered)),
            Verdict::ProbeAgain => Ok(Finding::ProbeAgain),
            Verdict::Legacy { named } => Ok(Finding::Legacy(names_only(&named))),
            Verdict::Refused(error) => {
                Ok(Finding::Legacy(format!("it answered server/discover with {error}")))
            }
            Verdict::Unusable(why) => Err(peer.error(ErrorKind::Protocol, why)),
        }
    }

    fn judge_fault(&self, fault: Fault) -> Result<Finding> {
        let reason = format!("it answered server/discover with {}", fault.describe());
        let status = match &fault {
            // The Java SDK answers every method that it lacks in this way.
            Fault::Status { status: 500, names_probe: true, .. } => return self.leniently(reason),
            Fault::Status { status, .. } => *status,
            Fault::Failed(error) if error.kind() == ErrorKind::Protocol => {
                return self
                    .leniently(format!("its answer to server/discover was no JSON-RPC reply ({error})"));
            }
            Fault::Failed(error) => return Err(error.clone()),
        };
        match detect::judge_status(status) {
            Status::Legacy => Ok(Finding::Legacy(reason)),
            Status::ProbablyLegacy => self.leniently(reason),
            Status::Undecided if (200..300).contains(&status) => self.leniently(reason),
            Status::Undecided if status >= 500 => Err(fault.into_error(self.peer).and(
                "if it is a legacy server that fails on server/discover, set `protocol` to `Era::Legacy`",
            )),
            Status::Unauthorized if status == 403 && self.peer.options.protocol.era().is_none() => Err(fault
                .into_error(self.peer)
                .and("if a firewall refuses only server/discover, set `protocol` to `Era::Legacy`")),
            Status::Unauthorized | Status::Undecided => Err(fault.into_error(self.peer)),
        }
    }

    /// The specification expects 400 of a legacy server, but real ones answer in many ways.
    fn leniently(&self, reason: String) -> Result<Finding> {
        if self.peer.options.strict_fallback {
            let why = format!(
                "{reason}, and `strict_fallback` takes only 400 for a legacy server; remove it, or set `protocol` to `Era::Legacy`"
            );
            return Err(self.peer.error(ErrorKind::Protocol, why));
        }
        Ok(Finding::Legacy(reason))
    }

    async fn handshake_with(&self, reason: &str) -> Result<Connection> {
        let peer = self.peer;
        let channel = self.channels.streamable(&self.client);
        let refusal = match handshake::initialize(&channel).await {
            Err(Fault::Status { status: 400, error: Some(error), .. }) if error.is_modern() => {
                return Err(handshake::refused(peer, &error));
            }
            Err(refusal @ Fault::Status { status: 400 | 404 | 405, .. })
                if peer.options.sse_attempt != SseAttempt::Never =>
            {
                refusal
            }
            reply => return self.finish(reply, channel, reason).await,
        };
        let channel = self.channels.sse(&self.client).await.map_err(|fault| match fault {
            Fault::Status { status: 401 | 403, .. } | Fault::Failed(_) => fault.into_error(peer),
            Fault::Status { .. } => refusal
                .into_error(peer)
                .and(&format!("a GET for the HTTP+SSE transport got {}", fault.describe())),
        })?;
        self.finish(handshake::initialize(&channel).await, channel, reason).await
    }

    async fn finish(
        &self,
        reply: Result<Answer, Fault>,
        channel: OwnedChannel,
        reason: &str,
    ) -> Result<Connection> {
        let answer = reply.map_err(|fault| fault.into_error(self.peer))?;
        let result = answer.map_err(|error| handshake::refused(self.peer, &error))?;
        handshake::complete(channel, result, reason.to_owned()).await
    }
}
