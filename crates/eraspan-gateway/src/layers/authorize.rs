//! Applies the caller's access rules to one server's requests, lists and subscriptions.

use std::sync::Arc;

use eraspan::{
    BoxFuture, Caller, ChangeSink, Description, Filter, ListKind, Notification, Outcome, PreparedTool,
    Request, Result, RpcError, Service, Watch, method,
};
use eraspan_core::answer_list;

use super::original_target::as_sent;
use crate::access::{self, audit};
use crate::config::rules::Item;
use crate::tasks;

pub(crate) struct Authorize {
    pub server: String,
    pub inner: Arc<dyn Service>,
}

impl Authorize {
    fn allows(&self, request: &Request, caller: &Caller) -> bool {
        !access::shapes_lists(caller) || access::demand(caller, &self.server, &Item::of(request))
    }

    async fn answer(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        let Some(kind) = ListKind::from_method(request.method()) else {
            return self.inner.call(request, caller).await;
        };
        let listing = Box::pin(answer_list(&*self.inner, kind, &request, caller));
        let mut reply = access::unless_revoked(caller, &self.server, Item::of(&request), listing).await?;
        access::keep_allowed(caller, &self.server, kind, reply.result_mut());
        Ok(Outcome::Complete(reply))
    }

    async fn answer_if_allowed(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        if !self.allows(&request, caller) {
            return Err(audit::forbidden(caller, &self.server, &as_sent(&request, caller)));
        }
        tasks::apply_rules(caller, &self.server, &request);
        let mut outcome = self.answer(request, caller).await?;
        // A cache that others share must not give them what their rules leave out.
        if let Outcome::Complete(reply) = &mut outcome
            && access::shapes_lists(caller)
            && reply.result().contains("cacheScope")
        {
            reply.result_mut().set("cacheScope", "private");
        }
        Ok(outcome)
    }
}

/// The checks on a call that was allowed. They sit inside `Measure`, so that their errors are counted and audited.
pub(crate) struct Recheck {
    pub server: String,
    pub inner: Arc<dyn Service>,
}

impl Service for Recheck {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.inner)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.inner.describe(caller)
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        if !access::is_restricted(caller) {
            return self.inner.call(request, caller);
        }
        Box::pin(async move {
            require_one_name(&request)?;
            let item = Item::of(&request);
            access::unless_revoked(caller, &self.server, item, self.inner.call(request, caller)).await
        })
    }
}

/// Go's JSON reader ignores the case of keys, so such a server would run another tool than the one that was allowed.
pub(super) fn require_one_name(request: &Request) -> Result<()> {
    let twin = request.params().iter().find(|(key, _)| key != "name" && key.eq_ignore_ascii_case("name"));
    match twin {
        Some((key, _)) if request.method() == method::CALL_TOOL => Err(RpcError::invalid_params(format!(
            "params.{key} could be taken for params.name; leave it out"
        ))
        .into()),
        _ => Ok(()),
    }
}

/// `list` is passed on whole, because a principal's tokens share the combined endpoint's tables. That endpoint
/// filters each page itself.
impl Service for Authorize {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.inner)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.inner.describe(caller)
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        if access::is_restricted(caller) {
            Box::pin(self.answer_if_allowed(request, caller))
        } else if ListKind::from_method(request.method()).is_some() {
            Box::pin(self.answer(request, caller))
        } else {
            self.inner.call(request, caller)
        }
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        if access::allows(caller, &self.server, &Item::Tool(name.into())) {
            self.inner.tool(name, caller)
        } else {
            Box::pin(async { None })
        }
    }

    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        let (filter, sink) = access::limit_watch(caller, &self.server, filter, sink);
        Box::pin(async {
            Ok(access::end_when_revoked(caller, &self.server, self.inner.watch(filter, sink, caller).await?))
        })
    }

    fn notify<'a>(&'a self, notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        if self.allows(&notification, caller) {
            self.inner.notify(notification, caller)
        } else {
            Box::pin(async {})
        }
    }
}
