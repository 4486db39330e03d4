//! Measures CPU per validated `tools/call`: the gateway's beside nginx's and other gateways', and a library server's
//! beside rmcp's. It also measures latency, the start and memory, and holds the soak test, the scaling measurement
//! and the drill of a cluster.
//!
//! It shares no code with the gateway, so a fault there cannot hide itself here.

#![cfg(target_os = "linux")]

mod cases;
mod chart;
mod child;
mod cluster;
mod compare;
mod crowd;
mod echo;
mod floods;
mod hook;
mod library;
mod load;
mod machine;
mod meter;
mod pin;
mod protocol;
mod proxy;
mod report;
mod scaling;
mod search;
mod soak;
mod usage;
mod waiting;
mod windows;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

/// Measures the gateway beside nginx and the library beside rmcp, and fails on a wrong reply or a missed target.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    role: Option<Role>,
    #[command(flatten)]
    compare: compare::Options,
}

#[derive(Subcommand)]
enum Role {
    /// Serve the one tool `echo {text}`, in one era
    Echo(echo::Options),
    /// Make calls while servers are killed, streams cut and the config rewritten
    Soak(soak::Options),
    /// Measure how time and memory grow with tools and servers
    Scaling(scaling::Options),
    /// Measure tool search beside a forwarded call, and with ten times the tools
    Search(search::Options),
    /// Make calls through a balancer while a replica is killed and the store is restarted
    Drill(cluster::drill::Options),
    /// Run replicas, a store and a balancer until a signal comes
    Cluster(cluster::Options),
    /// Install nginx beside this program, unless the system has one
    InstallNginx,
    #[command(hide = true)]
    SoakServer(soak::server::Options),
    #[command(hide = true)]
    SearchServer(search::tools::Options),
    #[command(hide = true)]
    FloodServer,
    #[command(hide = true)]
    FloodClient(floods::client::Options),
    #[command(hide = true)]
    Pin(pin::Options),
}

pub fn run() -> Result<()> {
    let arguments = Arguments::parse();
    match arguments.role {
        Some(Role::Echo(options)) => echo::serve(&options),
        Some(Role::Pin(options)) => match pin::exec(&options)? {},
        Some(Role::Soak(options)) => runtime()?.block_on(until_signal(soak::run(&options))),
        Some(Role::Scaling(options)) => runtime()?.block_on(until_signal(scaling::run(&options))),
        Some(Role::Search(options)) => runtime()?.block_on(until_signal(search::run(&options))),
        Some(Role::SearchServer(options)) => search::tools::serve(&options),
        Some(Role::FloodServer) => floods::server::serve(),
        Some(Role::FloodClient(options)) => floods::client::run(&options),
        Some(Role::Drill(options)) => runtime()?.block_on(until_signal(cluster::drill::run(&options))),
        Some(Role::Cluster(options)) => runtime()?.block_on(until_signal(cluster::serve(&options))),
        Some(Role::InstallNginx) => proxy::nginx::find_or_install().map(drop),
        Some(Role::SoakServer(options)) => runtime()?.block_on(soak::server::serve(options)),
        None => runtime()?.block_on(until_signal(compare::run(&arguments.compare))),
    }
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// A signal drops `work`, which ends its children and removes its files.
async fn until_signal<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
        outcome = work => outcome,
    }
}
