//! A library server's tools, on the wire.

use std::panic::AssertUnwindSafe;

use eraspan::RpcError;
use eraspan::server::{Elicit, HandlerResult, Next, State, Structured, Tool};
use eraspan::types::{Content, Icon};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Deserialize, Serialize, JsonSchema)]
struct Order {
    /// What to buy.
    item: String,
    lines: Vec<Line>,
    note: Option<String>,
    #[serde(default)]
    extra: Value,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Line {
    count: u32,
}

fn shop() -> eraspan::Server {
    serving(Tool::new("order", "Orders.", async |order: Order| Structured(order)))
}

async fn definition(server: eraspan::Server, era: Era) -> Value {
    Client::of(server, era).await.list_tools().await.result()["tools"][0].clone()
}

#[tokio::test(start_paused = true)]
async fn schemas_come_from_the_types_in_a_form_that_every_host_takes() {
    let line = json!({"type": "object", "properties": {"count": {"type": "integer", "minimum": 0}}, "required": ["count"]});
    let properties = json!({
        "item": {"type": "string", "description": "What to buy."},
        "lines": {"type": "array", "items": line},
        "note": {"type": "string"},
        "extra": {},
    });
    for era in ERAS {
        let tool = definition(shop(), era).await;
        assert_eq!(
            tool["inputSchema"],
            json!({"type": "object", "properties": properties, "required": ["item", "lines"]})
        );
        assert_eq!(tool["outputSchema"]["properties"]["note"], json!({"type": ["string", "null"]}));
        let bare = definition(serving(Tool::new("now", "Tells.", async || "noon")), era).await;
        let nothing = json!({"type": "object", "properties": {}});
        assert_eq!(bare, json!({"name": "now", "description": "Tells.", "inputSchema": nothing}));
    }
}

#[tokio::test(start_paused = true)]
async fn a_typed_result_comes_as_structured_content_and_as_text() {
    let order = json!({"item": "tea", "lines": [{"count": 2}], "note": null, "extra": [1]});
    for era in ERAS {
        let reply = Client::of(shop(), era).await.call_with("order", order.clone()).await;
        assert_eq!(reply.result()["structuredContent"], order);
        assert_eq!(serde_json::from_str::<Value>(reply.text()).unwrap(), order);
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_is_no_object_is_wrapped_for_a_legacy_client_alone() {
    let server = serving(Tool::new("typed", "Lists.", async || Structured(vec![2, 3]))).with(Tool::new(
        "untyped",
        "Lists.",
        async || json!([2, 3]),
    ));
    for (era, kind, value) in
        [(Legacy, "object", json!({"result": [2, 3]})), (Modern, "array", json!([2, 3]))]
    {
        assert_eq!(definition(server.clone(), era).await["outputSchema"]["type"], kind);
        for name in ["typed", "untyped"] {
            let reply = Client::of(server.clone(), era).await.call_with(name, json!({})).await;
            assert_eq!(reply.result()["structuredContent"], value);
            let client = eraspan::testing::connect(server.clone(), era).await.unwrap();
            assert_eq!(client.call_tool(name, ()).await.unwrap().structured::<Vec<u8>>().unwrap(), [2, 3]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_get_a_tool_error_that_names_the_field() {
    for era in ERAS {
        let client = Client::of(shop(), era).await;
        for (arguments, field) in [
            (json!({"lines": []}), "`item`"),
            (json!(null), "`item`"),
            (json!({"item": 7, "lines": []}), "`item`"),
            (json!({"item": "tea", "lines": [{"count": 1}, {"count": -1}]}), "`lines[1].count`"),
            (json!({"item": "tea", "lines": [{}]}), "`lines[0]`: missing field `count`"),
        ] {
            let reply = client.call_with("order", arguments).await;
            assert_eq!(reply.result()["isError"], true);
            assert_says(reply.text(), field);
        }
        client.call_with("order", json!(["tea", []])).await.assert_error(-32602, "must be an object");
        client.call_with("odrer", json!({})).await.assert_error(-32602, "unknown tool \"odrer\"");
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_is_for_the_model_unless_it_is_an_rpc_error() {
    let server = serving(Tool::new("soft", "Fails.", async || -> HandlerResult<u8> { Ok("x".parse()?) }))
        .with(Tool::new("hard", "Fails.", async || Err::<(), _>(RpcError::new(4711, "out of tea"))));
    for era in ERAS {
        let client = Client::of(server.clone(), era).await;
        let soft = client.call_with("soft", json!({})).await;
        assert_eq!((soft.text(), &soft.result()["isError"]), ("invalid digit found in string", &json!(true)));
        client.call_with("hard", json!({})).await.assert_error(4711, "out of tea");
    }
}

#[tokio::test(start_paused = true)]
async fn blocks_of_any_kind_can_be_returned() {
    let blocks = async || vec![Content::image([1, 2, 3], "image/png"), Content::link("a:b", "b")];
    for era in ERAS {
        let reply =
            Client::of(serving(Tool::new("t", "Shows.", blocks)), era).await.call_with("t", json!({})).await;
        let image = json!({"type": "image", "data": "AQID", "mimeType": "image/png"});
        assert_eq!(
            reply.result()["content"],
            json!([image, {"type": "resource_link", "uri": "a:b", "name": "b"}])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn annotations_and_icons_are_listed() {
    for era in ERAS {
        let tool = Tool::new("t", "Does.", async || ()).title("Title").field("_meta", json!({"a/b": 1}));
        let tool = tool.read_only().destructive(false).idempotent().open_world(false);
        let tool = tool.icon("data:,a").icon(Icon::new("data:,b").with_sizes(&["any"]));
        let tool = definition(serving(tool), era).await;
        assert_eq!(
            tool["annotations"],
            json!({"readOnlyHint": true, "destructiveHint": false, "idempotentHint": true, "openWorldHint": false})
        );
        assert_eq!(tool["icons"], json!([{"src": "data:,a"}, {"src": "data:,b", "sizes": ["any"]}]));
        assert_eq!((&tool["title"], &tool["_meta"]), (&json!("Title"), &json!({"a/b": 1})));
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_or_an_option_is_a_result_and_reads_the_same_in_both_eras() {
    #[derive(Serialize, JsonSchema)]
    struct Lookalike {
        result: u8,
    }
    let server = serving(Tool::new("list", "Lists.", async || vec![Line { count: 2 }]))
        .with(Tool::new("texts", "Lists.", async || Some(vec!["a"])))
        .with(Tool::new("some", "Finds.", async || Some(Structured(Line { count: 2 }))))
        .with(Tool::new("none", "Finds.", async || -> HandlerResult<Option<Structured<Line>>> { Ok(None) }))
        .with(Tool::new("number", "Counts.", async || json!(7)))
        .with(Tool::new("lookalike", "Counts.", async || Structured(Lookalike { result: 7 })))
        .with(Tool::new("silent", "Finds.", async || None::<String>));
    for era in ERAS {
        let builder = eraspan::Client::builder().check_results();
        let client = builder.connect(eraspan::testing::target(server.clone(), era)).await.unwrap();
        for (name, value) in [
            ("list", json!([{"count": 2}])),
            ("texts", json!(["a"])),
            ("some", json!({"count": 2})),
            ("none", json!(null)),
            ("number", json!(7)),
            ("lookalike", json!({"result": 7})),
        ] {
            let result = client.call_tool(name, ()).await.unwrap();
            assert_eq!(
                (result.structured::<Value>().unwrap(), result.text()),
                (value.clone(), value.to_string())
            );
        }
        let silent = client.call_tool("silent", ()).await.unwrap();
        assert!(silent.content().is_empty() && !silent.is_error());
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_state_is_found_before_any_request() {
    let reader = |name| Tool::new(name, "Reads.", async |number: State<u8>| *number);
    let server = serving(reader("t"));
    assert_says(server.check().unwrap_err(), "\"t\" cannot be served: the server has no state of type u8");
    assert_says(eraspan::testing::connect(server.clone(), Modern).await.unwrap_err(), "Server::state");
    let layered = server.clone().layer(async |request, caller, next: Next| next.call(request, &caller).await);
    assert!(std::panic::catch_unwind(AssertUnwindSafe(|| layered.into_http_service())).is_err());

    let client = Client::of(server.clone().state(7_u8), Modern).await;
    assert_eq!(client.call_with("t", json!({})).await.text(), "7");
    server.add(reader("later")).unwrap();
    assert_says(server.add(Tool::new("other", "Reads.", async |_: State<u16>| ())).unwrap_err(), "u16");
}

#[test]
fn a_nested_form_or_an_invalid_name_is_refused_as_it_is_added() {
    let add = |tool| shop().add(tool).unwrap_err();
    assert_says(add(Tool::new("t", "Asks.", async |_: Elicit<Order>| ())), "its field `lines` is nested");
    assert_says(add(Tool::new("t", "Asks.", async || ()).form::<Order>()), "its field `lines` is nested");
    assert_says(add(Tool::new("get weather", "Tells.", async || ())), "this one has ' '");
    assert_says(add(Tool::new(&"n".repeat(129), "Tells.", async || ())), "at most 128");
    shop().add(Tool::new("A.b-c_9", "Asks.", async |_: Elicit<Line>| ())).unwrap();
}

#[test]
fn a_tool_that_cannot_be_served_is_refused_as_it_is_added() {
    let add = |tool| shop().add(tool).unwrap_err();
    assert_says(add(Tool::new("t", "Takes a text.", async |text: String| text)), "take them as a struct");
    let header = mirroring_tool("no spaces")["inputSchema"].clone();
    assert_says(add(Tool::new("t", "Mirrors.", async |_: Value| ()).input_schema(header)), "x-mcp-header");
}

#[test]
#[should_panic = "already has \"order\""]
fn a_name_that_is_written_twice_stops_the_program() {
    _ = shop().with(Tool::new("order", "Orders again.", async || ()));
}
