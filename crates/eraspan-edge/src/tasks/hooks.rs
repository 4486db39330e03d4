//! What a gateway adds to tasks: ids that outlast the process, and access rules.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use eraspan_core::{BoxFuture, Caller, Result};

/// What it takes to follow a server's task again, in another process.
pub struct Resumable {
    pub tool: String,
    pub handle: String,
}

/// Where an id is valid.
pub struct IdScope<'a> {
    /// The endpoint's base path.
    pub base: &'a str,
    pub caller: &'a Caller,
}

/// Makes ids that hold a [`Resumable`]. Every other task gets a random id.
pub trait SealedIds: Send + Sync + 'static {
    /// The id begins with `prefix`. There is none if the task does not fit into one.
    fn seal<'a>(
        &'a self,
        prefix: &'a str,
        task: Resumable,
        ttl: Option<Duration>,
        scope: IdScope<'a>,
    ) -> BoxFuture<'a, Result<Option<String>>>;

    fn open<'a>(&'a self, id: &'a str, scope: IdScope<'a>) -> BoxFuture<'a, Option<Resumable>>;
}

type Rule = Box<dyn Fn(&Caller) -> bool + Send + Sync>;

/// Who among its principal's callers may use a task. The caller of the task's call has it as an extension.
#[derive(Clone, Default)]
pub struct TaskAccess(Arc<OnceLock<Rule>>);

impl TaskAccess {
    pub fn of(caller: &Caller) -> Option<&TaskAccess> {
        caller.extensions().get()
    }

    /// The rule is checked at each request for the task. Only the earliest rule is kept.
    pub fn restrict(&self, allows: impl Fn(&Caller) -> bool + Send + Sync + 'static) {
        self.0.get_or_init(|| Box::new(allows));
    }

    pub(super) fn allows(&self, caller: &Caller) -> bool {
        self.0.get().is_none_or(|allows| allows(caller))
    }
}
