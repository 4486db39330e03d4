use eraspan_proto::Revision::*;
use eraspan_proto::convert::*;
use eraspan_proto::{ClientCapabilities, Era, Json, Request, Revision, RpcError, method};
use serde_json::{Value, json};

use crate::object;

fn for_legacy(revision: Revision, method: &str, result: Value, wrapped: bool) -> Value {
    let mut result = object(&result.to_string());
    result_for_legacy(revision, method, &mut result, wrapped).unwrap();
    if method == method::LIST_TOOLS {
        eraspan_proto::convert::tools_for_legacy(&mut result);
    }
    serde_json::from_str(&result.to_string()).unwrap()
}

#[test]
fn each_revision_gets_the_blocks_that_it_has() {
    let result = json!({"content": [
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource_link", "uri": "a://b", "name": "b", "annotations": {"priority": 1}}]});
    let types = |revision| {
        let blocks = &for_legacy(revision, method::CALL_TOOL, result.clone(), false)["content"];
        assert!(blocks[1].to_string().contains("a://b") && blocks[1]["annotations"]["priority"] == 1);
        json!([blocks[0]["type"], blocks[1]["type"]])
    };
    assert_eq!(types(V2024_11_05), json!(["text", "text"]));
    assert_eq!(types(V2025_03_26), json!(["audio", "text"]));
    assert_eq!(types(V2025_06_18), json!(["audio", "resource_link"]));
    let prompt = json!({"messages": [{"role": "user", "content": result["content"][0]}]});
    assert_eq!(
        for_legacy(V2024_11_05, method::GET_PROMPT, prompt, false)["messages"][0]["content"]["type"],
        "text"
    );
}

#[test]
fn output_that_is_no_object_is_wrapped_with_its_schema() {
    let schema = json!({"$schema": "s", "type": "array", "items": {"$ref": "#/$defs/x"}, "$defs": {"x": {"title": "#/kept"}}});
    let tools = json!({"tools": [{"name": "a", "inputSchema": {"properties": {"any": true}}, "outputSchema": schema}]});
    let tool = &for_legacy(V2025_11_25, method::LIST_TOOLS, tools, false)["tools"][0];
    let inner = json!({"type": "array", "items": {"$ref": "#/properties/result/$defs/x"}, "$defs": {"x": {"title": "#/kept"}}});
    assert_eq!(
        tool["outputSchema"],
        json!({"$schema": "s", "type": "object", "properties": {"result": inner}, "required": ["result"]})
    );
    assert_eq!(tool["inputSchema"]["properties"]["any"], json!({}));

    let call = |value: Value, wrapped| {
        let result = json!({"resultType": "complete", "content": [], "structuredContent": value});
        for_legacy(V2025_11_25, method::CALL_TOOL, result, wrapped)["structuredContent"].clone()
    };
    assert_eq!(call(json!([1]), false), json!({"result": [1]}));
    assert_eq!(call(json!({"a": 1}), false), json!({"a": 1}));
    assert_eq!(call(json!({"a": 1}), true), json!({"result": {"a": 1}}));
}

#[test]
fn an_extensions_result_is_an_error_for_a_legacy_client() {
    let error =
        result_for_legacy(V2025_11_25, method::CALL_TOOL, &mut object(r#"{"resultType":"task"}"#), false);
    assert!(error.unwrap_err().message().contains("task"));
}

#[test]
fn a_modern_client_gets_the_fields_that_it_requires() {
    let mut read = object(r#"{"contents":[],"ttlMs":-1,"_meta":{"a":1}}"#);
    result_for_modern(method::READ_RESOURCE, &mut read, Some(&Json::from("s")));
    let expected = r#"{"contents":[],"ttlMs":0,"_meta":{"a":1,"io.modelcontextprotocol/serverInfo":"s"},"resultType":"complete","cacheScope":"private"}"#;
    assert_eq!(read.to_string(), expected);
    let missing = error_for_modern(RpcError::new(-32002, "no"), Some("a://b"));
    assert_eq!((missing.code(), missing.data().unwrap().to_string()), (-32602, r#"{"uri":"a://b"}"#.into()));
}

#[test]
fn a_need_for_a_url_keeps_all_but_its_legacy_code() {
    let error = error_for_modern(RpcError::new(-32042, "sign in").with_data(object(r#"{"a":1}"#)), None);
    assert_eq!((error.code(), &*error.message()), (-32603, "sign in"));
    assert_eq!(error.data().unwrap().to_string(), r#"{"a":1}"#);
}

#[test]
fn tasks_do_not_cross_eras() {
    let both = r#"{"tasks":{},"extensions":{"io.modelcontextprotocol/tasks":{},"x/y":{}}}"#;
    let client = ClientCapabilities::new(Json::parse(both).unwrap(), V2026_07_28);
    assert_eq!(client.for_era(Era::Modern).to_string(), both);
    assert_eq!(client.for_era(Era::Legacy).to_string(), r#"{"extensions":{"x/y":{}}}"#);
    let server = || object(&format!(r#"{{"capabilities":{both}}}"#));
    assert!(!initialize_result(server(), V2025_11_25).to_string().contains("protocol/tasks"));
    assert!(!discover_result(server(), Revision::ALL).to_string().contains(r#""tasks""#));
}

#[test]
fn a_client_is_asked_only_what_it_declared() {
    let lacks = |declared: &'static str, revision, method, params| {
        let refusal = ClientCapabilities::new(Json::parse(declared).unwrap(), revision)
            .allow(&Request::new(method, object(params)));
        refusal.err().map(|error| {
            error.data().unwrap().to_object().unwrap().get("requiredCapabilities").unwrap().to_string()
        })
    };
    let url = r#"{"mode":"url"}"#;
    assert_eq!(lacks(r#"{"elicitation":{}}"#, V2026_07_28, method::ELICIT, "{}"), None);
    assert_eq!(lacks(r#"{"elicitation":{"url":{}}}"#, V2025_11_25, method::ELICIT, url), None);
    for (declared, revision, method, params, required) in [
        ("{}", V2026_07_28, method::ELICIT, "{}", r#"{"elicitation":{}}"#),
        (r#"{"elicitation":{}}"#, V2025_03_26, method::ELICIT, "{}", r#"{"elicitation":{}}"#),
        (r#"{"elicitation":{}}"#, V2026_07_28, method::ELICIT, url, r#"{"elicitation":{"url":{}}}"#),
        (
            r#"{"elicitation":{"url":{}}}"#,
            V2026_07_28,
            method::ELICIT,
            "{}",
            r#"{"elicitation":{"form":{}}}"#,
        ),
        (
            r#"{"sampling":{}}"#,
            V2026_07_28,
            method::SAMPLE,
            r#"{"tools":[]}"#,
            r#"{"sampling":{"tools":{}}}"#,
        ),
        (r#"{"sampling":{}}"#, V2026_07_28, method::LIST_ROOTS, "{}", r#"{"roots":{}}"#),
    ] {
        assert_eq!(lacks(declared, revision, method, params).as_deref(), Some(required));
    }
}

fn question(revision: Revision, method: &str, params: Value) -> Result<Value, RpcError> {
    let mut question = Request::new(method, object(&params.to_string()));
    question_for(revision, &mut question, || "minted".into())?;
    Ok(serde_json::from_str(&question.params().to_string()).unwrap())
}

#[test]
fn a_url_question_gains_or_loses_its_id() {
    let gained = question(V2025_11_25, method::ELICIT, json!({"mode": "url"})).unwrap();
    assert_eq!(gained, json!({"mode": "url", "elicitationId": "minted"}));
    assert_eq!(question(V2026_07_28, method::ELICIT, gained).unwrap(), json!({"mode": "url"}));
}

#[test]
fn older_forms_get_titled_choices_their_way_and_no_multiple_choice() {
    let form = |field: Value| {
        question(V2025_06_18, method::ELICIT, json!({"requestedSchema": {"properties": {"f": field}}}))
    };
    let titled = form(json!({"type": "string", "oneOf": [{"const": "r", "title": "Red"}]})).unwrap();
    assert_eq!(
        titled["requestedSchema"]["properties"]["f"],
        json!({"type": "string", "enum": ["r"], "enumNames": ["Red"]})
    );
    assert!(form(json!({"type": "array"})).unwrap_err().message().contains("multiple choice"));
}

#[test]
fn older_sampling_holds_one_block_to_a_message() {
    let blocks = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
    let asked =
        question(V2025_06_18, method::SAMPLE, json!({"messages": [{"role": "user", "content": blocks}]}))
            .unwrap();
    assert_eq!(
        asked["messages"],
        json!([{"role": "user", "content": blocks[0]}, {"role": "user", "content": blocks[1]}])
    );
    let mut answer = object(&json!({"content": blocks}).to_string());
    answer_for(V2025_06_18, method::SAMPLE, &mut answer).unwrap();
    assert_eq!(answer.to_string(), r#"{"content":{"type":"text","text":"a\nb"}}"#);
}
