//! Measures one process under load, a round at a time.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nix::unistd::Pid;

use crate::child::Child;
use crate::load::{Endpoint, Load, Work};
use crate::usage;

const MEMORY_SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

/// A process that is ready for calls.
pub struct Subject {
    pub process: Child,
    pub endpoint: Endpoint,
}

#[derive(Default)]
pub struct Figures {
    /// One for each round.
    pub micros_per_call: Vec<f64>,
    pub peak_anonymous_bytes: u64,
}

impl Figures {
    pub fn add_round(figures: &mut Option<Self>, micros: f64) {
        figures.get_or_insert_default().micros_per_call.push(micros);
    }
}

pub struct Meter {
    load: Load,
    subject: Subject,
    figures: Figures,
}

impl Meter {
    pub async fn warmed_up(subject: Subject, work: Work, warm_up: Duration) -> Result<Self> {
        eprintln!("  {} is process {}", subject.process.name(), subject.process.pid());
        let load = Load::connect(&subject.endpoint, work).await.map_err(|error| blame(&subject, &error))?;
        let mut meter = Self { load, subject, figures: Figures::default() };
        meter.run_load(warm_up).await?;
        Ok(meter)
    }

    /// No call is in flight at either reading of the clock, so the time belongs to the calls counted.
    pub async fn round(&mut self, duration: Duration) -> Result<()> {
        let pid = self.subject.process.pid();
        let (started, cpu_before) = (Instant::now(), usage::cpu_time(pid)?);
        let calls = self.run_load(duration).await? as f64;
        let cpu_seconds = (usage::cpu_time(pid)? - cpu_before).as_secs_f64();
        let seconds = started.elapsed().as_secs_f64();

        let micros_per_call = cpu_seconds * 1e6 / calls;
        self.figures.micros_per_call.push(micros_per_call);
        eprintln!(
            "  {:<12} {micros_per_call:>7.1} µs/call {:>7.0} calls/s {:>3.0}% of a core",
            self.subject.process.name(),
            calls / seconds,
            cpu_seconds / seconds * 100.0,
        );
        Ok(())
    }

    pub fn into_figures(self) -> Figures {
        self.figures
    }

    async fn run_load(&mut self, duration: Duration) -> Result<u64> {
        let calls = tokio::select! {
            calls = self.load.run(duration) => calls,
            error = watch_memory(self.subject.process.pid(), &mut self.figures.peak_anonymous_bytes) => Err(error),
        };
        calls.map_err(|error| blame(&self.subject, &error))
    }
}

/// Raises `peak` for as long as the process can be read.
async fn watch_memory(pid: Pid, peak: &mut u64) -> anyhow::Error {
    loop {
        match usage::anonymous_bytes(pid) {
            Ok(bytes) => *peak = bytes.max(*peak),
            Err(error) => return error,
        }
        tokio::time::sleep(MEMORY_SAMPLE_INTERVAL).await;
    }
}

pub fn blame(subject: &Subject, error: &anyhow::Error) -> anyhow::Error {
    anyhow!("{} failed: {error:#}{}", subject.process.name(), subject.process.log_tail())
}
