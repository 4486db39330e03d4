//! Changes a config file that a person wrote. Whatever the change does not touch stays as it was written.
//!
//! The caller says what the file is to hold, as a plain value. The smallest edits that lead there are then made in the
//! file's own syntax tree.

mod json;
mod text_file;
mod toml;

use std::path::Path;

use eraspan_core::files::folders;
use serde_json::{Map, Value};

pub(super) use self::json::one_line;
use self::text_file::TextFile;
pub(super) use self::toml::to_text as toml_text;
use super::document;

#[derive(Clone)]
pub(super) struct Editor {
    file: TextFile,
    is_toml: bool,
    /// With `\n` for every line end.
    text: String,
    value: Value,
}

impl Editor {
    /// A file that is absent or blank holds an empty object.
    pub fn open(path: &Path) -> Result<Editor, String> {
        let file = TextFile::read(path)?;
        let text = file.plain_text();
        let mut editor =
            Editor { is_toml: document::is_toml(path, &text), file, text: String::new(), value: Value::Null };
        editor.set_text(text)?;
        if !editor.value.is_object() {
            return Err(format!("{} must hold an object", path.display()));
        }
        Ok(editor)
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn exists(&self) -> bool {
        self.file.exists()
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The same with the line of each value, as the config's reader takes it.
    pub fn node(&self) -> Result<document::Node, String> {
        document::parse(self.path(), self.text_to_parse())
    }

    /// Whether another text holds the same value.
    pub fn has_value_of(&self, text: &str) -> bool {
        let text = eraspan_core::files::with_plain_line_ends(text);
        document::parse(self.path(), &text).is_ok_and(|root| root.to_value() == self.value)
    }

    fn text_to_parse(&self) -> &str {
        if self.text.trim().is_empty() && !self.is_toml { "{}\n" } else { &self.text }
    }

    fn set_text(&mut self, text: String) -> Result<(), String> {
        self.text = text;
        self.value = self.node()?.to_value();
        Ok(())
    }

    /// Changes the value, and the text with it.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Value) -> T) -> Result<T, String> {
        let mut wanted = self.value.clone();
        let outcome = change(&mut wanted);
        if wanted != self.value {
            let update = if self.is_toml { toml::update } else { json::update };
            let text = update(self.text_to_parse(), &self.value, &wanted);
            // Reading the result back keeps a file from being damaged by a layout that the edits did not foresee.
            if text.is_none_or(|text| self.set_text(text).is_err()) || self.value != wanted {
                return Err(self.cannot_edit());
            }
        }
        Ok(outcome)
    }

    /// A member of the table at `keys`, as it is written.
    pub fn source_of(&self, keys: &[String], name: &str) -> Result<String, String> {
        let source_of = if self.is_toml { toml::source_of } else { json::source_of };
        source_of(&self.text, keys, name).ok_or_else(|| self.cannot_edit())
    }

    /// Gives the table at `keys` a member that [`Editor::source_of`] gave earlier.
    ///
    /// A new member goes before the first of the `following` ones that the table has.
    pub fn restore(
        &mut self,
        keys: &[String],
        name: &str,
        source: &str,
        following: &[String],
    ) -> Result<(), String> {
        self.change(|root| table_at(root, keys).map(drop))?;
        let restore = if self.is_toml { toml::restore } else { json::restore };
        let text = restore(&self.text, keys, name, source, following).ok_or_else(|| self.cannot_edit())?;
        self.set_text(text)
    }

    fn cannot_edit(&self) -> String {
        format!("{} has a layout that eraspan cannot edit safely; change it by hand", self.path().display())
    }

    /// The text as it would be written, with the file's own line ends.
    pub fn text(&self) -> String {
        self.file.with_line_ends(&self.text)
    }

    /// The same file as it would be opened after it is written, when the line ends of its removed lines are gone.
    pub fn reopened(&self) -> Editor {
        Editor { file: self.file.with_text(self.text()), ..self.clone() }
    }

    pub fn write(&self) -> Result<(), String> {
        self.write_text(&self.text())
    }

    /// Writes it so that only its owner can read it, since it gets secrets from files that others may not read.
    pub fn write_privately(&self) -> Result<(), String> {
        self.file.write(&self.text(), folders::replace_bytes)
    }

    /// Writes this text in place of its own. It fails if the file has changed since it was opened.
    pub fn write_text(&self, text: &str) -> Result<(), String> {
        self.file.write(text, folders::rewrite_file)
    }
}

pub(super) fn at<'v>(root: &'v Value, keys: &[String]) -> Option<&'v Value> {
    keys.iter().try_fold(root, |value, key| value.get(key))
}

/// The table at `keys`, which is made if it is absent. There is none if something else stands there.
pub(super) fn table_at<'v>(root: &'v mut Value, keys: &[String]) -> Option<&'v mut Map<String, Value>> {
    keys.iter().try_fold(root.as_object_mut()?, |table, key| {
        let member = table.entry(key).or_insert(Value::Null);
        if member.is_null() {
            *member = Map::new().into();
        }
        member.as_object_mut()
    })
}

/// How many items at the start of two lists differ, in each, if all that follow are the same.
fn differing_starts(old: &[Value], new: &[Value]) -> (usize, usize) {
    let same = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    (old.len() - same, new.len() - same)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn open(name: &str, content: &[u8]) -> (tempfile::TempDir, Editor) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), content).unwrap();
        let editor = Editor::open(&folder.path().join(name)).unwrap();
        (folder, editor)
    }

    #[test]
    fn words_that_are_put_before_a_list_and_taken_away_again_leave_its_text() {
        let files = [
            ("a.json", "{\"e\": {\"args\": [\"a\",\"b\"]}}"),
            ("a.json", "{\r\n\t\"e\": {\n\t\t\"args\": [ // why\r\n\t\t\t\"a\", // one\n\t\t],\r\n\t}\r\n}"),
            ("a.toml", "[e] # why\r\nargs = [ 'a','b' ] # two\n"),
            ("a.toml", "e.args = [ # why\n  # one\n  'a', # two\n]\n"),
        ];
        for (name, text) in files {
            let (_folder, mut editor) = open(name, text.as_bytes());
            let args = |root: &mut Value| root["e"]["args"].as_array_mut().unwrap().clone();
            let longer = [vec![json!("x"), json!("y")], editor.change(args).unwrap()].concat();
            editor.change(|root| root["e"]["args"] = longer.clone().into()).unwrap();
            editor.change(|root| root["e"]["args"] = longer[2..].into()).unwrap();
            assert_eq!(editor.text(), text);
        }
    }

    #[test]
    fn of_a_repeated_key_the_last_is_changed_and_all_are_removed() {
        let (_folder, mut editor) = open("a.json", br#"{"a": 1, "b": 1, "a": 2, "b": 2}"#);
        editor.change(|root| *root = json!({"a": 3})).unwrap();
        assert_eq!(editor.text(), r#"{"a": 1, "a": 3}"#);
    }

    #[test]
    fn a_restored_member_has_its_comments() {
        let files = [
            ("a.json", "{\"s\": {\"db\": {\n// why\n\"a\": 1}}}"),
            ("a.toml", "[x]\n\n# why\n[s.db]\na = 1\n[s.db.env]\nB = '2'\n[y]\n"),
        ];
        for (name, text) in files {
            let ((_folder, mut editor), keys) = (open(name, text.as_bytes()), ["s".to_owned()]);
            let (before, source) = (editor.value().clone(), editor.source_of(&keys, "db").unwrap());
            editor.change(|root| root.as_object_mut().unwrap().remove("s")).unwrap();
            editor.restore(&keys, "db", &source, &[]).unwrap();
            assert!(*editor.value() == before && editor.text().contains("why"), "{}", editor.text());
        }
    }

    #[test]
    fn a_file_that_changed_meanwhile_is_not_written() {
        let (_folder, editor) = open("a.json", b"{}");
        std::fs::write(editor.path(), "{ }").unwrap();
        assert!(editor.write_text("{\"a\": 1}").unwrap_err().contains("has changed"));
        assert_eq!(std::fs::read(editor.path()).unwrap(), b"{ }");
    }

    #[test]
    fn utf_16_stays_utf_16() {
        let encoded = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let (_folder, mut editor) = open("a.json", &encoded("\u{feff}{\"a\": \"é\"}\r\n"));
        editor.change(|root| root["a"] = "ü".into()).unwrap();
        editor.write().unwrap();
        assert_eq!(std::fs::read(editor.path()).unwrap(), encoded("\u{feff}{\"a\": \"ü\"}\r\n"));
    }

    fn table() -> impl Strategy<Value = Value> {
        let table_of =
            |values| prop::collection::btree_map("[ab. ]{1,2}", values, 0..4).prop_map(Value::from_iter);
        let text = "[a\"\\\\\n é]{0,3}".prop_map(Value::from);
        let leaves = prop_oneof![text, any::<bool>().prop_map(Value::from), (0..3).prop_map(Value::from)];
        let values = leaves.prop_recursive(3, 12, 4, move |inner| {
            prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), table_of(inner)]
        });
        table_of(values.boxed())
    }

    proptest! {
        #[test]
        fn any_value_can_be_reached_from_any_other(tables in prop::collection::vec(table(), 3), layout in 0..3) {
            let (_folder, mut editor) = match layout {
                0 => open("a.json", tables[0].to_string().as_bytes()),
                1 => open("a.json", format!("{:#}", tables[0]).as_bytes()),
                _ => open("a.toml", b""),
            };
            for table in tables {
                prop_assert_eq!(editor.change(|root| *root = table), Ok(()));
            }
        }
    }
}
