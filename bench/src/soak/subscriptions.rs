//! Subscriptions in both eras: brief ones, and listeners that stay through every disturbance.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Run;
use super::client::Client;
use super::mcp_client::{McpClient, Params};
use super::message::{ACKNOWLEDGED, LISTEN, UPDATED, uri_prefix};
use super::verdict::Happening;
use crate::protocol::Era;

/// After this many changes a legacy listener cuts its stream and resumes it.
const CHANGES_PER_STREAM: u64 = 50;

/// The inner error is the gateway's. A modern subscription lasts as long as the stream that it returns.
pub async fn subscribe<C: McpClient>(
    client: &mut C,
    uri: &str,
) -> Result<Result<Option<C::Response>, String>> {
    client.identity().note_subscription(uri);
    if client.identity().kind.era() == Era::Legacy {
        let reply = client.request("resources/subscribe", &format!(r#""uri":"{uri}","#)).await?;
        return Ok(reply.map(|_| None).map_err(|error| error.message));
    }
    let members = &format!(r#""notifications":{{"resourceSubscriptions":["{uri}"]}},"#);
    let (_, mut stream) = client.begin(LISTEN, &Params { members, ..Params::default() }).await?;
    let first = client.next(&mut stream).await?.context("a subscription got no acknowledgement")?;
    let refusal = match first.error {
        Some(error) => error.message,
        None if first.method != ACKNOWLEDGED => bail!("a subscription began with {first:?}"),
        None if first.params.notifications.resource_subscriptions == [uri] => return Ok(Ok(Some(stream))),
        None => format!("the acknowledgement leaves out {uri}"),
    };
    client.cancel(stream).await?;
    Ok(Err(refusal))
}

/// Subscribes and ends the subscription. The inner error is the gateway's.
pub async fn subscribe_briefly(client: &mut impl McpClient, uri: &str) -> Result<Result<(), String>> {
    Ok(match subscribe(client, uri).await? {
        Ok(Some(stream)) => client.cancel(stream).await.map(|_| Ok(()))?,
        Ok(None) => {
            let reply = client.request("resources/unsubscribe", &format!(r#""uri":"{uri}","#)).await?;
            reply.map(drop).map_err(|error| error.message)
        }
        Err(refusal) => Err(refusal),
    })
}

/// Counts the changes of a resource of its own in [`Run::heard`], until the run is over.
pub(super) async fn listen(run: &Run, server: &'static str, era: Era) -> Result<()> {
    let uri = uri_prefix(server) + era.name();
    let mut client = Client::connect(run.address, era).await?;
    let subscribed = subscribe(&mut client, &uri).await?;
    let mut stream = match subscribed.map_err(|refusal| anyhow!("{uri} was refused: {refusal}"))? {
        Some(stream) => stream,
        None => client.get(None).await?,
    };
    let mut heard = 0;
    while !run.is_over() {
        let message = stream.next().await?.with_context(|| format!("the stream for {uri} ended"))?;
        if message.method.ends_with("/list_changed") {
            continue;
        }
        ensure!(
            message.method == UPDATED && message.params.uri == uri,
            "the stream for {uri} got {message:?}"
        );
        heard += 1;
        run.heard.borrow_mut().insert((server, era.name()), heard);
        if era == Era::Legacy && heard % CHANGES_PER_STREAM == 0 {
            stream = client.cut_and_resume(stream).await?;
            run.note(Happening::ListenerResumed);
        }
    }
    drop(stream);
    client.leave().await
}
