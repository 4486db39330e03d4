//! Where the user's own config is.

use std::path::PathBuf;

use etcetera::BaseStrategy;

pub(super) const NAME: &str = "mcp.json";

pub(super) fn home() -> Option<PathBuf> {
    etcetera::home_dir().ok()
}

/// The file that is read when no servers are named. It may not exist.
pub fn path() -> Option<PathBuf> {
    let home = std::env::var_os("ERASPAN_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let folder =
        home.or_else(|| Some(etcetera::choose_base_strategy().ok()?.config_dir().join("eraspan")))?;
    Some(folder.join(NAME))
}
