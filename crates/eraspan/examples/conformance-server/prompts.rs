//! Prompts, and the completion of their arguments.

use eraspan::server::{Completing, Prompt, Server};
use eraspan::types::{Content, Message, ResourceContents};
use eraspan::{Caller, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::media;

pub fn add(server: Server) -> Server {
    server
        .with(Prompt::new("test_simple_prompt", "A text.", async || "This is a simple prompt for testing."))
        .with(
            Prompt::new("test_prompt_with_arguments", "Quotes its arguments.", quote).complete("arg1", words),
        )
        .with(Prompt::new("test_prompt_with_embedded_resource", "Embeds a resource.", embed))
        .with(Prompt::new("test_prompt_with_image", "Shows an image.", show))
        .with(Prompt::new("test_input_required_result_prompt", "Asks for its context.", ask))
}

#[derive(Deserialize, JsonSchema)]
struct Pair {
    /// The first text.
    arg1: String,
    /// The second text.
    arg2: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Embedded {
    /// The URI to give the resource.
    resource_uri: String,
}

#[derive(Deserialize, JsonSchema)]
struct Background {
    context: String,
}

async fn quote(Pair { arg1, arg2 }: Pair) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

async fn words(typed: Completing) -> Vec<&'static str> {
    ["paris", "park", "party"].into_iter().filter(|word| word.starts_with(&typed.value())).collect()
}

async fn embed(embedded: Embedded) -> Vec<Message> {
    let contents =
        ResourceContents::text("Embedded resource content for testing.").with_mime_type("text/plain");
    vec![
        Message::user(Content::resource(&embedded.resource_uri, contents)),
        Message::user("Please process the embedded resource above."),
    ]
}

async fn show() -> Vec<Message> {
    vec![Message::user(media::image()), Message::user("Please analyze the image above.")]
}

async fn ask(caller: Caller) -> Result<String> {
    let background = caller.elicit::<Background>("What context should the prompt use?").await?.accepted();
    Ok(background
        .map_or("Use no context.".into(), |background| format!("Use this context: {}", background.context)))
}
