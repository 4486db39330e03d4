//! The environment that a child starts with.

use std::ffi::OsString;
use std::path::PathBuf;

use eraspan::upstream::Command;
use eraspan_core::variable;

use super::{nesting, store};

/// What programs need in order to run at all, on Unix and on Windows.
const BASE: [&str; 10] =
    ["PATH", "HOME", "USER", "LANG", "TMPDIR", "SYSTEMROOT", "PATHEXT", "USERPROFILE", "APPDATA", "TEMP"];

/// What they also need on Windows. Elsewhere such a name, as `USERNAME`, may hold one server's credentials.
const WINDOWS_BASE: [&str; 12] = [
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "SYSTEMDRIVE",
    "TMP",
    "USERNAME",
    "WINDIR",
];

fn base() -> impl Iterator<Item = &'static str> {
    let further: &[&str] = if cfg!(windows) { &WINDOWS_BASE } else { &[] };
    BASE.iter().chain(further).copied()
}

/// Whether a variable is for eraspan alone, and no child may inherit it.
fn is_private(name: &OsString) -> bool {
    name.to_str().map(variable::normalize).is_some_and(|name| {
        // The launcher's id is no secret, but it differs in every run, and so would change each catalogue's key.
        matches!(&*name, "ERASPAN_TOKEN" | "ERASPAN_LAUNCHER_PID" | store::KEY | store::FALLBACK_KEY)
            || name.starts_with("ERASPAN_INPUT_")
    })
}

pub(super) fn is_base(name: &str) -> bool {
    base().any(|base| base == variable::normalize(name))
}

/// Puts under the command's own variables what it should inherit, and no secret of ours.
///
/// `configs` are the files whose servers we run.
pub(super) fn prepare(command: &mut Command, configs: &[PathBuf]) {
    if command.inherit_env {
        let secrets = std::env::vars_os().map(|(name, _)| name).filter(is_private);
        command.env.splice(..0, secrets.map(|name| (name, None)));
    } else {
        inherit_base_only(command);
    }
    command.env.extend(nesting::marks(configs));
}

pub(super) fn inherit_base_only(command: &mut Command) {
    command.inherit_env = false;
    command.env.splice(..0, base().map(|name| (name.into(), std::env::var_os(name))));
}

/// The variables of a `.env` file. Other programs read it too, so a line that is none only gets a warning.
pub(super) fn read_file(path: &std::path::Path) -> Result<Vec<(String, String)>, String> {
    let read = eraspan_core::files::dotenv::read(path)?;
    read.complaint.iter().for_each(|why| tracing::warn!("{}; it was left out", eraspan_core::printable(why)));
    Ok(read.variables)
}
