//! The scanner accepts what serde_json accepts, and finds the same parts in it.

#![no_main]

use std::collections::BTreeMap;

use eraspan_proto::message::{self, Message, Payload};
use eraspan_proto::{Json, Object};
use serde_json::value::RawValue;

/// Each level is scanned again, so a deeper comparison would only be slow.
const COMPARED_LEVELS: usize = 8;

/// Longer input could pass our limit on nesting, which a raw value does not have.
const LONGEST: usize = 20_000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = &bytes[..bytes.len().min(LONGEST)];
    let theirs =
        std::str::from_utf8(bytes).ok().and_then(|text| serde_json::from_str::<&RawValue>(text).ok());
    let (ours, payload) = (Json::parse(bytes.to_vec()), Payload::parse(bytes.to_vec().into()));
    assert_eq!(ours.is_ok(), theirs.is_some());
    assert_eq!(Object::parse(bytes.to_vec()).is_ok(), theirs.is_some_and(|raw| raw.get().starts_with('{')));
    let (Ok(ours), Some(theirs)) = (ours, theirs) else { return assert!(payload.is_err()) };
    compare(&ours, theirs, COMPARED_LEVELS);
    if let Ok(Payload::Single(message)) = payload {
        let written = match message {
            Message::Request(_, request) => message::encode_request(1, &request),
            Message::Notification(notification) => message::encode_notification(&notification),
            Message::Response(id, answer) => message::encode_response(id.as_ref(), &answer),
        };
        assert!(serde_json::from_slice::<&RawValue>(&written).is_ok());
        assert!(matches!(Payload::parse(written), Ok(Payload::Single(_))));
    }
});

/// serde_json decodes no lone surrogate, so a string or key that has one is not compared.
fn compare(ours: &Json, theirs: &RawValue, levels: usize) {
    let text = theirs.get();
    assert_eq!(ours.as_bytes(), text.as_bytes());
    let Some(levels) = levels.checked_sub(1) else { return };
    let decoded = ours.as_str();
    if let Ok(string) = serde_json::from_str::<String>(text) {
        assert_eq!(decoded.as_deref(), Some(&*string));
        assert_eq!(Json::from(&*string).decode::<String>().unwrap(), string);
    } else if let Ok(integer) = serde_json::from_str::<i64>(text) {
        assert_eq!(ours.as_i64(), Some(integer));
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        let found = ours.to_array().unwrap();
        assert_eq!(found.len(), items.len());
        found.iter().zip(items).for_each(|(ours, theirs)| compare(ours, theirs, levels));
    } else if let Some(members) = members(text) {
        let object = ours.to_object().unwrap();
        assert!(object.iter().all(|(key, _)| members.contains_key(&*key)));
        members.iter().for_each(|(key, theirs)| compare(&object.get(key).unwrap(), theirs, levels));
        edit(object, members);
    }
}

fn members(text: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(text).ok()
}

fn edit(mut object: Object, mut expected: BTreeMap<String, &RawValue>) {
    if let Some((key, _)) = expected.pop_first() {
        assert!(object.remove(&key));
    }
    for key in expected.keys().next().cloned().into_iter().chain(["added".into()]) {
        object.set(key.clone(), true);
        expected.insert(key, RawValue::TRUE);
    }
    let written = object.to_string();
    assert_eq!(format!("{:?}", members(&written).unwrap()), format!("{expected:?}"));
}
