//! A notebook on stdio: a tool that writes, a tool that asks first, and a resource to subscribe to.
//!
//! Give a host the command `cargo run -q -p eraspan --example notes`.

use std::process::ExitCode;

use eraspan::server::{self, ChangeToken, Resource, Server, State, Tool};
use eraspan::types::Elicited;
use eraspan::{Caller, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

struct Notebook {
    notes: Mutex<Vec<String>>,
    token: ChangeToken,
}

#[derive(Deserialize, JsonSchema)]
struct Note {
    /// What to remember.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirm {
    sure: bool,
}

async fn add(note: Note, notebook: State<Notebook>) -> &'static str {
    notebook.notes.lock().await.push(note.text);
    notebook.token.changed();
    "Noted."
}

async fn clear(caller: Caller, notebook: State<Notebook>) -> Result<&'static str> {
    let Elicited::Accepted(Confirm { sure: true }) = caller.elicit("Forget every note?").await? else {
        return Ok("The notes were kept.");
    };
    notebook.notes.lock().await.clear();
    notebook.token.changed();
    Ok("The notes are gone.")
}

async fn read(notebook: State<Notebook>) -> String {
    notebook.notes.lock().await.join("\n")
}

fn main() -> ExitCode {
    server::run(async |_| {
        let token = ChangeToken::new();
        Ok(Server::new("notes", "1.0.0")
            .with(Tool::new("add", "Adds a note.", add).destructive(false))
            .with(Tool::new("clear", "Forgets every note.", clear))
            .with(Resource::new("notes://all", "notes", read).mime_type("text/plain").changes(&token))
            .state(Notebook { notes: Mutex::default(), token }))
    })
}
