//! The event log: what happened to the servers, with no payloads.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use eraspan::server::ChangeToken;
use eraspan::upstream::{Observer, Topic};
use eraspan::{Caller, Json, LogLevel, Notification, Object, method};
use eraspan_core::printable;
use parking_lot::Mutex;

use super::event_log::{Event, Log};
use super::{Activity, Category};
use crate::access;
use crate::config::rules::Item;

/// Clones are the same log.
#[derive(Clone)]
pub(crate) struct Events(Arc<Shared>);

struct Shared {
    log: Arc<Mutex<Log>>,
    token: ChangeToken,
    /// Legacy clients that set a log level, by their session.
    listeners: Mutex<HashMap<u64, Caller>>,
    /// Where clients authenticate, a server's log message may be about another principal.
    quotes_logs: bool,
    activity: Activity,
}

impl Events {
    pub fn new(quotes_logs: bool) -> Events {
        let log = Arc::<Mutex<Log>>::default();
        let watched = log.clone();
        // Read on each new event, so that a subscriber hears only of those that it may see.
        let token = ChangeToken::polled(Duration::from_secs(60 * 60), move |_, reader| {
            let newest = watched.lock().newest(|event| is_for(event, &reader));
            async move { Ok::<_, eraspan::Error>(newest) }
        });
        Events(Arc::new(Shared {
            log,
            token,
            listeners: Mutex::default(),
            quotes_logs,
            activity: Activity::default(),
        }))
    }

    pub fn activity(&self) -> &Activity {
        &self.0.activity
    }

    pub fn record(&self, category: Category, level: LogLevel, server: Option<&str>, message: &str) {
        self.record_for(None, category, level, server, message);
    }

    fn record_for(
        &self,
        owner: Option<Arc<str>>,
        category: Category,
        level: LogLevel,
        server: Option<&str>,
        message: &str,
    ) {
        let added = {
            let mut log = self.0.log.lock();
            log.add(SystemTime::now(), category, level, server, owner, &printable(message)).cloned()
        };
        let Some(event) = added else { return };
        self.0.token.changed();
        let params =
            Object::new().with("level", level.name()).with("logger", "eraspan").with("data", event.to_json());
        let notification = Notification::new(method::LOG, params);
        let listeners: Vec<Caller> =
            self.0.listeners.lock().values().filter(|caller| is_for(&event, caller)).cloned().collect();
        listeners.iter().for_each(|caller| caller.notify(notification.clone()));
    }

    /// The newest events, oldest first, and the last id. With no reader they are everyone's.
    pub fn recent(&self, count: usize, reader: Option<&Caller>) -> Object {
        let log = self.0.log.lock();
        let events = log.tail(None, count, |event| reader.is_none_or(|reader| is_for(event, reader)));
        let events = events.events.into_iter().map(Event::to_json);
        Object::new().with("events", Json::array(events)).with("lastId", log.last_id)
    }

    /// At most `count` of the reader's events after `since`, of these categories or of all.
    pub fn tail(&self, since: Option<u64>, count: usize, categories: &[String], reader: &Caller) -> Object {
        let is_wanted = |event: &Event| {
            is_for(event, reader)
                && (categories.is_empty() || categories.iter().any(|name| name == event.category.name()))
        };
        let log = self.0.log.lock();
        let tail = log.tail(since, count, is_wanted);
        let last_id = tail.events.last().filter(|_| tail.has_more).map_or(log.last_id, |event| event.id);
        Object::new()
            .with("events", Json::array(tail.events.into_iter().map(Event::to_json)))
            .with("lastId", last_id)
            .with("hasMore", tail.has_more)
            .with("gap", tail.missed > 0 || since.is_some_and(|since| since > log.last_id))
            .with("missed", tail.missed)
    }

    /// Changes with each event that its reader may see.
    pub fn token(&self) -> &ChangeToken {
        &self.0.token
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
        Reporter {
            events: self.clone(),
            server: server.into(),
            owner: Arc::default(),
            last_error: Arc::default(),
        }
    }
}

/// A principal sees the events of its own processes and calls, and the general events of the servers that it may use.
/// One that names no server is about the whole config.
fn is_for(event: &Event, reader: &Caller) -> bool {
    // An event about the protocol may name any of the server's tools.
    let needed = if event.category == Category::Protocol { Item::WholeServer } else { Item::Basics };
    let may_use = |server: &String| access::allows(reader, server, &needed);
    event.owner.as_deref().is_none_or(|owner| reader.principal() == Some(owner))
        && event.server.as_ref().map_or_else(|| access::is_admin(reader), may_use)
}

/// Records one server's events, and remembers its last error.
#[derive(Clone)]
pub(crate) struct Reporter {
    events: Events,
    server: Arc<str>,
    owner: Arc<OnceLock<Arc<str>>>,
    last_error: Arc<Mutex<Option<(SystemTime, String)>>>,
}

impl Reporter {
    pub fn server(&self) -> &Arc<str> {
        &self.server
    }

    pub fn activity(&self) -> &Activity {
        self.events.activity()
    }

    /// One for the same server, whose events are the caller's principal's.
    pub fn of(&self, caller: &Caller) -> Reporter {
        let reporter = self.unowned();
        reporter.give_to(caller);
        reporter
    }

    /// One for the same server, whose events are everyone's until it is given away.
    pub fn unowned(&self) -> Reporter {
        Reporter { owner: Arc::default(), ..self.clone() }
    }

    pub fn give_to(&self, caller: &Caller) {
        caller.principal().into_iter().for_each(|principal| _ = self.owner.set(principal.into()));
    }

    pub fn report(&self, category: Category, level: LogLevel, message: &str) {
        let message =
            message.strip_prefix(&format!("server \"{}\": ", printable(&self.server))).unwrap_or(message);
        if level >= LogLevel::Error && category != Category::Log {
            self.note_error(message.to_owned());
        }
        self.events.record_for(self.owner.get().cloned(), category, level, Some(&self.server), message);
    }

    pub fn note_error(&self, message: String) {
        *self.last_error.lock() = Some((SystemTime::now(), message));
    }

    pub fn last_error(&self) -> Option<(SystemTime, String)> {
        self.last_error.lock().clone()
    }

    /// Records what an upstream reports, apart from the changes to tools that `is_hidden` picks.
    pub fn observer(&self, is_hidden: impl Fn(&str) -> bool + Send + Sync + 'static) -> Observer {
        let reporter = self.clone();
        Arc::new(move |topic, level, message| match topic {
            Topic::Lifecycle => reporter.report(Category::Lifecycle, level, message),
            Topic::ToolChanged(tool) if is_hidden(tool) => {}
            Topic::Log if reporter.events.0.quotes_logs => reporter.report(Category::Log, level, message),
            Topic::Log => {
                reporter.report(Category::Log, level, "it logged a message that was for no one client")
            }
            _ => reporter.report(Category::Protocol, level, message),
        })
    }
}
