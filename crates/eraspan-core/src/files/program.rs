//! The path under which a host's file names this program.
//!
//! `npx` and `uvx` run a program from a cache that they may clear, so such a program is copied to a folder of ours.

use std::io;
use std::path::{Path, PathBuf};

use super::folders;

/// How the folders begin in which npx, uv, pnpm, Yarn and Bun keep what they have fetched to run once.
const CACHE_FOLDERS: [&str; 6] = ["_npx", "archive-v", "environments-v", "builds-v", "dlx-", "bunx-"];

fn is_in_cache(program: &Path) -> bool {
    let is_cache = |name: &str| name == "dlx" || CACHE_FOLDERS.iter().any(|start| name.starts_with(start));
    let folders: Vec<_> = program.parent().into_iter().flatten().map(|name| name.to_string_lossy()).collect();
    folders.iter().any(|name| is_cache(name)) || folders.windows(2).any(|pair| pair == [".cache", "pipx"])
}

/// Where this program's copy belongs, if it runs from a cache.
fn copy_path() -> io::Result<Option<PathBuf>> {
    let program = std::env::current_exe()?;
    let Some(name) = program.file_name().filter(|_| is_in_cache(&program)) else { return Ok(None) };
    let homeless = || io::Error::other("there is no folder to keep this program in; set ERASPAN_HOME");
    Ok(Some(folders::state().ok_or_else(homeless)?.join("bin").join(name)))
}

/// The absolute path by which this program was started, or its copy's. Call [`keep`] before the path is used.
///
/// A link is not resolved, because the link that a package manager keeps outlasts its target.
pub fn lasting_path() -> io::Result<PathBuf> {
    let program = std::env::current_exe()?;
    let started_as = std::env::args_os().next().and_then(|name| which::which(name).ok());
    let started_as = started_as.filter(|path| path.canonicalize().ok() == program.canonicalize().ok());
    std::path::absolute(copy_path()?.or(started_as).unwrap_or(program))
}

/// Makes or updates the copy of a program that runs from a cache. Gives its path if it did.
pub fn keep() -> io::Result<Option<PathBuf>> {
    let Some(copy) = copy_path()? else { return Ok(None) };
    let program = std::env::current_exe()?;
    let bytes = std::fs::read(&program)?;
    if std::fs::read(&copy).is_ok_and(|copied| copied == bytes) {
        return Ok(None);
    }
    folders::replace(&copy, &bytes, Some(program.metadata()?)).map_err(|error| {
        let why = format!("{} cannot be written ({error}); close the hosts that run it", copy.display());
        io::Error::new(error.kind(), why)
    })?;
    Ok(Some(copy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runners_cache_is_told_from_an_installation() {
        for (path, expected) in [
            ("/home/a/.npm/_npx/1f/node_modules/eraspan-linux-x64/eraspan", true),
            ("/home/a/.cache/uv/archive-v0/Xy/bin/eraspan", true),
            ("/home/a/.cache/pnpm/dlx/1f/node_modules/eraspan-linux-x64/eraspan", true),
            ("/home/a/.cache/pipx/1f/bin/eraspan", true),
            ("/usr/lib/node_modules/eraspan/node_modules/eraspan-linux-x64/eraspan", false),
            ("/home/a/.local/share/uv/tools/eraspan/bin/eraspan", false),
            ("/home/a/.local/share/pipx/venvs/eraspan/bin/eraspan", false),
        ] {
            assert_eq!(is_in_cache(path.as_ref()), expected, "{path}");
        }
    }
}
