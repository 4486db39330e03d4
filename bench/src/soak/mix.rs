//! What one client does: a seeded mix of calls, lists and subscriptions, one at a time.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::time::timeout;

use super::calls::Call;
use super::dice::Dice;
use super::identity::{Identity, Kind};
use super::mcp_client::McpClient;
use super::message::{STATE_TOOL_PREFIX, Tool, uri_prefix};
use super::stage::{SERVERS, Upstream};
use super::states::Reading;
use super::transcript::Ending;
use super::verdict::{Happening, Span};
use super::{PATIENCE, Run, subscriptions};
use crate::protocol::Era;

/// A server that is down fails calls so quickly that they would use up the run.
const AVOID_AFTER_ERROR: Duration = Duration::from_millis(100);

pub async fn make_requests(
    run: &Run,
    client: &mut impl McpClient,
    count: usize,
    dice: &mut Dice,
) -> Result<()> {
    let kind = client.identity().kind;
    let (mut failed_at, mut may_park) = (HashMap::<&str, Instant>::new(), HashSet::new());
    for _ in (0..count).take_while(|_| !run.is_over()) {
        let server = SERVERS[dice.below(SERVERS.len())];
        if failed_at.get(server.name).is_some_and(|time| time.elapsed() < AVOID_AFTER_ERROR) {
            continue;
        }
        let served = match dice.below(1000) {
            0..2 => subscribe(run, client, server, dice.roll()).await,
            2..7 => list(run, client).await.map(|()| true),
            // The question of a cancelled call can park a modern client's next one, which then loses its progress.
            7..57 if may_park.contains(server.name) => call(run, client, server, Tool::Plain, false).await,
            7..12 => call(run, client, server, Tool::Hang, false).await,
            12..17 => {
                if kind.era() == Era::Modern && kind != Kind::Anonymous && server.era == Era::Legacy {
                    may_park.insert(server.name);
                }
                call(run, client, server, Tool::Linger, false).await
            }
            17..27 => call(run, client, server, Tool::Progress, kind == Kind::Session).await,
            27..57 => call(run, client, server, Tool::Progress, false).await,
            57..77 => call(run, client, server, Tool::Ask, false).await,
            77..107 => call(run, client, server, Tool::Log, false).await,
            107..147 if server.has_state() => call(run, client, server, Tool::Store, false).await,
            _ => call(run, client, server, Tool::Plain, false).await,
        };
        if !served.context(server.name)? {
            failed_at.insert(server.name, Instant::now());
        }
    }
    // These show which processes the client leaves behind, and let its last cancellation arrive before its end.
    for server in SERVERS {
        let tool = if server.has_state() { Tool::Store } else { Tool::Plain };
        call(run, client, server, tool, false).await.context(server.name)?;
    }
    Ok(())
}

/// Makes a call, keeps the evidence, and tells whether the server was there.
pub async fn call(
    run: &Run,
    client: &mut impl McpClient,
    server: Upstream,
    tool: Tool,
    is_cut: bool,
) -> Result<bool> {
    let (number, began) = (run.next_call(), run.now());
    let call = Call { number, server: server.name, tool, is_cut };
    let made = timeout(PATIENCE, call.make_and_read_state(client)).await.context("it got no reply").flatten();
    let (ending, state) =
        made.with_context(|| format!("call {number} of {}, made at {began:.2?}", tool.name()))?;
    let (identity, span) = (client.identity(), Span { server: server.name, began, ended: run.now() });
    let mut evidence = run.evidence.borrow_mut();
    if tool == Tool::Store {
        evidence.states.writers.insert(number, identity.clone());
    }
    match ending {
        Ending::Succeeded => {
            evidence.succeeded.push(number);
            match tool {
                Tool::Progress if is_cut => evidence.note(Happening::CallResumed),
                Tool::Progress => evidence.note(Happening::Progress),
                Tool::Ask => evidence.note(Happening::Question),
                Tool::Store => {
                    let found = state.with_context(|| format!("call {number} returned no state"))?;
                    if found.stored.is_some() {
                        evidence.note(Happening::StateRead);
                    }
                    if !found.roots.is_empty() {
                        evidence.note(Happening::RootsRead);
                    }
                    evidence.states.readings.push(Reading {
                        client: identity.clone(),
                        call: number,
                        span,
                        found,
                    });
                }
                Tool::Plain | Tool::Hang | Tool::Linger | Tool::Log => {}
            }
        }
        Ending::Cancelled => {
            evidence.cancelled.push((number, span));
            evidence.note(Happening::Cancellation);
        }
        Ending::Unasked(why) if is_allowed_refusal(identity, server, &why) => evidence.unasked += 1,
        Ending::Failed(error) | Ending::Unasked(error) => {
            evidence.errors.push((format!("call {number} of {} by {identity}", tool.name()), span, error));
            return Ok(false);
        }
    }
    Ok(true)
}

/// Only anonymous clients share a legacy server, and the refusal must name the remedy that works for them.
fn is_allowed_refusal(identity: &Identity, server: Upstream, why: &str) -> bool {
    identity.kind == Kind::Anonymous && server.asks_ambiguously() && why.contains("Eraspan-Client")
}

/// Lists the tools, among which each legacy server shows what it has stored.
async fn list(run: &Run, client: &mut impl McpClient) -> Result<()> {
    let reply =
        timeout(PATIENCE, client.request("tools/list", "")).await.context("a list got no reply")??;
    let tools = reply.map_err(|error| anyhow!("a list failed: {}", error.message))?.tools;
    let mut evidence = run.evidence.borrow_mut();
    for (_, stored) in tools.iter().filter_map(|tool| tool.name.split_once(STATE_TOOL_PREFIX)) {
        evidence.states.listings.push((client.identity().clone(), stored.parse()?));
        evidence.note(Happening::StateListed);
    }
    Ok(())
}

async fn subscribe(run: &Run, client: &mut impl McpClient, server: Upstream, resource: u64) -> Result<bool> {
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
