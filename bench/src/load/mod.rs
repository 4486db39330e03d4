//! A closed-loop load: each client sends its next call once it has validated the last reply.

mod client;
mod connection;
mod reply;
mod text;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

pub use self::client::{CLIENT_INFO, Client};
pub use self::connection::Connection;
use crate::cases::CONNECTIONS;
use crate::protocol::Era;

pub const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_CALLS_PER_CLIENT: u64 = 1_000_000;

/// Where calls go, and how they must be spelled there.
#[derive(Clone, Copy)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub path: &'static str,
    pub era: Era,
    pub tool: &'static str,
}

/// What each client asks for, again and again.
#[derive(Clone, Copy)]
pub enum Work {
    /// A call that sends a text of this length and gets it back.
    Call {
        text_bytes: usize,
    },
    /// The same with source code, which is full of escapes.
    CallWithCode {
        text_bytes: usize,
    },
    List {
        tools: usize,
    },
}

impl Work {
    pub const SMALL_CALL: Self = Self::Call { text_bytes: 64 };
}

pub struct Load {
    work: Work,
    clients: Vec<Client>,
}

impl Load {
    pub async fn connect(endpoint: &Endpoint, work: Work) -> Result<Self> {
        let clients = (0..CONNECTIONS).map(|number| Client::connect(endpoint, number));
        let clients = finish_all(clients, REPLY_TIMEOUT).await?;
        Ok(Self { work, clients })
    }

    /// Starts calls for `duration`, waits for those in flight, and returns how many were validated.
    pub async fn run(&mut self, duration: Duration) -> Result<u64> {
        let end = Instant::now() + duration;
        let clients = self.clients.iter_mut().map(|client| call_until(client, self.work, end));
        Ok(finish_all(clients, duration + REPLY_TIMEOUT).await?.into_iter().sum())
    }
}

/// Fails as soon as any one fails, which `try_join_all` does only for a few futures.
async fn finish_all<T>(
    work: impl Iterator<Item = impl Future<Output = Result<T>>>,
    limit: Duration,
) -> Result<Vec<T>> {
    let all = work.collect::<FuturesUnordered<_>>().try_collect();
    timeout(limit, all).await.context("a request got no reply")?
}

async fn call_until(client: &mut Client, work: Work, end: Instant) -> Result<u64> {
    // A proxy may close a connection that sat idle through the other proxy's long round.
    client.reconnect_if_closed().await?;
    for calls in 1..=MAX_CALLS_PER_CLIENT {
        client.perform(work).await?;
        if Instant::now() >= end {
            return Ok(calls);
        }
    }
    Ok(MAX_CALLS_PER_CLIENT)
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;
    use crate::echo::{self, methods::Echo};
    use crate::protocol::ENDPOINT;

    /// Makes one call from each client.
    async fn calls(client: Era, server: Era, tool: &'static str) -> Result<u64, String> {
        perform(client, Echo::new(server, 1, false), tool, Work::SMALL_CALL).await
    }

    async fn perform(client: Era, server: Echo, tool: &'static str, work: Work) -> Result<u64, String> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint =
            Endpoint { address: listener.local_addr().unwrap(), path: ENDPOINT, era: client, tool };
        tokio::spawn(echo::http::serve(server, listener));
        let load = async { Load::connect(&endpoint, work).await?.run(Duration::ZERO).await };
        load.await.map_err(|error| format!("{error:#}"))
    }

    #[tokio::test]
    async fn every_call_to_a_server_of_the_same_era_is_counted() {
        for era in Era::BOTH {
            assert_eq!(calls(era, era, "echo").await, Ok(CONNECTIONS as u64));
        }
    }

    #[tokio::test]
    async fn a_list_counts_only_with_every_tool_under_its_name() {
        for era in Era::BOTH {
            let list = |tool, tools| perform(era, Echo::new(era, 3, false), tool, Work::List { tools });
            assert_eq!(list("echo", 3).await, Ok(CONNECTIONS as u64));
            assert!(list("echo", 4).await.unwrap_err().contains("not the server's"));
            assert!(list("bench__echo", 3).await.unwrap_err().contains("not the server's"));
        }
    }

    #[tokio::test]
    async fn a_proxy_that_did_not_translate_would_fail_the_run() {
        assert!(calls(Era::Legacy, Era::Modern, "echo").await.unwrap_err().contains("-32022"));
        assert!(calls(Era::Modern, Era::Legacy, "echo").await.unwrap_err().contains("Mcp-Session-Id"));
        assert!(calls(Era::Modern, Era::Modern, "bench__echo").await.unwrap_err().contains("Unknown tool"));
    }
}
