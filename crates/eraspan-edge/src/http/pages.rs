//! Serves the paths that are not MCP: readiness, and the gateway's own pages.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use eraspan_core::BoxFuture;
use eraspan_core::io::collect::Readable;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};

use super::response::{self, Refusal, Response};
use super::{Denial, HttpServer, body};
use crate::Identity;

const MAX_BODY_BYTES: usize = 16 << 20;

pub type PageHandler = Box<dyn Fn(Page) -> BoxFuture<'static, Option<http::Response<String>>> + Send + Sync>;

/// A request for such a path.
pub struct Page {
    pub head: Parts,
    pub access: Access,
    pub principal: Option<Arc<str>>,
    /// Empty unless it is a POST of `application/json` that was not refused.
    pub body: Bytes,
    pub counts: EdgeCounts,
}

impl Page {
    /// A response that no cache keeps.
    pub fn response(status: StatusCode, content_type: &'static str, body: String) -> http::Response<String> {
        let mut response = http::Response::new(body);
        *response.status_mut() = status;
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CACHE_CONTROL, "no-store"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// The statuses that count as refusals, each with its name in the metrics.
const REFUSALS: [(StatusCode, &str); 5] = [
    (StatusCode::UNAUTHORIZED, "unauthorized"),
    (StatusCode::FORBIDDEN, "forbidden"),
    (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
    (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
    (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
];

/// The edge's figures at one moment.
#[derive(Clone, Debug)]
pub struct EdgeCounts {
    pub sessions: usize,
    /// How many requests were refused for each reason.
    pub refusals: Vec<(&'static str, u64)>,
}

#[derive(Default)]
pub struct Refusals([AtomicU64; REFUSALS.len()]);

impl Refusals {
    pub fn count(&self, status: StatusCode) {
        if let Some(place) = REFUSALS.iter().position(|(refusal, _)| *refusal == status) {
            self.0[place].fetch_add(1, Relaxed);
        }
    }
}

/// What a request's token proved.
#[derive(Clone, Debug)]
pub enum Access {
    /// Nobody needs a token.
    Open,
    /// It has a valid one.
    Authenticated,
    /// It gets this error, unless a page says otherwise.
    Refused(Denial),
}

impl HttpServer {
    pub fn readiness(&self) -> Response {
        match self.edge.hooks.router.as_ref().map(|router| router.check()) {
            Some(Err(error)) => {
                response::text(StatusCode::SERVICE_UNAVAILABLE, format!("{}\n", error.summary()))
            }
            _ if (self.edge.is_ready)() => response::text(StatusCode::OK, "ready\n"),
            _ => response::text(StatusCode::SERVICE_UNAVAILABLE, "servers are starting\n"),
        }
    }

    pub async fn page(
        &self,
        head: Parts,
        body: impl Readable,
        identity: Result<Identity, Denial>,
    ) -> Result<Response, Refusal> {
        let refusal = || identity.clone().err().unwrap_or_else(Denial::not_found);
        let pages = self.edge.hooks.pages.as_ref().ok_or_else(refusal)?;
        let (access, principal) = match &identity {
            Ok(Identity { principal: None, .. }) => (Access::Open, None),
            Ok(Identity { principal, .. }) => (Access::Authenticated, principal.clone()),
            Err(denial) => (Access::Refused(denial.clone()), None),
        };
        let body = match identity.is_ok() && head.method == Method::POST && body::is_json(&head) {
            true => body::read(&head, body, MAX_BODY_BYTES).await?,
            false => Bytes::new(),
        };
        let refusals =
            REFUSALS.iter().zip(&self.refusals.0).map(|((_, name), count)| (*name, count.load(Relaxed)));
        let counts = EdgeCounts { sessions: self.sessions.count(), refusals: refusals.collect() };
        let page = pages(Page { head, access, principal, body, counts }).await.ok_or_else(refusal)?;
        Ok(page.map(|text| response::Body::Whole(Bytes::from(text).into())))
    }
}
