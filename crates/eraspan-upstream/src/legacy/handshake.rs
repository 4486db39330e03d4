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

fn pinned_revision(peer: &Peer) -> Option<Revision> {
    if let Protocol::Revision(revision) = peer.options.protocol { Some(revision) } else { None }
}

/// Sends `initialize`, as soon as it is known whose capabilities to declare.
pub async fn initialize(channel: &Arc<Channel>) -> Result<Answer, Fault> {
    let peer = &channel.peer;
    let claimed = channel.closed.run_until_cancelled(channel.clients.claimed()).await;
    let declaration = claimed.ok_or_else(|| channel.failure().unwrap_or_else(|| peer.stopped()))?;
    let params = Object::new()
        .with("protocolVersion", pinned_revision(peer).unwrap_or(detect::HANDSHAKE))
        .with("capabilities", declaration.capabilities.json())
        .with("clientInfo", declaration.info.clone().unwrap_or_else(own_info));
    channel.exchange(Exchange::own(&mut Request::new(method::INITIALIZE, params))).await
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
    let description = Description::read(result, &peer.name);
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
