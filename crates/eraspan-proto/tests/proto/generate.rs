//! JSON as odd as the grammar allows: any spacing, escape and number spelling.

use proptest::prelude::*;

pub fn space() -> impl Strategy<Value = String> {
    "[ \t\r\n]{0,2}"
}

pub fn string() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        "[a-z é世😀{}\\[\\],:]{0,6}",
        "[a-z]{60,200}",
        r#"\\["\\/bfnrt]"#,
        r"\\u[0-9a-cA-C][0-9a-fA-F]{3}",
        Just(r"\ud83d\ude00".to_owned()),
    ];
    prop::collection::vec(piece, 0..4).prop_map(|pieces| format!("\"{}\"", pieces.concat()))
}

pub fn value() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        "true|false|null",
        r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,4})?([eE][+-]?[0-9]{1,3})?",
        string()
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        let element = (space(), inner.clone(), space()).prop_map(|(a, value, b)| a + &value + &b);
        let member = (space(), string(), space(), inner)
            .prop_map(|(a, key, b, value)| format!("{a}{key}{b}:{a}{value}{b}"));
        prop_oneof![
            prop::collection::vec(element, 0..4).prop_map(|items| format!("[{}]", items.join(","))),
            prop::collection::vec(member, 0..4).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

/// Cuts `bytes` at up to a dozen places.
pub fn split<'a>(bytes: &'a [u8], cuts: &[prop::sample::Index]) -> Vec<&'a [u8]> {
    let mut at: Vec<usize> =
        cuts.iter().map(|cut| cut.index(bytes.len() + 1)).chain([0, bytes.len()]).collect();
    at.sort_unstable();
    at.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

pub fn cuts() -> impl Strategy<Value = Vec<prop::sample::Index>> {
    prop::collection::vec(any::<prop::sample::Index>(), 0..12)
}
