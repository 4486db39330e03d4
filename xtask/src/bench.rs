//! Builds the benchmark and what it measures in release, and runs it.

use std::process::Command;

use anyhow::Result;

use crate::workspace;

pub fn run(arguments: &[String]) -> Result<()> {
    let gateway = workspace::build_release("eraspan-cli", "eraspan")?;
    // One at a time, so that neither turns on a feature of the other's dependencies.
    for echo in ["echo-eraspan", "echo-rmcp"] {
        workspace::build_release(echo, echo)?;
    }
    let bench = workspace::build_release("eraspan-bench", "eraspan-bench")?;
    // A `--gateway` among the arguments comes later, and so wins.
    workspace::run(Command::new(bench).arg("--gateway").arg(gateway).args(arguments))
}
