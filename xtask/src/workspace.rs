//! Where things are, and how tasks run cargo and other programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn root() -> PathBuf {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask).to_owned()
}

pub fn target_dir() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

#[derive(Clone, Copy)]
pub enum Profile {
    Debug,
    Release,
}

/// Builds a package and returns the path of its binary.
pub fn build(package: &str, binary: &str, profile: Profile) -> Result<PathBuf> {
    let (flags, folder): (&[&str], _) = match profile {
        Profile::Debug => (&[], "debug"),
        Profile::Release => (&["--release"], "release"),
    };
    let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
    run(Command::new(cargo).current_dir(root()).args(["build", "--package", package]).args(flags))?;
    Ok(target_dir().join(folder).join(binary))
}

/// The gateway to test: the `given` binary, or a fresh debug build.
pub fn gateway(given: Option<&str>) -> Result<PathBuf> {
    match given {
        Some(path) => std::fs::canonicalize(path).with_context(|| format!("could not find {path}")),
        None => build("eraspan-cli", "eraspan", Profile::Debug),
    }
}

/// Runs a program to its end, and fails unless it succeeds.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("could not start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
