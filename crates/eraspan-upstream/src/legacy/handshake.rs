//! The legacy handshake: `initialize`, then `notifications/initialized`.

use std::sync::Arc;

use eraspan_core::{Description, Error, ErrorKind, Result};
use eraspan_proto::message::{self, Answer};
use eraspan_proto::{Era, Notification, Object, Request, Revision, RpcError, detect, method};
use tokio::time::Instant;

use super::LegacyAdapter;
use super::logging::ServerLevel;
use crate::Protocol;
use crate::channel::{Channel, Connection, Exchange, OwnedChannel, Told, own_info};
use crate::peer::Peer;
use crate::transport::{Fault, Mode, Wire};
use crate::workaround::Workaround;

fn pinned_revision(peer: &Peer) -> Option<Revision> {
    if let Protocol::Revision(revision) = peer.options.protocol { Some(revision) } else { None }
}

/// Sends `initialize`, as soon as it is known whose capabilities to declare.
pub async fn initialize(channel: &Arc<Channel>) -> Result<Answer, Fault> {
    let peer = &channel.peer;
    let claimed = channel.closed.run_until_cancelled(channel.clients.claimed()).await;
    let declaration = claimed.ok_or_else(|| channel.failure().unwrap_or_else(|| peer.stopped()))?;
    let request = |revision: Revision| {
        let params = Object::new()
            .with("protocolVersion", revision)
            .with("capabilities", declaration.capabilities.json())
            .with("clientInfo", declaration.info.clone().unwrap_or_else(own_info));
        Request::new(method::INITIALIZE, params)
    };
    let mut first = request(pinned_revision(peer).unwrap_or(detect::HANDSHAKE));
    let reply = channel.exchange(Exchange::own(&mut first)).await;
    let Some(older) = older_revision(peer, &reply) else { return reply };
    peer.work_around(Workaround::RefusedRevision);
    if let Wire::Http(http) = &channel.wire {
        http.forget_session();
    }
    channel.exchange(Exchange::own(&mut request(older))).await
}

/// The newest revision that we share with a server whose refusal of `initialize` names its own.
fn older_revision(peer: &Peer, reply: &Result<Answer, Fault>) -> Option<Revision> {
    let named = match reply {
        Ok(Err(error)) | Err(Fault::Status { error: Some(error), .. }) => {
            format!("{} {}", error.message(), error.data().unwrap_or(eraspan_proto::Json::NULL))
        }
        Err(Fault::Status { status: 400, said, .. }) => said.clone(),
        _ => return None,
    };
    // A server that also has the modern era is opened in that one, if it may be.
    if pinned_revision(peer).is_some()
        || peer.options.protocol.era().is_none() && named.contains(detect::MODERN.name())
    {
        return None;
    }
    Revision::ALL
        .iter()
        .copied()
        .filter(|revision| *revision < detect::HANDSHAKE && named.contains(revision.name()))
        .max()
}

/// Ends a handshake that the server has accepted.
pub async fn complete(channel: OwnedChannel, result: Object, reason: String) -> Result<Connection> {
    let peer = &channel.peer;
    let acceptable: Vec<Revision> = match pinned_revision(peer) {
        Some(revision) => vec![revision],
        None => Revision::ALL.iter().copied().filter(|revision| revision.era() == Era::Legacy).collect(),
    };
    let named = result.str("protocolVersion").unwrap_or("no revision".into()).into_owned();
    let Some(revision) = Revision::from_name(&named).filter(|revision| acceptable.contains(revision)) else {
        let why = format!(
            "it answered initialize with {named:.40}, and the handshake accepts only {}",
            Revision::join(&acceptable)
        );
        return Err(peer.error(ErrorKind::Protocol, why));
    };
    if let Wire::Http(http) = &channel.wire {
        _ = http.revision.set(revision);
    }
    let description = Description::read(peer.repair_description(result), &peer.name);
    let level = description.capability("logging").map(|_| ServerLevel::default());
    let connection =
        Connection::new(channel, Box::new(LegacyAdapter { revision, level }), revision, description, reason);
    connection.channel.clients.roots.set_told(Told::MayAsk(Instant::now()));
    let initialized = message::encode_notification(&Notification::new(method::INITIALIZED, Object::new()));
    connection.channel.send(initialized, Mode::Session).await?;
    Ok(connection)
}

pub fn refused(peer: &Peer, error: &RpcError) -> Error {
    let supported = error.data().and_then(|data| data.to_object()?.get("supported"));
    let supported = supported
        .map(|supported| format!(" (it supports {:.200})", supported.to_string()))
        .unwrap_or_default();
    let remedy = if peer.options.protocol.era().is_some() { "; try `Protocol::Auto`" } else { "" };
    peer.error(ErrorKind::Protocol, format!("it refused initialize with {error}{supported}{remedy}"))
}
