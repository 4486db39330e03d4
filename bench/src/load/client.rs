//! One MCP client on one connection.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Response, StatusCode};

use super::connection::Connection;
use super::{Endpoint, reply};
use crate::protocol::{ENDPOINT, Era, METHOD_HEADER, NAME_HEADER, REVISION_HEADER, SESSION_HEADER};

pub const CLIENT_INFO: &str = r#"{"name":"eraspan-bench","version":"1"}"#;

pub struct Client {
    connection: Connection,
    era: Era,
    number: usize,
    text_bytes: usize,
    headers: HeaderMap,
    /// The members of a call's `params` that never change.
    fixed_params: String,
    /// Every client counts from the same start, as real ones do, so a proxy must keep their ids apart.
    last_id: u64,
}

impl Client {
    pub async fn connect(endpoint: &Endpoint, number: usize, text_bytes: usize) -> Result<Self> {
        let Endpoint { address, era, tool } = *endpoint;
        let mut client = Self {
            connection: Connection::open(address).await?,
            era,
            number,
            text_bytes,
            headers: HeaderMap::from_iter([
                (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
                (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            ]),
            fixed_params: format!(r#""name":"{tool}""#),
            last_id: 0,
        };
        match era {
            Era::Legacy => client.shake_hands().await.context("the handshake failed")?,
            Era::Modern => client.add_metadata(tool),
        }
        Ok(client)
    }

    async fn shake_hands(&mut self) -> Result<()> {
        let (id, revision) = (self.last_id, self.era.revision());
        let params =
            format!(r#"{{"protocolVersion":"{revision}","capabilities":{{}},"clientInfo":{CLIENT_INFO}}}"#);
        let response = self
            .post(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"initialize","params":{params}}}"#))
            .await?;
        reply::check_handshake(&response, id, revision)?;
        let session = response.headers().get(SESSION_HEADER).context("no session was opened")?;
        self.headers.insert(SESSION_HEADER, session.clone());
        self.headers.insert(REVISION_HEADER, HeaderValue::from_static(revision));

        let status =
            self.post(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into()).await?.status();
        ensure!(status == StatusCode::ACCEPTED, "notifications/initialized got {status}");
        Ok(())
    }

    fn add_metadata(&mut self, tool: &'static str) {
        let revision = self.era.revision();
        self.headers.insert(REVISION_HEADER, HeaderValue::from_static(revision));
        self.headers.insert(METHOD_HEADER, HeaderValue::from_static("tools/call"));
        self.headers.insert(NAME_HEADER, HeaderValue::from_static(tool));
        self.fixed_params.extend([
            &format!(r#","_meta":{{"io.modelcontextprotocol/protocolVersion":"{revision}","#),
            &format!(r#""io.modelcontextprotocol/clientInfo":{CLIENT_INFO},"#),
            r#""io.modelcontextprotocol/clientCapabilities":{}}"#,
        ]);
    }

    pub async fn reconnect_if_closed(&mut self) -> Result<()> {
        self.connection.reopen_if_closed().await
    }

    /// Makes one call and validates its reply.
    pub async fn call(&mut self) -> Result<()> {
        self.last_id += 1;
        let id = self.last_id;
        let text = distinct_text(self.number, id, self.text_bytes);
        let body = [
            r#"{"jsonrpc":"2.0","id":"#,
            &id.to_string(),
            r#","method":"tools/call","params":{"#,
            &self.fixed_params,
            r#","arguments":{"text":""#,
            &text,
            r#""}}}"#,
        ];
        let response = self.post(body.concat()).await?;
        reply::check_echo(&response, self.era, id, &text)
            .with_context(|| format!("wrong reply to call {id} of client {}", self.number))
    }

    async fn post(&mut self, body: String) -> Result<Response<Bytes>> {
        self.connection.send(Method::POST, ENDPOINT, self.headers.clone(), body).await
    }
}

/// The call's name fills the whole text, so that a piece of another call's text shows wherever it lands.
fn distinct_text(client: usize, id: u64, bytes: usize) -> String {
    let name = format!("client {client} call {id}. ");
    let mut text = name.repeat(bytes.div_ceil(name.len()));
    text.truncate(bytes);
    text
}
