//! Measures one proxy under load, a round at a time.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use nix::unistd::Pid;

use crate::cases::MIB;
use crate::load::Load;
use crate::proxy::Proxy;
use crate::usage;

const WARM_UP: Duration = Duration::from_millis(300);
const MEMORY_SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub struct Figures {
    /// The median of the rounds.
    pub micros_per_call: f64,
    pub peak_anonymous_mib: f64,
}

pub struct Meter {
    load: Load,
    proxy: Proxy,
    micros_per_call: Vec<f64>,
    peak_anonymous_bytes: u64,
}

impl Meter {
    pub async fn warmed_up(proxy: Proxy, text_bytes: usize) -> Result<Self> {
        eprintln!("  {} is process {}", proxy.process.name(), proxy.process.pid());
        let load = Load::connect(&proxy.endpoint, text_bytes).await.map_err(|error| blame(&proxy, &error))?;
        let mut meter = Self { load, proxy, micros_per_call: Vec::new(), peak_anonymous_bytes: 0 };
        meter.run_load(WARM_UP).await?;
        Ok(meter)
    }

    /// No call is in flight at either reading of the clock, so the time belongs to the calls counted.
    pub async fn round(&mut self, duration: Duration) -> Result<()> {
        let pid = self.proxy.process.pid();
        let (started, cpu_before) = (Instant::now(), usage::cpu_time(pid)?);
        let calls = self.run_load(duration).await? as f64;
        let cpu_seconds = (usage::cpu_time(pid)? - cpu_before).as_secs_f64();
        let seconds = started.elapsed().as_secs_f64();

        let micros_per_call = cpu_seconds * 1e6 / calls;
        self.micros_per_call.push(micros_per_call);
        eprintln!(
            "  {:<7} {micros_per_call:>7.1} µs/call {:>7.0} calls/s {:>3.0}% of a core",
            self.proxy.process.name(),
            calls / seconds,
            cpu_seconds / seconds * 100.0,
        );
        Ok(())
    }

    /// `None` until a round has been run.
    pub fn figures(mut self) -> Option<Figures> {
        Some(Figures {
            micros_per_call: median(&mut self.micros_per_call)?,
            peak_anonymous_mib: self.peak_anonymous_bytes as f64 / MIB as f64,
        })
    }

    async fn run_load(&mut self, duration: Duration) -> Result<u64> {
        let calls = tokio::select! {
            calls = self.load.run(duration) => calls,
            error = watch_memory(self.proxy.process.pid(), &mut self.peak_anonymous_bytes) => Err(error),
        };
        calls.map_err(|error| blame(&self.proxy, &error))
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

fn blame(proxy: &Proxy, error: &anyhow::Error) -> anyhow::Error {
    anyhow!("{} failed: {error:#}{}", proxy.process.name(), proxy.process.log_tail())
}

fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_a_noisy_round() {
        assert_eq!(median(&mut [90.0, 10.0, 12.0]), Some(12.0));
        assert_eq!(median(&mut [90.0, 10.0, 14.0, 12.0]), Some(13.0));
        assert_eq!(median(&mut []), None);
    }
}
