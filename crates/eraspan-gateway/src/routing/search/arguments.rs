//! Reads the arguments of our own tools. Each error is for a model, and says what to send instead.

use eraspan::{Json, Object, Request};

use super::SEARCH;

pub(super) const MAX_QUERY_CHARACTERS: usize = 2_000;
pub(super) const DEFAULT_LIMIT: usize = 10;
pub(super) const MAX_LIMIT: usize = 50;
pub(super) const MAX_NAMES: usize = 50;
const MAX_NAME_CHARACTERS: usize = 1_000;
/// One character of a JSON string takes at most this many bytes, as an escaped surrogate pair.
const MAX_CHARACTER_BYTES: usize = 12;

pub(super) fn of(request: &Request) -> Result<Object, String> {
    let Some(arguments) = request.params().present("arguments") else { return Ok(Object::new()) };
    arguments
        .to_object()
        .ok_or_else(|| "The arguments must be a JSON object, as this tool's schema shows.".into())
}

/// A string of at most this many characters. A far longer one is not even decoded.
fn text(value: &Json, key: &str, max_characters: usize) -> Result<String, String> {
    if !value.is_string() {
        return Err(format!("\"{key}\" must be a string."));
    }
    let may_fit = value.as_bytes().len() <= max_characters * MAX_CHARACTER_BYTES + 2;
    match may_fit.then(|| value.as_str().unwrap_or_default()) {
        Some(text) if text.chars().count() <= max_characters => Ok(text.trim().to_owned()),
        _ => Err(format!("\"{key}\" is longer than {max_characters} characters.")),
    }
}

/// Some hosts fill in null or "" for what the model left out.
fn optional_text(arguments: &Object, key: &str, max_characters: usize) -> Result<Option<String>, String> {
    let given = arguments.present(key).map(|value| text(&value, key, max_characters)).transpose()?;
    Ok(given.filter(|text| !text.is_empty()))
}

pub(super) fn query(arguments: &Object) -> Result<String, String> {
    let query = optional_text(arguments, "query", MAX_QUERY_CHARACTERS);
    query.and_then(|query| query.ok_or_else(|| "\"query\" is empty.".into())).map_err(|why| {
        format!(
            "{why} Say in a few words what the tool should do, as in {{\"query\": \"create a pull request\"}}, or give a \
             server's name as the query to see its tools."
        )
    })
}

pub(super) fn server(arguments: &Object) -> Result<Option<String>, String> {
    optional_text(arguments, "server", MAX_NAME_CHARACTERS)
        .map_err(|why| format!("{why} Leave it out to search all."))
}

/// Models also write a number as `5.0` or `"5"`. A larger one than is allowed gets the most.
pub(super) fn limit(arguments: &Object) -> Result<usize, String> {
    let Some(limit) = arguments.present("limit") else { return Ok(DEFAULT_LIMIT) };
    let number =
        (limit.as_bytes().len() <= 32).then(|| limit.to_string().trim_matches('"').parse::<f64>().ok());
    match number.flatten() {
        Some(number) if number >= 1.0 && number.fract() == 0.0 => Ok((number as usize).min(MAX_LIMIT)),
        _ => Err(format!(
            "\"limit\" must be a whole number from 1 to {MAX_LIMIT}. Leave it out for {DEFAULT_LIMIT}."
        )),
    }
}

pub(super) fn name(arguments: &Object) -> Result<String, String> {
    let name = optional_text(arguments, "name", MAX_NAME_CHARACTERS);
    name.and_then(|name| name.ok_or_else(|| "\"name\" is missing.".into()))
        .map_err(|why| format!("{why} Give a tool's name as {SEARCH} shows it."))
}

/// Each name once. One name need not be in an array.
pub(super) fn names(arguments: &Object) -> Result<Vec<String>, String> {
    let wrong =
        || format!("\"names\" must be an array of 1 to {MAX_NAMES} tools' names, as {SEARCH} shows them.");
    let given =
        arguments.present("names").filter(|names| names.as_bytes().len() <= MAX_NAMES * MAX_NAME_CHARACTERS);
    let items = given.map(|given| given.to_array().unwrap_or_else(|| vec![given])).unwrap_or_default();
    if !(1..=MAX_NAMES).contains(&items.len()) {
        return Err(wrong());
    }
    let mut names = Vec::new();
    for item in &items {
        let name = text(item, "names", MAX_NAME_CHARACTERS).map_err(|_| wrong())?;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    Ok(names)
}
