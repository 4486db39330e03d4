//! Measures tool search with no model: beside a forwarded call, and with ten times the tools.

pub mod tools;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hyper::header::{ACCEPT, CONTENT_TYPE};
use hyper::{HeaderMap, Method};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::cases::MIB;
use crate::load::Connection;
use crate::protocol::{ENDPOINT, Era, METHOD_HEADER, NAME_HEADER, REVISION_HEADER};
use crate::proxy::gateway;
use crate::{machine, usage};

const SERVERS: usize = 50;
const TOOLS: [usize; 2] = [500, 5_000];
const CONNECTIONS: usize = 8;
const PAUSED_SEARCHES: usize = 3;
/// Longer than the gateway searches without reading its servers' lists again.
const PAUSE: Duration = Duration::from_millis(1_100);
const RUN_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_CALLS_PER_SEARCH: f64 = 20.0;
const MAX_GROWTH: f64 = 10.0;

const COLUMNS: [&str; 6] =
    ["Forwarded call", "`eraspan__call`", "Search", "Search after a pause", "First search", "Memory"];
/// One for each of [`COLUMNS`]: the gateway's CPU time in microseconds, and then its memory in MiB.
type Figures = [f64; 6];

#[derive(clap::Args)]
pub struct Options {
    /// The eraspan binary
    #[arg(long, value_name = "PATH")]
    gateway: PathBuf,
    /// Fresh gateways for each size. Each figure is their median
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Requests of each kind in a run, on each connection
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(1..))]
    requests: u16,
}

pub async fn run(options: &Options) -> Result<()> {
    println!(
        "{}\n\nThe gateway's CPU time for each request, with {SERVERS} servers.\n",
        machine::describe()?
    );
    println!("| Tools | {} |\n{}|", COLUMNS.join(" | "), "|--:".repeat(COLUMNS.len() + 1));
    let (few, many) = (measure_row(options, TOOLS[0]).await?, measure_row(options, TOOLS[1]).await?);
    let growth: Figures = std::array::from_fn(|column| many[column] / few[column]);
    println!("| growth | {} |", growth.map(|factor| format!("{factor:.1}×")).join(" | "));
    let [call, _, search, ..] = few;
    println!("\nAmong {} tools, a search costs {:.1} forwarded calls.", TOOLS[0], search / call);
    ensure!(
        search / call < MAX_CALLS_PER_SEARCH,
        "a search cost {MAX_CALLS_PER_SEARCH} forwarded calls or more"
    );
    ensure!(
        growth.iter().all(|factor| *factor <= MAX_GROWTH),
        "ten times the tools cost more than ten times as much"
    );
    Ok(())
}

async fn measure_row(options: &Options, tools: usize) -> Result<Figures> {
    let mut runs = Vec::new();
    for _ in 0..options.runs {
        runs.push(
            tokio::time::timeout(RUN_TIMEOUT, measure(options, tools))
                .await
                .context("a request got no reply")??,
        );
    }
    let row: Figures = std::array::from_fn(|column| {
        runs.sort_by(|one, other| one[column].total_cmp(&other[column]));
        runs[runs.len() / 2][column]
    });
    let [times @ .., mib] = row;
    println!("| {tools} | {} | {mib:.1} MiB |", times.map(|time| format!("{time:.0} µs")).join(" | "));
    Ok(row)
}

async fn measure(options: &Options, tools: usize) -> Result<Figures> {
    let (folder, tools_each) = (TempDir::with_prefix("eraspan-search-")?, tools / SERVERS);
    let config = folder.path().join("mcp.json");
    write_config(&config, tools_each)?;
    let (process, address) = gateway::serve(&options.gateway, None, &config, folder.path()).await?;
    let cpu = || usage::cpu_time(process.pid()).map(|time| time.as_secs_f64() * 1e6);

    let search = async |connection: &mut Connection, turn: usize| {
        let tool = turn * 7 % tools;
        let result = call(connection, "eraspan__search", json!({"query": tools::query(tool)})).await?;
        let (matches, best) =
            (&result["_meta"]["eraspan/matches"], format!("s{}__{}", tool / tools_each, tools::name(tool)));
        ensure!(
            matches[0] == best && matches[9].is_string(),
            "wrong reply: a search for {best} gave {matches}"
        );
        Ok(())
    };
    let echo = async |connection: &mut Connection, name: &str, arguments: Value| {
        let result = call(connection, name, arguments).await?;
        ensure!(result["content"][0]["text"] == "hello", "wrong reply: {result}");
        Ok(())
    };
    let direct =
        async |connection: &mut Connection, _| echo(connection, "s0__echo", json!({"text": "hello"})).await;
    let wrapped = async |connection: &mut Connection, _| {
        echo(connection, "eraspan__call", json!({"name": "s0__echo", "arguments": {"text": "hello"}})).await
    };

    let (mut connection, began) = (Connection::open(address).await?, cpu()?);
    search(&mut connection, 0).await?;
    let (first, mut paused) = (cpu()? - began, 0.0);
    for turn in 0..PAUSED_SEARCHES {
        tokio::time::sleep(PAUSE).await;
        let began = cpu()?;
        search(&mut connection, turn).await?;
        paused += (cpu()? - began) / PAUSED_SEARCHES as f64;
    }
    let requests = options.requests.into();
    Ok([
        time_each(address, requests, cpu, direct).await?,
        time_each(address, requests, cpu, wrapped).await?,
        time_each(address, requests, cpu, search).await?,
        paused,
        first,
        usage::anonymous_bytes(process.pid())? as f64 / MIB as f64,
    ])
}

/// The mean CPU time of `work`, which each connection does `count` times.
async fn time_each(
    address: SocketAddr,
    count: usize,
    cpu: impl Fn() -> Result<f64>,
    work: impl AsyncFn(&mut Connection, usize) -> Result<()>,
) -> Result<f64> {
    let mut connections = try_join_all((0..CONNECTIONS).map(|_| Connection::open(address))).await?;
    let began = cpu()?;
    try_join_all(connections.iter_mut().enumerate().map(async |(place, connection)| {
        for turn in 0..count {
            work(connection, turn * CONNECTIONS + place).await?;
        }
        anyhow::Ok(())
    }))
    .await?;
    Ok((cpu()? - began) / (count * CONNECTIONS) as f64)
}

async fn call(connection: &mut Connection, name: &str, arguments: Value) -> Result<Value> {
    let revision = Era::Modern.revision();
    let meta = json!({"io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {}});
    let params = json!({"name": name, "arguments": arguments, "_meta": meta});
    let headers = HeaderMap::from_iter([
        (ACCEPT, "application/json, text/event-stream".try_into()?),
        (CONTENT_TYPE, "application/json".try_into()?),
        (REVISION_HEADER, revision.try_into()?),
        (METHOD_HEADER, "tools/call".try_into()?),
        (NAME_HEADER, name.try_into()?),
    ]);
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let response = connection.send(Method::POST, ENDPOINT, headers, request.to_string()).await?;
    let mut reply: Value = serde_json::from_slice(response.body())?;
    ensure!(reply["result"].is_object(), "wrong reply: {reply}");
    Ok(reply["result"].take())
}

fn write_config(config: &Path, tools_each: usize) -> Result<()> {
    let (this_program, mut entries) = (std::env::current_exe()?, Map::new());
    for server in 0..SERVERS {
        let (first, count) = ((server * tools_each).to_string(), tools_each.to_string());
        let arguments = ["search-server", "--first", &first, "--count", &count];
        entries.insert(format!("s{server}"), json!({"command": this_program, "args": arguments}));
    }
    Ok(std::fs::write(config, json!({"mcpServers": entries, "eraspan": {"search": true}}).to_string())?)
}
