//! The soak test: clients and servers of both eras, while servers are killed, streams cut and the config rewritten.

pub mod calls;
pub mod client;
mod clients;
pub mod dice;
mod disturb;
mod duplex;
mod identity;
pub mod journal;
pub mod mcp_client;
pub mod message;
mod mix;
mod processes;
pub mod server;
pub mod stage;
mod states;
pub mod stream;
pub mod subscriptions;
pub mod transcript;
mod verdict;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, TryStreamExt};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use self::dice::Dice;
use self::processes::Level;
use self::stage::{SERVERS, Stage, StdioGateway};
use self::verdict::{Evidence, Happening};
use crate::cases::MIB;
use crate::protocol::Era;

/// How long a reply, a recovery or the return to the starting level may take.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const FAULTS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    /// The eraspan binary
    #[arg(long, value_name = "PATH")]
    gateway: PathBuf,
    /// The least number of calls. They go on until each server has had each disturbance
    #[arg(long, default_value_t = 1_000_000)]
    calls: u64,
    /// Decides each client's requests and the order of the disturbances, but not their timing
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Fail if the run takes longer
    #[arg(long, default_value_t = 900)]
    seconds: u64,
    /// The "isolation" of each server. One that lets clients share must fail the run
    #[arg(long)]
    isolation: Option<String>,
}

/// What the clients, the listeners and the disturbances share.
struct Run {
    address: SocketAddr,
    stdio_gateway: StdioGateway,
    began: Instant,
    wanted_calls: u64,
    clients: Cell<u64>,
    disturbances_ended: Cell<bool>,
    /// How many changes each listener has heard, by its server and its era.
    heard: RefCell<HashMap<(&'static str, &'static str), u64>>,
    evidence: RefCell<Evidence>,
}

impl Run {
    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    fn next_call(&self) -> u64 {
        let mut evidence = self.evidence.borrow_mut();
        evidence.calls += 1;
        evidence.calls
    }

    fn next_client(&self) -> u64 {
        self.clients.update(|clients| clients + 1);
        self.clients.get()
    }

    fn note(&self, happening: Happening) {
        self.evidence.borrow_mut().note(happening);
    }

    fn has_enough_calls(&self) -> bool {
        self.evidence.borrow().calls >= self.wanted_calls
    }

    fn is_over(&self) -> bool {
        self.disturbances_ended.get()
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let mut folder = TempDir::with_prefix("eraspan-soak-")?;
    let mut stage = Stage::start(&options.gateway, folder.path(), options.isolation.clone()).await?;
    eprintln!("seed {}; the gateway is process {}", options.seed, stage.gateway.pid());
    let outcome =
        timeout(Duration::from_secs(options.seconds), soak(options, &mut stage, folder.path())).await;
    outcome.context("the run took longer than --seconds").flatten().map_err(|error| {
        folder.disable_cleanup(true);
        anyhow!("{error:#}{}\nthe logs are in {}", stage.gateway.log_tail(), folder.path().display())
    })
}

async fn soak(options: &Options, stage: &mut Stage, folder: &Path) -> Result<()> {
    let run = Run {
        address: stage.address,
        stdio_gateway: StdioGateway {
            program: options.gateway.clone(),
            config: stage.servers.config(),
            folder: folder.to_owned(),
        },
        began: Instant::now(),
        wanted_calls: options.calls,
        clients: Cell::new(0),
        disturbances_ended: Cell::new(false),
        heard: RefCell::default(),
        evidence: RefCell::default(),
    };
    for server in SERVERS {
        timeout(PATIENCE, disturb::calls_succeed(&run, server)).await.context("a server did not start")??;
    }
    // The gateway has yet to see those clients leave.
    sleep(POLL_INTERVAL * 4).await;
    let before = Level::of(stage.gateway.pid())?;

    load_and_disturb(&run, stage, Dice(options.seed)).await?;
    let duration = run.now();

    let orphans = wait_for_processes_to_end(&run, stage).await;
    // Named and anonymous clients never say that they have gone, so their processes stay until a reload.
    for server in SERVERS.into_iter().filter(|server| server.has_state()) {
        disturb::reload(&run, stage, server).await?;
        timeout(PATIENCE, disturb::calls_succeed(&run, server)).await.context("a server did not start")??;
    }
    let mut evidence = run.evidence.into_inner();
    evidence.orphans = orphans;
    (evidence.before, evidence.after) = (before, come_to_rest(stage, before).await?);
    evidence.set_journal(journal::read(&stage.servers.journal)?);
    report(&evidence, run.clients.get(), duration);
    let faults = evidence.faults();
    let shown = faults[..faults.len().min(FAULTS_SHOWN)].join("\n  ");
    ensure!(faults.is_empty(), "faults: {}\n  {shown}", faults.len());
    println!("passed");
    Ok(())
}

async fn load_and_disturb(run: &Run, stage: &mut Stage, mut dice: Dice) -> Result<()> {
    let work = FuturesUnordered::new();
    for role in clients::roles() {
        work.push(clients::come_and_go(run, role, Dice(dice.roll())).boxed_local());
    }
    for era in Era::BOTH {
        for server in SERVERS {
            work.push(subscriptions::listen(run, server.name, era).boxed_local());
        }
    }
    work.push(disturb::keep_disturbing(run, stage, dice).boxed_local());
    work.try_collect().await
}

/// Waits for the processes of the clients that have ended, and returns those that stay.
async fn wait_for_processes_to_end(run: &Run, stage: &Stage) -> Vec<i32> {
    let (began, mut pids) = (Instant::now(), run.evidence.borrow().states.processes_that_must_end());
    loop {
        pids.retain(|pid| {
            SERVERS.iter().any(|server| stage.servers.is_process_of(*server, Pid::from_raw(*pid)))
        });
        if pids.is_empty() || began.elapsed() >= PATIENCE {
            return pids;
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Idle connections and retired servers take some seconds to go.
async fn come_to_rest(stage: &Stage, before: Level) -> Result<Level> {
    let began = Instant::now();
    loop {
        sleep(POLL_INTERVAL * 4).await;
        let level = Level::of(stage.gateway.pid())?;
        if verdict::leaks(before, level).is_empty() || began.elapsed() >= PATIENCE {
            return Ok(level);
        }
    }
}

fn report(evidence: &Evidence, clients: u64, duration: Duration) {
    println!("{:>9} calls in {duration:.0?}", evidence.calls);
    println!("{clients:>9} clients");
    println!("{:>9} succeeded", evidence.succeeded.len());
    println!("{:>9} errors", evidence.errors.len());
    println!("{:>9} questions of anonymous calls refused", evidence.unasked);
    for (happening, name) in Happening::ALL {
        println!("{:>9} {name}", evidence.count(happening));
    }
    for (when, level) in [("before", evidence.before), ("after", evidence.after)] {
        let mib = level.anonymous_bytes as f64 / MIB as f64;
        println!("{when:>9} {mib:.1} MiB, {} descriptors, {} children", level.descriptors, level.children);
    }
}
