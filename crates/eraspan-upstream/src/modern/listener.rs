//! One `subscriptions/listen` to a modern server, opened again whenever it ends.

use std::sync::Arc;

use eraspan_core::wait::Backoff;
use eraspan_core::{Error, ErrorKind, Result};
use eraspan_proto::{Filter, Request, method};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::left_the_era;
use crate::channel::{Channel, Exchange, INTERNAL_TIMEOUT};
use crate::deadline;
use crate::transport::Fault;

/// Dropping it ends the subscription.
pub struct Listener {
    pub honoured: Filter,
    _task: AbortOnDropHandle<Option<()>>,
}

impl Listener {
    /// Returns once the server has acknowledged.
    pub async fn open(channel: &Arc<Channel>, filter: Filter) -> Result<Listener> {
        let (opened, outcome) = oneshot::channel();
        let task =
            channel.closed.clone().run_until_cancelled_owned(keep_listening(channel.clone(), filter, opened));
        let task = AbortOnDropHandle::new(tokio::spawn(task));
        let honoured = outcome
            .await
            .unwrap_or_else(|_| Err(channel.failure().unwrap_or_else(|| channel.peer.stopped())))?;
        Ok(Listener { honoured, _task: task })
    }
}

async fn keep_listening(channel: Arc<Channel>, filter: Filter, opened: oneshot::Sender<Result<Filter>>) {
    let (mut opened, mut backoff) = (Some(opened), Backoff::default());
    let carries_lists = !filter.only_lists().is_empty();
    loop {
        let began = Instant::now();
        let mut was_acknowledged = false;
        let ended = listen(&channel, &filter, |acknowledged| {
            was_acknowledged = true;
            let honoured: Filter =
                filter.iter().filter(|change| acknowledged.contains(change)).cloned().collect();
            if carries_lists {
                channel.set_followed(honoured.only_lists());
            }
            match opened.take() {
                Some(opened) => _ = opened.send(Ok(honoured)),
                // They may have changed while no stream was open.
                None => honoured
                    .iter()
                    .filter(|change| change.uri().is_some())
                    .for_each(|change| channel.lists.hub.announce(change.clone())),
            }
        })
        .await;
        if carries_lists {
            channel.set_followed(Filter::default());
        }
        // The list stream opens with each connection, so if that is refused, a new connection would be a loop.
        let is_another_server = !(carries_lists && opened.is_some()) && left_the_era(&channel, &ended).await;
        let error = ended.into_error(&channel.peer);
        if let Some(opened) = opened.take() {
            if is_another_server {
                channel.retired.cancel();
            }
            return drop(opened.send(Err(error)));
        }
        if is_another_server {
            return channel.retired.cancel();
        }
        if !was_acknowledged {
            channel.peer.complain(format!("its changes do not reach us, and we keep trying ({error})"));
        }
        tokio::time::sleep(backoff.after_stream(began, channel.wire.retry_hint())).await;
    }
}

/// Runs one stream, and says why it ended.
async fn listen(channel: &Arc<Channel>, filter: &Filter, on_acknowledged: impl FnOnce(Filter)) -> Fault {
    let mut request = Request::new(method::LISTEN, filter.to_params());
    let (acknowledged, mut acknowledgement) = oneshot::channel();
    let mut exchange = std::pin::pin!(
        channel.exchange(Exchange { acknowledged: Some(acknowledged), ..Exchange::own(&mut request) })
    );
    let early_end = tokio::select! {
        biased;
        ended = &mut exchange => Some(ended),
        Ok(honoured) = &mut acknowledgement => {
            on_acknowledged(honoured);
            return explain(channel, exchange.await);
        }
        () = deadline::after(INTERNAL_TIMEOUT) => None,
    };
    // A stream can be acknowledged and closed in one read.
    if let Ok(honoured) = acknowledgement.try_recv() {
        on_acknowledged(honoured);
    }
    match early_end {
        Some(ended) => explain(channel, ended),
        None => channel
            .peer
            .error(
                ErrorKind::Timeout,
                format!("it did not acknowledge {} within {INTERNAL_TIMEOUT:?}", method::LISTEN),
            )
            .into(),
    }
}

fn explain(channel: &Channel, ended: Result<eraspan_proto::message::Answer, Fault>) -> Fault {
    let failure = |why: String| -> Error { channel.peer.error(ErrorKind::Protocol, why) };
    match ended {
        Ok(Ok(_)) => failure("it ended the subscription".into()).into(),
        Ok(Err(error)) => failure(format!("it refused {} with {error}", method::LISTEN)).into(),
        Err(fault) => fault,
    }
}

/// Keeps a subscription to the server's lists open for as long as the channel is in use.
pub async fn listen_to_lists(channel: Arc<Channel>, lists: Filter) {
    let mut backoff = Backoff::default();
    loop {
        let opened = Listener::open(&channel, lists.clone()).await;
        channel.changes_settled.cancel();
        match opened {
            Ok(_listener) => return channel.retired.cancelled().await,
            Err(error) => channel
                .peer
                .complain(format!("its list changes do not reach us, and we keep trying ({error})")),
        }
        tokio::time::sleep(backoff.next().max(channel.wire.retry_hint().unwrap_or_default())).await;
    }
}
