//! A legacy session on Streamable HTTP: its GET stream, and the signs that the server has forgotten it.

use std::sync::Arc;

use eraspan_core::wait::Backoff;
use eraspan_proto::framing::EventDecoder;
use eraspan_proto::{Filter, Object, Request, RpcError, code, method};
use tokio::time::Instant;

use crate::channel::{Channel, Clock, Exchange};
use crate::oauth::without_login;
use crate::transport::{Fault, Wire};
use crate::workaround::Workaround;

/// Keeps a legacy session's GET stream open, if the server has one.
pub async fn follow_standalone(channel: Arc<Channel>) {
    let Wire::Http(http) = &channel.wire else { return };
    let limit = channel.peer.options.max_message_bytes;
    let (mut decoder, mut backoff, mut has_opened) = (EventDecoder::new(limit), Backoff::default(), false);
    while !channel.retired.is_cancelled() {
        let began = Instant::now();
        let opened = http.get(&mut decoder).await;
        if opened.is_ok() {
            has_opened = true;
            channel.set_followed(Filter::lists());
            // After any attempt but the first, there was a time with no stream.
            if channel.changes_settled.is_cancelled() {
                channel.updates_missed.notify_one();
            }
        }
        channel.changes_settled.cancel();
        match opened {
            Ok(mut events) => {
                _ = events.read_into(&mut decoder, &channel.peer, &channel).await;
                channel.set_followed(Filter::default());
            }
            // A GET has no id and can be refused for its method, so the ping need not be refused in the same way.
            Err(Fault::Status { status: 400 | 401 | 404 | 405 | 410, .. })
                if has_opened && refusal_of_ping(&channel).await.is_some() =>
            {
                return channel.retired.cancel();
            }
            // It may be only the old events that are gone.
            Err(Fault::Status { status: 204 | 400 | 404 | 410, .. }) if decoder.last_id().is_some() => {
                decoder = EventDecoder::new(limit)
            }
            Err(Fault::Status { status: ..408, .. }) if !has_opened => return,
            Err(fault) => {
                if fault.is_unanswered() {
                    channel.liveness.doubted.notify_one();
                }
                let why = format!("its changes do not reach us, and we keep trying ({})", fault.describe());
                channel.peer.complain(why);
            }
        }
        tokio::time::sleep(backoff.after_stream(began, decoder.retry())).await;
    }
}

/// How a request was turned away, in the ways that a server turns away a session that it does not know.
#[derive(PartialEq, Eq)]
struct Refusal {
    status: u16,
    /// That of the JSON-RPC error for our id, if there was one.
    code: Option<i64>,
}

impl Refusal {
    fn of(fault: &Fault) -> Option<Refusal> {
        let Fault::Status { status, error, has_challenge, .. } = fault else { return None };
        if !matches!((status, has_challenge), (400 | 404 | 410, _) | (401, false)) {
            return None;
        }
        let code = error.as_ref().map(RpcError::code);
        (code != Some(code::METHOD_NOT_FOUND)).then_some(Refusal { status: *status, code })
    }
}

async fn refusal_of_ping(channel: &Arc<Channel>) -> Option<Refusal> {
    let mut ping = Request::new(method::PING, Object::new());
    let clock = Some(Clock::start(channel.peer.options.probe_timeout));
    let pinged = without_login(channel.exchange(Exchange { clock, ..Exchange::own(&mut ping) }));
    let refusal = Refusal::of(&pinged.await.err()?)?;
    if matches!(refusal.status, 401 | 410) {
        if is_sessionless(channel) {
            return None;
        }
        channel.peer.work_around(Workaround::LostSessionStatus);
    }
    Some(refusal)
}

fn is_sessionless(channel: &Channel) -> bool {
    matches!(&channel.wire, Wire::Http(http) if !http.has_session())
}

/// Whether a refusal was about the connection and not about the request. The proof is a ping that meets the same.
pub async fn forgot_session(channel: &Arc<Channel>, fault: &Fault) -> bool {
    let Some(refusal) = Refusal::of(fault) else { return false };
    // A server with no session to forget has read a request that it answers by its id, unless it has changed its era.
    if is_sessionless(channel)
        && matches!(fault, Fault::Status { error: Some(error), .. } if !error.is_modern())
    {
        return false;
    }
    refusal_of_ping(channel).await == Some(refusal)
}
