//! Holds a lease on the server's process for a whole call, from before its confirmation until its last round.

use std::sync::Arc;

use eraspan::{BoxFuture, Caller, Description, Outcome, Request, Result, Service};

use crate::access;
use crate::config::rules::Item;
use crate::names::is_remainder;
use crate::pool::{Pool, ProcessLease, bind_failure};

pub(crate) struct HoldLease {
    pub server: String,
    pub pool: Arc<Pool>,
    pub inner: Arc<dyn Service>,
}

impl HoldLease {
    /// A start or a question for roots can take long, and the caller may lose its right meanwhile.
    async fn wait_for_lease(&self, request: &Request, caller: &Caller) -> Result<ProcessLease> {
        access::unless_revoked(caller, &self.server, Item::of(request), self.pool.lease(request, caller))
            .await
    }
}

impl Service for HoldLease {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.inner)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.inner.describe(caller)
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            let lease = match self.pool.lease_at_once(&request, caller) {
                Some(lease) => lease,
                // The gateway has the rest of a truncated result itself.
                None if request.target().is_some_and(|uri| is_remainder(&uri)) => {
                    return self.inner.call(request, caller).await;
                }
                None => match Box::pin(self.wait_for_lease(&request, caller)).await {
                    Ok(lease) => lease,
                    Err(error) => return self.inner.call(request, &bind_failure(caller, error)).await,
                },
            };
            let outcome = self.inner.call(request, &lease.bind(caller)).await?;
            if let Outcome::InputRequired(round) = &outcome {
                self.pool.keep_for_retry(lease, round, caller);
            }
            Ok(outcome)
        })
    }
}
