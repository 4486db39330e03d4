//! The token that an upstream's requests carry. However many of them need a new one, it is renewed once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use eraspan_core::{BoxFuture, Error, ErrorKind, Result};
use eraspan_proto::{Object, Request, meta};
use futures_util::FutureExt;
use futures_util::future::Shared;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Url;

use super::OAuth;
use super::address_class::AddressClass;
use super::agent::Agent;
use super::challenge::Challenge;
use super::records::{self, Login};
use super::renewal::{Cause, STORE_POLL};
use crate::deadline;
use crate::net::resolver::AddressCheck;
use crate::secrets::SHORTEST_SECRET;

/// How often one request is sent again with another token.
const MAX_RENEWALS: u32 = 3;
/// For so many seconds, a new token that the server has only refused is not replaced by another like it.
const TRIAL_SECONDS: u64 = 60;

tokio::task_local! {
    static WITHOUT_LOGIN: ();
}

/// Runs requests that nobody waits for. If their token is refused they fail, so that they never open a browser.
pub async fn without_login<T>(requests: impl Future<Output = T>) -> T {
    WITHOUT_LOGIN.scope((), requests).await
}

pub struct Authorizer {
    pub agent: Arc<Agent>,
    pub(super) stop: CancellationToken,
    pub(super) is_browsing: watch::Sender<bool>,
    /// Notified when the token is gone, and only a login can give another.
    pub login_lost: Notify,
    tasks: TaskTracker,
    /// How many of the upstream's calls have begun.
    pub calls: AtomicU64,
    held: Mutex<Held>,
    listener: OnceLock<Box<dyn Fn(TokenChange) + Send + Sync>>,
}

/// How the token in use has changed.
#[derive(Clone, Copy, PartialEq)]
pub enum TokenChange {
    /// As far as can be told, the new one is for the same account and scopes.
    Refreshed,
    /// The new one is from another login, such as one with more scopes.
    NewLogin,
    /// There is none any more.
    Lost,
}

impl TokenChange {
    fn between(old: Option<&Token>, new: Option<&Token>) -> Option<TokenChange> {
        let Some(new) = new else { return old.map(|_| TokenChange::Lost) };
        let Some(old) = old else { return Some(TokenChange::NewLogin) };
        let (before, after) = (&old.login, &new.login);
        let is_same_login = new.origin != Origin::Login
            && before.scopes == after.scopes
            && before.account.pointer == after.account.pointer
            && before.account.client.id == after.account.client.id;
        if is_same_login {
            (old.access() != new.access()).then_some(TokenChange::Refreshed)
        } else {
            Some(TokenChange::NewLogin)
        }
    }
}

#[derive(Default)]
struct Held {
    has_read_store: bool,
    token: Option<Arc<Token>>,
    renewal: Option<Shared<BoxFuture<'static, Result<bool>>>>,
    /// The key of the login that was last looked for, and the access token that it had.
    stored: Option<(String, Option<String>)>,
    /// How many calls had begun when a login last failed.
    browser_failed_at: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Store,
    Refresh,
    Login,
}

pub struct Token {
    pub header: HeaderValue,
    pub(super) login: Login,
    pub(super) origin: Origin,
    pub(super) renew_at: AtomicU64,
    taken_at: u64,
    was_accepted: AtomicBool,
}

impl Token {
    pub(super) fn of(login: Login, origin: Origin) -> Option<Token> {
        let tokens = login.tokens.as_ref()?;
        let mut header = HeaderValue::try_from(format!("Bearer {}", tokens.access)).ok()?;
        header.set_sensitive(true);
        let renew_at = tokens.renew_at.unwrap_or(u64::MAX).into();
        Some(Token { header, login, origin, renew_at, taken_at: records::now(), was_accepted: false.into() })
    }

    pub(super) fn access(&self) -> &str {
        self.login.tokens.as_ref().map_or("", |tokens| &tokens.access)
    }

    fn is_due(&self) -> bool {
        records::now() >= self.renew_at.load(Relaxed)
    }

    /// Whether it is new from the issuer, and has not worked yet.
    pub(super) fn is_untried(&self) -> bool {
        self.origin != Origin::Store
            && !self.was_accepted.load(Relaxed)
            && !self.is_due()
            && records::now() < self.taken_at + TRIAL_SECONDS
    }
}

impl Authorizer {
    /// Credentials that the user gave in any other way take the place of OAuth.
    pub fn new(
        url: &Url,
        settings: &OAuth,
        headers: &HeaderMap,
        stop: &CancellationToken,
        tasks: &TaskTracker,
    ) -> Option<Arc<Authorizer>> {
        let has_userinfo = !url.username().is_empty() || url.password().is_some();
        (!has_userinfo && !headers.contains_key(header::AUTHORIZATION)).then(|| {
            let agent = Arc::new(Agent::new(url.clone(), settings.clone(), headers.clone()));
            Arc::new(Authorizer {
                agent,
                stop: stop.clone(),
                login_lost: Notify::new(),
                tasks: tasks.clone(),
                calls: AtomicU64::new(0),
                is_browsing: Default::default(),
                held: Mutex::default(),
                listener: OnceLock::new(),
            })
        })
    }

    /// Hears which addresses the server's name has.
    pub fn address_observer(&self) -> AddressCheck {
        let agent = self.agent.clone();
        Arc::new(move |address| {
            agent.note_address_class(AddressClass::of(address));
            Ok(())
        })
    }

    /// The token to send. The store is read before the first request, and then only for a new token.
    pub async fn token(self: &Arc<Authorizer>) -> Option<Arc<Token>> {
        {
            let held = self.held.lock();
            if held.has_read_store && !held.token.as_ref().is_some_and(|token| token.is_due()) {
                return held.token.clone();
            }
        }
        Box::pin(self.prepare()).await
    }

    async fn prepare(self: &Arc<Authorizer>) -> Option<Arc<Token>> {
        if !self.held.lock().has_read_store {
            let token = self.held.lock().token.clone();
            _ = self.replace(token, Cause::UnreadStore).await;
        }
        let token = self.held.lock().token.clone();
        if token.as_ref().is_some_and(|token| token.is_due()) && !*self.is_browsing.borrow() {
            _ = self.replace(token, Cause::Expiry).await;
        }
        self.held.lock().token.clone()
    }

    /// Notes how a request fared. If it was refused unread for its token, the future tells whether to send it again.
    pub fn review<'a>(
        self: &'a Arc<Authorizer>,
        (method, token): (&Method, Option<Arc<Token>>),
        (status, headers): (StatusCode, &HeaderMap),
        renewals: u32,
    ) -> Option<BoxFuture<'a, Result<bool>>> {
        if status != StatusCode::UNAUTHORIZED {
            token.iter().for_each(|token| token.was_accepted.store(true, Relaxed));
        }
        if !matches!(status.as_u16(), 401 | 403)
            || renewals >= MAX_RENEWALS
            || WITHOUT_LOGIN.try_get().is_ok()
        {
            return None;
        }
        let challenge = Challenge::of(status, headers)?;
        // Nobody should have to log in only to end a session.
        let may_browse = method != Method::DELETE && self.may_browse();
        Some(Box::pin(async move {
            let renewed = self.replace(token.clone(), Cause::Refusal { challenge, may_browse }).await;
            if renewed.is_err() && token.is_some() && self.held.lock().token.is_none() {
                self.login_lost.notify_waiters();
            }
            renewed
        }))
    }

    /// A renewal is a task of its own: dropped halfway, it would lose a refresh token that works only once.
    async fn replace(self: &Arc<Authorizer>, old: Option<Arc<Token>>, cause: Cause) -> Result<bool> {
        let renewal = {
            let mut held = self.held.lock();
            if held.token.as_ref().map(Arc::as_ptr) != old.as_ref().map(Arc::as_ptr) && held.token.is_some() {
                return Ok(true);
            }
            let start = || {
                let authorizer = self.clone();
                let task = self.tasks.spawn(async move {
                    let renewed = authorizer.renew(old, cause).await;
                    let mut held = authorizer.held.lock();
                    (held.renewal, held.has_read_store) = (None, true);
                    renewed
                });
                let broken = |_| Err(Error::new(ErrorKind::Internal, "its login ended unexpectedly"));
                task.map(move |ended| ended.unwrap_or_else(broken)).boxed().shared()
            };
            held.renewal.get_or_insert_with(start).clone()
        };
        renewal.await
    }

    pub(super) fn hold(&self, token: Option<Token>) {
        let new = token.map(Arc::new);
        let old = std::mem::replace(&mut self.held.lock().token, new.clone());
        if let (Some(change), Some(listener)) =
            (TokenChange::between(old.as_deref(), new.as_deref()), self.listener.get())
        {
            listener(change);
        }
    }

    /// The listener is not told, since whoever has the store read keeps nothing from before.
    pub(super) fn hold_recalled(&self, token: Token) {
        self.held.lock().token = Some(Arc::new(token));
    }

    /// Sets the one listener, which hears of each new token before a request carries it.
    pub fn on_token_change(&self, listener: impl Fn(TokenChange) + Send + Sync + 'static) {
        _ = self.listener.set(Box::new(listener));
    }

    /// Makes the next request take the stored token. A renewal that is under way reads the store by itself.
    pub fn read_store_again(&self) {
        let mut held = self.held.lock();
        if held.renewal.is_none() {
            held.has_read_store = false;
        }
    }

    pub(super) fn note_stored(&self, key: &str, login: Option<&Login>) {
        self.held.lock().stored = Some((key.to_owned(), access_of(login)));
    }

    /// After a login that failed, only a new call opens the browser again, and no retry of our own.
    fn may_browse(&self) -> bool {
        let calls = self.calls.load(Relaxed);
        self.agent.settings.browser.is_some()
            && self.held.lock().browser_failed_at.is_none_or(|at| calls > at)
    }

    pub(super) fn note_browser_failure(&self) {
        self.held.lock().browser_failed_at = Some(self.calls.load(Relaxed));
    }

    /// Waits until someone else has stored another token.
    pub async fn login_elsewhere(&self) {
        let Some((key, known)) = self.held.lock().stored.clone() else { return std::future::pending().await };
        loop {
            tokio::time::sleep(STORE_POLL).await;
            let stored = access_of(self.agent.load(&key).await.ok().flatten().as_ref());
            if stored.is_some() && stored != known {
                return self.held.lock().stored = Some((key, stored));
            }
        }
    }

    /// Sleeps, and begins again after each login in the browser.
    pub async fn sleep_outside_logins(&self, duration: Duration) {
        let mut is_browsing = self.is_browsing.subscribe();
        while deadline::within(duration, async { _ = is_browsing.wait_for(|is| *is).await }).await.is_some() {
            _ = is_browsing.wait_for(|is| !*is).await;
        }
    }

    /// Declares the extension under which a machine calls.
    pub fn stamp(&self, request: &mut Request) {
        if self.agent.is_machine() {
            let declare =
                |all: &mut Object| all.set("io.modelcontextprotocol/oauth-client-credentials", Object::new());
            request.params_mut().edit(meta::KEY, |meta| {
                meta.edit(meta::CAPABILITIES, |capabilities| capabilities.edit("extensions", declare))
            });
        }
    }

    /// Hides the token and the client's secret where a server or an issuer quotes them.
    pub fn mask(&self, text: String) -> String {
        let token = self.held.lock().token.clone();
        let secrets =
            [token.as_ref().map(|token| token.access()), self.agent.settings.client_secret.as_deref()];
        let secrets = secrets.into_iter().flatten().filter(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.fold(text, |text, secret| text.replace(secret, "***"))
    }
}

fn access_of(login: Option<&Login>) -> Option<String> {
    Some(login?.tokens.as_ref()?.access.clone())
}
