//! The event log: what happened to the servers, with no payloads.

pub(crate) mod builtin;
mod log;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use eraspan::server::ChangeToken;
use eraspan::upstream::{Observer, Topic};
use eraspan::{Caller, Json, LogLevel, Notification, Object, method, printable};
use parking_lot::Mutex;

use self::log::Log;
pub(crate) use self::log::{Category, timestamp};

/// Clones are the same log.
#[derive(Clone)]
pub(crate) struct Events(Arc<Shared>);

struct Shared {
    log: Mutex<Log>,
    token: ChangeToken,
    /// Legacy clients that set a log level, by their session.
    listeners: Mutex<HashMap<u64, Caller>>,
    /// Where clients authenticate, a server's log message may be about another principal.
    quotes_logs: bool,
}

impl Events {
    pub fn new(quotes_logs: bool) -> Events {
        Events(Arc::new(Shared {
            log: Mutex::default(),
            token: ChangeToken::new(),
            listeners: Mutex::default(),
            quotes_logs,
        }))
    }

    pub fn record(&self, category: Category, level: LogLevel, server: Option<&str>, message: &str) {
        let added = {
            let mut log = self.0.log.lock();
            log.add(SystemTime::now(), category, level, server, &printable(message)).map(log::Event::to_json)
        };
        let Some(event) = added else { return };
        self.0.token.changed();
        let params = Object::new().with("level", level.name()).with("logger", "eraspan").with("data", event);
        let notification = Notification::new(method::LOG, params);
        let listeners: Vec<Caller> = self.0.listeners.lock().values().cloned().collect();
        listeners.iter().for_each(|caller| caller.notify(notification.clone()));
    }

    /// The newest events, oldest first, and the last id.
    pub fn recent(&self, count: usize) -> Object {
        let log = self.0.log.lock();
        let events = log.tail(None, count, |_| true).events.into_iter().map(log::Event::to_json);
        Object::new().with("events", Json::array(events)).with("lastId", log.last_id)
    }

    /// Sends each new event of the client's level to a legacy client, until its session ends.
    pub fn tell(&self, caller: &Caller) {
        let Some(session) = caller.session() else { return };
        let (key, shared) = (session.key(), Arc::downgrade(&self.0));
        let earlier = self.0.listeners.lock().insert(key, caller.clone());
        if earlier.is_none() {
            session.on_end(move || {
                drop(shared.upgrade().and_then(|shared| shared.listeners.lock().remove(&key)))
            });
        }
    }

    pub fn about(&self, server: &str) -> Reporter {
        Reporter { events: self.clone(), server: server.into(), last_error: Arc::default() }
    }
}

/// Records one server's events, and remembers its last error.
#[derive(Clone)]
pub(crate) struct Reporter {
    events: Events,
    server: Arc<str>,
    last_error: Arc<Mutex<Option<(SystemTime, String)>>>,
}

impl Reporter {
    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn report(&self, category: Category, level: LogLevel, message: &str) {
        let message =
            message.strip_prefix(&format!("server \"{}\": ", printable(&self.server))).unwrap_or(message);
        if level >= LogLevel::Error && category != Category::Log {
            self.note_error(message.to_owned());
        }
        self.events.record(category, level, Some(&self.server), message);
    }

    pub fn note_error(&self, message: String) {
        *self.last_error.lock() = Some((SystemTime::now(), message));
    }

    pub fn last_error(&self) -> Option<(SystemTime, String)> {
        self.last_error.lock().clone()
    }

    /// What an upstream tells of itself.
    pub fn observer(&self) -> Observer {
        let reporter = self.clone();
        Arc::new(move |topic, level, message| match topic {
            Topic::Lifecycle => reporter.report(Category::Lifecycle, level, message),
            Topic::Protocol => reporter.report(Category::Protocol, level, message),
            Topic::Log if reporter.events.0.quotes_logs => reporter.report(Category::Log, level, message),
            Topic::Log => {
                reporter.report(Category::Log, level, "it logged a message that was for no one client")
            }
        })
    }
}
