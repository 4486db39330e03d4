//! Any value survives a header, and a header that we derive from a call is one that we would accept.

#![no_main]

use eraspan_proto::Object;
use eraspan_proto::header::{Param, decode, encode, param_matches, param_text};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    decode(bytes).iter().for_each(|value| survives(value));
    survives(&String::from_utf8_lossy(bytes));

    let Ok(call) = Object::parse(bytes.to_vec()) else { return };
    let (Some(schema), Some(arguments)) = (call.get("schema"), call.object("arguments")) else { return };
    for param in Param::all_in(&schema).unwrap_or_default() {
        assert!(param.header.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':'));
        if let Ok(Some(argument)) = param.argument(&arguments) {
            let text = param_text(&argument);
            survives(&text);
            assert!(param_matches(&argument, &text));
        }
    }
});

fn survives(value: &str) {
    let header = encode(value);
    assert!(header.bytes().all(|byte| matches!(byte, b' '..=b'~')) && header.trim() == header);
    assert_eq!(decode(header.as_bytes()).as_deref(), Some(value));
}
