//! Pagination and caching of lists.

use std::sync::Arc;

use eraspan::upstream::Topic;
use parking_lot::Mutex;

use crate::support::*;

const LIST: &str = "tools/list";

#[tokio::test(start_paused = true)]
async fn every_list_is_read_to_its_end_and_served_as_one_page() {
    let kinds = [
        (LIST, "tools", "name"),
        ("prompts/list", "prompts", "name"),
        ("resources/list", "resources", "uri"),
        ("resources/templates/list", "resourceTemplates", "uriTemplate"),
    ];
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        for (method, field, key) in kinds {
            let item = move |name| json!({key: name, "name": name, "inputSchema": {"type": "object"}});
            server.on(method, move |request| {
                let page = match request["params"]["cursor"].as_str() {
                    None => json!({field: [item("a")], "nextCursor": ""}),
                    Some("") => json!({field: [], "nextCursor": "last"}),
                    Some(_) => json!({field: [item("b")]}),
                };
                Some(success(&request["id"], page))
            });
            let mut expected = json!({field: [item("a"), item("b")]});
            if client_era == Modern {
                expected = json!({
                    field: expected[field], "resultType": "complete", "ttlMs": 0, "cacheScope": "private",
                    "_meta": {SERVER_INFO: {"name": "mock", "version": "1"}},
                });
            }
            assert_eq!(client.request(method, json!({})).await.result(), &expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_cannot_be_read_is_an_error_and_never_empty() {
    let pages = [(json!({"tools": [], "nextCursor": 2}), "nextCursor"), (json!({"items": []}), "\"tools\"")];
    for (client_era, server_era) in PAIRINGS {
        let (client, server) = pair(client_era, server_era).await;
        for (page, cause) in pages.clone() {
            server.answers(LIST, page);
            client.list_tools().await.assert_error(-32603, cause);
        }
        server.refuses(LIST, error(-32000));
        client.list_tools().await.assert_error(-32000, "the mock says no");
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_with_endless_pages_is_an_error() {
    let (client, server) = pair(Legacy, Legacy).await;
    server.on(LIST, |page| {
        Some(success(&page["id"], json!({"tools": [], "nextCursor": page["id"].to_string()})))
    });
    client.list_tools().await.assert_error(-32603, "10000 pages");
}

#[tokio::test(start_paused = true)]
async fn a_cursor_that_was_never_issued_is_refused() {
    let (client, _server) = pair(Legacy, Modern).await;
    client.request(LIST, json!({"cursor": "2"})).await.assert_error(-32602, "cursor");
}

#[tokio::test(start_paused = true)]
async fn a_list_is_kept_for_its_ttl_and_served_with_what_is_left_of_it() {
    let server = Server::plain(Modern);
    server.answers(LIST, json!({"tools": [], "ttlMs": 10_000, "cacheScope": "public"}));
    let client = Bridge::new(&server).client(Modern).await;
    client.list_tools().await;
    pass(4).await;
    let kept = client.list_tools().await;
    assert_eq!((&kept.result()["ttlMs"], &kept.result()["cacheScope"]), (&json!(6_000), &json!("public")));
    assert_eq!(server.count(LIST), 1);
    pass(6).await;
    client.list_tools().await;
    assert_eq!(server.count(LIST), 2);
}

#[tokio::test(start_paused = true)]
async fn a_list_is_kept_until_the_change_that_its_server_promised() {
    for era in ERAS {
        let (client, server) = pair(Legacy, era).await;
        client.list_tools().await;
        pass(600).await;
        client.list_tools().await;
        assert_eq!(server.count(LIST), 1);
        server.answers(LIST, json!({"tools": [tool("new")]}));
        server.announce(TOOLS_CHANGED, json!({}));
        client.next(TOOLS_CHANGED).await;
        assert_eq!(client.list_tools().await.result()["tools"], json!([tool("new")]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_changes_while_it_is_read_is_not_kept() {
    let (client, server) = pair(Legacy, Legacy).await;
    server.holds(LIST);
    let id = client.send(LIST, json!({}));
    let stale = server.next(LIST).await;
    server.notify(TOOLS_CHANGED, json!({}));
    server.reply(&stale, json!({"tools": []}));
    client.reply(&id).await;
    server.answers(LIST, json!({"tools": [tool("new")]}));
    assert_eq!(client.list_tools().await.result()["tools"], json!([tool("new")]));
}

#[tokio::test(start_paused = true)]
async fn with_no_ttl_and_no_promise_the_server_is_asked_each_time_and_the_order_holds() {
    for era in ERAS {
        let server = Server::plain(era);
        let client = Bridge::new(&server).client(Legacy).await;
        for order in [["b", "a"], ["a", "b"]] {
            server.answers(LIST, json!({"tools": order.map(tool)}));
            assert_eq!(client.list_tools().await.result()["tools"], json!([tool("b"), tool("a")]));
        }
        assert_eq!(server.count(LIST), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_with_no_name_or_an_invalid_header_is_dropped_and_the_rest_stay() {
    let (client, server) = pair(Modern, Modern).await;
    server.answers(LIST, json!({"tools": [{"inputSchema": {}}, mirroring_tool("not valid"), tool("good")]}));
    assert_eq!(client.list_tools().await.result()["tools"], json!([tool("good")]));
}

#[tokio::test(start_paused = true)]
async fn a_list_that_differs_after_a_restart_is_announced() {
    let (client, server) = pair(Legacy, Legacy).await;
    client.list_tools().await;
    server.answers(LIST, json!({"tools": [tool("new")]}));
    server.exit();
    client.next(TOOLS_CHANGED).await;
    assert_eq!(client.list_tools().await.result()["tools"], json!([tool("new")]));
}

/// A bridge, and the protocol events that it reports.
fn observed(server: &Server, lazy_folder: Option<&std::path::Path>) -> (Bridge, Arc<Mutex<Vec<String>>>) {
    let events = Arc::<Mutex<Vec<String>>>::default();
    let heard = events.clone();
    let bridge = Bridge::with(server, |options| {
        options.lazy_folder = lazy_folder.map(Into::into);
        options.observer = Some(Arc::new(move |topic, _, message| {
            if matches!(topic, Topic::Protocol | Topic::ToolChanged(_)) {
                heard.lock().push(message.to_owned());
            }
        }));
    });
    (bridge, events)
}

#[tokio::test(start_paused = true)]
async fn a_failure_on_a_later_page_is_an_error_whatever_its_code_and_is_reported_once() {
    for (era, code) in [(Legacy, -32601), (Modern, -32601), (Legacy, -32602)] {
        let server = Server::plain(era);
        server.on(LIST, move |page| match page["params"].get("cursor") {
            None => Some(success(&page["id"], json!({"tools": [tool("a")], "nextCursor": "2"}))),
            Some(_) => Some(failure(&page["id"], error(code))),
        });
        let (bridge, events) = observed(&server, None);
        let client = bridge.client(Legacy).await;
        for _ in 0..2 {
            client.list_tools().await.assert_error(-32603, "page 2");
        }
        let events = events.lock();
        assert!(matches!(&events[..], [only] if only.contains(&code.to_string())), "{events:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_definition_of_a_tool_is_reported_and_a_reordered_one_is_not() {
    let server = Server::plain(Modern);
    let (bridge, events) = observed(&server, None);
    let client = bridge.client(Legacy).await;
    for (description, schema) in [
        ("old", json!({"type": "object", "title": "t"})),
        ("old", json!({"title": "t", "type": "object"})),
        ("new", json!({"type": "object"})),
        ("new", json!({"type": "object"})),
    ] {
        let changing = json!({"name": "a", "description": description, "inputSchema": schema});
        server.answers(LIST, json!({"tools": [changing, tool("same")]}));
        client.list_tools().await;
    }
    assert_eq!(*events.lock(), [r#"the definition of a tool changed: "a" (description, inputSchema)"#]);
}

#[tokio::test(start_paused = true)]
async fn a_lazy_servers_tool_that_changed_between_two_runs_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    for (description, expected) in [("old", 0), ("new", 1)] {
        let server = Server::plain(Modern);
        server.answers(
            LIST,
            json!({"tools": [{"name": "a", "description": description, "inputSchema": {"type": "object"}}]}),
        );
        let (bridge, events) = observed(&server, Some(folder.path()));
        bridge.0.ready().await.unwrap();
        bridge.client(Legacy).await.list_tools().await;
        assert_eq!(events.lock().len(), expected);
        bridge.0.stop().await;
    }
}
