//! What one request may do, and the questions that the rest of the gateway asks about that.

use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use eraspan::edge::{self, Denial};
use eraspan::{BoxFuture, Caller, Request};
use http::{StatusCode, header};
use tokio::sync::watch;

use super::gate::{Guarding, Proof, unavailable};
use super::principals::Principal;
use super::resource::Address;
use super::rules::{Identity, Verdict};
use crate::audit;

pub(super) struct Pass {
    pub guarding: Arc<Guarding>,
    pub later: watch::Receiver<Arc<Guarding>>,
    pub identity: Identity,
    pub proof: Proof,
    pub principal: Arc<Principal>,
    /// What a challenge is made from. A static token gets none.
    pub address: Option<Address>,
    pub missing_scope: OnceLock<String>,
}

impl Pass {
    /// A caller on a pipe or in this process has none, and may do everything.
    fn of(caller: &Caller) -> Option<&Pass> {
        (caller.pass()? as &dyn Any).downcast_ref()
    }

    fn judge(&self, server: &str, tool: Option<&str>) -> Verdict<'_> {
        self.guarding.rules.judge(&self.identity, server, tool)
    }

    async fn pay_for(&self, requests: &[&Request]) -> Result<(), Denial> {
        let Some(rate) = self.guarding.rules.rate(&self.identity) else { return Ok(()) };
        let count = u32::try_from(requests.len()).unwrap_or(u32::MAX);
        let verdict = self.principal.charge(rate, count).await.map_err(|error| {
            unavailable(&format!(
                "this principal's rateLimit cannot be checked, and nothing was run: {error}"
            ))
        })?;
        let Err(wait) = verdict else { return Ok(()) };
        for request in requests {
            audit::refused(Some(&self.identity.principal), None, request, "rate_limited");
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

impl edge::Pass for Pass {
    fn principal(&self) -> Arc<str> {
        self.identity.principal.clone()
    }

    fn charge<'a>(&'a self, requests: Vec<&'a Request>) -> BoxFuture<'a, Result<(), Denial>> {
        Box::pin(async move { self.pay_for(&requests).await })
    }

    fn late_denial(&self) -> Option<Denial> {
        Some(self.address.as_ref()?.insufficient_scope(Some(self.missing_scope.get()?)))
    }

    fn lapse(self: Arc<Self>, by_expiry: bool) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut later = self.later.clone();
            let revocation = async { _ = later.wait_for(|guarding| guarding.has_revoked(&self)).await };
            match self.proof {
                Proof::Jwt { expires } if by_expiry => {
                    let left = expires.duration_since(SystemTime::now()).unwrap_or_default();
                    _ = tokio::time::timeout(left, revocation).await;
                }
                _ => revocation.await,
            }
        })
    }
}

/// Whether the caller may use a server, or one tool of it.
pub(crate) fn allows(caller: &Caller, server: &str, tool: Option<&str>) -> bool {
    Pass::of(caller).is_none_or(|pass| pass.judge(server, tool) == Verdict::Allowed)
}

/// [`allows`], for the one thing that a request is for. If a scope would do, the request ends in a challenge.
pub(crate) fn demand(caller: &Caller, server: &str, tool: Option<&str>) -> bool {
    let Some(pass) = Pass::of(caller) else { return true };
    let verdict = pass.judge(server, tool);
    if let Verdict::NeedsScope(scope) = verdict {
        pass.missing_scope.get_or_init(|| scope.to_owned());
    }
    verdict == Verdict::Allowed
}

/// Whether what is listed depends on who asks.
pub(crate) fn shapes_lists(caller: &Caller) -> bool {
    Pass::of(caller).is_some_and(|pass| pass.guarding.rules.limit_servers())
}

pub(crate) fn is_admin(caller: &Caller) -> bool {
    Pass::of(caller).is_none_or(|pass| pass.guarding.is_admin(&pass.identity))
}

/// Runs `action` if the caller's principal is ever forgotten for being idle.
pub(crate) fn on_forgotten(caller: &Caller, action: impl FnOnce() + Send + 'static) {
    if let Some(pass) = Pass::of(caller) {
        pass.principal.on_forgotten(action);
    }
}
