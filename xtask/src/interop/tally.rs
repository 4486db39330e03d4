//! Selects checks by name, and counts and prints their verdicts.

use anyhow::{Result, ensure};

use crate::tools::process::ensure_not_interrupted;

pub struct Tally {
    filters: Vec<String>,
    passed: usize,
    failed: usize,
}

impl Tally {
    pub fn new(filters: Vec<String>) -> Self {
        Self { filters, passed: 0, failed: 0 }
    }

    pub fn selects(&self, name: &str) -> bool {
        self.filters.iter().all(|filter| name.contains(filter))
    }

    pub fn failed(&self) -> usize {
        self.failed
    }

    /// Fails after an interruption, which is no verdict on the check that it cut short.
    pub fn record(&mut self, name: &str, verdict: Result<()>) -> Result<()> {
        ensure_not_interrupted()?;
        match verdict {
            Ok(()) => {
                self.passed += 1;
                println!("ok    {name}");
            }
            Err(error) => {
                self.failed += 1;
                println!("FAIL  {name}: {error:#}");
            }
        }
        Ok(())
    }

    /// Exits if a check failed, so every child must have been dropped by now.
    pub fn finish(self) -> Result<()> {
        ensure!(self.passed + self.failed > 0, "no check's name contains {}", self.filters.join(" and "));
        println!("{} passed, {} failed", self.passed, self.failed);
        if self.failed > 0 {
            // An error would be printed after the count, which has to be the last line.
            std::process::exit(1);
        }
        Ok(())
    }
}
