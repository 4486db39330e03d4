//! Resources, and a template.

use eraspan::server::{ChangeToken, Resource, Server, Structured, Template};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::media;

pub fn add(server: Server) -> Server {
    let text = async || "This is the content of the static text resource.";
    server
        .with(
            Resource::new("test://static-text", "text", text).description("A text.").mime_type("text/plain"),
        )
        .with(
            Resource::new("test://static-binary", "binary", async || media::PNG)
                .description("An image.")
                .mime_type("image/png"),
        )
        .with(
            Resource::new("test://watched-resource", "watched", async || "Unchanged.")
                .description("A text that can be subscribed to.")
                .changes(&ChangeToken::new()),
        )
        .with(Template::new("test://template/{id}/data", "data", data).description("The data of an id."))
}

#[derive(Deserialize, JsonSchema)]
struct Key {
    id: String,
}

async fn data(Key { id }: Key) -> Structured<Value> {
    Structured(json!({"id": id, "templateTest": true, "data": format!("Data for ID: {id}")}))
}
