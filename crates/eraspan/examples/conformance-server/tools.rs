//! Tools that ask nothing.

use std::time::Duration;

use eraspan::server::{HandlerResult, Item, Prompt, Server, Tool};
use eraspan::types::{Content, ResourceContents};
use eraspan::{Caller, ListKind, LogLevel, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::media;

const STEP: Duration = Duration::from_millis(50);
const PASSING_ITEM: &str = "test_passing_item";

pub fn add(server: Server) -> Server {
    server
        .with(Tool::new(
            "test_simple_text",
            "Gives a text.",
            async || "This is a simple text response for testing.",
        ))
        .with(Tool::new("test_image_content", "Gives an image.", async || media::image()))
        .with(Tool::new("test_audio_content", "Gives a sound.", async || media::audio()))
        .with(Tool::new("test_embedded_resource", "Gives a resource.", embedded_resource))
        .with(Tool::new("test_multiple_content_types", "Gives several kinds of content.", mixed_content))
        .with(Tool::new("test_error_handling", "Fails.", fail))
        .with(Tool::new("test_tool_with_logging", "Logs as it works.", log))
        .with(Tool::new("test_logging_tool", "Logs as it works.", log))
        .with(Tool::new("test_tool_with_progress", "Reports its progress.", report_progress))
        .with(Tool::new("test_trigger_tool_change", "Adds or removes a tool.", toggle_tool))
        .with(Tool::new("test_trigger_prompt_change", "Adds or removes a prompt.", toggle_prompt))
        .with(Tool::new("test_header_argument", "Mirrors its argument in a header.", async |to: Routed| {
            to.region
        }))
        .with(
            Tool::new("json_schema_2020_12_tool", "Echoes a contact.", async |contact: Value| {
                contact.to_string()
            })
            .input_schema(contact_schema()),
        )
}

#[derive(Deserialize, JsonSchema)]
struct Routed {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: String,
}

async fn embedded_resource() -> Content {
    let contents = ResourceContents::text("This is an embedded resource content.");
    Content::resource("test://embedded-resource", contents.with_mime_type("text/plain"))
}

async fn mixed_content() -> Vec<Content> {
    let contents =
        ResourceContents::text(r#"{"test":"data","value":123}"#).with_mime_type("application/json");
    vec![
        Content::text("Multiple content types test:"),
        media::image(),
        Content::resource("test://mixed-content-resource", contents),
    ]
}

async fn fail() -> HandlerResult<()> {
    Err("This tool intentionally returns an error for testing".into())
}

async fn log(caller: Caller) -> &'static str {
    for message in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        caller.log(LogLevel::Info, message);
        sleep(STEP).await;
    }
    "Logged."
}

async fn report_progress(caller: Caller) -> &'static str {
    for done in [0, 50, 100] {
        caller.progress((done, 100));
        sleep(STEP).await;
    }
    "Done."
}

async fn toggle_tool(server: Server) -> Result<&'static str> {
    toggle(&server, ListKind::Tools, Tool::new(PASSING_ITEM, "Comes and goes.", async || "Here."))
}

async fn toggle_prompt(server: Server) -> Result<&'static str> {
    toggle(&server, ListKind::Prompts, Prompt::new(PASSING_ITEM, "Comes and goes.", async || "Here."))
}

fn toggle(server: &Server, kind: ListKind, item: impl Into<Item>) -> Result<&'static str> {
    if server.remove(kind, PASSING_ITEM) { Ok("Removed.") } else { server.add(item).map(|()| "Added.") }
}

/// Has the keywords of JSON Schema 2020-12 that must reach the client.
fn contact_schema() -> Value {
    let text = json!({"type": "string"});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": {"$anchor": "addressDef", "type": "object", "properties": {"street": text, "city": text}},
        },
        "properties": {
            "name": text,
            "address": {"$ref": "#/$defs/address"},
            "contactMethod": {"type": "string", "enum": ["phone", "email"]},
            "phone": text,
            "email": text,
        },
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": false,
    })
}
