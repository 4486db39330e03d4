//! Clients of both eras go through the balancer while a replica is killed and the store is restarted.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, TryStreamExt};
use hyper::StatusCode;
use nix::sys::signal::{Signal, kill};
use serde_json::json;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::verdict::{Attempt, Evidence};
use super::{Cluster, Programs, Shape};
use crate::load::Connection;
use crate::protocol::Era;
use crate::soak::calls::Call;
use crate::soak::client::{Broken, Client};
use crate::soak::dice::Dice;
use crate::soak::message::{Tool, UPDATED, uri_prefix};
use crate::soak::stage::{SERVERS, Servers};
use crate::soak::transcript::Ending;
use crate::soak::{journal, subscriptions};

const CLIENTS_PER_ERA: u64 = 8;
/// A request that takes longer hangs.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(20);
const RUN_LIMIT: Duration = Duration::from_secs(240);
const FAULTS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    programs: Programs,
    /// The least number of calls in each of the four phases
    #[arg(long, default_value_t = 3_000)]
    calls: u64,
}

struct Run {
    address: SocketAddr,
    began: Instant,
    calls: Cell<u64>,
    listeners: Vec<Listener>,
    evidence: RefCell<Evidence>,
    is_over: Cell<bool>,
}

struct Listener {
    era: Era,
    server: &'static str,
    /// The replica that opened its session, if it has one.
    opener: Cell<Option<SocketAddr>>,
    changes_heard: Cell<u64>,
}

pub async fn run(options: &Options) -> Result<()> {
    let mut folder = TempDir::with_prefix("eraspan-cluster-")?;
    let outcome =
        timeout(RUN_LIMIT, drill(options, &folder)).await.context("the run took too long").flatten();
    outcome.map_err(|error| {
        folder.disable_cleanup(true);
        anyhow!("{error:#}\nthe logs are in {}", folder.path().display())
    })
}

async fn drill(options: &Options, folder: &TempDir) -> Result<()> {
    let servers = Servers::start(folder.path()).await?;
    let config = json!({"mcpServers": servers.entries()});
    let mut cluster = Cluster::start(&options.programs, Shape::FULL, config, folder.path()).await?;
    let listener =
        |era, server| Listener { era, server, opener: Cell::new(None), changes_heard: Cell::new(0) };
    let run = Run {
        address: cluster.address,
        began: Instant::now(),
        calls: Cell::new(0),
        listeners: Era::BOTH
            .iter()
            .flat_map(|era| SERVERS.map(|server| listener(*era, server.name)))
            .collect(),
        evidence: RefCell::default(),
        is_over: Cell::new(false),
    };
    let (clients, listeners) = (FuturesUnordered::new(), FuturesUnordered::new());
    for (seed, era) in (0..2 * CLIENTS_PER_ERA).zip(Era::BOTH.into_iter().cycle()) {
        clients.push(run.keep_calling(era, Dice(seed)).boxed_local());
    }
    clients.push(run.disturb(&mut cluster, options.calls).boxed_local());
    for listener in &run.listeners {
        listeners.push(run.listen(listener));
    }
    tokio::select! {
        ended = clients.try_collect::<()>() => ended?,
        ended = listeners.try_collect::<()>() => ended?,
    }

    let verdict = run.evidence.borrow().judge(&journal::read(&servers.journal)?);
    println!(
        "{:>9} calls in {:.0?}, on {}",
        run.calls.get(),
        run.began.elapsed(),
        cluster.store.describe().await?
    );
    println!("{:>9} calls and handshakes succeeded", verdict.succeeded);
    println!("{:>9} failed with the replica that was killed", verdict.failed_with_replica);
    println!("{:>9} needed the store while it was down", verdict.failed_with_store);
    println!("{:>9} modern calls were served meanwhile", verdict.served_without_store);
    let shown = verdict.faults[..verdict.faults.len().min(FAULTS_SHOWN)].join("\n  ");
    ensure!(verdict.faults.is_empty(), "faults: {}\n  {shown}", verdict.faults.len());
    println!("passed");
    Ok(())
}

impl Run {
    async fn disturb(&self, cluster: &mut Cluster, calls: u64) -> Result<()> {
        self.carry_on(calls, &Era::BOTH).await.context("at the start")?;

        // It holds the process and the subscription of a legacy listener, which must outlive it.
        let place = cluster.replicas.iter().position(|it| Some(it.address) == self.listeners[0].opener.get());
        let victim = cluster.replicas.remove(place.context("the balancer named no replica")?);
        self.evidence.borrow_mut().killed = Some((victim.address, self.began.elapsed()));
        kill(victim.process.pid(), Signal::SIGKILL)?;
        self.carry_on(calls, &Era::BOTH).await.context("after a replica was killed")?;

        self.evidence.borrow_mut().outage.start = self.began.elapsed();
        cluster.store.kill()?;
        readiness_becomes(cluster, StatusCode::SERVICE_UNAVAILABLE, "the store at").await?;
        // A session's stream may be relayed from the replica of its processes, which takes the store.
        self.carry_on(calls, &[Era::Modern]).await.context("while the store was down")?;
        cluster.store.resume().await?;
        readiness_becomes(cluster, StatusCode::OK, "ready").await?;
        self.evidence.borrow_mut().outage.end = self.began.elapsed();
        self.carry_on(calls, &Era::BOTH).await.context("after the store came back")?;
        self.is_over.set(true);
        Ok(())
    }

    /// Waits for more calls, and then until each listener of these eras hears another change.
    async fn carry_on(&self, calls: u64, eras: &[Era]) -> Result<()> {
        let wanted = self.calls.get() + calls;
        while self.calls.get() < wanted {
            sleep(PAUSE).await;
        }
        for (place, listener) in self.listeners.iter().enumerate().filter(|(_, it)| eras.contains(&it.era)) {
            let heard = listener.changes_heard.get();
            let hearing = async {
                while listener.changes_heard.get() == heard {
                    sleep(PAUSE).await;
                }
            };
            timeout(PATIENCE, hearing).await.with_context(|| format!("listener {place} hears no change"))?;
        }
        Ok(())
    }

    /// Keeps one session throughout, and now and then opens and deletes another.
    async fn keep_calling(&self, era: Era, mut dice: Dice) -> Result<()> {
        let mut client = Client::connect(self.address, era).await?;
        while !self.is_over.get() {
            let (server, began) = (SERVERS[dice.below(SERVERS.len())], self.began.elapsed());
            let (tool, is_cut) = match dice.below(100) {
                0..3 => (Tool::Hang, false),
                3..8 => (Tool::Progress, era == Era::Legacy),
                8..13 => (Tool::Progress, false),
                // A form that a failure leaves open would hold that server's tool for everyone.
                13..28 if !server.asks_ambiguously() => (Tool::Ask, false),
                _ => (Tool::Plain, false),
            };
            let (call, ending) = if era == Era::Legacy && dice.below(100) == 0 {
                (
                    None,
                    timeout(PATIENCE, client.visit_in_a_new_session())
                        .await
                        .map(|it| it.map(|()| Ending::Succeeded)),
                )
            } else {
                self.calls.update(|calls| calls + 1);
                let call = Call { number: self.calls.get(), server: server.name, tool, is_cut };
                (Some(call.number), timeout(PATIENCE, call.make(&mut client)).await)
            };
            let failure = match ending.context("it hangs").flatten() {
                Ok(Ending::Succeeded | Ending::Cancelled) => None,
                Ok(Ending::Failed(why) | Ending::Unasked(why)) => Some(why),
                Err(error) if error.is::<Broken>() => Some(format!("{error:#}")),
                Err(error) => {
                    let (era, server, replicas) = (era.name(), server.name, &client.replicas);
                    return Err(error.context(format!(
                        "a {era} client's call {call:?} of {tool:?} at {server}, made at {began:.2?} on {replicas:?}"
                    )));
                }
            };
            let needs_store =
                era == Era::Legacy || tool == Tool::Ask && (server.era == Era::Legacy || !server.is_http);
            let (time, replicas) = (began..self.began.elapsed(), std::mem::take(&mut client.replicas));
            let has_failed = failure.is_some();
            self.evidence.borrow_mut().attempts.push(Attempt {
                call,
                era,
                needs_store,
                time,
                replicas,
                failure,
            });
            if has_failed {
                sleep(PAUSE).await;
                client.reconnect().await?;
            }
        }
        client.leave().await
    }

    /// A legacy listener subscribes once, and a modern one with each stream. It returns only with an error.
    async fn listen(&self, listener: &Listener) -> Result<()> {
        let Listener { era, server, .. } = *listener;
        let (uri, mut last_event) = (uri_prefix(server) + era.name(), None);
        let mut client = Client::connect(self.address, era).await?;
        let subscribe = async |client: &mut Client| {
            subscriptions::subscribe(client, &uri).await?.map_err(|refusal| anyhow!("{uri}: {refusal}"))
        };
        if era == Era::Legacy {
            listener.opener.set(client.replicas.first().copied());
            subscribe(&mut client).await?;
        }
        loop {
            let follow = async {
                let mut stream = match era {
                    Era::Legacy => client.get(last_event.clone()).await?,
                    Era::Modern => subscribe(&mut client).await?.context("there is no stream")?,
                };
                while let Some(message) = stream.next().await? {
                    last_event.clone_from(&stream.last_event);
                    if !message.method.ends_with("/list_changed") {
                        ensure!(message.method == UPDATED && message.params.uri == uri, "it got {message:?}");
                        listener.changes_heard.update(|count| count + 1);
                    }
                }
                Ok(())
            };
            match follow.await {
                Err(error) if !error.is::<Broken>() => {
                    return Err(error.context(format!("the listener of {uri}")));
                }
                _ => sleep(PAUSE).await,
            }
            client.reconnect().await?;
        }
    }
}

async fn readiness_becomes(cluster: &Cluster, status: StatusCode, reason: &str) -> Result<()> {
    let all = async {
        for replica in &cluster.replicas {
            loop {
                let response = Connection::open(replica.address).await?.get("/readyz").await?;
                if response.status() == status && String::from_utf8_lossy(response.body()).contains(reason) {
                    break;
                }
                sleep(PAUSE).await;
            }
        }
        Ok(())
    };
    timeout(PATIENCE, all).await.with_context(|| format!("/readyz did not come to give {status}"))?
}
