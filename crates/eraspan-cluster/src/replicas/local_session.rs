//! This replica's instance of a shared session. It is built from the session's record, and follows its changes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan_core::Result;
use eraspan_edge::Identity;
use eraspan_edge::http::response::Refusal;
use eraspan_edge::http::sessions::{Client, HttpSession, InUse, unknown_session};
use eraspan_edge::http::{HttpRequest, HttpServer};
use eraspan_edge::legacy::LegacyClient;
use eraspan_proto::message::Id;
use eraspan_proto::{LogLevel, Object, Request, header, method};
use futures_util::StreamExt;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::record::{self, Record, Stored};
use super::{Replicas, SWEEP_CONCURRENCY, pinning, refusal};

/// A server that takes longer to hear of a log level is told before its next call.
const LEVEL_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) type SettingsGuard = tokio::sync::OwnedMutexGuard<()>;

pub struct LocalSession {
    pub(super) id: String,
    pub(super) client: Arc<LegacyClient>,
    /// Held while the session's settings change, and while its owner does.
    pub(super) guard: Arc<tokio::sync::Mutex<()>>,
    pub(super) is_owner: AtomicBool,
    /// The serial of the record with which this replica last took that role.
    pub(super) claimed_with: watch::Sender<u64>,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub stored: Arc<Stored>,
    /// Who acts when no request does.
    pub identity: Identity,
    /// When to try again the subscriptions that the record has and we lack.
    pub catch_up_at: Option<Instant>,
    pub backoff: eraspan_core::wait::Backoff,
    read_at: Instant,
    renewed_at: Option<Instant>,
}

impl LocalSession {
    pub(super) fn of(session: &HttpSession) -> Option<Arc<LocalSession>> {
        session.shared.get()?.clone().downcast().ok()
    }

    fn new(
        id: &str,
        client: Arc<LegacyClient>,
        stored: Arc<Stored>,
        identity: &Identity,
        is_new: bool,
    ) -> Arc<LocalSession> {
        let (identity, now) = (identity.clone(), Instant::now());
        let (backoff, renewed_at) = (Default::default(), is_new.then_some(now));
        let state =
            Mutex::new(State { stored, identity, catch_up_at: None, backoff, read_at: now, renewed_at });
        let (guard, is_owner, claimed_with) = (Arc::default(), is_new.into(), watch::Sender::new(0));
        client.session.shared.share_as(record::name_of(id));
        Arc::new(LocalSession { id: id.to_owned(), client, guard, is_owner, claimed_with, state })
    }

    pub(super) async fn guard(&self) -> SettingsGuard {
        self.guard.clone().lock_owned().await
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
        let (stored, identity) = (self.stored(), self.state.lock().identity.clone());
        _ = self.client.apply_handshake(&initialize_of(&stored.record));
        let level = stored.record.log_level.as_deref().and_then(LogLevel::from_name);
        if let Some(level) = level.filter(|level| self.client.session.log_level() != Some(*level)) {
            _ = tokio::time::timeout(LEVEL_TIMEOUT, self.client.restore_log_level(level, &identity)).await;
        }
    }
}

fn find_local(server: &HttpServer, incoming: &HttpRequest) -> Option<(InUse, Arc<LocalSession>)> {
    let session = server.sessions.find(incoming, incoming.header(header::SESSION)?).ok()?;
    LocalSession::of(&session).map(|local| (session, local))
}

fn initialize_of(record: &Record) -> Request {
    Request::new(method::INITIALIZE, Object::parse(record.greeting.clone()).unwrap_or_default())
}

impl Replicas {
    /// Puts a session that has just shaken hands here into the store.
    pub(super) async fn share(
        &self,
        incoming: &HttpRequest,
        mount: &str,
        session: &HttpSession,
    ) -> Result<()> {
        let Client::Streamable(client) = &session.client else { return Ok(()) };
        let record = Record {
            serial: 0,
            mount: mount.to_owned(),
            principal: incoming.identity.principal.as_deref().map(String::from),
            greeting: client.initialize_params().to_string(),
            log_level: None,
            subscriptions: Default::default(),
            owner: self.me,
            is_pinned: client.session.shared.is_pinned(),
        };
        if !record.is_pinned {
            // `notifications/initialized` may land elsewhere.
            client.session.open();
        }
        let stored = self.records.write(&session.id, None, record).await?;
        let taken = || {
            eraspan_core::Error::new(
                eraspan_core::ErrorKind::Internal,
                "the session's id is taken; try again",
            )
        };
        let local = LocalSession::new(
            &session.id,
            client.clone(),
            stored.ok_or_else(taken)?,
            &incoming.identity,
            true,
        );
        self.evictions.watch(&local);
        _ = session.shared.set(local);
        Ok(())
    }

    /// The id and the record of the session that a request names, if that is its own.
    pub(super) async fn look_up<'a>(
        &self,
        server: &HttpServer,
        incoming: &'a HttpRequest,
        mount: &str,
        request: Option<&Id>,
    ) -> Result<(&'a str, Arc<Stored>), Refusal> {
        let id = incoming.header(header::SESSION).unwrap_or_default();
        let known = find_local(server, incoming).map(|(_, local)| local.stored());
        let Some(stored) =
            self.records.read_beside(id, known).await.map_err(|error| refusal(&error, request))?
        else {
            if let Some((session, _)) = find_local(server, incoming) {
                session.expire();
            }
            return Err(unknown_session());
        };
        let is_own = stored.record.mount == mount
            && stored.record.principal.as_deref() == incoming.identity.principal.as_deref();
        is_own.then_some((id, stored)).ok_or_else(unknown_session)
    }

    /// The session that a request names, as the store has it now.
    pub(super) async fn join(
        &self,
        server: &HttpServer,
        incoming: &HttpRequest,
        mount: &str,
        request: Option<&Id>,
    ) -> Result<(InUse, Arc<LocalSession>), Refusal> {
        let (id, stored) = self.look_up(server, incoming, mount, request).await?;
        let (session, local) = match find_local(server, incoming) {
            Some(found) => found,
            None if self.end_if_evicted(id).await.map_err(|error| refusal(&error, request))? => {
                return Err(unknown_session());
            }
            None => self.make_local(server, incoming, id, &stored).await?,
        };
        if session.has_expired() {
            return Err(unknown_session());
        }
        local.state.lock().identity = incoming.identity.clone();
        self.follow(&local, &stored).await.map_err(|error| refusal(&error, request))?;
        Ok((session, local))
    }

    async fn make_local(
        &self,
        server: &HttpServer,
        incoming: &HttpRequest,
        id: &str,
        stored: &Arc<Stored>,
    ) -> Result<(InUse, Arc<LocalSession>), Refusal> {
        let client = server
            .new_client(incoming, &initialize_of(&stored.record))
            .map_err(|error| Refusal::rpc(StatusCode::BAD_REQUEST, None, error))?;
        // If another request has made one meanwhile, that one counts.
        let session = server.sessions.open_as(id.to_owned(), incoming, Client::Streamable(client))?;
        let Client::Streamable(client) = &session.client else { return Err(unknown_session()) };
        let make = || {
            client.session.open();
            self.divert(id, &client.session);
            let local = LocalSession::new(id, client.clone(), stored.clone(), &incoming.identity, false);
            self.evictions.watch(&local);
            local
        };
        session.shared.get_or_init(|| make());
        let local = LocalSession::of(&session).ok_or_else(unknown_session)?;
        if !stored.record.is_pinned {
            local.take_settings().await;
        }
        Ok((session, local))
    }

    /// Keeps the records of sessions in use alive, and drops the copies of those that have expired.
    pub(super) async fn sweep(self: &Arc<Replicas>, server: &HttpServer) {
        let look_at = async |session: Arc<HttpSession>| {
            let Some(local) = &LocalSession::of(&session).filter(|_| !session.has_expired()) else { return };
            // A store that is down says so itself, and the next sweep tries again.
            _ = self.record_late_pin(local).await;
            if pinning::stop_stray_processes(server, &session, local) {
                return;
            }
            self.catch_up_if_due(local);
            let idle = session.idle_time();
            let is_due = match idle {
                None => self.needs_renewal(local),
                Some(idle) => idle >= self.idle_timeout && local.state.lock().read_at.elapsed() >= self.slack,
            };
            if !is_due {
                return;
            }
            match self.records.read_beside(&session.id, Some(local.stored())).await {
                Ok(None) => session.expire(),
                Ok(Some(stored)) if idle.is_none() => _ = self.follow(local, &stored).await,
                Ok(Some(stored)) => self.take_news(local, &stored).await,
                Err(_) => {}
            }
        };
        let sessions = futures_util::stream::iter(server.sessions.all());
        sessions.for_each_concurrent(SWEEP_CONCURRENCY, look_at).await;
    }
}

impl Replicas {
    fn needs_renewal(&self, local: &LocalSession) -> bool {
        local.state.lock().renewed_at.is_none_or(|at| at.elapsed() >= self.slack)
    }

    /// Takes in the record of a session that is in use, which is renewed now and then, and not by each request.
    async fn follow(&self, local: &LocalSession, stored: &Arc<Stored>) -> Result<()> {
        self.take_news(local, stored).await;
        if self.needs_renewal(local) {
            let earlier = local.state.lock().renewed_at.replace(Instant::now());
            self.records
                .renew(&local.id, stored)
                .await
                .inspect_err(|_| local.state.lock().renewed_at = earlier)?;
        }
        Ok(())
    }

    pub(super) async fn take_news(&self, local: &LocalSession, stored: &Arc<Stored>) {
        let is_news = local.note(stored);
        let guard = local.guard.try_lock();
        if guard.is_err() && local.is_owner.load(Relaxed) {
            // It is changing the record, and reads it again.
            return;
        }
        let Record { owner, is_pinned, .. } = local.stored().record;
        if owner != self.me {
            self.release_ownership(local);
        } else if is_news {
            local.state.lock().catch_up_at = Some(Instant::now());
        }
        if is_news && (!is_pinned || owner == self.me) {
            local.take_settings().await;
        }
    }
}
