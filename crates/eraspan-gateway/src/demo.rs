//! A small server that shows each thing that differs between the eras.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use eraspan::server::{ChangeToken, Resource, State, Tool};
use eraspan::{Caller, Result, Server};
use schemars::JsonSchema;
use serde::Deserialize;

const STEPS: u32 = 5;

#[derive(Deserialize, JsonSchema)]
struct Echo {
    /// What to return.
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Person {
    name: String,
}

struct Counter {
    count: AtomicU64,
    token: ChangeToken,
}

async fn greet(caller: Caller) -> Result<String> {
    let person = caller.elicit::<Person>("What is your name?").await?.accepted();
    Ok(format!("Hello, {}!", person.map_or("stranger".into(), |person| person.name)))
}

async fn work(caller: Caller) -> &'static str {
    for step in 1..=STEPS {
        tokio::time::sleep(Duration::from_millis(100)).await;
        caller.progress((step, STEPS));
    }
    "done"
}

async fn increment(counter: State<Counter>) -> u64 {
    let count = counter.count.fetch_add(1, Ordering::Relaxed) + 1;
    counter.token.changed();
    count
}

async fn count(counter: State<Counter>) -> String {
    counter.count.load(Ordering::Relaxed).to_string()
}

/// The server behind `eraspan demo`. Its counter is at `demo://<label>/counter`.
pub fn demo_server(label: &str) -> Server {
    let token = ChangeToken::new();
    Server::new(&format!("eraspan-demo-{label}"), env!("CARGO_PKG_VERSION"))
        .with(Tool::new("echo", "Returns the text.", async |echo: Echo| echo.text).read_only())
        .with(Tool::new("greet", "Asks for your name, then greets you.", greet).read_only())
        .with(Tool::new("work", "Takes half a second, and reports its progress.", work).read_only())
        .with(Tool::new("increment", "Adds one to the counter resource.", increment).destructive(false))
        .with(
            Resource::new(&format!("demo://{label}/counter"), "counter", count)
                .mime_type("text/plain")
                .changes(&token),
        )
        .state(Counter { count: AtomicU64::new(0), token })
}
