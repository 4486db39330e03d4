//! This replica's copy of a session: made from the record when a request lands here, and kept in step with it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan_proto::message::Id;
use eraspan_proto::{LogLevel, Object, Request, header, method};
use futures_util::StreamExt;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::super::response::Refusal;
use super::super::sessions::{Client, HttpSession, InUse, unknown_session};
use super::super::{Server, Visitor};
use super::record::{self, Record, Stored};
use super::{Replicas, refusal};
use crate::Result;
use crate::edge::Sender;
use crate::edge::legacy::LegacyClient;

/// How many sessions are renewed at once.
const SWEEP_CONCURRENCY: usize = 32;
/// A server that takes longer to hear of a log level is told before its next call.
const LEVEL_PATIENCE: Duration = Duration::from_millis(250);

pub(super) type Turn = tokio::sync::OwnedMutexGuard<()>;

pub(in crate::edge::http) struct Copy {
    pub(super) id: String,
    pub(super) client: Arc<LegacyClient>,
    /// Held while the session's settings change, and while its holder does.
    pub(super) turn: Arc<tokio::sync::Mutex<()>>,
    pub(super) is_holder: AtomicBool,
    /// The serial of the record with which this replica last took that role.
    pub(super) claimed_with: watch::Sender<u64>,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub stored: Arc<Stored>,
    /// Who acts when no request does.
    pub sender: Sender,
    /// When to try again the subscriptions that the record has and we lack.
    pub catch_up_at: Option<Instant>,
    pub backoff: crate::wait::Backoff,
    read_at: Instant,
    renewed_at: Option<Instant>,
}

impl Copy {
    fn new(
        id: &str,
        client: Arc<LegacyClient>,
        stored: Arc<Stored>,
        sender: &Sender,
        is_new: bool,
    ) -> Arc<Copy> {
        let (sender, now) = (sender.clone(), Instant::now());
        let (backoff, renewed_at) = (Default::default(), is_new.then_some(now));
        let state =
            Mutex::new(State { stored, sender, catch_up_at: None, backoff, read_at: now, renewed_at });
        let (turn, is_holder, claimed_with) = (Arc::default(), is_new.into(), watch::Sender::new(0));
        client.session.share_as(record::name_of(id));
        Arc::new(Copy { id: id.to_owned(), client, turn, is_holder, claimed_with, state })
    }

    pub(super) async fn turn(&self) -> Turn {
        self.turn.clone().lock_owned().await
    }

    pub(super) fn stored(&self) -> Arc<Stored> {
        self.state.lock().stored.clone()
    }

    /// Takes in a record, and tells whether it is news.
    pub(super) fn note(&self, stored: &Arc<Stored>) -> bool {
        let mut state = self.state.lock();
        let (known, read) = (state.stored.record.serial, stored.record.serial);
        if read >= known {
            state.stored = stored.clone();
        }
        state.read_at = Instant::now();
        read > known
    }

    /// Gives the client the record's capabilities and log level.
    pub(super) async fn take_settings(&self) {
        let (stored, sender) = (self.stored(), self.state.lock().sender.clone());
        _ = self.client.greet(&greeting_of(&stored.record));
        let level = stored.record.log_level.as_deref().and_then(LogLevel::from_name);
        if let Some(level) = level.filter(|level| self.client.session.log_level() != Some(*level)) {
            _ = tokio::time::timeout(LEVEL_PATIENCE, self.client.restore_log_level(level, &sender)).await;
        }
    }
}

fn greeting_of(record: &Record) -> Request {
    Request::new(method::INITIALIZE, Object::parse(record.greeting.clone()).unwrap_or_default())
}

impl Server {
    /// Puts a session that has just shaken hands here into the store.
    pub(super) async fn share(
        &self,
        replicas: &Replicas,
        visitor: &Visitor,
        mount: &str,
        session: &HttpSession,
    ) -> Result<()> {
        let Client::Streamable(client) = &session.client else { return Ok(()) };
        let record = Record {
            serial: 0,
            mount: mount.to_owned(),
            principal: visitor.sender.principal.as_deref().map(String::from),
            greeting: client.greeting().to_string(),
            log_level: None,
            subscriptions: Default::default(),
            holder: replicas.me,
            is_pinned: client.session.is_pinned(),
        };
        if !record.is_pinned {
            // `notifications/initialized` may land elsewhere.
            client.session.open();
        }
        let stored = replicas.records.write(&session.id, None, record).await?;
        let taken = || crate::Error::new(crate::ErrorKind::Internal, "the session's id is taken; try again");
        _ = session.copy.set(Copy::new(
            &session.id,
            client.clone(),
            stored.ok_or_else(taken)?,
            &visitor.sender,
            true,
        ));
        Ok(())
    }

    fn find_copy(&self, visitor: &Visitor) -> Option<(InUse, Arc<Copy>)> {
        let session = self.sessions.find(visitor, visitor.header(header::SESSION)?).ok()?;
        session.copy.get().cloned().map(|copy| (session, copy))
    }

    /// The id and the record of the session that a request names, if that is its own.
    pub(super) async fn look_up<'a>(
        &self,
        replicas: &Replicas,
        visitor: &'a Visitor,
        mount: &str,
        request: Option<&Id>,
    ) -> Result<(&'a str, Arc<Stored>), Refusal> {
        let id = visitor.header(header::SESSION).unwrap_or_default();
        let known = self.find_copy(visitor).map(|(_, copy)| copy.stored());
        let Some(stored) =
            replicas.records.read_beside(id, known).await.map_err(|error| refusal(&error, request))?
        else {
            self.find_copy(visitor).iter().for_each(|(session, _)| session.lapse());
            return Err(unknown_session());
        };
        let is_own = stored.record.mount == mount
            && stored.record.principal.as_deref() == visitor.sender.principal.as_deref();
        is_own.then_some((id, stored)).ok_or_else(unknown_session)
    }

    /// The session that a request names, as the store has it now.
    pub(super) async fn join(
        &self,
        replicas: &Replicas,
        visitor: &Visitor,
        mount: &str,
        request: Option<&Id>,
    ) -> Result<(InUse, Arc<Copy>), Refusal> {
        let (id, stored) = self.look_up(replicas, visitor, mount, request).await?;
        let (session, copy) = match self.find_copy(visitor) {
            Some(found) => found,
            None => self.make_copy(replicas, visitor, id, &stored).await?,
        };
        if session.has_lapsed() {
            return Err(unknown_session());
        }
        copy.state.lock().sender = visitor.sender.clone();
        replicas.follow(&copy, &stored).await.map_err(|error| refusal(&error, request))?;
        Ok((session, copy))
    }

    async fn make_copy(
        &self,
        replicas: &Replicas,
        visitor: &Visitor,
        id: &str,
        stored: &Arc<Stored>,
    ) -> Result<(InUse, Arc<Copy>), Refusal> {
        let client = self
            .new_client(visitor, &greeting_of(&stored.record))
            .map_err(|error| Refusal::rpc(StatusCode::BAD_REQUEST, None, error))?;
        // If another request has made one meanwhile, that one counts.
        let session = self.sessions.open_as(id.to_owned(), visitor, Client::Streamable(client))?;
        let Client::Streamable(client) = &session.client else { return Err(unknown_session()) };
        let make = || {
            client.session.open();
            replicas.divert(id, &client.session);
            Copy::new(id, client.clone(), stored.clone(), &visitor.sender, false)
        };
        let copy = session.copy.get_or_init(make).clone();
        if !stored.record.is_pinned {
            copy.take_settings().await;
        }
        Ok((session, copy))
    }

    /// Keeps the records of sessions in use alive, and drops the copies of those that have expired.
    pub(super) async fn sweep(&self, replicas: &Arc<Replicas>) {
        let look_at = async |session: Arc<HttpSession>| {
            let Some(copy) = session.copy.get().filter(|_| !session.has_lapsed()) else { return };
            replicas.catch_up_if_due(copy);
            let idle = session.idle_time();
            let is_due = match idle {
                None => replicas.needs_renewal(copy),
                Some(idle) => {
                    idle >= replicas.idle_timeout && copy.state.lock().read_at.elapsed() >= replicas.slack
                }
            };
            if !is_due {
                return;
            }
            // A store that is down says so itself, and the next sweep tries again.
            match replicas.records.read_beside(&session.id, Some(copy.stored())).await {
                Ok(None) => session.lapse(),
                Ok(Some(stored)) if idle.is_none() => _ = replicas.follow(copy, &stored).await,
                Ok(Some(stored)) => replicas.take_news(copy, &stored).await,
                Err(_) => {}
            }
        };
        let sessions = futures_util::stream::iter(self.sessions.all());
        sessions.for_each_concurrent(SWEEP_CONCURRENCY, look_at).await;
    }
}

impl Replicas {
    fn needs_renewal(&self, copy: &Copy) -> bool {
        copy.state.lock().renewed_at.is_none_or(|at| at.elapsed() >= self.slack)
    }

    /// Takes in the record of a session that is in use, which is renewed now and then, and not by each request.
    async fn follow(&self, copy: &Copy, stored: &Arc<Stored>) -> Result<()> {
        self.take_news(copy, stored).await;
        if self.needs_renewal(copy) {
            let earlier = copy.state.lock().renewed_at.replace(Instant::now());
            self.records
                .renew(&copy.id, stored)
                .await
                .inspect_err(|_| copy.state.lock().renewed_at = earlier)?;
        }
        Ok(())
    }

    async fn take_news(&self, copy: &Copy, stored: &Arc<Stored>) {
        let is_news = copy.note(stored);
        let turn = copy.turn.try_lock();
        if turn.is_err() && copy.is_holder.load(Relaxed) {
            // It is changing the record, and reads it again.
            return;
        }
        let Record { holder, is_pinned, .. } = copy.stored().record;
        if holder != self.me {
            self.let_go(copy);
        } else if is_news {
            copy.state.lock().catch_up_at = Some(Instant::now());
        }
        if is_news && (!is_pinned || holder == self.me) {
            copy.take_settings().await;
        }
    }
}
