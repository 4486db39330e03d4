//! The short forms of a tool that an answer shows: its parameters, its first sentence and its schema.

use eraspan_core::{Json, printable};
use eraspan_terminal::schema::Field;
use serde_json::Value;

const MAX_PARAMETER_BYTES: usize = 72;
const MAX_TYPE_BYTES: usize = 24;
const MAX_SENTENCE_BYTES: usize = 100;
const MAX_SCHEMA_BYTES: usize = 2_000;
/// A number with more digits may have been rounded in a decoded schema.
const EXACT_DIGITS: usize = 15;
/// A full stop after one of these ends no sentence.
const ABBREVIATIONS: [&str; 4] = ["e.g", "i.e", " vs", "U.S"];
/// The members of a schema whose values are data, and no schemas.
const DATA_KEYWORDS: [&str; 4] = ["const", "default", "enum", "examples"];
/// The members of a schema whose keys are names, and no keywords.
const NAMING_KEYWORDS: [&str; 4] = ["$defs", "definitions", "patternProperties", "properties"];

/// A description's first sentence, and the rest. A blank line, a list or a new heading ends a sentence too.
pub(crate) fn split_first_sentence(description: &str) -> (&str, &str) {
    let text = description.trim();
    let ends_sentence = |(place, character): &(usize, char)| {
        let (before, after) = (&text[..*place], &text[place + character.len_utf8()..]);
        match character {
            '。' | '！' | '？' => true,
            '.' | '!' | '?' => {
                after.starts_with(char::is_whitespace)
                    && !ABBREVIATIONS.iter().any(|short| before.ends_with(short))
            }
            '\n' => !after.trim_start_matches([' ', '\t']).starts_with(char::is_lowercase),
            _ => false,
        }
    };
    let end = text.char_indices().find(ends_sentence).map(|(place, character)| place + character.len_utf8());
    text.split_at(end.unwrap_or(text.len()))
}

/// The text on one line and with no control characters, so that it cannot pass for another part of an answer.
pub(crate) fn one_line(text: &str) -> String {
    shortened(&printable(&text.split_whitespace().collect::<Vec<_>>().join(" ")), MAX_SENTENCE_BYTES)
}

fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(max_bytes - '…'.len_utf8())];
    let whole_words =
        start.rfind(' ').filter(|space| *space > max_bytes / 2).map_or(start, |space| &start[..space]);
    format!("{whole_words}…")
}

/// Such as `path: string, depth?: integer, …`. The required ones come first.
pub(crate) fn parameters(fields: &[Field<'_>]) -> String {
    let (required, optional): (Vec<&Field<'_>>, Vec<_>) = fields.iter().partition(|field| field.is_required);
    let mut shown: Vec<String> = Vec::new();
    for field in required.into_iter().chain(optional) {
        let type_name = shortened(&field.type_name().replace(" | ", "|").replace('"', "'"), MAX_TYPE_BYTES);
        let mark = if field.is_required { "" } else { "?" };
        shown.push(printable(&format!("{}{mark}: {type_name}", field.name)));
        if shown.join(", ").len() > MAX_PARAMETER_BYTES {
            shown.pop();
            shown.push("…".into());
            break;
        }
    }
    shown.join(", ")
}

/// One form of an input schema, as compact JSON.
pub(crate) struct ShownSchema {
    pub text: String,
    pub is_whole: bool,
}

/// The forms that an answer may have room for: whole, with only the first sentence of each description, and with none.
pub(crate) fn schemas(mut schema: Value, written: &Json) -> Vec<ShownSchema> {
    let has_long_number = written
        .as_bytes()
        .split(|byte| !byte.is_ascii_digit() && *byte != b'.')
        .any(|digits| digits.len() > EXACT_DIGITS);
    let whole = if has_long_number { written.to_string() } else { schema.to_string() };
    let mut forms = vec![ShownSchema { text: whole, is_whole: true }];
    for keeps_sentence in [true, false] {
        shorten_descriptions(&mut schema, keeps_sentence);
        forms.push(ShownSchema { text: schema.to_string(), is_whole: false });
    }
    forms.dedup_by(|later, earlier| later.text == earlier.text);
    forms.retain(|form| form.text.len() <= MAX_SCHEMA_BYTES);
    forms
}

/// Its depth is bounded by that of serde_json's parser.
fn shorten_descriptions(schema: &mut Value, keeps_sentence: bool) {
    let shorten = |part: &mut Value| shorten_descriptions(part, keeps_sentence);
    let members = match schema {
        Value::Object(members) => members,
        Value::Array(parts) => return parts.iter_mut().for_each(shorten),
        _ => return,
    };
    members.retain(|key, _| key != "title" && key != "$schema" && (keeps_sentence || key != "description"));
    for (key, value) in members {
        match (key.as_str(), value) {
            ("description", Value::String(text)) => *text = one_line(split_first_sentence(text).0),
            (key, Value::Object(named)) if NAMING_KEYWORDS.contains(&key) => {
                named.values_mut().for_each(shorten)
            }
            (key, value) if !DATA_KEYWORDS.contains(&key) => shorten(value),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_sentence_ends_at_a_full_stop_or_a_new_paragraph() {
        for (description, expected) in [
            ("\n  Reads a file. It must exist.", "Reads a file."),
            ("Reads e.g. notes.txt or v1.2. More.", "Reads e.g. notes.txt or v1.2."),
            ("Reads a\n   file\n\nArgs: path", "Reads a file"),
            ("Modes:\n- fast\n- slow", "Modes:"),
            ("读取文件。其余", "读取文件。"),
            ("", ""),
        ] {
            assert_eq!(one_line(split_first_sentence(description).0), expected);
        }
    }

    #[test]
    fn a_shortened_schema_keeps_parameters_and_data_that_are_named_like_keywords() {
        let schema = json!({"title": "T", "properties": {
            "title": {"description": "One. Two.", "default": {"description": "kept"}},
            "description": {"type": "string"},
        }});
        let forms: Vec<String> =
            schemas(schema.clone(), &schema.clone().into()).into_iter().map(|form| form.text).collect();
        let rest = r#""default":{"description":"kept"}},"description":{"type":"string"}}}"#;
        let expected = [
            schema.to_string(),
            format!(r#"{{"properties":{{"title":{{"description":"One.",{rest}"#),
            format!(r#"{{"properties":{{"title":{{{rest}"#),
        ];
        assert_eq!(forms, expected);
    }

    #[test]
    fn a_whole_schema_keeps_a_long_number() {
        let written = Json::parse(r#"{"const":123456789012345678901234567890}"#).unwrap();
        assert_eq!(schemas(written.decode().unwrap(), &written)[0].text, written.to_string());
    }

    proptest! {
        #[test]
        fn any_description_gives_one_short_line(description in "(\\PC|[\\n\\r.。\\x1b ]){0,200}") {
            let (first, rest) = split_first_sentence(&description);
            prop_assert_eq!(format!("{first}{rest}"), description.trim());
            let line = one_line(first);
            prop_assert!(line.len() <= MAX_SENTENCE_BYTES && !line.contains(char::is_control));
        }
    }
}
