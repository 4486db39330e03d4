//! Generates JSON Schemas from Rust types in the forms that MCP requires, checks JSON against schemas, and decodes it.

#[cfg(feature = "validation")]
mod faults;
mod integers;
mod validator;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, ReplaceBoolSchemas};
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub use self::validator::Validator;
use crate::{Error, ErrorKind, Json, Result};

/// Reads a value, in which a whole number such as `5.0` counts as an integer. The error names the field.
pub fn decode<T: DeserializeOwned>(json: &Json) -> Result<T, String> {
    // Rewriting numbers and tracking the path cost time, so they are done only after an error.
    json.decode().or_else(|_| {
        let rewritten = integers::with_plain_integers(json);
        let mut reader = serde_json::Deserializer::from_slice(rewritten.as_ref().unwrap_or(json).as_bytes());
        serde_path_to_error::deserialize(&mut reader).map_err(|error| match error.path().to_string() {
            path if path == "." => cause(error.inner()),
            path => format!("field `{path:.200}`: {}", cause(error.inner())),
        })
    })
}

/// The error without its position, which means nothing to a sender who wrote no text.
fn cause(error: &serde_json::Error) -> String {
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    format!("{:.500}", cause.replace("recursion limit exceeded", "it is nested more than 127 levels deep"))
}

/// Writes a value as JSON.
pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Json> {
    let unfit =
        |error| Error::new(ErrorKind::Internal, format!("a value cannot be written as JSON: {error}"));
    Json::encode(value).map_err(unfit)
}

/// Many hosts follow no `$ref`, so only a recursive type keeps any.
fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Map<String, Value> {
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    // The legacy era wants each field's schema to be an object, and a `Value` has `true`.
    let mut as_objects = ReplaceBoolSchemas::default();
    as_objects.skip_additional_properties = true;
    let settings = settings.with_transform(as_objects).with_transform(RecursiveTransform(omit_number_format));
    let mut schema = std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
    schema.shift_remove("title");
    schema
}

/// Formats such as `uint32` are no part of JSON Schema, and strict validators refuse them.
fn omit_number_format(schema: &mut Schema) {
    let format = schema.get("format").and_then(Value::as_str).unwrap_or_default();
    if matches!(format.trim_end_matches(char::is_numeric), "int" | "uint" | "float" | "double") {
        schema.ensure_object().shift_remove("format");
    }
}

/// The schema of what `T` reads.
pub fn of_input<T: JsonSchema>() -> Map<String, Value> {
    let mut schema = generate::<T>(
        SchemaSettings::draft2020_12().with_transform(RecursiveTransform(omit_in_place_of_null)),
    );
    schema.entry("type").or_insert("object".into());
    schema
}

/// [`of_input`], in which an `Option` may be null too. Models often send that, and `T` reads it.
pub fn of_input_with_nulls<T: JsonSchema>() -> Json {
    Value::Object(generate::<T>(SchemaSettings::draft2020_12())).into()
}

/// The schema of what `T` writes, or `Option<T>` if `is_optional`.
pub fn of_output<T: JsonSchema>(is_optional: bool) -> Json {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    Value::Object(if is_optional { generate::<Option<T>>(settings) } else { generate::<T>(settings) }).into()
}

/// A schema's fields, each with whether it is required.
pub fn fields(schema: &Map<String, Value>) -> impl Iterator<Item = (&str, &Value, bool)> {
    let required = schema.get("required").and_then(Value::as_array);
    let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    fields.map(move |(name, field)| {
        (name.as_str(), field, required.into_iter().flatten().any(|other| other == name))
    })
}

/// An optional field may be left out, so it need not allow null too: forms, headers and some models cannot take that.
fn omit_in_place_of_null(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    let optional = fields.filter(|(name, _)| !required.iter().any(|other| other == *name));
    for field in optional.filter_map(|(_, field)| field.as_object_mut()) {
        for (key, null) in
            [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({"type": "null"}))]
        {
            let Some(Value::Array(choices)) = field.get_mut(key) else { continue };
            choices.retain(|choice| *choice != null);
            match (key, &mut choices[..]) {
                ("type", [only]) => field[key] = only.take(),
                ("anyOf", [Value::Object(only)]) => {
                    let only = std::mem::take(only);
                    field.shift_remove(key);
                    only.into_iter().for_each(|(key, value)| _ = field.entry(key).or_insert(value));
                }
                _ => {}
            }
        }
        field.retain(|key, value| key != "default" || !value.is_null());
    }
}

/// The strings that an enum's schema allows, each with its title.
pub fn choices(field: &Value) -> Vec<(&str, Option<&str>)> {
    let variants = field["oneOf"].as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
    let mut choices = Vec::new();
    for variant in variants {
        let title = variant["title"].as_str().or(variant["description"].as_str());
        choices.extend(variant["const"].as_str().map(|value| (value, title)));
        choices.extend(
            variant["enum"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .map(|value| (value, None)),
        );
    }
    choices
}

/// The schema of a form, which allows only flat fields and a few keywords.
pub fn of_form<T: JsonSchema>() -> Result<Json> {
    let unfit = |what: String| {
        let message = format!(
            "{} cannot be a form: {what}; use a struct of strings, numbers, booleans, plain enums and lists of those enums",
            T::schema_name()
        );
        Error::new(ErrorKind::Internal, message)
    };
    let schema = of_input::<T>();
    if schema["type"] != "object" || schema.contains_key("oneOf") {
        return Err(unfit("it is no struct".into()));
    }
    let convert = |(name, field, _): (&str, &Value, bool)| {
        Ok((
            name.to_owned(),
            form_field(field).ok_or_else(|| unfit(format!("its field `{name}` is nested")))?,
        ))
    };
    let mut form =
        json!({"type": "object", "properties": fields(&schema).map(convert).collect::<Result<Map<_, _>>>()?});
    if let Some(required) = schema.get("required") {
        form["required"] = required.clone();
    }
    Ok(form.into())
}

fn form_field(field: &Value) -> Option<Value> {
    const KEPT: [&str; 10] = [
        "title",
        "description",
        "default",
        "enumNames",
        "minimum",
        "maximum",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
    ];
    let mut converted = match field["type"].as_str() {
        Some("array") => json!({"type": "array", "items": selection(&field["items"], "anyOf")?}),
        Some(kind @ ("string" | "number" | "integer" | "boolean")) => {
            selection(field, "oneOf").unwrap_or(json!({"type": kind}))
        }
        _ => selection(field, "oneOf")?,
    };
    for (key, value) in field.as_object()? {
        let is_known_format =
            key == "format" && matches!(value.as_str(), Some("email" | "uri" | "date" | "date-time"));
        if is_known_format || KEPT.contains(&key.as_str()) {
            converted[key] = value.clone();
        }
    }
    Some(converted)
}

/// An enum as a form writes it. Choices with titles stand under `titled_key`.
fn selection(field: &Value, titled_key: &str) -> Option<Value> {
    let has_data = |variant: &Value| variant["type"] != "string";
    let choices = Some(choices(field)).filter(|choices| !choices.is_empty())?;
    if field["oneOf"].as_array().is_some_and(|variants| variants.iter().any(has_data)) {
        return None;
    }
    if choices.iter().all(|(_, title)| title.is_none()) {
        return Some(
            json!({"type": "string", "enum": choices.iter().map(|(value, _)| value).collect::<Vec<_>>()}),
        );
    }
    let titled =
        choices.iter().map(|(value, title)| json!({"const": value, "title": title.unwrap_or(value)}));
    Some(json!({"type": "string", titled_key: titled.collect::<Vec<_>>()}))
}

/// Gives a text the type that its field has, where arguments can only be texts.
pub fn typed(field: Option<&Value>, text: &str) -> Json {
    let wants_text = field.is_none_or(|field| field["type"].is_null() || field["type"] == "string");
    (!wants_text).then(|| Json::parse(text.to_owned()).ok()).flatten().unwrap_or_else(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_too_deep_to_decode_names_the_limit() {
        let nested = |depth| decode::<Value>(&Json::parse("[".repeat(depth) + &"]".repeat(depth)).unwrap());
        assert!(nested(127).is_ok());
        assert!(nested(128).unwrap_err().ends_with("nested more than 127 levels deep"));
    }
}
