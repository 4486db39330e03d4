//! Development tasks that need more than `cargo test`.

mod bench;
mod cluster;
mod conformance;
mod dist;
#[cfg(unix)]
mod hosts;
mod interop;
#[cfg(unix)]
mod macos;
mod page;
mod soak;
mod tools;
#[cfg(unix)]
mod windows;
mod workspace;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask <task> [arguments]

  install       install what interop, conformance and cluster need, as each would by itself
  interop       drive the gateway with the official SDKs, in front of real servers
  conformance   score the library and the gateway on the official conformance suite
  cluster       test replicas on Valkey or Redis, behind nginx
  page          test the status page in headless Chromium
  hosts         have Claude Code, Codex, Gemini CLI and OpenCode call tools after `eraspan connect`
  windows       build for Windows, and run the tests under Wine
  macos         run clippy for macOS on Arm
  dist          build this platform's archive, wheel and npm packages, and try each
  bench         measure the gateway's CPU, latency and memory beside nginx and other gateways
  soak          make calls while servers are killed, streams cut and the config rewritten
  scaling       measure how time and memory grow with tools and servers
  search        measure tool search beside a forwarded call, and with ten times the tools";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first() {
        Some((task, [])) if task == "install" => install(),
        Some((task, rest)) if task == "interop" => interop::run(rest),
        Some((task, rest)) if task == "conformance" => conformance::run(rest),
        Some((task, rest)) if task == "cluster" => cluster::run(rest),
        Some((task, rest)) if task == "page" => page::run(rest),
        #[cfg(unix)]
        Some((task, rest)) if task == "hosts" => hosts::run(rest),
        #[cfg(unix)]
        Some((task, rest)) if task == "windows" => windows::run(rest),
        #[cfg(unix)]
        Some((task, rest)) if task == "macos" => macos::run(rest),
        Some((task, rest)) if task == "dist" => dist::run(rest),
        Some((task, rest)) if task == "bench" => bench::run(rest),
        Some((task, rest)) if ["soak", "scaling", "search"].contains(&&**task) => soak::run(task, rest),
        _ => bail!("{USAGE}"),
    }
}

fn install() -> Result<()> {
    conformance::Suite::install()?;
    interop::Peers::install()?;
    cluster::install().map(drop)
}
