//! Questions in straight-line code, and a client's handlers for them.

use std::error::Error;
use std::sync::atomic::{AtomicU8, Ordering};

use eraspan::client::ClientBuilder;
use eraspan::server::{HandlerResult, State, Tool};
use eraspan::types::{Elicited, Root, Sampled};
use eraspan::{Caller, ErrorKind, Question, Result, testing};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

#[derive(Debug, Deserialize, JsonSchema)]
enum Size {
    /// For one
    Small,
    /// For all
    Large,
}

#[derive(Deserialize, JsonSchema)]
struct Pizza {
    size: Size,
    #[serde(default)]
    count: u8,
}

async fn order(caller: Caller) -> Result<String> {
    Ok(match caller.elicit("Which?").await? {
        Elicited::Accepted(Pizza { size, count }) => format!("{count} {size:?}"),
        Elicited::Declined => "declined".into(),
        Elicited::Cancelled => "cancelled".into(),
    })
}

async fn everything(caller: Caller, runs: State<AtomicU8>) -> Result<String> {
    let run = runs.fetch_add(1, Ordering::Relaxed);
    let pizza = order(caller.clone()).await?;
    let paid = caller.elicit_url("Pay.", "https://pay.example/1").await?;
    let (roots, said) = tokio::try_join!(caller.roots(), caller.sample("Rhyme."))?;
    Ok(format!("run {run}: {pizza}, {paid:?}, {}, {}", roots[0].uri(), said.text()))
}

fn pizzeria() -> eraspan::Server {
    let together = async |caller: Caller| tokio::try_join!(caller.roots(), caller.sample("Rhyme.")).map(drop);
    serving(Tool::new("order", "Asks.", order))
        .with(Tool::new("everything", "Asks a lot.", everything))
        .with(Tool::new("together", "Asks twice at once.", together))
        .state(AtomicU8::new(0))
}

async fn call(builder: ClientBuilder, era: Era, tool: &str) -> Result<String> {
    println!("{era:?} server");
    Ok(builder.connect(testing::target(pizzeria(), era)).await?.call_tool(tool, ()).await?.text())
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_question_is_answered_while_the_handler_runs_once() {
    let builder = eraspan::Client::builder()
        .on_form(async |_| Ok(Elicited::Accepted(json!({"size": "Large"}))))
        .on_url(async |visit| {
            Ok(if visit.url().ends_with("/1") { Elicited::Accepted(()) } else { Elicited::Declined })
        })
        .on_roots(async || Ok(vec![Root::new("file:///oven")]))
        .on_sampling(async |sampling| Ok(Sampled::new("model", sampling.messages()[0].text() + " Time.")));
    for era in ERAS {
        let said = call(builder.clone(), era, "everything").await.unwrap();
        assert_eq!(said, "run 0: 0 Large, Accepted(()), file:///oven, Rhyme. Time.");
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_tells_a_refusal_from_an_answer_that_does_not_fit() {
    for era in ERAS {
        for (answer, words) in [
            (Elicited::Declined, "declined"),
            (Elicited::Cancelled, "cancelled"),
            (Elicited::Accepted(json!({"size": "Huge"})), "field `size`"),
        ] {
            let builder = eraspan::Client::builder().on_form(move |_| std::future::ready(Ok(answer.clone())));
            assert_says(call(builder, era, "order").await.unwrap(), words);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_form_goes_out_as_a_request_or_as_input_required() {
    let sizes = json!([{"const": "Small", "title": "For one"}, {"const": "Large", "title": "For all"}]);
    let count = json!({"type": "integer", "minimum": 0, "maximum": 255, "default": 0});
    let properties = json!({"size": {"type": "string", "oneOf": sizes}, "count": count});
    let schema = json!({"type": "object", "properties": properties, "required": ["size"]});

    let legacy = Client::of(pizzeria(), Legacy).await;
    legacy.call("order");
    assert_eq!(legacy.next(ELICIT).await["params"]["requestedSchema"], schema);

    let modern = Client::of(pizzeria(), Modern).await;
    let questions = async |tool| {
        let round = modern.call_with(tool, json!({})).await;
        round.result()["inputRequests"].as_object().unwrap().values().cloned().collect::<Vec<_>>()
    };
    assert_eq!(questions("order").await[0]["params"]["requestedSchema"], schema);
    assert_eq!(questions("together").await.len(), 2);
}

#[test]
fn a_nested_form_is_refused_with_its_field() {
    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Party {
        pizza: Pizza,
    }
    assert_says(Question::form::<Party>("Which?").unwrap_err(), "`pizza` is nested");
}

#[tokio::test(start_paused = true)]
async fn a_client_with_no_handler_declares_no_capability() {
    assert_says(call(ClientBuilder::default(), Legacy, "order").await.unwrap(), "elicitation capability");
    let refusal = call(ClientBuilder::default(), Modern, "order").await.unwrap_err();
    assert_eq!(refusal.rpc().unwrap().code(), -32021);
}

#[tokio::test(start_paused = true)]
async fn input_required_with_no_handler_is_an_error() {
    let server = Server::plain(Modern);
    server.answers(CALL, input_required("s"));
    let error =
        eraspan::Client::connect(server.options()).await.unwrap().call_tool("t", ()).await.unwrap_err();
    assert_eq!((error.kind(), server.count(CALL)), (ErrorKind::Unanswered, 1));
    assert_says(error, "on_form");
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_fails_or_panics_fails_the_call() {
    type Answer = HandlerResult<Elicited<()>>;
    for era in ERAS {
        let failing = ClientBuilder::default().on_form(async |_| -> Answer { Err(std::fmt::Error.into()) });
        let error = call(failing, era, "order").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unanswered);
        assert!(error.source().unwrap().is::<std::fmt::Error>());

        let panicking = ClientBuilder::default().on_form(async |_| -> Answer { panic!("a bug") });
        assert_says(call(panicking, era, "order").await.unwrap_err(), "on_form handler panicked");
    }
}
