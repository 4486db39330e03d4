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

/// The same for its first thread alone. While that thread runs, the figure lags by up to a tick of the scheduler.
pub fn main_thread_cpu_time(pid: Pid) -> Result<Duration> {
    let file = format!("/proc/{pid}/task/{pid}/schedstat");
    let text = std::fs::read_to_string(&file).with_context(|| format!("could not read {file}"))?;
    Ok(Duration::from_nanos(text.split(' ').next().unwrap_or_default().parse()?))
}

pub fn anonymous_bytes(pid: Pid) -> Result<u64> {
    bytes_in(pid, "status", "RssAnon:")
}

/// Its resident memory, in which a page that several processes share counts in part.
pub fn proportional_bytes(pid: Pid) -> Result<u64> {
    bytes_in(pid, "smaps_rollup", "Pss:")
}

fn bytes_in(pid: Pid, file: &str, key: &str) -> Result<u64> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}"))?;
    let kib: u64 = text
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_suffix("kB")?.trim().parse().ok())
        .with_context(|| format!("process {pid} has no {key} so it has probably ended"))?;
    Ok(kib * 1024)
}

/// A process and all its descendants.
pub fn tree(root: Pid) -> Vec<Pid> {
    let with_parent = |entry: std::fs::DirEntry| {
        let status = std::fs::read_to_string(entry.path().join("status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())?;
        Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?), Pid::from_raw(parent)))
    };
    let all: Vec<_> =
        std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(with_parent).collect();
    let (mut tree, mut next) = (vec![root], 0);
    while let Some(member) = tree.get(next).copied() {
        tree.extend(all.iter().filter(|(_, parent)| *parent == member).map(|(pid, _)| *pid));
        next += 1;
    }
    tree
}
