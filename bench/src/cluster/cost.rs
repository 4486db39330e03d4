//! What a store adds to a call: commands, the gateway's CPU, and its own.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;
use tempfile::TempDir;
use tokio::time::timeout;

use super::{Cluster, Programs, REPLICAS, Shape};
use crate::cases::CONNECTIONS;
use crate::load::REPLY_TIMEOUT;
use crate::pin::Cores;
use crate::protocol::{Era, TOKEN};
use crate::report::median;
use crate::soak::calls::Call;
use crate::soak::client::Client;
use crate::soak::message::Tool;
use crate::soak::stage::Servers;
use crate::soak::transcript::Ending;
use crate::usage::cpu_time;

const SERVER: &str = "legacy-http";

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    client: Era,
    tool: Tool,
    is_limited: bool,
    /// Whether each client has its own upstream session, as a session or a named client does by default.
    is_isolated: bool,
}

const MODERN: Case = Case {
    name: "store/modern",
    client: Era::Modern,
    tool: Tool::Plain,
    is_limited: false,
    is_isolated: false,
};
const LEGACY: Case = Case { name: "store/legacy", client: Era::Legacy, ..MODERN };

pub const CASES: [Case; 8] = [
    MODERN,
    LEGACY,
    Case { name: "store/modern-rate-limited", is_limited: true, ..MODERN },
    Case { name: "store/modern-question", tool: Tool::Ask, ..MODERN },
    Case { name: "store/legacy-question", tool: Tool::Ask, ..LEGACY },
    Case { name: "store/isolated-named", is_isolated: true, ..MODERN },
    Case { name: "store/isolated-legacy", is_isolated: true, ..LEGACY },
    Case { name: "store/isolated-legacy-question", tool: Tool::Ask, is_isolated: true, ..LEGACY },
];

/// Prints a table. `rounds` are their number and their length.
pub async fn run(programs: &Programs, cases: &[Case], cores: Cores, rounds: (u8, Duration)) -> Result<()> {
    let mut rows = String::new();
    for case in cases {
        eprintln!("{}", case.name);
        let folder = TempDir::with_prefix("eraspan-bench-")?;
        rows += &measure(programs, *case, cores, rounds, folder.path()).await.context(case.name)?;
    }
    println!("| Cost of a call | Commands | Gateway µs alone | With a store | Added | Store µs | Store |");
    println!("|---|--:|--:|--:|--:|--:|---|\n{rows}");
    Ok(())
}

async fn measure(
    programs: &Programs,
    case: Case,
    cores: Cores,
    (rounds, length): (u8, Duration),
    folder: &Path,
) -> Result<String> {
    let servers = Servers::start(folder).await?;
    let mut config = json!({"mcpServers": {SERVER: servers.entries()[SERVER]}});
    if !case.is_isolated {
        config["mcpServers"][SERVER]["isolation"] = "principal".into();
    }
    let names_clients = case.is_isolated && case.client == Era::Modern;
    if case.is_limited {
        config["eraspan"]["auth"] =
            json!({"tokens": {"bench": TOKEN}, "principals": {"bench": {"rateLimit": "1000000/s"}}});
    }
    let load = async |replicas, has_store: bool| {
        let shape = Shape { replicas, has_store, names_clients, cores: Some(cores) };
        let folder = folder.join(has_store.to_string());
        let cluster = Cluster::start(programs, shape, config.clone(), &folder).await?;
        let clients =
            try_join_all((0..CONNECTIONS).map(|_| Client::connect(cluster.address, case.client))).await?;
        let mut load = Load { cluster, clients, tool: case.tool, calls: Cell::new(0) };
        load.round(length).await.map(|_| load)
    };
    // Only an answer, or the request of a client that has its own process, goes from one replica to another.
    let replicas = if case.tool == Tool::Ask || case.is_isolated { REPLICAS } else { 1 };
    let (mut alone, mut shared) = (load(1, false).await?, load(replicas, true).await?);
    let mut figures = [const { Vec::new() }; 5];
    for _ in 0..rounds {
        let (without, with) = (alone.round(length).await?, shared.round(length).await?);
        let round =
            [with.commands, without.gateway, with.gateway, with.gateway - without.gateway, with.store];
        figures.iter_mut().zip(round).for_each(|(all, one)| all.push(one));
    }
    let [commands, without, with, added, store] = figures.map(|all| median(all).unwrap_or(f64::NAN));
    let (name, described) = (case.name, shared.cluster.store.describe().await?);
    Ok(format!(
        "| {name} | {commands:.2} | {without:.1} | {with:.1} | {added:.1} | {store:.1} | {described} |\n"
    ))
}

struct Load {
    clients: Vec<Client>,
    cluster: Cluster,
    tool: Tool,
    calls: Cell<u64>,
}

/// Times are in microseconds.
struct Used {
    commands: f64,
    gateway: f64,
    store: f64,
}

impl Load {
    async fn used(&self) -> Result<Used> {
        let micros = |pid| cpu_time(pid).map(|time| time.as_secs_f64() * 1e6);
        let Cluster { replicas, store, .. } = &self.cluster;
        Ok(Used {
            commands: store.commands().await? as f64,
            gateway: replicas.iter().map(|replica| micros(replica.process.pid())).sum::<Result<_>>()?,
            store: micros(store.pid()?)?,
        })
    }

    /// What each validated call used.
    async fn round(&mut self, length: Duration) -> Result<Used> {
        let (before, earlier_calls, end) = (self.used().await?, self.calls.get(), Instant::now() + length);
        let call_until_end = async |client: &mut Client| {
            while Instant::now() < end {
                self.calls.update(|calls| calls + 1);
                let call = Call { tool: self.tool, ..Call::plain(self.calls.get(), SERVER) };
                let ending = call.make(client).await?;
                ensure!(ending == Ending::Succeeded, "a call ended as {ending:?}");
                client.replicas.clear();
            }
            Ok(())
        };
        let all = try_join_all(self.clients.iter_mut().map(call_until_end));
        timeout(length + REPLY_TIMEOUT, all).await.context("a request got no reply")??;
        let (after, calls) = (self.used().await?, (self.calls.get() - earlier_calls) as f64);
        Ok(Used {
            commands: (after.commands - before.commands).max(0.0) / calls,
            gateway: (after.gateway - before.gateway) / calls,
            store: (after.store - before.store) / calls,
        })
    }
}
