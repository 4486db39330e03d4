//! A client whose messages all come on one stream: the stdout of its own `eraspan stdio`, or HTTP+SSE.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::BodyExt;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode, Uri};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::pipe;

use super::identity::Identity;
use super::mcp_client::{self, INITIALIZE_ID, McpClient, Params};
use super::message::Message;
use super::stage::StdioGateway;
use super::stream::Stream;
use crate::child::Child;
use crate::load::Connection;
use crate::protocol::Era;
use crate::proxy::gateway;

pub struct DuplexClient {
    identity: Arc<Identity>,
    transport: Transport,
    last_id: u64,
    /// The requests whose reply may have been on its way when they were cancelled.
    cancelled: HashSet<u64>,
}

enum Transport {
    Stdio { gateway: Child, input: pipe::Sender, output: Lines<BufReader<pipe::Receiver>> },
    Sse { events: Stream, posts: Connection, path: Uri },
}

/// The stream goes on, so a response ends with its reply.
#[derive(Default)]
pub struct Response {
    has_ended: bool,
}

impl DuplexClient {
    pub async fn on_stdio(launch: &StdioGateway, identity: Arc<Identity>) -> Result<Self> {
        let mut command = gateway::stdio_command(&launch.program, &launch.config, &launch.folder)?;
        let (gateway, input, output) = Child::spawn_piped("stdio-gateways", &mut command, &launch.folder)?;
        Self::open(Transport::Stdio { gateway, input, output: BufReader::new(output).lines() }, identity)
            .await
    }

    pub async fn on_sse(address: SocketAddr, identity: Arc<Identity>) -> Result<Self> {
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("text/event-stream"))]);
        let response =
            Connection::open(address).await?.begin(Method::GET, "/sse", headers, String::new()).await?;
        ensure!(response.status() == StatusCode::OK, "GET /sse got {}", response.status());
        let mut events = Stream::new(response);
        let path = events.next_text().await?.context("the stream named no endpoint")?.parse()?;
        Self::open(Transport::Sse { events, posts: Connection::open(address).await?, path }, identity).await
    }

    async fn open(transport: Transport, identity: Arc<Identity>) -> Result<Self> {
        let mut client = Self { identity, transport, last_id: 0, cancelled: HashSet::new() };
        if client.identity.kind.era() == Era::Legacy {
            client.tell(mcp_client::initialize(&client.identity)).await?;
            let reply = client.read_reply(INITIALIZE_ID, Response::default()).await?;
            reply.map_err(|error| anyhow!("the handshake failed: {}", error.message))?;
            client.finish_handshake().await?;
        }
        Ok(client)
    }

    /// Closes its stream. A gateway of its own must then end by itself.
    pub async fn leave(self) -> Result<()> {
        let Transport::Stdio { mut gateway, input, mut output } = self.transport else { return Ok(()) };
        drop(input);
        while output.next_line().await?.is_some() {}
        let status = gateway.exit_status().await?;
        ensure!(status.success(), "its gateway ended with {status}{}", gateway.log_tail());
        Ok(())
    }

    async fn read(&mut self) -> Result<Message> {
        let text = match &mut self.transport {
            Transport::Stdio { output, .. } => output.next_line().await?,
            Transport::Sse { events, .. } => events.next_text().await?,
        };
        Message::parse(&text.context("the gateway closed the stream")?)
    }
}

impl McpClient for DuplexClient {
    type Response = Response;

    fn identity(&self) -> &Arc<Identity> {
        &self.identity
    }

    async fn begin(&mut self, method: &'static str, params: &Params<'_>) -> Result<(u64, Response)> {
        self.last_id += 1;
        self.tell(mcp_client::request(&self.identity, self.last_id, method, params)).await?;
        Ok((self.last_id, Response::default()))
    }

    async fn receive(&mut self, response: &mut Response) -> Result<Option<Message>> {
        while !response.has_ended {
            let message = self.read().await?;
            if message.method.is_empty() {
                if message.id.as_ref().and_then(|id| id.as_u64()).is_some_and(|id| self.cancelled.remove(&id))
                {
                    continue;
                }
                response.has_ended = true;
            }
            return Ok(Some(message));
        }
        Ok(None)
    }

    async fn tell(&mut self, message: String) -> Result<()> {
        match &mut self.transport {
            Transport::Stdio { input, .. } => input.write_all((message + "\n").as_bytes()).await?,
            Transport::Sse { posts, path, .. } => {
                let headers =
                    HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
                let response = posts.begin_at(Method::POST, path.clone(), headers, message).await?;
                let status = response.status();
                let body = response.collect().await?.to_bytes();
                ensure!(status == StatusCode::ACCEPTED, "a message got {status}: {body:?}");
            }
        }
        Ok(())
    }

    async fn cancel(&mut self, _: Response) -> Result<Option<Response>> {
        self.cancelled.insert(self.last_id);
        self.tell(mcp_client::cancellation(self.last_id)).await?;
        Ok(None)
    }
}
