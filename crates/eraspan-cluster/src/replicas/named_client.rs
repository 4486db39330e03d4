//! Sends each request of a named client to the replica that owns it, since its processes run there.
//!
//! The replica that gets a client's first request becomes its owner. If the owner is gone, silent or shutting down, the
//! replica that notices takes its place, and the client gets new processes as it would after a crash.

use std::sync::Arc;

use bytes::Bytes;
use eraspan_core::{Error, ErrorKind, Result};
use eraspan_edge::http::body::Parsed;
use eraspan_edge::http::response::{Body, Refusal, Response};
use eraspan_edge::http::{HttpRequest, HttpServer};
use eraspan_proto::message::{Id, Message, Payload};
use eraspan_proto::method;
use futures_util::StreamExt;
use http::StatusCode;
use tokio::time::Instant;

use super::client_record::{ClientKeys, ClientRecord};
use super::relay::{LEAVING, MAX_HOPS, Relayed, refuse_if_leaving, until_closing};
use super::tunnel::Fault;
use super::{LONGEST_SWEEP_PAUSE, Replicas, SWEEP_CONCURRENCY, refusal, request_id};

fn is_listen(payload: &Parsed) -> bool {
    matches!(payload, Ok(Payload::Single(Message::Request(_, request))) if request.method() == method::LISTEN)
}

fn refuse(fault: Fault, id: Option<&Id>) -> Refusal {
    fault.refusal(id, "this client's processes", "try again")
}

/// Ends a listen stream that would no longer hear the client's processes, so that the client opens it again.
fn end_stream_when(response: &mut Response, condition: impl Future<Output = ()> + Send + 'static) {
    if let Body::Events(events) = response.body_mut() {
        events.end_when(async {
            condition.await;
            None
        });
    }
}

impl Replicas {
    /// A modern POST that has an `Eraspan-Client` header, and is not the retry of a call that a replica holds.
    pub(super) async fn post_as_named(
        self: &Arc<Replicas>,
        server: &Arc<HttpServer>,
        incoming: HttpRequest,
        mount: &str,
        body: Bytes,
        payload: Parsed,
    ) -> Result<Response, Refusal> {
        if !(self.may_isolate)(mount, &incoming.identity) {
            return self.post_without_owner(server, incoming, mount, payload).await;
        }
        let id = request_id(&payload);
        let invalid = |error| Refusal::rpc(StatusCode::BAD_REQUEST, id, error);
        let name = incoming.client_name().map_err(invalid)?.unwrap_or_default();
        let keys = self.client_records.keys_of(incoming.identity.principal.as_deref(), name);
        let keys = keys.map_err(|error| refusal(&error, id))?;
        refuse_if_leaving(&incoming)?;
        // The replica that relayed it has just read the record.
        let is_known_to_be_ours =
            incoming.head.extensions.get::<Relayed>().is_some() && self.owned_clients.contains(&keys);
        if !is_known_to_be_ours
            && let Some(response) = self.reach_client_owner(server, &keys, &incoming, &body, &payload).await?
        {
            return Ok(if is_listen(&payload) { until_closing(response, &incoming) } else { response });
        }

        let Some(client) = server.named_clients.find(&incoming).map_err(invalid)? else {
            return server.post(incoming, payload).await;
        };
        // A process that the table does not know of would not be stopped when its client moves.
        let lost = self.owned_clients.note_use(&keys, &client);
        let lost = lost.ok_or_else(|| refuse(Fault::too_many_hops(), id))?;
        let is_listen = is_listen(&payload);
        let mut response = server.post(incoming, payload).await?;
        if client.has_own_process() {
            self.owned_clients.note_use(&keys, &client);
        }
        if is_listen {
            end_stream_when(&mut response, lost.cancelled_owned());
        }
        Ok(response)
    }

    /// Serves a request here, since no server would give its client a process. A reload can change that.
    async fn post_without_owner(
        self: &Arc<Replicas>,
        server: &HttpServer,
        incoming: HttpRequest,
        mount: &str,
        payload: Parsed,
    ) -> Result<Response, Refusal> {
        if !is_listen(&payload) {
            return server.post(incoming, payload).await;
        }
        let (replicas, mount, identity) = (self.clone(), mount.to_owned(), incoming.identity.clone());
        let mut response = server.post(incoming, payload).await?;
        end_stream_when(&mut response, async move {
            while !(replicas.may_isolate)(&mount, &identity) {
                tokio::time::sleep(LONGEST_SWEEP_PAUSE).await;
            }
        });
        Ok(response)
    }

    /// Relays a request to the client's owner. With no response, this replica is the owner.
    async fn reach_client_owner(
        self: &Arc<Replicas>,
        server: &HttpServer,
        keys: &ClientKeys,
        incoming: &HttpRequest,
        body: &Bytes,
        payload: &Parsed,
    ) -> Result<Option<Response>, Refusal> {
        let id = request_id(payload);
        for _ in 0..2 * MAX_HOPS {
            let record = self.read_client(server, keys).await.map_err(|error| refusal(&error, id))?;
            let mut failure = None;
            match record.owner() {
                Some(owner) if owner != self.me => {
                    match self.relay(owner, &incoming.head, body.clone(), id).await {
                        Ok(response) if response.status() != LEAVING => return Ok(Some(response)),
                        Ok(_) | Err(Fault::Gone) => {}
                        Err(Fault::Silent) if is_listen(payload) => {}
                        // This request may have run, but the next one need not wait for that replica too.
                        Err(Fault::Silent) => failure = Some(Fault::Silent),
                        Err(fault) => return Err(refuse(fault, id)),
                    }
                }
                Some(_) if self.owned_clients.contains(keys) => return Ok(None),
                _ => {}
            }
            let claimed = self.claim_client(keys, record).await;
            if let Some(fault) = failure {
                return Err(refuse(fault, id));
            }
            if claimed.map_err(|error| refusal(&error, id))? {
                return Ok(None);
            }
        }
        Err(refuse(Fault::too_many_hops(), id))
    }

    /// Reads a client's record. If that names another replica, the client's processes here are stopped.
    async fn read_client(&self, server: &HttpServer, keys: &ClientKeys) -> Result<ClientRecord> {
        let read_at = Instant::now();
        let record = self.client_records.read(keys).await?;
        if self.other(record.owner()).is_some()
            && let Some(client) = self.owned_clients.lose(keys, read_at)
        {
            server.named_clients.end(&client);
        }
        Ok(record)
    }

    /// Makes this replica the owner. Gives `false` if the record has changed since it was read.
    async fn claim_client(self: &Arc<Replicas>, keys: &ClientKeys, earlier: ClientRecord) -> Result<bool> {
        let (replicas, keys) = (self.clone(), keys.clone());
        // In a task of its own, or a client that hangs up halfway would leave a record that no bound counts.
        let claiming = tokio::spawn(async move {
            while let Some(forgotten) = replicas.owned_clients.make_room_for(&keys)? {
                replicas.client_records.remove(&forgotten).await?;
            }
            let is_won = replicas.client_records.claim(&earlier).await?;
            if is_won {
                replicas.owned_clients.add(&keys);
            }
            Ok(is_won)
        });
        claiming.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Internal, "the gateway is stopping")))
    }

    /// Renews the records of the clients that have a request or a process here, also if the store has lost them.
    pub(super) async fn renew_clients(&self, server: &HttpServer) {
        let renew = async |keys: ClientKeys| {
            // A store that is down says so itself, and the next sweep tries again.
            let Ok(record) = self.read_client(server, &keys).await else { return };
            if self.other(record.owner()).is_none()
                && matches!(self.client_records.claim(&record).await, Ok(true))
            {
                self.owned_clients.note_renewal(&keys);
            }
        };
        let due = futures_util::stream::iter(self.owned_clients.due_for_renewal());
        due.for_each_concurrent(SWEEP_CONCURRENCY, renew).await;
    }
}
