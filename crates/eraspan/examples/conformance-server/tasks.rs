//! Tools that run as tasks, and one beside them that does not.

use std::time::Duration;

use eraspan::server::{DeferredTask, Elicit, HandlerResult, Server, Tool};
use eraspan::{Result, RpcError, code};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::sleep;

pub fn add(server: Server) -> Server {
    server
        .with(Tool::new("greet", "Greets at once.", async |person: Person| {
            format!("Hello, {}!", person.name)
        }))
        .with(Tool::new("slow_compute", "Takes its time.", compute).task())
        .with(Tool::new("failing_job", "Fails after a second.", fail).task_required())
        .with(Tool::new("protocol_error_job", "Ends with a JSON-RPC error.", break_down).task())
        .with(Tool::new("confirm_delete", "Asks before it pretends to delete a file.", delete).task())
        .with(Tool::new("multi_input", "Asks two things at once.", ask_both).task())
        .with(Tool::new("test_tool_with_task", "Asks, and then becomes a task.", ask_first).task_required())
}

#[derive(Deserialize, JsonSchema)]
struct Person {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Work {
    /// How long to take.
    seconds: u16,
    label: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct File {
    filename: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    confirm: bool,
}

async fn compute(work: Work) -> String {
    sleep(Duration::from_secs(work.seconds.into())).await;
    format!("Computed {}.", work.label.as_deref().unwrap_or("it"))
}

async fn fail() -> HandlerResult<()> {
    sleep(Duration::from_secs(1)).await;
    Err("This job always fails.".into())
}

async fn break_down() -> Result<()> {
    Err(RpcError::new(code::INTERNAL_ERROR, "This job always breaks down.").into())
}

async fn delete(file: File, confirmation: Elicit<Confirmation>) -> Result<String> {
    let answer = confirmation.ask(&format!("Delete {}?", file.filename)).await?;
    let is_confirmed = answer.accepted().is_some_and(|answer| answer.confirm);
    Ok(format!("{} {}.", if is_confirmed { "Deleted" } else { "Kept" }, file.filename))
}

async fn ask_both(person: Elicit<Person>, confirmation: Elicit<Confirmation>) -> Result<String> {
    let (person, answer) = tokio::try_join!(person.ask("Who are you?"), confirmation.ask("Go on?"))?;
    let name = person.accepted().map_or("A stranger".into(), |person| person.name);
    Ok(format!("{name} confirmed: {}", answer.accepted().is_some_and(|answer| answer.confirm)))
}

async fn ask_first(person: Elicit<Person>, task: DeferredTask) -> Result<String> {
    let person = person.ask("What is your name?").await?.accepted();
    task.start().await;
    Ok(format!("Hello, {}!", person.map_or("stranger".into(), |person| person.name)))
}
