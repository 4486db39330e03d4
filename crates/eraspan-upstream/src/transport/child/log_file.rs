//! A server's log file, which several processes may write at once.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use eraspan_core::seal::hashed_name;

use super::process::platform;

/// A file of this size becomes the one older file that is kept.
const ROTATE_AT: u64 = 4 << 20;

/// The log of the server of this name.
///
/// The prefix keeps clear of the names that Windows reserves, and a hash tells apart names that had to change.
pub fn path(folder: &Path, server: &str) -> PathBuf {
    let is_plain = |character: &char| character.is_ascii_alphanumeric() || matches!(character, '-' | '_');
    let mut name: String = server.chars().filter(is_plain).take(64).collect();
    if name != server {
        name.push('.');
        name.push_str(&hashed_name(server, 4));
    }
    folder.join(format!("server-{name}.log"))
}

/// The file is opened anew each time, so it may be rotated or deleted by anyone.
pub fn append(path: &Path, lines: &str) -> io::Result<()> {
    let (mut folder, mut options) = (DirBuilder::new(), OpenOptions::new());
    platform::keep_private(&mut folder, &mut options);
    path.parent().into_iter().try_for_each(|parent| folder.recursive(true).create(parent))?;
    // Windows locks no file that is open for appending alone.
    let mut file = options.read(true).append(true).create(true).open(path)?;
    if file.metadata()?.len() >= ROTATE_AT && file.try_lock().is_ok() {
        // Another process may have rotated it since it was opened.
        if path.metadata().is_ok_and(|now| now.len() >= ROTATE_AT) {
            std::fs::rename(path, path.with_extension("log.1"))?;
        }
        file = options.open(path)?;
    }
    file.write_all(lines.as_bytes())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_name_gets_a_file_of_its_own_in_the_folder() {
        let names =
            ["a", "../a", "/a", "a\\", "a\n", "", "..", "世", "界", &"x".repeat(300), &"x".repeat(301)];
        let paths: HashSet<PathBuf> = names.iter().map(|name| path(Path::new("logs"), name)).collect();
        assert_eq!(paths.len(), names.len());
        assert!(
            paths.iter().all(|path| path.parent() == Some(Path::new("logs")) && path.as_os_str().len() < 100)
        );
    }

    #[test]
    fn writers_that_share_a_file_lose_and_tear_no_line_when_it_rotates() {
        let folder = tempfile::tempdir().unwrap();
        let path = path(folder.path(), "a");
        std::thread::scope(|scope| {
            for writer in ["a", "b", "c"] {
                let (path, line) = (&path, writer.repeat(20_000) + "\n");
                scope.spawn(move || (0..100).for_each(|_| append(path, &line).unwrap()));
            }
        });
        let both =
            [path.with_extension("log.1"), path].map(|path| std::fs::read_to_string(path).unwrap()).concat();
        assert_eq!(both.lines().filter(|line| *line == line[..1].repeat(20_000)).count(), 300);
    }
}
