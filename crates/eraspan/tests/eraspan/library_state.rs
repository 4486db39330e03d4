//! `InputRequired`, and the sealed state that it leaves with the client.

use base64::Engine;
use eraspan::server::{InputRequired, Retry, Step, Tool};
use eraspan::types::Elicited;
use eraspan::{Question, Result, testing};

use crate::support::*;

const KEY: &str = "thirty-two characters of a secret";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Confirm {
    answer: String,
}

async fn buy(_: Value, retry: Retry<String>) -> Result<Step<String>> {
    let (Some(offer), Some(Elicited::Accepted(Confirm { answer }))) = (retry.state(), retry.form("sure")?)
    else {
        return Ok(InputRequired::new()
            .ask("sure", Question::form::<Confirm>("Sure?")?)
            .with_state(&"12 coins")
            .into());
    };
    Ok(Step::Complete(format!("{answer} to {offer}")))
}

pub fn shop() -> eraspan::Server {
    serving(Tool::new("buy", "Buys.", buy)).with(Tool::new("sell", "Sells.", buy))
}

pub fn purchase() -> Value {
    json!({"name": "buy", "arguments": {"item": "tea", "count": 1}})
}

pub fn retry_of(round: &Message) -> Value {
    let mut retry = purchase();
    retry["requestState"] = round.result()["requestState"].clone();
    retry["inputResponses"] = json!({"sure": accept("yes")});
    retry
}

async fn ask(server: eraspan::Server, params: Value) -> Message {
    Client::of(server, Modern).await.request(CALL, params).await
}

#[tokio::test(start_paused = true)]
async fn the_handler_runs_again_with_its_state_and_the_answer() {
    let builder =
        eraspan::Client::builder().on_form(async |_| Ok(Elicited::Accepted(json!({"answer": "yes"}))));
    for era in ERAS {
        let client = builder.clone().connect(testing::target(shop(), era)).await.unwrap();
        assert_eq!(client.call_tool("buy", ()).await.unwrap().text(), "yes to 12 coins");
    }
}

#[tokio::test(start_paused = true)]
async fn the_client_cannot_read_the_state() {
    let round = ask(shop(), purchase()).await;
    let (_version, sealed) = round.result()["requestState"].as_str().unwrap().split_once('.').unwrap();
    let bytes = base64::engine::general_purpose::URL_SAFE_NO_PAD.decode(sealed).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("coins"));
}

#[tokio::test(start_paused = true)]
async fn a_state_opens_only_unchanged_and_for_its_own_request() {
    let server = shop();
    let retry = retry_of(&ask(server.clone(), purchase()).await);
    let with = async |key: &str, value: Value| {
        let mut changed = retry.clone();
        changed[key] = value;
        ask(server.clone(), changed).await
    };
    let state = retry["requestState"].as_str().unwrap();
    let flipped =
        format!("{}{}{}", &state[..30], if &state[30..31] == "A" { "B" } else { "A" }, &state[31..]);
    for (key, value) in [
        ("requestState", json!(flipped)),
        ("requestState", json!(state[..state.len() - 4])),
        ("requestState", json!("\"1 coin\"")),
        ("arguments", json!({"item": "tea", "count": 1000})),
        ("name", json!("sell")),
    ] {
        with(key, value).await.assert_error(-32602, "requestState");
    }
    assert_eq!(with("arguments", json!({"count": 1, "item": "tea"})).await.text(), "yes to 12 coins");
    with("inputResponses", json!({"sure": {"action": "maybe"}}))
        .await
        .assert_error(-32602, "inputResponses.sure");
    assert_eq!(with("inputResponses", json!({})).await.result()["resultType"], "input_required");
}

#[tokio::test(start_paused = true)]
async fn another_server_takes_the_retry_only_with_the_same_key() {
    let keyed = |key: &str| shop().state_key(key).unwrap();
    let retry = retry_of(&ask(keyed(KEY), purchase()).await);
    assert_eq!(ask(keyed(KEY), retry.clone()).await.text(), "yes to 12 coins");
    ask(keyed(&KEY.to_uppercase()), retry).await.assert_error(-32602, "not issued here");
    ask(shop(), retry_of(&ask(shop(), purchase()).await)).await.assert_error(-32602, "not issued here");
    assert_says(shop().state_key("short").unwrap_err(), "32 characters");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_cannot_answer_is_not_asked() {
    let mut client = Client::of(shop(), Modern).await;
    client.capabilities = json!({});
    client.request(CALL, purchase()).await.assert_error(-32021, "elicitation");
}
