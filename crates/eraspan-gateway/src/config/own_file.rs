//! Where the user's own config is.

use std::path::PathBuf;

use etcetera::BaseStrategy;

pub(super) const NAME: &str = "mcp.json";

pub(super) fn home() -> Option<PathBuf> {
    etcetera::home_dir().ok()
}

/// Where the children's stderr goes.
pub(super) fn log_folder() -> Option<PathBuf> {
    let state = || {
        let platform = etcetera::choose_base_strategy().ok()?;
        // Windows has no folder for state, and its cache folder is the one that does not roam.
        Some(platform.state_dir().unwrap_or_else(|| platform.cache_dir()).join("eraspan"))
    };
    std::path::absolute(eraspan_home().or_else(state)?.join("logs")).ok()
}

fn eraspan_home() -> Option<PathBuf> {
    std::env::var_os("ERASPAN_HOME").filter(|home| !home.is_empty()).map(PathBuf::from)
}

/// The file that is read when no servers are named. It may not exist.
pub fn path() -> Option<PathBuf> {
    let folder = eraspan_home()
        .or_else(|| Some(etcetera::choose_base_strategy().ok()?.config_dir().join("eraspan")))?;
    Some(folder.join(NAME))
}

pub(super) fn cache_folder() -> Option<PathBuf> {
    let own = eraspan_home().map(|home| home.join("cache"));
    own.or_else(|| Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("eraspan")))
}
