//! A child process that writes to files, is waited for within a limit, and ends with its owner.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::read;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const STARTUP_LIMIT: Duration = Duration::from_secs(60);
/// Longer than the gateway gives its own children, which only it can end.
#[cfg(unix)]
const STOP_LIMIT: Duration = Duration::from_secs(5);
const TAIL_LINES: usize = 30;
const LOOPBACK: &str = "127.0.0.1,localhost";

/// A signal to us misses the children's own groups, so it becomes an error that drops them.
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let flag = Arc::default();
    for signal in [
        SIGINT,
        SIGTERM,
        #[cfg(unix)]
        signal_hook::consts::SIGHUP,
    ] {
        if let Err(error) = signal_hook::flag::register(signal, Arc::clone(&flag)) {
            eprintln!("signal {signal} would leave children running: {error}");
        }
    }
    flag
});

pub fn ensure_not_interrupted() -> Result<()> {
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// Runs a program to its end. Unless it succeeds, the error shows what it printed last.
pub fn run(command: &mut Command, log: &Path, limit: Duration) -> Result<()> {
    Process::spawn(command, log)?.finish(limit)
}

pub struct Process {
    child: Child,
    program: String,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    /// Starts `command` in a process group of its own, writing to `<log>.stdout` and `<log>.stderr`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        ensure_not_interrupted()?;
        let program = command.get_program().display().to_string();
        let (stdout, stderr) = (log.with_added_extension("stdout"), log.with_added_extension("stderr"));
        for name in ["NO_PROXY", "no_proxy"] {
            let inherited = std::env::var(name).map(|hosts| format!("{LOOPBACK},{hosts}"));
            command.env(name, inherited.as_deref().unwrap_or(LOOPBACK));
        }
        command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        let child = command.spawn().with_context(|| format!("could not start {program}"))?;
        Ok(Self { child, program, stdout, stderr })
    }

    pub fn stdout(&self) -> Result<String> {
        read(&self.stdout)
    }

    pub fn stderr_tail(&self) -> String {
        tail(&self.stderr)
    }

    /// Signals this one process, and not its group.
    #[cfg(unix)]
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn wait(&mut self, limit: Duration) -> Result<ExitStatus> {
        poll(limit, || Ok(self.child.try_wait()?))
            .with_context(|| format!("waiting for {} to end", self.program))
    }

    pub fn wait_for_success(&mut self, limit: Duration) -> Result<()> {
        let status = self.wait(limit)?;
        ensure!(status.success(), "{} ended with {status}", self.program);
        Ok(())
    }

    /// Waits for its end. Unless it succeeds, the error shows what it printed last.
    pub fn finish(&mut self, limit: Duration) -> Result<()> {
        self.wait_for_success(limit).or_else(|error| {
            bail!("{error:#}\n{}\n{}", tail(&self.stdout), tail(&self.stderr));
        })
    }

    /// Waits for `http://127.0.0.1:PORT` on stderr and returns it, passing over the origins of `others`.
    pub fn wait_for_origin(&mut self, others: &[&str]) -> Result<String> {
        let origin = poll(STARTUP_LIMIT, || {
            if let Some(status) = self.child.try_wait()? {
                bail!("it ended with {status}");
            }
            Ok(origins(&read(&self.stderr)?).find(|origin| !others.contains(&origin.as_str())))
        });
        origin.or_else(|error| bail!("{} printed no URL: {error:#}\n{}", self.program, self.stderr_tail()))
    }
}

impl Drop for Process {
    #[cfg(windows)]
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    #[cfg(unix)]
    fn drop(&mut self) {
        // Signalling fails only if the whole group has already ended.
        let group = Pid::from_child(&self.child);
        let _ = kill_process_group(group, Signal::TERM);
        let deadline = Instant::now() + STOP_LIMIT;
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            sleep(POLL_INTERVAL);
        }
        let _ = kill_process_group(group, Signal::KILL);
        let _ = self.child.wait();
    }
}

/// Repeats `attempt` until it gives a value or an error.
pub fn poll<T>(limit: Duration, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + limit;
    loop {
        ensure_not_interrupted()?;
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        ensure!(Instant::now() < deadline, "gave up after {limit:?}");
        sleep(POLL_INTERVAL);
    }
}

fn origins(log: &str) -> impl Iterator<Item = String> {
    const PREFIX: &str = "http://127.0.0.1:";
    log.split(PREFIX).skip(1).filter_map(|rest| {
        // Only the slash shows that the port has been written in full.
        let port: u16 = rest.split_once('/')?.0.parse().ok()?;
        Some(format!("{PREFIX}{port}"))
    })
}

fn tail(file: &Path) -> String {
    let text = read(file).unwrap_or_else(|error| format!("{error:#}"));
    let lines: Vec<_> = text.lines().collect();
    let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
    format!("--- end of {}\n{}", file.display(), last.join("\n"))
}
