//! Disturbs one server at a time, and waits until it serves calls and changes again.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

use super::calls::Call;
use super::client::Client;
use super::dice::Dice;
use super::message::Tool;
use super::stage::{SERVERS, Stage, Upstream};
use super::transcript::Ending;
use super::verdict::{Happening, Span};
use super::{PATIENCE, POLL_INTERVAL, Run, mix};
use crate::protocol::Era;

const PAUSE: Duration = Duration::from_millis(250);
/// A client's own session that was being opened when its server was lost waits this long before it tries again, which
/// the call that ends the outage does not show.
const RECONNECT_WAIT: Duration = Duration::from_millis(1_500);
/// More than the gateway announces by itself after a lost connection or a reload.
const CHANGES_AS_PROOF: u64 = 5;

#[derive(Clone, Copy, Debug)]
enum Disturbance {
    Kill,
    Cut,
    Rewrite,
}

/// Gives each server each disturbance once in a round. It ends with the calls, but not before one whole round.
pub async fn keep_disturbing(run: &Run, stage: &mut Stage, mut dice: Dice) -> Result<()> {
    for server in SERVERS {
        timeout(PATIENCE, changes_arrive(run, server)).await.context("a listener never heard a change")?;
    }
    let (mut round, mut is_first_round) = (whole_round(), true);
    while is_first_round || !run.has_enough_calls() {
        sleep(PAUSE).await;
        let (disturbance, server) = round.swap_remove(dice.below(round.len()));
        let began = run.now();
        disturb(run, stage, disturbance, server)
            .await
            .with_context(|| format!("after a {disturbance:?} of {} at {began:.2?}", server.name))?;
        if round.is_empty() {
            eprintln!("  {:>4.0} s {:>9} calls", run.now().as_secs_f64(), run.evidence.borrow().calls);
            (round, is_first_round) = (whole_round(), false);
        }
    }
    run.disturbances_ended.set(true);
    Ok(())
}

fn whole_round() -> Vec<(Disturbance, Upstream)> {
    let mut round = Vec::new();
    for server in SERVERS {
        round.extend([(Disturbance::Kill, server), (Disturbance::Rewrite, server)]);
        round.extend(server.is_http.then_some((Disturbance::Cut, server)));
    }
    round
}

async fn disturb(run: &Run, stage: &mut Stage, disturbance: Disturbance, server: Upstream) -> Result<()> {
    let began = run.now();
    let happening = match disturbance {
        Disturbance::Kill => {
            stage.kill(server).await?;
            if server.is_http { Happening::HttpServerKilled } else { Happening::ChildKilled }
        }
        Disturbance::Cut => {
            stage.servers.cut_connections(server)?;
            Happening::UpstreamCut
        }
        Disturbance::Rewrite => {
            reload(run, stage, server).await?;
            Happening::ConfigReloaded
        }
    };
    // A signal takes a moment to arrive.
    sleep(POLL_INTERVAL).await;
    timeout(PATIENCE, calls_succeed(run, server)).await.context("the server did not come back")??;
    let span = Span { server: server.name, began, ended: run.now() };
    if happening != Happening::UpstreamCut {
        run.evidence.borrow_mut().states.restarts.push(span);
    }
    // A reload lets calls finish, so it excuses no error.
    if happening != Happening::ConfigReloaded {
        let ended = if server.is_http { span.ended + RECONNECT_WAIT } else { span.ended };
        run.evidence.borrow_mut().outages.push((happening, Span { ended, ..span }));
    } else {
        run.note(happening);
    }
    timeout(PATIENCE, changes_arrive(run, server)).await.context("a subscription was not restored")
}

/// Changes the server's entry, and waits until the gateway has read it.
pub async fn reload(run: &Run, stage: &mut Stage, server: Upstream) -> Result<()> {
    stage.servers.rewrite_config(server)?;
    let guest = stage.servers.guest();
    timeout(PATIENCE, guest_arrives(run, &guest)).await.context("the config was not reloaded")?
}

pub async fn calls_succeed(run: &Run, server: Upstream) -> Result<()> {
    let mut client = Client::connect(run.address, Era::Modern).await?;
    while !mix::call(run, &mut client, server, Tool::Plain, false).await? {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

async fn guest_arrives(run: &Run, guest: &str) -> Result<()> {
    let mut client = Client::connect(run.address, Era::Modern).await?;
    while Call::plain(run.next_call(), guest).make(&mut client).await? != Ending::Succeeded {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

async fn changes_arrive(run: &Run, server: Upstream) {
    let heard = |era: Era| run.heard.borrow().get(&(server.name, era.name())).copied().unwrap_or(0);
    for (era, before) in Era::BOTH.map(|era| (era, heard(era))) {
        while heard(era) < before + CHANGES_AS_PROOF {
            sleep(POLL_INTERVAL).await;
        }
    }
}
