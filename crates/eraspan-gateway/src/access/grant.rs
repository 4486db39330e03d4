//! The rights of one authenticated request, and the checks that the rest of the gateway makes against them.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use eraspan::{BoxFuture, Caller, ClientAddress, Extensions, Json, ListKind, Object, Request};
use eraspan_edge::http as edge;
use eraspan_edge::http::Denial;
use http::{StatusCode, header};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::audit;
use super::gate::{AccessPolicy, Proof, unavailable};
use super::principals::Principal;
use super::resource::Address;
use crate::config::rules::{Item, Subject, Verdict};

pub(super) struct Grant {
    /// The rules in force now. A subscription or a parked call keeps its grant long after its request came.
    pub current: watch::Receiver<Arc<AccessPolicy>>,
    pub subject: Subject,
    pub proof: Proof,
    pub principal: Arc<Principal>,
    /// The base of the MCP endpoint that the request is for.
    pub mount: Option<Box<str>>,
    pub client: Option<ClientAddress>,
    /// What a challenge is made from. A static token gets none.
    pub address: Option<Address>,
    pub missing_scope: OnceLock<String>,
    /// The resources that the request's own stream follows, each with its server.
    pub subscriptions: Mutex<Vec<(String, Item<'static>)>>,
}

impl Grant {
    /// A caller on a pipe or in this process has none, and may do everything.
    pub fn of(caller: &Caller) -> Option<&Grant> {
        Grant::among(caller.extensions())
    }

    fn among(extensions: &Extensions) -> Option<&Grant> {
        (&**extensions.get::<Arc<dyn edge::Grant>>()? as &dyn Any).downcast_ref()
    }

    fn policy(&self) -> Arc<AccessPolicy> {
        self.current.borrow().clone()
    }

    /// Completes when a later config than the one that gave this grant meets the condition.
    pub async fn until(&self, condition: impl Fn(&AccessPolicy) -> bool) {
        let mut later = self.current.clone();
        while later.changed().await.is_ok() {
            if condition(&self.policy()) {
                return;
            }
        }
    }

    fn has_lost_its_stream(&self, policy: &AccessPolicy) -> bool {
        let is_lost = |(server, item): &(String, Item<'_>)| !policy.allows(&self.subject, server, item);
        !policy.still_admits(self) || self.subscriptions.lock().iter().any(is_lost)
    }

    async fn pay_for(&self, requests: &[&Request]) -> Result<(), Denial> {
        let Some(rate) = self.policy().rules.rate(&self.subject) else { return Ok(()) };
        let count = u32::try_from(requests.len()).unwrap_or(u32::MAX);
        let verdict = self.principal.charge(rate, count).await.map_err(|error| {
            unavailable(&format!(
                "this principal's rateLimit cannot be checked, and nothing was run: {error}"
            ))
        })?;
        let Err(wait) = verdict else { return Ok(()) };
        for request in requests {
            audit::refused(Some(&self.subject.principal), self.client, None, request, "rate_limited");
        }
        let seconds = wait.as_millis().div_ceil(1_000).max(1);
        let remedy = if count > rate.count {
            "send smaller batches".into()
        } else {
            format!("try again in {seconds} s")
        };
        let message = format!("this principal's rateLimit is {rate}, and nothing was run; {remedy}");
        Err(Denial::new(StatusCode::TOO_MANY_REQUESTS, message)
            .with_header(header::RETRY_AFTER, &seconds.to_string()))
    }
}

impl edge::Grant for Grant {
    fn principal(&self) -> Arc<str> {
        self.subject.principal.clone()
    }

    fn charge<'a>(&'a self, requests: Vec<&'a Request>) -> BoxFuture<'a, Result<(), Denial>> {
        Box::pin(async move { self.pay_for(&requests).await })
    }

    fn late_denial(&self) -> Option<Denial> {
        Some(self.address.as_ref()?.insufficient_scope(Some(self.missing_scope.get()?)))
    }

    fn revoked(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let revocation = self.until(|policy| self.has_lost_its_stream(policy));
            match &self.proof {
                Proof::Jwt(claims, _) => {
                    let left = claims.expires.duration_since(SystemTime::now()).unwrap_or_default();
                    _ = tokio::time::timeout(left, revocation).await;
                }
                Proof::Static(_) => revocation.await,
            }
        })
    }
}

/// Whether any rule applies to the caller.
pub(crate) fn is_restricted(caller: &Caller) -> bool {
    Grant::of(caller).is_some()
}

/// Whether the caller may use this item of a server.
pub(crate) fn allows(caller: &Caller, server: &str, item: &Item<'_>) -> bool {
    Grant::of(caller).is_none_or(|grant| grant.policy().allows(&grant.subject, server, item))
}

/// Whether a request that has no caller yet may use anything of a server.
pub(crate) fn may_use_server(extensions: &Extensions, server: &str) -> bool {
    Grant::among(extensions).is_none_or(|grant| grant.policy().allows(&grant.subject, server, &Item::Basics))
}

/// [`allows`], for the one thing that a request is for. If a scope would do, the request ends in a challenge.
pub(crate) fn demand(caller: &Caller, server: &str, item: &Item<'_>) -> bool {
    let Some(grant) = Grant::of(caller) else { return true };
    let policy = grant.policy();
    let verdict = policy.rules.judge(&grant.subject, server, item);
    if let Verdict::NeedsScope(scope) = verdict {
        grant.missing_scope.get_or_init(|| scope.to_owned());
    }
    verdict == Verdict::Allowed
}

/// Takes out of a server's own list what the caller may not use.
pub(crate) fn keep_allowed(caller: &Caller, server: &str, kind: ListKind, list: &mut Object) {
    let is_allowed = |definition: &Json| {
        let definition = definition.to_object().unwrap_or_default();
        definition.str(kind.key()).is_some_and(|key| allows(caller, server, &Item::listed(kind, key)))
    };
    if shapes_lists(caller)
        && let Some(items) = list.array(kind.field())
    {
        list.set(kind.field(), Json::array(items.into_iter().filter(is_allowed)));
    }
}

/// Whether what is listed depends on who asks.
pub(crate) fn shapes_lists(caller: &Caller) -> bool {
    Grant::of(caller).is_some_and(|grant| grant.policy().rules.limit_servers())
}

pub(crate) fn is_admin(caller: &Caller) -> bool {
    Grant::of(caller).is_none_or(|grant| grant.policy().rules.is_admin(&grant.subject))
}

/// Runs `action` if the caller's principal is ever forgotten for being idle.
pub(crate) fn on_forgotten(caller: &Caller, action: impl FnOnce() + Send + 'static) {
    if let Some(grant) = Grant::of(caller) {
        grant.principal.on_forgotten(action);
    }
}
