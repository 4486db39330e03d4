//! Profile-guided optimisation: a build that counts its branches serves the benchmark's calls, and the counts guide the real build.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::binary;
use crate::tools::{output_of, process, remove_folder};
use crate::workspace;

/// The benchmark's cases that make the profile.
const TRAINING: [&str; 6] = ["http-64B", "stdio-64B", "code-", "text-", "list-1000", "latency"];
const TRAINING_LIMIT: Duration = Duration::from_secs(600);

/// Returns the file with the profile. It is made again only when the code has changed.
pub fn train(target: &str) -> Result<PathBuf> {
    let (merger, folder) = (find_or_install_merger(target)?, workspace::target_dir().join("pgo"));
    let (counts, profile) = (folder.join("counts"), folder.join("eraspan.profdata"));
    let instrumented = build_instrumented(target, &folder, &counts)?;
    let modified = |file: &Path| file.metadata().and_then(|metadata| metadata.modified()).ok();
    if modified(&profile) > modified(&instrumented) {
        return Ok(profile);
    }

    remove_folder(&counts)?;
    let mut bench = Command::new(workspace::build_dist("eraspan-bench", "eraspan-bench")?);
    bench.arg("--gateway").arg(instrumented).args(["--only", "gateway", "--ignore-targets", "--rounds", "3"]);
    eprintln!("training the build on the benchmark's calls");
    process::run(
        bench.args(TRAINING).env_remove("LLVM_PROFILE_FILE"),
        &folder.join("training"),
        TRAINING_LIMIT,
    )?;
    ensure!(
        fs::read_dir(&counts).is_ok_and(|mut files| files.next().is_some()),
        "the training left no counts"
    );
    // Without `--sparse`, all that the training did not run would count as cold, and be optimised for size.
    workspace::run(Command::new(merger).args(["merge", "--sparse", "--output"]).arg(&profile).arg(counts))?;
    Ok(profile)
}

/// A profile knows a function by its symbol, so this build has the real one's features and settings.
fn build_instrumented(target: &str, folder: &Path, counts: &Path) -> Result<PathBuf> {
    let mut cargo = workspace::cargo();
    cargo.args([
        "build",
        "--locked",
        "--profile",
        "dist",
        "--package",
        "eraspan-cli",
        "--features",
        "semantic",
    ]);
    cargo.args(["--target", target, "--target-dir"]).arg(folder);
    // The profile does not cover C, so optimising that would only take time.
    set_flag(cargo.env("CFLAGS", "-O0"), "profile-generate", counts);
    workspace::run(&mut cargo)?;
    Ok(binary::path_in(folder, target))
}

/// Unlike `RUSTFLAGS`, this variable can hold a path with a space.
pub fn set_flag(command: &mut Command, flag: &str, path: &Path) {
    let mut flag = OsString::from(format!("-C{flag}="));
    flag.push(path);
    command.env("CARGO_ENCODED_RUSTFLAGS", flag);
}

/// It must come from the same LLVM as rustc does.
fn find_or_install_merger(target: &str) -> Result<PathBuf> {
    let toolchain = output_of("rustc", &["--print", "sysroot"]).context("put rustc on PATH")?;
    let merger = Path::new(&toolchain).join("lib/rustlib").join(target).join("bin/llvm-profdata");
    if !merger.is_file() {
        workspace::run(Command::new("rustup").args(["component", "add", "llvm-tools"]))?;
    }
    Ok(merger)
}
