//! Tests the status page in headless Chromium.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::tools::node::Node;
use crate::tools::{process, read};
use crate::workspace;

const LIMIT: Duration = Duration::from_secs(300);
const USAGE: &str = "usage: cargo xtask page [--binary PATH] [--screenshot FILE]

  --binary PATH       test this gateway instead of a fresh debug build
  --screenshot FILE   also save a picture of the page, as PNG";

pub fn run(arguments: &[String]) -> Result<()> {
    let (mut binary, mut screenshot) = (None, None);
    let mut arguments = arguments.iter();
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--binary" => binary = Some(arguments.next().context(USAGE)?),
            "--screenshot" => screenshot = Some(arguments.next().context(USAGE)?),
            _ => bail!(USAGE),
        }
    }
    let gateway = workspace::gateway(binary.map(String::as_str))?;
    let node = Node::find_or_install()?;
    let package = node.install_package("typescript", &workspace::root().join("interop/typescript"))?;

    let mut command = node.command(&node.program);
    command.arg("--test-reporter=spec").arg(package.join("status-page.ts")).arg(gateway);
    if let Some(file) = screenshot {
        command.arg("--screenshot").arg(file);
    }
    let log = workspace::target_dir().join("page");
    let outcome = process::run(&mut command, &log, LIMIT);
    print!("{}", read(&log.with_added_extension("stdout")).unwrap_or_default());
    outcome
}
