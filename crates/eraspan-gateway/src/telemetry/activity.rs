//! The connected clients and the latest calls, for the status page and `eraspan ps`. No argument is kept.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use eraspan::{Caller, Json, Object, Request, Revision, method};
use eraspan_core::caller::known_client;
use eraspan_core::{ClientId, ClientKind, FastMap, printable};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::timestamp;

const MAX_CALLS: usize = 50;
const MAX_CLIENTS: usize = 256;
const MAX_NAME_BYTES: usize = 128;
/// Anonymous requests have no end that we could see, so their client counts as connected for this long after each.
const ANONYMOUS_STAY: Duration = Duration::from_secs(5 * 60);
/// How often a full table of clients is searched for those that have left.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Clones are the same record.
#[derive(Clone, Default)]
pub(crate) struct Activity(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    clients: FastMap<ClientId, Connected>,
    swept_at: Option<Instant>,
    /// The oldest is first.
    calls: VecDeque<Call>,
    /// How many calls have ever begun, which is the number of the last.
    call_count: u64,
}

struct Connected {
    label: Arc<Label>,
    /// There is none for anonymous requests.
    kind: Option<ClientKind>,
    revision: Revision,
    last_seen: Instant,
    calls: u64,
}

/// Who a client is, and who it says that it is.
struct Label {
    name: Option<String>,
    version: Option<String>,
    principal: Option<String>,
}

struct Call {
    began: Instant,
    server: Arc<str>,
    method: &'static str,
    /// A tool's or a prompt's. A URI is an argument, and can hold a secret.
    name: String,
    client: Option<Arc<Label>>,
    end: Option<(&'static str, Duration)>,
}

fn bounded(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME_BYTES)]
}

fn time_of(instant: Instant) -> String {
    timestamp(SystemTime::now().checked_sub(instant.elapsed()).unwrap_or(SystemTime::UNIX_EPOCH))
}

fn or_null(text: Option<&str>) -> Json {
    text.map_or(Json::NULL, |text| printable(text).into())
}

impl Connected {
    fn has_left(&self, now: Instant) -> bool {
        self.kind.is_none() && now.duration_since(self.last_seen) > ANONYMOUS_STAY
    }
}

impl State {
    /// The caller's entry, and whether it is new. There is none if the table is full.
    fn client(&mut self, caller: &Caller, now: Instant) -> Option<(&mut Connected, bool)> {
        let known = known_client(caller);
        let id = known.map(|client| client.id()).unwrap_or_else(|| {
            ClientId::from_hash(
                self.clients.hasher().hash_one((caller.principal(), caller.info().map(Json::as_bytes))),
            )
        });
        if self.clients.len() >= MAX_CLIENTS && !self.clients.contains_key(&id) {
            if self.swept_at.is_none_or(|swept_at| now.duration_since(swept_at) > SWEEP_INTERVAL) {
                self.swept_at = Some(now);
                self.clients.retain(|_, client| !client.has_left(now));
            }
            if self.clients.len() >= MAX_CLIENTS {
                return None;
            }
        }
        let mut is_new = false;
        let client = self.clients.entry(id).or_insert_with(|| {
            is_new = true;
            let info = caller.info().and_then(Json::to_object).unwrap_or_default();
            let text = |key| info.str(key).map(|text| bounded(&text).to_owned());
            let label = Label {
                name: text("name"),
                version: text("version"),
                principal: caller.principal().map(String::from),
            };
            Connected {
                label: Arc::new(label),
                kind: known.map(|client| client.kind()),
                revision: caller.revision(),
                last_seen: now,
                calls: 0,
            }
        });
        client.last_seen = now;
        Some((client, is_new))
    }
}

impl Activity {
    pub fn note_client(&self, caller: &Caller) {
        let is_new = self.0.lock().client(caller, Instant::now()).is_some_and(|(_, is_new)| is_new);
        if is_new {
            self.forget_at_end(caller);
        }
    }

    fn forget_at_end(&self, caller: &Caller) {
        let Some(client) = known_client(caller) else { return };
        let (state, id) = (Arc::downgrade(&self.0), client.id());
        client.on_end(move || drop(state.upgrade().and_then(|state| state.lock().clients.remove(&id))));
    }

    /// Returns the call's number, for [`Activity::end_call`].
    pub fn begin_call(
        &self,
        server: &Arc<str>,
        method: &'static str,
        request: &Request,
        caller: &Caller,
        began: Instant,
    ) -> u64 {
        let mut state = self.0.lock();
        let (client, is_new) = state.client(caller, began).map_or((None, false), |(client, is_new)| {
            client.calls += 1;
            (Some(client.label.clone()), is_new)
        });
        // The oldest call's buffer is used again, so that a call allocates nothing here.
        let oldest = if state.calls.len() == MAX_CALLS { state.calls.pop_front() } else { None };
        let mut name = oldest.map(|call| call.name).unwrap_or_default();
        name.clear();
        if matches!(method, method::CALL_TOOL | method::GET_PROMPT) {
            name.push_str(bounded(&request.target().unwrap_or_default()));
        }
        state.calls.push_back(Call { began, server: server.clone(), method, name, client, end: None });
        state.call_count += 1;
        let number = state.call_count;
        drop(state);
        if is_new {
            self.forget_at_end(caller);
        }
        number
    }

    pub fn end_call(&self, number: u64, outcome: &'static str, took: Duration) {
        let mut state = self.0.lock();
        let later = usize::try_from(state.call_count - number).unwrap_or(usize::MAX);
        if let Some(call) = state.calls.iter_mut().nth_back(later) {
            call.end = Some((outcome, took));
        }
    }

    pub fn clients(&self) -> Json {
        let (state, now) = (self.0.lock(), Instant::now());
        let mut clients: Vec<_> = state.clients.iter().filter(|(_, client)| !client.has_left(now)).collect();
        clients.sort_by_key(|(id, _)| **id);
        Json::array(clients.into_iter().map(|(id, client)| {
            let kind = match client.kind {
                Some(ClientKind::Stream) => "stream",
                Some(ClientKind::Session) => "session",
                Some(ClientKind::Named) => "named",
                None => "anonymous",
            };
            Object::new()
                .with("id", id.0.to_string())
                .with("name", or_null(client.label.name.as_deref()))
                .with("version", or_null(client.label.version.as_deref()))
                .with("principal", or_null(client.label.principal.as_deref()))
                .with("kind", kind)
                .with("revision", client.revision)
                .with("calls", client.calls)
                .with("lastSeen", time_of(client.last_seen))
        }))
    }

    /// The oldest is first.
    pub fn calls(&self) -> Json {
        let state = self.0.lock();
        let numbers = state.call_count + 1 - state.calls.len() as u64..;
        Json::array(numbers.zip(&state.calls).map(|(number, call)| {
            let (outcome, took) = call.end.unwrap_or(("running", call.began.elapsed()));
            Object::new()
                .with("id", number)
                .with("time", time_of(call.began))
                .with("server", &*call.server)
                .with("method", call.method)
                .with("name", or_null(Some(call.name.as_str()).filter(|name| !name.is_empty())))
                .with("client", or_null(call.client.as_ref().and_then(|client| client.name.as_deref())))
                .with(
                    "principal",
                    or_null(call.client.as_ref().and_then(|client| client.principal.as_deref())),
                )
                .with("outcome", outcome)
                .with("durationMs", serde_json::Value::from(took.as_micros() as f64 / 1e3))
        }))
    }
}
