//! Builds the binary that every package holds, and that the benchmark measures.

use std::ffi::OsString;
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
    if uses_pgo && cfg!(target_os = "linux") {
        pgo::build(&target)
            .context("the profile-guided build failed; pass --no-pgo to build without a profile")
    } else {
        Build::new(&target, workspace::target_dir())?.run()
    }
}

/// One run of maturin.
pub(super) struct Build {
    pub maturin: Command,
    target: String,
    target_dir: PathBuf,
}

impl Build {
    pub fn new(target: &str, target_dir: PathBuf) -> Result<Build> {
        let source = workspace::root().join("packaging/python");
        let interpreter = python::install_environment("maturin", &source.join("requirements.txt"))?;
        let mut maturin = Command::new(interpreter.with_file_name("maturin"));
        maturin.current_dir(source).args(["build", "--locked", "--target", target]);
        maturin.env("CARGO_TARGET_DIR", &target_dir);
        if cfg!(target_os = "linux") {
            // maturin fails if the binary needs a newer glibc.
            maturin.args(["--zig", "--compatibility", "manylinux_2_28"]);
            maturin.env("CARGO_ZIGBUILD_PYTHON_PATH", &interpreter);
        }
        Ok(Build { maturin, target: target.into(), target_dir })
    }

    /// Gives rustc these flags, of which the last ends in a path. Unlike `RUSTFLAGS`, this variable can hold a space.
    pub fn with_rustc_flags(mut self, flags: &[&str], path: &Path) -> Build {
        let mut encoded = OsString::from(flags.join("\x1f"));
        encoded.push(path);
        self.maturin.env("CARGO_ENCODED_RUSTFLAGS", encoded);
        self
    }

    pub fn run(mut self) -> Result<Built> {
        let wheels = self.target_dir.join("wheels");
        remove_folder(&wheels)?;
        workspace::run(self.maturin.arg("--out").arg(&wheels))?;
        let wheel = fs::read_dir(&wheels)?.next().context("maturin wrote no wheel")??.path();
        let name = format!("eraspan{}", std::env::consts::EXE_SUFFIX);
        Ok(Built {
            binary: self.target_dir.join(&self.target).join("dist").join(name),
            target: self.target,
            wheel,
        })
    }
}
