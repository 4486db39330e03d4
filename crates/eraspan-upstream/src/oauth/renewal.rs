//! Replaces a token with a stored one, a refreshed one or one from a new login, in that order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan_core::{ErrorKind, Result};

use super::authorizer::{Authorizer, Origin, Token};
use super::challenge::{Challenge, add_scopes, has_scope};
use super::discovery::{Discovery, Source, is_same_issuer};
use super::records::{self, Login, Pointer};
use super::refused;
use super::tokens::{Failure, Trade};

/// How often the store is read while a login in another process is awaited.
pub(super) const STORE_POLL: Duration = Duration::from_secs(1);
/// How many seconds pass before a refresh that failed is tried again with no need.
const POSTPONEMENT: u64 = 10;

pub(super) enum Cause {
    /// The store has not been read yet, or is known to have a newer login.
    UnreadStore,
    Expiry,
    Refusal {
        challenge: Challenge,
        may_browse: bool,
    },
}

/// A token that will not do, and what the next must have.
struct Need<'a> {
    old: Option<&'a Token>,
    /// Set if the old one only lacks them.
    scopes: Option<&'a [String]>,
}

impl Need<'_> {
    fn is_covered_by(&self, scopes: &[String]) -> bool {
        self.scopes.unwrap_or_default().iter().all(|scope| has_scope(scopes, scope))
    }

    fn old_one_of(&self, login: &Login) -> Option<&Token> {
        self.old.filter(|old| login.tokens.as_ref().is_some_and(|tokens| tokens.access == old.access()))
    }

    fn is_met_by(&self, login: &Login) -> bool {
        let is_live = |tokens: &records::Tokens| tokens.renew_at.is_none_or(|at| records::now() < at);
        login.tokens.as_ref().is_some_and(is_live)
            && self.old_one_of(login).is_none()
            && self.is_covered_by(&login.scopes)
    }

    /// The refresh token, if a refresh could help.
    fn refresh_token(&self, login: &Login) -> Option<String> {
        let is_futile = self.old_one_of(login).is_some_and(|old| self.scopes.is_some() || old.is_untried());
        login.tokens.as_ref()?.refresh.clone().filter(|_| !is_futile && self.is_covered_by(&login.scopes))
    }
}

impl Authorizer {
    /// Replaces the held token. It gives false if the server does not seem to use OAuth.
    pub(super) async fn renew(&self, old: Option<Arc<Token>>, cause: Cause) -> Result<bool> {
        match (cause, old) {
            (Cause::Refusal { challenge, may_browse }, old) => {
                return self.overcome(old.as_deref(), &challenge, may_browse).await;
            }
            (Cause::Expiry, Some(old)) => match self.extend(&old).await {
                Ok(token) => self.hold(token),
                // The server may still take the old one. If not, the failure is met again and reported.
                Err(error) => {
                    tracing::debug!("a token was not renewed ahead of time: {error}");
                    old.renew_at.store(records::now() + POSTPONEMENT, Relaxed);
                }
            },
            // A store that fails is reported only once the server wants a token.
            _ => {
                if let Ok(Some(token)) = self.recall().await {
                    self.hold_recalled(token);
                }
            }
        }
        Ok(true)
    }

    async fn recall(&self) -> Result<Option<Token>> {
        let agent = &self.agent;
        let Some(pointer) = agent.load::<Pointer>(&agent.pointer_key()).await? else { return Ok(None) };
        agent.check_server()?;
        let is_other =
            agent.settings.issuer.as_ref().is_some_and(|issuer| !is_same_issuer(issuer, &pointer.issuer));
        if is_other || agent.is_machine() {
            return Ok(None);
        }
        Ok(agent.load(&agent.login_key(&pointer)).await?.and_then(|login| Token::of(login, Origin::Store)))
    }

    async fn extend(&self, old: &Token) -> Result<Option<Token>> {
        let Login { account, scopes, .. } = &old.login;
        if !self.agent.is_machine() {
            return self.take_or_refresh(&account.pointer, &Need { old: Some(old), scopes: None }).await;
        }
        let tokens = Some(self.agent.trade(account, Trade::Credentials { scopes }).await?);
        Ok(Token::of(Login { tokens, ..old.login.clone() }, Origin::Refresh))
    }

    /// The stored token if it will do, or else a refreshed one.
    ///
    /// An issuer may revoke all when a refresh token is used twice, so the record is read again under its lock.
    async fn take_or_refresh(&self, pointer: &Pointer, need: &Need<'_>) -> Result<Option<Token>> {
        let (agent, key, mut lock) = (&self.agent, self.agent.login_key(pointer), None);
        let (mut login, refresh_token) = loop {
            let login = agent.load::<Login>(&key).await?;
            self.note_stored(&key, login.as_ref());
            let Some(login) = login else { return Ok(None) };
            match need.refresh_token(&login) {
                _ if need.is_met_by(&login) => return Ok(Token::of(login, Origin::Store)),
                None => return Ok(None),
                Some(refresh_token) if lock.is_some() => break (login, refresh_token),
                Some(_) => lock = Some(agent.lock(&key).await?),
            }
        };
        login.tokens = match agent.trade(&login.account, Trade::Refresh(&refresh_token)).await {
            Ok(tokens) => Some(tokens),
            Err(Failure::Spent(_)) => None,
            Err(Failure::Other(error)) => return Err(error),
        };
        match agent.save(&key, &login).await {
            Ok(()) => self.note_stored(&key, Some(&login)),
            Err(error) => tracing::warn!("a refreshed token serves this process only: {error}"),
        }
        Ok(Token::of(login, Origin::Refresh))
    }

    async fn overcome(&self, old: Option<&Token>, challenge: &Challenge, may_browse: bool) -> Result<bool> {
        let agent = &self.agent;
        let need = Need { old, scopes: challenge.lacks_scope.then_some(&challenge.scopes) };
        let known = old.map(|old| &old.login.account.pointer).filter(|_| !agent.is_machine());
        let mut stored = match known {
            Some(pointer) => self.take_or_refresh(pointer, &need).await,
            None => Ok(None),
        };
        if let Ok(Some(token)) = stored {
            self.hold(Some(token));
            return Ok(true);
        }
        let seems_plain =
            challenge.metadata_url.is_none() && old.is_none() && agent.settings.client_id.is_none();
        if seems_plain && agent.check_server().is_err() {
            return Ok(false);
        }
        let found = agent.discover_safely(challenge).await?;
        if agent.is_machine() {
            return self.as_machine(&found, challenge, &need).await.map(|()| true);
        }
        if known != Some(&found.pointer) {
            stored = self.take_or_refresh(&found.pointer, &need).await;
        }
        let why = match stored {
            Ok(Some(token)) => {
                agent.point_to(&found.pointer).await?;
                self.hold(Some(token));
                return Ok(true);
            }
            _ if seems_plain && found.source == Source::Guess && !may_browse => return Ok(false),
            Ok(None) if challenge.lacks_scope => {
                format!("it needs a login with more scopes ({:.300})", challenge.scopes.join(" "))
            }
            Ok(None) => "it needs a login".into(),
            Err(error) if error.kind() == ErrorKind::Unauthorized => {
                format!("it needs a login, since {error}")
            }
            Err(error) => return Err(error),
        };
        let need = Need { old: old.filter(|_| known == Some(&found.pointer)), ..need };
        self.as_user(&found, challenge, &need, may_browse, &why).await.map(|()| true)
    }

    /// Why asking again in the same way would be of no use.
    fn futility(&self, found: &Discovery, need: &Need<'_>) -> Option<String> {
        let old = need.old.filter(|old| old.login.account.pointer == found.pointer)?;
        match need.scopes {
            Some(scopes) => need.is_covered_by(&old.login.scopes).then(|| {
                format!(
                    "the token lacks a scope, though all that it names ({:.300}) were asked for",
                    scopes.join(" ")
                )
            }),
            None => {
                (old.is_untried() && (old.origin == Origin::Login || self.agent.is_machine())).then(|| {
                    format!("it refuses the token that {:.200} has just given for it", found.pointer.issuer)
                })
            }
        }
    }

    async fn as_machine(&self, found: &Discovery, challenge: &Challenge, need: &Need<'_>) -> Result<()> {
        if let Some(why) = self.futility(found, need) {
            return Err(refused(format!("{why}; check what the client is allowed")));
        }
        let earlier = need.old.map_or(&[][..], |old| &old.login.scopes);
        let login = self.agent.log_in_machine(found, self.agent.scopes(found, challenge, earlier)).await?;
        self.hold(Token::of(login, Origin::Login));
        Ok(())
    }

    async fn as_user(
        &self,
        found: &Discovery,
        challenge: &Challenge,
        need: &Need<'_>,
        may_browse: bool,
        why: &str,
    ) -> Result<()> {
        let (agent, key) = (&self.agent, self.agent.login_key(&found.pointer));
        if let Some(why) = self.futility(found, need) {
            self.note_browser_failure();
            return Err(agent.needs_login(&format!("{why}; check what the account is allowed")));
        }
        if need.scopes.is_none() {
            self.hold(None);
        }
        if !may_browse {
            if let Some(scopes) = need.scopes {
                agent.edit(&key, |login| add_scopes(&mut login.wanted_scopes, scopes)).await?;
            }
            return Err(agent.needs_login(why));
        }
        self.is_browsing.send_replace(true);
        let login = self.stop.run_until_cancelled(agent.in_time(self.browse(found, challenge, need))).await;
        self.is_browsing.send_replace(false);
        self.hold(login.unwrap_or(Ok(None)).map_err(|error| {
            self.note_browser_failure();
            if found.source == Source::Guess { error } else { agent.needs_login(&error.to_string()) }
        })?);
        Ok(())
    }

    /// Hosts start a server twice at once, so one process opens the browser, and the others take its tokens.
    async fn browse(
        &self,
        found: &Discovery,
        challenge: &Challenge,
        need: &Need<'_>,
    ) -> Result<Option<Token>> {
        let (agent, key) = (&self.agent, self.agent.login_key(&found.pointer));
        let own = async {
            let _turn = agent.settings.store.lock(&format!("{key}-browser")).await?;
            let earlier = match agent.load::<Login>(&key).await? {
                Some(login) if need.is_met_by(&login) => return Ok(Token::of(login, Origin::Store)),
                Some(login) if challenge.lacks_scope || agent.settings.scopes.is_none() => login.scopes,
                _ => Vec::new(),
            };
            let login = agent.log_in_user(found, agent.scopes(found, challenge, &earlier)).await?;
            agent.keep(&login).await?;
            self.note_stored(&key, Some(&login));
            Ok(Token::of(login, Origin::Login))
        };
        let anothers = async {
            loop {
                tokio::time::sleep(STORE_POLL).await;
                if let Some(login) = agent.load(&key).await?.filter(|login| need.is_met_by(login)) {
                    return Ok(Token::of(login, Origin::Store));
                }
            }
        };
        tokio::select! {
            biased;
            token = own => token,
            token = anothers => token,
        }
    }
}
