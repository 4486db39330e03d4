//! What `connect` keeps about a host's file, so that `disconnect` can give the same bytes back.
//!
//! It is no copy of the file. Of a wrapped entry it holds no command and no variable.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use eraspan_core::files::folders;
use eraspan_core::seal::hashed_name;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::hosts::{HostEntry, TableKeys};
use super::layout::Layout;
use super::user_edits;
use crate::config::edit::at;
use crate::config::{host_files, nesting};

const VERSION: u32 = 1;

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    version: u32,
    pub file: PathBuf,
    pub host: Option<String>,
    /// Whether `connect` made the file.
    pub is_created: bool,
    /// By the entry's keys, as a JSON array.
    originals: BTreeMap<String, Original>,
    pub added: Vec<(TableKeys, String)>,
    /// The entries that were moved into our config, each as it was written.
    pub removed: Vec<(TableKeys, String, String)>,
    /// Each entry of ours that stands in place of a removed one, without its user's changes. It has the keys of `originals`.
    written: BTreeMap<String, Value>,
    /// The names in each table that has lost an entry, in their order.
    pub name_order: Vec<(TableKeys, Vec<String>)>,
    pub layout: Layout,
    /// Where it was read from.
    #[serde(skip)]
    stored_at: Option<PathBuf>,
}

/// What an entry had that its wrapped form does not show.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Original {
    pub url_key: Option<String>,
    pub members: Map<String, Value>,
    pub key_order: Vec<String>,
}

fn folder() -> Result<PathBuf, String> {
    Ok(folders::state().ok_or("there is no folder for eraspan's state; set ERASPAN_HOME")?.join("connected"))
}

pub(super) fn key_of(entry: &HostEntry) -> String {
    Value::from_iter(entry.table.iter().chain([&entry.name]).map(String::as_str)).to_string()
}

impl Record {
    /// A file's links are followed, so that it has one record under all its names.
    fn path(file: &Path) -> Result<PathBuf, String> {
        let existing = file.ancestors().find(|path| path.exists()).unwrap_or(file);
        let resolved = host_files::resolved(existing).join(file.strip_prefix(existing).unwrap_or(file));
        let name: PathBuf = resolved.components().collect();
        Ok(folder()?.join(hashed_name(&name.to_string_lossy(), 16) + ".json"))
    }

    /// The record of a host's file, which is empty if the file is not connected.
    pub fn of(file: &Path) -> Result<Record, String> {
        let path = Record::path(file)?;
        let stored = if path.exists() {
            Record::read(&path)?
        } else {
            // The file may have become a link since, or have ceased to be one, or its link may lead elsewhere.
            let mut others = Record::all().into_iter().flatten();
            others.find(|record| nesting::is_same_file(&record.file, file)).unwrap_or_default()
        };
        Ok(Record { version: VERSION, file: file.to_owned(), ..stored })
    }

    /// The record of the same file before it is connected.
    pub fn emptied(&self) -> Record {
        let Record { file, host, stored_at, .. } = self.clone();
        Record { version: VERSION, file, host, stored_at, ..Record::default() }
    }

    pub fn all() -> Vec<Result<Record, String>> {
        let files = folder().into_iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let mut paths: Vec<PathBuf> = files.map(|file| file.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        paths.iter().map(|path| Record::read(path)).collect()
    }

    fn read(path: &Path) -> Result<Record, String> {
        match serde_json::from_str::<Record>(&eraspan_core::files::read_text(path)?) {
            Ok(record) if record.version == VERSION => {
                Ok(Record { stored_at: Some(path.to_owned()), ..record })
            }
            _ => Err(format!(
                "{} is damaged, or is from a newer eraspan; use that version, or delete the file, after which \
                 `disconnect` can only unwrap entries",
                path.display()
            )),
        }
    }

    pub fn write(&self) -> Result<(), String> {
        let (folder, path) = (folder()?, Record::path(&self.file)?);
        let text = serde_json::to_string(self).map_err(std::io::Error::other);
        let written = folders::create_private(&folder).and_then(|()| folders::replace_file(&path, &text?));
        written.map_err(|error| format!("{} cannot be written: {error}", path.display()))?;
        if self.stored_at.as_ref() == Some(&path) { Ok(()) } else { self.delete() }
    }

    pub fn delete(&self) -> Result<(), String> {
        let Some(path) = &self.stored_at else { return Ok(()) };
        match std::fs::remove_file(path) {
            Err(error) if path.exists() => Err(format!("{} cannot be deleted: {error}", path.display())),
            _ => Ok(()),
        }
    }

    pub fn original(&self, entry: &HostEntry) -> Original {
        self.originals.get(&key_of(entry)).cloned().unwrap_or_default()
    }

    pub fn set_original(&mut self, entry: &HostEntry, original: Original) {
        self.originals.remove(&key_of(entry));
        self.originals.extend((original != Original::default()).then(|| (key_of(entry), original)));
    }

    /// The names that stood after this one in its table.
    pub fn names_after(&self, table: &TableKeys, name: &str) -> &[String] {
        let names = self.name_order.iter().find(|(own, _)| own == table).map_or(&[][..], |(_, names)| names);
        names.iter().position(|own| own == name).map_or(&[], |place| &names[place + 1..])
    }

    /// Notes the order of the entries in the file as it was before it was connected.
    pub fn note_name_order(&mut self, original: &Value) {
        let tables: BTreeSet<&TableKeys> = self.removed.iter().map(|(table, _, _)| table).collect();
        let names = |table: &TableKeys| Some(at(original, table)?.as_object()?.keys().cloned().collect());
        self.name_order =
            tables.into_iter().filter_map(|table| Some((table.clone(), names(table)?))).collect();
    }

    pub fn as_written(&self, entry: &HostEntry) -> Option<&Value> {
        self.written.get(&key_of(entry))
    }

    /// Notes what `connect` has just made of an entry of ours, so that its user's changes can be told from ours.
    pub fn note_written(&mut self, entry: &HostEntry, before: &Value) {
        if self.has_added(entry)
            && self.removed.iter().any(|(table, name, _)| (table, name) == (&entry.table, &entry.name))
        {
            self.written
                .entry(key_of(entry))
                .and_modify(|written| user_edits::repeat_changes(written, before, &entry.value))
                .or_insert(entry.value.clone());
        }
    }

    /// Keeps the text of an entry that is about to go.
    pub fn note_removed(&mut self, entry: &HostEntry, source: String) {
        self.removed.retain(|(table, name, _)| (table, name) != (&entry.table, &entry.name));
        self.removed.push((entry.table.clone(), entry.name.clone(), source));
        self.written.remove(&key_of(entry));
    }

    pub fn has_added(&self, entry: &HostEntry) -> bool {
        self.added.iter().any(|(table, name)| (table, name) == (&entry.table, &entry.name))
    }
}
