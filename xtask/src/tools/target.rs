//! Another system to compile for, with a standard library from rustup or built from its source.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{install_once, output_of, run_installer};
use crate::workspace;

pub struct Target {
    triple: &'static str,
    /// A toolchain that has the standard library's source, if that library must be built.
    with_source: Option<PathBuf>,
}

impl Target {
    /// With `builds_std`, rustup is not asked for the target.
    pub fn install(triple: &'static str, builds_std: bool) -> Result<Target> {
        let toolchain =
            PathBuf::from(output_of("rustc", &["--print", "sysroot"]).context("put rustc on PATH")?);
        let has_library = || toolchain.join("lib/rustlib").join(triple).join("lib").is_dir();
        if !builds_std
            && !has_library()
            && let Err(error) = workspace::run(Command::new("rustup").args(["target", "add", triple]))
        {
            eprintln!("{error:#}, so the standard library is built from its source");
        }
        let with_source = if builds_std || !has_library() { Some(with_source(toolchain)?) } else { None };
        Ok(Target { triple, with_source })
    }

    /// `cargo <subcommand>` for this target, which by default takes the product's crates.
    pub fn cargo(&self, subcommand: &str) -> Command {
        self.arguments_for(workspace::cargo(), subcommand)
    }

    /// The same for a program that wraps cargo.
    pub fn arguments_for(&self, mut command: Command, subcommand: &str) -> Command {
        command.current_dir(workspace::root()).args([subcommand, "--locked", "--target", self.triple]);
        if let Some(toolchain) = &self.with_source {
            // The option is unstable, and this variable lets a stable cargo accept it.
            command.env("RUSTC_BOOTSTRAP", "1").arg("-Zbuild-std=std,panic_unwind,test");
            command.env("RUSTC", toolchain.join("bin/rustc")).env("RUSTDOC", toolchain.join("bin/rustdoc"));
            // rustc takes the toolchain from where its library was loaded, and rustup would point at the original.
            command.env("LD_LIBRARY_PATH", toolchain.join("lib")).env("RUSTUP_TOOLCHAIN", toolchain);
        }
        command
    }

    /// The name of cargo's variable for one of this target's settings, such as `RUNNER`.
    pub fn variable(&self, setting: &str) -> String {
        format!("CARGO_TARGET_{}_{setting}", self.triple.to_uppercase().replace('-', "_"))
    }
}

pub const CLIPPY_FLAGS: [&str; 5] = ["--all-targets", "--all-features", "--", "-D", "warnings"];

/// The packages for each run of clippy. Without a `selection` the tasks are among them, since `dist` runs on every system.
pub fn linted<'a>(selection: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    if selection.is_empty() { vec![&[], &["--package", "xtask"]] } else { vec![selection] }
}

/// Cargo looks for the source inside the toolchain, so conda-forge's is put into a copy of that.
fn with_source(toolchain: PathBuf) -> Result<PathBuf> {
    const SOURCE: &str = "lib/rustlib/src";
    if toolchain.join(SOURCE).is_dir() {
        return Ok(toolchain);
    }
    let described = output_of("rustc", &["--version"]).context("put rustc on PATH")?;
    let version = described.split(' ').nth(1).context("rustc names no version")?;
    install_once("rust-with-source", &format!("{described}\n{}", toolchain.display()), |folder| {
        ensure!(
            output_of("micromamba", &["--version"]).is_some(),
            "install Rust's component rust-src, or put micromamba on PATH, with which this task installs it"
        );
        let package = folder.join("package");
        fs::create_dir_all(folder)?;
        let mut create = Command::new("micromamba");
        create.args(["create", "-y", "--no-deps", "-p"]).arg(&package);
        run_installer(create.args(["-c", "conda-forge", &format!("rust-src={version}")]))?;
        copy(&toolchain.join("bin"), folder)?;
        copy(&toolchain.join("lib"), folder)?;
        Ok(fs::rename(package.join(SOURCE), folder.join(SOURCE))?)
    })
}

fn copy(source: &Path, folder: &Path) -> Result<()> {
    run_installer(Command::new("cp").arg("-R").arg(source).arg(folder))
}
