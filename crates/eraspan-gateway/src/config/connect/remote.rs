//! Turns a host's entry for a URL into one that starts eraspan, and back.
//!
//! The URL and the headers move into the entry's variables. There the host still fills in its own placeholders, and
//! other users of the machine cannot read them, as they could among the arguments.

use serde_json::{Map, Value};

use super::launch::{self, URL_KEYS};
use super::record::Original;
use super::wrap::Wrapper;
use crate::config::dialect::Dialect;

pub(in crate::config) const URL_VARIABLE: &str = "ERASPAN_URL";
/// It is followed by a number, and holds `Name: value`.
pub(in crate::config) const HEADER_VARIABLE: &str = "ERASPAN_HEADER_";

/// The key that the URL had, where that is not the host's usual one.
const URL_KEY_VARIABLE: &str = "ERASPAN_URL_KEY";

const TYPE_KEYS: [&str; 3] = ["type", "transportType", "transport"];
/// Keys for which the host logs in or makes headers itself.
const LOGIN_KEYS: [&str; 9] = [
    "oauth",
    "auth",
    "authProviderType",
    "headersHelper",
    "http_headers_helper",
    "bearer_token",
    "scopes",
    "oauth_resource",
    "env",
];

pub(super) fn is_wrapped(entry: &Value) -> bool {
    let words = launch::texts(entry);
    launch::starts_with_wrapper(&words) && launch::has_flag(&words, "--remote")
}

/// A key that would have no effect behind eraspan.
pub(super) fn unmovable_key(entry: &Value) -> Option<&'static str> {
    let has = |table: &Value, key: &str| !matches!(table[key], Value::Null | Value::Bool(false));
    LOGIN_KEYS.into_iter().find(|key| has(entry, key) || has(launch::place(entry), key))
}

/// Whether the entry names a transport that eraspan speaks, or none.
pub(super) fn is_http(entry: &Value) -> bool {
    !launch::place(entry)["type"].as_str().is_some_and(|kind| ["ws", "websocket", "sdk"].contains(&kind))
}

/// Whether the entry has more URLs than the one that its variables could hold.
pub(super) fn has_several_urls(entry: &Value) -> bool {
    URL_KEYS.into_iter().filter(|key| launch::place(entry)[key].is_string()).count() > 1
}

fn usual_url_key(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Gemini => "httpUrl",
        Dialect::Windsurf => "serverUrl",
        _ => "url",
    }
}

fn headers_key(dialect: Dialect) -> &'static str {
    if dialect == Dialect::Codex { "http_headers" } else { "headers" }
}

/// The URL and each header's value in a wrapped entry, by the name of its variable. Any of them may be a secret.
pub(super) fn secrets(entry: &Value) -> impl Iterator<Item = (&String, &str)> {
    let tables = ["env", "environment"].into_iter().filter_map(|key| launch::place(entry)[key].as_object());
    tables.flatten().filter_map(|(variable, value)| match value.as_str()? {
        url if variable == URL_VARIABLE => Some((variable, url)),
        line if variable.starts_with(HEADER_VARIABLE) => Some((variable, split_header(line)?.1)),
        _ => None,
    })
}

fn split_header(line: &str) -> Option<(&str, &str)> {
    line.split_once(':').map(|(name, value)| (name, value.strip_prefix(' ').unwrap_or(value)))
}

pub(super) fn wrap(wrapper: &Wrapper<'_>, dialect: Dialect, name: &str, entry: &mut Value) -> Original {
    let url_key = launch::url_key(entry).unwrap_or("url");
    let headers_key = headers_key(dialect);
    let mut original = Original { url_key: Some(url_key.into()), ..Original::default() };
    let Some(place) = launch::place_mut(entry) else { return original };
    original.key_order = place.keys().cloned().collect();
    let mut words = wrapper.words(name);
    words.push("--remote".into());

    let mut variables =
        Map::from_iter([(URL_VARIABLE.into(), place.shift_remove(url_key).unwrap_or_default())]);
    if url_key != usual_url_key(dialect) {
        variables.insert(URL_KEY_VARIABLE.into(), url_key.into());
    }
    if let Some(Value::Object(headers)) = place.shift_remove(headers_key) {
        original.members.insert(headers_key.into(), Map::new().into());
        for (number, (header, value)) in (1..).zip(headers) {
            let value = value.as_str().map_or_else(|| value.to_string(), String::from);
            variables.insert(format!("{HEADER_VARIABLE}{number}"), format!("{header}: {value}").into());
        }
    }
    for key in TYPE_KEYS {
        let Some(kind) = place.get_mut(key) else { continue };
        if kind == "sse" {
            words.extend(["--transport".into(), "sse-only".into()]);
        }
        let local = if dialect == Dialect::OpenCode { "local" } else { "stdio" };
        original.members.insert(key.into(), std::mem::replace(kind, local.into()));
    }
    for key in URL_KEYS.into_iter().chain(["oauth", "bearer_token_env_var", "env_http_headers"]) {
        original.members.extend(place.shift_remove_entry(key));
    }
    let forwarded = add_codex_headers(&original.members, &mut words);

    place.insert(
        "command".into(),
        if dialect == Dialect::OpenCode { Value::Array(Vec::new()) } else { "".into() },
    );
    place.insert(if dialect == Dialect::OpenCode { "environment" } else { "env" }.into(), variables.into());
    if !forwarded.is_empty() {
        place.insert("env_vars".into(), forwarded.into());
    }
    launch::set_words(entry, words);
    original
}

/// Codex names variables and fills in nothing, so eraspan does. It returns the variables that Codex must pass on.
fn add_codex_headers(members: &Map<String, Value>, words: &mut Vec<Value>) -> Vec<String> {
    let named = members.get("env_http_headers").and_then(Value::as_object).into_iter().flatten();
    let named =
        named.filter_map(|(header, variable)| Some((format!("{header}: "), variable.as_str()?, ":-")));
    let bearer = members.get("bearer_token_env_var").and_then(Value::as_str);
    let mut forwarded = Vec::new();
    for (start, variable, default) in
        named.chain(bearer.map(|name| ("Authorization: Bearer ".into(), name, "")))
    {
        words.extend(["--header".into(), format!("{start}${{{variable}{default}}}").into()]);
        forwarded.push(variable.to_owned());
    }
    forwarded
}

/// The URL, the headers and Codex's variables are taken as they are now, since their user may have changed them.
///
/// The entry alone is enough for that. The record adds the spelling of its type and the order of its keys.
pub(super) fn unwrap(entry: &mut Value, original: &Original, dialect: Dialect) {
    let words = launch::texts(entry);
    let is_sse = launch::flag(&words, "--transport") == Some("sse-only");
    let Some(place) = launch::place_mut(entry) else { return };
    let variables =
        ["env", "environment"].into_iter().find_map(|key| place.shift_remove(key)).unwrap_or_default();
    place.retain(|key, _| !["command", "args", "env_vars"].contains(&key.as_str()));
    for (_, kind) in place.iter_mut().filter(|(key, _)| TYPE_KEYS.contains(&key.as_str())) {
        *kind = match dialect {
            _ if kind == "local" => "remote",
            _ if is_sse => "sse",
            Dialect::Cline => "streamableHttp",
            _ => "http",
        }
        .into();
    }
    place.extend(original.members.clone());
    place.retain(|key, value| key != "bearer_token_env_var" || !value.is_string());
    if let Some(Value::Object(named)) = place.get_mut("env_http_headers") {
        named.clear();
    }
    let url_key = variables[URL_KEY_VARIABLE].as_str().or(original.url_key.as_deref());
    for (variable, value) in variables.as_object().into_iter().flatten() {
        if variable == URL_VARIABLE {
            place.insert(url_key.unwrap_or(usual_url_key(dialect)).into(), value.clone());
        } else if variable.starts_with(HEADER_VARIABLE)
            && let Some((header, value)) = value.as_str().and_then(split_header)
        {
            set_header(place, headers_key(dialect), header, value);
        }
    }
    let lines = words.windows(2).filter(|pair| pair[0] == "--header");
    for (header, value) in lines.filter_map(|pair| split_header(&pair[1])) {
        restore_header_argument(place, dialect, header, value);
    }
    let mut members: Vec<_> = std::mem::take(place).into_iter().collect();
    members
        .sort_by_key(|(key, _)| original.key_order.iter().position(|own| own == key).unwrap_or(usize::MAX));
    place.extend(members);
}

/// The reverse of [`add_codex_headers`]. A header that its user has added to the arguments becomes a plain one.
fn restore_header_argument(place: &mut Map<String, Value>, dialect: Dialect, header: &str, value: &str) {
    let variable_after = |start: &str| {
        let reference = value.strip_prefix(start)?.strip_suffix('}').filter(|_| dialect == Dialect::Codex)?;
        Some(reference.strip_suffix(":-").unwrap_or(reference))
    };
    if let Some(variable) = variable_after("Bearer ${").filter(|_| header == "Authorization") {
        place.insert("bearer_token_env_var".into(), variable.into());
    } else if let Some(variable) = variable_after("${") {
        set_header(place, "env_http_headers", header, variable);
    } else {
        set_header(place, headers_key(dialect), header, value);
    }
}

fn set_header(place: &mut Map<String, Value>, table: &str, header: &str, value: &str) {
    if let Value::Object(headers) = place.entry(table).or_insert(Map::new().into()) {
        headers.insert(header.into(), value.into());
    }
}
