//! A library server's tools as tasks, on the wire and through the library's client.

use std::sync::Arc;
use std::time::Duration;

use eraspan::server::{Cancellation, DeferredTask, Elicit, InputRequired, Retry, State, Step, Tool};
use eraspan::types::Elicited;
use eraspan::{Caller, Question, Result, Revision, testing};
use parking_lot::Mutex;

use crate::support::*;

const TASKS: &str = "io.modelcontextprotocol/tasks";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Reply {
    answer: String,
}

async fn work(form: Elicit<Reply>, caller: Caller) -> Result<Vec<String>> {
    caller.progress((1, 2));
    pass(5).await;
    let reply = form.ask("Go on?").await?.accepted().unwrap();
    caller.progress((2, 2));
    Ok(vec![reply.answer])
}

async fn stateless(retry: Retry, task: DeferredTask) -> Result<Step<String>> {
    let ask = |key| Ok(InputRequired::new().ask(key, Question::form::<Reply>(key)?).into());
    if let Some(reply) = retry.form::<Reply>("during")? {
        return Ok(Step::Complete(reply.accepted().unwrap().answer));
    }
    if retry.form::<Reply>("before")?.is_none() {
        return ask("before");
    }
    task.start().await;
    ask("during")
}

type Signals = Mutex<Vec<Cancellation>>;

async fn hang(cancellation: Cancellation, signals: State<Arc<Signals>>) {
    signals.lock().push(cancellation);
    std::future::pending().await
}

fn server(signals: &Arc<Signals>) -> eraspan::Server {
    serving(Tool::new("optional", "Works.", work).task())
        .with(Tool::new("required", "Works.", work).task_required())
        .with(Tool::new("stateless", "Asks twice.", stateless).task_required())
        .with(Tool::new("hang", "Hangs.", hang).task_required().task_ttl(Duration::from_secs(60)))
        .with(Tool::new("echo", "Echoes.", async |reply: Reply| reply.answer).task())
        .with(Tool::new("panic", "Panics.", async || -> () { panic!("on purpose") }).task())
        .with(Tool::new("plain", "Is no task.", async || "plain"))
        .state(signals.clone())
}

async fn modern(server: eraspan::Server) -> Client {
    let mut client = Client::of(server, Modern).await;
    client.capabilities["extensions"] = json!({TASKS: {}});
    client
}

/// Starts a task in the client's era, and gives the parameters that name it.
async fn start(client: &Client, name: &str) -> Value {
    let created = client.request(CALL, json!({"name": name, "task": {}})).await;
    let task = created.result().get("task").unwrap_or(created.result());
    assert_eq!(task["status"], "working");
    json!({"taskId": task["taskId"]})
}

async fn get(client: &Client, task: &Value) -> Value {
    quiet().await;
    client.request("tasks/get", task.clone()).await.result().clone()
}

async fn answer(client: &Client, task: &Value, text: &str) {
    let state = get(client, task).await;
    assert_eq!(state["status"], "input_required");
    let key = state["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let update = json!({"taskId": task["taskId"], "inputResponses": {key: accept(text)}});
    client.request("tasks/update", update).await.result();
}

#[tokio::test(start_paused = true)]
async fn a_modern_task_shows_its_progress_its_question_and_its_result() {
    let client = modern(server(&Arc::default())).await;
    assert_eq!(
        client.request(DISCOVER, json!({})).await.result()["capabilities"]["extensions"],
        json!({TASKS: {}})
    );
    let task = start(&client, "optional").await;
    assert_eq!(get(&client, &task).await["statusMessage"], "1 of 2");
    client.listen(json!({"taskIds": [task["taskId"]]})).await;
    pass(5).await;
    answer(&client, &task, "yes").await;
    let ended = get(&client, &task).await;
    assert_eq!(
        (&ended["status"], &ended["result"]["structuredContent"]),
        (&json!("completed"), &json!(["yes"]))
    );
    assert_eq!(client.seen("notifications/tasks").last().unwrap().json["params"]["status"], "completed");
    assert_eq!(client.count(PROGRESS), 0);
}

#[tokio::test(start_paused = true)]
async fn a_legacy_task_sends_its_progress_and_asks_while_its_result_is_awaited() {
    let client = Client::of(server(&Arc::default()), Legacy).await;
    let call = json!({"name": "required", "task": {"ttl": 90_000}, "_meta": {"progressToken": "p"}});
    let created = client.request(CALL, call).await.result()["task"].clone();
    assert_eq!(created["ttl"], 90_000);
    let task = json!({"taskId": created["taskId"]});
    let waiting = client.send("tasks/result", task.clone());
    let question = client.next(ELICIT).await;
    assert_eq!(get(&client, &task).await["status"], "input_required");
    client.answer(&question, accept("yes"));
    assert_eq!(client.reply(&waiting).await.result()["structuredContent"], json!({"result": ["yes"]}));
    assert_eq!(client.count(PROGRESS), 2);
    assert_eq!(client.request("tasks/list", json!({})).await.result()["tasks"][0]["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn each_client_is_told_and_held_to_what_its_revision_has() {
    let server = server(&Arc::default());
    let support = async |client: &Client| {
        let tools = client.list_tools().await.result()["tools"].clone();
        [0, 1, 6].map(|place| tools[place]["execution"]["taskSupport"].clone())
    };
    let legacy = Client::of(server.clone(), Legacy).await;
    assert_eq!(support(&legacy).await, [json!("optional"), json!("required"), Value::Null]);
    legacy.call_with("required", json!({})).await.assert_error(-32601, "runs only as a task");
    legacy
        .request(CALL, json!({"name": "plain", "task": {}}))
        .await
        .assert_error(-32601, "does not run as a task");

    let undeclared = Client::of(server.clone(), Modern).await;
    assert_eq!(support(&undeclared).await, [Value::Null, Value::Null, Value::Null]);
    undeclared.call_with("required", json!({})).await.assert_error(-32021, TASKS);
    assert_eq!(undeclared.call_with("echo", json!({"answer": "now"})).await.text(), "now");

    let without = modern(serving(Tool::new("plain", "Is no task.", async || ()))).await;
    assert_eq!(
        without.request(DISCOVER, json!({})).await.result()["capabilities"]["extensions"],
        Value::Null
    );
    without.request("tasks/get", json!({"taskId": "a"})).await.assert_error(-32601, "tasks/get");
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_make_no_task_and_a_panic_fails_one() {
    let client = modern(server(&Arc::default())).await;
    assert_says(client.call_with("echo", json!({})).await.text(), "missing field `answer`");
    let failed = get(&client, &start(&client, "panic").await).await;
    assert_eq!((&failed["status"], &failed["error"]["code"]), (&json!("failed"), &json!(-32603)));
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_task_or_outlasting_its_ttl_drops_the_handler() {
    for era in ERAS {
        let signals = Arc::default();
        let client = if era == Modern {
            modern(server(&signals)).await
        } else {
            Client::of(server(&signals), era).await
        };
        let (cancelled, expiring) = (start(&client, "hang").await, start(&client, "hang").await);
        client.request("tasks/cancel", cancelled.clone()).await.result();
        assert_eq!(get(&client, &cancelled).await["status"], "cancelled");
        let seen = || signals.lock().iter().map(Cancellation::is_cancelled).collect::<Vec<_>>();
        assert_eq!(seen(), [true, false]);
        pass(61).await;
        assert_eq!(seen(), [true, true]);
        client.request("tasks/get", expiring).await.assert_error(-32602, "no task has this id");
    }
}

#[tokio::test(start_paused = true)]
async fn stateless_questions_come_before_a_deferred_task_and_inside_it() {
    let client = modern(server(&Arc::default())).await;
    let round = client.call_with("stateless", json!({})).await.result().clone();
    assert_eq!(round["resultType"], "input_required");
    let retry = json!({"name": "stateless", "requestState": round["requestState"], "inputResponses": {"before": accept("a")}});
    let task = json!({"taskId": client.request(CALL, retry).await.result()["taskId"]});
    answer(&client, &task, "b").await;
    assert_eq!(get(&client, &task).await["result"]["content"][0]["text"], "b");
}

#[test]
fn a_deferred_task_needs_a_tool_that_is_a_task() {
    let added = eraspan::Server::new("s", "1").add(Tool::new("t", "Defers.", stateless));
    assert_says(added.unwrap_err(), "Tool::task");
}

#[tokio::test(start_paused = true)]
async fn the_client_calls_a_task_like_any_tool_in_every_revision_and_in_process() {
    let signals = Arc::default();
    let builder =
        eraspan::Client::builder().on_form(async |_| Ok(Elicited::Accepted(json!({"answer": "yes"}))));
    let mut clients = vec![builder.clone().attach(Arc::new(server(&signals)))];
    for revision in [Revision::V2025_06_18, Revision::V2025_11_25, Revision::V2026_07_28] {
        clients.push(builder.clone().connect(testing::target(server(&signals), revision)).await.unwrap());
    }
    for client in clients {
        for name in ["optional", "required"] {
            let seen = Arc::new(Mutex::new(Vec::new()));
            let sink = seen.clone();
            let call =
                client.call_tool(name, ()).on_progress(move |at| sink.lock().push((at.done(), at.total())));
            assert_eq!(call.await.unwrap().structured::<Value>().unwrap(), json!(["yes"]));
            assert_eq!(
                *seen.lock(),
                [(Some(1.0), Some(2.0)), (Some(2.0), Some(2.0))],
                "{}",
                client.revision()
            );
        }
        assert_eq!(client.call_tool("stateless", ()).await.unwrap().text(), "yes");
        client.call_tool("hang", ()).timeout(Duration::from_secs(3)).await.unwrap_err();
        quiet().await;
        assert!(signals.lock().pop().unwrap().is_cancelled());
    }
}

#[tokio::test]
async fn a_task_belongs_to_its_principal() {
    let identify = async |mut request: axum::extract::Request| {
        let user = eraspan::edge::Principal::new(request.headers()["x-user"].to_str().unwrap());
        request.extensions_mut().insert(user);
        request
    };
    let app = axum::Router::new().route_service("/mcp", server(&Arc::default()).into_http_service());
    let front = Front::of(app.layer(axum::middleware::map_request(identify))).await;
    let connect = async |user| {
        let mut options = UpstreamOptions::url(&front.url("/mcp")).unwrap();
        options.add_header("x-user", user).unwrap();
        eraspan::Client::builder()
            .capability("extensions", json!({TASKS: {}}))
            .connect(options)
            .await
            .unwrap()
    };
    let (ann, bob) = (connect("ann").await, connect("bob").await);
    let created = ann.request(CALL, json!({"name": "hang"})).await.unwrap();
    let task = json!({"taskId": created.str("taskId").unwrap()});
    assert_says(bob.request("tasks/cancel", &task).await.unwrap_err(), "no task has this id");
    assert_eq!(ann.request("tasks/get", &task).await.unwrap().str("status").unwrap(), "working");
}

#[tokio::test(start_paused = true)]
async fn a_task_that_has_returned_its_questions_is_polled_and_cancelled_with_no_wait() {
    let ask = async || -> Result<Step<String>> {
        Ok(InputRequired::new().ask("during", Question::form::<Reply>("Go on?")?).into())
    };
    let client = modern(serving(Tool::new("ask", "Asks.", ask).task_required())).await;
    let task = start(&client, "ask").await;
    quiet().await;
    let before = tokio::time::Instant::now();
    assert_eq!(client.request("tasks/get", task.clone()).await.result()["status"], "input_required");
    client.request("tasks/cancel", task.clone()).await.result();
    assert_eq!(client.request("tasks/get", task).await.result()["status"], "cancelled");
    assert_eq!(before.elapsed(), Duration::ZERO);
}
