//! Builds the benchmark and what it measures in release, and runs it.

use std::process::Command;

use anyhow::Result;

use crate::workspace::{self, Profile};

pub fn run(arguments: &[String]) -> Result<()> {
    let gateway = workspace::build("eraspan-cli", "eraspan", Profile::Release)?;
    // One at a time, so that neither turns on a feature of the other's dependencies.
    for echo in ["echo-eraspan", "echo-rmcp"] {
        workspace::build(echo, echo, Profile::Release)?;
    }
    let bench = workspace::build("eraspan-bench", "eraspan-bench", Profile::Release)?;
    // A `--gateway` among the arguments comes later, and so wins.
    workspace::run(Command::new(bench).arg("--gateway").arg(gateway).args(arguments))
}
