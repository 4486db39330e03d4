//! Serves a client of either era whose messages all share one stream: stdio, or HTTP+SSE.

use std::sync::Arc;

use eraspan_core::outbox::Outbox;
use eraspan_core::text::Throttle;
use eraspan_core::{ClientId, ClientKind, KnownClient, settings};
use eraspan_proto::message::{self, Answer, Id, Invalid, Message, Payload};
use eraspan_proto::{Era, Notification, Object, Request, RpcError, method};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use super::Identity;
use super::in_flight::InFlight;
use super::legacy::{self, LegacyClient, SessionInit, Work};
use super::modern::ModernRequest;
use crate::detect::{era_of, no_era};
use crate::edge::Edge;

/// How many of a client's notifications may be on their way to the service.
const MAX_PENDING_NOTIFICATIONS: usize = 1_024;

pub struct Duplex {
    edge: Arc<Edge>,
    pub client: Arc<KnownClient>,
    pub outbox: Arc<Outbox>,
    pub in_flight: Arc<InFlight>,
    legacy: Mutex<Option<Arc<LegacyClient>>>,
    tasks: TaskTracker,
    notifications: Arc<Semaphore>,
    complaints: Throttle,
}

impl Duplex {
    pub fn new(edge: Arc<Edge>) -> Duplex {
        Duplex {
            edge,
            client: KnownClient::new(ClientId::next(), ClientKind::Stream),
            outbox: Arc::default(),
            in_flight: Arc::default(),
            legacy: Mutex::default(),
            tasks: TaskTracker::new(),
            notifications: Arc::new(Semaphore::new(MAX_PENDING_NOTIFICATIONS)),
            complaints: Throttle::default(),
        }
    }

    /// Takes one message, and never waits.
    pub fn receive(&self, payload: Result<Payload, Invalid>, identity: &Identity) {
        let legacy = self.legacy.lock().clone();
        match (payload, legacy) {
            (Ok(Payload::Single(Message::Request(id, request))), legacy) => {
                if let Err(error) = self.start(id.clone(), request, identity, legacy) {
                    self.reply(Some(&id), &Err(error));
                }
            }
            (Ok(Payload::Single(Message::Notification(notification))), legacy) => {
                self.on_notification(notification, identity, legacy.as_deref())
            }
            (Ok(Payload::Single(Message::Response(Some(id), answer))), Some(legacy)) => {
                legacy.session.answer(&id, answer)
            }
            (Ok(Payload::Single(Message::Response(..))), _) => {
                self.complain("a response that answers no question")
            }
            (Ok(Payload::Batch(batch)), legacy) => {
                let legacy = legacy.ok_or_else(|| legacy::no_batches("no session"));
                match legacy.and_then(|legacy| legacy.start_batch(batch, identity, &self.outbox)) {
                    Ok(work) => self.spawn(work),
                    Err(error) => self.reply(None, &Err(error)),
                }
            }
            (Err(invalid), legacy) => {
                self.complain(&settings::named(invalid.error.message()));
                match legacy {
                    Some(legacy) if invalid.is_response => legacy.fail_question(&invalid),
                    None if invalid.is_response => {}
                    _ => self.reply(invalid.id.as_ref(), &Err(settings::named_error(invalid.error))),
                }
            }
        }
    }

    fn start(
        &self,
        id: Id,
        request: Request,
        identity: &Identity,
        legacy: Option<Arc<LegacyClient>>,
    ) -> Result<(), RpcError> {
        if era_of(&request, legacy.is_some()) == Era::Modern {
            let accepted = ModernRequest::new(
                &request,
                self.edge.modern.read_stamp(&request)?,
                Some(self.client.clone()),
                identity.clone(),
                self.outbox.clone(),
            );
            let (edge, mut registration) = (self.edge.clone(), self.in_flight.register(&id)?);
            let listen_stream = (request.method() == method::LISTEN).then(|| self.outbox.clone());
            self.spawn(Box::pin(async move {
                let answer = registration.run(edge.modern.answer(&id, request, &accepted)).await?;
                let answer = answer.map_err(|error| error.to_wire(&accepted.caller));
                let Some(stream) = listen_stream.filter(|_| answer.is_ok()) else {
                    return Some(message::response_in_pieces(Some(&id), &answer));
                };
                // The specification asks for both. The result is first, since it alone tells that the end was orderly.
                stream.put(message::encode_response(Some(&id), &answer));
                Some(message::encode_cancellation(id.json(), "the subscription has ended").into())
            }));
            return Ok(());
        }
        let legacy = match (legacy, request.method()) {
            (Some(legacy), _) => legacy,
            (None, method::INITIALIZE) => {
                let (principal, standalone, in_flight) =
                    (identity.principal.clone(), self.outbox.clone(), self.in_flight.clone());
                let init = SessionInit { client: self.client.clone(), principal, standalone, in_flight };
                self.legacy.lock().insert(LegacyClient::new(&self.edge.legacy, &request, init)?).clone()
            }
            // The legacy era allows a ping before the handshake.
            (None, method::PING) => {
                self.reply(Some(&id), &Ok(Object::new()));
                return Ok(());
            }
            (None, _) => return Err(no_era()),
        };
        self.spawn(legacy.start(id, request, identity, self.outbox.clone()));
        Ok(())
    }

    fn on_notification(
        &self,
        notification: Notification,
        identity: &Identity,
        legacy: Option<&LegacyClient>,
    ) {
        let rest = match legacy {
            _ if notification.method() == method::CANCELLED => return self.in_flight.cancel(&notification),
            Some(legacy) => legacy.on_notification(notification, identity),
            None => {
                self.edge.modern.on_notification(notification, Some(self.client.clone()), identity.clone())
            }
        };
        let Some(rest) = rest else { return };
        match self.notifications.clone().try_acquire_owned() {
            Ok(permit) => _ = self.tasks.spawn(async move { (rest.await, permit) }),
            Err(_) => self.complain("notifications faster than the server takes them"),
        }
    }

    fn spawn(&self, work: Work) {
        let outbox = self.outbox.clone();
        self.tasks.spawn(async move {
            if let Some(response) = work.await {
                outbox.send(response).await;
            }
        });
    }

    fn reply(&self, id: Option<&Id>, answer: &Answer) {
        self.outbox.offer(message::encode_response(id, answer));
    }

    fn complain(&self, cause: &str) {
        if let Some(count) = self.complaints.admit() {
            tracing::warn!("the client sent what could not be used ({count} so far): {cause}");
        }
    }

    /// Waits while too much is in flight or unread, so that a client that only writes is slowed.
    pub async fn has_room(&self) {
        // Requests may be waiting for answers that are further down the pipe.
        _ = tokio::time::timeout(std::time::Duration::from_secs(1), self.in_flight.has_room()).await;
        self.outbox.has_room().await;
    }

    /// The client has no more to say: waits for the replies that it is owed.
    pub async fn drain(&self) {
        if let Some(legacy) = &*self.legacy.lock() {
            legacy.session.stop_asking();
        }
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Cancels what is in flight and ends the session.
    pub fn end(&self) {
        self.in_flight.close();
        let legacy = self.legacy.lock().take();
        legacy.iter().for_each(|legacy| legacy.end());
        self.client.end();
        self.outbox.finish();
    }
}

impl Drop for Duplex {
    fn drop(&mut self) {
        self.end();
    }
}
