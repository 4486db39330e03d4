//! Reads and replaces the command of a host's entry, in each of the shapes that hosts give it.

use std::path::Path;

use serde_json::{Map, Value};

use crate::config::{command_line, nesting};

pub(super) const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

/// Whether this is a server's entry, and not a group of settings or of servers.
pub(super) fn is_entry(entry: &Value) -> bool {
    words(entry).is_some() || url_key(entry).is_some()
}

/// Cline keeps the keys that say where a server is under `transport`, and Zed once kept them under `command`.
fn inner_key(entry: &Value) -> Option<&'static str> {
    let is_inner = |key: &&str| entry[*key].is_object();
    ["transport", "command"].into_iter().find(is_inner)
}

/// The table that has the entry's command or URL.
pub(super) fn place(entry: &Value) -> &Value {
    inner_key(entry).map_or(entry, |key| &entry[key])
}

pub(super) fn place_mut(entry: &mut Value) -> Option<&mut Map<String, Value>> {
    match inner_key(entry) {
        Some(key) => entry[key].as_object_mut(),
        None => entry.as_object_mut(),
    }
}

fn program_key(entry: &Value) -> &'static str {
    if inner_key(entry) == Some("command") { "path" } else { "command" }
}

pub(super) fn url_key(entry: &Value) -> Option<&'static str> {
    URL_KEYS.into_iter().find(|key| place(entry)[key].is_string())
}

/// The program and its arguments. Hosts let a number stand for an argument.
pub(super) fn words(entry: &Value) -> Option<Vec<Value>> {
    let words = match (&place(entry)[program_key(entry)], &place(entry)["args"]) {
        (Value::Array(words), _) => words.clone(),
        (program, Value::Array(args)) => [std::slice::from_ref(program), args].concat(),
        (program, Value::Null) => vec![program.clone()],
        _ => return None,
    };
    words.first()?.as_str().is_some_and(|program| !program.is_empty()).then_some(words)
}

/// The same as text.
pub(super) fn texts(entry: &Value) -> Vec<String> {
    let text = |word: &Value| word.as_str().map_or_else(|| word.to_string(), String::from);
    words(entry).unwrap_or_default().iter().map(text).collect()
}

pub(super) fn set_words(entry: &mut Value, words: Vec<Value>) {
    let key = program_key(entry);
    let (Some(place), Some((program, args))) = (place_mut(entry), words.split_first()) else { return };
    if place.get(key).is_some_and(Value::is_array) {
        place.insert(key.into(), words.into());
        return;
    }
    place.insert(key.into(), program.clone());
    match (args.is_empty(), place.contains_key("args")) {
        (true, _) => _ = place.shift_remove("args"),
        (false, true) => _ = place.insert("args".into(), args.into()),
        (false, false) => {
            let after_program = place.keys().position(|own| own == key).map_or(0, |index| index + 1);
            place.shift_insert(after_program, "args".into(), args.into());
        }
    }
}

/// The names in Codex's `env_vars`, which it passes on from its own environment.
pub(super) fn forwarded_variables(entry: &Value) -> impl Iterator<Item = &str> {
    let items = entry["env_vars"].as_array().into_iter().flatten();
    items.filter_map(|item| item.as_str().or(item["name"].as_str()))
}

/// Whether the entry runs eraspan, itself or through `npx`, `env`, a shell or the like.
pub(super) fn starts_eraspan(entry: &Value) -> bool {
    let words = texts(entry);
    // A path with a space in it, such as `~/eraspan demo`, is no command line.
    let is_script = |word: &&String| word.contains(' ') && !Path::new(word).exists();
    let mut scripts = words.iter().filter(is_script).filter_map(|word| command_line::split(word));
    words.first().is_some_and(|program| nesting::is_eraspan(program))
        || runs_eraspan(&words)
        || scripts.any(|words| runs_eraspan(&words))
}

/// A folder among a server's arguments may well be called eraspan, so the next word must be one that eraspan takes.
fn runs_eraspan(words: &[String]) -> bool {
    words.windows(2).enumerate().any(|(place, pair)| {
        let next = pair[1].as_str();
        let is_ours = ["stdio", "serve", "tap", "demo"].contains(&next)
            || next.contains("://")
            || place == 0 && next.starts_with(['-', '$']);
        is_ours && nesting::is_eraspan(&pair[0])
    })
}

/// The value of one of our own flags in an entry that starts eraspan.
pub(super) fn flag<'w>(words: &'w [String], name: &str) -> Option<&'w str> {
    let ours = words.split(|word| word == "--").next()?;
    ours.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1].as_str())
}

/// Whether one of our own flags is set in an entry that starts eraspan.
pub(super) fn has_flag(words: &[String], name: &str) -> bool {
    words.iter().take_while(|word| *word != "--").any(|word| word == name)
}

/// Whether a command begins as `connect` writes a wrapped one. Another program may have the same flags.
pub(super) fn starts_with_wrapper(words: &[String]) -> bool {
    let [program, command, ..] = words else { return false };
    // An earlier binary may have had its version in its name.
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    command == "stdio"
        && flag(words, "--from").is_some()
        && (name.starts_with("eraspan") || nesting::is_eraspan(program))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::starts_eraspan;

    #[test]
    fn a_path_with_a_space_after_our_name_does_not_start_eraspan() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("eraspan demo");
        std::fs::create_dir(&folder).unwrap();
        for (entry, expected) in [
            (json!({"command": "/opt/eraspan tests/server"}), false),
            (json!({"command": "npx", "args": ["files", "/home/a/eraspan notes"]}), false),
            (json!({"command": "npx", "args": ["files", folder]}), false),
            (json!({"command": "/my tools/eraspan"}), true),
            (json!({"command": "eraspan stdio --demo"}), true),
            (json!({"command": "sh", "args": ["-c", "cd x && exec eraspan https://a.example/mcp"]}), true),
            (json!({"command": "sh", "args": ["-c", "eraspan $URL"]}), true),
        ] {
            assert_eq!(starts_eraspan(&entry), expected, "{entry}");
        }
    }
}
