//! Builds the binary that every package holds, and that the benchmark measures.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::pgo;
use crate::tools::{output_of, python, remove_folder};
use crate::workspace;

/// maturin builds and checks the binary as part of making the wheel.
pub struct Built {
    pub target: String,
    pub binary: PathBuf,
    pub wheel: PathBuf,
}

/// The profile-guided build takes twice as long, and its training needs Linux.
pub fn build(uses_pgo: bool) -> Result<Built> {
    let target = output_of("rustc", &["--print", "host-tuple"]).context("put rustc on PATH")?;
    let source = workspace::root().join("packaging/python");
    let interpreter = python::install_environment("maturin", &source.join("requirements.txt"))?;
    let wheels = workspace::target_dir().join("wheels");
    remove_folder(&wheels)?;

    let mut maturin = Command::new(interpreter.with_file_name("maturin"));
    maturin.current_dir(source).args(["build", "--locked", "--target", &target, "--out"]).arg(&wheels);
    maturin.env("CARGO_TARGET_DIR", workspace::target_dir());
    if cfg!(target_os = "linux") {
        // maturin fails if the binary needs a newer glibc, or a library that is not on every Linux.
        maturin.args(["--zig", "--compatibility", "manylinux_2_28", "--auditwheel", "check"]);
        maturin.env("CARGO_ZIGBUILD_PYTHON_PATH", &interpreter);
        if uses_pgo {
            let profile = pgo::train(&target).context("pass --no-pgo to build without a profile")?;
            pgo::set_flag(&mut maturin, "profile-use", &profile);
        }
    }
    workspace::run(&mut maturin)?;
    let wheel = fs::read_dir(&wheels)?.next().context("maturin wrote no wheel")??.path();
    Ok(Built { binary: path_in(&workspace::target_dir(), &target), target, wheel })
}

pub(super) fn path_in(target_dir: &Path, target: &str) -> PathBuf {
    target_dir.join(target).join("dist").join(format!("eraspan{}", std::env::consts::EXE_SUFFIX))
}
