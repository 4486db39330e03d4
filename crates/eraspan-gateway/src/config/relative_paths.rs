//! Decides which words of a command that is being added are paths from the working directory.
//!
//! The server will run in whichever project is open, where a relative path means another file.

use std::path::Path;

use super::variables::literal;

/// The program reads the paths that follow one of these flags from the folder that it names.
const FOLDER_FLAGS: [&str; 5] = ["--directory", "--cwd", "--chdir", "--dir", "-C"];
/// Each of these names a file or a folder on this machine.
const PATH_FLAGS: [&str; 6] = ["--project", "--prefix", "--env-file", "--file", "-f", "--config"];
/// These run their arguments in a container or on another machine.
const REMOTE_PROGRAMS: [&str; 6] = ["docker", "podman", "nerdctl", "kubectl", "ssh", "wsl"];
/// These have no subcommands, so their first argument is a script even if it has no extension.
const INTERPRETERS: [&str; 8] = ["sh", "bash", "zsh", "python", "python3", "node", "ruby", "perl"];

pub(super) fn absolute(path: &Path) -> Option<String> {
    std::path::absolute(path).map(|path| literal(&path.to_string_lossy())).ok()
}

fn is_relative(word: &str) -> bool {
    !word.is_empty() && !Path::new(word).has_root() && !word.starts_with(['~', '$', '@'])
}

/// The same words with full paths. `has_cwd` says that the server gets a folder of its own.
pub(super) fn with_full_paths(words: &[String], mut has_cwd: bool) -> Vec<String> {
    let Some(program) = words.first() else { return Vec::new() };
    let name = Path::new(program).file_stem().unwrap_or_default().to_string_lossy();
    let runs_elsewhere = REMOTE_PROGRAMS.contains(&&*name);
    let mut result = words.to_vec();
    if is_relative(program) && Path::new(program).components().count() > 1 {
        result[0] = absolute(Path::new(program)).unwrap_or(program.clone());
    }
    for (place, word) in words.iter().enumerate().skip(1) {
        let attached = word.split_once('=').filter(|_| word.starts_with('-'));
        let (flag, value) = attached.unwrap_or((&words[place - 1], word));
        let path = Path::new(value);
        let is_path = if runs_elsewhere {
            ["--env-file", "--file", "-f"].contains(&flag) && path.is_file()
        } else if FOLDER_FLAGS.contains(&flag) || PATH_FLAGS.contains(&flag) {
            path.exists()
        } else if path.starts_with(".") || path.starts_with("..") {
            // A lone dot stands for the project that is open.
            path != Path::new(".") && path.exists()
        } else {
            // A plain word, such as `run`, is a subcommand even if a file has that name.
            let is_script = place == 1 && INTERPRETERS.contains(&&*name);
            path.is_file() && (is_script || path.extension().is_some() || path.components().count() > 1)
        };
        if is_path
            && !has_cwd
            && is_relative(value)
            && let Some(full) = absolute(path)
        {
            result[place] = format!("{}{full}", &word[..word.len() - value.len()]);
        }
        has_cwd |= FOLDER_FLAGS.contains(&flag) && path.is_dir();
    }
    result
}
