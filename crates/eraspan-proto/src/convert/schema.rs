//! Legacy revisions allow a tool only object schemas.

use crate::json::{skip_space, skip_string};
use crate::{Json, Object};

/// Whether legacy clients see this tool's output as `{"result": …}`.
pub fn has_wrapped_output(tool: &Object) -> bool {
    tool.object("outputSchema").is_some_and(|schema| schema.str("type").as_deref() != Some("object"))
}

/// Returns whether the tool changed.
pub(super) fn tool_for_legacy(tool: &mut Object) -> bool {
    let mut changed = false;
    if has_wrapped_output(tool)
        && let Some(schema) = tool.object("outputSchema")
    {
        let wrapped = wrap(schema.into_owned());
        tool.set("outputSchema", wrapped);
        changed = true;
    }
    for key in ["inputSchema", "outputSchema"] {
        changed |= tool.object_mut(key).is_some_and(spell_out_boolean_properties);
    }
    changed
}

fn wrap(mut schema: Object) -> Object {
    let mut wrapper = Object::new();
    // A schema with an `$id` is the root of its own references wherever it stands.
    let is_own_root = schema.contains("$id");
    if let Some(dialect) = if is_own_root { schema.get("$schema") } else { schema.take("$schema") } {
        wrapper.set("$schema", dialect);
    }
    let inner = if is_own_root { schema.to_json() } else { rebase_references(&schema.to_json()) };
    wrapper
        .with("type", "object")
        .with("properties", Object::new().with("result", inner))
        .with("required", Json::array(["result"]))
}

/// Points each `"$ref": "#…"` at the schema's new place.
fn rebase_references(schema: &Json) -> Json {
    let bytes = schema.as_bytes();
    let mut out = Vec::with_capacity(bytes.len());
    let (mut at, mut after_ref) = (0, false);
    while let Some(start) = memchr::memchr(b'"', &bytes[at..]).map(|offset| at + offset) {
        let Ok(end) = skip_string(bytes, start) else { break };
        out.extend_from_slice(&bytes[at..start]);
        let string = Json::from_valid(bytes[start..end].to_vec());
        let text = string.as_str().unwrap_or_default();
        match text
            .strip_prefix('#')
            .filter(|pointer| after_ref && (pointer.is_empty() || pointer.starts_with('/')))
        {
            Some(pointer) => {
                out.extend_from_slice(Json::from(format!("#/properties/result{pointer}")).as_bytes())
            }
            None => out.extend_from_slice(string.as_bytes()),
        }
        after_ref = text == "$ref" && bytes.get(skip_space(bytes, end)) == Some(&b':');
        at = end;
    }
    out.extend_from_slice(&bytes[at..]);
    Json::from_valid(out)
}

/// `true` and `false` are schemas too, but a strict legacy client rejects the whole list over one.
fn spell_out_boolean_properties(schema: &mut Object) -> bool {
    let Some(properties) = schema.object("properties") else { return false };
    if properties.iter().all(|(_, property)| property.as_bool().is_none()) {
        return false;
    }
    let spell_out = |property: Json| match property.as_bool() {
        Some(true) => Json::literal("{}"),
        Some(false) => Json::literal(r#"{"not":{}}"#),
        None => property,
    };
    let properties: Object =
        properties.iter().map(|(name, property)| (name.into_owned(), spell_out(property))).collect();
    schema.set("properties", properties);
    true
}
