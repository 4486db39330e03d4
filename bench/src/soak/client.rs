//! A client of either era on `/mcp`, which reads its responses as streams.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Response, StatusCode};

use super::identity::{Identity, Kind};
use super::mcp_client::{self, McpClient, Params};
use super::message::Message;
use super::stream::Stream;
use crate::load::Connection;
use crate::protocol::{
    CLIENT_HEADER, ENDPOINT, Era, METHOD_HEADER, NAME_HEADER, REPLICA_HEADER, REVISION_HEADER,
    SESSION_HEADER, TOKEN,
};

pub struct Client {
    pub era: Era,
    identity: Arc<Identity>,
    address: SocketAddr,
    connection: Connection,
    /// For what is sent while a response is open.
    aside: Connection,
    headers: HeaderMap,
    /// Every client counts from the same start, so the gateway must keep their ids apart.
    last_id: u64,
    /// Behind a balancer, where its requests went.
    pub replicas: Vec<SocketAddr>,
}

/// Marks an error that is a failure, and not a wrong reply.
#[derive(Debug)]
pub struct Broken;

impl fmt::Display for Broken {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a request was refused or broken off")
    }
}

/// What a gateway or a balancer says when something behind it is gone.
const FAILURES: [StatusCode; 3] =
    [StatusCode::GONE, StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE];

impl Client {
    /// A legacy session or an anonymous modern client, which has no roots and asks for no logs.
    pub async fn connect(address: SocketAddr, era: Era) -> Result<Self> {
        let kind = if era == Era::Legacy { Kind::Session } else { Kind::Anonymous };
        Self::connect_as(address, Identity::new(kind).into()).await
    }

    pub async fn connect_as(address: SocketAddr, identity: Arc<Identity>) -> Result<Self> {
        let mut headers = HeaderMap::from_iter([
            (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (AUTHORIZATION, format!("Bearer {TOKEN}").try_into()?),
            (REVISION_HEADER, HeaderValue::from_static(identity.kind.era().revision())),
        ]);
        if identity.kind == Kind::Named {
            headers.insert(CLIENT_HEADER, format!("client-{}", identity.number).try_into()?);
        }
        let mut client = Self::open(address, identity, headers).await?;
        if client.era == Era::Legacy {
            client.shake_hands().await.context("the handshake failed")?;
        }
        Ok(client)
    }

    /// The same client on further connections, so that it can read its GET stream while it calls.
    pub async fn duplicate(&self) -> Result<Self> {
        Self::open(self.address, self.identity.clone(), self.headers.clone()).await
    }

    async fn open(address: SocketAddr, identity: Arc<Identity>, headers: HeaderMap) -> Result<Self> {
        let era = identity.kind.era();
        let (connection, aside) = (Connection::open(address).await?, Connection::open(address).await?);
        Ok(Self { era, identity, address, connection, aside, headers, last_id: 0, replicas: Vec::new() })
    }

    async fn shake_hands(&mut self) -> Result<()> {
        let response = self.send_aside(Method::POST, mcp_client::initialize(&self.identity)).await?;
        let session = response.headers().get(SESSION_HEADER).with_context(|| format!("got {response:?}"))?;
        self.headers.insert(SESSION_HEADER, session.clone());
        self.finish_handshake().await
    }

    async fn send_aside(&mut self, method: Method, body: String) -> Result<Response<String>> {
        whole(send(&mut self.aside, method, self.headers.clone(), body, &mut self.replicas).await?).await
    }

    /// Keeps its session.
    pub async fn reconnect(&mut self) -> Result<()> {
        (self.connection, self.aside) =
            (Connection::open(self.address).await?, Connection::open(self.address).await?);
        Ok(())
    }

    /// Closes the connection under a response, and returns the id of the last event that was taken.
    async fn cut(&mut self, stream: Stream) -> Result<Option<String>> {
        let last_event = stream.last_event.clone();
        drop(stream);
        self.connection = Connection::open(self.address).await?;
        Ok(last_event)
    }

    /// Opens the legacy GET stream, or the stream of `last_event`.
    pub async fn get(&mut self, last_event: Option<String>) -> Result<Stream> {
        let mut headers = self.headers.clone();
        if let Some(id) = last_event {
            headers.insert("last-event-id", id.try_into()?);
        }
        let response =
            send(&mut self.connection, Method::GET, headers, String::new(), &mut self.replicas).await?;
        ensure!(response.status() == StatusCode::OK, "GET got {}", response.status());
        Ok(Stream::new(response))
    }

    /// Opens a further session and deletes it, after which it must be unknown.
    pub async fn visit_in_a_new_session(&mut self) -> Result<()> {
        let own = self.headers.clone();
        self.headers.remove(SESSION_HEADER);
        let visit = async {
            self.shake_hands().await?;
            self.delete_session().await?;
            let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
            let status = self.send_aside(Method::POST, ping.into()).await?.status();
            ensure!(status == StatusCode::NOT_FOUND, "a deleted session gave {status}");
            Ok(())
        };
        let visited = visit.await;
        self.headers = own;
        visited
    }

    async fn delete_session(&mut self) -> Result<()> {
        let status = self.send_aside(Method::DELETE, String::new()).await?.status();
        ensure!(status.is_success(), "DELETE got {status}");
        Ok(())
    }

    pub async fn leave(mut self) -> Result<()> {
        if self.era == Era::Legacy { self.delete_session().await } else { Ok(()) }
    }
}

impl McpClient for Client {
    type Response = Stream;

    fn identity(&self) -> &Arc<Identity> {
        &self.identity
    }

    async fn begin(&mut self, method: &'static str, params: &Params<'_>) -> Result<(u64, Stream)> {
        self.last_id += 1;
        let mut headers = self.headers.clone();
        if self.era == Era::Modern {
            headers.insert(METHOD_HEADER, HeaderValue::from_static(method));
            if let Some(name) = params.name {
                headers.insert(NAME_HEADER, name.try_into()?);
            }
        }
        let body = mcp_client::request(&self.identity, self.last_id, method, params);
        let response = send(&mut self.connection, Method::POST, headers, body, &mut self.replicas).await?;
        Ok((self.last_id, Stream::new(response)))
    }

    async fn receive(&mut self, stream: &mut Stream) -> Result<Option<Message>> {
        stream.next().await
    }

    async fn tell(&mut self, message: String) -> Result<()> {
        let response = self.send_aside(Method::POST, message).await?;
        ensure!(response.status() == StatusCode::ACCEPTED, "a notification or an answer got {response:?}");
        Ok(())
    }

    async fn cancel(&mut self, stream: Stream) -> Result<Option<Stream>> {
        if self.era == Era::Modern {
            return self.cut(stream).await.map(|_| None);
        }
        self.tell(mcp_client::cancellation(self.last_id)).await?;
        Ok(Some(stream))
    }

    async fn cut_and_resume(&mut self, stream: Stream) -> Result<Stream> {
        let last_event = self.cut(stream).await?.context("a legacy stream has no event ids")?;
        self.get(Some(last_event)).await.context("a stream could not be resumed")
    }
}

async fn send(
    connection: &mut Connection,
    method: Method,
    headers: HeaderMap,
    body: String,
    replicas: &mut Vec<SocketAddr>,
) -> Result<Response<Incoming>> {
    connection.reopen_if_closed().await?;
    let response = connection.begin(method, ENDPOINT, headers, body).await.context(Broken)?;
    // The balancer lists first the replicas that refused its connection.
    let tried = response.headers().get(REPLICA_HEADER).and_then(|tried| tried.to_str().ok());
    replicas.extend(tried.and_then(|tried| tried.rsplit(' ').next()?.parse::<SocketAddr>().ok()));
    if FAILURES.contains(&response.status()) {
        let response = whole(response).await?;
        return Err(anyhow!("{}: {:.400}", response.status(), response.body()).context(Broken));
    }
    Ok(response)
}

async fn whole(response: Response<Incoming>) -> Result<Response<String>> {
    let (head, body) = response.into_parts();
    let body = body.collect().await.context(Broken)?.to_bytes();
    Ok(Response::from_parts(head, String::from_utf8_lossy(&body).into_owned()))
}
