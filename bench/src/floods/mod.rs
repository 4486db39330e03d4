//! A small call's worst wait while another peer floods the gateway.
//!
//! The figure is the CPU time that the gateway's serving thread spends between a small call and its reply. The floods
//! run at the lowest priority, so that they do not delay the small call's own client and server.

pub mod client;
pub mod server;

use std::fmt;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cases::MIB;
use crate::child::Child;
use crate::load::{Client, Connection, Work};
use crate::meter::Subject;
use crate::pin::Cores;
use crate::protocol::Era;
use crate::proxy::{Prepared, gateway, stdio_entry};
use crate::report::{Figure, Verdict};
use crate::{usage, waiting};

const MAX_WAIT_MILLIS: f64 = 20.0;
/// The default of `maxBufferedBytes`, and a quarter more for all else.
const MAX_MEMORY_MIB: f64 = 640.0;
const RUN_TIMEOUT: Duration = Duration::from_secs(120);
/// Leaves the floods some of the core that they share with the small calls.
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Case {
    /// A child prints lines that are no messages
    StdoutNoise,
    /// A child sends log messages
    StdoutLogs,
    ChildStderr,
    /// Nobody reads the gateway's own stderr, and each call has an audit line
    UnreadLog,
    /// The config gains 249 servers, and then all of their entries change
    Reload,
    /// A result has 3,000 links, and its server 10,000 templates
    Templates,
    /// Replies of 60 MiB are read as fast as they come
    LargeReplies,
    /// Twenty uploads of 60 MiB never end
    Uploads,
    /// Twenty-four replies of 50 MiB are never read
    StalledReaders,
}

impl Case {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "floods/{}", self.name())
    }
}

pub fn cases() -> impl Iterator<Item = Case> {
    Case::value_variants().iter().copied()
}

#[derive(Default)]
struct Worst {
    cpu: Duration,
    wall: Duration,
    anonymous_bytes: u64,
}

pub async fn measure(case: Case, program: &Path, cores: Cores) -> Result<Vec<Figure>> {
    let folder = TempDir::with_prefix("eraspan-bench-")?;
    let servers = json!({"bench": stdio_entry(cores, Era::Modern, &[])?, "flood": server_entry(cores)?});
    let config = json!({"mcpServers": servers, "eraspan": {"maxChildren": 1_000}});
    let prepared = gateway::prepare_with(program, cores.subject, &config, Era::Modern, folder.path())?;
    let (gateway, _unread_log) = match case {
        Case::UnreadLog => start_with_unread_log(prepared, folder.path()).await?,
        _ => (prepared.start(folder.path()).await?, None),
    };
    let mut flood = Child::command(Path::new("nice"), cores.load)?;
    flood.args(["-n", "19"]).arg(std::env::current_exe()?).args(["flood-client", &case.name()]);
    flood.arg(gateway.endpoint.address.to_string()).arg(folder.path().join("mcp.json"));

    let calls = async {
        let mut caller = Client::connect(&gateway.endpoint, 0).await?;
        caller.perform(Work::SMALL_CALL).await?;
        let (mut flood, mut worst) = (Child::spawn("flood", &mut flood, folder.path())?, Worst::default());
        loop {
            time_call(&gateway, &mut caller, &mut worst).await?;
            if let Ok(status) = tokio::time::timeout(PAUSE, flood.exit_status()).await {
                ensure!(status?.success(), "the flood failed{}", flood.log_tail());
                return Ok(worst);
            }
        }
    };
    let worst = waiting::within_time(&gateway, RUN_TIMEOUT, calls).await?;

    let figure = |what, measured, target| Figure {
        case: case.to_string(),
        what,
        verdict: Verdict { measured, target },
    };
    let what =
        format!("ms of CPU that a small call waited behind at worst ({:.1?} by the clock)", worst.wall);
    let mut figures = vec![figure(what, worst.cpu.as_secs_f64() * 1e3, MAX_WAIT_MILLIS)];
    if matches!(case, Case::Uploads | Case::StalledReaders) {
        let mib = worst.anonymous_bytes as f64 / MIB as f64;
        figures.push(figure("MiB of anonymous memory at the peak".into(), mib, MAX_MEMORY_MIB));
    }
    Ok(figures)
}

async fn time_call(gateway: &Subject, caller: &mut Client, worst: &mut Worst) -> Result<()> {
    let pid = gateway.process.pid();
    let (began, cpu_before) = (Instant::now(), usage::main_thread_cpu_time(pid)?);
    caller.perform(Work::SMALL_CALL).await?;
    worst.cpu = worst.cpu.max(usage::main_thread_cpu_time(pid)?.saturating_sub(cpu_before));
    worst.wall = worst.wall.max(began.elapsed());
    worst.anonymous_bytes = worst.anonymous_bytes.max(usage::anonymous_bytes(pid)?);
    Ok(())
}

fn server_entry(cores: Cores) -> Result<Value> {
    let (program, core) = (std::env::current_exe()?, cores.load.to_string());
    let arguments = json!(["-n", "19", program, "pin", "--core", core, "--", program, "flood-server"]);
    Ok(json!({"command": "nice", "args": arguments}))
}

/// Puts a named pipe in the place of the gateway's log, and returns the end that is never read.
async fn start_with_unread_log(mut prepared: Prepared, folder: &Path) -> Result<(Subject, Option<File>)> {
    let log = folder.join(format!("{}.log", prepared.name));
    ensure!(
        Command::new("mkfifo").arg(&log).status().context("could not run mkfifo")?.success(),
        "mkfifo failed"
    );
    let unread = File::options().read(true).write(true).open(&log)?;
    prepared.command.env("ERASPAN_LOG", "eraspan::audit=debug");
    let mut process = Child::spawn(prepared.name, &mut prepared.command, folder)?;
    // A failure quotes the log, and reading a pipe to its end would never return.
    fs::remove_file(log)?;
    process.wait_until(async || Connection::open(prepared.endpoint.address).await).await?;
    Ok((Subject { process, endpoint: prepared.endpoint }, Some(unread)))
}
