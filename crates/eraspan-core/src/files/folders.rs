//! Where eraspan keeps its files: under `ERASPAN_HOME`, or else where the platform wants them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

fn own_home() -> Option<PathBuf> {
    std::env::var_os("ERASPAN_HOME").and_then(|home| std::path::absolute(home).ok())
}

#[cfg(windows)]
type Platform = etcetera::base_strategy::Windows;
#[cfg(not(windows))]
type Platform = etcetera::base_strategy::Xdg;

fn platform() -> Option<Platform> {
    Platform::new().ok()
}

/// Windows has no folder for state, so there `substitute` names one.
fn platform_state(substitute: fn(&Platform) -> PathBuf) -> Option<PathBuf> {
    let platform = platform()?;
    Some(platform.state_dir().unwrap_or_else(|| substitute(&platform)).join("eraspan"))
}

/// The folder of the user's own config.
pub fn config() -> Option<PathBuf> {
    own_home().or_else(|| Some(platform()?.config_dir().join("eraspan")))
}

/// The folder for what must outlive a process, and cannot be made again.
pub fn state() -> Option<PathBuf> {
    own_home().map(|home| home.join("state")).or_else(|| platform_state(BaseStrategy::data_dir))
}

/// The folder for what can be made again.
pub fn cache() -> Option<PathBuf> {
    own_home().map(|home| home.join("cache")).or_else(|| Some(platform()?.cache_dir().join("eraspan")))
}

/// The folder for the children's stderr.
pub fn logs() -> Option<PathBuf> {
    // The cache folder is the one of Windows that does not roam.
    std::path::absolute(own_home().or_else(|| platform_state(BaseStrategy::cache_dir))?.join("logs")).ok()
}

/// Creates a folder that only its owner may enter.
pub fn create_private(folder: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Replaces a file at once, behind any link to it. Only its owner can read the new one, which may hold secrets.
pub fn replace_file(file: &Path, text: &str) -> io::Result<()> {
    replace_bytes(file, text.as_bytes())
}

/// The same for any bytes.
pub fn replace_bytes(file: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(file, bytes, None)
}

/// The same for a file of the user's, which keeps its mode and, as far as we may set that, its owner.
pub fn rewrite_file(file: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(file, bytes, file.metadata().ok())
}

pub(super) fn replace(file: &Path, bytes: &[u8], earlier: Option<std::fs::Metadata>) -> io::Result<()> {
    // A link whose target does not exist yet stays a link too.
    let target = file.read_link().map_or(file.to_owned(), |target| file.with_file_name("").join(target));
    let file = file.canonicalize().or_else(|_| std::path::absolute(target))?;
    let folder = file.parent().unwrap_or(&file);
    std::fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(bytes)?;
    if let Some(earlier) = earlier {
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            _ = std::os::unix::fs::fchown(new.as_file(), Some(earlier.uid()), Some(earlier.gid()));
        }
        new.as_file().set_permissions(earlier.permissions())?;
    }
    new.as_file().sync_all()?;
    persist(new, &file)
}

/// Windows does not replace a file that anyone has open, such as another gateway or a virus scanner, so it gets a second.
fn persist(mut new: tempfile::NamedTempFile, file: &Path) -> io::Result<()> {
    let retries = if cfg!(windows) { 100 } else { 0 };
    for _ in 0..retries {
        match new.persist(file) {
            Ok(_) => return Ok(()),
            Err(failed) if failed.error.kind() == io::ErrorKind::PermissionDenied => new = failed.file,
            Err(failed) => return Err(failed.error),
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    new.persist(file)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_file_is_replaced_although_someone_is_reading_it() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a");
        std::fs::write(&file, "old").unwrap();
        let reader = std::fs::File::open(&file).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                std::thread::sleep(Duration::from_millis(100));
                drop(reader);
            });
            replace_file(&file, "new").unwrap();
        });
        assert_eq!(std::fs::read_to_string(file).unwrap(), "new");
    }
}
