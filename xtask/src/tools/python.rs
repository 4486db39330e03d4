//! Python virtual environments at pinned versions.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{install_once, output_of, read, run_installer};

const DESCRIBE_IF_RECENT: &str = "import sys; assert sys.version_info >= (3, 11); print(sys.executable)";

/// Installs `requirements` into the environment `name`, and returns that environment's interpreter.
pub fn install_environment(name: &str, requirements: &Path) -> Result<PathBuf> {
    let program = if cfg!(windows) { "python" } else { "python3" };
    let base = output_of(program, &["-c", DESCRIBE_IF_RECENT])
        .with_context(|| format!("put Python 3.11 or later on PATH as `{program}`"))?;
    // An environment links to the interpreter that made it, so that is a pin too.
    let pins = format!("{base}\n{}", read(requirements)?);
    let folder = install_once(name, &pins, |folder| {
        run_installer(Command::new(&base).args(["-m", "venv"]).arg(folder))?;
        run_installer(
            Command::new(interpreter(folder)).args(["-m", "pip", "install", "-r"]).arg(requirements),
        )
    })?;
    Ok(interpreter(&folder))
}

fn interpreter(environment: &Path) -> PathBuf {
    environment.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" })
}
