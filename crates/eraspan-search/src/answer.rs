//! Writes the text of a search's answer.

use crate::tool::Tool;

/// The best match's schema is shortened until the answer takes no more than this as a JSON string.
const TARGET_BYTES: usize = 2_400;
/// The room that the schema has however many matches were asked for.
const MIN_SCHEMA_BYTES: usize = 600;

fn escaped_size(text: &str) -> usize {
    text.len() + text.bytes().filter(|byte| matches!(byte, b'"' | b'\\' | b'\n')).count()
}

/// One line for each of these names and tools, and the first one's schema. `describe` is the tool that gives more.
pub fn answer(matches: &[(&str, &Tool)], describe: &str) -> String {
    let mut text = String::new();
    for (name, tool) in matches {
        text.extend([*name, "(", &tool.parameters, ")"]);
        if tool.is_read_only {
            text += " [read-only]";
        }
        if !tool.sentence.is_empty() {
            text.extend([" - ", &tool.sentence]);
        }
        text.push('\n');
    }
    let Some((name, best)) = matches.first() else { return text };
    let shortened = format!(", shortened ({describe} gives all of it)");
    let used = escaped_size(&text) + format!("\nInput schema of {name}{shortened}:\n").len();
    let room = TARGET_BYTES.saturating_sub(used).max(MIN_SCHEMA_BYTES);
    text + &match best.schemas.iter().find(|schema| escaped_size(&schema.text) <= room) {
        Some(schema) => {
            format!(
                "\nInput schema of {name}{}:\n{}",
                if schema.is_whole { "" } else { &shortened },
                schema.text
            )
        }
        None => format!("\nThe input schema of {name} is too long to show here; {describe} gives it."),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::test_tools::{index, office, source};

    fn answer_for(sources: &[crate::Source], query: &str) -> String {
        let index = index(sources);
        let hits = index.search(query, None, None, 10);
        answer(&hits.iter().map(|hit| (&*hit.tool.key, hit.tool)).collect::<Vec<_>>(), "describe")
    }

    #[test]
    fn each_match_has_a_line_and_the_best_its_schema() {
        let expected = r#"read_file(path: string) [read-only] - Returns a file's text.
read_file_lines() - Returns some lines of a file.

Input schema of read_file:
{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}"#;
        assert_eq!(answer_for(&office(), "read"), expected);
    }

    #[test]
    fn long_definitions_are_shortened_to_fit() {
        for (parameters, expected) in [(4, ", shortened"), (12, ", shortened"), (500, "too long")] {
            let long = "Says \"a lot\" and more and more ".repeat(40);
            let parameter = |number| (format!("p{number}"), json!({"type": "string", "description": long}));
            let schema =
                json!({"type": "object", "properties": (0..parameters).map(parameter).collect::<Value>()});
            let tool =
                |number| json!({"name": format!("t{number}"), "description": long, "inputSchema": schema});
            let text = answer_for(&[source("s", (0..10).map(tool).collect())], "lot");
            assert!(json!(text).to_string().len() <= TARGET_BYTES + 2 && text.contains(expected), "{text}");
        }
    }
}
