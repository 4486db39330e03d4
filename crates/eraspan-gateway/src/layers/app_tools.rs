//! Hides the tools that are only for apps from a client that shows none, where the server was told of apps for all.
//!
//! Such a client does not know what `visibility` means, and would show those tools to its model.

use std::sync::Arc;

use eraspan::{BoxFuture, Caller, Description, Entry, ListKind, Listing, Outcome, Request, Result, Service};

use super::derived::DerivedLists;
use crate::apps;
use crate::pool::Pool;

pub(crate) struct HideAppTools {
    pool: Arc<Pool>,
    derived: DerivedLists,
    inner: Arc<dyn Service>,
}

impl HideAppTools {
    pub fn new(pool: Arc<Pool>, inner: Arc<dyn Service>) -> HideAppTools {
        HideAppTools { pool, derived: DerivedLists::default(), inner }
    }
}

fn is_for_the_model(tool: &&Entry) -> bool {
    tool.definition().to_object().is_none_or(|tool| apps::is_visible_to(&tool, "model"))
}

impl Service for HideAppTools {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.inner)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.inner.describe(caller)
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        self.inner.call(request, caller)
    }

    fn list<'a>(
        &'a self,
        kind: ListKind,
        request: Option<&'a Request>,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Arc<Listing>>> {
        Box::pin(async move {
            let all = self.inner.list(kind, request, caller).await?;
            if kind != ListKind::Tools || apps::are_shown_by(caller) || !self.pool.declares_apps_for(caller) {
                return Ok(all);
            }
            Ok(self
                .derived
                .get(&all, || all.with_entries(all.entries().iter().filter(is_for_the_model).cloned())))
        })
    }
}
