//! The hardware and kernel that the figures belong to.

use std::fs::read_to_string;

use anyhow::Result;

pub fn describe() -> Result<String> {
    let processors = read_to_string("/proc/cpuinfo")?;
    // Arm kernels name no model.
    let model = processors
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'))
        .map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    let cores = processors.lines().filter(|line| line.starts_with("processor")).count();
    let kernel = read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!("{model}, {cores} cores, Linux {}", kernel.trim()))
}
