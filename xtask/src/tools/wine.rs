//! Wine, with a Windows folder tree of our own under `target/peers`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{debian, install_once, output_of, run_installer};

const COMPILER: &str = "x86_64-w64-mingw32-gcc";

/// Wine must not download .NET or a browser, add to the user's menus, or wait in a debugger after a crash.
const DISABLED_PARTS: &str = "mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe=";

/// Rust takes random numbers from `bcryptprimitives.dll`, which Wine 8 lacks. An older function does the same job.
const RANDOM_LIBRARY: &str = "#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
";

/// Dropping it ends every program that still runs in its prefix.
pub struct Wine {
    prefix: PathBuf,
    temporary: TempDir,
}

impl Wine {
    /// Installs Wine and the C compiler for Windows, if they are not on `PATH`.
    pub fn find_or_install() -> Result<Wine> {
        debian::find_or_install(COMPILER, &["gcc-mingw-w64-x86-64-win32"])?;
        debian::find_or_install("wine", &["wine", "wine64"])?;
        let version = output_of("wine", &["--version"]).context("wine does not start; install it again")?;
        let prefix = install_once("wine", &format!("{version}\n{RANDOM_LIBRARY}"), create_prefix)?;
        // The tests work in this folder, so they all have a space in their paths.
        let wine = Wine { prefix, temporary: TempDir::with_prefix("eraspan tests ")? };
        // Cargo gives the tests Unix paths, which have no drive, so they must work on the drive that is the Unix root.
        let folder = format!("Z:{}", wine.temporary.path().display()).replace('/', r"\");
        for name in ["TEMP", "TMP"] {
            run(&wine.prefix, &["reg", "add", r"HKCU\Environment", "/f", "/v", name, "/d", &folder])?;
        }
        Ok(wine)
    }

    /// Makes the Windows programs that `command` starts run in our prefix.
    pub fn configure(&self, command: &mut Command) {
        configure(command, &self.prefix);
    }
}

fn configure<'c>(command: &'c mut Command, prefix: &Path) -> &'c mut Command {
    command.env("WINEPREFIX", prefix).env("WINEDLLOVERRIDES", DISABLED_PARTS).env("WINEDEBUG", "-all");
    // Wine reads file names in the locale's encoding, and needs no display.
    command.env("LC_ALL", "C.UTF-8").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY")
}

/// Runs one of Wine's own programs, and waits until Wine has saved what it changed.
fn run(prefix: &Path, arguments: &[&str]) -> Result<()> {
    let mut shell = Command::new("sh");
    run_installer(
        configure(&mut shell, prefix).args(["-c", r#"wine "$@" && wineserver -w"#, "sh"]).args(arguments),
    )
}

fn create_prefix(prefix: &Path) -> Result<()> {
    run(prefix, &["wineboot", "--init"])?;
    run(prefix, &["winecfg", "-v", "win10"])?;
    let library = prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
    if library.exists() {
        return Ok(());
    }
    let source = prefix.join("bcryptprimitives.c");
    fs::write(&source, RANDOM_LIBRARY)?;
    run_installer(Command::new(COMPILER).arg("-shared").arg(source).arg("-o").arg(library).arg("-ladvapi32"))
}

impl Drop for Wine {
    fn drop(&mut self) {
        // It fails only if no program of this prefix is running.
        let _ = configure(&mut Command::new("wineserver"), &self.prefix).arg("-k").status();
    }
}
