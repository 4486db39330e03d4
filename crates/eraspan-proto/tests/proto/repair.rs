use eraspan_proto::message::{Message, Payload};
use eraspan_proto::{Json, ListKind, repair};
use proptest::prelude::*;
use serde_json::{Value, json};

fn repaired(kind: ListKind, item: &Value) -> Result<Option<Value>, String> {
    let repaired = repair::item(kind, &Json::parse(item.to_string()).unwrap())?;
    Ok(repaired.map(|repaired| serde_json::from_slice(repaired.item.as_bytes()).unwrap()))
}

#[test]
fn an_input_schema_is_repaired_where_its_meaning_is_certain() {
    let with = |schema: &Value| json!({"name": "t", "inputSchema": schema});
    let nested = |empty: Value| json!({"type": "object", "required": [], "properties": {"a": {"anyOf": [{"properties": empty}], "default": []}, "b": empty}});
    for (written, expected) in [
        (json!(null), json!({"type": "object"})),
        (json!([]), json!({"type": "object"})),
        (json!({"anyOf": [{}]}), json!({"anyOf": [{}], "type": "object"})),
        (json!({"type": ["object", "null"], "required": null}), json!({"type": "object"})),
        (json!({"type": "object", "properties": []}), json!({"type": "object", "properties": {}})),
        (nested(json!([])), nested(json!({}))),
    ] {
        assert_eq!(repaired(ListKind::Tools, &with(&written)), Ok(Some(with(&expected))));
    }
    for hopeless in
        [json!("x"), json!({"type": "array"}), json!({"properties": ["a"]}), json!({"required": "a"})]
    {
        assert!(repaired(ListKind::Tools, &with(&hopeless)).is_err(), "{hopeless}");
    }
}

#[test]
fn an_optional_field_of_the_wrong_type_is_removed_and_an_unknown_one_stays() {
    let resource = json!({"uri": "x://1", "title": null, "size": "1", "icons": [{"src": "i", "sizes": "any"}, {}], "own": null,
        "annotations": {"priority": 2, "lastModified": "2026-01-01T00:00:00", "audience": ["user"]}});
    let expected = json!({"uri": "x://1", "name": "x://1", "icons": [{"src": "i", "sizes": ["any"]}], "own": null, "annotations": {"audience": ["user"]}});
    assert_eq!(repaired(ListKind::Resources, &resource), Ok(Some(expected)));
    let prompt = |argument| json!({"name": "p", "arguments": [argument]});
    let written = prompt(json!({"name": "a", "required": "yes"}));
    assert_eq!(repaired(ListKind::Prompts, &written), Ok(Some(prompt(json!({"name": "a"})))));
    assert!(repaired(ListKind::Prompts, &prompt(json!("a"))).is_err());
}

#[test]
fn capabilities_are_repaired_and_an_extensions_own_arrays_are_not() {
    let opening = |empty: Value| {
        let declared = json!({"roots": empty, "sampling": {"own": []}, "elicitation": {"form": empty}, "tasks": {"requests": {"sampling": {"createMessage": empty}}},
            "extensions": {"a": empty, "b": {"mimeTypes": []}}, "own": []});
        json!({"capabilities": declared})
    };
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": opening(json!([]))});
    let (Ok(Payload::Single(Message::Request(_, request))), true) =
        repair::parse(Ok(message.to_string().into()))
    else {
        panic!("it was not repaired")
    };
    assert_eq!(serde_json::from_str::<Value>(&request.params().to_string()).unwrap(), opening(json!({})));
}

#[test]
fn only_an_empty_array_stands_for_params_also_in_a_batch() {
    let ping = |params| json!({"jsonrpc": "2.0", "id": 1, "method": "ping", "params": params});
    let (Ok(Payload::Batch(batch)), true) =
        repair::parse(Ok(json!([ping(json!([])), ping(json!([1]))]).to_string().into()))
    else {
        panic!("it was not repaired")
    };
    assert_eq!(batch.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn an_output_schema_that_no_client_can_compile_is_removed() {
    let tool = |property: Value| {
        let output = json!({"type": "object", "properties": {"type": property}, "$defs": {"A": {}}});
        json!({"name": "t", "inputSchema": {"type": "object"}, "outputSchema": output})
    };
    for valid in [json!({"$ref": "#/$defs/A"}), json!({"type": ["null", "string"], "const": {"type": "own"}})]
    {
        assert_eq!(repaired(ListKind::Tools, &tool(valid)), Ok(None));
    }
    for broken in [json!({"$ref": "#/$defs/B"}), json!({"anyOf": [{"type": "str"}]})] {
        assert!(repaired(ListKind::Tools, &tool(broken)).unwrap().unwrap().get("outputSchema").is_none());
    }
}

fn items() -> impl Strategy<Value = Value> {
    let keys = || {
        let all = "inputSchema outputSchema annotations icons arguments title type properties required items anyOf src name";
        prop::sample::select(all.split(' ').collect::<Vec<_>>())
    };
    let object = |members: Vec<(&str, Value)>| members.into_iter().collect::<Value>();
    let leaf =
        prop::sample::select(vec![json!(null), json!([]), json!({}), json!(true), json!(1), json!("object")]);
    let value = leaf.prop_recursive(3, 16, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((keys(), inner), 0..4).prop_map(object)
        ]
    });
    prop::collection::vec((keys(), value), 0..4).prop_map(object)
}

proptest! {
    #[test]
    fn a_repaired_item_needs_no_second_repair(item in items(), kind in prop::sample::select(ListKind::ALL)) {
        if let Ok(Some(once)) = repaired(kind, &item) {
            prop_assert_eq!(repaired(kind, &once), Ok(None));
            prop_assert!(kind != ListKind::Tools || once["inputSchema"]["type"] == "object");
        }
    }
}
