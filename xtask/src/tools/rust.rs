//! Programs from crates, at pinned versions.

use std::path::PathBuf;

use anyhow::Result;

use super::install_once;
use crate::workspace;

/// Builds the crate that `arguments` name, with its own lock file, and returns its binary `name`.
pub fn install_program(name: &str, arguments: &[&str]) -> Result<PathBuf> {
    let folder = install_once(name, &arguments.join(" "), |folder| {
        workspace::run(workspace::cargo().args(["install", "--locked", "--root"]).arg(folder).args(arguments))
    })?;
    Ok(folder.join("bin").join(name))
}
