//! A tool, as a server's author defines it.

use std::time::Duration;

use serde_json::Value;

use super::item::builder;
use super::task_run::TaskSettings;
use super::{AppView, Handler, Item, Respond};
use crate::types::ToolResult;
use crate::{Json, ListKind, Object};

builder! {
    /// A function for the client's model to call.
    Tool
}

impl Tool {
    /// A tool whose schemas come from its handler's types.
    ///
    /// Its name has up to 128 letters, digits and `_-.`.
    /// Mark an argument with `#[schemars(extend("x-mcp-header" = "Name"))]` to have it mirrored in a header.
    pub fn new<H: Handler<Shape, Output: Respond<ToolResult>>, Shape: 'static>(
        name: &str,
        description: &str,
        handler: H,
    ) -> Tool {
        let definition = Object::new().with("name", name).with("description", description);
        let mut item = Item::new(ListKind::Tools, definition, handler);
        item.definition.set("inputSchema", Value::Object(std::mem::take(&mut item.arguments)));
        if let Some(schema) = H::Output::output_schema(false) {
            item.definition.set("outputSchema", schema);
        }
        Tool(item)
    }

    /// Replaces the schema of the arguments, as for a handler that takes a `serde_json::Value`. Calls must fit it.
    pub fn input_schema(self, schema: impl Into<Json>) -> Tool {
        self.field("inputSchema", schema)
    }

    /// Sets the schema of the structured result, as for a handler that returns a `serde_json::Value`. Results must fit it.
    pub fn output_schema(self, schema: impl Into<Json>) -> Tool {
        self.field("outputSchema", schema)
    }

    /// Runs as a task for a client that has tasks, and as a plain call for any other.
    ///
    /// The handler does not change: its questions, progress and cancellation work in either case. To choose when
    /// the task starts, take a [`DeferredTask`](super::DeferredTask).
    pub fn task(self) -> Tool {
        self.set_task(|_| ())
    }

    /// Runs as a task, and refuses a plain call from a client whose revision has tasks.
    pub fn task_required(self) -> Tool {
        self.set_task(|task| task.is_required = true)
    }

    /// Runs as a task, which is cancelled and forgotten this long after its start, or after a day at most.
    ///
    /// A legacy client may ask for less. The default is what the client asks for, or an hour.
    pub fn task_ttl(self, ttl: Duration) -> Tool {
        self.set_task(|task| task.ttl = Some(ttl))
    }

    /// Runs as a task, whose clients are told to poll at this interval. The default is half a second.
    pub fn task_poll_interval(self, interval: Duration) -> Tool {
        self.set_task(|task| task.poll_interval = Some(interval))
    }

    fn set_task(mut self, change: impl FnOnce(&mut TaskSettings)) -> Tool {
        change(self.0.task.get_or_insert_default());
        self
    }

    /// Names the page that a host with MCP Apps shows for its result: an [`AppView`], or the `ui://` URI of a resource.
    pub fn view(mut self, view: impl Into<AppView>) -> Tool {
        self.0.view = Some(view.into());
        self
    }

    /// Asks hosts with MCP Apps to let only views call it, and to hide it from the model.
    pub fn app_only(mut self) -> Tool {
        let only = |ui: &mut Object| ui.set("visibility", Json::array(["app"]));
        self.0.definition.edit("_meta", |meta| meta.edit("ui", only));
        self
    }

    /// Hints that it changes nothing.
    pub fn read_only(self) -> Tool {
        self.hint("readOnlyHint", true)
    }

    /// Hints whether it may destroy something. Clients assume so, unless it is read-only.
    pub fn destructive(self, is_destructive: bool) -> Tool {
        self.hint("destructiveHint", is_destructive)
    }

    /// Hints that calling it again with the same arguments changes nothing more.
    pub fn idempotent(self) -> Tool {
        self.hint("idempotentHint", true)
    }

    /// Hints whether it reaches things outside the server, such as the web. Clients assume so.
    pub fn open_world(self, is_open: bool) -> Tool {
        self.hint("openWorldHint", is_open)
    }

    fn hint(mut self, key: &'static str, value: bool) -> Tool {
        self.0.definition.edit("annotations", |annotations| annotations.set(key, value));
        self
    }
}
