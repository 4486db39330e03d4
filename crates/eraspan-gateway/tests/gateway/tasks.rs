use std::time::Duration;

use eraspan::Era;
use eraspan::upstream::UpstreamOptions;
use eraspan_gateway::Config;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::{Client, ERAS, Mock, accepted};
use crate::task_server::{EXTENSION, RELATED, TaskServer};

const MINUTE: Duration = Duration::from_secs(60);

fn config(options: UpstreamOptions) -> Config {
    Config::default().with_server("other", Mock::named("other").options()).with_server("s", options)
}

fn pairings() -> impl Iterator<Item = (Era, TaskServer)> {
    ERAS.into_iter().flat_map(|client| ERAS.map(|server| (client, TaskServer::new(server))))
}

/// A client that has the tasks of its era.
struct TaskClient(Client, Era);

impl TaskClient {
    async fn connect(era: Era, options: UpstreamOptions) -> TaskClient {
        let mut declared = json!({"elicitation": {}});
        if era == Era::Modern {
            declared["extensions"] = json!({EXTENSION: {}});
        }
        TaskClient(Client::declaring(era, config(options), declared).await, era)
    }

    async fn create(&mut self, arguments: Value) -> Value {
        let call = json!({"name": "s__must", "arguments": arguments, "task": {}, "_meta": {"progressToken": "mine"}});
        let mut created = self.0.result("tools/call", call).await;
        let task = if self.1 == Era::Modern { created } else { created["task"].take() };
        assert_eq!((&task["status"], &task["x-own"]), (&json!("working"), &json!(1)), "{task}");
        json!({"taskId": task["taskId"]})
    }

    async fn get(&mut self, id: &Value) -> Value {
        self.0.result("tasks/get", id.clone()).await
    }

    /// The task's result or error, as in a response.
    async fn outcome(&mut self, id: &Value) -> Value {
        if self.1 == Era::Legacy {
            return self.0.request("tasks/result", id.clone()).await;
        }
        loop {
            let task = self.get(id).await;
            match task["inputRequests"].as_object() {
                Some(asked) => {
                    self.0.questions.extend(asked.values().map(|question| question["params"].clone()));
                    let answers: Value = asked.keys().map(|key| (key.clone(), accepted())).collect();
                    self.0
                        .result("tasks/update", json!({"taskId": id["taskId"], "inputResponses": answers}))
                        .await;
                }
                None if task["status"] == "working" => sleep(Duration::from_secs(1)).await,
                None => return task,
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_call_waits_for_the_task_with_its_question_and_progress() {
    for (era, server) in pairings() {
        let mut client = Client::declaring(era, config(server.options()), json!({"elicitation": {}})).await;
        let call = json!({"name": "s__must", "arguments": {"ask": true, "seconds": 9}, "_meta": {"progressToken": "mine"}});
        let response = client.call(call).await;
        assert_eq!(response["result"]["content"][0]["text"], "done");
        assert_eq!(client.questions[0]["message"], "[s] which?");
        assert_eq!(client.notification("notifications/progress").await["progressToken"], "mine");
        let seen = json!([response, client.questions, client.notifications]).to_string();
        assert!(!seen.contains("own-") && !seen.contains("tasks"), "{seen}");

        client.result("tools/call", json!({"name": "s__may"})).await;
        let call = server.got("tools/call").pop().unwrap().to_string();
        assert!(!call.contains("task"), "{call}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_call_that_is_cancelled_or_times_out_cancels_its_task() {
    for (era, server) in pairings() {
        let mut client = Client::connect(era, config(server.options())).await;
        let call = json!({"name": "s__must", "arguments": {"seconds": 3_000}});
        client.send("tools/call", call.clone()).await;
        sleep(MINUTE).await;
        client.cancel().await;
        let error = client.request("tools/call", call).await["error"].take();
        assert!(error["message"].as_str().unwrap().contains("callTimeout"), "{error}");
        sleep(MINUTE).await;
        assert_eq!(server.got("tasks/cancel").len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn no_tool_is_listed_as_needing_a_task() {
    for (era, server) in pairings() {
        let mut client = Client::connect(era, config(server.options())).await;
        let tools = client.result("tools/list", json!({})).await["tools"].take();
        let expected = if era == Era::Legacy { json!({"taskSupport": "optional"}) } else { Value::Null };
        assert_eq!((&tools[0]["execution"], &tools[1]["execution"]), (&Value::Null, &expected));
        let capabilities = &client.hello["capabilities"];
        assert_eq!(capabilities["tasks"].is_object(), era == Era::Legacy);
        assert_eq!(capabilities["extensions"][EXTENSION].is_object(), era == Era::Modern);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_outlasts_the_call_timeout_and_the_idle_timeout_and_asks_its_question() {
    for (era, server) in pairings() {
        let mut options = server.options();
        options.idle_timeout = Some(MINUTE);
        let mut client = TaskClient::connect(era, options).await;
        let id = client.create(json!({"ask": true, "seconds": 1_200})).await;
        sleep(8 * MINUTE).await;
        assert_eq!(client.get(&id).await["status"], "input_required");
        tokio::time::timeout(MINUTE, client.outcome(&id)).await.unwrap_err();
        sleep(15 * MINUTE).await;
        let result = client.outcome(&id).await["result"].take();
        assert_eq!((&result["content"][0]["text"], client.0.questions.len()), (&json!("done"), 1));
        let related = if era == Era::Legacy { &id } else { &Value::Null };
        assert_eq!((&result["_meta"][RELATED], &client.0.questions[0]["_meta"][RELATED]), (related, related));
    }
}

#[tokio::test(start_paused = true)]
async fn each_era_gets_its_own_status_for_each_outcome() {
    for (era, server) in pairings() {
        let mut client = TaskClient::connect(era, server.options()).await;
        let id = client.create(json!({"end": "isError"})).await;
        assert_eq!(client.outcome(&id).await["result"]["isError"], true);
        assert_eq!(client.get(&id).await["status"], if era == Era::Legacy { "failed" } else { "completed" });
        let id = client.create(json!({"end": "error"})).await;
        assert_eq!(
            client.outcome(&id).await["error"]["code"],
            if era == Era::Legacy { -32050 } else { -32603 }
        );
        assert_eq!(client.get(&id).await["status"], "failed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_poll_is_as_fresh_as_the_servers_own_answer() {
    for (era, server) in pairings() {
        let mut client = TaskClient::connect(era, server.options()).await;
        let id = client.create(json!({})).await;
        sleep(Duration::from_millis(1_200)).await;
        assert_eq!(client.get(&id).await["status"], "completed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_reaches_the_server_once() {
    for (era, server) in pairings() {
        let mut client = TaskClient::connect(era, server.options()).await;
        let id = client.create(json!({"seconds": 600})).await;
        client.0.result("tasks/cancel", id.clone()).await;
        assert_eq!(client.get(&id).await["status"], "cancelled");
        let again = client.0.request("tasks/cancel", id).await;
        assert_eq!(again["error"]["code"].as_i64(), (era == Era::Legacy).then_some(-32602));
        sleep(MINUTE).await;
        assert_eq!(server.got("tasks/cancel").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_forged_or_expired_id_reaches_no_server() {
    for (era, server) in pairings() {
        let mut client = TaskClient::connect(era, server.options()).await;
        let id = client.create(json!({"ttl": 10_000})).await;
        sleep(MINUTE).await;
        let polls = server.got("tasks/get").len();
        for id in
            [id["taskId"].clone(), "own-1".into(), "et1.AAAA".into(), "é".repeat(5_000).into(), 1.into()]
        {
            for method in ["tasks/get", "tasks/cancel"] {
                assert_eq!(client.0.request(method, json!({"taskId": id})).await["error"]["code"], -32602);
            }
        }
        assert_eq!((server.got("tasks/get").len(), server.got("tasks/cancel").len()), (polls, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_client_hears_of_progress_and_status_and_lists_its_tasks() {
    let mut client = TaskClient::connect(Era::Legacy, TaskServer::new(Era::Legacy).options()).await;
    let id = client.create(json!({"seconds": 10})).await;
    let progress = client.0.notification("notifications/progress").await;
    assert_eq!(progress, json!({"progressToken": "mine", "progress": 7, "_meta": {RELATED: id}}));
    let status = client.0.notification("notifications/tasks/status").await;
    assert_eq!((&status["taskId"], &status["status"]), (&id["taskId"], &json!("completed")));
    assert_eq!(client.0.result("tasks/list", json!({})).await["tasks"], json!([status]));
}

#[tokio::test(start_paused = true)]
async fn a_legacy_client_gets_a_task_also_where_the_server_makes_none() {
    let server = TaskServer::new(Era::Modern);
    let mut client = TaskClient::connect(Era::Legacy, server.options()).await;
    for name in ["s__plain", "other__echo"] {
        let created = client.0.result("tools/call", json!({"name": name, "task": {"ttl": 5_000}})).await;
        assert_eq!((&created["task"]["status"], &created["task"]["ttl"]), (&json!("working"), &json!(5_000)));
        assert!(client.outcome(&json!({"taskId": created["task"]["taskId"]})).await["result"].is_object());
    }
    assert_eq!(
        client.0.request("tools/call", json!({"name": "none", "task": {}})).await["error"]["code"],
        -32602
    );
}

#[tokio::test(start_paused = true)]
async fn a_modern_client_subscribes_to_its_tasks_if_it_declares_them() {
    for server in ERAS.map(TaskServer::new) {
        let mut client = TaskClient::connect(Era::Modern, server.options()).await;
        let id = client.create(json!({"seconds": 10})).await;
        let listen = json!({"notifications": {"taskIds": [id["taskId"], "unknown"]}});
        client.0.send("subscriptions/listen", listen.clone()).await;
        let acknowledged = client.0.notification("notifications/subscriptions/acknowledged").await;
        assert_eq!(acknowledged["notifications"], json!({"taskIds": [id["taskId"]]}));
        assert_eq!(
            client.0.notification("notifications/tasks").await["result"]["content"][0]["text"],
            "done"
        );

        client.0.capabilities = json!({});
        for (method, params) in [("subscriptions/listen", listen), ("tasks/get", id)] {
            assert_eq!(client.0.request(method, params).await["error"]["code"], -32021);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn at_the_limit_a_read_task_makes_room_and_an_unread_one_does_not() {
    let mut client = TaskClient::connect(Era::Legacy, Mock::named("s").options()).await;
    let call = json!({"name": "s__echo", "task": {}});
    let mut ids = Vec::new();
    for _ in 0..1_000 {
        ids.push(json!({"taskId": client.0.result("tools/call", call.clone()).await["task"]["taskId"]}));
    }
    let refused = client.0.request("tools/call", call.clone()).await["error"].take();
    assert!(refused["message"].as_str().unwrap().contains("1000 for a principal"), "{refused}");
    client.outcome(&ids[1]).await;
    client.0.result("tools/call", call).await;
    assert_eq!(client.0.request("tasks/get", ids[1].clone()).await["error"]["code"], -32602);
    assert_eq!(client.get(&ids[0]).await["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn a_question_waits_in_its_task_for_longer_than_the_input_timeout() {
    for (era, server) in pairings() {
        let mut client = TaskClient::connect(era, server.options()).await;
        let id = client.create(json!({"ask": true})).await;
        sleep(30 * MINUTE).await;
        assert_eq!(client.outcome(&id).await["result"]["content"][0]["text"], "done");
    }
}

#[tokio::test(start_paused = true)]
async fn a_poll_that_the_server_fails_is_shown_and_repeated() {
    let server = TaskServer::new(Era::Modern);
    let mut client = TaskClient::connect(Era::Modern, server.options()).await;
    let id = client.create(json!({"failedPolls": 2})).await;
    let task = client.get(&id).await;
    assert!(
        task["status"] == "working" && task["statusMessage"].as_str().unwrap().contains("busy"),
        "{task}"
    );
    assert_eq!(client.outcome(&id).await["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn a_servers_ttl_counts_from_when_it_made_the_task() {
    for server in ERAS.map(TaskServer::new) {
        let mut client = TaskClient::connect(Era::Modern, server.options()).await;
        let id = client.create(json!({"delay": 40, "ttl": 20_000})).await;
        assert_eq!(client.outcome(&id).await["status"], "completed");
    }
}
