//! Valkey or Redis.

use std::env;
use std::path::PathBuf;

use anyhow::Result;

use super::install_from_conda;

/// Takes the server on `PATH` if there is one, and otherwise installs Valkey.
pub fn find_or_install() -> Result<PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let find = |name| folders.iter().map(|folder| folder.join(name)).find(|program| program.is_file());
    match find("valkey-server").or_else(|| find("redis-server")) {
        Some(program) => Ok(program),
        None => {
            let folder = install_from_conda("valkey", "valkey-server=9", "valkey-server or redis-server")?;
            Ok(folder.join("bin/valkey-server"))
        }
    }
}
