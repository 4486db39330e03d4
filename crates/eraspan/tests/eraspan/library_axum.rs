//! A library server inside somebody's own axum app.

use axum::Router;
use axum::extract::Request;
use eraspan::edge::{HttpService, Principal};
use eraspan::server::Tool;
use eraspan::upstream::Command;
use eraspan::{Caller, Result};

use crate::library_state::{purchase, retry_of, shop};
use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Query {
    #[schemars(extend("x-mcp-header" = "Region"))]
    region: Option<String>,
}

fn service() -> HttpService {
    let who = async |caller: Caller| caller.principal().unwrap_or("nobody").to_owned();
    let delegate = async || -> Result<()> {
        eraspan::Client::connect(Command::shell("echo hunter22 >&2 && exit 3")).await.map(drop)
    };
    shop()
        .with(Tool::new("who", "Names the client.", who))
        .with(Tool::new("query", "Mirrors.", async |query: Query| query.region.unwrap_or_default()))
        .with(Tool::new("delegate", "Starts a child that fails.", delegate))
        .into_http_service()
}

/// An app whose middleware believes the header `x-user`.
async fn app(mcp: &HttpService) -> Front {
    let identify = async |mut request: Request| {
        let user = request.headers().get("x-user").map(|user| Principal::new(user.to_str().unwrap()));
        user.into_iter().for_each(|user| _ = request.extensions_mut().insert(user));
        request
    };
    let app = Router::new()
        .route("/health", axum::routing::get(async || "ok"))
        .route_service("/mcp", mcp.clone())
        .nest_service("/api/v1", mcp.clone());
    Front::of(app.layer(axum::middleware::map_request(identify))).await
}

#[tokio::test]
async fn it_serves_both_eras_on_a_route_or_nested_beside_the_apps_own_routes() {
    let front = app(&service()).await;
    for path in ["/mcp", "/api/v1"] {
        for era in ERAS {
            let mut options = UpstreamOptions::url(&front.url(path)).unwrap();
            options.protocol = era.into();
            options.add_header("x-user", "ann").unwrap();
            let client = eraspan::Client::connect(options).await.unwrap();
            assert_eq!(client.call_tool("who", ()).await.unwrap().text(), "ann");
            assert_eq!(client.call_tool("query", json!({"region": "é u"})).await.unwrap().text(), "é u");
            client.close().await;
        }
    }
    assert_eq!(front.draft("GET", "/health").status().await, 200);
    assert_eq!(front.modern(CALL, json!({"name": "who"})).expect(200).await.text(), "nobody");
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused() {
    let front = app(&service()).await;
    for (name, value) in [("host", "other.example"), ("origin", "https://other.example")] {
        assert_eq!(front.modern(DISCOVER, json!({})).header(name, value).status().await, 403);
    }
}

#[tokio::test]
async fn a_mirrored_argument_must_match_its_header() {
    let front = app(&service()).await;
    let query = || front.modern(CALL, json!({"name": "query", "arguments": {"region": "eu"}}));
    assert_eq!(query().header("mcp-param-region", "eu").expect(200).await.text(), "eu");
    for wrong in [query(), query().header("mcp-param-region", "us")] {
        assert_eq!(wrong.expect(400).await["error"]["code"], -32020);
    }
}

#[tokio::test]
async fn a_sealed_state_and_a_session_belong_to_their_principal() {
    let front = app(&service()).await;
    let call = |user, params| front.modern(CALL, params).header("x-user", user);
    let retry = retry_of(&call("ann", purchase()).expect(200).await);
    call("bob", retry.clone()).send().await.message().await.assert_error(-32602, "requestState");
    front.modern(CALL, retry.clone()).send().await.message().await.assert_error(-32602, "requestState");
    assert_eq!(call("ann", retry).expect(200).await.text(), "yes to 12 coins");

    let welcome = front.initialize(LEGACY).header("x-user", "ann").send().await;
    let ping = || {
        front
            .post(request(1, "ping", json!({})))
            .header("mcp-session-id", welcome.header("mcp-session-id").unwrap())
    };
    assert_eq!(ping().header("x-user", "bob").status().await, 404);
    assert_eq!(ping().header("x-user", "ann").status().await, 200);
}

#[tokio::test]
async fn the_stderr_of_a_handlers_own_child_is_kept_from_a_principal() {
    let front = app(&service()).await;
    let call = || front.modern(CALL, json!({"name": "delegate"}));
    assert_says(call().expect(200).await.text(), "hunter22");
    let reply = call().header("x-user", "ann").expect(200).await;
    assert!(reply.text().contains(": 3)") && !reply.raw.contains("hunter22"), "{}", reply.raw);
}

#[tokio::test]
async fn closing_ends_the_streams_that_would_hold_up_a_shutdown() {
    let mcp = service();
    let front = app(&mcp).await;
    let mut modern = front.modern(LISTEN, json!({"notifications": {"toolsListChanged": true}})).send().await;
    assert_eq!(modern.message().await["method"], ACKNOWLEDGED);
    let mut legacy = front.session(LEGACY).await.draft("GET").send().await;
    assert_eq!(legacy.status, 200);
    mcp.close();
    assert_eq!(modern.message().await.result()["resultType"], "complete");
    assert!(modern.event().await.is_none());
    while legacy.event().await.is_some() {}
}
