//! Where the user's own config is.

use std::path::PathBuf;

use eraspan_core::files::folders;

pub(super) use eraspan_core::files::folders::logs as log_folder;

pub(super) const NAME: &str = "mcp.json";

pub(super) fn home() -> Option<PathBuf> {
    etcetera::home_dir().ok()
}

pub(super) fn catalogue_folder() -> Option<PathBuf> {
    Some(folders::cache()?.join("catalogues"))
}

pub(super) fn task_key_file() -> Option<PathBuf> {
    Some(folders::state()?.join("task-key.json"))
}

/// The file that is read when no servers are named. It may not exist.
pub fn path() -> Option<PathBuf> {
    Some(folders::config()?.join(NAME))
}
