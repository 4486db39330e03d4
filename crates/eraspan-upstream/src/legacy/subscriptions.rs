//! Subscribes to resources with `resources/subscribe`, one request for each.

use std::collections::HashSet;
use std::sync::Arc;

use eraspan_core::BoxFuture;
use eraspan_proto::{Object, Request, method};
use futures_util::StreamExt;

use super::forgot_session;
use crate::channel::{Channel, Exchange, IsWanted, Refusals, Subscriber};

const PARALLEL_REQUESTS: usize = 16;

pub struct LegacySubscriber {
    pub channel: Arc<Channel>,
    pub subscribed: HashSet<String>,
}

impl Subscriber for LegacySubscriber {
    fn subscribed(&self) -> &HashSet<String> {
        &self.subscribed
    }

    fn subscribe<'a>(&'a mut self, new: &'a [String], _: IsWanted<'a>) -> BoxFuture<'a, Refusals> {
        Box::pin(async {
            let refusals = request_each(&self.channel, method::SUBSCRIBE, new.to_vec()).await;
            self.subscribed.extend(new.iter().filter(|uri| !refusals.contains_key(*uri)).cloned());
            refusals
        })
    }

    fn release<'a>(&'a mut self, is_wanted: IsWanted<'a>) -> BoxFuture<'a, ()> {
        let unwanted = self.subscribed.extract_if(|uri| !is_wanted(uri)).collect();
        Box::pin(async {
            if let Some(why) =
                request_each(&self.channel, method::UNSUBSCRIBE, unwanted).await.values().next()
            {
                tracing::debug!("server \"{}\": unsubscribing failed: {why}", self.channel.peer.name);
            }
        })
    }
}

async fn request_each(channel: &Arc<Channel>, method: &'static str, uris: Vec<String>) -> Refusals {
    let request = |uri: String| async move {
        let mut request = Request::new(method, Object::new().with("uri", uri.as_str()));
        let refusal = match channel.exchange(Exchange::internal(&mut request)).await {
            Ok(Ok(_)) => return None,
            Ok(Err(error)) => error.into(),
            Err(fault) => {
                if forgot_session(channel, &fault).await {
                    channel.retired.cancel();
                }
                fault.into_error(&channel.peer)
            }
        };
        Some((uri, refusal))
    };
    let outcomes: Vec<_> =
        futures_util::stream::iter(uris).map(request).buffer_unordered(PARALLEL_REQUESTS).collect().await;
    outcomes.into_iter().flatten().collect()
}
