//! Programs from Debian's packages.

use std::process::Command;

use anyhow::{Context, Result};

use super::output_of;
use crate::workspace;

/// Installs `packages`, unless `program` is on `PATH`.
pub fn find_or_install(program: &str, packages: &[&str]) -> Result<()> {
    if output_of(program, &["--version"]).is_some() {
        return Ok(());
    }
    eprintln!("installing {}", packages.join(" "));
    workspace::run(apt_get().arg("update"))
        .and_then(|()| {
            workspace::run(apt_get().args(["install", "-y", "--no-install-recommends"]).args(packages))
        })
        .with_context(|| format!("could not install {program} with apt-get; put it on PATH"))
}

fn apt_get() -> Command {
    let mut command = Command::new(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}
