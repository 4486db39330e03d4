//! The echo server on Streamable HTTP, with JSON replies.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::message::{HEADER_MISMATCH, INVALID_REQUEST, Message, Refusal};
use super::methods::Echo;
use crate::protocol::{ENDPOINT, Era, METHOD_HEADER, NAME_HEADER, REVISION_HEADER, SESSION_HEADER};

type Response = hyper::Response<Full<Bytes>>;

pub async fn serve(echo: Echo, listener: TcpListener) -> Result<()> {
    let server = Arc::new(Server { echo, sessions: Mutex::default() });
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let server = Arc::clone(&server);
        tokio::spawn(async move {
            let service = service_fn(|request| server.respond(request));
            if let Err(error) = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await {
                eprintln!("a connection failed: {error}");
            }
        });
    }
}

struct Server {
    echo: Echo,
    sessions: Mutex<Sessions>,
}

#[derive(Default)]
struct Sessions {
    opened: u64,
    live: HashSet<HeaderValue>,
}

impl Server {
    async fn respond(&self, request: Request<Incoming>) -> Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        if head.uri.path() != ENDPOINT {
            return Ok(empty(StatusCode::NOT_FOUND));
        }
        Ok(match head.method {
            Method::POST => match Message::parse(&body) {
                Ok(message) => self
                    .post(&head.headers, &message)
                    .unwrap_or_else(|refusal| json(refusal.status, refusal.reply(message.id))),
                Err(refusal) => json(refusal.status, refusal.reply(None)),
            },
            Method::DELETE if self.echo.era == Era::Legacy => empty(self.end_session(&head.headers)),
            _ => {
                let mut response = empty(StatusCode::METHOD_NOT_ALLOWED);
                response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
                response
            }
        })
    }

    fn post(&self, headers: &HeaderMap, message: &Message) -> Result<Response, Refusal> {
        let is_handshake = message.method == "initialize";
        match self.echo.era {
            _ if is_handshake => {}
            Era::Legacy => self.check_session(headers)?,
            Era::Modern => check_mirrored(headers, message)?,
        }
        let Some(id) = message.id else { return Ok(empty(StatusCode::ACCEPTED)) };
        let mut response = json(StatusCode::OK, self.echo.answer(id, message)?);
        if is_handshake {
            response.headers_mut().insert(SESSION_HEADER, self.open_session());
        }
        Ok(response)
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open_session(&self) -> HeaderValue {
        let mut sessions = self.sessions();
        sessions.opened += 1;
        let session = HeaderValue::from(sessions.opened);
        sessions.live.insert(session.clone());
        session
    }

    fn end_session(&self, headers: &HeaderMap) -> StatusCode {
        match headers.get(SESSION_HEADER) {
            Some(session) if self.sessions().live.remove(session) => StatusCode::OK,
            Some(_) => StatusCode::NOT_FOUND,
            None => StatusCode::BAD_REQUEST,
        }
    }

    fn check_session(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let refusal = |message| Refusal::new(INVALID_REQUEST, message);
        let session = headers.get(SESSION_HEADER).ok_or_else(|| refusal("Mcp-Session-Id is missing"))?;
        if !self.sessions().live.contains(session) {
            return Err(refusal("Session not found").with_status(StatusCode::NOT_FOUND));
        }
        // Some gateways leave the header out, and a server then goes by the session.
        if headers.get(REVISION_HEADER).is_some_and(|named| named != self.echo.era.revision()) {
            return Err(refusal("MCP-Protocol-Version is not the revision agreed"));
        }
        Ok(())
    }
}

fn check_mirrored(headers: &HeaderMap, message: &Message) -> Result<(), Refusal> {
    let mirrored = [
        (REVISION_HEADER, message.params.meta.revision.as_ref()),
        (METHOD_HEADER, Some(&message.method)),
        (NAME_HEADER, message.params.name.as_ref()),
    ];
    match mirrored.iter().find(|(name, value)| value.is_some_and(|value| !has(headers, name, value))) {
        Some((name, _)) => Err(Refusal::new(HEADER_MISMATCH, &format!("{name} does not match the body"))),
        None => Ok(()),
    }
}

fn has(headers: &HeaderMap, name: &HeaderName, expected: &str) -> bool {
    headers.get(name).is_some_and(|value| value == expected)
}

fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

fn json(status: StatusCode, body: String) -> Response {
    let mut response = empty(status).map(|_| body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
