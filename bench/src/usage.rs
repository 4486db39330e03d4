//! What a process has used, as the kernel counts it.

use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// User and system time of all the process's threads, ended ones included, and of none of its children.
///
/// The CPU clock counts nanoseconds, where `/proc/PID/stat` counts hundredths of a second.
pub fn cpu_time(pid: Pid) -> Result<Duration> {
    let time = clock_getcpuclockid(pid).and_then(|clock| clock.now());
    Ok(time.with_context(|| format!("could not read the CPU clock of process {pid}"))?.into())
}

pub fn anonymous_bytes(pid: Pid) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib: u64 = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")?.trim().parse().ok())
        .with_context(|| format!("process {pid} has no RssAnon, so it has probably ended"))?;
    Ok(kib * 1024)
}
