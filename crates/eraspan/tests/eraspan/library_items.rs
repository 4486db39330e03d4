//! A library server's prompts, resources, templates and lists, on the wire.

use std::time::Duration;

use eraspan::ListKind;
use eraspan::server::{Cache, Completing, Prompt, Resource, Structured, Template, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Tone {
    Kind,
    Harsh,
}

#[derive(Deserialize, JsonSchema)]
struct Review {
    /// The code.
    code: String,
    points: Option<u8>,
    tone: Option<Tone>,
}

#[derive(Deserialize, JsonSchema)]
struct Row {
    table: String,
    id: u32,
}

fn project() -> eraspan::Server {
    let review = async |Review { code, points, tone }| format!("{code} {points:?} {tone:?}");
    let row = async |Row { table, id }| (id < 10).then_some(Structured((table, id)));
    let ids = async |typed: Completing| -> Vec<String> {
        (0..150).map(|id| format!("{}/{}{id}", typed.other("table").unwrap(), typed.value())).collect()
    };
    let status = Resource::new("p://status", "status", async || "green").mime_type("text/plain");
    serving(Prompt::new("review", "Reviews.", review))
        .with(status.annotation("priority", 1).cache(Cache::private(Duration::from_secs(5))))
        .with(Resource::new("p://logo", "logo", async || vec![1_u8, 2, 3]))
        .with(Template::new("p://{table}/{id}", "row", row).complete("id", ids))
}

async fn read(client: &Client, uri: &str) -> Message {
    client.request("resources/read", json!({"uri": uri})).await
}

fn named(name: &str) -> Tool {
    Tool::new(name, "Does nothing.", async || ())
}

fn names(page: &Message) -> Vec<&str> {
    page.result()["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_prompts_arguments_are_listed_and_read_from_text() {
    for era in ERAS {
        let client = Client::of(project(), era).await;
        assert_eq!(
            client.request("prompts/list", json!({})).await.result()["prompts"][0]["arguments"],
            json!([
                {"name": "code", "required": true, "description": "The code."},
                {"name": "points", "required": false},
                {"name": "tone", "required": false},
            ])
        );
        let get = async |arguments| {
            client.request("prompts/get", json!({"name": "review", "arguments": arguments})).await
        };
        for (arguments, text) in [
            (json!({"code": "42", "points": "3", "tone": "kind"}), "42 Some(3) Some(Kind)"),
            (json!({"code": "", "points": "", "tone": ""}), " None None"),
        ] {
            let message = json!({"role": "user", "content": {"type": "text", "text": text}});
            assert_eq!(get(arguments).await.result()["messages"], json!([message]));
        }
        get(json!({})).await.assert_error(-32602, "`code`");
        get(json!({"code": "x", "points": "many"})).await.assert_error(-32602, "`points`");
    }
}

#[tokio::test(start_paused = true)]
async fn resources_and_templates_are_listed_and_read() {
    for (era, not_found) in [(Legacy, -32002), (Modern, -32602)] {
        let client = Client::of(project(), era).await;
        assert_eq!(
            client.request("resources/list", json!({})).await.result()["resources"][0],
            json!({"uri": "p://status", "name": "status", "mimeType": "text/plain", "annotations": {"priority": 1}})
        );
        assert_eq!(
            client.request("resources/templates/list", json!({})).await.result()["resourceTemplates"],
            json!([{"uriTemplate": "p://{table}/{id}", "name": "row"}])
        );
        for contents in [
            json!({"uri": "p://status", "mimeType": "text/plain", "text": "green"}),
            json!({"uri": "p://logo", "blob": "AQID"}),
            json!({"uri": "p://a%20b/7", "mimeType": "application/json", "text": "[\"a b\",7]"}),
        ] {
            assert_eq!(
                read(&client, contents["uri"].as_str().unwrap()).await.result()["contents"],
                json!([contents])
            );
        }
        for uri in ["p://users/10", "q://nothing"] {
            let reply = read(&client, uri).await;
            reply.assert_error(not_found, "not found");
            assert_eq!(reply["error"]["data"]["uri"], uri);
        }
        read(&client, "p://users/seven").await.assert_error(-32602, "`id`");
    }
}

#[test]
fn an_item_whose_handler_does_not_fit_is_refused_as_it_is_added() {
    let row = async |row: Row| row.table;
    assert_says(project().add(Template::new("p://{table}", "row", row)).unwrap_err(), "`id`");
    assert_says(project().add(Resource::new("status", "status", async || "")).unwrap_err(), "no URI");
    let prompt = Prompt::new("p", "Asks.", row).complete("column", async || vec!["a"]);
    assert_says(project().add(prompt).unwrap_err(), "`column`");
}

#[tokio::test(start_paused = true)]
async fn an_enum_completes_by_itself_and_a_handler_sees_the_other_arguments() {
    for era in ERAS {
        let client = eraspan::testing::connect(project(), era).await.unwrap();
        assert_eq!(client.complete_prompt("review", "tone", "H", ()).await.unwrap().values(), ["harsh"]);
        assert!(client.complete_prompt("review", "code", "", ()).await.unwrap().values().is_empty());
        let ids =
            client.complete_template("p://{table}/{id}", "id", "4", json!({"table": "t"})).await.unwrap();
        assert_eq!((&*ids.values()[0], ids.values().len(), ids.has_more()), ("t/40", 100, true));
        assert_says(client.complete_prompt("other", "tone", "", ()).await.unwrap_err(), "unknown prompt");
    }
}

#[tokio::test(start_paused = true)]
async fn pages_skip_and_repeat_nothing_while_the_list_changes() {
    for era in ERAS {
        let server = serving(named("a")).with(named("b")).with(named("c")).with(named("d")).page_size(2);
        let client = Client::of(server.clone(), era).await;
        let first = client.list_tools().await;
        assert_eq!(names(&first), ["a", "b"]);
        assert!(server.remove(ListKind::Tools, "a"));
        server.add(named("b")).unwrap();
        let second = client.request("tools/list", json!({"cursor": first.result()["nextCursor"]})).await;
        assert_eq!((names(&second), second.result().get("nextCursor")), (vec!["c", "d"], None));
        client.request("tools/list", json!({"cursor": "forged"})).await.assert_error(-32602, "cursor");
    }
}

#[tokio::test(start_paused = true)]
async fn cache_hints_reach_a_modern_client_alone() {
    let hints = |reply: Message| json!([reply.result()["ttlMs"], reply.result()["cacheScope"]]);
    let server = project().cache_lists(Cache::public(Duration::from_secs(60)));
    let modern = Client::of(server.clone(), Modern).await;
    for method in [DISCOVER, "tools/list", "prompts/list", "resources/list", "resources/templates/list"] {
        assert_eq!(hints(modern.request(method, json!({})).await), json!([60_000, "public"]), "{method}");
    }
    assert_eq!(hints(read(&modern, "p://status").await), json!([5_000, "private"]));
    assert_eq!(hints(read(&modern, "p://logo").await), json!([0, "private"]));
    let legacy = Client::of(server, Legacy).await;
    for reply in [legacy.list_tools().await, read(&legacy, "p://status").await] {
        assert_eq!(hints(reply), json!([null, null]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_describes_itself_and_advertises_only_what_it_has() {
    for era in ERAS {
        let server = serving(named("a")).title("Title").icon("data:,a").instructions("Be kind.");
        let client = eraspan::testing::connect(server, era).await.unwrap();
        let description = client.describe().await.unwrap();
        assert_eq!(
            description.info().decode::<Value>().unwrap(),
            json!({"name": "library", "version": "1", "title": "Title", "icons": [{"src": "data:,a"}]})
        );
        assert_eq!(description.instructions().unwrap(), "Be kind.");
        assert!(description.capability("tools").is_some() && description.capability("prompts").is_none());
        assert_eq!(client.prompts().await.unwrap_err().rpc().unwrap().code(), -32601);
    }
}

#[tokio::test(start_paused = true)]
async fn clients_hear_of_items_that_come_and_go() {
    let unlock = async |server: eraspan::Server| server.add(named("secret"));
    for era in ERAS {
        let server = serving(Tool::new("unlock", "Adds a tool.", unlock)).offer(ListKind::Prompts);
        let client = Client::of(server.clone(), era).await;
        if era == Modern {
            client.listen(json!({"toolsListChanged": true, "promptsListChanged": true})).await;
        }
        client.call("unlock");
        client.next(TOOLS_CHANGED).await;
        assert_eq!(names(&client.list_tools().await), ["unlock", "secret"]);

        assert!(server.remove(ListKind::Tools, "secret") && !server.remove(ListKind::Tools, "secret"));
        client.call_with("secret", json!({})).await.assert_error(-32602, "unknown tool");
        server.add(Prompt::new("first", "Greets.", async || "hello")).unwrap();
        client.next("notifications/prompts/list_changed").await;
        assert_eq!(client.count(TOOLS_CHANGED), 2);
    }
}
