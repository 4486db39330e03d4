//! Puts eraspan before the command of a host's entry, and takes it away again.

use std::path::Path;

use serde_json::Value;

use super::record::Original;
use super::{launch, remote};
use crate::config::dialect::Dialect;

/// What starts every wrapped command.
pub(super) struct Wrapper<'a> {
    pub binary: &'a str,
    pub file: &'a Path,
    pub is_eager: bool,
}

/// How many of a command's first words are ours, if `connect` has wrapped it.
pub(in crate::config) fn wrapper_length(words: &[String]) -> Option<usize> {
    let length = words.iter().position(|word| word == "--")? + 1;
    (launch::starts_with_wrapper(words) && length < words.len()).then_some(length)
}

pub(super) fn is_wrapped(entry: &Value) -> bool {
    wrapper_length(&launch::texts(entry)).is_some() || remote::is_wrapped(entry)
}

impl Wrapper<'_> {
    /// Our path and the flags that every wrapped entry has.
    pub fn words(&self, name: &str) -> Vec<Value> {
        let file = self.file.to_string_lossy();
        [self.binary, "stdio", "--name", name, "--from", &file].map(Value::from).into()
    }

    /// Returns what unwrapping could not work out by itself.
    pub fn wrap(&self, name: &str, entry: &mut Value) -> Original {
        let mut original = Original::default();
        let own = launch::words(entry).unwrap_or_default();
        if let Some(empty) = launch::place(entry).get("args").filter(|_| own.len() == 1) {
            original.members.insert("args".into(), empty.clone());
        }
        let lazy = (!self.is_eager).then(|| "--lazy".into());
        launch::set_words(
            entry,
            self.words(name).into_iter().chain(lazy).chain(["--".into()]).chain(own).collect(),
        );
        original
    }

    /// Brings a wrapped entry up to date after the binary, the file or the entry has got another name.
    ///
    /// Its other flags stay, since its user may have chosen them for this one server.
    pub fn update(&self, name: &str, entry: &mut Value) {
        let (texts, mut words) = (launch::texts(entry), launch::words(entry).unwrap_or_default());
        let length = wrapper_length(&texts).unwrap_or(texts.len());
        let current = self.words(name);
        words[0] = current[0].clone();
        for pair in current[2..].chunks(2) {
            if let Some(place) = texts[..length - 1].iter().position(|word| pair[0] == *word) {
                words[place + 1] = pair[1].clone();
            }
        }
        if let Some(place) =
            texts[..length].iter().position(|word| word == "--lazy").filter(|_| self.is_eager)
        {
            words.remove(place);
        }
        launch::set_words(entry, words);
    }
}

/// Makes a wrapped entry start its server itself again. Whatever else has been changed in it stays.
pub(super) fn unwrap(entry: &mut Value, original: &Original, dialect: Dialect) {
    let Some(length) = wrapper_length(&launch::texts(entry)) else {
        return remote::unwrap(entry, original, dialect);
    };
    let own = launch::words(entry).unwrap_or_default().split_off(length);
    let empty_args = original.members.get("args").filter(|_| own.len() == 1);
    launch::set_words(entry, own);
    if let Some((place, args)) = launch::place_mut(entry).zip(empty_args) {
        place.insert("args".into(), args.clone());
    }
}

/// Why an entry would work differently, or not at all, with our command in place of its own.
pub(super) fn obstacle(entry: &Value) -> Option<&'static str> {
    let is_on = |key: &str| !matches!(entry[key], Value::Null | Value::Bool(false));
    let is_elsewhere = |key: &str| entry[key].as_str().is_some_and(|place| place != "local");
    if is_on("sandboxEnabled") {
        Some("it runs in the host's sandbox")
    } else if is_on("remote") || is_elsewhere("environment_id") || is_elsewhere("experimental_environment") {
        Some("it runs on another machine")
    } else if entry["dev"].get("debug").is_some() {
        Some("the host attaches a debugger to its command")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #[test]
        fn unwrapping_gives_the_entry_back(args in prop::collection::vec("--|--from|--lazy|stdio|a b", 0..4), shape in 0..5, is_eager: bool) {
            let original = match shape {
                0 => json!({"command": "x", "args": args, "env": {"A": "1"}}),
                1 => json!({"command": ([&["x".to_owned()][..], &args].concat())}),
                2 => json!({"command": {"path": "x", "args": args}}),
                3 => json!({"transport": {"type": "stdio", "command": "x", "args": args}}),
                _ => json!({"command": "x"}),
            };
            let wrapper = Wrapper { binary: "/bin/eraspan", file: Path::new("/mcp.json"), is_eager };
            let mut entry = original.clone();
            let kept = wrapper.wrap("db", &mut entry);
            let wrapped = entry.clone();
            wrapper.update("db", &mut entry);
            prop_assert!(is_wrapped(&entry) && launch::starts_eraspan(&entry) && entry == wrapped);
            unwrap(&mut entry, &kept, Dialect::Common);
            prop_assert_eq!(entry, original);
        }
    }
}
