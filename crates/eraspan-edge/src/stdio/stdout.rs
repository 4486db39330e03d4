//! Redirects other output away from stdout, so that it cannot corrupt the protocol.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

/// The real stdout, while a guard is in force.
static PRIVATE: Mutex<Option<Arc<File>>> = Mutex::new(None);

/// Gives the protocol a private copy of stdout, and points descriptor 1 at stderr.
///
/// Then `println!`, C libraries and child processes cannot corrupt the stream. Dropping the guard changes
/// nothing.
#[derive(Clone, Debug)]
pub struct StdoutGuard(Arc<File>);

impl StdoutGuard {
    /// Installs the guard, or adopts the one that is in force.
    pub fn install() -> io::Result<StdoutGuard> {
        let mut private = PRIVATE.lock();
        if let Some(file) = &*private {
            return Ok(StdoutGuard(file.clone()));
        }
        let file = Arc::new(system::divert()?);
        // Only now, so that half a line from before goes to stderr too.
        _ = io::stdout().flush();
        Ok(StdoutGuard(private.insert(file).clone()))
    }

    /// Gives stdout back. It does nothing, and returns `false`, if this guard is no longer the one in force.
    pub fn restore(&self) -> io::Result<bool> {
        let mut private = PRIVATE.lock();
        if !private.as_ref().is_some_and(|file| Arc::ptr_eq(file, &self.0)) {
            return Ok(false);
        }
        _ = io::stdout().flush();
        system::restore(&self.0)?;
        *private = None;
        Ok(true)
    }
}

/// Installs the guard, and gives the real stdout for the protocol's messages.
pub fn protocol_output() -> io::Result<tokio::fs::File> {
    StdoutGuard::install()?.0.try_clone().map(tokio::fs::File::from_std)
}

#[cfg(unix)]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;

    pub fn divert() -> io::Result<File> {
        // The copy is closed on exec, so no child inherits it.
        let copy = io::stdout().as_fd().try_clone_to_owned()?;
        rustix::stdio::dup2_stdout(io::stderr())?;
        Ok(copy.into())
    }

    pub fn restore(copy: &File) -> io::Result<()> {
        Ok(rustix::stdio::dup2_stdout(copy)?)
    }
}

#[cfg(windows)]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle, OwnedHandle};

    use windows_sys::Win32::System::Console::{STD_OUTPUT_HANDLE, SetStdHandle};

    const STDOUT: libc::c_int = 1;

    pub fn divert() -> io::Result<File> {
        // The copy is not inheritable, so no child gets it.
        let copy = io::stdout().as_handle().try_clone_to_owned()?;
        // A process that was started without a console may have no stderr.
        let target = if io::stderr().as_raw_handle().is_null() {
            File::options().write(true).open("NUL")?.into()
        } else {
            io::stderr().as_handle().try_clone_to_owned()?
        };
        point_stdout_at(target)?;
        Ok(copy.into())
    }

    pub fn restore(copy: &File) -> io::Result<()> {
        point_stdout_at(copy.try_clone()?.into())
    }

    /// Rust and child processes use the process's standard handle, and C code uses descriptor 1, so both must move.
    #[expect(unsafe_code, reason = "the standard library can replace neither")]
    fn point_stdout_at(target: OwnedHandle) -> io::Result<()> {
        // No other thread may print between the closing of the old handle and the setting of the new one.
        let _printing = io::stdout().lock();
        // SAFETY: No call takes a pointer to memory. The temporary descriptor takes over a handle that we own, and is
        // closed once. Descriptor 1 owns the handle that `dup2` closes, and the one that becomes the standard handle.
        let is_moved = unsafe {
            let temporary = libc::open_osfhandle(target.into_raw_handle() as libc::intptr_t, libc::O_TEXT);
            if temporary == -1 {
                return Err(io::Error::last_os_error());
            }
            let is_copied = libc::dup2(temporary, STDOUT) != -1;
            if temporary != STDOUT {
                libc::close(temporary);
            }
            is_copied && SetStdHandle(STD_OUTPUT_HANDLE, libc::get_osfhandle(STDOUT) as _) != 0
        };
        if is_moved { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
