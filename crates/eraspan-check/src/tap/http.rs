//! The tap as a reverse proxy for one origin.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use eraspan::{Object, Result};
use eraspan_core::budget::Source;
use eraspan_core::io::collect::{self, Unread};
use eraspan_core::io::is_loopback;
use eraspan_upstream::raw::{self, Http, Peer};
use http::header::{self, HeaderMap, HeaderValue};
use http::uri::Authority;
use http::{Request, Response, StatusCode, Uri};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use tokio::net::{TcpListener, TcpStream};

use super::body::Recorded;
use super::mask;
use super::record::{Record, Side, with_content};

/// The path that stands for the server's own.
const ALIAS: &str = "/mcp";
/// These describe one connection, and so end with it.
const HOP_BY_HOP: &[&str] = &[
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

type Refusal = (StatusCode, String);

/// Relays until it is dropped. The error is a URL that cannot be used.
pub async fn relay_http(
    server: &Arc<Peer>,
    listener: &TcpListener,
    admits: impl Fn(&TcpStream) -> bool,
    record: Record,
) -> Result<Infallible> {
    let limit = server.options.max_message_bytes;
    let tap = Tap { http: server.http()?, record: Arc::new(record), exchanges: AtomicU64::new(0), limit };
    Ok(crate::accept::serve(listener, admits, |request| tap.respond(request)).await)
}

struct Tap {
    http: Http,
    record: Arc<Record>,
    exchanges: AtomicU64,
    limit: usize,
}

fn end_hop(headers: &mut HeaderMap) {
    HOP_BY_HOP.iter().for_each(|name| _ = headers.remove(*name));
}

impl Tap {
    async fn respond(&self, request: Request<Incoming>) -> Response<Either<Recorded, Full<Bytes>>> {
        let exchange = Object::new().with("exchange", self.exchanges.fetch_add(1, Ordering::Relaxed) + 1);
        match self.forward(request, &exchange).await {
            Ok(response) => {
                let (mut head, body) = response.into_parts();
                let fields = exchange.clone().with("status", u32::from(head.status.as_u16()));
                self.record.write(Side::Server, fields.with("headers", mask::headers(&head.headers)));
                end_hop(&mut head.headers);
                let body = Recorded::new(body, &head.headers, self.record.clone(), exchange, self.limit);
                Response::from_parts(head, Either::Left(body))
            }
            Err((status, why)) => {
                self.record.write(
                    Side::Tap,
                    exchange.with("status", u32::from(status.as_u16())).with("text", &*why),
                );
                let mut response = Response::new(Either::Right(Full::from(format!("eraspan tap: {why}\n"))));
                *response.status_mut() = status;
                response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
                response
            }
        }
    }

    async fn forward(
        &self,
        request: Request<Incoming>,
        exchange: &Object,
    ) -> Result<Response<raw::Incoming>, Refusal> {
        let (mut head, mut body) = request.into_parts();
        let fields = exchange
            .clone()
            .with("method", head.method.as_str())
            .with("url", mask::url(&head.uri.to_string()))
            .with("headers", mask::headers(&head.headers));
        let body = collect::body(&mut body, self.limit, Source::Client, None).await;
        let is_form = mask::has_type(&head.headers, mask::FORM);
        let shown = mask::body(body.as_ref().cloned().unwrap_or_default(), is_form);
        self.record.write(Side::Client, with_content(fields, Some(&shown)));

        // The server sees its own name as the Host, so it cannot notice DNS rebinding by itself.
        let host = head.headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        if !host.is_some_and(|host| is_loopback(host.host())) {
            return Err((
                StatusCode::FORBIDDEN,
                "this Host is not allowed; address the tap as localhost".into(),
            ));
        }
        let body = body.map_err(|unread| match unread {
            Unread::TooLarge => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than {} bytes", self.limit))
            }
            Unread::NoRoom => (
                StatusCode::SERVICE_UNAVAILABLE,
                "too many large bodies are in memory; try again later".into(),
            ),
            _ => (StatusCode::BAD_REQUEST, "the body broke off".into()),
        })?;
        head.uri = self
            .target(&head.uri)
            .map_err(|why| (StatusCode::BAD_REQUEST, format!("the request names {why}")))?;
        end_hop(&mut head.headers);
        let relayed = self.http.relay(Request::from_parts(head, body)).await;
        relayed.map_err(|error| (StatusCode::BAD_GATEWAY, error.to_string()))
    }

    /// The same path and query on the server's origin. The URL's own path gets the URL's query by default.
    fn target(&self, asked: &Uri) -> Result<Uri, String> {
        let own = self.http.resolve("")?;
        let (path, query) = match asked.path() {
            path if path == ALIAS || path == own.path() => (own.path(), asked.query().or(own.query())),
            path => (path, asked.query()),
        };
        let target = query.map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
        let mut parts = own.into_parts();
        parts.path_and_query = Some(target.try_into().map_err(|_| "a path that is not valid")?);
        Uri::from_parts(parts).map_err(|_| "a path that is not valid".into())
    }
}
