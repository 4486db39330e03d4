//! Middleware around a library server, and what it and tower layers pass to handlers.

use eraspan::http::HeaderMap;
use eraspan::http::request::Parts;
use eraspan::server::{ChangeToken, Extension, Middleware, Next, Resource, Tool};
use eraspan::types::ToolResult;
use eraspan::{Caller, Change, ListKind, Outcome, Request, Result, testing};

use crate::support::*;

#[derive(Clone)]
struct Scopes(String);

fn server() -> eraspan::Server {
    let head = async |head: Parts, headers: HeaderMap| {
        format!("{} {} {:?}", head.method, head.uri, headers["x-scopes"])
    };
    let optional = async |scopes: Option<Extension<Scopes>>, head: Option<Parts>| {
        format!("{} {}", scopes.is_some(), head.is_some())
    };
    serving(Tool::new("scopes", "Tells.", async |Extension(Scopes(scopes)): Extension<Scopes>| scopes))
        .with(Tool::new("head", "Tells.", head))
        .with(Tool::new("optional", "Tells.", optional))
}

#[tokio::test]
async fn a_tower_layers_extensions_and_the_requests_head_reach_a_handler() {
    let attach = async |mut request: axum::extract::Request| {
        let scopes = Scopes(request.headers()["x-scopes"].to_str().unwrap().into());
        request.extensions_mut().insert(scopes);
        request
    };
    let app = axum::Router::new().route_service("/tenants/{name}", server().into_http_service());
    let front = Front::of(app.layer(axum::middleware::map_request(attach))).await;
    for era in ERAS {
        let mut options = UpstreamOptions::url(&front.url("/tenants/a?b=c")).unwrap();
        options.protocol = era.into();
        options.add_header("x-scopes", "read").unwrap();
        let client = eraspan::Client::connect(options).await.unwrap();
        for (name, text) in
            [("scopes", "read"), ("head", "POST /tenants/a?b=c \"read\""), ("optional", "true true")]
        {
            assert_eq!(client.call_tool(name, ()).await.unwrap().text(), text);
        }
    }
}

#[tokio::test]
async fn each_request_of_a_session_brings_its_own_head() {
    let front = Front::of(axum::Router::new().route_service("/mcp", server().into_http_service())).await;
    let welcome = front.initialize(LEGACY).header("x-scopes", "all").send().await;
    let call = front.post(request(1, CALL, json!({"name": "head"}))).header("x-scopes", "none");
    let reply = call.header("mcp-session-id", welcome.header("mcp-session-id").unwrap()).expect(200).await;
    assert_eq!(reply.text(), "POST /mcp \"none\"");
}

#[tokio::test(start_paused = true)]
async fn a_handler_does_not_run_without_what_it_takes() {
    let client = Client::of(server(), Modern).await;
    assert_says(client.call_with("scopes", json!({})).await.text(), "no extension of type");
    assert_says(client.call_with("head", json!({})).await.text(), "must be called over HTTP");
    assert_eq!(client.call_with("optional", json!({})).await.text(), "false false");
}

struct Nothing;

impl Middleware for Nothing {}

#[tokio::test(start_paused = true)]
async fn a_middleware_passes_on_all_that_it_does_not_override() {
    for era in ERAS {
        let token = ChangeToken::new();
        let server = serving(Resource::new("a:b", "b", async || "text").changes(&token))
            .with(Tool::new("list", "Lists.", async || vec![1]).task_required())
            .instructions("Be kind.");
        let layered = server.clone().layer(Nothing).layer(Nothing);
        let client =
            eraspan::Client::builder().check_results().connect(testing::target(layered, era)).await.unwrap();
        assert_eq!(client.describe().await.unwrap().instructions().unwrap(), "Be kind.");
        assert_eq!(client.call_tool("list", ()).await.unwrap().structured::<Value>().unwrap(), json!([1]));
        let mut changes = client.subscribe([Change::Tools, Change::Resource("a:b".into())]).await.unwrap();
        token.changed();
        assert_eq!(soon("the update", changes.next()).await, Some(Change::Resource("a:b".into())));
        server.remove(ListKind::Tools, "list");
        assert_eq!(soon("the change", changes.next()).await, Some(Change::Tools));
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_middleware_is_outermost_and_may_answer_attach_or_panic() {
    async fn inner(request: Request, caller: Caller, next: Next) -> Result<Outcome> {
        let Scopes(scopes) = caller.extensions().get().unwrap();
        match request.target().as_deref() {
            Some("head") => Ok(ToolResult::error("refused").into()),
            Some("optional") => panic!("on purpose"),
            _ => next.call(request, &caller.with_extension(Scopes(format!("{scopes}, inner")))).await,
        }
    }
    let outer = async |request: Request, caller: Caller, next: Next| {
        next.call(request, &caller.with_extension(Scopes("outer".into()))).await
    };
    for era in ERAS {
        let client = Client::of(server().layer(inner).layer(outer), era).await;
        client.call_with("optional", json!({})).await.assert_error(-32603, "panicked");
        assert_eq!(client.call_with("scopes", json!({})).await.text(), "outer, inner");
        assert_eq!(client.call_with("head", json!({})).await.text(), "refused");
    }
}
