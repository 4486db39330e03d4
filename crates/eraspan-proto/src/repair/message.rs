//! Reads `[]` as the empty object that belongs in a message's envelope, its params or its capabilities.

use bytes::Bytes;

use super::{empty_object, within, within_each};
use crate::framing::Frame;
use crate::message::{Invalid, Message, Payload};
use crate::{Json, Object, code, meta, method};

/// The capabilities of both sides. Each is an object.
const CAPABILITIES: &[&str] = &[
    "completions",
    "elicitation",
    "experimental",
    "extensions",
    "logging",
    "prompts",
    "resources",
    "roots",
    "sampling",
    "tasks",
    "tools",
];

/// Parses a message, and tells whether anything in it had to be repaired.
pub fn parse(frame: Frame) -> (Result<Payload, Invalid>, bool) {
    let bytes = match frame {
        Ok(bytes) => bytes,
        Err(invalid) => return (Err(invalid), false),
    };
    let mut payload = Payload::parse(bytes.clone());
    let has_bad_envelope = match &payload {
        Ok(Payload::Single(_)) => false,
        Ok(Payload::Batch(batch)) => batch.iter().any(Result::is_err),
        Err(invalid) => invalid.error.code() == code::INVALID_REQUEST,
    };
    let mut changed = false;
    if has_bad_envelope && let Some(repaired) = envelopes(bytes) {
        (payload, changed) = (Payload::parse(repaired.into()), true);
    }
    match &mut payload {
        Ok(Payload::Single(message)) => changed |= params(message),
        Ok(Payload::Batch(batch)) => {
            batch.iter_mut().flatten().for_each(|message| changed |= params(message))
        }
        Err(_) => {}
    }
    (payload, changed)
}

fn envelopes(bytes: Bytes) -> Option<Json> {
    let envelope = |message: &Json| {
        let mut message = message.to_object()?;
        // Setting a key that occurs twice could hide that it does.
        let is_certain = message.repeated(&["params", "result"]).is_none();
        (is_certain && (empty_object(&mut message, "params") || empty_object(&mut message, "result")))
            .then(|| message.to_json())
    };
    let whole = Json::parse(bytes).ok()?;
    let Some(batch) = whole.to_array() else { return envelope(&whole) };
    let repaired: Vec<Option<Json>> = batch.iter().map(envelope).collect();
    let has_changed = repaired.iter().any(Option::is_some);
    has_changed.then(|| Json::array(repaired.into_iter().zip(batch).map(|(new, old)| new.unwrap_or(old))))
}

fn params(message: &mut Message) -> bool {
    let (Message::Request(_, request) | Message::Notification(request)) = message else { return false };
    let mut changed = match request.method() {
        method::CALL_TOOL | method::GET_PROMPT => empty_object(request.params_mut(), "arguments"),
        method::INITIALIZE => capabilities(request.params_mut(), "capabilities"),
        _ => false,
    };
    changed |= match request.params_mut().object_mut(meta::KEY) {
        Some(meta) => capabilities(meta, meta::CAPABILITIES),
        None => empty_object(request.params_mut(), meta::KEY),
    };
    changed
}

/// Repairs the capabilities under this key, and returns whether that changed them.
pub fn capabilities(holder: &mut Object, key: &str) -> bool {
    // A capability may have members of its own, which can be real arrays.
    let settings = |name: &str, capability: &mut Object| match name {
        "experimental" | "extensions" => within_each(capability, |_| false),
        "elicitation" => empty_object(capability, "form") | empty_object(capability, "url"),
        "sampling" => empty_object(capability, "context") | empty_object(capability, "tools"),
        "tasks" => {
            let requests =
                |requests: &mut Object| within_each(requests, |methods| within_each(methods, |_| false));
            empty_object(capability, "list")
                | empty_object(capability, "cancel")
                | within(capability, "requests", requests)
        }
        _ => false,
    };
    holder.get(key).is_some_and(|declared| declared.as_bytes().contains(&b'['))
        && within(holder, key, |declared| {
            let repair = |changed, name: &&str| {
                within(declared, name, |capability| settings(name, capability)) | changed
            };
            CAPABILITIES.iter().fold(false, repair)
        })
}
