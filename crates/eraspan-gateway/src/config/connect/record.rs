//! What `connect` keeps about a host's file, so that `disconnect` can give the same bytes back.
//!
//! It is no copy of the file. Of a wrapped entry it holds no command and no variable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use eraspan_core::files::folders;
use eraspan_core::seal::hashed_name;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use similar::{DiffOp, DiffTag, TextDiff};

use super::hosts::{HostEntry, TableKeys};
use crate::config::{host_files, nesting};

const VERSION: u32 = 1;
/// After this long a comparison settles for longer edits.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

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

/// The edits that turn a text in which our changes are undone into the file as it was. They mostly move white space.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub(super) struct Layout {
    /// Of the text that they fit.
    digest: String,
    /// The start and the end of what is replaced, in bytes, and the replacement.
    edits: Vec<(usize, usize, String)>,
}

fn folder() -> Result<PathBuf, String> {
    Ok(folders::state().ok_or("there is no folder for eraspan's state; set ERASPAN_HOME")?.join("connected"))
}

fn key_of(entry: &HostEntry) -> String {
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

    pub fn has_added(&self, entry: &HostEntry) -> bool {
        self.added.iter().any(|(table, name)| (table, name) == (&entry.table, &entry.name))
    }
}

impl Layout {
    pub fn between(undone: &str, original: &str) -> Layout {
        let (mut edits, config) = (Vec::new(), TextDiff::configure().timeout(DIFF_TIMEOUT).clone());
        // Whole lines would hold the secrets that stand on them.
        for (start, old, new) in differences(&config.diff_lines(undone, original)) {
            let within = differences(&config.diff_chars(&old, &new));
            edits.extend(within.into_iter().map(|(at, old, new)| (start + at, start + at + old.len(), new)));
        }
        Layout { digest: hashed_name(undone, 16), edits }
    }

    /// The file as it was, unless it has been edited since.
    pub fn apply(&self, undone: &str) -> Option<String> {
        if self.digest != hashed_name(undone, 16) {
            return None;
        }
        let (mut text, mut copied) = (String::new(), 0);
        for (start, end, replacement) in &self.edits {
            text.extend([undone.get(copied..*start)?, replacement]);
            copied = *end;
        }
        Some(text + undone.get(copied..)?)
    }
}

/// Each stretch that differs: its offset in the old text, what stands there, and what the new text has.
fn differences(diff: &TextDiff<'_, '_, '_, str>) -> Vec<(usize, String, String)> {
    let (mut offset, mut found) = (0, Vec::new());
    for (tag, old, new) in diff.ops().iter().map(DiffOp::as_tag_tuple) {
        let (start, old) = (offset, diff.old_slices()[old].concat());
        offset += old.len();
        if tag != DiffTag::Equal {
            found.push((start, old, diff.new_slices()[new].concat()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_layout_leads_from_its_own_text_to_the_original_and_fits_no_other(undone in "[aé, \r\n]{0,30}", original in "[aé, \r\n]{0,30}") {
            let layout = Layout::between(&undone, &original);
            prop_assert_eq!(layout.apply(&undone), Some(original));
            prop_assert_eq!(layout.apply(&(undone + " ")), None);
        }
    }
}
