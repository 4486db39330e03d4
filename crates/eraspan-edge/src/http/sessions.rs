//! The legacy sessions of an HTTP edge, their streams, and their expiry.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use eraspan_core::outbox::Outbox;
use eraspan_core::{ClientUse, KnownClient, random_token};
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::HttpRequest;
use super::response::Refusal;
use crate::duplex::Duplex;
use crate::edge::Edge;
use crate::legacy::LegacyClient;
use crate::{EdgeOptions, ReplicaId};

/// How long an ended stream can be resumed: after all of it went out, and while some of it has not.
const KEEP_DELIVERED: Duration = Duration::from_secs(30);
const KEEP_UNDELIVERED: Duration = Duration::from_secs(300);
/// How many ended streams a session keeps for resuming.
const MAX_ENDED_STREAMS: usize = 64;

/// Numbers that must lead back to a replica count on from here.
fn first_number(replica: ReplicaId) -> u64 {
    u64::from(replica.get()) << 32
}

pub fn replica_of(number: u64) -> Option<ReplicaId> {
    ReplicaId::new((number >> 32) as u32)
}

/// Whether a number in an event's id is that of a GET stream, which is each replica's first.
pub fn is_standalone(stream: u64) -> bool {
    stream as u32 == 0
}

/// The replica that gave out a session's id.
pub fn opener_of(id: &str) -> Option<ReplicaId> {
    id.split_once('.')?.0.parse().ok()
}

pub enum Client {
    Streamable(Arc<LegacyClient>),
    Sse(Duplex),
}

impl Client {
    pub fn known(&self) -> &Arc<KnownClient> {
        match self {
            Client::Streamable(client) => &client.session.client,
            Client::Sse(duplex) => &duplex.client,
        }
    }
}

pub struct HttpSession {
    pub id: String,
    pub client: Client,
    /// What a [`Router`](super::Router) keeps for the session. If that is set, the replicas' store decides when it ends.
    pub shared: OnceLock<Arc<dyn Any + Send + Sync>>,
    edge: Arc<Edge>,
    principal: Option<Arc<str>>,
    state: Mutex<State>,
}

struct State {
    has_expired: bool,
    last_stream: u64,
    running: BTreeMap<u64, Arc<Outbox>>,
    ended: Vec<(u64, Arc<Outbox>, Instant)>,
}

impl HttpSession {
    /// Makes a call's stream resumable, and returns its number.
    pub fn add_stream(&self, stream: Arc<Outbox>) -> u64 {
        let mut state = self.state.lock();
        state.last_stream += 1;
        let number = state.last_stream;
        state.running.insert(number, stream);
        number
    }

    pub fn end_stream(&self, number: u64) {
        let mut state = self.state.lock();
        let Some(stream) = state.running.remove(&number) else { return };
        if state.ended.len() == MAX_ENDED_STREAMS {
            let least_needed =
                state.ended.iter().position(|(_, stream, _)| stream.is_delivered()).unwrap_or(0);
            state.ended.remove(least_needed);
        }
        state.ended.push((number, stream, Instant::now()));
    }

    pub fn stream(&self, number: u64) -> Option<Arc<Outbox>> {
        let state = self.state.lock();
        let ended = || state.ended.iter().find(|(ended, ..)| *ended == number).map(|(_, stream, _)| stream);
        state.running.get(&number).or_else(ended).cloned()
    }

    /// For how long it has had no request and no stream, unless it has one now.
    pub fn idle_time(&self) -> Option<Duration> {
        self.client.known().idle_time()
    }

    /// The store no longer has it. It takes no more requests, but those that run still get their replies.
    pub fn expire(&self) {
        self.state.lock().has_expired = true;
        self.finish_standalone();
        if let Client::Streamable(client) = &self.client {
            client.session.stop_asking();
        }
    }

    pub fn has_expired(&self) -> bool {
        self.state.lock().has_expired
    }

    /// Forgets old streams, and tells whether the session has been idle for `timeout` or has lost its endpoint.
    fn tidy(&self, timeout: Duration) -> bool {
        let mut state = self.state.lock();
        state.ended.retain(|(_, stream, ended)| {
            ended.elapsed() < if stream.is_delivered() { KEEP_DELIVERED } else { KEEP_UNDELIVERED }
        });
        let is_over = |idle| if self.shared.get().is_some() { state.has_expired } else { idle >= timeout };
        self.idle_time().is_some_and(is_over) || self.edge.closing.is_cancelled()
    }

    fn finish_standalone(&self) {
        match &self.client {
            Client::Streamable(client) => client.session.standalone.finish(),
            Client::Sse(duplex) => duplex.outbox.finish(),
        }
    }

    fn end(&self) {
        self.finish_standalone();
        match &self.client {
            Client::Streamable(client) => client.end(),
            Client::Sse(duplex) => duplex.end(),
        }
    }
}

/// Keeps a session from counting as idle.
#[derive(Clone)]
pub struct InUse {
    session: Arc<HttpSession>,
    _use: ClientUse,
}

impl InUse {
    fn new(session: Arc<HttpSession>) -> InUse {
        InUse { _use: session.client.known().begin_use(), session }
    }
}

impl std::ops::Deref for InUse {
    type Target = HttpSession;

    fn deref(&self) -> &HttpSession {
        &self.session
    }
}

pub struct Sessions {
    max: usize,
    idle_timeout: Duration,
    replica: Option<ReplicaId>,
    /// That of the GET stream. A session's other streams and its questions count on from it.
    pub first_number: u64,
    by_id: Arc<Mutex<HashMap<String, Arc<HttpSession>>>>,
}

impl Sessions {
    pub fn new(options: &EdgeOptions, replica: Option<ReplicaId>) -> Sessions {
        Sessions {
            max: options.max_sessions,
            idle_timeout: options.session_idle_timeout,
            replica,
            first_number: replica.map_or(0, first_number),
            by_id: Arc::default(),
        }
    }

    pub fn open(&self, incoming: &HttpRequest, client: Client) -> Result<InUse, Refusal> {
        let token = random_token().map_err(|error| unavailable(error.to_string()))?;
        let id = match self.replica {
            Some(replica) => format!("{replica}.{token}"),
            None => token,
        };
        self.open_as(id, incoming, client)
    }

    /// Gives the session that already has this id, if there is one.
    pub fn open_as(&self, id: String, incoming: &HttpRequest, client: Client) -> Result<InUse, Refusal> {
        let mut by_id = self.by_id.lock();
        if by_id.contains_key(&id) {
            drop(by_id);
            return self.find(incoming, &id);
        }
        if by_id.len() >= self.max {
            return Err(unavailable(format!(
                "all `max_sessions` ({}) sessions are in use; end some with DELETE, or raise that setting",
                self.max
            )));
        }
        let state = State {
            has_expired: false,
            last_stream: self.first_number,
            running: BTreeMap::new(),
            ended: Vec::new(),
        };
        let (edge, principal) = (incoming.edge.clone(), incoming.identity.principal.clone());
        let session = Arc::new(HttpSession {
            id: id.clone(),
            client,
            shared: OnceLock::new(),
            edge,
            principal,
            state: Mutex::new(state),
        });
        by_id.insert(id.clone(), session.clone());
        drop(by_id);
        // A service ends the client when it evicts it.
        let (by_id, opened) = (Arc::downgrade(&self.by_id), Arc::downgrade(&session));
        session.client.known().on_end(move || {
            let (Some(by_id), Some(opened)) = (by_id.upgrade(), opened.upgrade()) else { return };
            if opened.client.known().was_evicted() {
                by_id.lock().remove(&id);
                opened.end();
            }
        });
        Ok(InUse::new(session))
    }

    /// A session of another principal or another endpoint looks like one that does not exist.
    pub fn find(&self, incoming: &HttpRequest, id: &str) -> Result<InUse, Refusal> {
        let own = self.get(id).filter(|session| {
            session.principal == incoming.identity.principal && Arc::ptr_eq(&session.edge, &incoming.edge)
        });
        own.map(InUse::new).ok_or_else(unknown_session)
    }

    /// Whoever it belongs to.
    pub fn get(&self, id: &str) -> Option<Arc<HttpSession>> {
        self.by_id.lock().get(id).cloned()
    }

    pub fn count(&self) -> usize {
        self.by_id.lock().len()
    }

    pub fn all(&self) -> Vec<Arc<HttpSession>> {
        self.by_id.lock().values().cloned().collect()
    }

    pub fn end(&self, id: &str) {
        let session = self.by_id.lock().remove(id);
        session.iter().for_each(|session| session.end());
    }

    pub fn finish_streams(&self) {
        self.by_id.lock().values().for_each(|session| session.finish_standalone());
    }

    pub fn end_all(&self) {
        let sessions = std::mem::take(&mut *self.by_id.lock());
        sessions.values().for_each(|session| session.end());
    }

    /// Runs until it is dropped.
    pub async fn expire_idle(&self) {
        let period = (self.idle_timeout / 4).clamp(Duration::from_millis(50), Duration::from_secs(15));
        loop {
            tokio::time::sleep(period).await;
            let idle: Vec<_> =
                self.by_id.lock().extract_if(|_, session| session.tidy(self.idle_timeout)).collect();
            idle.iter().for_each(|(_, session)| session.end());
        }
    }
}

fn unavailable(message: String) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, &message)
}

pub fn unknown_session() -> Refusal {
    Refusal::new(
        StatusCode::NOT_FOUND,
        "this session has ended or never existed; start a new one with initialize",
    )
}
