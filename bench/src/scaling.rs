//! Measures how the gateway's time and memory grow with ten times the tools, and with ten times the servers.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::Pid;
use serde_json::{Map, json};
use tempfile::TempDir;

use crate::cases::MIB;
use crate::protocol::Era;
use crate::proxy::gateway;
use crate::soak::calls::Call;
use crate::soak::client::Client;
use crate::soak::journal::{self, Event};
use crate::soak::mcp_client::McpClient;
use crate::soak::server;
use crate::soak::transcript::Ending;
use crate::{machine, usage};

const CACHED_LISTS: u32 = 10;
const CALLS: u32 = 500;
const RUN_TIMEOUT: Duration = Duration::from_secs(120);
/// For ten times the size: linear growth is 10 at most, and quadratic growth is 100.
const MAX_GROWTH: f64 = 20.0;
const STEPS: [&str; 4] = ["Start", "First list", "Cached list", "Call"];

const PAIRS: [[Size; 2]; 2] = [
    [Size { servers: 1, tools_each: 1_000 }, Size { servers: 1, tools_each: 10_000 }],
    [Size { servers: 10, tools_each: 10 }, Size { servers: 100, tools_each: 10 }],
];

#[derive(clap::Args)]
pub struct Options {
    /// The eraspan binary
    #[arg(long, value_name = "PATH")]
    gateway: PathBuf,
    /// Fresh gateways for each size. Each figure is their median
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

#[derive(Clone, Copy)]
struct Size {
    servers: usize,
    tools_each: usize,
}

/// The times are in milliseconds, one for each of [`STEPS`].
#[derive(Clone, Copy)]
struct Figures {
    elapsed: [f64; 4],
    cpu: [f64; 4],
    mib: f64,
}

pub async fn run(options: &Options) -> Result<()> {
    println!("{}\n\nThe gateway's CPU time, with the elapsed time in brackets.\n", machine::describe()?);
    println!("| Servers | Tools | {} | Memory |\n{}|", STEPS.join(" | "), "|--:".repeat(STEPS.len() + 3));
    let mut is_linear = true;
    for [small, large] in PAIRS {
        let growth = growth(&measure_row(options, small).await?, &measure_row(options, large).await?);
        println!("| | growth | {} |", growth.map(|factor| format!("{factor:.1}×")).join(" | "));
        is_linear &= growth.iter().all(|factor| *factor <= MAX_GROWTH);
    }
    ensure!(is_linear, "ten times the size cost more than {MAX_GROWTH} times as much");
    Ok(())
}

/// Of the CPU time of each step, and then of memory.
fn growth(small: &Figures, large: &Figures) -> [f64; 5] {
    let [start, first, cached, call] = std::array::from_fn(|step| large.cpu[step] / small.cpu[step]);
    [start, first, cached, call, large.mib / small.mib]
}

async fn measure_row(options: &Options, size: Size) -> Result<Figures> {
    let mut runs = Vec::new();
    for _ in 0..options.runs {
        let run = tokio::time::timeout(RUN_TIMEOUT, measure(&options.gateway, size));
        runs.push(run.await.context("a request got no reply")??);
    }
    let median = |figure: &dyn Fn(&Figures) -> f64| {
        let mut values: Vec<_> = runs.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    let row = Figures {
        elapsed: std::array::from_fn(|step| median(&|run| run.elapsed[step])),
        cpu: std::array::from_fn(|step| median(&|run| run.cpu[step])),
        mib: median(&|run| run.mib),
    };
    let times: Vec<_> =
        row.cpu.iter().zip(row.elapsed).map(|(cpu, all)| format!("{cpu:.3} ({all:.2}) ms")).collect();
    let tools = size.servers * size.tools_each;
    println!("| {} | {tools} | {} | {:.1} MiB |", size.servers, times.join(" | "), row.mib);
    Ok(row)
}

async fn measure(program: &Path, size: Size) -> Result<Figures> {
    let folder = TempDir::with_prefix("eraspan-scaling-")?;
    let (config, journal) = (folder.path().join("mcp.json"), folder.path().join("journal"));
    write_config(&config, &journal, size)?;
    let upstream_lists = || {
        journal::read(&journal)
            .map(|records| records.iter().filter(|(_, event)| *event == Event::Listed).count())
    };

    let began = Instant::now();
    let (process, address) = gateway::serve(program, None, &config, folder.path()).await?;
    let pid = process.pid();
    let start = (began.elapsed(), usage::cpu_time(pid)?);

    let mut client = Client::connect(address, Era::Modern).await?;
    let first = time_each(pid, 1, async |_| list(&mut client, size).await).await?;
    let lists_before = upstream_lists()?;
    let cached = time_each(pid, CACHED_LISTS, async |_| list(&mut client, size).await).await?;
    ensure!(upstream_lists()? == lists_before, "the later lists did not come from the cache");
    let last_server = server_name(size.servers - 1);
    let call = time_each(pid, CALLS, async |number| {
        let ending = Call::plain(number.into(), &last_server).make(&mut client).await?;
        ensure!(ending == Ending::Succeeded, "a call ended as {ending:?}");
        Ok(())
    });
    let steps = [start, first, cached, call.await?];
    Ok(Figures {
        elapsed: steps.map(|(elapsed, _)| elapsed.as_secs_f64() * 1e3),
        cpu: steps.map(|(_, cpu)| cpu.as_secs_f64() * 1e3),
        mib: usage::anonymous_bytes(pid)? as f64 / MIB as f64,
    })
}

fn server_name(number: usize) -> String {
    format!("server-{number}")
}

fn write_config(config: &Path, journal: &Path, size: Size) -> Result<()> {
    let (this_program, mut entries) = (std::env::current_exe()?, Map::new());
    for (name, era) in (0..size.servers).map(server_name).zip(Era::BOTH.into_iter().cycle()) {
        let arguments = server::arguments(&name, era, journal, size.tools_each);
        entries.insert(name, json!({"command": this_program, "args": arguments}));
    }
    Ok(std::fs::write(config, json!({"mcpServers": entries}).to_string())?)
}

async fn list(client: &mut Client, size: Size) -> Result<()> {
    let reply = client.request("tools/list", "").await?;
    let listed = reply.map_err(|error| anyhow!("a list failed: {:?}", error.message))?.tools.len();
    ensure!(listed == size.servers * size.tools_each, "only {listed} tools were listed");
    Ok(())
}

/// The mean elapsed time of `count` turns of `work`, and the mean CPU time of `pid`.
async fn time_each(
    pid: Pid,
    count: u32,
    mut work: impl AsyncFnMut(u32) -> Result<()>,
) -> Result<(Duration, Duration)> {
    let (began, cpu_before) = (Instant::now(), usage::cpu_time(pid)?);
    for turn in 0..count {
        work(turn).await?;
    }
    Ok((began.elapsed() / count, (usage::cpu_time(pid)? - cpu_before) / count))
}
