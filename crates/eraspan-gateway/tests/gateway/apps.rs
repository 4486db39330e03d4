use eraspan::Era;
use serde_json::{Value, json};

use crate::resources::read;
use crate::support::{Client, ERAS, Mock, config_of};

const VIEW: &str = "ui://app/view.html";

pub fn app(name: &'static str, is_listed: bool) -> Mock {
    let definitions = vec![
        json!({"name": "show", "_meta": {"ui": {"resourceUri": VIEW}, "ui/resourceUri": VIEW}}),
        json!({"name": format!("refresh-{name}"), "_meta": {"ui": {"visibility": ["app"]}}}),
        json!({"name": format!("model-{name}"), "_meta": {"ui": {"visibility": ["model"]}}}),
    ];
    Mock {
        definitions,
        tools: vec![],
        unlisted: vec![VIEW],
        resources: Vec::from_iter(is_listed.then_some(VIEW)),
        ..Mock::named(name)
    }
}

async fn host(era: Era, servers: &[Mock]) -> Client {
    Client::declaring(era, config_of(servers), json!({"extensions": {"io.modelcontextprotocol/ui": {}}}))
        .await
}

async fn tool(client: &mut Client, name: &str) -> Value {
    let tools = client.result("tools/list", json!({})).await["tools"].take();
    tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).cloned().unwrap_or_default()
}

#[tokio::test(start_paused = true)]
async fn each_tools_view_comes_from_its_own_server_whatever_is_asked_first() {
    for era in ERAS {
        for first in ["tools/list", "resources/list", "ping"] {
            let mut client = host(era, &[app("a", false), app("b", true)]).await;
            client.request(first, json!({})).await;
            assert_eq!(read(&mut client, VIEW).await, format!("a {VIEW}"), "{first}");
            let aliased = "ui://b+app/view.html";
            assert_eq!(tool(&mut client, "a__show").await["_meta"]["ui"]["resourceUri"], VIEW);
            assert_eq!(
                tool(&mut client, "b__show").await["_meta"],
                json!({"ui": {"resourceUri": aliased}, "ui/resourceUri": aliased})
            );
            assert_eq!(client.listed("resources/list", "resources", "uri").await, [aliased]);
            assert_eq!(read(&mut client, aliased).await, format!("b {VIEW}"));
            let give = json!({"content": [], "_meta": {"ui": {"resourceUri": VIEW}}});
            let result =
                client.result("tools/call", json!({"name": "b__show", "arguments": {"give": give}})).await;
            assert_eq!(result["_meta"]["ui"]["resourceUri"], aliased);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_app_calls_its_tools_by_their_own_names_unless_two_servers_have_one() {
    for era in ERAS {
        let mut client = host(era, &[app("a", false), app("b", false), Mock::named("plain")]).await;
        client.result("tools/call", json!({"name": "a__show"})).await;
        assert_eq!(client.result("tools/call", json!({"name": "refresh-b"})).await["said"], "b refresh-b");
        for name in ["show", "model-a", "echo"] {
            assert_eq!(
                client.request("tools/call", json!({"name": name})).await["error"]["code"],
                -32602,
                "{name}"
            );
            assert_eq!(tool(&mut client, name).await, Value::Null);
        }
        assert_eq!(tool(&mut client, "refresh-a").await["_meta"], json!({"ui": {"visibility": ["app"]}}));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_under_its_own_name_is_for_apps_alone_and_has_no_view() {
    let mut client = host(Era::Legacy, &[app("a", false)]).await;
    assert_eq!(tool(&mut client, "show").await["_meta"], json!({"ui": {"visibility": ["app"]}}));

    let mut plain = Client::connect(Era::Legacy, config_of(&[app("a", false)])).await;
    assert_eq!(plain.tools().await, ["a__show", "a__refresh-a", "a__model-a"]);
    assert_eq!(plain.request("tools/call", json!({"name": "show"})).await["error"]["code"], -32602);
}

#[tokio::test(start_paused = true)]
async fn a_hidden_tool_is_hidden_under_its_own_name_too() {
    let mut config = config_of(&[app("a", false)]);
    config.ignore_tools(&["refresh-*".into()]).unwrap();
    let mut client =
        Client::declaring(Era::Legacy, config, json!({"extensions": {"io.modelcontextprotocol/ui": {}}}))
            .await;
    assert_eq!(client.request("tools/call", json!({"name": "refresh-a"})).await["error"]["code"], -32602);
}
