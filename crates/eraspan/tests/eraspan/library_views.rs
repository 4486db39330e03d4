//! Tools that name the view of an MCP App.

use eraspan::server::{AppView, Resource, Tool};

use crate::support::*;

const URI: &str = "ui://chart/view.html";

fn tool(name: &str, view: impl Into<AppView>) -> Tool {
    Tool::new(name, "Draws.", async || "drawn").view(view)
}

#[tokio::test(start_paused = true)]
async fn one_call_names_the_view_and_serves_its_page() {
    let view =
        AppView::new(URI, "<p>chart</p>").connect_domain("https://example.com").field("prefersBorder", true);
    let server = serving(tool("draw", view.clone()).field("_meta", json!({"a/b": 1})))
        .with(tool("redraw", view).app_only())
        .capability("extensions", json!({"a/b": {}}));
    for era in ERAS {
        let client = Client::of(server.clone(), era).await;
        let tools = client.list_tools().await.result()["tools"].clone();
        assert_eq!(tools[0]["_meta"], json!({"a/b": 1, "ui": {"resourceUri": URI}, "ui/resourceUri": URI}));
        assert_eq!(tools[1]["_meta"]["ui"], json!({"visibility": ["app"], "resourceUri": URI}));
        let meta = json!({"ui": {"csp": {"connectDomains": ["https://example.com"]}, "prefersBorder": true}});
        let page = json!({"uri": URI, "mimeType": "text/html;profile=mcp-app", "text": "<p>chart</p>", "_meta": meta});
        assert_eq!(
            client.request("resources/read", json!({"uri": URI})).await.result()["contents"],
            json!([page])
        );
        let welcome = if era == Modern {
            client.request(DISCOVER, json!({})).await
        } else {
            client.initialize(LEGACY).await
        };
        assert_eq!(
            welcome.result()["capabilities"]["extensions"],
            json!({"a/b": {}, "io.modelcontextprotocol/ui": {}})
        );
    }
}

#[test]
fn a_view_that_no_host_could_show_is_refused() {
    let server = serving(tool("draw", URI));
    assert_says(server.check().unwrap_err(), "is no resource here");
    assert_says(server.add(tool("web", "https://example.com")).unwrap_err(), "must start with ui://");
    server.add(Resource::new(URI, "chart", async || "<p>").mime_type(AppView::MIME_TYPE)).unwrap();
    server.check().unwrap();
    assert_says(server.add(tool("other", AppView::new(URI, "<b>"))).unwrap_err(), "already has \"ui://chart");
}
