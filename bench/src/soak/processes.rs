//! The gateway's processes and what it holds, from `/proc`.

use std::fs;

use anyhow::Result;
use nix::unistd::Pid;

use crate::usage;

#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub anonymous_bytes: u64,
    pub descriptors: usize,
    /// All its descendants, with those that it has not waited for.
    pub children: usize,
}

impl Level {
    pub fn of(pid: Pid) -> Result<Self> {
        Ok(Self {
            anonymous_bytes: usage::anonymous_bytes(pid)?,
            descriptors: fs::read_dir(format!("/proc/{pid}/fd"))?.count(),
            children: descendants(pid)?.len(),
        })
    }
}

pub fn descendants(ancestor: Pid) -> Result<Vec<Pid>> {
    let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let parents: Vec<_> = pids.map(Pid::from_raw).filter_map(|pid| Some((pid, parent(pid)?))).collect();
    let (mut found, mut unvisited) = (Vec::new(), vec![ancestor]);
    while let Some(visited) = unvisited.pop() {
        for (child, _) in parents.iter().filter(|(_, parent)| *parent == visited) {
            found.push(*child);
            unvisited.push(*child);
        }
    }
    Ok(found)
}

fn parent(pid: Pid) -> Option<Pid> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The name, in brackets, may hold anything. The state and the parent follow it.
    stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok().map(Pid::from_raw)
}

/// There are none once it has ended.
pub fn arguments(pid: Pid) -> Vec<String> {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.split_terminator('\0').skip(1).map(String::from).collect()
}
