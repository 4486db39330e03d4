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

pub(super) fn wrap(wrapper: &Wrapper<'_>, dialect: Dialect, name: &str, entry: &mut Value) -> Original {
    let url_key = launch::url_key(entry).unwrap_or("url");
    let headers_key = if dialect == Dialect::Codex { "http_headers" } else { "headers" };
    let mut original = Original { url_key: Some(url_key.into()), ..Original::default() };
    let Some(place) = launch::place_mut(entry) else { return original };
    let mut words = wrapper.words(name);
    words.push("--remote".into());

    let mut variables =
        Map::from_iter([(URL_VARIABLE.into(), place.shift_remove(url_key).unwrap_or_default())]);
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

/// The URL and the headers are taken as they are now, since their user may have changed a token.
pub(super) fn unwrap(entry: &mut Value, original: &Original) {
    let is_sse = launch::flag(&launch::texts(entry), "--transport") == Some("sse-only");
    let Some(place) = launch::place_mut(entry) else { return };
    let variables = ["env", "environment"].into_iter().find_map(|key| place.shift_remove(key));
    place.retain(|key, _| !["command", "args", "env_vars"].contains(&key.as_str()));
    // With no record of the entry, these are the usual words.
    if let Some(kind) = place.get_mut("type") {
        *kind = match (kind == "local", is_sse) {
            (true, _) => "remote",
            (false, true) => "sse",
            (false, false) => "http",
        }
        .into();
    }
    place.extend(original.members.clone());
    let headers_key = if original.members.contains_key("http_headers") { "http_headers" } else { "headers" };
    for (variable, value) in variables.as_ref().and_then(Value::as_object).into_iter().flatten() {
        if variable == URL_VARIABLE {
            place.insert(original.url_key.clone().unwrap_or("url".into()), value.clone());
        } else if variable.starts_with(HEADER_VARIABLE)
            && let Some((header, value)) = value.as_str().and_then(|line| line.split_once(':'))
            && let Value::Object(headers) = place.entry(headers_key).or_insert(Map::new().into())
        {
            headers.insert(header.into(), value.strip_prefix(' ').unwrap_or(value).into());
        }
    }
}
