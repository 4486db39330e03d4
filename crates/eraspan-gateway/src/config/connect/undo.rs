//! Takes all that `connect` has done out of a host's file, and keeps whatever else has changed.

use serde_json::Value;

use super::hosts::{self, HostEntry};
use super::layout::Secrets;
use super::own_entry::COMBINED;
use super::record::{Record, key_of};
use super::{launch, remote, user_edits, wrap};
use crate::config::dialect::Dialect;
use crate::config::edit::{Editor, at, table_at};

pub(super) struct Undone {
    pub editor: Editor,
    /// What happens to each entry, by its name.
    pub lines: Vec<(String, String)>,
    pub notes: Vec<String>,
    /// The URLs and headers of the remote entries that were wrapped, as the text spells them.
    pub secrets: Secrets,
}

impl Undone {
    /// The file's text from before it was connected, with the changes that have been made to it since.
    pub fn text(&self, record: &Record) -> String {
        let text = self.editor.text();
        record.layout.apply(&text, &self.secrets, |text| self.editor.has_value_of(text)).unwrap_or(text)
    }
}

/// The same file, in which each wrapped entry starts its server itself.
pub(super) fn unwrapped(editor: &Editor, record: &Record, dialect: Dialect) -> Result<Undone, String> {
    let mut undone =
        Undone { editor: editor.clone(), lines: Vec::new(), notes: Vec::new(), secrets: Secrets::new() };
    undone.editor.change(|root| {
        for mut entry in hosts::entries(editor).into_iter().filter(|entry| wrap::is_wrapped(&entry.value)) {
            undone.lines.push((entry.label(), "is unwrapped".into()));
            for (variable, value) in remote::secrets(&entry.value) {
                let quoted = Value::from(value).to_string();
                undone.secrets.insert(key_of(&entry) + variable, quoted[1..quoted.len() - 1].to_owned());
            }
            let original = record.original(&entry);
            wrap::unwrap(&mut entry.value, &original, dialect);
            table_at(root, &entry.table).and_then(|table| table.insert(entry.name, entry.value));
        }
    })?;
    Ok(undone)
}

pub(super) fn undo(editor: &Editor, record: &Record, dialect: Dialect) -> Result<Undone, String> {
    let mut undone = unwrapped(editor, record, dialect)?;
    let entries =
        hosts::entries(&undone.editor).into_iter().filter(|entry| launch::starts_eraspan(&entry.value));
    let (mut added, others): (Vec<HostEntry>, Vec<_>) = entries.partition(|entry| record.has_added(entry));
    // With none of our entries left, the file has been replaced or put right by hand.
    let removed = if added.is_empty() && others.is_empty() { &[][..] } else { &record.removed };
    for (table, name, source) in removed {
        let ours = added.iter().position(|entry| (&entry.table, &entry.name) == (table, name));
        let is_taken = at(undone.editor.value(), table).is_some_and(|table| table.get(name).is_some());
        let ours = ours.map(|place| added.remove(place));
        if is_taken && ours.is_none() {
            undone
                .lines
                .push((name.clone(), "is not put back, since the file has an entry of its name".into()));
        } else {
            undone.editor.restore(table, name, source, record.names_after(table, name))?;
            let edited = ours.as_ref().and_then(|ours| Some((record.as_written(ours)?, &ours.value)));
            let what = match edited.filter(|(written, current)| written != current) {
                Some((written, current)) => {
                    undone.editor.change(|root| {
                        if let Some(original) = table_at(root, table).and_then(|table| table.get_mut(name)) {
                            user_edits::carry_over(original, written, current);
                        }
                    })?;
                    "is put back, with the changes to its settings"
                }
                None => "is put back as it was",
            };
            undone.lines.push((name.clone(), what.into()));
        }
    }
    if !removed.is_empty() {
        undone.notes.push("eraspan's own config keeps its copies; `eraspan remove NAME` deletes one".into());
    }
    if added.iter().any(|entry| entry.name == COMBINED) {
        undone.notes.push(format!(
            "the tools get their own names again, so a rule that you wrote for a tool of \"{COMBINED}\" must be written anew"
        ));
    }
    undone.editor.change(|root| {
        for entry in &added {
            table_at(root, &entry.table).and_then(|table| table.shift_remove(&entry.name));
            undone.lines.push((entry.label(), "is removed".into()));
        }
    })?;
    let left =
        others.iter().map(|entry| (entry.label(), "is left alone, since `connect` did not write it".into()));
    undone.lines.extend(left);
    Ok(undone)
}
