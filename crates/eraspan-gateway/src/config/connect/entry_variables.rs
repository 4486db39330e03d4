//! Finds the variables that a wrapped entry sets, when its gateway starts.

use std::path::{Path, PathBuf};

use eraspan::{Json, Object};
use serde_json::Value;

use super::{hosts, launch};
use crate::config::edit::Editor;
use crate::config::variables::{self, Variables};
use crate::config::{dialect, environment, host_files, own_file, workspace};

/// The names of the variables that the entries of this name set. The file is read at each start, as it may be edited.
pub(super) fn variables_of_entry(file: &Path, name: &str) -> Option<Vec<String>> {
    let entries = scan_for_entries(file, name).or_else(|| parse_for_entries(file, name))?;
    let mut names = Vec::new();
    for table in entries.iter().flat_map(|entry| [entry, launch::place(entry)]) {
        let set = ["env", "environment"].into_iter().filter_map(|key| table[key].as_object()).flatten();
        names.extend(
            set.map(|(name, _)| name.as_str()).chain(launch::forwarded_variables(table)).map(String::from),
        );
        if let Some(path) = table["envFile"].as_str() {
            for path in env_file_places(path, file)?.iter().filter(|path| path.is_file()) {
                names.extend(environment::read_file(path).ok()?.into_iter().map(|(name, _)| name));
            }
        }
    }
    (!entries.is_empty()).then_some(names)
}

/// Builds no tree of the file, since `~/.claude.json` can have many megabytes. It works only for plain JSON.
fn scan_for_entries(file: &Path, name: &str) -> Option<Vec<Value>> {
    let root = Object::parse(eraspan_core::files::read_bytes(file).ok()?).ok()?;
    let entry_in = |start: &Object, keys: &[&str]| {
        let table = keys.iter().try_fold(start.clone(), |table, key| table.get(key)?.to_object())?;
        table.get(name)
    };
    let mut found: Vec<Json> = dialect::ROOTS.iter().filter_map(|(keys, _)| entry_in(&root, keys)).collect();
    if file.ends_with(".mcp.json") {
        found.extend(root.get(name));
    }
    if let Some(projects) = root.object("projects") {
        found.extend(
            projects.iter().filter_map(|(_, project)| entry_in(&project.to_object()?, &["mcpServers"])),
        );
    }
    Some(found.iter().filter_map(|entry| entry.decode().ok()).filter(launch::is_entry).collect())
}

fn parse_for_entries(file: &Path, name: &str) -> Option<Vec<Value>> {
    let entries = hosts::entries(&Editor::open(file).ok()?).into_iter();
    Some(entries.filter(|entry| entry.name == name).map(|entry| entry.value).collect())
}

/// Where the host may have found an `envFile`. For a user's file, the workspace is the project that is open.
fn env_file_places(written: &str, file: &Path) -> Option<Vec<PathBuf>> {
    let lookup = |name: &str| {
        Ok(match name {
            "userHome" => own_file::home().map(|home| home.to_string_lossy().into_owned()),
            _ => std::env::var(name.strip_prefix("env:").unwrap_or(name)).ok(),
        })
    };
    let mut folders = vec![dialect::workspace(file).to_owned()];
    if host_files::is_user_file(file) {
        // The entry's `cwd` may be a folder within the project.
        folders.extend(host_files::project_folders(&std::env::current_dir().ok()?, dialect::Dialect::Common));
    }
    let place = |folder: &PathBuf| {
        let path = workspace::fill_in(&variables::with_home(written), folder);
        Some(folder.join(Variables::new(&lookup).expand(&path).ok()?))
    };
    folders.iter().map(place).collect()
}
