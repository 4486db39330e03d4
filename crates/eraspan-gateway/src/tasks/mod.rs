//! What the gateway adds to the edge's tasks: ids that outlast the process, and its access rules.

mod ids;

use eraspan::{Caller, Request};
use eraspan_edge::tasks::TaskAccess;
pub(crate) use eraspan_edge::tasks::{TaskTable, Tasks, has_legacy_tasks};

pub(crate) use self::ids::Ids;
use crate::access;
use crate::config::rules::Item;

/// If this call becomes a task, each request for that task is checked against the rules for this server and tool.
pub(crate) fn apply_rules(caller: &Caller, server: &str, request: &Request) {
    if let Some(task) = TaskAccess::of(caller) {
        let (server, item) = (server.to_owned(), Item::of(request));
        task.restrict(move |caller| access::allows(caller, &server, &item));
    }
}
