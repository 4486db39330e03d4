//! A small HTTP server that plays one test case and records the requests that it gets.

use std::time::Duration;

use bytes::Bytes;
use eraspan::{Era, Json, Object, Request, Revision, RpcError, code, method};
use eraspan_core::budget::Source;
use eraspan_core::io::collect::{self, Unread};
use eraspan_proto::detect::{HANDSHAKE, MODERN};
use eraspan_proto::message::{Answer, Id, Message, Payload, encode_response};
use eraspan_proto::{header, meta};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::cases::{Case, NO_SESSION, Refusal, Server, UNKNOWN_REVISION};
use super::validate;

pub(super) const PATH: &str = "/mcp";
const MAX_BODY: usize = 1 << 20;
const MAX_VISITS: usize = 1_000;

type Response = http::Response<Full<Bytes>>;

/// One request of the client.
#[derive(Default)]
pub(super) struct Visit {
    pub method: String,
    pub is_modern: bool,
    /// The revision that an `initialize` offered.
    pub offered: Option<String>,
    pub cursor: Option<String>,
    /// Whether it got a result.
    pub was_served: bool,
    /// Why it was not valid.
    pub fault: Option<String>,
}

pub(super) struct Fixture {
    server: Server,
    visits: Mutex<Vec<Visit>>,
    visited: Notify,
}

fn plain(status: u16, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
    let mut set = |name, value| _ = response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(CONTENT_TYPE, content_type);
    match status {
        401 => set(WWW_AUTHENTICATE, "Bearer"),
        429 | 503 => set(RETRY_AFTER, "1"),
        _ => {}
    }
    response
}

fn refuse(refusal: Refusal, id: &Id) -> Response {
    plain(refusal.status, refusal.content_type, (refusal.body)(id))
}

fn identity() -> Object {
    Object::new().with("name", "eraspan-check-client").with("version", env!("CARGO_PKG_VERSION"))
}

fn capabilities() -> Object {
    Object::new().with("tools", Object::new())
}

impl Fixture {
    pub fn new(case: &Case) -> Fixture {
        Fixture { server: case.server, visits: Mutex::default(), visited: Notify::new() }
    }

    pub fn into_visits(self) -> Vec<Visit> {
        self.visits.into_inner()
    }

    pub async fn fallen_quiet(&self, quiet: Duration) {
        self.visited.notified().await;
        while tokio::time::timeout(quiet, self.visited.notified()).await.is_ok() {}
    }

    pub async fn respond(&self, request: http::Request<Incoming>) -> Response {
        let (head, mut body) = request.into_parts();
        if head.uri.path() != PATH {
            return plain(404, "text/plain", "Not found");
        }
        if head.method != Method::POST {
            return plain(405, "text/plain", "Method not allowed");
        }
        let unusable = |status, fault: &str| {
            self.remember(Visit { method: "POST".into(), fault: Some(fault.into()), ..Visit::default() });
            plain(
                status,
                "application/json",
                encode_response(None, &Err(RpcError::new(code::INVALID_REQUEST, fault))),
            )
        };
        match collect::body(&mut body, MAX_BODY, Source::Client, None).await.map(Payload::parse) {
            Ok(Ok(Payload::Single(Message::Request(id, request)))) => {
                self.answer(&head.headers, &id, &request)
            }
            Ok(Ok(Payload::Single(_))) => plain(202, "text/plain", ""),
            Err(Unread::TooLarge) => unusable(413, "the body must be at most 1 MiB"),
            _ => unusable(400, "the body must be one JSON-RPC message"),
        }
    }

    fn remember(&self, visit: Visit) {
        let mut visits = self.visits.lock();
        if visits.len() < MAX_VISITS {
            visits.push(visit);
            self.visited.notify_one();
        }
    }

    fn answer(&self, headers: &HeaderMap, id: &Id, request: &Request) -> Response {
        let is_handshake = request.method() == method::INITIALIZE;
        let is_modern = !is_handshake
            && (request.method() == method::DISCOVER
                || request.meta().is_some_and(|stamp| stamp.contains(meta::REVISION))
                || headers.get(header::REVISION).is_some_and(|revision| revision == MODERN.name()));
        let offered = request.params().str("protocolVersion").filter(|_| is_handshake);
        let mut visit = Visit {
            method: format!("{:.80}", request.method()),
            is_modern,
            offered: offered.map(|offered| format!("{offered:.40}")),
            cursor: request.params().str("cursor").map(|cursor| format!("{cursor:.40}")),
            ..Visit::default()
        };
        let was_greeted = self.visits.lock().iter().any(|visit| visit.offered.is_some());
        let server = match self.server {
            Server::Upgraded if was_greeted => Server::Modern,
            server => server,
        };
        let mut reply = |status, answer: Answer| {
            visit.was_served = answer.is_ok();
            plain(status, "application/json", encode_response(Some(id), &answer))
        };
        let response = match (server, is_modern) {
            (Server::Modern | Server::Paged, true) => match validate::modern_request(headers, request) {
                Ok(()) => {
                    let answer = self.modern(request);
                    reply(if answer.is_ok() { 200 } else { 404 }, answer)
                }
                Err(error) => {
                    // Naming a later revision is no fault, if the client then takes ours.
                    visit.fault =
                        (error.code() != code::UNSUPPORTED_REVISION).then(|| error.message().into());
                    reply(400, Err(error))
                }
            },
            (Server::Modern, false) => {
                reply(400, Err(RpcError::unsupported_revision(HANDSHAKE.name(), &[MODERN])))
            }
            (Server::Legacy(refusal), true) => refuse(refusal, id),
            (_, true) => refuse(NO_SESSION, id),
            (_, false) if !is_handshake && !was_greeted => refuse(NO_SESSION, id),
            (_, false) => reply(200, self.legacy(request)),
        };
        self.remember(visit);
        response
    }

    fn modern(&self, request: &Request) -> Answer {
        let result = match request.method() {
            method::DISCOVER => Object::new()
                .with("supportedVersions", Json::array([MODERN]))
                .with("capabilities", capabilities()),
            method::LIST_TOOLS => self.tools(request),
            other => return Err(RpcError::method_not_found(other)),
        };
        let stamp = Object::new().with(meta::SERVER_INFO, identity());
        Ok(result
            .with("resultType", "complete")
            .with("ttlMs", 0)
            .with("cacheScope", "private")
            .with(meta::KEY, stamp))
    }

    fn legacy(&self, request: &Request) -> Answer {
        match request.method() {
            method::INITIALIZE => {
                let offered =
                    request.params().str("protocolVersion").and_then(|name| Revision::from_name(&name));
                let agreed = match self.server {
                    Server::UnknownRevision => UNKNOWN_REVISION,
                    _ => offered.filter(|offered| offered.era() == Era::Legacy).unwrap_or(HANDSHAKE).name(),
                };
                Ok(Object::new()
                    .with("protocolVersion", agreed)
                    .with("capabilities", capabilities())
                    .with("serverInfo", identity()))
            }
            method::LIST_TOOLS => Ok(self.tools(request)),
            method::PING => Ok(Object::new()),
            other => Err(RpcError::method_not_found(other)),
        }
    }

    fn tools(&self, request: &Request) -> Object {
        let page = |name| {
            let tool =
                Object::new().with("name", name).with("inputSchema", Object::new().with("type", "object"));
            Object::new().with("tools", Json::array([tool]))
        };
        match (self.server, request.params().str("cursor").as_deref()) {
            (Server::Paged, None) => page("first").with("nextCursor", "second"),
            (Server::Paged, Some("second")) => page("second").with("nextCursor", ""),
            (Server::Paged, Some(_)) => page("third"),
            _ => page("first"),
        }
    }
}
