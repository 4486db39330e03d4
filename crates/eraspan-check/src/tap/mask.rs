//! Keeps credentials out of the record.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use bytes::Bytes;
use eraspan::{Json, Object};
use eraspan_proto::{detect, header};
use http::HeaderMap;
use http::header::CONTENT_TYPE;

/// A credential can have any name, so only these headers, and those with the prefixes below, are shown.
const SHOWN: &str = "accept allow cache-control connection content-encoding content-length content-type date expires \
    host keep-alive last-event-id mcp-method mcp-name mcp-protocol-version origin pragma retry-after server \
    traceparent transfer-encoding user-agent vary via www-authenticate x-accel-buffering x-powered-by x-request-id";
const SHOWN_PREFIXES: &[&str] = &["accept-", "access-control-", "sec-fetch-", header::PARAM_PREFIX];
const URL_HEADERS: &[&str] = &["content-location", "location", "referer"];
pub(super) const FORM: &str = "application/x-www-form-urlencoded";
/// OAuth passes through the tap when it shares the server's origin.
const OAUTH_KEYS: &[&str] =
    &["access_token", "client_secret", "id_token", "refresh_token", "registration_access_token"];

/// Equal values get equal tags within one run, so a session can be followed. The key is never written.
fn masked(value: &[u8]) -> String {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("***{:04x}", KEY.hash_one(value) & 0xffff)
}

fn pairs(query: &str) -> String {
    let pair = |pair: &str| match pair.split_once('=') {
        // Base64 ends in `=` too, and is then no name.
        Some((name, value)) if !value.trim_matches('=').is_empty() => {
            format!("{name}={}", masked(value.as_bytes()))
        }
        _ => masked(pair.as_bytes()),
    };
    query.split('&').map(pair).collect::<Vec<_>>().join("&")
}

/// Masks the user, the values of the query and the fragment.
pub(super) fn url(url: &str) -> String {
    let (base, rest) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let mut shown = base.to_owned();
    if let Some((scheme, after)) = base.split_once("//")
        && let Some(at) = after.split('/').next().and_then(|authority| authority.rfind('@'))
    {
        shown = format!("{scheme}//{}{}", masked(&after.as_bytes()[..at]), &after[at..]);
    }
    match rest.split_at_checked(1) {
        Some((mark, query)) => format!("{shown}{mark}{}", pairs(query)),
        None => shown,
    }
}

pub(super) fn headers(headers: &HeaderMap) -> Object {
    let mut shown = BTreeMap::<&str, Vec<String>>::new();
    for (name, value) in headers {
        let (name, text) = (name.as_str(), String::from_utf8_lossy(value.as_bytes()));
        let is_shown = SHOWN.split(' ').any(|shown| shown == name)
            || SHOWN_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        shown.entry(name).or_default().push(match text.split_once(' ') {
            _ if is_shown => text.to_string(),
            _ if URL_HEADERS.contains(&name) => url(&text),
            Some((scheme @ ("Basic" | "Bearer" | "DPoP"), token)) => {
                format!("{scheme} {}", masked(token.as_bytes()))
            }
            _ => masked(value.as_bytes()),
        });
    }
    shown.into_iter().map(|(name, values)| (name.to_owned(), Json::from(values.join(", ")))).collect()
}

pub(super) fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|value| detect::is_media_type(value.as_bytes(), media_type))
}

/// Masks a form's values and OAuth's tokens. A JSON-RPC message is left as it is.
pub(super) fn body(body: Bytes, is_form: bool) -> Bytes {
    match Object::parse(body.clone()) {
        Ok(mut object) => {
            for key in OAUTH_KEYS {
                if let Some(token) = object.get(key) {
                    object.set(*key, masked(token.as_str().unwrap_or_default().as_bytes()));
                }
            }
            object.to_json().into()
        }
        Err(_) if is_form && !body.is_empty() => pairs(&String::from_utf8_lossy(&body)).into(),
        Err(_) => body,
    }
}
