//! Reads the log that a server's stderr went to.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use eraspan_core::files::folders;

/// The log of the server of one name, which all of this user's gateways write.
pub struct ServerLog {
    path: PathBuf,
    /// It stays open, so that the end of a file that has been rotated is still read.
    open: Option<File>,
}

impl ServerLog {
    pub fn of(server: &str) -> Option<ServerLog> {
        Some(ServerLog { path: eraspan_upstream::log_path(&folders::logs()?, server), open: None })
    }

    /// The names of the servers that have a log, as far as their files show them.
    pub fn names() -> Vec<String> {
        let files = folders::logs().into_iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let name = |file: &str| Some(file.strip_prefix("server-")?.strip_suffix(".log")?.to_owned());
        let mut names: Vec<String> = files.filter_map(|file| name(file.file_name().to_str()?)).collect();
        names.sort();
        names
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The last lines within the last `max_bytes` of each of its two files. It blocks.
    pub fn tail(&mut self, count: usize, max_bytes: u64) -> io::Result<Vec<String>> {
        let mut lines = Vec::new();
        for path in [self.path.with_extension("log.1"), self.path.clone()] {
            self.open = open(&path)?;
            let Some(file) = &mut self.open else { continue };
            let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(max_bytes)))?;
            lines.extend(rest_of(file)?.lines().skip(usize::from(start > 0)).map(String::from));
        }
        Ok(lines.split_off(lines.len().saturating_sub(count)))
    }

    /// What has been written since the last reading. It blocks.
    pub fn news(&mut self) -> io::Result<String> {
        let now = open(&self.path)?;
        let is_replaced = match (&self.open, &now) {
            (Some(old), Some(now)) => handle(old)? != handle(now)?,
            (_, now) => now.is_some(),
        };
        let mut text = self.open.as_mut().map(rest_of).transpose()?.unwrap_or_default();
        if let Some(now) = now.filter(|_| is_replaced) {
            text += &rest_of(self.open.insert(now))?;
        }
        Ok(text)
    }
}

fn handle(file: &File) -> io::Result<same_file::Handle> {
    same_file::Handle::from_file(file.try_clone()?)
}

fn open(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

fn rest_of(file: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn following_loses_and_repeats_no_line_when_the_file_is_rotated() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("server-a.log");
        let mut log = ServerLog { path: path.clone(), open: None };
        std::fs::write(&path, "1\n2\n3\n").unwrap();
        assert_eq!(log.tail(2, 100).unwrap(), ["2", "3"]);
        std::fs::write(&path, "1\n2\n3\n4\n").unwrap();
        std::fs::rename(&path, path.with_extension("log.1")).unwrap();
        std::fs::write(&path, "5\n").unwrap();
        assert_eq!([log.news().unwrap(), log.news().unwrap()], ["4\n5\n", ""]);
        assert_eq!(log.tail(9, 5).unwrap(), ["3", "4", "5"]);
    }
}
