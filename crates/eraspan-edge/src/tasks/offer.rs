//! The capabilities with which an endpoint offers tasks.

use eraspan_core::{Caller, Description, Object, Revision};
use eraspan_proto::task::EXTENSION;

use super::Tasks;

/// Only this one revision of the legacy era has tasks.
pub fn has_legacy_tasks(caller: &Caller) -> bool {
    caller.revision() == Revision::V2025_11_25
}

/// Whether a server runs tool calls as tasks, in either era.
pub(super) fn has_tasks(description: &Description) -> bool {
    description.has_legacy_tasks() || description.has_modern_tasks()
}

impl Tasks {
    /// Puts our own capabilities for tasks in place of the server's. The edge removes those of the other era.
    pub fn advertise(&self, mut description: Description, caller: &Caller) -> Description {
        let are_offered = self.is_always_on || has_tasks(&description);
        description.edit(|description| {
            description.edit("capabilities", |capabilities| {
                capabilities.remove("tasks");
                if are_offered && has_legacy_tasks(caller) {
                    let requests = Object::new().with("tools", Object::new().with("call", Object::new()));
                    let tasks = Object::new().with("list", Object::new()).with("cancel", Object::new());
                    capabilities.set("tasks", tasks.with("requests", requests));
                } else if are_offered && caller.session().is_none() {
                    capabilities.edit("extensions", |extensions| extensions.set(EXTENSION, Object::new()));
                }
            });
        });
        description
    }
}
