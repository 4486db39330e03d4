//! Turns a request's token into a grant, or into the refusal that tells a client how to get one.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use eraspan::{BoxFuture, ClientAddress, Object};
use eraspan_cluster::SharedStore;
use eraspan_context::HOOK_PATH;
use eraspan_edge::http as edge;
use eraspan_edge::http::{Denial, Tokens};
use http::request::Parts;
use http::{StatusCode, header};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::audit;
use super::grant::Grant;
use super::jwt::{Claims, Rejection, Verifier};
use super::keys::Keys;
use super::principals::{MAX_PRINCIPALS, Principals};
use super::refused_tokens::RefusedTokens;
use super::resource::{METADATA_PATH, Resource};
use crate::config::rules::{Item, Rules, Subject, Verdict};
use crate::config::{AccessLimits, ResourceServer, Settings};

pub(crate) const METRICS_PATH: &str = "/metrics";
const SERVERS_PATH: &str = "/servers/";

pub(crate) struct Gate {
    /// What is in force: the last config that was loaded, less what a later faulty one takes away.
    policy: watch::Sender<Arc<AccessPolicy>>,
    loaded: Mutex<AccessPolicy>,
    principals: Principals,
    refused_tokens: RefusedTokens,
    scheme: &'static str,
    listening_on: SocketAddr,
}

/// What one config says about who may call.
#[derive(Clone)]
pub(super) struct AccessPolicy {
    tokens: Tokens,
    pub rules: Rules,
    oauth: Option<OAuth>,
}

/// What a request proved its identity with.
pub(super) enum Proof {
    Static(Box<str>),
    Jwt(Arc<Claims>, Arc<Verifier>),
}

#[derive(Clone)]
struct OAuth {
    written: ResourceServer,
    verifier: Arc<Verifier>,
    resource: Arc<Resource>,
}

impl AccessPolicy {
    fn new(
        settings: &Settings,
        scheme: &str,
        listening_on: SocketAddr,
        earlier: Option<&OAuth>,
    ) -> AccessPolicy {
        let oauth = settings.oauth.as_ref().and_then(|written| {
            // The keys are kept, so that a reload does not depend on the issuer.
            let verifier = match earlier.filter(|earlier| earlier.written == *written) {
                Some(earlier) => earlier.verifier.clone(),
                None => start_verifier(written)?,
            };
            let resource = Arc::new(Resource::new(written, &settings.rules, scheme, listening_on));
            Some(OAuth { written: written.clone(), verifier, resource })
        });
        AccessPolicy { tokens: Tokens::of(&settings.http).clone(), rules: settings.rules.clone(), oauth }
    }

    /// Whether a request that an earlier config admitted would be admitted now.
    pub fn still_admits(&self, grant: &Grant) -> bool {
        let mount = grant.mount.as_deref();
        let is_proven = match &grant.proof {
            Proof::Static(token) => {
                self.tokens.principal_of(token).as_ref() == Some(&grant.subject.principal)
            }
            Proof::Jwt(claims, verifier) => self.oauth.as_ref().is_some_and(|oauth| {
                oauth.verifier.issuer == verifier.issuer
                    && oauth.resource.is_audience_of(claims, mount)
                    && oauth.resource.has_required_scopes(claims)
            }),
        };
        let server = mount.and_then(|mount| mount.strip_prefix(SERVERS_PATH));
        let has_lost_mount = mount.is_some() && self.rules.is_scraper(&grant.subject);
        is_proven
            && !has_lost_mount
            && server.is_none_or(|server| self.allows(&grant.subject, server, &Item::Basics))
    }

    pub fn allows(&self, subject: &Subject, server: &str, item: &Item<'_>) -> bool {
        self.rules.judge(subject, server, item) == Verdict::Allowed
    }

    /// Whether the principal still has any way to prove itself.
    pub fn knows(&self, subject: &Subject) -> bool {
        match subject.scopes {
            Some(_) => self.oauth.is_some(),
            None => self.tokens.principals().any(|principal| principal == &*subject.principal),
        }
    }

    async fn identify(
        &self,
        head: &Parts,
        token: Option<&str>,
        mount: Option<&str>,
    ) -> Result<(Subject, Proof), Denial> {
        if let Some((principal, token)) = token.and_then(|token| self.tokens.principal_of(token)).zip(token) {
            return Ok((Subject { principal, scopes: None }, Proof::Static(token.into())));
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
        if !resource.is_audience_of(&claims, mount) {
            return Err(address().unauthorized(Some("is for another audience")));
        }
        if !resource.has_required_scopes(&claims) {
            return Err(address().insufficient_scope(None));
        }
        Ok((resource.subject_of(&claims), Proof::Jwt(claims, verifier.clone())))
    }

    fn check_client(&self, subject: &Subject) -> Result<(), Denial> {
        if !self.rules.is_scraper(subject) {
            return Ok(());
        }
        let message = "this token opens only /metrics; to open more, give its principal's rule \"servers\"";
        Err(Denial::new(StatusCode::FORBIDDEN, message))
    }

    fn check_path(
        &self,
        subject: &Subject,
        head: &Parts,
        mount: Option<&str>,
        client: Option<ClientAddress>,
    ) -> Result<(), Denial> {
        let needs = |scope: &str| {
            let oauth = self.oauth.as_ref().filter(|_| subject.scopes.is_some())?;
            Some(oauth.resource.address(head, head.uri.path()).insufficient_scope(Some(scope)))
        };
        match mount.map(|mount| mount.strip_prefix(SERVERS_PATH)) {
            Some(None) => self.check_client(subject),
            Some(Some(server)) => {
                let challenge = match self.rules.judge(subject, server, &Item::Basics) {
                    Verdict::Allowed => return Ok(()),
                    Verdict::Absent => None,
                    Verdict::NeedsScope(scope) => needs(scope),
                };
                audit::endpoint_refused(&subject.principal, client, server);
                Err(challenge.unwrap_or_else(Denial::not_found))
            }
            None if head.uri.path() == HOOK_PATH => self.check_client(subject),
            None if self.rules.is_admin(subject) => Ok(()),
            None if head.uri.path() == METRICS_PATH && self.rules.may_read_metrics(subject) => Ok(()),
            None => {
                let for_metrics =
                    self.rules.scope_with(|rule| rule.metrics).filter(|_| head.uri.path() == METRICS_PATH);
                let scope = for_metrics.or_else(|| self.rules.scope_with(|rule| rule.admin));
                let message = "this path needs an admin's token: its principal's rule must have \"admin\": true, \
                               or for /metrics \"metrics\": true; clients use /mcp, /sse or /servers/<name>/mcp";
                Err(scope.and_then(needs).unwrap_or_else(|| Denial::new(StatusCode::FORBIDDEN, message)))
            }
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
        let scheme = settings.scheme();
        let loaded = AccessPolicy::new(settings, scheme, listening_on, None);
        Gate {
            policy: watch::Sender::new(Arc::new(loaded.clone())),
            loaded: Mutex::new(loaded),
            principals: Principals::new(store.map(|store| Arc::new(store.records().unlisted()) as _)),
            refused_tokens: RefusedTokens::default(),
            scheme,
            listening_on,
        }
    }

    /// Judges by these settings from now on, and tells whether the rules have changed.
    pub fn reload(&self, settings: &Settings) -> bool {
        let mut loaded = self.loaded.lock();
        *loaded = AccessPolicy::new(settings, self.scheme, self.listening_on, loaded.oauth.as_ref());
        self.enforce(loaded.clone())
    }

    /// Takes away what these limits do not allow, until the next reload, and tells whether the rules have changed.
    pub fn restrict(&self, mut limits: AccessLimits) -> bool {
        let AccessPolicy { mut tokens, mut rules, oauth } = self.loaded.lock().clone();
        limits.close_lost_rules(&rules);
        tokens.keep_those_of(Tokens::of(&limits.tokens));
        let oauth = oauth.zip(limits.oauth).filter(|(oauth, limit)| oauth.written.issuer == limit.issuer);
        let oauth = oauth.map(|(mut oauth, limit)| {
            let ResourceServer { audiences, scopes, .. } = &mut oauth.written;
            let kept = limit.audiences.unwrap_or_default();
            audiences.get_or_insert_default().retain(|audience| kept.contains(audience));
            let scopes = scopes.get_or_insert_default();
            let added: Vec<_> =
                limit.scopes.into_iter().flatten().filter(|scope| !scopes.contains(scope)).collect();
            scopes.extend(added);
            oauth.resource = Arc::new(Resource::new(&oauth.written, &rules, self.scheme, self.listening_on));
            oauth
        });
        if limits.rules != rules {
            rules.limits = Some(Box::new(limits.rules));
        }
        self.enforce(AccessPolicy { tokens, rules, oauth })
    }

    fn enforce(&self, policy: AccessPolicy) -> bool {
        let policy = Arc::new(policy);
        self.policy.send_replace(policy.clone()).rules != policy.rules
    }

    /// The protected resource's metadata, if that is what a request asks for.
    pub fn metadata(&self, head: &Parts) -> Option<Object> {
        let path = head.uri.path().strip_prefix(METADATA_PATH)?;
        Some(self.policy.borrow().oauth.as_ref()?.resource.address(head, path).metadata())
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
        client: Option<ClientAddress>,
    ) -> BoxFuture<'a, Result<Arc<dyn edge::Grant>, Denial>> {
        Box::pin(async move {
            let current = self.policy.subscribe();
            let policy = current.borrow().clone();
            let (subject, proof) = policy.identify(head, token, mount).await.inspect_err(|denial| {
                // A request with no token is how a client finds out that it must log in.
                if token.is_some() && denial.status == StatusCode::UNAUTHORIZED {
                    self.refused_tokens.log(client, &denial.message);
                }
            })?;
            policy.check_path(&subject, head, mount, client)?;
            let principal = self.principals.enter(&subject).ok_or_else(|| {
                unavailable(&format!("{MAX_PRINCIPALS} principals are already active; try again later"))
            })?;
            let oauth = policy.oauth.as_ref().filter(|_| subject.scopes.is_some());
            Ok(Arc::new(Grant {
                current,
                address: oauth.map(|oauth| oauth.resource.address(head, head.uri.path())),
                subject,
                proof,
                principal,
                mount: mount.map(Box::from),
                client,
                missing_scope: OnceLock::new(),
                subscriptions: Mutex::default(),
            }) as _)
        })
    }
}
