//! What every client must be able to do with each kind of server.

use std::path::Path;

use serde_json::{Value, json};

use super::plan::Expect::{Asked, Cancelled, Contents, Progress, Structured, Text, Tools, Updated};
use super::plan::{ELICITED_NAME, SAMPLED_TEXT, Step};

const PROMPT: &str = "What is six times seven?";

/// The tool of `server-everything` that runs only as a task.
pub const TASK_TOOL: &str = "simulate-research-query";
pub const TASK_TOPIC: &str = "tides";
/// The heading of its result, with the topic and the answer to its question.
pub const TASK_REPORT: &str = "Research Report: tides (historical)";

/// A name, and steps that depend on no other check's.
pub type Check = (&'static str, Vec<Step>);

/// How one run sees one server.
pub struct Scope<'a> {
    pub server: &'a str,
    pub prefixed: bool,
    /// Differs between runs, so that what one leaves in a shared server cannot pass another's check.
    pub tag: &'a str,
}

/// `server-everything`. It is `shadowed` when an earlier server lists the same resources.
pub fn everything(scope: &Scope, shadowed: bool) -> Vec<Check> {
    let document = "demo://resource/static/document/features.md";
    let uri = if shadowed { format!("{}+{document}", scope.server) } else { document.to_owned() };
    let long_call = "trigger-long-running-operation";
    // The server offers these two only if the gateway declares that it can put questions.
    let (elicit, sample) = ("trigger-elicitation-request", "trigger-sampling-request");
    let toggle = "toggle-subscriber-updates";
    let stop_updates = scope.call(toggle, json!({}), "Stopped");
    let counted = scope.call(long_call, json!({ "duration": 0.06, "steps": 3 }), "operation completed");
    vec![
        ("list", vec![scope.list(&["echo", long_call, elicit, sample])]),
        ("call", vec![scope.echo()]),
        ("elicitation", vec![scope.call(elicit, json!({}), ELICITED_NAME).sees(Asked("provide inputs"))]),
        ("sampling", vec![scope.sample(sample)]),
        ("progress", vec![counted.sees(Progress(3))]),
        ("update", vec![scope.watch(&uri, toggle, json!({})), stop_updates, read(&uri, "Features")]),
        // This server ignores cancellation and goes on reporting progress, which must disturb nothing.
        ("cancel", vec![scope.cancel(long_call, json!({ "duration": 3, "steps": 60 })), scope.echo()]),
    ]
}

/// A client that knows nothing of tasks calls `server-everything`'s task tool, and answers the task's question.
pub fn task(scope: &Scope) -> Check {
    let call = scope.call(TASK_TOOL, json!({ "topic": TASK_TOPIC, "ambiguous": true }), TASK_REPORT);
    // The list comes first, because an SDK refuses to call a tool that it has seen listed as needing a task.
    ("task", vec![scope.list(&[TASK_TOOL]), call.sees(Asked("multiple interpretations"))])
}

/// `modern-server.ts`, as started for `transport`.
pub fn modern(scope: &Scope, transport: &str) -> Vec<Check> {
    let uri = format!("note://{transport}/current");
    vec![
        ("list", vec![scope.list(&["echo", "greet", "sample", "count", "hold", "outcome", "write-note"])]),
        ("call", vec![scope.echo()]),
        ("elicitation", vec![scope.call("greet", json!({}), ELICITED_NAME).sees(Asked("Who is there?"))]),
        ("sampling", vec![scope.sample("sample")]),
        ("progress", vec![scope.call("count", json!({ "steps": 3 }), "counted to 3").sees(Progress(3))]),
        (
            "update",
            vec![scope.watch(&uri, "write-note", json!({ "note": scope.tag })), read(&uri, scope.tag)],
        ),
        ("cancel", scope.cancellation_reaches_the_server()),
    ]
}

/// `legacy_server.py`.
pub fn legacy(scope: &Scope) -> Vec<Check> {
    vec![
        ("list", vec![scope.list(&["hold", "outcome"])]),
        ("cancel", scope.cancellation_reaches_the_server()),
    ]
}

/// `server-filesystem`, with access to `folder`.
pub fn filesystem(scope: &Scope, folder: &Path) -> Vec<Check> {
    let path = folder.join(scope.tag);
    // Larger than a pipe's buffer, with characters that a read can split.
    let content = "naïve \"text\" 🦀\n".repeat(5000);
    let write = scope.call("write_file", json!({ "path": path, "content": content }), "Successfully wrote");
    let read_back = scope.order("call", "read_text_file", json!({ "path": path }));
    vec![
        ("list", vec![scope.list(&["write_file", "read_text_file"])]),
        ("call", vec![write, Step::new(read_back).sees(Structured(json!({ "content": content })))]),
    ]
}

/// `mcp-server-time`.
pub fn time(scope: &Scope) -> Vec<Check> {
    let noon = json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo" });
    vec![
        ("list", vec![scope.list(&["convert_time", "get_current_time"])]),
        ("call", vec![scope.call("convert_time", noon, "T21:00:00+09:00")]),
    ]
}

fn read(uri: &str, text: &str) -> Step {
    Step::new(json!({ "action": "read", "uri": uri })).sees(Contents(uri.to_owned(), text.to_owned()))
}

impl Scope<'_> {
    fn list(&self, tools: &[&str]) -> Step {
        Step::new(json!({ "action": "list" })).sees(Tools(tools.iter().map(|tool| self.tool(tool)).collect()))
    }

    fn call(&self, tool: &str, arguments: Value, text: &str) -> Step {
        Step::new(self.order("call", tool, arguments)).sees(Text(text.to_owned()))
    }

    fn echo(&self) -> Step {
        // Not ASCII, so a header that mirrors it has to be encoded.
        let message = format!("héllo \"{}\"", self.tag);
        self.call("echo", json!({ "message": message }), &format!("Echo: {message}"))
    }

    fn sample(&self, tool: &str) -> Step {
        self.call(tool, json!({ "prompt": PROMPT }), SAMPLED_TEXT).sees(Asked(PROMPT))
    }

    fn watch(&self, uri: &str, trigger: &str, arguments: Value) -> Step {
        let mut order = self.order("watch", trigger, arguments);
        order["uri"] = uri.into();
        Step::new(order).sees(Updated(uri.to_owned()))
    }

    fn cancel(&self, tool: &str, arguments: Value) -> Step {
        Step::new(self.order("cancel", tool, arguments)).sees(Cancelled)
    }

    fn cancellation_reaches_the_server(&self) -> Vec<Step> {
        let tag = json!({ "tag": self.tag });
        vec![
            self.cancel("hold", tag.clone()),
            self.call("outcome", tag, &format!("{} was cancelled", self.tag)),
        ]
    }

    fn order(&self, action: &str, tool: &str, arguments: Value) -> Value {
        json!({ "action": action, "tool": self.tool(tool), "arguments": arguments })
    }

    fn tool(&self, name: &str) -> String {
        if self.prefixed { format!("{}__{name}", self.server) } else { name.to_owned() }
    }
}
