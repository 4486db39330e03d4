//! The proof that a server no longer speaks our revision, and so has not read a request that it refused.

use std::sync::Arc;

use eraspan_proto::code;
use eraspan_proto::detect::{self, Verdict};

use super::ModernAdapter;
use crate::channel::{Channel, Clock};
use crate::transport::Fault;

/// Whether this is how a server of another revision refuses a request, and the probe confirms that.
pub async fn left_the_era(channel: &Arc<Channel>, fault: &Fault) -> bool {
    let is_a_sign = match fault {
        Fault::Status { status: 400 | 404, error: None, .. } => true,
        Fault::Status { status: 400, error: Some(error), .. } => error.code() == code::UNSUPPORTED_REVISION,
        _ => false,
    };
    is_a_sign && refuses_the_probe(channel).await
}

/// Every modern server must answer `server/discover`. A failure that may pass, such as a timeout, proves nothing.
pub async fn refuses_the_probe(channel: &Arc<Channel>) -> bool {
    match ModernAdapter::probe(channel, Some(Clock::start(channel.peer.options.probe_timeout))).await {
        Ok(Err(error)) if error.code() == code::INTERNAL_ERROR => false,
        Ok(answer) => !matches!(detect::judge(answer), Verdict::Modern(_)),
        Err(fault) => matches!(fault, Fault::Status { status: 400 | 404, .. }),
    }
}
