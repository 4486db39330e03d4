//! Serves `subscriptions/listen`: sends the acknowledgement, and then the changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use eraspan_core::outbox::{Outbox, Priority};
use eraspan_core::{Announcement, Caller, Result};
use eraspan_proto::message::{self, Id};
use eraspan_proto::{Change, Filter, Json, Notification, Object, Request, RpcError, meta, method};
use parking_lot::Mutex;

use super::ModernAdapter;
use crate::options::MAX_SUBSCRIPTIONS;

struct Subscription {
    id: Json,
    stream: Arc<Outbox>,
    phase: Mutex<Phase>,
}

enum Phase {
    /// Nothing may precede the acknowledgement, so changes wait.
    Opening(BTreeMap<Change, Announcement>),
    Open {
        honoured_lists: Filter,
    },
}

impl Subscription {
    fn stamp(&self, container: &mut Object) {
        container.edit(meta::KEY, |meta| meta.set(meta::SUBSCRIPTION_ID, &self.id));
    }

    fn send(&self, mut notification: Notification, priority: Priority) {
        self.stamp(notification.params_mut());
        self.stream.push(message::encode_notification(&notification), priority);
    }

    fn deliver(&self, phase: &mut Phase, announcement: &Announcement) {
        let change = announcement.change();
        match phase {
            Phase::Opening(waiting) if waiting.len() < 2 * MAX_SUBSCRIPTIONS => {
                _ = waiting.insert(change.clone(), announcement.clone())
            }
            Phase::Open { honoured_lists }
                if !Filter::lists().contains(change) || honoured_lists.contains(change) =>
            {
                // A task's notification holds its state, so an earlier copy cannot stand for a later one.
                let priority =
                    if matches!(change, Change::Task(_)) { Priority::Notice } else { Priority::Change };
                self.send(announcement.notification().clone(), priority);
            }
            _ => {}
        }
    }

    fn acknowledge(&self, honoured: &Filter) {
        let mut phase = self.phase.lock();
        self.send(Notification::new(method::ACKNOWLEDGED, honoured.to_params()), Priority::Notice);
        if let Phase::Opening(waiting) =
            std::mem::replace(&mut *phase, Phase::Open { honoured_lists: honoured.only_lists() })
        {
            waiting.values().for_each(|announcement| self.deliver(&mut phase, announcement));
        }
    }
}

impl ModernAdapter {
    /// Returns only when the edge closes, with the result that ends a subscription properly.
    pub async fn listen(
        &self,
        id: &Id,
        request: &Request,
        caller: &Caller,
        stream: &Arc<Outbox>,
    ) -> Result<Object> {
        let filter = Filter::from_params(request.params())?;
        if filter.uris().chain(filter.tasks()).count() > MAX_SUBSCRIPTIONS {
            return Err(RpcError::invalid_params(format!(
                "one request subscribes to at most {MAX_SUBSCRIPTIONS} resources and tasks"
            ))
            .into());
        }
        let phase = Mutex::new(Phase::Opening(BTreeMap::new()));
        let subscription = Arc::new(Subscription { id: id.json().detached(), stream: stream.clone(), phase });
        let target = subscription.clone();
        let sink = Arc::new(move |announcement: &Announcement| {
            target.deliver(&mut target.phase.lock(), announcement)
        });
        let watch = self.service.watch(filter, sink, caller).await?;
        subscription.acknowledge(watch.honoured());
        self.closing.cancelled().await;
        let mut result = Object::new().with("resultType", "complete");
        subscription.stamp(&mut result);
        Ok(result)
    }
}
