//! Where a server is installed, and where it keeps state.

use std::fs::DirBuilder;
use std::io;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::Plugin;

pub(crate) fn from_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).and_then(|folder| std::path::absolute(folder).ok())
}

pub(crate) fn of_server(name: &str) -> Plugin {
    let root = std::env::current_exe().ok().and_then(|file| Some(file.parent()?.to_owned()));
    let root = root.unwrap_or_default();
    let platforms = || {
        let base = etcetera::choose_base_strategy().ok()?;
        Some(base.state_dir().unwrap_or_else(|| base.data_dir()).join("eraspan"))
    };
    let states = from_variable("ERASPAN_HOME").map(|home| home.join("state")).or_else(platforms);
    let name = name.replace(|character: char| !character.is_alphanumeric() && character != '-', "_");
    let state_root = states.unwrap_or_else(|| root.join("state")).join(name);
    Plugin::new(root, state_root)
}

/// Only its owner may enter it, since notices are private.
pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
