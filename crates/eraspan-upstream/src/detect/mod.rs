//! Opens a connection: detects the server's era, and chooses its adapter.

mod hints;
mod http;
mod recheck;
mod stdio;

use std::sync::Arc;

use eraspan_core::{Error, ErrorKind, Result};
use eraspan_proto::message::Answer;
use eraspan_proto::{LogLevel, Object, detect};

pub use self::recheck::refused_unread;
use super::channel::Channel;
use super::options::{SseAttempt, Target};
use super::peer::Peer;
use crate::channel::{ChannelFactory, Clients, Connection, OwnedChannel};
use crate::legacy::LegacyAdapter;
use crate::lists::Lists;
use crate::modern::ModernAdapter;
use crate::transport::Fault;
use crate::transport::child::{Stderr, vacancy};
use crate::transport::http::HttpClient;
use crate::{Topic, deadline};

const PINNED: &str = "its protocol is pinned";
const REMEMBERED: &str = "it was legacy when last probed";

/// Opens one server, again and again.
pub struct Opener {
    channels: ChannelFactory,
    client: Option<Arc<HttpClient>>,
    /// Of the latest child.
    stderr: Option<Stderr>,
}

impl Opener {
    pub fn new(peer: Arc<Peer>, lists: Arc<Lists>, clients: Arc<Clients>) -> Opener {
        let channels = ChannelFactory { peer, lists, clients, opening_adapter: LegacyAdapter::opening };
        Opener { channels, client: None, stderr: None }
    }

    pub async fn open(&mut self) -> Result<Connection> {
        let peer = self.channels.peer.clone();
        let Target::Url { url, only_sse } = &peer.options.target else { return self.open_stdio().await };
        let client = match &self.client {
            Some(client) => client.clone(),
            None => self.client.insert(Arc::new(HttpClient::new(&peer, url)?)).clone(),
        };
        let site =
            |only_sse| http::Site { channels: &self.channels, peer: &peer, client: client.clone(), only_sse };
        if peer.options.sse_attempt == SseAttempt::First {
            match Box::pin(site(true).open()).await {
                Err(error) if error.kind() != ErrorKind::Unauthorized => tracing::debug!("{error}"),
                opened => return opened,
            }
        }
        site(*only_sse).open().await
    }

    /// If no child could start because of `max_children`, a future that waits for a free place.
    pub fn vacancy(&self) -> Option<impl Future<Output = ()>> {
        let is_child = matches!(self.channels.peer.options.target, Target::Command(_));
        vacancy(&self.channels.peer).filter(|_| is_child && self.stderr.is_none())
    }

    /// Adds what the latest child wrote on stderr.
    pub fn with_stderr_tail(&self, error: Error) -> Error {
        self.stderr.iter().fold(error, |error, stderr| stderr.add_to(error))
    }
}

/// Sleeps for this much of `startup_timeout`. Time spent waiting for the first client or a login is not the server's.
pub async fn startup_time_passes(peer: &Peer, clients: &Clients, duration: std::time::Duration) {
    clients.claimed().await;
    match &peer.oauth {
        Some(oauth) => oauth.sleep_outside_logins(duration).await,
        None => deadline::after(duration).await,
    }
}

async fn probe(channel: &Arc<Channel>) -> Result<Answer, Fault> {
    ModernAdapter::probe(channel, None).await
}

fn modern(channel: OwnedChannel, discovered: Object) -> Connection {
    let reason =
        if channel.peer.options.protocol.era().is_some() { PINNED } else { "it answered server/discover" };
    let discovered = channel.peer.repair_description(discovered);
    ModernAdapter::connect(channel, discovered, reason.into())
}

/// Logs the one warning of a fallback, and remembers the verdict.
fn fell_back(connection: Connection) -> Connection {
    let peer = &connection.channel.peer;
    let why = format!("using the legacy era ({}), because {}", connection.revision, connection.reason);
    peer.observe(Topic::Lifecycle, LogLevel::Notice, &why);
    tracing::warn!("{}", peer.error(ErrorKind::Protocol, why));
    hints::remember_legacy(&peer.options.target);
    connection
}

fn refuses_what_it_names(peer: &Peer) -> Error {
    peer.error(
        ErrorKind::Protocol,
        format!("it names {0} as supported, and yet refuses {0} with error -32022", detect::MODERN),
    )
}

fn not_modern(peer: &Peer, why: &str) -> Error {
    peer.error(
        ErrorKind::Protocol,
        format!("it is pinned to the modern era, but {why}; set `protocol` to `Auto`"),
    )
}

/// Why a server that understood the probe gets a handshake.
fn names_only(named: &[String]) -> String {
    if named.is_empty() {
        return "its answer to server/discover named no revision".into();
    }
    format!("its answer to server/discover named only {:.200}", named.join(", "))
}
