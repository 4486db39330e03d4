//! JSON string escapes, in both directions.

use std::borrow::Cow;

use super::scan::plain_run;

/// The text of a JSON value, if it is a string.
pub(super) fn text_of(value: &[u8]) -> Option<Cow<'_, str>> {
    value.strip_prefix(b"\"")?.strip_suffix(b"\"").map(unescape)
}

/// Decodes what stands between the quotes of a valid string. A lone surrogate becomes U+FFFD.
pub(super) fn unescape(raw: &[u8]) -> Cow<'_, str> {
    let mut rest = std::str::from_utf8(raw).unwrap_or_default();
    if plain_run(raw) == raw.len() {
        return Cow::Borrowed(rest);
    }
    let mut text = String::with_capacity(rest.len());
    while let Some(backslash) = rest.find('\\') {
        text.push_str(&rest[..backslash]);
        rest = &rest[backslash..];
        if rest.starts_with("\\u") {
            let units = std::iter::from_fn(|| {
                let unit = u16::from_str_radix(rest.strip_prefix("\\u")?.get(..4)?, 16).ok()?;
                rest = &rest[6..];
                Some(unit)
            });
            text.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        let mut after = rest[1..].chars();
        text.extend(after.next().map(|escaped| match escaped {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            itself => itself,
        }));
        rest = after.as_str();
    }
    text.push_str(rest);
    Cow::Owned(text)
}

pub(crate) fn write_string(out: &mut Vec<u8>, text: &str) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let mut rest = text.as_bytes();
    out.push(b'"');
    loop {
        let (plain, after) = rest.split_at(plain_run(rest));
        out.extend_from_slice(plain);
        let Some((&special, after)) = after.split_first() else { break };
        match special {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', special]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => {
                out.extend_from_slice(b"\\u00");
                out.extend_from_slice(&[HEX[usize::from(special >> 4)], HEX[usize::from(special & 15)]]);
            }
        }
        rest = after;
    }
    out.push(b'"');
}
