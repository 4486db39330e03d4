//! Single HTTP requests that are not MCP, such as for a login, a key set or a trace, on hyper-util's client.

use std::fmt::Display;

use super::connector::connector;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use eraspan_core::budget::{BUDGET, Source};
use eraspan_core::io::collect::{self, Unread};
use eraspan_core::text::with_causes;
use eraspan_core::{Error, ErrorKind, Result};
use http::{HeaderValue, Request, Response, header};
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use percent_encoding::percent_decode_str;
use url::Url;

use super::connector::remedy;
use super::proxy::{name_proxy, proxy_for, to_uri};
use super::resolver::AddressCheck;

pub const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("eraspan/", env!("CARGO_PKG_VERSION")));
pub const MAX_REDIRECTS: usize = 5;

/// The user and the password of a URL, as the value of `Authorization`.
pub fn basic_credentials(url: &Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair: Vec<u8> =
        percent_decode_str(&format!("{}:{}", url.username(), url.password().unwrap_or_default())).collect();
    HeaderValue::from_str(&format!("Basic {}", STANDARD.encode(pair))).ok()
}

/// Sends a request, follows redirects within its origin, and reads a response of at most `max_bytes`.
pub async fn fetch(url: &Url, mut request: Request<Bytes>, max_bytes: usize) -> Result<Response<Bytes>> {
    let origin = url.origin();
    let failed = |why: &dyn Display| {
        Error::new(ErrorKind::Unreachable, name_proxy(url, format!("{} {why}", origin.ascii_serialization())))
    };
    if let Some(credentials) = basic_credentials(url) {
        request.headers_mut().entry(header::AUTHORIZATION).or_insert(credentials);
    }
    let mut url = url.clone();
    for _ in 0..=MAX_REDIRECTS {
        let response = send(&url, request.clone(), None, max_bytes).await.map_err(|error| failed(&error))?;
        url = match (response.status().as_u16(), location(&url, &response)) {
            (301 | 302 | 307 | 308, Some(next)) if next.origin() == origin => next,
            (301 | 302 | 307 | 308, Some(next)) => {
                let other = next.origin().ascii_serialization();
                return Err(failed(&format!(
                    "redirects to another origin, {other}; if you trust it, make that the URL"
                )));
            }
            _ => return Ok(response),
        };
    }
    Err(failed(&format!("redirects more than {MAX_REDIRECTS} times")))
}

/// Where a response from this URL redirects to.
pub fn location(url: &Url, response: &Response<Bytes>) -> Option<Url> {
    url.join(response.headers().get(header::LOCATION)?.to_str().ok()?).ok()
}

/// Sends a request to `url` once, whatever its own URI.
///
/// The error is that of `check`, or else of the kind `Unreachable`, with a message that has the URL as its subject.
pub async fn send(
    url: &Url,
    request: Request<Bytes>,
    check: Option<AddressCheck>,
    max_bytes: usize,
) -> Result<Response<Bytes>> {
    let failed = |why: String| Error::new(ErrorKind::Unreachable, why);
    let uri = to_uri(url).ok_or_else(|| failed("is not fit for HTTP".into()))?;
    let (is_https, proxy) = (url.scheme() == "https", proxy_for(&uri));
    let mut request = request.map(Full::new);
    *request.uri_mut() = uri;
    request.headers_mut().entry(header::USER_AGENT).or_insert(USER_AGENT);
    if !is_https && let Some(credentials) = proxy.as_ref().and_then(|proxy| proxy.basic_auth()) {
        request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials.clone());
    }
    let is_proxied = proxy.is_some();
    let connector = connector(is_https, proxy, check)
        .map_err(|error| failed(format!("needs TLS, and that cannot be set up: {error}")))?;
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
    let response = client.request(request).await.map_err(|error| {
        let mut causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        causes.find_map(|cause| cause.downcast_ref::<Error>().cloned()).unwrap_or_else(|| {
            let cause = with_causes(&error);
            failed(format!("cannot be reached: {cause}; {}", remedy(&cause, is_proxied)))
        })
    })?;
    let (head, mut body) = response.into_parts();
    match collect::body(&mut body, max_bytes, Source::Server, None).await {
        Ok(body) => Ok(Response::from_parts(head, body)),
        Err(Unread::TooLarge) => Err(failed(format!("answered with more than {} KiB", max_bytes >> 10))),
        Err(Unread::NoRoom) => Err(failed(format!("answered, but {}", BUDGET.refusal().message()))),
        Err(_) => Err(failed("broke off its answer".into())),
    }
}
