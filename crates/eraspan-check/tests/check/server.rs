use std::time::Duration;

use eraspan::Era::{self, Legacy, Modern};
use eraspan::ErrorKind;
use eraspan::upstream::Protocol;
use eraspan_check::server::check;
use eraspan_check::{Check, Status};
use eraspan_upstream::raw::Peer;
use serde_json::{Value, json};

use crate::mock::{Spoil, on_http, on_stdio, options};
use crate::support::{failed, find};

const DISCOVER: &str = "server/discover";

async fn over_stdio(era: Era, spoil: Spoil) -> Vec<Check> {
    check(&on_stdio(era, spoil)).await.unwrap()
}

async fn over_http(era: Era, spoil: Spoil) -> Vec<Check> {
    check(&on_http(era, spoil).await).await.unwrap()
}

fn tool(schema: Value) -> Value {
    json!([{"name": "t", "inputSchema": schema}])
}

/// Each case fails one check alone, with these words.
macro_rules! fails {
    ($($name:ident: $over:ident, $era:expr, $id:literal, $words:literal, $spoil:expr;)*) => {$(
        #[tokio::test]
        async fn $name() {
            let checks = $over($era, $spoil).await;
            assert_eq!(failed(&checks), [$id], "{checks:#?}");
            let detail = find(&checks, $id).detail();
            assert!(["sent: ", "got: ", "rule: ", $words].iter().all(|part| detail.contains(part)), "{detail}");
        }
    )*};
}

fails! {
    no_known_revision_fails: over_stdio, Legacy, "eras", "1999", |turn| turn.set("initialize", "protocolVersion", json!("1999-01-01"));
    echoing_any_revision_fails: over_stdio, Legacy, "negotiation", "the same revision",
        |turn| turn.set("initialize", "protocolVersion", turn.request["params"]["protocolVersion"].clone());
    naming_an_unspoken_revision_fails: over_stdio, Modern, "discover", "2025-06-18",
        |turn| turn.set(DISCOVER, "supportedVersions", json!(["2026-07-28", "2025-06-18"]));
    serving_an_unknown_revision_fails: over_http, Modern, "unknown-revision", "-32022", |turn| turn.accept(-32022);
    serving_without_capabilities_fails: over_stdio, Modern, "required-meta", "-32602", |turn| turn.accept(-32602);
    serving_an_unknown_modern_method_fails: over_stdio, Modern, "unknown-method", "-32601", |turn| turn.accept(-32601);
    serving_an_unknown_legacy_method_fails: over_stdio, Legacy, "unknown-method", "-32601", |turn| turn.accept(-32601);
    a_negative_ttl_fails: over_stdio, Modern, "result-fields", "ttlMs", |turn| turn.set("tools/list", "ttlMs", json!(-1));
    a_nameless_legacy_server_fails: over_stdio, Legacy, "result-fields", "serverInfo", |turn| turn.set("initialize", "serverInfo", json!({}));
    a_page_without_items_fails: over_stdio, Legacy, "result-fields", "array", |turn| turn.set_tools(json!(1));
    a_declared_list_that_is_refused_fails: over_stdio, Modern, "capabilities", "declares", |turn| turn.refuse("tools/list", -32603);
    undeclared_tools_fail: over_stdio, Modern, "capabilities", "declares", |turn| turn.set(DISCOVER, "capabilities", json!({}));
    a_repeated_cursor_fails: over_stdio, Legacy, "cursors", "repeated cursor", |turn| turn.set("tools/list", "nextCursor", json!(""));
    a_cursor_that_is_no_string_fails: over_stdio, Legacy, "cursors", "string", |turn| turn.set("tools/list", "nextCursor", json!(2));
    a_refused_cursor_fails: over_stdio, Legacy, "cursors", "leads to a page",
        |turn| if turn.request["params"]["cursor"] == "" { turn.refuse("tools/list", -32602) };
    an_endless_list_fails: over_stdio, Legacy, "cursors", "10000 pages", |turn| {
        turn.set("tools/list", "tools", json!([]));
        turn.set("tools/list", "nextCursor", json!(turn.request["id"].to_string()));
    };
    a_name_on_two_pages_fails: over_stdio, Legacy, "names", "twice", |turn| turn.set_tools(json!([{"name": "two", "inputSchema": {"type": "object"}}]));
    a_null_title_fails: over_stdio, Legacy, "result-fields", "title",
        |turn| if turn.request["params"]["cursor"].is_null() { turn.set_tools(json!([{"name": "t", "title": null, "inputSchema": {"type": "object"}}])) };
    an_array_for_a_capability_fails: over_stdio, Legacy, "capabilities", "[]", |turn| turn.set("initialize", "capabilities", json!({"tools": []}));
    a_nameless_tool_fails: over_stdio, Legacy, "names", "item 1", |turn| turn.set_tools(json!([{}]));
    a_missing_schema_fails: over_stdio, Legacy, "schemas", "no object", |turn| turn.set_tools(tool(Value::Null));
    a_schema_for_no_object_fails: over_stdio, Modern, "schemas", "root", |turn| turn.set_tools(tool(json!({"type": "string"})));
    an_invalid_schema_fails: over_stdio, Modern, "schemas", "/properties/a/type",
        |turn| turn.set_tools(tool(json!({"type": "object", "properties": {"a": {"type": "str"}}})));
    a_mirrored_number_fails: over_stdio, Modern, "x-mcp-header", "drops",
        |turn| turn.set_tools(tool(json!({"type": "object", "properties": {"a": {"type": "number", "x-mcp-header": "A"}}})));
    unvalidated_modern_headers_fail: over_http, Modern, "headers", "Mcp-Method", |turn| if turn.request["method"] != "initialize" { turn.accept(-32020) };
    an_unvalidated_legacy_header_fails: over_http, Legacy, "headers", "MCP-Protocol-Version", |turn| turn.restate(400, 200);
    an_unknown_method_without_404_fails: over_http, Modern, "statuses", "404", |turn| turn.restate(404, 200);
    an_ended_session_without_404_fails: over_http, Legacy, "statuses", "404", |turn| turn.restate(404, 400);
    a_notification_without_202_fails: over_http, Legacy, "statuses", "202", |turn| turn.restate(202, 204);
    serving_a_foreign_origin_fails: over_http, Modern, "origin", "rebinding", |turn| turn.restate(403, 200);
    a_banner_fails: over_stdio, Legacy, "stdout", "\\u{1b}[2Jready", |turn| turn.printed = "\x1b[2Jready\n";
    a_printed_list_fails: over_stdio, Modern, "stdout", "[1, 2]", |turn| turn.printed = "[1, 2]\n";
    a_print_that_runs_into_a_message_fails: over_stdio, Modern, "stdout", "dots", |turn| turn.printed = "dots...";
}

#[tokio::test]
async fn a_correct_server_passes_in_each_era_on_each_transport() {
    for (era, revisions, readiness) in
        [(Modern, "2026-07-28", Status::Pass), (Legacy, "2025-11-25, 2025-06-18", Status::Note)]
    {
        for checks in [over_stdio(era, |_| {}).await, over_http(era, |_| {}).await] {
            assert!(failed(&checks).is_empty(), "{checks:#?}");
            assert!(find(&checks, "eras").detail().ends_with(&format!(": {revisions}")));
            assert_eq!(find(&checks, "cursors").detail(), "tools/list: 2 in 2 pages");
            assert_eq!(
                checks.last().map(|last| (last.id, last.status)),
                Some(("ready-for-2026-07-28", readiness))
            );
        }
    }
}

#[tokio::test]
async fn a_modern_server_without_discover_fails() {
    assert!(failed(&over_stdio(Modern, |turn| turn.refuse(DISCOVER, -32601)).await).contains(&"discover"));
}

#[tokio::test]
async fn the_report_ends_with_what_a_modern_server_lacks() {
    let checks = over_stdio(Modern, |turn| turn.accept(-32602)).await;
    assert_eq!(checks.last().unwrap().detail(), "it lacks a pass in: required-meta");
}

#[tokio::test]
async fn what_is_only_recommended_or_valid_in_another_dialect_does_not_fail() {
    let checks = over_stdio(Modern, |turn| {
        let schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "properties": {"a": {"items": [{}]}}});
        turn.set_tools(json!([{"name": "a b", "inputSchema": schema}]));
    })
    .await;
    assert_eq!(
        (find(&checks, "names").status, find(&checks, "schemas").status),
        (Status::Note, Status::Pass)
    );
}

#[tokio::test(start_paused = true)]
async fn how_a_legacy_server_takes_a_probe_is_noted_and_not_scored() {
    let manners: [(&str, Spoil); 4] = [
        ("rejects", |_| {}),
        ("processes", |turn| turn.accept(-32000)),
        ("ignores", |turn| _ = (turn.request["method"] == DISCOVER).then(|| turn.reply.take())),
        ("exits", |turn| {
            turn.exits = turn.request["method"] == DISCOVER;
            turn.printed = if turn.exits { "Traceback\n" } else { "" };
        }),
    ];
    for (manner, spoil) in manners {
        let checks = over_stdio(Legacy, spoil).await;
        let probe = find(&checks, "probe");
        assert!(
            failed(&checks).is_empty() && probe.status == Status::Note && probe.detail().contains(manner),
            "{checks:#?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_start_is_not_taken_for_an_ignored_probe() {
    let checks = check(&Peer::new("mock", options(Modern, Duration::from_secs(20), |_| {}))).await.unwrap();
    assert!(failed(&checks).is_empty() && find(&checks, "discover").status == Status::Pass, "{checks:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_only_prints_is_unreachable_and_is_quoted() {
    let mute = on_stdio(Legacy, |turn| (turn.printed, turn.reply) = ("usage: mock\n", Value::Null));
    let error = check(&mute).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Unreachable && error.to_string().contains("usage: mock"), "{error}");
}

#[tokio::test]
async fn a_demand_for_credentials_or_a_rate_limit_ends_the_check() {
    let error = check(&on_http(Modern, |turn| turn.status = 401).await).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unauthorized);
    let error = check(&on_http(Modern, |turn| turn.restate(404, 429)).await).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
}

#[tokio::test]
async fn a_pinned_era_is_the_only_one_tried_and_secrets_are_masked() {
    let mut pinned = options(Legacy, Duration::ZERO, |turn| {
        assert_ne!(turn.request["method"], DISCOVER);
        turn.printed = "token hunter22\n";
    });
    pinned.protocol = Protocol::Era(Legacy);
    pinned.add_secret("hunter22");
    let checks = check(&Peer::new("mock", pinned)).await.unwrap();
    assert_eq!(find(&checks, "probe").status, Status::Skip);
    assert!(find(&checks, "stdout").detail().contains("token ***"));
}

#[tokio::test]
async fn a_403_to_the_probe_alone_is_noted_and_the_check_goes_on() {
    let checks = over_http(Legacy, |turn| {
        if turn.request["method"] == DISCOVER {
            turn.status = 403;
        }
    })
    .await;
    assert!(failed(&checks).is_empty() && find(&checks, "probe").detail().contains("403"), "{checks:#?}");
}
