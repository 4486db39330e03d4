//! Arguments, answers and results, against the schemas that were advertised.

use std::sync::atomic::{AtomicU8, Ordering};

use eraspan::server::{Elicit, InputRequired, Prompt, Retry, State, Step, Structured, Template, Tool};
use eraspan::types::{Elicited, ToolResult};
use eraspan::{Caller, ErrorKind, Question, Result, testing};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Payment {
    #[schemars(range(min = 1, max = 100))]
    amount: i64,
    #[schemars(pattern("^[a-z]+$"), length(max = 5))]
    account: Option<String>,
    #[schemars(email)]
    receipt: Option<String>,
    #[expect(dead_code, reason = "only its schema matters")]
    method: Option<Method>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[expect(dead_code, reason = "only its schema matters")]
enum Method {
    Cash,
    Card {
        #[schemars(length(equal = 4))]
        digits: String,
    },
}

async fn pay(payment: Payment) -> String {
    format!("{} {:?} {:?}", payment.amount, payment.account, payment.receipt)
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Adult {
    #[schemars(range(min = 18))]
    age: u8,
    #[schemars(pattern("^[a-z]+$"))]
    name: Option<String>,
}

fn age_schema() -> Value {
    json!({"type": "object", "properties": {"age": {"type": "integer", "minimum": 18}}, "required": ["age"]})
}

#[tokio::test(start_paused = true)]
async fn arguments_that_break_a_rule_name_the_field_and_the_rule_and_quote_no_value() {
    for era in ERAS {
        let client = Client::of(serving(Tool::new("pay", "Pays.", pay)), era).await;
        for (arguments, field, rule) in [
            (json!({"amount": -5000}), "`amount`", "minimum"),
            (json!({"amount": 101}), "`amount`", "maximum"),
            (json!({"amount": 1.5}), "`amount`", "type"),
            (json!({"amount": 1, "account": "../../x"}), "`account`", "pattern"),
            (json!({"amount": 1, "account": "../../x"}), "`account`", "maxLength"),
            (json!({"amount": 1, "receipt": "../../x"}), "`receipt`", "format"),
            (json!({"amount": 1, "method": {"kind": "card", "digits": "1"}}), "`method.digits`", "minLength"),
            (json!({"amount": 1, "method": {"kind": "gold"}}), "\"cash\"", "oneOf"),
            (json!({"amount": 0, "padding": "x".repeat(100_000)}), "`amount`", "minimum"),
        ] {
            let reply = client.call_with("pay", arguments).await;
            assert_eq!(reply.result()["isError"], true);
            assert_says(reply.text(), field);
            assert_says(reply.text(), &format!("(rule `{rule}`)"));
            assert!(!reply.text().contains("../"), "{}", reply.text());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_whole_number_is_an_integer_and_a_null_is_an_option_left_out() {
    let client = Client::of(serving(Tool::new("pay", "Pays.", pay)), Modern).await;
    let reply = client.call_with("pay", json!({"amount": 5.0, "account": null, "method": null})).await;
    assert_eq!(reply.text(), "5 None None");
}

#[tokio::test(start_paused = true)]
async fn a_schema_that_was_written_by_hand_is_enforced_in_its_own_dialect() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"pair": {"items": [{"$ref": "#/definitions/small"}]}},
        "definitions": {"small": {"maximum": 9}},
        "additionalProperties": false,
    });
    let client =
        Client::of(serving(Tool::new("t", "Takes.", async |_: Value| "ran").input_schema(schema)), Modern)
            .await;
    assert_eq!(client.call_with("t", json!({"pair": [9, 10]})).await.text(), "ran");
    assert_says(client.call_with("t", json!({"pair": [10]})).await.text(), "field `pair[0]`");
    assert_says(client.call_with("t", json!({"other": 1})).await.text(), "'other'");
}

#[test]
fn a_schema_that_is_invalid_or_refers_elsewhere_is_refused_as_it_is_added() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    for (field, words) in [
        (json!({"minimum": "one"}), "/properties/a/minimum"),
        (json!({"pattern": "("}), "/properties/a/pattern"),
        (json!({"$ref": format!("file://{}", file.path().display())}), "no reference is fetched"),
        (json!({"$ref": format!("http://{}/a", listener.local_addr().unwrap())}), "no reference is fetched"),
    ] {
        let schema = json!({"type": "object", "properties": {"a": field}});
        let (server, tool) =
            (eraspan::Server::new("s", "1"), || Tool::new("t", "Takes.", async |_: Value| ()));
        assert_says(server.add(tool().input_schema(schema.clone())).unwrap_err(), words);
        assert_says(server.add(tool().output_schema(schema)).unwrap_err(), words);
    }
    assert!(listener.accept().is_err());
}

#[tokio::test(start_paused = true)]
async fn prompts_and_templates_check_their_arguments_too() {
    let server = serving(Prompt::new("p", "Pays.", pay)).with(Template::new("pay://{amount}", "pay", pay));
    let client = Client::of(server, Modern).await;
    let prompt = client.request("prompts/get", json!({"name": "p", "arguments": {"amount": "0"}})).await;
    prompt.assert_error(-32602, "field `amount`");
    client.request("resources/read", json!({"uri": "pay://500"})).await.assert_error(-32602, "maximum");
    client.request("resources/read", json!({"uri": "pay://50"})).await.result();
}

async fn stateless(question: Question, retry: Retry<u8>, keeps_state: bool) -> Result<Step<u8>> {
    let required = InputRequired::new().ask("age", question);
    Ok(match retry.form::<Adult>("age")? {
        Some(answer) => Step::Complete(answer.accepted().unwrap().age),
        None if keeps_state => required.with_state(&1).into(),
        None => required.into(),
    })
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_checked_however_its_form_was_asked() {
    fn by_hand() -> Question {
        Question::form_with_schema("Age?", age_schema())
    }
    let typed =
        async |form: Elicit<Adult>| -> Result<u8> { Ok(form.ask("Age?").await?.accepted().unwrap().age) };
    let raw = async |caller: Caller| caller.ask(by_hand()).await.map(|_| 30);
    let server = serving(Tool::new("typed", "Asks.", typed))
        .with(Tool::new("raw", "Asks.", raw))
        .with(Tool::new("stateless", "Asks.", |retry| {
            stateless(Question::form::<Adult>("Age?").unwrap(), retry, false)
        }))
        .with(Tool::new("stateless_raw", "Asks.", |retry| stateless(by_hand(), retry, false)))
        .with(Tool::new("stateful_raw", "Asks.", |retry| stateless(by_hand(), retry, true)));
    for era in ERAS {
        let call = async |name: &str, content: Value| {
            let answer = move |_| std::future::ready(Ok(Elicited::Accepted(content.clone())));
            let client =
                eraspan::Client::builder().on_form(answer).connect(testing::target(server.clone(), era));
            client
                .await
                .unwrap()
                .call_tool(name, ())
                .await
                .map_or_else(|error| error.to_string(), |result| result.text())
        };
        for name in ["typed", "raw", "stateless", "stateless_raw", "stateful_raw"] {
            assert_eq!(call(name, json!({"age": 30.0})).await, "30", "{name}");
            let refusal = call(name, json!({"age": 3})).await;
            assert_says(refusal, "field `age`: the value is less than the minimum of 18");
        }
        assert_says(call("typed", json!({"age": 30, "name": "../x"})).await, "pattern");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stateless_answer_is_checked_with_or_without_its_request_state() {
    let ask = |retry, runs: State<AtomicU8>| {
        runs.fetch_add(1, Ordering::Relaxed);
        stateless(Question::form_with_schema("Age?", age_schema()), retry, false)
    };
    let count = async |runs: State<AtomicU8>| runs.swap(0, Ordering::Relaxed);
    let replica = || {
        serving(Tool::new("t", "Asks.", ask))
            .with(Tool::new("runs", "Counts.", count))
            .state(AtomicU8::new(0))
    };
    let (client, other) = (Client::of(replica(), Modern).await, Client::of(replica(), Modern).await);
    let state = client.call_with("t", json!({})).await.result()["requestState"].clone();
    let retry = |age: u8, state: &Value| {
        let answer = json!({"action": "accept", "content": {"age": age, "name": null}});
        json!({"name": "t", "requestState": state, "inputResponses": {"age": answer}})
    };
    assert_eq!(client.request(CALL, retry(30, &state)).await.text(), "30");
    assert_eq!(client.call_with("runs", json!({})).await.text(), "2");
    for (client, state) in [(&client, &state), (&client, &Value::Null), (&other, &state)] {
        assert_eq!(client.request(CALL, retry(30, state)).await.text(), "30");
        client.request(CALL, retry(3, state)).await.assert_error(-32602, "inputResponses.age");
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_breaks_its_schema_is_an_error() {
    let server = serving(Tool::new("nan", "Divides.", async || Structured(f64::NAN)))
        .with(Tool::new("child", "Tells.", async || Structured(Adult { age: 3, name: None })))
        .with(Tool::new("raw", "Tells.", async || json!({"age": 3})).output_schema(age_schema()))
        .with(Tool::new("text", "Tells.", async || "30").output_schema(age_schema()))
        .with(
            Tool::new("failed", "Fails.", async || ToolResult::error("no luck")).output_schema(age_schema()),
        );
    for era in ERAS {
        let client = Client::of(server.clone(), era).await;
        for (name, words) in [
            ("nan", "does not fit its outputSchema"),
            ("child", "field `age`"),
            ("raw", "rule `minimum`"),
            ("text", "no structuredContent"),
            ("failed", "no luck"),
        ] {
            let reply = client.call_with(name, json!({})).await;
            assert_eq!(
                (&reply.result()["isError"], &reply.result()["structuredContent"]),
                (&json!(true), &Value::Null)
            );
            assert_says(reply.text(), words);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_checks_results_if_it_is_told_to() {
    let tool = Tool::new("t", "Tells.", async || json!({"age": 30})).output_schema(age_schema());
    let lying =
        serving(tool).layer(async |request: eraspan::Request, caller, next: eraspan::server::Next| {
            match request.method() {
                CALL => Ok(ToolResult::from_value(json!({"age": 3})).into()),
                _ => next.call(request, &caller).await,
            }
        });
    for era in ERAS {
        testing::connect(lying.clone(), era).await.unwrap().call_tool("t", ()).await.unwrap();
        let client = eraspan::Client::builder().check_results().connect(testing::target(lying.clone(), era));
        let error = client.await.unwrap().call_tool("t", ()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Protocol);
        assert_says(error, "field `age`");
    }
}
