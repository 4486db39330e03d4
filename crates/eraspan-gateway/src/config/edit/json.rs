//! Edits JSON with comments.

use std::collections::HashMap;

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use serde_json::{Map, Value};

use super::differing_starts;
use crate::config::document::JSONC;

/// The text that holds `new`, made from one that holds `old`.
pub fn update(text: &str, old: &Value, new: &Value) -> Option<String> {
    let root = CstRootNode::parse(text, &JSONC).ok()?;
    update_object(&root.object_value()?, old.as_object()?, new.as_object()?)?;
    Some(root.to_string())
}

pub fn source_of(text: &str, keys: &[String], name: &str) -> Option<String> {
    let root = CstRootNode::parse(text, &JSONC).ok()?;
    Some(member(&object_at(&root, keys)?, name)?.value()?.to_string())
}

pub fn restore(
    text: &str,
    keys: &[String],
    name: &str,
    source: &str,
    following: &[String],
) -> Option<String> {
    let root = CstRootNode::parse(text, &JSONC).ok()?;
    let object = object_at(&root, keys)?;
    let next = following.iter().find_map(|name| member(&object, name));
    let place = next.map_or(object.properties().len(), |next| next.property_index());
    let property = member(&object, name).unwrap_or_else(|| object.insert(place, name, CstInputValue::Null));
    // The tree takes no written value, but prints a string's raw text as it is.
    property.set_value("".into());
    property.value()?.as_string_lit()?.set_raw_value(source.to_owned());
    Some(root.to_string())
}

/// A value as people write it on one line.
pub fn one_line(value: &Value) -> String {
    let member =
        |(key, value): (&String, &Value)| format!("{}: {}", Value::from(key.as_str()), one_line(value));
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(one_line).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

/// Of a repeated key, hosts take the last.
fn member(object: &CstObject, name: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|property| property.decoded_name().as_deref() == Some(name))
}

fn object_at(root: &CstRootNode, keys: &[String]) -> Option<CstObject> {
    keys.iter().try_fold(root.object_value()?, |object, key| member(&object, key)?.object_value())
}

fn update_object(object: &CstObject, old: &Map<String, Value>, new: &Map<String, Value>) -> Option<()> {
    let (mut kept, mut dropped) = (HashMap::new(), Vec::new());
    for property in object.properties() {
        match property.decoded_name().filter(|name| new.contains_key(name)) {
            Some(name) => _ = kept.insert(name, property),
            None => dropped.push(property),
        }
    }
    let mut previous: Option<CstObjectProp> = None;
    for (key, value) in new {
        previous = Some(match kept.remove(key).zip(old.get(key)) {
            Some((property, before)) => {
                update_member(&property, before, value)?;
                property
            }
            None => insert_member(object, previous, key, value),
        });
    }
    // Last, since an object that becomes empty loses its line breaks.
    dropped.into_iter().for_each(CstObjectProp::remove);
    Some(())
}

fn update_member(property: &CstObjectProp, old: &Value, new: &Value) -> Option<()> {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old), Value::Object(new)) => update_object(&property.object_value()?, old, new)?,
        (Value::Array(old), Value::Array(new)) => update_array(&property.array_value()?, old, new),
        _ => property.set_value(input(new)),
    }
    Some(())
}

/// Returns the member after which the next one goes.
fn insert_member(
    object: &CstObject,
    previous: Option<CstObjectProp>,
    key: &str,
    value: &Value,
) -> CstObjectProp {
    let is_on_one_line = !object.children().iter().any(CstNode::is_newline);
    // The tree's own insertion would break that line.
    if let Some(previous) = previous.as_ref().filter(|_| is_on_one_line)
        && let Some(text) = previous.value().and_then(|value| value.as_string_lit())
    {
        text.set_raw_value(format!("{}, {}: {}", text.raw_value(), Value::from(key), one_line(value)));
        return previous.clone();
    }
    object.insert(previous.map_or(0, |previous| previous.property_index() + 1), key, input(value))
}

fn update_array(array: &CstArray, old: &[Value], new: &[Value]) {
    if let Some(further) = new.strip_prefix(old).filter(|_| !new.ends_with(old)) {
        return further.iter().for_each(|item| _ = array.append(input(item)));
    }
    let ((old_count, new_count), elements) = (differing_starts(old, new), array.elements());
    let (dropped, added) = (&elements[..old_count], &new[..new_count]);
    let Some(first_kept) = elements.get(old_count).and_then(CstNode::as_string_lit) else {
        added.iter().enumerate().for_each(|(place, item)| _ = array.insert(old_count + place, input(item)));
        return dropped.iter().cloned().for_each(CstNode::remove);
    };
    // The tree's own insertion and removal would move the comments around the first item, and then drop them.
    let before = first_kept.previous_siblings().find(|node| node.as_whitespace().is_none());
    let space = match before.is_some_and(|node| node.is_newline()) {
        true => format!("\n{}", first_kept.indent_text().unwrap_or_default()),
        false => " ".to_owned(),
    };
    let start = dropped.first().map_or(usize::MAX, CstNode::child_index);
    let between: Vec<CstNode> =
        array.children().into_iter().take(first_kept.child_index()).skip(start).collect();
    if between.iter().any(|node| node.is_comment() || !is_erasable(node)) {
        dropped.iter().cloned().for_each(CstNode::remove);
    } else {
        between.into_iter().for_each(erase);
    }
    let added: String = added.iter().map(|item| format!("{},{space}", one_line(item))).collect();
    first_kept.set_raw_value(added + &first_kept.raw_value());
}

fn is_erasable(node: &CstNode) -> bool {
    node.is_trivia() || node.is_comma() || node.as_string_lit().is_some()
}

/// Removes a node and nothing around it.
fn erase(node: CstNode) {
    match node.as_string_lit() {
        Some(text) => text.set_raw_value(String::new()),
        None => node.remove(),
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
