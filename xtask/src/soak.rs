//! Runs the soak test or the scaling measurement, on a gateway that is built unless one is named.

use std::process::Command;

use anyhow::Result;

use crate::workspace::{self, Profile};

const DEBUG: &str = "--debug";

pub fn run(task: &str, arguments: &[String]) -> Result<()> {
    let is_debug = arguments.iter().any(|argument| argument == DEBUG);
    let profile = if is_debug { Profile::Debug } else { Profile::Release };
    let mut command = Command::new(workspace::build("eraspan-bench", "eraspan-bench", profile)?);
    command.arg(task).args(arguments.iter().filter(|argument| *argument != DEBUG));
    if !arguments.iter().any(|argument| argument.starts_with("--gateway") || argument == "--help") {
        command.arg("--gateway").arg(workspace::build("eraspan-cli", "eraspan", profile)?);
    }
    workspace::run(&mut command)
}
