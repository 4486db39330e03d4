//! Keeps a server connected: opens it, follows its changes, and opens it again when it is lost.

mod health;
mod list_deadline;
mod read_lists;
mod refresh;
mod roots;
mod send;
mod sleep;
mod state;
mod subscriptions;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan_core::wait::Backoff;
use eraspan_core::{Error, ErrorKind, Result};
use eraspan_proto::{Filter, ListKind, LogLevel};
use futures_util::future::OptionFuture;
use tokio::time::Instant;

pub use self::list_deadline::Deadline;
pub use self::roots::{RootsGuard, WaitingCall};
pub use self::send::TaskSlot;
pub use self::state::{Setup, State, UpstreamState};
pub use self::subscriptions::Subscriptions;
use self::subscriptions::Wanted;
use crate::Topic;
use crate::channel::Connection;
use crate::detect::{Opener, startup_time_passes};
use crate::transport::Wire;
use crate::transport::child::KeptPlace;

/// How long the first requests wait for the stream of changes, so that they cannot outrun it.
const STREAM_HEAD_START: Duration = Duration::from_secs(1);

pub async fn supervise(upstream: Arc<UpstreamState>, wanted: Arc<Wanted>) {
    upstream.peer.stopping.run_until_cancelled(keep_connected(&upstream, &wanted)).await;
    upstream.set_state(State::Failed(upstream.peer.stopped()));
}

async fn keep_connected(upstream: &Arc<UpstreamState>, wanted: &Wanted) {
    let (mut opener, mut backoff) = (
        Opener::new(upstream.peer.clone(), upstream.lists.clone(), upstream.clients.clone()),
        Backoff::default(),
    );
    let mut last_failure: Option<String> = None;
    let mut place = None;
    loop {
        upstream.awake().await;
        let failure = match open_in_time(upstream, &mut opener).await {
            Ok(connection) => {
                let (opened, remote) = (Instant::now(), !matches!(connection.channel.wire, Wire::Pipe(_)));
                let channel = Arc::clone(&connection.channel);
                place = place.or_else(|| KeptPlace::of(&upstream.peer));
                let idle = async {
                    // The request that woke it is not in flight before it is ready.
                    _ = upstream.ready(None).await;
                    upstream.until_idle(wanted).await;
                };
                let failure = tokio::select! {
                    failure = serve(upstream, wanted, connection, last_failure.take().is_some()) => failure,
                    () = upstream.restart.notified() => {
                        upstream.peer.note("it is restarted on request");
                        channel.close(upstream.peer.error(ErrorKind::Unreachable, "it was restarted, and the request may have run"));
                        None
                    }
                    () = idle => {
                        upstream.peer.note("it is idle, and is stopped until its next call");
                        upstream.set_state(State::Asleep);
                        place = None;
                        continue;
                    }
                };
                let was_healthy = opened.elapsed() >= Backoff::HEALTHY;
                if was_healthy {
                    backoff = Backoff::default();
                }
                // Proxies close old streams all the time, which says nothing about the server.
                failure.filter(|_| !(remote && was_healthy))
            }
            Err(_)
                if let Some(stop_rivals) = &upstream.stop_rivals
                    && stop_rivals().await =>
            {
                continue;
            }
            // The first call will try again, and get the reason.
            Err(error) if upstream.starts_in_background.load(Relaxed) => {
                if !upstream.peer.stopping.is_cancelled() {
                    tracing::warn!("{error}");
                }
                upstream.set_state(State::Asleep);
                continue;
            }
            Err(error) => Some(error),
        };
        let Some(failure) = failure else {
            upstream.set_state(State::Starting);
            continue;
        };
        if upstream.peer.stopping.is_cancelled() {
            return;
        }
        if last_failure.replace(failure.to_string()) != last_failure {
            tracing::error!("{failure}");
        }
        upstream.peer.observe(Topic::Lifecycle, LogLevel::Error, failure.summary());
        let oauth = upstream.peer.oauth.as_ref().filter(|_| failure.kind() == ErrorKind::Unauthorized);
        upstream.set_state(State::Failed(failure));
        if let Some(vacancy) = opener.vacancy() {
            wait_for_room(upstream, vacancy).await;
            continue;
        }
        tokio::select! {
            Some(()) = OptionFuture::from(oauth.map(|oauth| oauth.login_elsewhere())) => backoff = Backoff::default(),
            () = tokio::time::sleep(backoff.next()) => {}
            () = upstream.restart.notified() => backoff = Backoff::default(),
        }
    }
}

/// A client's process waits for its next request, or it would take the place that was freed for another client.
async fn wait_for_room(upstream: &UpstreamState, vacancy: impl Future<Output = ()>) {
    // Those who waited for this start must see its failure before a new request clears that.
    tokio::task::yield_now().await;
    upstream.lacks_room.store(true, Relaxed);
    tokio::select! {
        () = upstream.demanded.notified() => {}
        () = upstream.restart.notified() => {}
        () = vacancy, if !upstream.starts_on_demand => {}
    }
    upstream.lacks_room.store(false, Relaxed);
}

async fn open_in_time(upstream: &UpstreamState, opener: &mut Opener) -> Result<Connection> {
    let timeout = upstream.peer.options.startup_timeout;
    tokio::select! {
        biased;
        opened = opener.open() => return opened,
        () = startup_time_passes(&upstream.peer, &upstream.clients, timeout) => {}
    }
    let why = format!(
        "it did not answer within `startup_timeout` ({timeout:?}); check that it is an MCP server, or raise that setting"
    );
    Err(opener.with_stderr_tail(upstream.peer.error(ErrorKind::Timeout, why)))
}

/// Offers a connection until it is retired. It returns why, if the connection failed.
async fn serve(
    upstream: &Arc<UpstreamState>,
    wanted: &Wanted,
    connection: Connection,
    was_down: bool,
) -> Option<Error> {
    let connection = Arc::new(connection);
    let channel = Arc::clone(&connection.channel);
    upstream.lists.begin_connection(connection.revision.era(), &connection.description);
    channel.adapter().follow_lists(&connection);
    _ = tokio::time::timeout(STREAM_HEAD_START, channel.changes_settled.cancelled()).await;
    channel.adapter().send_log_level(&channel).await;
    upstream.peer.note(format!(
        "ready ({} {} over {})",
        connection.revision.era(),
        connection.revision,
        channel.wire.transport()
    ));
    upstream.set_state(State::Ready(connection.clone()));
    channel.spawn(health::monitor(upstream.clone(), channel.clone()));
    wanted.review.notify_one();
    if upstream.was_missed.swap(false, Relaxed) || was_down {
        // Clients have been given lists without it, or an error.
        let offered = ListKind::ALL
            .iter()
            .filter(|kind| connection.description.capability(kind.capability()).is_some());
        offered
            .map(|kind| kind.change())
            .collect::<Filter>()
            .iter()
            .for_each(|change| upstream.lists.hub.announce(change.clone()));
    }
    let login_lost =
        OptionFuture::from(upstream.peer.oauth.as_ref().map(|oauth| oauth.login_lost.notified()));
    tokio::select! {
        _ = channel.retired.run_until_cancelled(upstream.keep_lists_fresh(&connection.description)) => {}
        // Opening it again shows whether it is of any use without a login.
        Some(()) = login_lost => channel.retired.cancel(),
    }
    channel.failure()
}
