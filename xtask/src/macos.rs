//! Runs clippy for macOS on Arm. Nothing is linked or run, since that takes Apple's frameworks.

use std::process::Command;

use anyhow::{Result, bail};

use crate::tools::python;
use crate::tools::target::{self, Target};
use crate::workspace;

const TRIPLE: &str = "aarch64-apple-darwin";
const USAGE: &str = "usage: cargo xtask macos [--build-std] [--package NAME]

  --build-std      build the standard library from its source, as happens when rustup cannot add the target
  --package NAME   check only this crate

Except on a Mac, it needs Python 3.11.";

pub fn run(arguments: &[String]) -> Result<()> {
    let (mut builds_std, mut selection) = (false, Vec::new());
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        match argument {
            "--build-std" => builds_std = true,
            "--package" if let Some(name) = arguments.next() => selection.extend([argument, name]),
            _ => bail!(USAGE),
        }
    }
    let target = Target::install(TRIPLE, builds_std)?;
    for packages in target::linted(&selection) {
        let cargo = if cfg!(target_os = "macos") { workspace::cargo() } else { cargo_with_zig()? };
        let mut clippy = target.arguments_for(cargo, "clippy");
        workspace::run(clippy.args(packages).args(target::CLIPPY_FLAGS))?;
    }
    println!("clippy found nothing for {TRIPLE}");
    Ok(())
}

/// Some dependencies compile C in their build scripts, and Zig has a compiler and the headers for macOS.
fn cargo_with_zig() -> Result<Command> {
    let python = python::install_environment("zig", &workspace::root().join("xtask/requirements/zig.txt"))?;
    let mut command = Command::new(python.with_file_name("cargo-zigbuild"));
    command.env("CARGO_ZIGBUILD_PYTHON_PATH", python);
    command.env("CARGO_ZIGBUILD_CACHE_DIR", workspace::target_dir().join("zig"));
    Ok(command)
}
