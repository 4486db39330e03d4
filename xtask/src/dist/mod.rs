//! Builds the packages for this machine's platform: a wheel, an archive and two npm tarballs, with their checksums.

#[cfg(unix)]
mod check;
mod npm;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

use crate::tools::node::Node;
use crate::tools::{output_of, python};
use crate::workspace;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DOCUMENTS: [&str; 3] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT"];
const CHECKSUMS: &str = "SHA256SUMS";

/// The files in `target/dist`.
struct Packages {
    archive: PathBuf,
    wheel: PathBuf,
    npm: [PathBuf; 2],
}

pub fn run(arguments: &[String]) -> Result<()> {
    if !arguments.is_empty() {
        bail!("usage: cargo xtask dist");
    }
    let (out, staging) = (workspace::target_dir().join("dist"), tempfile::tempdir()?);
    fs::create_dir_all(&out)?;
    let target = output_of("rustc", &["--print", "host-tuple"]).context("put rustc on PATH")?;
    let node = Node::find_or_install()?;

    let wheel = build_wheel(&target, &staging.path().join("wheel"), &out)?;
    // Every package holds the binary that maturin has built and checked.
    let binary = workspace::target_dir().join(&target).join("dist").join(binary_name());
    let packages = Packages {
        archive: pack_archive(&format!("eraspan-{VERSION}-{target}"), &binary, staging.path(), &out)?,
        wheel,
        npm: npm::pack(&node, &binary, staging.path(), &out)?,
    };
    let files = [&packages.archive, &packages.wheel].into_iter().chain(&packages.npm);
    fs::write(out.join(CHECKSUMS), files.map(|file| checksum_line(file)).collect::<Result<String>>()?)?;
    #[cfg(unix)]
    check::run(&packages, &node)?;
    print!("{} has:\n{}", out.display(), fs::read_to_string(out.join(CHECKSUMS))?);
    Ok(())
}

fn binary_name() -> String {
    format!("eraspan{}", env::consts::EXE_SUFFIX)
}

fn build_wheel(target: &str, staging: &Path, out: &Path) -> Result<PathBuf> {
    let source = workspace::root().join("packaging/python");
    let interpreter = python::install_environment("maturin", &source.join("requirements.txt"))?;
    let mut maturin = Command::new(interpreter.with_file_name("maturin"));
    maturin.current_dir(source).args(["build", "--locked", "--target", target, "--out"]).arg(staging);
    maturin.env("CARGO_TARGET_DIR", workspace::target_dir());
    if cfg!(target_os = "linux") {
        // maturin fails if the binary needs a newer glibc, or a library that is not on every Linux.
        maturin.args(["--zig", "--compatibility", "manylinux_2_28", "--auditwheel", "check"]);
        maturin.env("CARGO_ZIGBUILD_PYTHON_PATH", &interpreter);
    }
    workspace::run(&mut maturin)?;
    let built = staging.read_dir()?.next().context("maturin wrote no wheel")??;
    let wheel = out.join(built.file_name());
    fs::copy(built.path(), &wheel)?;
    Ok(wheel)
}

/// Makes a folder with the licences, the README and one more file.
fn stage(folder: &Path, file: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for source in
        DOCUMENTS.map(|name| workspace::root().join(name)).iter().map(PathBuf::as_path).chain([file])
    {
        fs::copy(source, folder.join(source.file_name().unwrap_or_default()))
            .with_context(|| format!("could not copy {}", source.display()))?;
    }
    Ok(())
}

fn pack_archive(name: &str, binary: &Path, staging: &Path, out: &Path) -> Result<PathBuf> {
    stage(&staging.join(name), binary)?;
    let archive = out.join(format!("{name}.tar.gz"));
    // Through stdout, since GNU tar takes the drive of a Windows path for a host's name.
    workspace::run(
        Command::new("tar")
            .current_dir(staging)
            .args(["-czf", "-", name])
            .stdout(fs::File::create(&archive)?),
    )?;
    Ok(archive)
}

/// In the form that `sha256sum --check` reads.
fn checksum_line(file: &Path) -> Result<String> {
    Ok(format!("{:x}  {}\n", Sha256::digest(fs::read(file)?), file.file_name().unwrap_or_default().display()))
}
