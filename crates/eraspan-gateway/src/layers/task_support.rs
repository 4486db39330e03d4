//! Lists a server's tools with the support for tasks that this client gets from us.
//!
//! No tool is listed as `required`: we wait for the task of a plain call, and an SDK would refuse to make that call.

use std::sync::Arc;

use eraspan::{BoxFuture, Caller, Description, Entry, ListKind, Listing, Outcome, Request, Result, Service};
use eraspan_proto::task::Support;

use super::derived::DerivedLists;
use crate::tasks::has_legacy_tasks;

pub(crate) struct ListTaskSupport {
    /// For clients without legacy tasks, and for those with them.
    derived: [DerivedLists; 2],
    inner: Arc<dyn Service>,
}

impl ListTaskSupport {
    pub fn new(inner: Arc<dyn Service>) -> ListTaskSupport {
        ListTaskSupport { derived: Default::default(), inner }
    }
}

fn with_support(tool: &Entry, is_optional: impl Fn(Support) -> Option<bool>) -> Entry {
    let mut definition = tool.definition().to_object().unwrap_or_default();
    match is_optional(Support::of(&definition)) {
        Some(true) => definition.edit("execution", |execution| execution.set("taskSupport", "optional")),
        Some(false) => _ = definition.remove("execution"),
        None => return tool.clone(),
    }
    Entry::read(ListKind::Tools, definition.into()).unwrap_or_else(|_| tool.clone())
}

impl Service for ListTaskSupport {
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
        if kind != ListKind::Tools {
            return self.inner.list(kind, request, caller);
        }
        Box::pin(async move {
            let tools = self.inner.list(kind, request, caller).await?;
            let (description, is_offered) = (self.inner.describe(caller).await?, has_legacy_tasks(caller));
            // A modern server may make a task of any call, and does not say of which.
            let are_all_optional =
                is_offered && description.has_modern_tasks() && !description.has_legacy_tasks();
            if !are_all_optional && !description.has_legacy_tasks() {
                return Ok(tools);
            }
            let is_optional =
                |support| (are_all_optional || support != Support::Forbidden).then_some(is_offered);
            let derive =
                || tools.with_entries(tools.entries().iter().map(|tool| with_support(tool, is_optional)));
            Ok(self.derived[usize::from(is_offered)].get(&tools, derive))
        })
    }
}
