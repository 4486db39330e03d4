//! Profile-guided optimisation: a build that counts its branches serves the benchmark's calls, and the counts guide the real build.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::binary::{Build, Built};
use crate::tools::{output_of, process, remove_folder};
use crate::workspace;

/// The benchmark's cases that make the profile.
const TRAINING: [&str; 6] = ["http-64B", "stdio-64B", "code-", "text-", "list-1000", "latency"];
const TRAINING_LIMIT: Duration = Duration::from_secs(600);

/// The profile is made again only when the code has changed.
pub fn build(target: &str) -> Result<Built> {
    let (tools, folder) = (find_or_install_llvm_tools(target)?, workspace::target_dir().join("pgo"));
    let (counts, profile, stamp) =
        (folder.join("counts"), folder.join("eraspan.profdata"), folder.join("trained-on.txt"));

    // A profile knows a function by its symbol, which depends on cargo's settings, so maturin makes this build too.
    // Zig cannot link the counters' runtime. The profile does not cover C, so optimising that would only take time.
    let mut instrumented = Build::new(target, folder.clone())?
        .with_rustc_flags(&["-Clinker=cc", "-Cprofile-generate="], &counts);
    instrumented.maturin.args(["--auditwheel", "skip"]).env("CFLAGS", "-O0");
    let instrumented = instrumented.run()?.binary;
    let digest = format!("{:x}", Sha256::digest(fs::read(&instrumented)?));
    if !fs::read_to_string(&stamp).is_ok_and(|trained| trained == digest) {
        train(&instrumented, &counts)?;
        // Without `--sparse`, all that the training did not run would count as cold, and be optimised for size.
        let mut merge = Command::new(tools.join("llvm-profdata"));
        workspace::run(merge.args(["merge", "--sparse", "--output"]).arg(&profile).arg(counts))?;
        fs::write(stamp, digest)?;
    }

    let built =
        Build::new(target, workspace::target_dir())?.with_rustc_flags(&["-Cprofile-use="], &profile).run()?;
    // rustc ignores a profile whose symbols are not those of the code, and says nothing.
    let (trained, shipped) = (own_symbols(&tools, &instrumented)?, own_symbols(&tools, &built.binary)?);
    ensure!(
        !trained.is_disjoint(&shipped),
        "the two builds have different symbols, so the profile had no effect"
    );
    Ok(built)
}

fn train(instrumented: &Path, counts: &Path) -> Result<()> {
    remove_folder(counts)?;
    let mut bench = Command::new(workspace::build_dist("eraspan-bench", "eraspan-bench")?);
    bench.arg("--gateway").arg(instrumented).args(["--only", "gateway", "--ignore-targets", "--rounds", "3"]);
    eprintln!("training the build on the benchmark's calls");
    let log = counts.with_file_name("training");
    process::run(bench.args(TRAINING).env_remove("LLVM_PROFILE_FILE"), &log, TRAINING_LIMIT)
}

/// The symbols of one of a binary's libraries, since Zig strips the binary itself.
fn own_symbols(tools: &Path, binary: &Path) -> Result<HashSet<String>> {
    let files = fs::read_dir(binary.with_file_name("deps"))?.flatten().map(|file| file.path());
    let is_ours = |name: &str| name.starts_with("liberaspan_proto-") && name.ends_with(".rlib");
    let libraries = files.filter(|file| is_ours(&file.file_name().unwrap_or_default().to_string_lossy()));
    let listed =
        Command::new(tools.join("llvm-nm")).arg("--just-symbol-name").args(libraries).output()?.stdout;
    let is_own = |symbol: &&str| symbol.starts_with('_') && symbol.contains("eraspan_proto");
    Ok(String::from_utf8_lossy(&listed).lines().filter(is_own).map(String::from).collect())
}

/// Returns their folder. They must come from the same LLVM as rustc does.
fn find_or_install_llvm_tools(target: &str) -> Result<PathBuf> {
    let toolchain = output_of("rustc", &["--print", "sysroot"]).context("put rustc on PATH")?;
    let tools = Path::new(&toolchain).join("lib/rustlib").join(target).join("bin");
    if !tools.join("llvm-profdata").is_file() {
        workspace::run(Command::new("rustup").args(["component", "add", "llvm-tools"]))?;
    }
    Ok(tools)
}
