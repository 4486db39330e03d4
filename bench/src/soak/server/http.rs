//! The server on Streamable HTTP. Its events have no ids, so a stream that is cut is lost.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{QUEUED_MESSAGES, Server, Session};
use crate::protocol::{Era, SESSION_HEADER};
use crate::soak::message::Message;

type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

struct Site {
    server: Arc<Server>,
    sessions: Mutex<HashMap<HeaderValue, Arc<Session>>>,
}

pub async fn serve(server: Arc<Server>, address: SocketAddr) -> Result<()> {
    ensure!(address.ip().is_loopback(), "{address} is not a loopback address");
    let mut cut = signal(SignalKind::user_defined1())?;
    let listener = TcpListener::bind(address).await.with_context(|| format!("could not bind {address}"))?;
    let (site, mut connections) = (Arc::new(Site { server, sessions: Mutex::default() }), JoinSet::new());
    loop {
        tokio::select! {
            _ = cut.recv() => connections.abort_all(),
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => {
                let (socket, site) = (accepted?.0, Arc::clone(&site));
                socket.set_nodelay(true)?;
                connections.spawn(async move {
                    let service = service_fn(|request| site.respond(request));
                    http1::Builder::new().serve_connection(TokioIo::new(socket), service).await
                });
            }
        }
    }
}

impl Site {
    async fn respond(&self, request: Request<Incoming>) -> Result<Response> {
        let (head, body) = request.into_parts();
        let (name, is_legacy) = (head.headers.get(SESSION_HEADER), self.server.options.era == Era::Legacy);
        let session = match name.map(|name| self.sessions.lock().get(name).cloned()) {
            Some(Some(session)) => session,
            Some(None) => return Ok(empty(StatusCode::NOT_FOUND)),
            None => Arc::default(),
        };
        let (out, mut queued) = mpsc::channel(QUEUED_MESSAGES);
        match (head.method, name) {
            (Method::POST, _) => {}
            (Method::GET, Some(_)) => {
                tokio::spawn(session.serve_standalone(out));
                return Ok(events(None, queued));
            }
            (Method::DELETE, Some(name)) => {
                self.sessions.lock().remove(name);
                return Ok(empty(StatusCode::OK));
            }
            _ => return Ok(empty(StatusCode::METHOD_NOT_ALLOWED)),
        }

        let message = Message::parse(str::from_utf8(&body.collect().await?.to_bytes())?)?;
        let is_handshake = message.method == "initialize";
        if is_legacy && name.is_none() && !is_handshake {
            return Ok(empty(StatusCode::BAD_REQUEST));
        }
        self.server.receive(&session, message, out);
        let mut response = match queued.recv().await {
            None => empty(StatusCode::ACCEPTED),
            Some(reply) if queued.is_closed() && queued.is_empty() => {
                typed("application/json", Full::from(reply).boxed_unsync())
            }
            first => events(first, queued),
        };
        if is_legacy && is_handshake {
            // A count would give a session of the killed server to its successor.
            let name = HeaderValue::try_from(SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().to_string())?;
            self.sessions.lock().insert(name.clone(), session);
            response.headers_mut().insert(SESSION_HEADER, name);
        }
        Ok(response)
    }
}

fn events(first: Option<String>, mut rest: mpsc::Receiver<String>) -> Response {
    let messages = stream::iter(first).chain(stream::poll_fn(move |context| rest.poll_recv(context)));
    let frames = messages.map(|message| Ok(Frame::data(Bytes::from(format!("data: {message}\n\n")))));
    typed("text/event-stream", StreamBody::new(frames).boxed_unsync())
}

fn typed(content_type: &'static str, body: UnsyncBoxBody<Bytes, Infallible>) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}
