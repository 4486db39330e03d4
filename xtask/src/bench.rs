//! Builds the gateway and the benchmark in release, and runs the one on the other.

use std::process::Command;

use anyhow::Result;

use crate::workspace::{self, Profile};

pub fn run(arguments: &[String]) -> Result<()> {
    let gateway = workspace::build("eraspan-cli", "eraspan", Profile::Release)?;
    let bench = workspace::build("eraspan-bench", "eraspan-bench", Profile::Release)?;
    // A `--gateway` among the arguments comes later, and so wins.
    workspace::run(Command::new(bench).arg("--gateway").arg(gateway).args(arguments))
}
