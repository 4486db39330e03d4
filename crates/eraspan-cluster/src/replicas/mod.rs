//! Several processes as one edge, behind a balancer that knows nothing of sessions.
//!
//! A legacy session is a `record` in the store, of which each replica keeps a `local_session`. One `session_owner` watches for its
//! changes and takes its `settings`. Whatever names work in progress (a question's id, an event's id, a `requestState`,
//! a channel) also names its replica, so `route` needs no table to `relay` a request there through a `tunnel`.
//!
//! A client's own processes run on its owner, which gets all its requests. `pinning` arranges that for a session, and
//! `eviction` ends one whose process was given up. A `named_client` finds its owner by a `client_record`.

mod client_record;
mod eviction;
mod frame;
mod local_session;
mod named_client;
mod owned_clients;
mod pinning;
mod record;
mod relay;
mod route;
mod sealed_bus;
mod session_owner;
mod settings;
mod tasks;
mod tunnel;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use eraspan_core::outbox::Priority;
use eraspan_core::text::Throttle;
use eraspan_core::{BoxFuture, Error, ErrorKind, Result};
use eraspan_edge::http::body::Parsed;
use eraspan_edge::http::response::{self, Refusal};
use eraspan_edge::http::{Action, HttpRequest, HttpServer, Router};
use eraspan_edge::{EdgeOptions, Identity, ReplicaId, ReplicaLabel};
use eraspan_proto::message::{Id, Message, Payload};
use eraspan_proto::{Json, Notification, Object, method};
use http::StatusCode;
use http::header::RETRY_AFTER;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use self::client_record::ClientRecords;
use self::eviction::Evictions;
use self::frame::Frame;
use self::local_session::LocalSession;
use self::owned_clients::{MAX_CLIENTS, OwnedClients};
pub use self::record::FORMAT as SESSION_FORMAT;
use self::record::Records;
use self::sealed_bus::SealedBus;
use self::tunnel::Tunnels;
use crate::Backplane;

const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(2);
/// How many records are renewed at once.
const SWEEP_CONCURRENCY: usize = 32;
/// Stores refuse an expiry that is too far off.
const LONGEST_IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const MAX_OUTSIDE_MESSAGES: usize = 1_024;
/// Every replica gets it, and the store cuts off a subscriber for which too much waits.
const MAX_BROADCAST_BYTES: usize = 256 << 10;

/// Tells whether a server at this mount may give a client of this identity a process of its own.
pub type MayIsolate = Box<dyn Fn(&str, &Identity) -> bool + Send + Sync>;

/// This process as one of several replicas, which share a key.
pub struct Replicas {
    me: ReplicaId,
    label: ReplicaLabel,
    backplane: Arc<dyn Backplane>,
    records: Records,
    client_records: ClientRecords,
    owned_clients: OwnedClients,
    evictions: Arc<Evictions>,
    may_isolate: MayIsolate,
    bus: Arc<SealedBus>,
    tunnels: Arc<Tunnels>,
    idle_timeout: Duration,
    /// How long a session in use goes without its record being renewed.
    slack: Duration,
    outside: Arc<Standalone>,
    outgoing: Mutex<Option<mpsc::Receiver<Frame>>>,
}

/// Messages on their way from sessions here to their owners.
struct Standalone {
    queue: mpsc::Sender<Frame>,
    complaints: Throttle,
}

impl Standalone {
    fn offer(&self, frame: Frame, priority: Priority) {
        if priority.is_optional() && self.queue.capacity() < self.queue.max_capacity() / 2 {
            return self.complain(&"the room that is left is kept for changes and questions");
        }
        if let Err(error) = self.queue.try_send(frame) {
            self.complain(&error);
        }
    }

    fn complain(&self, why: &dyn std::fmt::Display) {
        if let Some(count) = self.complaints.admit() {
            tracing::warn!("a message for a stream on another replica was dropped ({count} so far): {why}");
        }
    }
}

fn request_id(payload: &Parsed) -> Option<&Id> {
    if let Ok(Payload::Single(Message::Request(id, _))) = payload { Some(id) } else { None }
}

/// The answer to a request that the store could not serve.
fn refusal(error: &Error, id: Option<&Id>) -> Refusal {
    if error.kind() == ErrorKind::Protocol {
        return Refusal::rpc(
            StatusCode::BAD_REQUEST,
            id,
            response::error_for(StatusCode::BAD_REQUEST, error.summary()),
        );
    }
    Refusal::rpc(StatusCode::SERVICE_UNAVAILABLE, id, error.to_rpc()).with_header(RETRY_AFTER, "1")
}

impl Replicas {
    /// What was sealed with one of the `fallbacks` is accepted too.
    pub fn new(
        backplane: Arc<dyn Backplane>,
        key: &str,
        fallbacks: &[String],
        options: &EdgeOptions,
        may_isolate: MayIsolate,
    ) -> Result<Replicas> {
        let idle_timeout = options.session_idle_timeout.min(LONGEST_IDLE_TIMEOUT);
        let slack = (idle_timeout / 8).max(Duration::from_millis(25));
        let bus = Arc::new(SealedBus::new(backplane.clone(), key, fallbacks)?);
        let (queue, outgoing) = mpsc::channel(MAX_OUTSIDE_MESSAGES);
        Ok(Replicas {
            me: backplane.replica(),
            label: ReplicaLabel::new(backplane.replica(), key, fallbacks)?,
            // A renewal can be late by the slack, and by the pause between two sweeps.
            records: Records::new(backplane.clone(), key, fallbacks, idle_timeout + 2 * slack)?,
            client_records: ClientRecords::new(backplane.clone(), key, fallbacks)?,
            owned_clients: OwnedClients::new(MAX_CLIENTS),
            evictions: Arc::default(),
            may_isolate,
            tunnels: Tunnels::new(bus.clone()),
            backplane,
            bus,
            idle_timeout,
            slack,
            outside: Arc::new(Standalone { queue, complaints: Throttle::default() }),
            outgoing: Mutex::new(Some(outgoing)),
        })
    }

    fn on_frame(self: Arc<Replicas>, server: Arc<HttpServer>, sealed: &[u8]) -> Option<()> {
        let local = |id: &Bytes| LocalSession::of(&*server.sessions.get(std::str::from_utf8(id).ok()?)?);
        match self.bus.open(sealed)? {
            (_, Frame::Ended(session)) => server.sessions.end(&local(&session)?.id),
            (_, Frame::Cancel(session, request)) => {
                let params = Object::new().with("requestId", Json::parse(request).ok()?);
                local(&session)?.client.in_flight.cancel(&Notification::new(method::CANCELLED, params));
            }
            (_, Frame::Standalone(session, message)) => {
                let local = local(&session).filter(|local| local.is_owner.load(Relaxed))?;
                session_owner::queue(&local.client.session.standalone, message);
            }
            (from, frame) => {
                let stream = self.tunnels.receive(from, frame)?;
                tokio::spawn(self.serve_tunnel(server, stream));
            }
        }
        Some(())
    }

    async fn announce(&self, frame: &Frame) -> Result<()> {
        if matches!(frame, Frame::Cancel(_, bytes) | Frame::Standalone(_, bytes) if bytes.len() > MAX_BROADCAST_BYTES)
        {
            return Err(Error::new(
                ErrorKind::Protocol,
                "among replicas, this message holds at most 256 KiB",
            ));
        }
        self.bus.broadcast(frame).await
    }
}

impl Router for Replicas {
    fn label(&self) -> ReplicaLabel {
        self.label.clone()
    }

    fn start(self: Arc<Self>, server: &Arc<HttpServer>) -> Option<AbortOnDropHandle<()>> {
        let mut outgoing = self.outgoing.lock().take()?;
        let listener = (Arc::downgrade(&self), Arc::downgrade(server));
        self.backplane.listen(Box::new(move |sealed| {
            if let (Some(replicas), Some(server)) = (listener.0.upgrade(), listener.1.upgrade()) {
                replicas.on_frame(server, &sealed);
            }
        }));
        let server = server.clone();
        Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let sweep = async {
                loop {
                    tokio::time::sleep(self.slack.min(LONGEST_SWEEP_PAUSE)).await;
                    self.sweep(&server).await;
                    self.renew_clients(&server).await;
                }
            };
            let end_evicted = async {
                loop {
                    _ = tokio::time::timeout(LONGEST_SWEEP_PAUSE, self.evictions.added()).await;
                    self.end_evicted().await;
                }
            };
            let pass_on = async {
                while let Some(frame) = outgoing.recv().await {
                    _ = self.announce(&frame).await.inspect_err(|error| self.outside.complain(error));
                }
            };
            tokio::join!(sweep, end_evicted, pass_on, self.tunnels.heartbeat());
        })))
    }

    fn check(&self) -> Result<()> {
        self.backplane.check()
    }

    fn route<'a>(
        self: Arc<Self>,
        server: &'a Arc<HttpServer>,
        mut incoming: HttpRequest,
        mount: &'a str,
        action: Action,
    ) -> BoxFuture<'a, Result<response::Response, Refusal>> {
        relay::note_peer(&mut incoming);
        let is_in_session = incoming.head.headers.contains_key(eraspan_proto::header::SESSION);
        Box::pin(async move {
            match action {
                Action::Post(body, payload) => self.post_among(server, incoming, mount, body, payload).await,
                Action::PostToChannel(body, payload) => {
                    Box::pin(self.post_to_channel_among(server, &incoming, body, payload)).await
                }
                Action::OpenStream if is_in_session => {
                    Box::pin(self.open_stream_among(server, incoming, mount)).await
                }
                Action::OpenStream => server.open_stream(&incoming),
                Action::DeleteSession if is_in_session => {
                    Box::pin(self.delete_among(server, incoming, mount)).await
                }
                Action::DeleteSession => server.delete_session(&incoming),
            }
        })
    }

    fn relayed_requests(&self) -> &TaskTracker {
        &self.tunnels.tasks
    }

    fn leave(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.backplane.leave().await;
            self.tunnels.tasks.wait().await;
        })
    }
}
