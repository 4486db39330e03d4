//! Dispatches each message from a server: replies, notifications and requests.

use std::sync::Arc;

use eraspan_core::{Announcement, Caller, Error, Result};
use eraspan_proto::message::{Answer, Id, Invalid, Message, Payload};
use eraspan_proto::{Filter, LogLevel, Notification, RpcError, code, meta, method};
use tokio::time::Instant;

use super::Channel;
use super::pending::Pending;
use super::tasks::Origin;
use crate::Topic;
use crate::transport::{MessageSink, unusable_reply};

impl MessageSink for Arc<Channel> {
    fn receive(&self, payload: Result<Payload, Invalid>, origin: Option<u64>) {
        self.liveness.note_message();
        match payload {
            Ok(Payload::Single(message)) => self.dispatch(Ok(message), origin),
            Ok(Payload::Batch(batch)) => batch.into_iter().for_each(|message| self.dispatch(message, origin)),
            Err(invalid) => self.dispatch(Err(invalid), origin),
        }
    }

    fn on_closed(&self, why: Error) {
        self.close(why);
    }
}

fn subscription_of(notification: &Notification) -> Option<u64> {
    Id::new(notification.meta()?.get(meta::SUBSCRIPTION_ID)?)?.minted()
}

impl Channel {
    fn dispatch(self: &Arc<Channel>, message: Result<Message, Invalid>, origin: Option<u64>) {
        match message {
            Ok(Message::Response(Some(id), answer)) => self.complete(&id, Ok(answer)),
            Ok(Message::Response(None, Err(error))) => {
                self.peer.complain(format!("it sent {error}, and did not say for which request"))
            }
            Ok(Message::Response(None, Ok(_))) => self.peer.complain("it sent a result with no id"),
            Ok(Message::Notification(mut notification)) => {
                if let Origin::Call(origin) = self.origin_by_task(&mut notification, origin) {
                    self.on_notification(notification, origin);
                }
            }
            Ok(Message::Request(id, mut request)) => match self.origin_by_task(&mut request, origin) {
                Origin::Call(origin) => self.adapter().on_request(self, id, Ok(request), origin),
                Origin::Nobody => {
                    let ended =
                        RpcError::new(code::INTERNAL_ERROR, "nobody waits for this question's task any more");
                    self.adapter().on_request(self, id, Err(ended), origin);
                }
            },
            Err(invalid) => {
                self.peer.complain(format!("a message from it was skipped: {}", invalid.error.message()));
                match &invalid.id {
                    Some(id) if invalid.is_response => {
                        self.complete(id, Err(unusable_reply(&self.peer, &invalid)))
                    }
                    Some(id) => {
                        self.adapter().on_request(self, id.clone(), Err(invalid.error.clone()), origin)
                    }
                    _ => {}
                }
            }
        }
    }

    pub fn complete(&self, id: &Id, reply: Result<Answer>) {
        if !id.minted().is_some_and(|id| self.pending.lock().complete(id, reply)) {
            tracing::debug!("server \"{}\": a reply came that nobody waits for", self.peer.name);
        }
        self.completed.notify_waiters();
    }

    fn on_notification(&self, mut notification: Notification, origin: Option<u64>) {
        let id_at = |key| notification.params().get(key).and_then(Id::new);
        match notification.method() {
            method::PROGRESS => {
                let Some(id) = id_at(meta::PROGRESS_TOKEN).and_then(|token| token.minted()) else { return };
                let mut pending = self.pending.lock();
                pending.clock(id).into_iter().for_each(|clock| clock.restart());
                let caller = pending.caller(id).cloned();
                drop(pending);
                if let Some(caller) = caller {
                    caller.notify(notification);
                }
            }
            method::CANCELLED => {
                if let Some(id) = id_at("requestId") {
                    self.adapter().on_cancelled(self, &id);
                }
            }
            method::ACKNOWLEDGED => {
                let named = subscription_of(&notification);
                let mut pending = self.pending.lock();
                let waiting = origin.or(named).and_then(|id| pending.by_id.get_mut(&id)?.acknowledged.take());
                let honoured = Filter::from_params(notification.params());
                if let (Some(id), None, Some(_), Ok(honoured)) = (named, origin, &waiting, &honoured) {
                    let Pending { listens, by_id, .. } = &mut *pending;
                    listens.retain(|id, _| by_id.contains_key(id));
                    listens.insert(id, honoured.clone());
                }
                drop(pending);
                match honoured {
                    Ok(honoured) => {
                        waiting.into_iter().for_each(|waiting| _ = waiting.send(honoured.clone()))
                    }
                    Err(error) => self
                        .peer
                        .complain(format!("its acknowledgement could not be used: {}", error.message())),
                }
            }
            _ => {
                let subscription = subscription_of(&notification);
                meta::remove(notification.params_mut(), &[meta::SUBSCRIPTION_ID]);
                match Announcement::read(notification) {
                    Ok(announcement)
                        if subscription.is_some_and(|id| {
                            self.pending.lock().is_duplicate(id, announcement.change())
                        }) => {}
                    Ok(announcement) => {
                        self.lists.on_announced(announcement.change());
                        self.lists.hub.announce(announcement);
                    }
                    Err(notification) => self.pass_on(notification, origin),
                }
            }
        }
    }

    /// Sends a log message, or a notification that we do not know, to the one client that it can be for.
    fn pass_on(&self, notification: Notification, origin: Option<u64>) {
        let callers: Vec<Caller> = {
            let mut pending = self.pending.lock();
            let calls = match origin {
                Some(origin) => vec![origin],
                None => pending.attribution.sole_clients_calls(Instant::now()),
            };
            let is_sure = |call: &u64| origin.is_some() || !pending.has_other_clients_task(*call);
            calls.into_iter().filter(is_sure).filter_map(|id| pending.caller(id).cloned()).collect()
        };
        let keenest = callers
            .iter()
            .min_by_key(|caller| caller.log_level().map_or((true, LogLevel::Debug), |level| (false, level)));
        match keenest.or(self.clients.owner()) {
            Some(caller) => caller.notify(notification),
            None if notification.method() == method::LOG => {
                let params = notification.params();
                let level = params.str("level").and_then(|level| LogLevel::from_name(&level));
                let data = params
                    .str("data")
                    .map(String::from)
                    .or_else(|| params.get("data").map(|data| data.to_string()));
                let said = self.peer.excerpt(data.unwrap_or_default().as_bytes());
                self.peer.observe(Topic::Log, level.unwrap_or(LogLevel::Info), said);
            }
            None => tracing::debug!(
                "server \"{}\": {:.80?} was for no one client, and went to none",
                self.peer.name,
                notification.method()
            ),
        }
    }
}
