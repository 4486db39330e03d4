//! The method names of every revision.

macro_rules! methods {
    ($($constant:ident = $name:literal,)*) => {
        $(#[doc = concat!("`", $name, "`")] pub const $constant: &str = $name;)*

        /// The constant for a known name, so that a message need not own a copy.
        pub(crate) fn known(name: &str) -> Option<&'static str> {
            match name {
                $($name => Some($name),)*
                _ => None,
            }
        }
    };
}

methods! {
    CALL_TOOL = "tools/call",
    LIST_TOOLS = "tools/list",
    GET_PROMPT = "prompts/get",
    LIST_PROMPTS = "prompts/list",
    READ_RESOURCE = "resources/read",
    LIST_RESOURCES = "resources/list",
    LIST_TEMPLATES = "resources/templates/list",
    COMPLETE = "completion/complete",
    DISCOVER = "server/discover",
    LISTEN = "subscriptions/listen",
    GET_TASK = "tasks/get",
    UPDATE_TASK = "tasks/update",
    CANCEL_TASK = "tasks/cancel",
    TASK_RESULT = "tasks/result",
    LIST_TASKS = "tasks/list",
    INITIALIZE = "initialize",
    PING = "ping",
    SET_LEVEL = "logging/setLevel",
    SUBSCRIBE = "resources/subscribe",
    UNSUBSCRIBE = "resources/unsubscribe",
    ELICIT = "elicitation/create",
    SAMPLE = "sampling/createMessage",
    LIST_ROOTS = "roots/list",
    INITIALIZED = "notifications/initialized",
    CANCELLED = "notifications/cancelled",
    PROGRESS = "notifications/progress",
    LOG = "notifications/message",
    ACKNOWLEDGED = "notifications/subscriptions/acknowledged",
    TOOLS_CHANGED = "notifications/tools/list_changed",
    PROMPTS_CHANGED = "notifications/prompts/list_changed",
    RESOURCES_CHANGED = "notifications/resources/list_changed",
    RESOURCE_UPDATED = "notifications/resources/updated",
    TASK_STATUS = "notifications/tasks/status",
    TASK_CHANGED = "notifications/tasks",
    ROOTS_CHANGED = "notifications/roots/list_changed",
}

/// The parameter that names the target of a request that may ask questions.
#[doc(hidden)]
pub fn target_key(method: &str) -> Option<&'static str> {
    match method {
        CALL_TOOL | GET_PROMPT => Some("name"),
        READ_RESOURCE => Some("uri"),
        _ => None,
    }
}

/// Whether a modern result of this method carries `ttlMs` and `cacheScope`.
#[doc(hidden)]
pub fn is_cacheable(method: &str) -> bool {
    matches!(method, DISCOVER | LIST_TOOLS | LIST_PROMPTS | LIST_RESOURCES | LIST_TEMPLATES | READ_RESOURCE)
}

/// The only era that has this request, if it is not in both.
#[doc(hidden)]
pub fn only_era(method: &str) -> Option<crate::Era> {
    match method {
        INITIALIZE | PING | SET_LEVEL | SUBSCRIBE | UNSUBSCRIBE => Some(crate::Era::Legacy),
        DISCOVER | LISTEN => Some(crate::Era::Modern),
        _ => None,
    }
}
