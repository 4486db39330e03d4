//! Where eraspan keeps its files: under `ERASPAN_HOME`, or else where the platform wants them.

use std::io;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

fn own_home() -> Option<PathBuf> {
    std::env::var_os("ERASPAN_HOME").and_then(|home| std::path::absolute(home).ok())
}

fn platform() -> Option<impl BaseStrategy> {
    etcetera::choose_base_strategy().ok()
}

/// The folder of the user's own config.
pub fn config() -> Option<PathBuf> {
    own_home().or_else(|| Some(platform()?.config_dir().join("eraspan")))
}

/// The folder for what must outlive a process, and cannot be made again.
pub fn state() -> Option<PathBuf> {
    own_home().map(|home| home.join("state")).or_else(|| {
        let platform = platform()?;
        Some(platform.state_dir().unwrap_or_else(|| platform.data_dir()).join("eraspan"))
    })
}

/// The folder for what can be made again.
pub fn cache() -> Option<PathBuf> {
    own_home().map(|home| home.join("cache")).or_else(|| Some(platform()?.cache_dir().join("eraspan")))
}

/// The folder for the children's stderr.
pub fn logs() -> Option<PathBuf> {
    let state = || {
        let platform = platform()?;
        // Windows has no folder for state, and its cache folder is the one that does not roam.
        Some(platform.state_dir().unwrap_or_else(|| platform.cache_dir()).join("eraspan"))
    };
    std::path::absolute(own_home().or_else(state)?.join("logs")).ok()
}

/// Creates a folder that only its owner may enter.
pub fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
