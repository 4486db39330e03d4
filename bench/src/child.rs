//! A server process that can be pinned to a core, and never outlives the benchmark.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use tokio::net::unix::pipe;

use crate::pin;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const LOG_TAIL_LINES: usize = 15;

pub struct Child {
    name: &'static str,
    process: process::Child,
    log: PathBuf,
}

impl Child {
    /// The command to give to [`Child::spawn`], once it has the program's arguments.
    pub fn command(program: &Path, core: impl Into<Option<usize>>) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["pin", "--parent", &process::id().to_string()]);
        command.args(core.into().map(|core| format!("--core={core}"))).arg("--").arg(program);
        Ok(command)
    }

    /// Starts the child with its output in a log in `folder`.
    pub fn spawn(name: &'static str, command: &mut Command, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let output = File::create(&log)?;
        // In a group of its own the child misses Ctrl-C, which would otherwise look like its failure.
        command.process_group(0).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let process = command.spawn().with_context(|| format!("could not start {name}"))?;
        Ok(Self { name, process, log })
    }

    /// Starts the child with pipes to its stdin and from its stdout. Children of one name share a log.
    pub fn spawn_piped(
        name: &'static str,
        command: &mut Command,
        folder: &Path,
    ) -> Result<(Self, pipe::Sender, pipe::Receiver)> {
        let log = folder.join(format!("{name}.log"));
        let errors = File::options().create(true).append(true).open(&log)?;
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors);
        let process = command.spawn().with_context(|| format!("could not start {name}"))?;
        let mut child = Self { name, process, log };
        let input = pipe::Sender::from_owned_fd(child.process.stdin.take().context("no stdin")?.into())?;
        let output = pipe::Receiver::from_owned_fd(child.process.stdout.take().context("no stdout")?.into())?;
        Ok((child, input, output))
    }

    /// Starts the child, and tells when it began to become its program, so that the time of `pin` is left out.
    pub fn spawn_timed(name: &'static str, command: &mut Command, folder: &Path) -> Result<(Self, Instant)> {
        let child = Self::spawn(name, command.env(pin::PAUSE_VARIABLE, "1"), folder)?;
        let status = waitid(
            Id::Pid(child.pid()),
            WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT,
        )?;
        ensure!(matches!(status, WaitStatus::Stopped(..)), "{name} did not start{}", child.log_tail());
        let began = Instant::now();
        kill(child.pid(), Signal::SIGCONT)?;
        Ok((child, began))
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    /// Repeats `probe` until it succeeds, the child ends or time runs out.
    pub async fn wait_until<T>(&mut self, probe: impl AsyncFn() -> Result<T>) -> Result<()> {
        let deadline = tokio::time::Instant::now() + START_TIMEOUT;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            if let Some(status) = self.process.try_wait()? {
                bail!("{} ended while starting ({status}){}", self.name, self.log_tail());
            }
            let cause = match tokio::time::timeout_at(deadline, probe()).await {
                Ok(Ok(_)) => return Ok(()),
                Ok(Err(error)) => error,
                Err(elapsed) => elapsed.into(),
            };
            if tokio::time::Instant::now() >= deadline {
                bail!("{} was not ready in {START_TIMEOUT:?}: {cause:#}{}", self.name, self.log_tail());
            }
        }
    }

    /// Waits until the child ends by itself.
    pub async fn exit_status(&mut self) -> Result<ExitStatus> {
        loop {
            if let Some(status) = self.process.try_wait()? {
                return Ok(status);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// The child's last lines of output, to end an error message with.
    pub fn log_tail(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_else(|error| format!("(unreadable log: {error})").into());
        let log = String::from_utf8_lossy(&log);
        let earlier = log.lines().count().saturating_sub(LOG_TAIL_LINES);
        log.lines().skip(earlier).map(|line| format!("\n  {}: {line}", self.name)).collect()
    }

    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // TERM comes first so that a gateway can stop its own children.
        if self.is_running() && kill(self.pid(), Signal::SIGTERM).is_ok() {
            let deadline = Instant::now() + STOP_TIMEOUT;
            while self.is_running() && Instant::now() < deadline {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("could not end {} (pid {}): {error}", self.name, self.pid());
        }
    }
}

/// A loopback address for a child to listen on. nginx cannot report a port that it picked itself.
pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}
