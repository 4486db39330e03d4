//! Turns a request's token into a pass, or into the refusal that tells a client how to get one.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use eraspan::edge::{self, Denial, HttpOptions};
use eraspan::{BoxFuture, Object};
use eraspan_context::HOOK_PATH;
use http::request::Parts;
use http::{StatusCode, header};
use tokio::sync::watch;

use super::jwt::{Rejection, Verifier};
use super::keys::Keys;
use super::pass::Pass;
use super::principals::{MAX_PRINCIPALS, Principals};
use super::resource::{METADATA_PATH, Resource};
use super::rules::{Identity, Rules, Verdict};
use crate::audit;
use crate::config::{ResourceServer, SecureUrl, Settings};
use crate::store::SharedStore;

pub(crate) struct Gate {
    guarding: watch::Sender<Arc<Guarding>>,
    principals: Principals,
    scheme: &'static str,
    listening_on: SocketAddr,
}

/// What one config says about who may call.
#[derive(Clone)]
pub(super) struct Guarding {
    tokens: HttpOptions,
    pub rules: Rules,
    oauth: Option<OAuth>,
    /// A config with nothing but tokens does not tell its principals apart.
    all_are_admins: bool,
}

/// What a request proved its identity with.
pub(super) enum Proof {
    Static(Box<str>),
    Jwt { expires: SystemTime },
}

#[derive(Clone)]
struct OAuth {
    written: ResourceServer,
    verifier: Arc<Verifier>,
    resource: Arc<Resource>,
}

impl Guarding {
    fn new(settings: &Settings, scheme: &str, listening_on: SocketAddr, earlier: Option<&OAuth>) -> Guarding {
        let oauth = settings.oauth.as_ref().and_then(|written| {
            // The keys are kept, so that a reload does not depend on the issuer.
            let verifier = match earlier.filter(|earlier| earlier.written == *written) {
                Some(earlier) => earlier.verifier.clone(),
                None => start_verifier(written)?,
            };
            let resource = Arc::new(Resource::new(written, &settings.rules, scheme, listening_on));
            Some(OAuth { written: written.clone(), verifier, resource })
        });
        let all_are_admins = settings.rules.is_empty() && oauth.is_none();
        Guarding { tokens: settings.http.clone(), rules: settings.rules.clone(), oauth, all_are_admins }
    }

    pub fn is_admin(&self, identity: &Identity) -> bool {
        self.rules.is_admin(identity).unwrap_or(self.all_are_admins)
    }

    fn issuer(&self) -> Option<&SecureUrl> {
        self.oauth.as_ref()?.written.issuer.as_ref()
    }

    /// Whether the token of a pass that an earlier config gave is no longer its principal's.
    pub fn has_revoked(&self, pass: &Pass) -> bool {
        match &pass.proof {
            Proof::Static(token) => {
                self.tokens.principal_of(token).as_ref() != Some(&pass.identity.principal)
            }
            Proof::Jwt { .. } => self.issuer() != pass.guarding.issuer(),
        }
    }

    async fn identify(
        &self,
        head: &Parts,
        token: Option<&str>,
        mount: Option<&str>,
    ) -> Result<(Identity, Proof), Denial> {
        if let Some((principal, token)) = token.and_then(|token| self.tokens.principal_of(token)).zip(token) {
            return Ok((Identity { principal, scopes: None }, Proof::Static(token.into())));
        }
        let Some(OAuth { verifier, resource, .. }) = &self.oauth else {
            return Err(Denial::bad_token(token.is_some()));
        };
        let address = || resource.address(head, head.uri.path());
        let token = token.ok_or_else(|| address().unauthorized(None))?;
        let claims = verifier.verify(token).await.map_err(|rejection| match rejection {
            Rejection::Invalid(why) => address().unauthorized(Some(why)),
            Rejection::IssuerUnreachable => unavailable(
                "the token cannot be checked, since its issuer's keys cannot be read; try again, or see the gateway's log",
            ),
        })?;
        if !claims.audiences.iter().any(|audience| resource.is_audience(audience, mount)) {
            return Err(address().unauthorized(Some("is for another audience")));
        }
        let held = claims.identity.scopes.as_deref().unwrap_or_default();
        if !resource.required_scopes.iter().all(|scope| held.contains(scope)) {
            return Err(address().insufficient_scope(None));
        }
        Ok((claims.identity.clone(), Proof::Jwt { expires: claims.expires }))
    }

    fn check_path(&self, identity: &Identity, head: &Parts, mount: Option<&str>) -> Result<(), Denial> {
        let needs = |scope: &str| {
            let oauth = self.oauth.as_ref().filter(|_| identity.scopes.is_some())?;
            Some(oauth.resource.address(head, head.uri.path()).insufficient_scope(Some(scope)))
        };
        match mount.map(|mount| mount.strip_prefix("/servers/")) {
            Some(None) => Ok(()),
            Some(Some(server)) => {
                let challenge = match self.rules.judge(identity, server, None) {
                    Verdict::Allowed => return Ok(()),
                    Verdict::Absent => None,
                    Verdict::NeedsScope(scope) => needs(scope),
                };
                audit::turned_away(&identity.principal, server);
                Err(challenge.unwrap_or_else(Denial::not_found))
            }
            None if head.uri.path() == HOOK_PATH || self.is_admin(identity) => Ok(()),
            None => Err(self.rules.admin_scope().and_then(needs).unwrap_or_else(|| {
                let message =
                    "this path needs an admin's token; clients use /mcp, /sse or /servers/<name>/mcp";
                Denial::new(StatusCode::FORBIDDEN, message)
            })),
        }
    }
}

fn start_verifier(written: &ResourceServer) -> Option<Arc<Verifier>> {
    let issuer = written.issuer.clone()?;
    let claim = written.principal_claim.clone().unwrap_or_else(|| "sub".into());
    let keys = Keys::new(issuer.clone(), written.jwks_uri.clone());
    let verifier = Verifier::new(issuer.text, claim, keys.clone());
    // At once, so that a wrong issuer shows in the log before anyone is refused.
    tokio::spawn(async move { _ = keys.current().await });
    Some(Arc::new(verifier))
}

pub(super) fn unavailable(message: &str) -> Denial {
    Denial::new(StatusCode::SERVICE_UNAVAILABLE, message).with_header(header::RETRY_AFTER, "5")
}

impl Gate {
    pub fn new(settings: &Settings, listening_on: SocketAddr, store: Option<&SharedStore>) -> Gate {
        let scheme = if settings.http.tls.is_some() { "https" } else { "http" };
        let guarding = watch::Sender::new(Arc::new(Guarding::new(settings, scheme, listening_on, None)));
        let principals = Principals::new(store.map(|store| Arc::new(store.records().unlisted()) as _));
        Gate { guarding, principals, scheme, listening_on }
    }

    /// Judges later requests by these settings.
    pub fn reload(&self, settings: &Settings) {
        self.guarding.send_modify(|guarding| {
            *guarding =
                Arc::new(Guarding::new(settings, self.scheme, self.listening_on, guarding.oauth.as_ref()));
        });
    }

    /// Stops accepting the tokens, and the issuer, that these settings lack. It takes nothing else from them.
    pub fn revoke_missing(&self, settings: &Settings) {
        let has_revoked = self.guarding.send_if_modified(|guarding| {
            let guarding = Arc::make_mut(guarding);
            let lost_issuer = guarding.oauth.take_if(|_| settings.oauth.is_none()).is_some();
            guarding.tokens.keep_tokens_of(&settings.http) || lost_issuer
        });
        if has_revoked {
            tracing::warn!(
                "the tokens that the config no longer allows are revoked, though it is not reloaded"
            );
        }
    }

    /// The protected resource's metadata, if that is what a request asks for.
    pub fn metadata(&self, head: &Parts) -> Option<Object> {
        let path = head.uri.path().strip_prefix(METADATA_PATH)?;
        Some(self.guarding.borrow().oauth.as_ref()?.resource.address(head, path).metadata())
    }

    /// Runs until it is dropped.
    pub async fn forget_idle(&self, timeout: Duration) {
        loop {
            tokio::time::sleep((timeout / 4).clamp(Duration::from_millis(50), Duration::from_secs(60))).await;
            self.principals.forget_idle(timeout);
        }
    }
}

impl edge::Gate for Gate {
    fn admit<'a>(
        &'a self,
        head: &'a Parts,
        token: Option<&'a str>,
        mount: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Arc<dyn edge::Pass>, Denial>> {
        Box::pin(async move {
            let later = self.guarding.subscribe();
            let guarding = later.borrow().clone();
            let (identity, proof) = guarding.identify(head, token, mount).await?;
            guarding.check_path(&identity, head, mount)?;
            let principal = self.principals.enter(&identity).ok_or_else(|| {
                unavailable(&format!("{MAX_PRINCIPALS} principals are already active; try again later"))
            })?;
            let oauth = guarding.oauth.as_ref().filter(|_| identity.scopes.is_some());
            let address = oauth.map(|oauth| oauth.resource.address(head, head.uri.path()));
            let pass =
                Pass { guarding, later, identity, proof, principal, address, missing_scope: OnceLock::new() };
            Ok(Arc::new(pass) as _)
        })
    }
}
