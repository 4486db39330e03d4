//! Pings a quiet server, so that its status says whether it still answers.
//!
//! The verdict changes only the status. The connection stays open and requests still go out, so a server that was
//! merely stopped or cut off for a while keeps its state, and serves the first call after it is back.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::wait::Backoff;
use eraspan_core::{Error, ErrorKind};
use eraspan_proto::message::Answer;
use eraspan_proto::{ListKind, LogLevel, Object, Request};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::UpstreamState;
use crate::channel::{Channel, Exchange};
use crate::oauth::without_login;
use crate::transport::{Fault, Wire};
use crate::{Topic, deadline};

/// A server that has sent nothing for this long is pinged.
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// How often the monitor looks whether the server has sent anything. Messages do not read the clock.
const LOOK_INTERVAL: Duration = Duration::from_secs(3);
/// A server that takes longer over a ping counts as down.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// The least time between pings, however many requests fail.
const PING_SPACING: Duration = Duration::from_millis(500);

/// Keeps the channel's [`Liveness`](crate::channel::Liveness) up to date until the channel is retired.
pub async fn monitor(upstream: Arc<UpstreamState>, channel: Arc<Channel>) {
    let monitor = Monitor { upstream: &upstream, channel: &channel, heard_at: Instant::now(), retries: None };
    channel.retired.run_until_cancelled(monitor.run()).await;
}

struct Monitor<'a> {
    upstream: &'a UpstreamState,
    channel: &'a Arc<Channel>,
    heard_at: Instant,
    /// The waits between pings, while the server counts as down.
    retries: Option<Backoff>,
}

impl Monitor<'_> {
    async fn run(mut self) {
        loop {
            self.was_heard();
            let wait =
                self.retries.as_mut().map_or(LOOK_INTERVAL, |retries| retries.next().min(PING_INTERVAL));
            let is_doubted =
                tokio::time::timeout(wait, self.channel.liveness.doubted.notified()).await.is_ok();
            let is_quiet = !self.was_heard() && self.heard_at.elapsed() >= PING_INTERVAL;
            if is_doubted || self.retries.is_some() || (is_quiet && !self.is_busy()) {
                // Boxed, so that the monitor of a server that is never pinged stays small.
                Box::pin(self.check()).await;
                self.was_heard();
                tokio::time::sleep(PING_SPACING).await;
            }
        }
    }

    fn was_heard(&mut self) -> bool {
        let was_heard = self.channel.liveness.take_heard();
        if was_heard {
            self.heard_at = Instant::now();
            if self.retries.take().is_some() {
                self.channel.peer.note("it answers again");
            }
        }
        was_heard
    }

    /// Whether a call explains the server's silence, since some servers do one thing at a time.
    fn is_busy(&self) -> bool {
        let options = &self.channel.peer.options;
        let all_permits = options.concurrency.clamp(1, Semaphore::MAX_PERMITS);
        let has_calls = self.upstream.permits.available_permits() < all_permits;
        // Calls that overlap must not excuse it forever. The first may have begun two intervals into the silence.
        let may_be_working = self.heard_at.elapsed() < options.call_timeout.saturating_add(2 * PING_INTERVAL);
        (has_calls && may_be_working)
            || self.channel.pending.lock().attribution.asked_calls().next().is_some()
    }

    /// Returns once the server has sent something, or the ping has failed.
    async fn check(&mut self) {
        let (channel, was_idle) = (self.channel, !self.is_busy());
        let mut ping = pin!(without_login(ping(channel)));
        let ended = loop {
            match deadline::within(PING_TIMEOUT, &mut ping).await {
                Some(ended) => break ended,
                None if self.was_heard() => return,
                None if was_idle || !self.is_busy() => {
                    let why = format!(
                        "it has stopped answering: a ping got no reply in {PING_TIMEOUT:?}; restart it if that lasts"
                    );
                    self.report(channel.peer.error(ErrorKind::Timeout, why));
                }
                None => {}
            }
        };
        match ended {
            // Whether its silence counts was decided above.
            Err(Fault::Failed(error)) if error.kind() == ErrorKind::Timeout => {}
            Err(fault) if fault.is_unanswered() => self.report(fault.into_error(&channel.peer)),
            _ => channel.liveness.note_message(),
        }
    }

    fn report(&mut self, why: Error) {
        // The supervisor reports a connection that has closed.
        if self.channel.closed.is_cancelled() {
            return;
        }
        if self.retries.is_none() {
            self.retries = Some(Backoff::default());
            tracing::warn!("{why}");
            self.channel.peer.observe(Topic::Lifecycle, LogLevel::Warning, why.summary());
        }
        self.channel.liveness.set_problem(why);
    }
}

/// Sends the era's cheapest request. Some servers ignore that, so a request for the tools follows if it is slow.
async fn ping(channel: &Arc<Channel>) -> Result<Answer, Fault> {
    let send = |method: &'static str| async move {
        let mut request = Request::new(method, Object::new());
        // A pipe loses nothing, so one ping is enough, and more would fill the pipe of a stopped child.
        let exchange = match channel.wire {
            Wire::Pipe(_) => Exchange::own(&mut request),
            _ => Exchange::internal(&mut request),
        };
        channel.exchange(exchange).await
    };
    let list_tools = async {
        tokio::time::sleep(PING_TIMEOUT / 2).await;
        send(ListKind::Tools.method()).await
    };
    tokio::select! {
        biased;
        ended = send(channel.adapter().cheapest_method()) => ended,
        ended = list_tools => ended,
    }
}
