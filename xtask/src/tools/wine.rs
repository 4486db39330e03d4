//! Wine, with a Windows folder tree of our own under `target/peers`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{debian, install_once, output_of, run_installer};
use crate::workspace;

const COMPILER: &str = "x86_64-w64-mingw32-gcc";

/// Wine must not download .NET or a browser, add to the user's menus, or wait in a debugger after a crash.
const DISABLED_PARTS: &str = "mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe=";

/// Rust takes random numbers from `bcryptprimitives.dll`, which Wine 8 lacks. An older function does the same job.
const RANDOM_LIBRARY: &str = "#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
";

/// Every test works in this folder, so every test has a space in its paths.
const TEMPORARY_FOLDER: &str = "Temporary Files";

/// Dropping it ends every program that still runs in its prefix.
pub struct Wine {
    prefix: PathBuf,
}

impl Wine {
    /// Installs Wine and the C compiler for Windows, if they are not on `PATH`.
    pub fn find_or_install() -> Result<Wine> {
        debian::find_or_install(COMPILER, &["gcc-mingw-w64-x86-64-win32"])?;
        debian::find_or_install("wine", &["wine", "wine64"])?;
        let version = output_of("wine", &["--version"]).context("wine does not start; install it again")?;
        let pins = format!("{version}\n{}\n{RANDOM_LIBRARY}", workspace::root().display());
        let prefix = install_once("wine", &pins, |prefix| Wine { prefix: prefix.to_owned() }.set_up())?;
        Ok(Wine { prefix })
    }

    /// Makes the Windows programs that `command` starts run in our prefix.
    pub fn configure(&self, command: &mut Command) {
        command
            .env("WINEPREFIX", &self.prefix)
            .env("WINEDLLOVERRIDES", DISABLED_PARTS)
            .env("WINEDEBUG", "-all");
        // Wine reads file names in the locale's encoding, and needs no display.
        command.env("LC_ALL", "C.UTF-8").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        self.configure(&mut command);
        command
    }

    fn set_up(&self) -> Result<()> {
        let drive = self.prefix.join("drive_c");
        // One shell runs all steps, because the end of an installer also ends the services that Wine has started.
        let steps = r#"wine wineboot --init && wine winecfg -v win10 &&
            for name in TEMP TMP; do wine reg add 'HKCU\Environment' /f /v $name /d "$0" || exit; done && wineserver -w"#;
        run_installer(self.command("sh").args(["-c", steps, &format!(r"C:\{TEMPORARY_FOLDER}")]))?;
        fs::create_dir_all(drive.join(TEMPORARY_FOLDER))?;

        let library = drive.join("windows/system32/bcryptprimitives.dll");
        if !library.exists() {
            let source = self.prefix.join("bcryptprimitives.c");
            fs::write(&source, RANDOM_LIBRARY)?;
            run_installer(
                Command::new(COMPILER).arg("-shared").arg(source).arg("-o").arg(library).arg("-ladvapi32"),
            )?;
        }
        link_into(&drive, &workspace::root())?;
        link_into(&drive, &workspace::target_dir())
    }
}

/// Cargo gives the tests Unix paths, which Windows takes to be on the current drive.
fn link_into(drive: &Path, folder: &Path) -> Result<()> {
    let link = drive.join(folder.strip_prefix("/")?);
    if !link.exists() {
        fs::create_dir_all(link.parent().unwrap_or(drive))?;
        std::os::unix::fs::symlink(folder, link)?;
    }
    Ok(())
}

impl Drop for Wine {
    fn drop(&mut self) {
        // It fails only if no program of this prefix is running.
        let _ = self.command("wineserver").arg("-k").status();
    }
}
