use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::Receiver;

use serde_json::{Value, json};

use crate::scripts::Script;
use crate::support::{Listening, Ran, Sandbox, demo_entry, initialize, legacy, modern, text_of};

const ODD_NAME: &str = "say \"hi\"";

fn serve(sandbox: &Sandbox, settings: Value) -> Listening {
    let servers = json!({"a": demo_entry("legacy"), ODD_NAME: {"command": "no-such-program"}});
    sandbox.write("home/mcp.json", json!({"mcpServers": servers, "eraspan": settings}));
    Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0"]))
}

/// The status and the body.
fn fetch(gateway: &Listening, request: &str, headers: &str) -> (u16, String) {
    let reply = gateway.send(request, headers, "");
    (reply.status, reply.text)
}

fn call(gateway: &Listening, name: &str, arguments: Value) -> Value {
    gateway.post("/mcp", &modern(1, "tools/call", json!({"name": name, "arguments": arguments})), &[]).body
}

#[test]
fn status_and_metrics_count_calls_and_hold_no_payload() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({}));
    call(&gateway, "a__echo", json!({"text": "a payload"}));
    call(&gateway, "a__echo", json!({"text": ["a payload"]}));
    let (written, metrics) = (fetch(&gateway, "GET /status", "").1, fetch(&gateway, "GET /metrics", "").1);
    let status: Value = serde_json::from_str(&written).unwrap();
    let shown = ["state", "era", "tools", "calls", "errors"].map(|key| status["servers"][0][key].clone());
    assert_eq!(json!(shown), json!(["ready", "legacy", 4, 2, 1]));
    assert!(status["servers"][1]["lastError"]["message"].as_str().unwrap().contains("no-such-program"));
    for line in [
        r#"eraspan_requests_total{server="a",method="tools/call",outcome="tool_error"} 1"#,
        r#"eraspan_request_duration_seconds_count{server="a",method="tools/call"} 2"#,
        r#"eraspan_server_state{server="say \"hi\"",state="failed"} 1"#,
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    assert!(!(written + &metrics).contains("a payload"));
}

#[test]
fn each_format_of_the_metrics_names_a_counter_in_its_own_way() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({}));
    call(&gateway, "a__echo", json!({"text": ""}));
    let plain = fetch(&gateway, "GET /metrics", "Accept: text/plain\r\n").1;
    let mut family = "";
    for line in plain.lines().filter(|line| !line.starts_with("# HELP ")) {
        let words: Vec<&str> = line.split([' ', '{']).collect();
        match words[..] {
            ["#", "TYPE", name, _] => family = name,
            _ => assert!(
                matches!(words[0].strip_prefix(family), Some("" | "_sum" | "_count" | "_bucket")),
                "{line} is not of {family}"
            ),
        }
    }
    assert!(plain.contains("# HELP eraspan_requests_total "), "{plain}");
    let open = fetch(&gateway, "GET /metrics", "Accept: application/openmetrics-text\r\n").1;
    assert!(open.contains("# TYPE eraspan_requests counter") && open.ends_with("# EOF\n"), "{open}");
}

#[test]
fn only_our_own_page_can_restart_a_server() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({}));
    let restart = |headers| fetch(&gateway, "POST /servers/a/restart", headers).0;
    assert_eq!(text_of(&call(&gateway, "a__increment", json!({}))), "1");
    assert_eq!(["", "X-Eraspan-Restart: 1\r\nOrigin: http://localhost:1\r\n"].map(restart), [403, 403]);
    assert_eq!(text_of(&call(&gateway, "a__increment", json!({}))), "2");
    assert_eq!(restart("X-Eraspan-Restart: 1\r\nOrigin: http://localhost\r\n"), 202);
    assert_eq!(text_of(&call(&gateway, "a__increment", json!({}))), "1");
}

#[test]
fn with_tokens_the_pages_need_one() {
    let sandbox = Sandbox::new();
    let gateway = serve(
        &sandbox,
        json!({"auth": {"tokens": {"me": "right-of-these-tests"}, "principals": {"me": {"admin": true}}}}),
    );
    for request in ["GET /", "GET /status", "GET /metrics", "POST /servers/a/restart"] {
        let with = |token| {
            fetch(&gateway, request, &format!("X-Eraspan-Restart: 1\r\nAuthorization: Bearer {token}\r\n"))
        };
        let (status, body) = with("wrong");
        assert!(
            status == 401 && !body.contains("no-such-program") && with("right-of-these-tests").0 < 300,
            "{request}"
        );
    }
}

#[test]
fn the_event_log_is_a_resource_and_a_tool_that_pages_forward() {
    let sandbox = Sandbox::new();
    let gateway = serve(&sandbox, json!({"builtins": ["events"]}));
    call(&gateway, "a__echo", json!({"text": ""}));
    let uri = "eraspan://events/recent";
    let read = gateway.post("/mcp", &modern(1, "resources/read", json!({"uri": uri})), &[]).body;
    let recent: Value =
        serde_json::from_str(read["result"]["contents"][0]["text"].as_str().unwrap()).unwrap();
    let events = recent["events"].as_array().unwrap();
    assert!(
        events
            .iter()
            .any(|event| event["server"] == "a" && event["message"].as_str().unwrap().starts_with("ready"))
    );
    let listed = gateway.post("/mcp", &modern(1, "resources/list", json!({})), &[]).body;
    let resource = listed["result"]["resources"].as_array().unwrap().iter().find(|item| item["uri"] == uri);
    let description = resource.unwrap()["description"].as_str().unwrap();
    assert!(description.contains("lastId") && description.contains("sinceId"), "{description}");
    let page = call(&gateway, "eraspan__events_tail", json!({"sinceId": 1, "count": 1}))["result"]["structuredContent"].take();
    assert_eq!(
        (&page["events"][0]["id"], &page["lastId"], &page["gap"]),
        (&json!(2), &json!(2), &json!(false))
    );
}

#[test]
fn a_legacy_client_that_sets_a_level_hears_the_events_of_that_level() {
    let sandbox = Sandbox::new();
    let mut entry = demo_entry("modern");
    entry["confirmTools"] = json!(["echo"]);
    sandbox.write("home/mcp.json", json!({"mcpServers": {"a": entry}, "eraspan": {"builtins": ["events"]}}));
    let heard = |level| {
        let lines = [
            initialize(),
            legacy(1, "logging/setLevel", json!({"level": level})),
            legacy(2, "tools/call", json!({"name": "a__echo"})),
        ];
        sandbox
            .run(&["stdio"], &lines.map(|line| format!("{line}\n")).concat())
            .stdout
            .contains(r#""category":"policy""#)
    };
    assert_eq!(["notice", "error"].map(heard), [true, false]);
}

/// A legacy server that has a first page of resources, and no other method.
#[cfg(unix)]
const HALF_A_LIST: &str = r#"
while read -r line; do
  case $line in
    *'"initialize"'*) reply='"result":{"protocolVersion":"2025-11-25","capabilities":{"resources":{},"prompts":{}}}';;
    *'"cursor"'*) reply='"error":{"code":-32601,"message":"no such page"}';;
    *'"resources/list"'*) reply='"result":{"resources":[{"uri":"x://1"}],"nextCursor":"2"}';;
    *'"id"'*) reply='"error":{"code":-32601,"message":"no such method"}';;
    *) continue;;
  esac
  id=${line#*'"id":'}
  printf '{"jsonrpc":"2.0","id":%s,%s}\n' "${id%%[,\}]*}" "$reply"
done"#;

#[cfg(unix)]
#[test]
fn a_list_that_fails_on_a_later_page_fails_the_command_and_shows_its_cause_everywhere() {
    let sandbox = Sandbox::new();
    sandbox.write("server.sh", HALF_A_LIST);
    let script = sandbox.0.path().join("server.sh");
    sandbox.write("home/mcp.json", json!({"mcpServers": {"a": {"command": "sh", "args": [script]}}}));
    let alone = |kind| sandbox.run(&["list", kind, "--", "sh", script.to_str().unwrap()], "");
    for ran in [alone("resources"), sandbox.run(&["list", "resources"], "")] {
        assert!(ran.code == Some(1) && ran.stderr.contains("no such page"), "{ran:?}");
    }
    assert_eq!(["prompts", "templates", "tools"].map(|kind| alone(kind).code), [Some(1), Some(0), Some(0)]);

    let gateway = Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0"]));
    assert!(gateway.post("/mcp", &modern(1, "resources/list", json!({})), &[]).body["error"].is_object());
    let status = gateway.send("GET /status", "", "").body;
    for place in [&status["servers"][0]["lastError"], &status["events"]] {
        assert!(place.to_string().contains("no such page"), "{status}");
    }
    crate::support::eventually("the log line", || gateway.log().contains("no such page"));
}

#[test]
fn noise_on_stdout_is_one_event_that_quotes_none_of_it() {
    let sandbox = Sandbox::new();
    let script = Script {
        sh: r#"echo a payload; echo two; echo three; exec "$0" demo"#,
        cmd: "echo a payload\necho two\necho three\n\"$0\" demo",
    };
    sandbox.write("home/mcp.json", json!({"mcpServers": {"a": script.entry(&sandbox)}}));
    let gateway = Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0"]));
    assert_eq!(text_of(&call(&gateway, "a__echo", json!({"text": "hi"}))), "hi");
    let written = fetch(&gateway, "GET /status", "").1;
    let status: Value = serde_json::from_str(&written).unwrap();
    let noise = status["events"].as_array().unwrap().iter().filter(|event| event["category"] == "protocol");
    assert_eq!(noise.map(|event| event["count"].clone()).collect::<Vec<Value>>(), [json!(3)]);
    assert!(!written.contains("a payload"), "{written}");
}

#[test]
fn the_log_is_json_on_request() {
    let ran = Ran::of(
        Sandbox::new().command(&["stdio", "--demo"]).env("ERASPAN_LOG_FORMAT", "json"),
        &format!("{}\n", initialize()),
    );
    let lines: Vec<Value> = ran.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines
            .iter()
            .any(|line| line["level"] == "INFO" && line["message"].as_str().unwrap().contains("ready")),
        "{ran:?}"
    );
}

/// The endpoint of a collector, and the body of the first export that it gets.
fn collector() -> (String, Receiver<Vec<u8>>) {
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", collector.local_addr().unwrap());
    let (sender, exported) = std::sync::mpsc::sync_channel(1);
    std::thread::spawn(move || {
        let mut stream = BufReader::new(collector.accept().unwrap().0);
        let head: Vec<String> =
            stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let mut body =
            vec![
                0;
                head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap()
            ];
        stream.read_exact(&mut body).unwrap();
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
        sender.send(body)
    });
    (endpoint, exported)
}

#[test]
fn spans_are_protobuf_by_default() {
    let ((endpoint, exported), sandbox) = (collector(), Sandbox::new());
    let request = modern(1, "tools/call", json!({"name": "echo", "arguments": {"text": "hi"}}));
    let mut command = sandbox.command(&["stdio", "--", crate::support::BINARY, "demo"]);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).env_remove("OTEL_EXPORTER_OTLP_PROTOCOL");
    assert_eq!(text_of(&Ran::of(&mut command, &format!("{request}\n")).response(1)), "hi");
    let exported = exported.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    // The tag of `resource_spans`: field 1, with a length.
    assert_eq!(exported[0], 0x0a);
    assert!(String::from_utf8_lossy(&exported).contains("tools/call echo"));
}

#[test]
fn a_span_has_the_attributes_of_the_mcp_conventions() {
    let keys = ["gen_ai.operation.name", "gen_ai.prompt.name", "error.type", "rpc.response.status_code"];
    for (method, params, expected) in [
        (
            "tools/call",
            json!({"name": "echo", "arguments": {"text": ""}}),
            json!(["execute_tool", null, null, null]),
        ),
        (
            "tools/call",
            json!({"name": "echo", "arguments": {"text": []}}),
            json!(["execute_tool", null, "tool_error", null]),
        ),
        ("prompts/get", json!({"name": "unknown"}), json!([null, "unknown", "-32601", "-32601"])),
    ] {
        let ((endpoint, exported), sandbox) = (collector(), Sandbox::new());
        let mut command = sandbox.command(&["stdio", "--", crate::support::BINARY, "demo"]);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
        Ran::of(&mut command, &format!("{}\n", modern(1, method, params)));
        let exported = exported.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        let exported: Value = serde_json::from_slice(&exported).unwrap();
        let attributes =
            exported["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"].as_array().unwrap();
        let value =
            |key: &str| attributes.iter().find(|it| it["key"] == key)?["value"]["stringValue"].as_str();
        assert_eq!((json!(keys.map(value)), value("network.transport")), (expected, Some("pipe")));
    }
}

#[test]
fn a_call_continues_its_clients_trace_and_its_span_reaches_the_collector() {
    const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
    let (endpoint, exported) = collector();
    let (sandbox, mut request) = (
        Sandbox::new(),
        modern(1, "tools/call", json!({"name": "echo", "arguments": {"text": "a payload"}})),
    );
    request["params"]["_meta"]["traceparent"] = format!("00-{TRACE}-00f067aa0ba902b7-01").into();
    let binary = crate::support::BINARY;
    let mut command =
        sandbox.command(&["stdio", "--", binary, "tap", "--output", "wire", "--", binary, "demo"]);
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint).env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    assert_eq!(text_of(&Ran::of(&mut command, &format!("{request}\n")).response(1)), "a payload");

    let exported = exported.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    let exported = String::from_utf8(exported).unwrap();
    let span =
        serde_json::from_str::<Value>(&exported).unwrap()["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
            .take();
    assert_eq!(
        json!([span["name"], span["traceId"], span["parentSpanId"]]),
        json!(["tools/call echo", TRACE, "00f067aa0ba902b7"])
    );
    let wire = std::fs::read_to_string(sandbox.0.path().join("wire")).unwrap();
    assert!(
        wire.contains(&format!("00-{TRACE}-{}-01", span["spanId"].as_str().unwrap()))
            && !exported.contains("a payload")
    );
}
