//! Lints and type-checks what is not written in Rust: the peers, the status page and the npm launcher.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::peers::{Peers, source};
use super::tally::Tally;
use crate::tools::process;
use crate::workspace;

const LIMIT: Duration = Duration::from_secs(300);
const PAGES: &str = "crates/eraspan-gateway/src/admin";

pub fn run(peers: &Peers, scratch: &Path, tally: &mut Tally) -> Result<()> {
    for (name, mut command) in commands(peers) {
        let full_name = format!("lint/{name}");
        if tally.selects(&full_name) {
            tally.record(&full_name, process::run(&mut command, &scratch.join(name), LIMIT))?;
        }
    }
    Ok(())
}

fn commands(peers: &Peers) -> [(&'static str, Command); 8] {
    let node = |program: &str, folder: &Path, arguments: &[&str]| {
        let mut command = peers.node.command(peers.typescript.join("node_modules/.bin").join(program));
        command.current_dir(folder).args(arguments);
        command
    };
    let python = |arguments: &[&str]| {
        let mut command = Command::new(&peers.lint_python);
        command.current_dir(source("python")).arg("-m").args(arguments);
        command
    };
    let mypy = |interpreter: &Path, files: &[&str]| {
        let mut command = python(&["mypy", "--strict"]);
        // A cache holds for one generation of the SDK, so it lives with that environment.
        command.arg("--cache-dir").arg(interpreter.with_file_name("mypy-cache"));
        command.arg("--python-executable").arg(interpreter).args(files);
        command
    };
    let mut biome = node("biome", &source("typescript"), &["ci", "--error-on-warnings", "--colors=off", "."]);
    biome.args([PAGES, "packaging/npm"].map(|folder| workspace::root().join(folder)));
    let mut launcher =
        node("tsc", &source("typescript"), &["--project", "tsconfig.launcher.json", "--typeRoots"]);
    launcher.arg(peers.typescript.join("node_modules/@types"));
    [
        ("tsc", node("tsc", &peers.typescript, &["--noEmit"])),
        ("tsc-page", node("tsc", &source("typescript"), &["--project", "tsconfig.page.json"])),
        ("tsc-launcher", launcher),
        ("biome", biome),
        ("ruff-check", python(&["ruff", "check", "--no-cache"])),
        ("ruff-format", python(&["ruff", "format", "--diff", "--no-cache"])),
        ("mypy-legacy", mypy(&peers.legacy_python, &["legacy_client.py", "legacy_server.py"])),
        ("mypy-modern", mypy(&peers.modern_python, &["modern_client.py"])),
    ]
}
