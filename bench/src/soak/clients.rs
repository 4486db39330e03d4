//! Which clients there are, and how each comes and goes.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::time::timeout;

use super::client::Client;
use super::dice::Dice;
use super::duplex::DuplexClient;
use super::identity::{Identity, Kind};
use super::mcp_client::McpClient;
use super::message::Root;
use super::verdict::Happening;
use super::{PATIENCE, Run, mix};
use crate::protocol::Era;

/// Each kind, and how many such clients there are at a time without roots and with them.
const KINDS: [(Kind, u64, u64); 6] = [
    (Kind::Session, 4, 2),
    (Kind::Sse, 2, 1),
    (Kind::Named, 3, 2),
    (Kind::Anonymous, 4, 2),
    (Kind::Stdio(Era::Legacy), 1, 1),
    (Kind::Stdio(Era::Modern), 1, 1),
];
const MAX_REQUESTS_PER_CLIENT: usize = 1_000;

/// A place that one client after another takes.
#[derive(Clone, Copy)]
pub struct Role {
    kind: Kind,
    /// It counts the roles of one kind.
    index: u64,
    has_roots: bool,
}

pub fn roles() -> impl Iterator<Item = Role> {
    KINDS.into_iter().flat_map(|(kind, without, with)| {
        (0..without + with).map(move |index| Role { kind, index, has_roots: index >= without })
    })
}

pub async fn come_and_go(run: &Run, role: Role, mut dice: Dice) -> Result<()> {
    for turn in (role.index..).take_while(|_| !run.is_over()) {
        let number = run.next_client();
        // Each set of anonymous roots keeps a process, so those sets stay the same.
        let project = if role.kind == Kind::Anonymous {
            format!("anonymous-{}", role.index)
        } else {
            number.to_string()
        };
        let root = role.has_roots.then(|| Root { uri: format!("file:///projects/{project}") });
        let identity = Arc::new(Identity::numbered(role.kind, number, root));
        visit(run, &identity, turn, &mut dice).await.with_context(|| identity.to_string())?;
        for happening in identity.take_happenings() {
            run.note(happening);
        }
    }
    Ok(())
}

async fn visit(run: &Run, identity: &Arc<Identity>, turn: u64, dice: &mut Dice) -> Result<()> {
    let requests = dice.below(MAX_REQUESTS_PER_CLIENT);
    let mut client = match identity.kind {
        Kind::Sse => in_time("connect", DuplexClient::on_sse(run.address, identity.clone())).await?,
        Kind::Stdio(_) => {
            in_time("start", DuplexClient::on_stdio(&run.stdio_gateway, identity.clone())).await?
        }
        Kind::Session => return visit_in_session(run, identity, turn, requests, dice).await,
        Kind::Named | Kind::Anonymous => {
            let mut client = Client::connect_as(run.address, identity.clone()).await?;
            return mix::make_requests(run, &mut client, requests, dice).await;
        }
    };
    mix::make_requests(run, &mut client, requests, dice).await?;
    in_time("leave", client.leave()).await
}

/// By turns a session has a GET stream or none, and is deleted or abandoned.
async fn visit_in_session(
    run: &Run,
    identity: &Arc<Identity>,
    turn: u64,
    requests: usize,
    dice: &mut Dice,
) -> Result<()> {
    // A server that restarts asks for the roots outside any call, which needs a GET stream.
    let has_get_stream = identity.root.is_some() || turn.is_multiple_of(2);
    let is_abandoned = (turn / 2).is_multiple_of(2);
    let mut client = in_time("connect", Client::connect_as(run.address, identity.clone())).await?;
    if has_get_stream {
        let reader = client.duplicate().await?;
        tokio::select! {
            made = mix::make_requests(run, &mut client, requests, dice) => made?,
            failed = read_get_stream(reader) => failed?,
        }
    } else {
        mix::make_requests(run, &mut client, requests, dice).await?;
    }
    if is_abandoned {
        run.note(Happening::SessionAbandoned);
    } else {
        in_time("leave", client.leave()).await?;
        run.note(Happening::SessionDeleted);
    }
    Ok(())
}

/// It returns only with an error.
async fn read_get_stream(mut client: Client) -> Result<()> {
    let mut stream = client.get(None).await?;
    let message = client.next(&mut stream).await?.context("its GET stream ended")?;
    bail!("its GET stream got {message:?}")
}

async fn in_time<T>(step: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work)
        .await
        .context("it hangs")
        .flatten()
        .with_context(|| format!("it could not {step}"))
}
