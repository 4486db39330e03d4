//! Keeps each process on its core.
//!
//! A child is started through our own `pin` subcommand, which sets the process up and then becomes the program.
//! The program is thus pinned before it counts cores or starts threads, without an unsafe `pre_exec`.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, raise};
use nix::unistd::{Pid, getppid};

/// Where this is set, `pin` stops itself just before it becomes the program.
pub const PAUSE_VARIABLE: &str = "BENCH_PAUSE";

const THIS_THREAD: Pid = Pid::from_raw(0);

#[derive(Clone, Copy)]
pub struct Cores {
    /// Runs the process being measured.
    pub subject: usize,
    /// Runs the load generator and the echo server.
    pub load: usize,
}

impl Cores {
    /// The first and last cores we may use, which are one and the same on a single core.
    pub fn choose() -> Result<Self> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
        let load = cores.next().context("no core is available")?;
        Ok(Self { subject: cores.next_back().unwrap_or(load), load })
    }
}

pub fn this_thread(core: usize) -> Result<()> {
    let mut only = CpuSet::new();
    only.set(core)?;
    sched_setaffinity(THIS_THREAD, &only).with_context(|| format!("could not move to core {core}"))
}

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    core: Option<usize>,
    /// End when this parent does, even if it is killed
    #[arg(long)]
    parent: Option<i32>,
    program: OsString,
    arguments: Vec<OsString>,
}

pub fn exec(options: &Options) -> Result<Infallible> {
    options.core.map(this_thread).transpose()?;
    if let Some(parent) = options.parent {
        set_pdeathsig(Signal::SIGTERM)?;
        ensure!(getppid().as_raw() == parent, "the benchmark has already ended");
    }
    if std::env::var_os(PAUSE_VARIABLE).is_some() {
        raise(Signal::SIGSTOP)?;
    }
    Err(Command::new(&options.program).args(&options.arguments).env_remove(PAUSE_VARIABLE).exec())
        .with_context(|| format!("could not start {}", options.program.display()))
}
