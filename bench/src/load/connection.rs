//! One keep-alive HTTP/1.1 connection.

use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderValue};
use hyper::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::cases::MIB;

const MAX_REPLY_BYTES: usize = 16 * MIB;

pub struct Connection {
    address: SocketAddr,
    host: HeaderValue,
    sender: SendRequest<Full<Bytes>>,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        ensure!(address.ip().is_loopback(), "{address} is not a loopback address");
        let stream =
            TcpStream::connect(address).await.with_context(|| format!("could not reach {address}"))?;
        stream.set_nodelay(true)?;
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
        // The driver's failures also reach whoever is sending.
        tokio::spawn(driver);
        Ok(Self { address, host: address.to_string().try_into()?, sender })
    }

    pub async fn reopen_if_closed(&mut self) -> Result<()> {
        if self.sender.is_closed() {
            *self = Self::open(self.address).await?;
        }
        Ok(())
    }

    pub async fn get(&mut self, path: &'static str) -> Result<Response<Bytes>> {
        self.send(Method::GET, path, HeaderMap::new(), String::new()).await
    }

    pub async fn send(
        &mut self,
        method: Method,
        path: &'static str,
        headers: HeaderMap,
        body: String,
    ) -> Result<Response<Bytes>> {
        let (head, body) = self.begin(method, path, headers, body).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|error| anyhow!(error))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    /// Returns with the response's head. Dropping an unfinished body closes the connection.
    pub async fn begin(
        &mut self,
        method: Method,
        path: &'static str,
        headers: HeaderMap,
        body: String,
    ) -> Result<Response<Incoming>> {
        self.begin_at(method, Uri::from_static(path), headers, body).await
    }

    /// The same, for a path that the server chose.
    pub async fn begin_at(
        &mut self,
        method: Method,
        path: Uri,
        mut headers: HeaderMap,
        body: String,
    ) -> Result<Response<Incoming>> {
        headers.insert(HOST, self.host.clone());
        let mut request = Request::new(body.into());
        *request.method_mut() = method;
        *request.uri_mut() = path;
        *request.headers_mut() = headers;
        self.sender.ready().await.context("the connection was not kept alive")?;
        Ok(self.sender.send_request(request).await?)
    }
}
