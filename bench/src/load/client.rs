//! One MCP client on one connection.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Response, StatusCode};

use super::connection::Connection;
use super::text::Text;
use super::{Endpoint, Work, reply};
use crate::protocol::{Era, METHOD_HEADER, NAME_HEADER, REVISION_HEADER, SESSION_HEADER};

pub const CLIENT_INFO: &str = r#"{"name":"eraspan-bench","version":"1"}"#;

pub struct Client {
    connection: Connection,
    endpoint: Endpoint,
    number: usize,
    headers: HeaderMap,
    /// A modern client's `_meta` as a member of `params`, with a comma after it.
    meta: String,
    /// Every client counts from the same start, as real ones do, so a proxy must keep their ids apart.
    last_id: u64,
}

impl Client {
    pub async fn connect(endpoint: &Endpoint, number: usize) -> Result<Self> {
        Self::on(Connection::open(endpoint.address).await?, endpoint, number).await
    }

    pub async fn on(connection: Connection, endpoint: &Endpoint, number: usize) -> Result<Self> {
        let headers = HeaderMap::from_iter([
            (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ]);
        let mut client =
            Self { connection, endpoint: *endpoint, number, headers, meta: String::new(), last_id: 0 };
        match endpoint.era {
            Era::Legacy => client.shake_hands().await.context("the handshake failed")?,
            Era::Modern => client.add_metadata(),
        }
        Ok(client)
    }

    /// Leaves any session open, and idle.
    pub fn into_connection(self) -> Connection {
        self.connection
    }

    async fn shake_hands(&mut self) -> Result<()> {
        let (id, revision) = (self.last_id, self.endpoint.era.revision());
        let params =
            format!(r#"{{"protocolVersion":"{revision}","capabilities":{{}},"clientInfo":{CLIENT_INFO}}}"#);
        let response = self
            .post(
                self.headers.clone(),
                format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"initialize","params":{params}}}"#),
            )
            .await?;
        reply::check_handshake(&response, id, revision)?;
        let session = response.headers().get(SESSION_HEADER).context("no session was opened")?;
        self.headers.insert(SESSION_HEADER, session.clone());
        self.headers.insert(REVISION_HEADER, HeaderValue::from_static(revision));

        let status = self
            .post(self.headers.clone(), r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into())
            .await?
            .status();
        ensure!(status == StatusCode::ACCEPTED, "notifications/initialized got {status}");
        Ok(())
    }

    fn add_metadata(&mut self) {
        let revision = self.endpoint.era.revision();
        self.headers.insert(REVISION_HEADER, HeaderValue::from_static(revision));
        self.meta.extend([
            &format!(r#""_meta":{{"io.modelcontextprotocol/protocolVersion":"{revision}","#),
            &format!(r#""io.modelcontextprotocol/clientInfo":{CLIENT_INFO},"#),
            r#""io.modelcontextprotocol/clientCapabilities":{}},"#,
        ]);
    }

    pub async fn reconnect_if_closed(&mut self) -> Result<()> {
        self.connection.reopen_if_closed().await
    }

    /// Sends one request and validates its reply.
    pub async fn perform(&mut self, work: Work) -> Result<()> {
        self.last_id += 1;
        let (id, Endpoint { era, tool, .. }) = (self.last_id, self.endpoint);
        let checked = match work {
            Work::Call { text_bytes } | Work::CallWithCode { text_bytes } => {
                let name = format!("client {} call {id}. ", self.number);
                let Text { text, escaped } = match work {
                    Work::CallWithCode { .. } => Text::code(&name, text_bytes),
                    _ => Text::plain(&name, text_bytes),
                };
                let escaped = escaped.as_ref().unwrap_or(&text);
                let params =
                    [r#""name":""#, tool, r#"","#, &self.meta, r#""arguments":{"text":""#, escaped, r#""}"#];
                let (headers, body) = self.request("tools/call", Some(tool), &params);
                reply::check_echo(&self.post(headers, body).await?, era, id, &text)
            }
            Work::List { tools } => {
                let (headers, body) = self.request("tools/list", None, &[self.meta.trim_end_matches(',')]);
                reply::check_list(&self.post(headers, body).await?, id, tool, tools)
            }
        };
        checked.with_context(|| format!("wrong reply to request {id} of client {}", self.number))
    }

    /// Opens the stream on which changes of the tools arrive. It takes up the connection.
    pub async fn listen(&mut self) -> Result<Response<Incoming>> {
        let (method, (headers, body)) = match self.endpoint.era {
            Era::Legacy => (Method::GET, (self.headers.clone(), String::new())),
            Era::Modern => {
                let params = [&self.meta, r#""notifications":{"toolsListChanged":true}"#];
                (Method::POST, self.request("subscriptions/listen", None, &params))
            }
        };
        self.connection.begin(method, self.endpoint.path, headers, body).await
    }

    fn request(
        &self,
        method: &'static str,
        name: Option<&'static str>,
        params: &[&str],
    ) -> (HeaderMap, String) {
        let mut headers = self.headers.clone();
        if self.endpoint.era == Era::Modern {
            headers.insert(METHOD_HEADER, HeaderValue::from_static(method));
            headers.extend(name.map(|name| (NAME_HEADER, HeaderValue::from_static(name))));
        }
        let id = self.last_id.to_string();
        let opening = [r#"{"jsonrpc":"2.0","id":"#, &id, r#","method":""#, method, r#"","params":{"#];
        (headers, [&opening, params, &["}}"]].concat().concat())
    }

    async fn post(&mut self, headers: HeaderMap, body: String) -> Result<Response<Bytes>> {
        self.connection.send(Method::POST, self.endpoint.path, headers, body).await
    }
}
