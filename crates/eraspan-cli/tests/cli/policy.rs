use serde_json::{Value, json};

use crate::support::{Listening, Sandbox, demo_entry, eventually, initialize, legacy, modern, text_of};

fn configured(era: &str, key: &str, value: Value) -> Sandbox {
    let (sandbox, mut entry) = (Sandbox::new(), demo_entry(era));
    entry[key] = value;
    sandbox.write("home/mcp.json", json!({"mcpServers": {"a": entry}}));
    sandbox
}

fn serve(sandbox: &Sandbox) -> Listening {
    Listening::start(&mut sandbox.command(&["serve", "--listen", "127.0.0.1:0"]))
}

fn call(gateway: &Listening, path: &str, params: Value) -> Value {
    gateway.post(path, &modern(1, "tools/call", params), &[]).body
}

/// The retry that answers the one question of an `input_required` result.
fn retry(mut params: Value, asked: &Value, answer: Value) -> Value {
    let key = asked["result"]["inputRequests"].as_object().unwrap().keys().next().unwrap();
    (params["requestState"], params["inputResponses"]) =
        (asked["result"]["requestState"].clone(), json!({key: answer}));
    params
}

#[test]
fn a_tool_to_confirm_runs_only_after_the_user_accepts_on_every_endpoint() {
    let sandbox = configured("modern", "confirmTools", json!(["incr*"]));
    let gateway = serve(&sandbox);
    for (path, name, count) in [("/mcp", "a__increment", "1"), ("/servers/a/mcp", "increment", "2")] {
        let params = json!({"name": name, "arguments": {"why": "shown"}});
        let mut forged = params.clone();
        forged["inputResponses"] = json!({"eraspan-confirm": {"action": "accept"}});
        let asked = call(&gateway, path, forged);
        let message =
            asked["result"]["inputRequests"]["eraspan-confirm"]["params"]["message"].as_str().unwrap();
        assert!(message.contains("increment") && message.contains(r#"{"why":"shown"}"#), "{message}");
        assert_eq!(
            call(&gateway, path, retry(params.clone(), &asked, json!({"action": "decline"})))["result"]["isError"],
            true
        );
        let asked = call(&gateway, path, params.clone());
        assert_eq!(text_of(&call(&gateway, path, retry(params, &asked, json!({"action": "accept"})))), count);
    }
    assert_eq!(call(&gateway, "/servers/a/mcp", json!({"name": "INCREMENT"}))["error"]["code"], -32602);
}

#[test]
fn a_confirmed_tool_is_not_confirmed_again_for_its_own_question() {
    let sandbox = configured("modern", "confirmTools", json!(["greet"]));
    let gateway = serve(&sandbox);
    let params = json!({"name": "a__greet"});
    let asked = call(&gateway, "/mcp", params.clone());
    let asked = call(&gateway, "/mcp", retry(params.clone(), &asked, json!({"action": "accept"})));
    let answer = json!({"action": "accept", "content": {"name": "you"}});
    assert_eq!(text_of(&call(&gateway, "/mcp", retry(params, &asked, answer))), "Hello, you!");
}

#[test]
fn a_client_that_cannot_be_asked_cannot_run_a_tool_to_confirm() {
    let sandbox = configured("legacy", "confirmTools", json!(["echo"]));
    let lines =
        [initialize(), legacy(1, "tools/call", json!({"name": "a__echo", "arguments": {"text": "ran"}}))];
    let refused = sandbox.run(&["stdio"], &lines.map(|line| format!("{line}\n")).concat()).response(1);
    assert!(refused["result"]["isError"] == true && text_of(&refused).contains("confirmTools"), "{refused}");
}

#[test]
fn a_long_result_is_cut_and_its_rest_can_be_read() {
    let sandbox = configured("legacy", "maxResultChars", json!(3));
    let gateway = serve(&sandbox);
    for (path, name) in [("/mcp", "a__echo"), ("/servers/a/mcp", "echo")] {
        let echo = |text| {
            call(&gateway, path, json!({"name": name, "arguments": {"text": text}}))["result"]["content"]
                .take()
        };
        assert_eq!(echo("äöü"), json!([{"type": "text", "text": "äöü"}]));
        let content = echo("äöü and more");
        assert!(
            content[0]["text"] == "äöü" && content[1]["text"].as_str().unwrap().contains("3 of its 12"),
            "{content}"
        );
        let uri = content[2]["uri"].as_str().unwrap();
        let rest = gateway.post(path, &modern(1, "resources/read", json!({"uri": uri})), &[]).body;
        assert_eq!(rest["result"]["contents"][0]["text"], " and more");
    }
}

/// A legacy server whose one tool has an `outputSchema`. Each of its results is the file `result.json`.
#[cfg(unix)]
const STRUCTURED: &str = r#"
while read -r line; do
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}';;
    *'"tools/list"'*) result='{"tools":[{"name":"get","outputSchema":{"type":"object","required":["rows"]}}]}';;
    *'"id"'*) result=$(cat "$(dirname "$0")/result.json");;
    *) continue;;
  esac
  id=${line#*'"id":'}
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$result"
done"#;

#[cfg(unix)]
#[test]
fn structured_content_and_embedded_text_are_bounded_and_no_schema_promises_more() {
    let sandbox = Sandbox::new();
    sandbox.write("server.sh", STRUCTURED);
    let script = sandbox.0.path().join("server.sh");
    let entry = json!({"command": "sh", "args": [script], "protocol": "legacy", "maxResultChars": 20});
    sandbox.write("home/mcp.json", json!({"mcpServers": {"a": entry}}));
    let (gateway, long) = (serve(&sandbox), "x".repeat(5_000));
    let embedded = json!([{"type": "resource", "resource": {"uri": "x://1", "text": long}}]);
    for (path, name) in [("/mcp", "a__get"), ("/servers/a/mcp", "get")] {
        let request =
            |method, params| gateway.post(path, &modern(1, method, params), &[]).body["result"].take();
        let get = |result: Value| {
            sandbox.write("result.json", result);
            request("tools/call", json!({"name": name}))
        };
        assert_eq!(
            request("tools/list", json!({}))["tools"],
            json!([{"name": name, "inputSchema": {"type": "object"}}])
        );
        assert_eq!(
            get(json!({"content": [], "structuredContent": {"rows": 1}}))["structuredContent"]["rows"],
            1
        );
        let links = vec![json!({"type": "resource_link", "uri": "x://1", "name": "n"}); 100];
        let cut = get(json!({"content": links}));
        assert!(cut.to_string().len() < 1_000, "{cut}");
        let rest = request("resources/read", json!({"uri": cut["content"][1]["uri"]}));
        assert_eq!(rest["contents"][0]["text"], json!(links).to_string());
        for content in [json!([]), json!([{"type": "text", "text": "short"}]), embedded.clone()] {
            let cut = get(json!({"content": content, "structuredContent": {"rows": long}}));
            assert!(cut.to_string().len() < 1_000 && cut.get("structuredContent").is_none(), "{cut}");
            let rest = request("resources/read", json!({"uri": cut["content"][2]["uri"]}));
            let last = rest["contents"].as_array().unwrap().last().unwrap();
            assert_eq!(last["text"], json!({"rows": long}).to_string());
        }
    }
}

#[test]
fn resources_are_offered_as_tools_on_request() {
    let sandbox = configured("legacy", "exposeAsTools", json!(true));
    let listed = sandbox.run(&["list"], "").stdout;
    assert!(listed.contains("a__read_resource(uri: string)") && !listed.contains("get_prompt"), "{listed}");
    assert!(sandbox.run(&["call", "a__list_resources"], "").stdout.contains("demo://legacy/counter"));
    assert_eq!(sandbox.run(&["call", "a__read_resource", "uri=demo://legacy/counter"], "").stdout, "0\n");
    let missing = sandbox.run(&["call", "a__read_resource", "uri=demo://none"], "");
    assert!(missing.code == Some(1) && missing.stderr.contains("demo://none"), "{missing:?}");
}

#[test]
fn a_server_whose_variable_is_no_longer_set_keeps_its_uris() {
    let (sandbox, mut prod) = (Sandbox::new(), demo_entry("modern"));
    prod["env"] = json!({"TOKEN": "${TOKEN}"});
    sandbox.write("home/mcp.json", json!({"mcpServers": {"prod": prod, "test": demo_entry("modern")}}));
    let read = modern(1, "resources/read", json!({"uri": "demo://modern/counter"}));
    let gateway = Listening::start(sandbox.command(&["serve", "--listen", "127.0.0.1:0"]).env("TOKEN", "1"));
    assert!(gateway.post("/mcp", &read, &[]).body["result"].is_object());
    eventually("both catalogues to have the list", || {
        let files = std::fs::read_dir(sandbox.0.path().join("home/cache/catalogues")).into_iter().flatten();
        let is_final =
            |path: &std::path::PathBuf| path.extension().is_some_and(|end| end == "json" || end == "latest");
        let texts =
            files.flatten().map(|file| file.path()).filter(is_final).flat_map(std::fs::read_to_string);
        texts.filter(|text| text.contains("modern/counter") || text.contains("\"file\"")).count() == 4
    });
    drop(gateway);

    let error = serve(&sandbox).post("/mcp", &read, &[]).body["error"].take();
    assert!(error["message"].as_str().unwrap().contains("server \"prod\""), "{error}");
}
