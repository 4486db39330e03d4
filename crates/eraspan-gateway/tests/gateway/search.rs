use std::time::Duration;

use eraspan::Era;
use eraspan_gateway::{Config, SEARCH_TOOLS};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::apps::app;
use crate::support::{Client, ERAS, Mock, config_of};
use crate::task_server::{EXTENSION, TaskServer};

fn with_search(mut config: Config) -> Config {
    config.enable_search();
    config
}

fn files() -> Mock {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let definitions = vec![
        json!({"name": "read.file", "description": "Reads a file. Any.", "inputSchema": schema, "annotations": {"readOnlyHint": true}}),
        json!({"name": "delete_file", "inputSchema": schema, "outputSchema": {"type": ["object", "array", "null"]}, "x-own": 1}),
    ];
    Mock { definitions, ..Mock::named("files") }
}

async fn connect(era: Era, mocks: &[Mock]) -> Client {
    Client::connect(era, with_search(config_of(mocks))).await
}

async fn own(client: &mut Client, tool: &str, arguments: Value) -> Value {
    client.result("tools/call", json!({"name": format!("eraspan__{tool}"), "arguments": arguments})).await
}

async fn matches(client: &mut Client, query: &str) -> Value {
    own(client, "search", json!({"query": query})).await["_meta"]["eraspan/matches"].take()
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

async fn mistake(client: &mut Client, tool: &str, arguments: Value) -> String {
    let result = own(client, tool, arguments).await;
    assert_eq!(result["isError"], true, "{result}");
    text(&result).to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_found_described_and_called_with_only_four_listed() {
    for era in ERAS {
        let mut client = connect(era, &[files(), Mock::named("other")]).await;
        assert_eq!(client.tools().await, SEARCH_TOOLS);
        let listed = client.result("tools/list", json!({})).await;
        assert!(listed["tools"][0]["description"].as_str().unwrap().ends_with("Servers: files, other."));

        let found = own(&mut client, "search", json!({"query": "view a file", "limit": "2"})).await;
        assert_eq!(found["_meta"]["eraspan/matches"], json!(["files__read_file", "files__delete_file"]));
        assert!(
            text(&found).starts_with("files__read_file(path: string) [read-only] - Reads a file.\n"),
            "{found}"
        );
        let found = own(&mut client, "search", json!({"query": "echo", "server": "Other"})).await;
        assert_eq!(found["_meta"]["eraspan/matches"], json!(["other__echo"]));

        let described =
            own(&mut client, "describe", json!({"names": ["files__delete_file", "files__ehco"]})).await;
        let all = Client::connect(era, config_of(&[files()])).await.result("tools/list", json!({})).await;
        assert_eq!(
            serde_json::from_str::<Value>(text(&described)).unwrap(),
            json!({"tools": [all["tools"][2]]})
        );
        assert!(described["content"][1]["text"].as_str().unwrap().contains("Did you mean files__echo?"));

        for tool in ["call", "call_read_only"] {
            assert_eq!(
                own(&mut client, tool, json!({"name": "files__read_file"})).await["said"],
                "files read.file"
            );
        }
        assert_eq!(client.result("tools/call", json!({"name": "other__echo"})).await["said"], "other echo");
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_is_that_of_the_listed_tool_even_where_an_era_wraps_it() {
    for era in ERAS {
        let mut client = connect(era, &[files()]).await;
        for structured in [json!({"a": 1}), json!([1]), Value::Null] {
            let call = json!({"name": "files__delete_file", "arguments": {"give": {"content": [], "structuredContent": structured}}});
            assert_eq!(own(&mut client, "call", call.clone()).await, client.result("tools/call", call).await);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn bad_input_gets_a_tool_error_that_says_how_to_go_on_and_runs_nothing() {
    let server = files();
    let mut client = connect(Era::Modern, std::slice::from_ref(&server)).await;
    for (tool, arguments, expected) in [
        ("search", json!({"query": " "}), "\"query\" is empty. Say in a few words"),
        ("search", json!({"query": "x".repeat(2_001)}), "longer than 2000 characters"),
        ("search", json!({"query": "x".repeat(50_000)}), "longer than 2000 characters"),
        ("search", json!({"query": ["x"]}), "must be a string"),
        ("search", json!({"query": "x", "limit": 0}), "from 1 to 50"),
        ("search", json!({"query": "x", "server": "fils"}), "Did you mean files?"),
        ("describe", json!({"names": []}), "array of 1 to 50"),
        ("describe", json!({"names": [1]}), "array of 1 to 50"),
        ("describe", json!({"names": "read_file"}), "Did you mean files__read_file?"),
        ("call", json!({}), "\"name\" is missing"),
        ("call", json!({"name": "mcp__gateway__files__delete_file"}), "Did you mean files__delete_file"),
        (
            "call",
            json!({"name": "files__echo", "arguments": "{}"}),
            "must be a JSON object, and not a string",
        ),
        ("call", json!({"name": "files__echo", "arguments": [1]}), "must be a JSON object"),
        ("call", json!({"name": "files__delete_file", "path": "x"}), "in the object \"arguments\""),
        ("call_read_only", json!({"name": "files__delete_file"}), "Call it with eraspan__call."),
        (
            "call_read_only",
            json!({"name": "eraspan__call", "arguments": {"name": "files__echo"}}),
            "and not eraspan__call",
        ),
    ] {
        let said = mistake(&mut client, tool, arguments).await;
        assert!(said.contains(expected), "{tool}: {said}");
    }
    assert_eq!(server.count("tools/call"), 0);
    let nothing = own(&mut client, "search", json!({"query": "ehco"})).await;
    assert!(
        nothing["isError"].is_null() && text(&nothing).contains("Did you mean files__echo?"),
        "{nothing}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_tool_for_apps_alone_is_never_found_described_suggested_or_called() {
    for capabilities in [json!({}), json!({"extensions": {"io.modelcontextprotocol/ui": {}}})] {
        let config = with_search(config_of(&[app("a", false)]));
        let mut client = Client::declaring(Era::Legacy, config, capabilities).await;
        assert_eq!(matches(&mut client, "refresh show").await, json!(["a__show"]));
        for name in ["a__refresh-a", "refresh-a", "a__refresh-b"] {
            for (tool, arguments) in [("call", json!({"name": name})), ("describe", json!({"names": [name]}))]
            {
                let said = mistake(&mut client, tool, arguments).await.replacen(name, "it", 1);
                assert!(said.starts_with("There is no tool") && !said.contains("refresh"), "{said}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_keeps_its_questions_progress_and_cancellation() {
    for (era, server) in
        ERAS.into_iter().flat_map(|client| ERAS.map(|server| (client, TaskServer::new(server))))
    {
        let config = with_search(Config::default().with_server("s", server.options()));
        let mut client = Client::declaring(era, config, json!({"elicitation": {}})).await;
        let call = |arguments| json!({"name": "eraspan__call", "arguments": {"name": "s__must", "arguments": arguments}, "_meta": {"progressToken": "mine"}});
        assert_eq!(text(&client.call(call(json!({"ask": true, "seconds": 9}))).await["result"]), "done");
        assert_eq!(client.questions.len(), 1);
        assert_eq!(client.notification("notifications/progress").await["progressToken"], "mine");

        client.send("tools/call", call(json!({"seconds": 3_000}))).await;
        sleep(Duration::from_secs(1)).await;
        client.cancel().await;
        sleep(Duration::from_secs(1)).await;
        assert_eq!(server.got("tasks/cancel").len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_becomes_a_task_in_both_eras_and_so_does_a_legacy_mistake() {
    let call = |name| json!({"name": "eraspan__call", "arguments": {"name": name, "arguments": {"seconds": 9}}, "task": {}});
    let config = || with_search(Config::default().with_server("s", TaskServer::new(Era::Modern).options()));
    let mut legacy = Client::connect(Era::Legacy, config()).await;
    assert_eq!(
        legacy.result("tools/list", json!({})).await["tools"][2]["execution"]["taskSupport"],
        "optional"
    );
    for (name, expected) in [("s__must", "done"), ("s__mist", "There is no tool")] {
        let id = legacy.result("tools/call", call(name)).await["task"]["taskId"].take();
        assert!(text(&legacy.result("tasks/result", json!({"taskId": id})).await).starts_with(expected));
    }

    let mut modern = Client::declaring(Era::Modern, config(), json!({"extensions": {EXTENSION: {}}})).await;
    let id = modern.result("tools/call", call("s__must")).await["taskId"].take();
    sleep(Duration::from_secs(60)).await;
    assert_eq!(text(&modern.result("tasks/get", json!({"taskId": id})).await["result"]), "done");
}

#[tokio::test(start_paused = true)]
async fn a_late_server_holds_up_no_list_is_named_in_a_search_and_is_found_when_it_comes() {
    let slow = Mock { starts_after: Duration::from_secs(40), ..Mock::named("slow") };
    let mut client = connect(Era::Legacy, &[slow, Mock::named("quick")]).await;
    let began = Instant::now();
    assert_eq!(client.tools().await, SEARCH_TOOLS);
    assert!(began.elapsed().is_zero());
    let found = own(&mut client, "search", json!({"query": "echo"})).await;
    assert_eq!(found["_meta"]["eraspan/matches"], json!(["quick__echo"]));
    assert!(text(&found).contains("at the moment: server \"slow\""), "{found}");
    sleep(Duration::from_secs(60)).await;
    assert_eq!(matches(&mut client, "echo").await, json!(["slow__echo", "quick__echo"]));
}

#[tokio::test(start_paused = true)]
async fn a_search_follows_a_reload_at_once() {
    let mut client = connect(Era::Modern, &[Mock::named("a")]).await;
    assert_eq!(matches(&mut client, "echo").await, json!(["a__echo"]));
    client.gateway.reload(with_search(config_of(&[Mock::named("b")]))).await;
    assert_eq!(matches(&mut client, "echo").await, json!(["b__echo"]));
    assert_eq!(client.tools().await, SEARCH_TOOLS);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_announces_nothing_is_asked_again_but_not_for_each_search_of_a_burst() {
    let server = files();
    let mut client = connect(Era::Modern, std::slice::from_ref(&server)).await;
    matches(&mut client, "file").await;
    let lists = server.count("tools/list");
    matches(&mut client, "file").await;
    assert_eq!(server.count("tools/list"), lists);
    sleep(Duration::from_secs(1)).await;
    matches(&mut client, "file").await;
    assert_eq!(server.count("tools/list"), lists + 1);
}

#[tokio::test(start_paused = true)]
async fn a_sleeping_server_is_searched_without_being_started() {
    let server = files();
    let mut options = server.options();
    options.idle_timeout = Some(Duration::from_secs(60));
    let mut client =
        Client::connect(Era::Legacy, with_search(Config::default().with_server("files", options))).await;
    sleep(Duration::from_secs(600)).await;
    assert_eq!(matches(&mut client, "remove").await, json!(["files__delete_file"]));
    assert_eq!(server.starts(), 1);
    own(&mut client, "call_read_only", json!({"name": "files__read_file"})).await;
    assert_eq!(server.starts(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_lone_server_keeps_its_names_even_one_of_ours() {
    let server = Mock { tools: vec!["echo", "eraspan__search"], ..Mock::named("a") };
    let mut client = Client::connect(Era::Modern, with_search(Config::single("a", server.options()))).await;
    assert_eq!(matches(&mut client, "echo").await, json!(["echo"]));
    assert_eq!(
        own(&mut client, "call", json!({"name": "eraspan__search"})).await["said"],
        "a eraspan__search"
    );
    let describe = json!({"name": "eraspan__describe", "arguments": {"names": ["echo"]}});
    assert!(text(&own(&mut client, "call_read_only", describe).await).contains("x-owner"));
    assert!(
        text(&own(&mut client, "describe", json!({"names": ["eraspan__call"]})).await)
            .contains("Calls any tool")
    );
}

#[tokio::test(start_paused = true)]
async fn a_query_that_names_a_server_lists_its_tools() {
    let mock = |name, tools: &[&'static str]| Mock { tools: tools.into(), ..Mock::named(name) };
    let mut client =
        connect(Era::Modern, &[mock("it", &["open", "close", "it_is"]), mock("home", &["open", "it"])]).await;
    for arguments in [json!({"query": "it", "limit": 2}), json!({"query": "*", "server": "it", "limit": 2})] {
        let result = own(&mut client, "search", arguments).await;
        assert_eq!(result["_meta"]["eraspan/matches"], json!(["it__open", "it__close"]));
        assert!(text(&result).contains("This server has 3 tools."), "{result}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_argument_beside_the_arguments_stops_the_call() {
    let mut client = connect(Era::Modern, &[files()]).await;
    let call = json!({"name": "files__delete_file", "arguments": {}, "dry_run": true});
    assert!(mistake(&mut client, "call", call).await.starts_with("Put all of the tool's own arguments"));
}
