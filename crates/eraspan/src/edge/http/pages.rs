//! The paths that are not MCP's: readiness, and whatever the gateway serves.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{Method, StatusCode};

use super::response::{self, Refusal, Response};
use super::{Denial, Server, body};
use crate::BoxFuture;
use crate::collect::Readable;
use crate::edge::Sender;

const MAX_BODY_BYTES: usize = 16 << 20;

pub(super) type Pages = Box<dyn Fn(Page) -> BoxFuture<'static, Option<http::Response<String>>> + Send + Sync>;

/// A request for such a path.
pub struct Page {
    pub head: Parts,
    pub access: Access,
    pub principal: Option<Arc<str>>,
    /// Empty unless it is a POST of `application/json` that was not refused.
    pub body: Bytes,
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

impl Server {
    pub(super) fn readiness(&self) -> Response {
        match self.replicas.as_ref().map(|replicas| replicas.check()) {
            Some(Err(error)) => {
                response::text(StatusCode::SERVICE_UNAVAILABLE, format!("{}\n", error.summary()))
            }
            _ if (self.edge.is_ready)() => response::text(StatusCode::OK, "ready\n"),
            _ => response::text(StatusCode::SERVICE_UNAVAILABLE, "servers are starting\n"),
        }
    }

    pub(super) async fn page(
        &self,
        head: Parts,
        body: impl Readable,
        sender: Result<Sender, Denial>,
    ) -> Result<Response, Refusal> {
        let refusal = || sender.clone().err().unwrap_or_else(Denial::not_found);
        let pages = self.edge.pages.as_ref().ok_or_else(refusal)?;
        let (access, principal) = match &sender {
            Ok(Sender { principal: None, .. }) => (Access::Open, None),
            Ok(Sender { principal, .. }) => (Access::Authenticated, principal.clone()),
            Err(denial) => (Access::Refused(denial.clone()), None),
        };
        let body = match sender.is_ok() && head.method == Method::POST && body::is_json(&head) {
            true => body::read(&head, body, MAX_BODY_BYTES).await?,
            false => Bytes::new(),
        };
        let page = pages(Page { head, access, principal, body }).await.ok_or_else(refusal)?;
        Ok(page.map(|text| response::Body::Whole(Bytes::from(text).into())))
    }
}
