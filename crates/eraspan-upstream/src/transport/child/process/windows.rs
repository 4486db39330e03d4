//! A job object, which Windows ends when its last handle closes, however we end.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

/// Gives a child a hidden console of its own. No window opens for it when we have no console, and a Ctrl-C in ours does
/// not end it while its calls are still running.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

pub(super) struct Group(Box<dyn ChildWrapper>);

impl Group {
    pub fn spawn(command: Command) -> io::Result<Group> {
        CommandWrap::from(command)
            .wrap(CreationFlags(CREATE_NO_WINDOW))
            .wrap(KillOnDrop)
            .wrap(JobObject)
            .spawn()
            .map(Group)
    }

    pub fn child_id(&self) -> Option<u32> {
        self.0.id()
    }

    pub fn take_pipes(&mut self) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
        Some((self.0.stdin().take()?, self.0.stdout().take()?, self.0.stderr().take()?))
    }

    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }

    /// No signal asks a job to end, so closing stdin is all the warning that it gets.
    pub async fn terminate(&mut self) {
        _ = self.exited().await;
    }

    pub async fn kill(&mut self) {
        _ = self.0.start_kill();
        _ = self.exited().await;
    }
}

/// `cmd` does not understand the escapes of an ordinary argument. With `/S` it removes the outer quotes and runs the rest.
pub fn add_shell_line(shell: &mut Command, line: &OsStr) {
    let quote = OsStr::new("\"");
    shell.raw_arg(OsString::from_iter([quote, line, quote]));
}

/// A file inherits the permissions of the user's profile.
pub fn keep_private(_: &mut DirBuilder, _: &mut OpenOptions) {}
