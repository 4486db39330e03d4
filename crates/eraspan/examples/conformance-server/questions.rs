//! Tools that ask, in straight-line code or with no memory. Each of them works in both eras.

use eraspan::server::{InputRequired, Retry, Server, Step, Tool};
use eraspan::types::{Elicited, Message, Sampling};
use eraspan::{Caller, Question, Result};
use schemars::JsonSchema;
use serde::Deserialize;

pub fn add(server: Server) -> Server {
    server
        .with(Tool::new("test_sampling", "Passes a prompt to the model.", sample))
        .with(Tool::new("test_missing_capability", "Needs the model.", capital))
        .with(Tool::new("test_streaming_elicitation", "Asks for a name.", greet))
        .with(Tool::new("test_input_required_result_elicitation", "Asks for a name.", greet))
        .with(Tool::new("test_input_required_result_sampling", "Asks the model.", capital))
        .with(Tool::new("test_input_required_result_capabilities", "Asks only the model.", capital))
        .with(Tool::new("test_input_required_result_list_roots", "Asks for the roots.", list_roots))
        .with(Tool::new("test_input_required_result_request_state", "Keeps a state.", confirm))
        .with(Tool::new("test_input_required_result_tampered_state", "Keeps a state.", confirm))
        .with(Tool::new("test_input_required_result_multiple_inputs", "Asks three things at once.", ask_all))
        .with(Tool::new("test_input_required_result_multi_round", "Asks twice.", ask_twice))
}

#[derive(Deserialize, JsonSchema)]
struct Sample {
    /// What to tell the model.
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
struct Person {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Favourite {
    color: String,
}

#[derive(Deserialize, JsonSchema)]
struct Confirmation {
    ok: bool,
}

fn name_of(answer: Elicited<Person>) -> String {
    answer.accepted().map_or("stranger".into(), |person| person.name)
}

async fn sample(sample: Sample, caller: Caller) -> Result<String> {
    let sampled = caller.sample(Sampling::new([Message::user(sample.prompt)], 100)).await?;
    Ok(format!("LLM response: {}", sampled.text()))
}

async fn capital(caller: Caller) -> Result<String> {
    Ok(caller.sample("What is the capital of France?").await?.text())
}

async fn list_roots(caller: Caller) -> Result<String> {
    Ok(caller.roots().await?.iter().map(|root| root.uri()).collect::<Vec<_>>().join("\n"))
}

async fn ask_all(caller: Caller) -> Result<String> {
    let (person, greeting, roots) = tokio::try_join!(
        caller.elicit("What is your name?"),
        caller.sample("Generate a greeting"),
        caller.roots()
    )?;
    Ok(format!("{} {}, you have {} roots.", greeting.text(), name_of(person), roots.len()))
}

async fn greet(retry: Retry) -> Result<Step<String>> {
    Ok(match retry.form("user_name")? {
        Some(person) => Step::Complete(format!("Hello, {}!", name_of(person))),
        None => InputRequired::new().ask("user_name", Question::form::<Person>("What is your name?")?).into(),
    })
}

async fn confirm(retry: Retry<String>) -> Result<Step<String>> {
    let (Some(state), Some(answer)) = (retry.state(), retry.form::<Confirmation>("confirm")?) else {
        let question = Question::form::<Confirmation>("Please confirm")?;
        return Ok(InputRequired::new().ask("confirm", question).with_state(&"state-ok").into());
    };
    Ok(Step::Complete(format!("{state}, confirmed: {}", answer.accepted().is_some_and(|answer| answer.ok))))
}

/// The state is the name, once that is known.
async fn ask_twice(retry: Retry<Option<String>>) -> Result<Step<String>> {
    let name = retry.state().cloned().flatten().or(retry.form("step1")?.map(name_of));
    let (key, question) = match (&name, retry.form::<Favourite>("step2")?) {
        (None, _) => ("step1", Question::form::<Person>("What is your name?")?),
        (Some(_), None) => ("step2", Question::form::<Favourite>("What is your favourite colour?")?),
        (Some(name), Some(answer)) => {
            let color = answer.accepted().map_or("no colour".into(), |favourite| favourite.color);
            return Ok(Step::Complete(format!("{name} likes {color}.")));
        }
    };
    Ok(InputRequired::new().ask(key, question).with_state(&name).into())
}
