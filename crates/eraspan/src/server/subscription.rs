//! A subscription to one URI, which follows whichever resource is registered there.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::Server;
use super::entry::Entry;
use super::token::QUIET;
use crate::{Caller, Change, ChangeSink, Error, Filter, Result, RpcError, Watch};

/// How many subscribable resources a refusal names.
const NAMED_IN_REFUSAL: usize = 20;

impl Server {
    /// Follows the resource's token. To replace or remove the resource is a change too.
    pub(super) async fn subscribe(&self, uri: &str, sink: ChangeSink, caller: &Caller) -> Result<Watch> {
        let relisted = Arc::new(Notify::new());
        let signal = relisted.clone();
        let mut watch =
            self.0.hub.watch(Filter::from_iter([Change::Resources]), Arc::new(move |_| signal.notify_one()));
        let mut entry = self.resource_at(uri);
        let mut _following = Some(self.follow(entry.as_deref(), uri, &sink, caller).await?);

        let (server, uri, caller) = (self.clone(), uri.to_owned(), caller.clone());
        watch.hold(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                relisted.notified().await;
                tokio::time::sleep(QUIET).await;
                let current = server.resource_at(&uri);
                if current.as_ref().map(Arc::as_ptr) == entry.as_ref().map(Arc::as_ptr) {
                    continue;
                }
                entry = current;
                _following = None;
                match server.follow(entry.as_deref(), &uri, &sink, &caller).await {
                    Ok(following) => _following = Some(following),
                    Err(why) if entry.is_some() => tracing::warn!("a subscriber will miss changes: {why}"),
                    Err(_) => {}
                }
                sink(&Change::Resource(uri.clone()).into());
            }
        })));
        Ok(watch)
    }

    fn resource_at(&self, uri: &str) -> Option<Arc<Entry>> {
        self.0.registry.read().resolve(uri).map(|(entry, _)| entry)
    }

    async fn follow(
        &self,
        entry: Option<&Entry>,
        uri: &str,
        sink: &ChangeSink,
        caller: &Caller,
    ) -> Result<Watch> {
        let token = entry.and_then(|entry| entry.item.token.as_ref()).ok_or_else(|| self.refusal(uri))?;
        token.subscribe(uri, sink.clone(), caller).await
    }

    fn refusal(&self, uri: &str) -> Error {
        let others =
            self.0.registry.read().subscribable().take(NAMED_IN_REFUSAL).collect::<Vec<_>>().join(", ");
        let others =
            if others.is_empty() { "no resource here does".into() } else { format!("these do: {others}") };
        RpcError::invalid_params(format!("{uri:.500} does not announce its changes; {others}")).into()
    }
}
