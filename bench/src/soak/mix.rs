//! What one client does: a seeded mix of calls and subscriptions, one at a time.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::timeout;

use super::calls::Call;
use super::client::Client;
use super::dice::Dice;
use super::message::{Tool, uri_prefix};
use super::stage::{SERVERS, Upstream};
use super::transcript::Ending;
use super::verdict::{Happening, Span};
use super::{PATIENCE, Run, subscriptions};
use crate::protocol::Era;

const REQUESTS_PER_SESSION: usize = 500;
/// A server that is down fails calls so quickly that they would use up the run.
const AVOID_AFTER_ERROR: Duration = Duration::from_millis(100);

pub async fn keep_calling(run: &Run, era: Era, mut dice: Dice) -> Result<()> {
    let mut failed_at: HashMap<&str, Instant> = HashMap::new();
    while !run.is_over() {
        let mut client = Client::connect(run.address, era).await?;
        for _ in (0..REQUESTS_PER_SESSION).take_while(|_| !run.is_over()) {
            let server = SERVERS[dice.below(SERVERS.len())];
            if failed_at.get(server.name).is_some_and(|time| time.elapsed() < AVOID_AFTER_ERROR) {
                continue;
            }
            let served = match dice.below(1000) {
                0..2 => subscribe(run, &mut client, server, dice.roll()).await,
                2..7 => call(run, &mut client, server, Tool::Hang, false).await,
                7..17 => call(run, &mut client, server, Tool::Progress, era == Era::Legacy).await,
                17..47 => call(run, &mut client, server, Tool::Progress, false).await,
                47..67 => call(run, &mut client, server, Tool::Ask, false).await,
                _ => call(run, &mut client, server, Tool::Plain, false).await,
            };
            if !served.with_context(|| format!("a {} client of {}", era.name(), server.name))? {
                failed_at.insert(server.name, Instant::now());
            }
        }
        client.leave().await?;
    }
    Ok(())
}

/// Makes a call, keeps the evidence, and tells whether the server was there.
pub async fn call(
    run: &Run,
    client: &mut Client,
    server: Upstream,
    tool: Tool,
    is_cut: bool,
) -> Result<bool> {
    let (number, began) = (run.next_call(), run.now());
    let call = Call { number, server: server.name, tool, is_cut };
    let ending = timeout(PATIENCE, call.make(client)).await.context("it got no reply").flatten();
    let ending = ending.with_context(|| format!("call {number} of {}, made at {began:.2?}", tool.name()))?;
    let span = Span { server: server.name, began, ended: run.now() };
    let mut evidence = run.evidence.borrow_mut();
    match ending {
        Ending::Succeeded => {
            evidence.succeeded.push(number);
            match tool {
                Tool::Progress if is_cut => evidence.note(Happening::CallResumed),
                Tool::Progress => evidence.note(Happening::Progress),
                Tool::Ask => evidence.note(Happening::Question),
                Tool::Plain | Tool::Hang => {}
            }
        }
        Ending::Cancelled => {
            evidence.cancelled.push((number, span));
            evidence.note(Happening::Cancellation);
        }
        Ending::Unasked(why) if server.asks_ambiguously() && why.contains("isolation") => {
            evidence.unasked += 1
        }
        Ending::Failed(error) | Ending::Unasked(error) => {
            evidence.errors.push((format!("call {number} of {}", tool.name()), span, error));
            return Ok(false);
        }
    }
    Ok(true)
}

async fn subscribe(run: &Run, client: &mut Client, server: Upstream, resource: u64) -> Result<bool> {
    let (uri, began) = (format!("{}{resource}", uri_prefix(server.name)), run.now());
    let outcome = timeout(PATIENCE, subscriptions::subscribe_briefly(client, &uri)).await;
    let Err(error) = outcome.context("a subscription got no reply")?? else {
        run.note(Happening::Subscription);
        return Ok(true);
    };
    let span = Span { server: server.name, began, ended: run.now() };
    run.evidence.borrow_mut().errors.push(("a subscription".into(), span, error));
    Ok(false)
}
