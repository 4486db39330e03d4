//! Tells when a connected server has lost our session or changed its era, so that it must be opened again.
//!
//! A refusal alone proves neither. A tool can cause one after it has done its work, and a client with a malformed
//! request. So a request of our own must confirm it.

use std::sync::Arc;

use eraspan_proto::detect::{self, Verdict};
use eraspan_proto::message::Answer;
use eraspan_proto::{Era, code};

use crate::channel::{Channel, Clock, Connection};
use crate::legacy::forgot_session;
use crate::modern::{ModernAdapter, left_the_era, refuses_the_probe};
use crate::transport::{Fault, Wire};

/// Whether the server refused a request without reading it, so that it is safe to send again.
pub async fn refused_unread(
    Connection { channel, revision, .. }: &Connection,
    ended: &Result<Answer, Fault>,
) -> bool {
    // A pinned server would be opened in the same era again, so nothing is gained by a second try.
    let may_change_era = || channel.peer.options.protocol.era().is_none();
    let is_pipe = || matches!(channel.wire, Wire::Pipe(_));
    match (ended, revision.era()) {
        (Ok(Ok(_)), _) => false,
        (Ok(Err(error)), Era::Legacy) => {
            error.is_modern() && is_pipe() && may_change_era() && Box::pin(turned_modern(channel)).await
        }
        (Ok(Err(error)), Era::Modern) => {
            error.code() == code::UNSUPPORTED_REVISION
                && is_pipe()
                && may_change_era()
                && Box::pin(refuses_the_probe(channel)).await
        }
        (Err(fault), Era::Legacy) => {
            let is_modern =
                matches!(fault, Fault::Status { status: 400, error: Some(error), .. } if error.is_modern());
            Box::pin(forgot_session(channel, fault)).await
                || (is_modern && may_change_era() && Box::pin(turned_modern(channel)).await)
        }
        (Err(fault), Era::Modern) => Box::pin(left_the_era(channel, fault)).await,
    }
}

/// In the legacy era the modern codes were free for any use.
async fn turned_modern(channel: &Arc<Channel>) -> bool {
    let answer = ModernAdapter::probe(channel, Some(Clock::start(channel.peer.options.probe_timeout))).await;
    answer.is_ok_and(|answer| matches!(detect::judge(answer), Verdict::Modern(_)))
}
