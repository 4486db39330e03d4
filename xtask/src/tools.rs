//! The programs that tasks drive: how they are installed, run and ended.

#[cfg(unix)]
pub mod debian;
pub mod gateway;
pub mod node;
pub mod process;
pub mod python;
pub mod rust;
pub mod store;
#[cfg(unix)]
pub mod target;
#[cfg(unix)]
pub mod wine;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::workspace;

const INSTALL_LIMIT: Duration = Duration::from_secs(600);

/// Fills `target/peers/<name>` by `install`, unless it was last filled from the same `pins`.
fn install_once(name: &str, pins: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = peers_folder().join(name);
    let stamp = folder.join("installed-from.txt");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == pins) {
        eprintln!("installing {}", folder.display());
        fs::create_dir_all(peers_folder())?;
        remove_folder(&folder)?;
        install(&folder).with_context(|| format!("could not install {name}"))?;
        // Written last, so that an interrupted installation starts again.
        fs::write(stamp, pins)?;
    }
    Ok(folder)
}

/// `program` is what would have made this needless.
fn install_from_conda(name: &str, package: &str, program: &str) -> Result<PathBuf> {
    install_once(name, package, |folder| {
        ensure!(
            output_of("micromamba", &["--version"]).is_some(),
            "put {program} on PATH, or micromamba, with which this task installs it"
        );
        let mut create = Command::new("micromamba");
        run_installer(create.args(["create", "-y", "-p"]).arg(folder).args(["-c", "conda-forge", package]))
    })
}

fn run_installer(command: &mut Command) -> Result<()> {
    process::run(command, &peers_folder().join("install"), INSTALL_LIMIT)
}

fn peers_folder() -> PathBuf {
    workspace::target_dir().join("peers")
}

/// What a program prints, if it exists and succeeds.
pub fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn read(file: &Path) -> Result<String> {
    let bytes = fs::read(file).with_context(|| format!("could not read {}", file.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("could not remove {}", folder.display()))?;
    }
    Ok(())
}
