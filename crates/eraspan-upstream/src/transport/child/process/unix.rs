//! A process group, with a watchdog in it that outlives us.
//!
//! The watchdog is a shell that waits on a pipe of ours, which closes however we end. It signals only its own
//! group. We reap it only after our last signal, so until then the group's id cannot go to another process.

use std::ffi::OsStr;
use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

const WATCHDOG: &str =
    "trap '' HUP INT QUIT TERM USR1 USR2; read -r line; kill -s TERM 0; sleep 2; kill -s KILL 0";
const POLL: Duration = Duration::from_millis(100);

pub(super) struct Group {
    child: Child,
    watchdog: Option<Child>,
    /// Gone once the last signal is sent.
    id: Option<Pid>,
}

fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

impl Group {
    /// The child leads the group, so that a wrapper that starts a group of its own, like `timeout`, stays in it.
    pub fn spawn(mut command: Command) -> io::Result<Group> {
        let child = command.process_group(0).spawn()?;
        let id = child.id().and_then(pid);
        let watchdog = id.and_then(|id| watch(id).inspect_err(warn_unwatched).ok());
        Ok(Group { child, watchdog, id })
    }

    pub fn child_id(&self) -> Option<u32> {
        self.child.id()
    }

    pub fn take_pipes(&mut self) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
        Some((self.child.stdin.take()?, self.child.stdout.take()?, self.child.stderr.take()?))
    }

    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Asks all to end, and waits until only the watchdog is left.
    pub async fn terminate(&mut self) {
        self.signal(Signal::TERM);
        _ = self.exited().await;
        let (Some(group), watchdog) = (self.id, self.watchdog.as_ref().and_then(Child::id)) else { return };
        while members(group).await.is_none_or(|members| members.iter().any(|id| Some(*id) != watchdog)) {
            tokio::time::sleep(POLL).await;
        }
    }

    pub async fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.id = None;
        _ = self.exited().await;
        if let Some(watchdog) = &mut self.watchdog {
            _ = watchdog.wait().await;
        }
    }

    fn signal(&self, signal: Signal) {
        self.id.into_iter().for_each(|id| _ = kill_process_group(id, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

fn watch(group: Pid) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCHDOG, "eraspan-watchdog"]).process_group(group.as_raw_pid()).current_dir("/");
    // The last folder is where NixOS has `sleep`.
    shell.env_clear().env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

fn warn_unwatched(error: &io::Error) {
    // That is how some systems say that the child has already exited.
    if error.kind() != io::ErrorKind::PermissionDenied {
        tracing::warn!(
            "/bin/sh could not be started as a watchdog ({error}), so children may outlive a kill -9"
        );
    }
}

/// The group's running processes, if they can be told. A signal cannot tell, since the watchdog would answer it.
async fn members(group: Pid) -> Option<Vec<u32>> {
    if cfg!(target_os = "linux") {
        let asked_at = Instant::now();
        return tokio::task::spawn_blocking(move || members_in_proc(group, asked_at)).await.ok()?;
    }
    let mut pgrep = Command::new("pgrep");
    let listed =
        pgrep.arg("-g").arg(group.as_raw_pid().to_string()).stdin(Stdio::null()).output().await.ok()?;
    Some(String::from_utf8_lossy(&listed.stdout).lines().filter_map(|id| id.parse().ok()).collect())
}

/// Blocks. Groups that end together share a scan, or hundreds of scans would crowd out the thread that serves.
fn members_in_proc(group: Pid, asked_at: Instant) -> Option<Vec<u32>> {
    struct Scan {
        began_at: Instant,
        /// Each running process, with its group.
        processes: Vec<(u32, i32)>,
    }
    static LATEST: Mutex<Option<Scan>> = Mutex::new(None);

    let mut latest = LATEST.lock();
    if latest.as_ref().is_none_or(|scan| scan.began_at <= asked_at) {
        let (began_at, entries) = (Instant::now(), std::fs::read_dir("/proc").ok()?);
        let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let processes = ids.filter_map(|id| Some((id, running_group_of(id)?))).collect();
        *latest = Some(Scan { began_at, processes });
    }
    let members = latest.as_ref()?.processes.iter().filter(|(_, own)| *own == group.as_raw_pid());
    Some(members.map(|(id, _)| *id).collect())
}

/// A zombie has none: in a container, nobody may ever reap it.
fn running_group_of(id: u32) -> Option<i32> {
    let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(1)?.parse().ok()
}

pub fn add_shell_line(shell: &mut Command, line: &OsStr) {
    shell.arg(line);
}

pub fn keep_private(folder: &mut DirBuilder, file: &mut OpenOptions) {
    folder.mode(0o700);
    file.mode(0o600);
}
