//! nginx as a plain proxy: the cost of moving the bytes without reading them.

use std::env;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::{Prepared, Stage};
use crate::child::{Child, free_address};
use crate::load::Endpoint;
use crate::protocol::{ENDPOINT, TOOL};

const REMEDY: &str = "install nginx (for example `apt-get install nginx`) or put it on PATH";

pub fn prepare(program: &Path, stage: &Stage) -> Result<Prepared> {
    let address = free_address()?;
    let config = stage.folder().join("nginx.conf");
    let text = include_str!("nginx.conf")
        .replace("@LISTEN@", &address.to_string())
        .replace("@ECHO@", &stage.echo_address.to_string());
    std::fs::write(&config, text)?;

    let mut command = Child::command(program, stage.cores.subject)?;
    command.args(["-e", "stderr", "-p"]).arg(stage.folder()).arg("-c").arg(config);
    // nginx translates nothing, so its clients speak the server's era.
    Ok(Prepared {
        name: "nginx",
        command,
        endpoint: Endpoint { address, path: ENDPOINT, era: stage.case.server, tool: TOOL },
    })
}

/// The system's nginx, or else one installed beside this program.
pub fn find_or_install() -> Result<PathBuf> {
    let prefix = env::current_exe()?.with_file_name("bench-nginx");
    let find = || {
        let path = env::var_os("PATH").unwrap_or_default();
        let folders =
            env::split_paths(&path).chain(["/usr/sbin".into(), prefix.join("sbin"), prefix.join("bin")]);
        folders.map(|folder| folder.join("nginx")).find(|program| program.is_file())
    };
    if let Some(program) = find() {
        return Ok(program);
    }
    install(&prefix)?;
    find().with_context(|| format!("micromamba left no nginx in {}; {REMEDY}", prefix.display()))
}

fn install(prefix: &Path) -> Result<()> {
    let mut command = Command::new("micromamba");
    command.args(["create", "-y", "-p"]).arg(prefix).args(["-c", "conda-forge", "nginx"]);
    // Our stdout holds the report alone.
    match command.stdout(io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => bail!("micromamba could not install nginx ({status}); {REMEDY}"),
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("nginx was not found; {REMEDY}"),
        Err(error) => bail!("could not start micromamba ({error}); {REMEDY}"),
    }
}

/// The name and version, such as `nginx/1.22.1`.
pub fn version(program: &Path) -> Result<String> {
    let output = Command::new(program).arg("-v").output();
    let output = output.with_context(|| format!("could not start {}", program.display()))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{} -v` failed: {said}", program.display());
    Ok(said.trim().trim_start_matches("nginx version: ").to_owned())
}
