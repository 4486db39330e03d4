//! Node.js 22, and npm packages at their locked versions.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use super::{install_from_conda, install_once, output_of, read, run_installer};

/// The first release that runs TypeScript without a flag.
const OLDEST: (u32, u32) = (22, 18);
const CONDA_PACKAGE: &str = "nodejs=22";

pub struct Node {
    pub program: PathBuf,
    /// A `PATH` on which it comes first.
    pub search_path: OsString,
}

impl Node {
    /// Takes the `node` on `PATH` if it is recent enough, and otherwise installs one.
    pub fn find_or_install() -> Result<Self> {
        let program = match recent_on_path() {
            Some(program) => program,
            None => {
                let wanted = format!("Node.js {}.{} or later", OLDEST.0, OLDEST.1);
                install_from_conda("node", CONDA_PACKAGE, &wanted)?.join("bin/node")
            }
        };
        let inherited = env::var_os("PATH").unwrap_or_default();
        let folders = program.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&inherited));
        Ok(Self { search_path: env::join_paths(folders)?, program })
    }

    /// A command that finds this Node first, as `npm` and the scripts that it installs must.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("PATH", &self.search_path);
        command
    }

    /// Installs the package in `source` as `name`, and returns the folder that holds its `node_modules`.
    /// The package's own files are copied there, because Node resolves imports from a script's location.
    pub fn install_package(&self, name: &str, source: &Path) -> Result<PathBuf> {
        let pins = read(&source.join("package.json"))? + &read(&source.join("package-lock.json"))?;
        let folder = install_once(name, &pins, |folder| {
            copy_files(source, folder)?;
            let arguments = ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
            run_installer(self.command("npm").current_dir(folder).args(arguments))
        })?;
        copy_files(source, &folder)?;
        Ok(folder)
    }
}

fn recent_on_path() -> Option<PathBuf> {
    let described = output_of("node", &["--print", "`${process.versions.node} ${process.execPath}`"])?;
    let (version, program) = described.split_once(' ')?;
    let mut numbers = version.split('.').map_while(|number| number.parse().ok());
    ((numbers.next()?, numbers.next()?) >= OLDEST).then(|| program.into())
}

fn copy_files(source: &Path, destination: &Path) -> Result<()> {
    fs::create_dir_all(destination)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), destination.join(entry.file_name()))?;
        }
    }
    Ok(())
}
