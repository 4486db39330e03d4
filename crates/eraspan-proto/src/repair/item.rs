//! Repairs an item of a list. A strict client rejects a whole list for one invalid item.

use std::collections::HashSet;

use super::{is_empty_array, within, within_each};
use crate::convert::convert_each;
use crate::{Json, ListKind, Object};

/// Schemas that nest deeper are left as they are below this depth.
const MAX_DEPTH: usize = 32;
/// The keywords that hold an object of schemas, one schema, and an array of schemas.
const NAMED_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const SINGLE_SCHEMAS: [&str; 3] = ["additionalProperties", "items", "not"];
const LISTED_SCHEMAS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];

/// An item that had to be changed.
pub struct Repaired {
    pub item: Json,
    /// The fields that were not valid.
    pub fields: Vec<&'static str>,
}

type Field = (&'static str, fn(&Json) -> bool);

const OF_ANY_ITEM: &[Field] =
    &[("title", Json::is_string), ("description", Json::is_string), ("_meta", Json::is_object)];
const OF_RESOURCE: &[Field] = &[("mimeType", Json::is_string), ("size", Json::is_number)];
const OF_ARGUMENT: &[Field] =
    &[("title", Json::is_string), ("description", Json::is_string), ("required", is_bool)];
const OF_ICON: &[Field] = &[
    ("mimeType", Json::is_string),
    ("sizes", are_strings),
    ("theme", |theme| is_one_of(theme, &["light", "dark"])),
];
const OF_EXECUTION: &[Field] =
    &[("taskSupport", |support| is_one_of(support, &["forbidden", "optional", "required"]))];
/// Each hint's default is the cautious one, so leaving one out permits nothing.
const OF_TOOL_ANNOTATIONS: &[Field] = &[
    ("title", Json::is_string),
    ("readOnlyHint", is_bool),
    ("destructiveHint", is_bool),
    ("idempotentHint", is_bool),
    ("openWorldHint", is_bool),
];
const OF_RESOURCE_ANNOTATIONS: &[Field] = &[
    ("audience", |roles| {
        roles.to_array().is_some_and(|roles| roles.iter().all(|role| is_one_of(role, &["user", "assistant"])))
    }),
    ("priority", |priority| {
        priority.to_string().parse().is_ok_and(|number: f64| (0.0..=1.0).contains(&number))
    }),
    ("lastModified", |time| time.as_str().is_some_and(|time| is_rfc_3339(&time))),
];

fn is_bool(value: &Json) -> bool {
    value.as_bool().is_some()
}

fn are_strings(value: &Json) -> bool {
    value.to_array().is_some_and(|items| items.iter().all(Json::is_string))
}

fn is_one_of(value: &Json, names: &[&str]) -> bool {
    value.as_str().is_some_and(|name| names.contains(&&*name))
}

/// The TypeScript SDK takes only this form of ISO 8601, and Python writes others by default.
fn is_rfc_3339(time: &str) -> bool {
    let shape: String = time.chars().map(|sign| if sign.is_ascii_digit() { '0' } else { sign }).collect();
    let Some(rest) = shape.strip_prefix("0000-00-00T00:00:00") else { return false };
    let zone = rest.strip_prefix(".0").map_or(rest, |fraction| fraction.trim_start_matches('0'));
    matches!(zone, "Z" | "+00:00" | "-00:00")
}

/// Gives nothing for a valid item. The error says why one must be left out.
pub fn item(kind: ListKind, item: &Json) -> Result<Option<Repaired>, String> {
    let Some(mut item) = item.to_object() else { return Ok(None) };
    let mut fields = remove_invalid(&mut item, OF_ANY_ITEM);
    let mut note = |field, changed: bool| fields.extend(changed.then_some(field));
    note("icons", icons(&mut item));
    match kind {
        ListKind::Tools => {
            note("inputSchema", input_schema(&mut item)?);
            note("outputSchema", output_schema(&mut item));
            note("annotations", optional_object(&mut item, "annotations", OF_TOOL_ANNOTATIONS));
            note("execution", optional_object(&mut item, "execution", OF_EXECUTION));
        }
        ListKind::Prompts => note("arguments", arguments(&mut item)?),
        ListKind::Resources | ListKind::Templates => {
            if let (None, Some(uri)) = (item.str("name"), item.get(kind.key())) {
                item.set("name", uri);
                note("name", true);
            }
            note("annotations", optional_object(&mut item, "annotations", OF_RESOURCE_ANNOTATIONS));
            fields.extend(remove_invalid(&mut item, OF_RESOURCE));
        }
    }
    Ok((!fields.is_empty()).then(|| Repaired { item: item.to_json(), fields }))
}

/// Removes each optional field that has a value of the wrong kind, such as null, and names those.
fn remove_invalid(holder: &mut Object, fields: &[Field]) -> Vec<&'static str> {
    let is_invalid = |(key, is_valid): &&Field| holder.get(key).is_some_and(|value| !is_valid(&value));
    let invalid: Vec<&str> = fields.iter().filter(is_invalid).map(|(key, _)| *key).collect();
    invalid.iter().for_each(|key| _ = holder.remove(key));
    invalid
}

fn optional_object(holder: &mut Object, key: &'static str, fields: &[Field]) -> bool {
    within(holder, key, |object| !remove_invalid(object, fields).is_empty())
        || !remove_invalid(holder, &[(key, Json::is_object)]).is_empty()
}

fn has_string(value: &Json, key: &str) -> bool {
    value.to_object().is_some_and(|object| object.str(key).is_some())
}

fn icons(item: &mut Object) -> bool {
    let Some(mut icons) = item.array("icons") else { return item.remove("icons") };
    let count = icons.len();
    icons.retain(|icon| has_string(icon, "src"));
    let has_fewer = icons.len() < count;
    if has_fewer {
        item.set("icons", Json::array(icons));
    }
    let repair = |icon: &mut Object| {
        let lone_size = icon.get("sizes").filter(Json::is_string);
        lone_size.iter().for_each(|size| icon.set("sizes", Json::array([size])));
        !remove_invalid(icon, OF_ICON).is_empty() || lone_size.is_some()
    };
    convert_each(item, "icons", repair) || has_fewer
}

fn arguments(prompt: &mut Object) -> Result<bool, String> {
    let Some(arguments) = prompt.get("arguments") else { return Ok(false) };
    if arguments.is_null() || arguments.to_object().is_some_and(|arguments| arguments.is_empty()) {
        return Ok(prompt.remove("arguments"));
    }
    if !arguments.to_array().is_some_and(|all| all.iter().all(|argument| has_string(argument, "name"))) {
        return Err("its \"arguments\" is no array of objects with names".into());
    }
    Ok(convert_each(prompt, "arguments", |argument| !remove_invalid(argument, OF_ARGUMENT).is_empty()))
}

/// Arguments are always an object, so a schema that does not say so means it.
fn input_schema(tool: &mut Object) -> Result<bool, String> {
    let says_nothing = |schema: &Json| is_empty_array(schema) || schema.as_bool() == Some(true);
    let written = tool.present("inputSchema").filter(|schema| !says_nothing(schema));
    let mut schema = written.map_or(Some(Object::new()), |schema| schema.to_object());
    let schema = schema.as_mut().ok_or("its inputSchema is no object")?;
    let mut changed = subschemas(schema, 0);
    if schema.str("type").as_deref() != Some("object") {
        let allows_object = |types: Json| {
            types.to_array().is_some_and(|types| types.iter().any(|one| is_one_of(one, &["object"])))
        };
        if !schema.present("type").is_none_or(allows_object) {
            return Err("its inputSchema is not of the type \"object\"".into());
        }
        schema.set("type", "object");
        changed = true;
    }
    changed |= root_keywords(schema).map_err(|why| format!("its inputSchema has {why}"))?;
    if changed {
        tool.set("inputSchema", schema.to_json());
    }
    Ok(changed)
}

/// A tool works without its `outputSchema`, so one that cannot be repaired is removed.
fn output_schema(tool: &mut Object) -> bool {
    let Some(written) = tool.get("outputSchema") else { return false };
    let Some(mut schema) = written.to_object() else { return tool.remove("outputSchema") };
    let changed = subschemas(&mut schema, 0);
    match root_keywords(&mut schema) {
        Err(_) => tool.remove("outputSchema"),
        Ok(_) if !compiles(&schema, &defined_in(&schema), 0) => tool.remove("outputSchema"),
        Ok(false) if !changed => false,
        Ok(_) => {
            tool.set("outputSchema", schema);
            true
        }
    }
}

/// The references that lead to a schema's own definitions.
fn defined_in(root: &Object) -> HashSet<String> {
    let references = |key| {
        let definitions = root.object(key).unwrap_or_default();
        definitions.iter().map(|(name, _)| format!("#/{key}/{name}")).collect::<Vec<_>>()
    };
    ["$defs", "definitions"].into_iter().flat_map(references).collect()
}

/// The TypeScript SDK compiles each output schema as it lists, and fails for an unknown type or a missing definition.
fn compiles(schema: &Object, defined: &HashSet<String>, depth: usize) -> bool {
    // Below an `$id`, a reference has another base.
    if depth == MAX_DEPTH || depth > 0 && schema.contains("$id") {
        return true;
    }
    let is_type =
        |name: &Json| is_one_of(name, &["array", "boolean", "integer", "null", "number", "object", "string"]);
    let are_types =
        |types: Json| types.to_array().map_or_else(|| is_type(&types), |names| names.iter().all(is_type));
    let is_missing = |reference: &str| {
        let name = reference.strip_prefix("#/$defs/").or(reference.strip_prefix("#/definitions/"));
        name.is_some_and(|name| !name.contains(['/', '~', '%'])) && !defined.contains(reference)
    };
    let named = |key: &&str| {
        schema.object(key).unwrap_or_default().iter().map(|(_, inner)| inner).collect::<Vec<_>>()
    };
    let mut inner = (NAMED_SCHEMAS.iter().flat_map(named))
        .chain(SINGLE_SCHEMAS.iter().filter_map(|key| schema.get(key)))
        .chain(LISTED_SCHEMAS.iter().filter_map(|key| schema.array(key)).flatten());
    schema.get("type").is_none_or(are_types)
        && !schema.str("$ref").is_some_and(|reference| is_missing(&reference))
        && inner.all(|inner| inner.to_object().is_none_or(|inner| compiles(&inner, defined, depth + 1)))
}

/// The two keywords that MCP's own schema has rules for.
fn root_keywords(schema: &mut Object) -> Result<bool, &'static str> {
    let mut changed = false;
    for key in ["properties", "required"] {
        changed |= schema.get(key).is_some_and(|value| value.is_null()) && schema.remove(key);
    }
    // Draft 3 put a boolean there, which says nothing at the root.
    let says_nothing =
        |names: Json| is_bool(&names) || names.to_object().is_some_and(|names| names.is_empty());
    changed |= schema.get("required").is_some_and(says_nothing) && schema.remove("required");
    if schema.get("required").is_some_and(|names| !are_strings(&names)) {
        return Err("a \"required\" that is no array of strings");
    }
    let are_schemas = |all: Object| all.iter().all(|(_, schema)| schema.is_object() || is_bool(&schema));
    if schema.get("properties").is_some_and(|all| !all.to_object().is_some_and(are_schemas)) {
        return Err("\"properties\" that are no object of schemas");
    }
    Ok(changed)
}

/// Replaces `[]` wherever a schema or an object of schemas belongs.
fn subschemas(schema: &mut Object, depth: usize) -> bool {
    if depth == MAX_DEPTH || !schema.to_json().contains_text("[]") {
        return false;
    }
    let deeper = |schema: &mut Object| subschemas(schema, depth + 1);
    let mut changed = false;
    for key in NAMED_SCHEMAS {
        changed |= within(schema, key, |schemas| within_each(schemas, deeper));
    }
    for key in SINGLE_SCHEMAS {
        // Beside this keyword, `"items": []` may be a tuple with no members.
        changed |= (key != "items" || !schema.contains("additionalItems")) && within(schema, key, deeper);
    }
    for key in LISTED_SCHEMAS {
        changed |= convert_each(schema, key, deeper);
    }
    changed
}
