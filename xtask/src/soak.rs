//! Runs the soak test, or the measurement of scaling or of search, on a gateway that is built unless one is named.

use std::process::Command;

use anyhow::Result;

use crate::workspace;

const DEBUG: &str = "--debug";

pub fn run(task: &str, arguments: &[String]) -> Result<()> {
    let is_debug = arguments.iter().any(|argument| argument == DEBUG);
    let build = |package, binary| match is_debug {
        true => Ok(workspace::build_with_examples()?.join(binary)),
        false => workspace::build_dist(package, binary),
    };
    let mut command = Command::new(build("eraspan-bench", "eraspan-bench")?);
    command.arg(task).args(arguments.iter().filter(|argument| *argument != DEBUG));
    if !arguments.iter().any(|argument| argument.starts_with("--gateway") || argument == "--help") {
        command.arg("--gateway").arg(build("eraspan-cli", "eraspan")?);
    }
    workspace::run(&mut command)
}
