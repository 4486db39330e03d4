//! A child process with all its descendants: a process group on Unix, a job object on Windows.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

/// How long a child has to exit by itself after its stdin closes.
const EXIT_GRACE: Duration = Duration::from_millis(250);
const TERMINATE_GRACE: Duration = Duration::from_secs(2);

/// Dropping it before [`Process::stop`] has ended kills the group.
pub(super) struct Process {
    child: Box<dyn ChildWrapper>,
    id: Option<u32>,
    is_gone: bool,
}

impl Process {
    pub fn spawn(
        mut command: tokio::process::Command,
    ) -> io::Result<(Process, ChildStdin, ChildStdout, ChildStderr)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::KillOnDrop).wrap(process_wrap::tokio::JobObject);
        let child = command.spawn()?;
        let mut process = Process { id: child.id(), child, is_gone: false };
        match (process.child.stdin().take(), process.child.stdout().take(), process.child.stderr().take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok((process, stdin, stdout, stderr)),
            _ => Err(io::Error::other("its pipes could not be opened")),
        }
    }

    /// Waits for the child itself, not its descendants.
    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.inner_mut().wait().await
    }

    /// Call it after closing the child's stdin.
    pub async fn stop(mut self) {
        _ = tokio::time::timeout(EXIT_GRACE, self.exited()).await;
        let id = self.id;
        let terminated = async {
            group::terminate(id);
            _ = self.exited().await;
            while group::is_alive(id) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        if tokio::time::timeout(TERMINATE_GRACE, terminated).await.is_err() || cfg!(windows) {
            _ = self.child.start_kill();
            _ = tokio::time::timeout(EXIT_GRACE, self.exited()).await;
        }
        self.is_gone = true;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_gone {
            _ = self.child.start_kill();
        }
    }
}

#[cfg(unix)]
mod group {
    use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

    fn leader(id: Option<u32>) -> Option<Pid> {
        Pid::from_raw(id?.try_into().ok()?)
    }

    pub fn terminate(id: Option<u32>) {
        leader(id).into_iter().for_each(|leader| _ = kill_process_group(leader, Signal::TERM));
    }

    pub fn is_alive(id: Option<u32>) -> bool {
        leader(id).is_some_and(|leader| test_kill_process_group(leader).is_ok())
    }
}

/// Windows has no signal that asks a job to end, so closing stdin is all the warning that it gets.
#[cfg(not(unix))]
mod group {
    pub fn terminate(_: Option<u32>) {}

    pub fn is_alive(_: Option<u32>) -> bool {
        false
    }
}
