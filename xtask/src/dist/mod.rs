//! Builds the packages for this machine's platform: a wheel, an archive and two npm tarballs, with their checksums.

pub mod binary;
#[cfg(unix)]
mod check;
mod npm;
mod pgo;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

use crate::tools::node::Node;
use crate::workspace;

pub const NO_PGO: &str = "--no-pgo";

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
    let uses_pgo = match arguments {
        [] => true,
        [flag] if flag == NO_PGO => false,
        _ => bail!("usage: cargo xtask dist [{NO_PGO}]"),
    };
    let (out, staging) = (workspace::target_dir().join("dist"), tempfile::tempdir()?);
    fs::create_dir_all(&out)?;
    let node = Node::find_or_install()?;

    let binary::Built { target, binary, wheel: built_wheel } = binary::build(uses_pgo)?;
    let wheel = out.join(built_wheel.file_name().unwrap_or_default());
    fs::copy(built_wheel, &wheel)?;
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
