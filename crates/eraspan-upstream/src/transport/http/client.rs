//! HTTP requests to one origin. The configured headers never leave it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use eraspan_core::budget::Source;
use eraspan_core::io::collect;
use eraspan_core::io::write_batch::WriteBatch;
use eraspan_core::text::with_causes;
use eraspan_core::{ErrorKind, Result};
use eraspan_proto::message::Pieces;
use eraspan_proto::{Object, detect, method};
use futures_util::future::Either;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tower_service::Service;
use url::{Position, Url};

use super::Headers;
use super::cookies::Jar;
use super::http1::{Connection, Incoming, Pool, Request};
use crate::net::connector::{Connector, READS_CERT_FILE, connector, remedy};
use crate::net::fetch::{MAX_REDIRECTS, USER_AGENT, basic_credentials};
use crate::net::proxy::{proxy_for, to_uri};
use crate::peer::Peer;
use crate::transport::fault::{Fault, NotConnected};
use crate::transport::open_files::{self, FilePermit};
use crate::workaround::Workaround;

/// Node and uvicorn close idle connections after 5 s, and a request that crosses the close cannot be sent again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// A TLS handshake costs more, and hosted servers wait longer.
const TLS_IDLE_TIMEOUT: Duration = Duration::from_secs(50);
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

pub type Response = http::Response<Incoming>;
type Header<'h> = (&'h HeaderName, &'h HeaderValue);

/// It has cookies only if it came from [`HttpClient::for_session`].
pub struct HttpClient {
    shared: Arc<SharedClient>,
    jar: Option<Jar>,
}

impl std::ops::Deref for HttpClient {
    type Target = SharedClient;

    fn deref(&self) -> &SharedClient {
        &self.shared
    }
}

/// What all sessions at one server share.
pub struct SharedClient {
    pub peer: Arc<Peer>,
    connector: Connector,
    pool: Arc<Pool>,
    write_batch: WriteBatch,
    origin: url::Origin,
    /// The server, and any proxy, as errors name them. Paths and queries can hold secrets.
    place: String,
    is_proxied: bool,
    /// Follows the redirects of the configured URL.
    endpoint: Mutex<Uri>,
    headers: HeaderMap,
}

impl HttpClient {
    pub fn new(peer: &Arc<Peer>, url: &Url) -> Result<HttpClient> {
        let unusable = |why: String| peer.error(ErrorKind::Config, why);
        let endpoint = to_uri(url).ok_or_else(|| {
            unusable("its URL is too long, or has characters that need percent-encoding".into())
        })?;
        let (is_https, proxy) = (url.scheme() == "https", proxy_for(&endpoint));
        let mut place = url.origin().ascii_serialization();
        let mut headers = peer.options.headers.clone();
        let mut default =
            |name, value: Option<HeaderValue>| value.map(|value| _ = headers.entry(name).or_insert(value));
        default(header::USER_AGENT, Some(USER_AGENT));
        default(header::HOST, HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]).ok());
        default(header::ACCEPT_ENCODING, Some(HeaderValue::from_static("identity")));
        default(header::AUTHORIZATION, basic_credentials(url));
        if let Some(proxy) = &proxy {
            if proxy.uri().scheme_str() != Some("http") {
                return Err(unusable(format!(
                    "the proxy {} cannot be used; name an http:// proxy, or add the host to NO_PROXY",
                    proxy.uri()
                )));
            }
            place = format!("{place} through the proxy {}", proxy.uri());
            default(header::PROXY_AUTHORIZATION, proxy.basic_auth().filter(|_| !is_https).cloned());
        }
        let is_proxied = proxy.is_some();
        let connector = connector(is_https, proxy, peer.oauth.as_ref().map(|oauth| oauth.address_observer()));
        let connector = connector.map_err(|error| {
            let alternative = if READS_CERT_FILE { ", or set SSL_CERT_FILE" } else { "" };
            unusable(format!(
                "TLS cannot be set up ({error}); install the system's CA certificates{alternative}"
            ))
        })?;
        let shared = SharedClient {
            peer: peer.clone(),
            connector,
            pool: Pool::new(if is_https { TLS_IDLE_TIMEOUT } else { IDLE_TIMEOUT }),
            write_batch: WriteBatch::default(),
            origin: url.origin(),
            place,
            is_proxied,
            endpoint: Mutex::new(endpoint),
            headers,
        };
        Ok(HttpClient { shared: Arc::new(shared), jar: None })
    }

    /// A client with the same connections, and with cookies of its own.
    pub fn for_session(&self) -> HttpClient {
        HttpClient { shared: self.shared.clone(), jar: Some(Jar::default()) }
    }

    /// Resolves a reference that the server gave, unless it leads to another origin.
    pub fn resolve(&self, base: Option<&Uri>, reference: &str) -> Result<Uri, String> {
        let base = base.map_or_else(|| self.endpoint.lock().to_string(), Uri::to_string);
        let url = Url::parse(&base)
            .and_then(|base| base.join(reference))
            .map_err(|error| format!("an address that is not valid ({error})"))?;
        if url.origin() != self.origin {
            return Err(format!(
                "another origin, {}; if you trust it, make that the URL",
                url.origin().ascii_serialization()
            ));
        }
        to_uri(&url).ok_or_else(|| "an address that is not valid".into())
    }

    /// Sends a request to `target`, or to the configured URL. If its token is refused, it is sent again with a new one.
    pub async fn send(
        &self,
        method: Method,
        target: Option<&Uri>,
        extra: &Headers,
        body: impl Into<Pieces>,
    ) -> Result<Response> {
        let (body, mut renewals) = (body.into(), 0);
        loop {
            let token = match &self.peer.oauth {
                Some(oauth) => oauth.token().await,
                None => None,
            };
            let bearer = token.as_ref().map(|token| &token.header);
            let response = self.follow(&method, target, extra, bearer, body.clone()).await?;
            let renewal = self.peer.oauth.as_ref().and_then(|oauth| {
                oauth.review((&method, token.clone()), (response.status(), response.headers()), renewals)
            });
            let Some(renewal) = renewal else { return Ok(response) };
            if Box::pin(self.may_have_lost_session(&response, target, extra, bearer)).await {
                return Ok(response);
            }
            if !renewal.await.map_err(|error| self.peer.login_error(&error))? {
                return Ok(response);
            }
            release(response.into_body());
            renewals += 1;
        }
    }

    /// Some servers answer a lost session with 401 and no challenge. A login would not help, and a ping meets the same.
    async fn may_have_lost_session(
        &self,
        response: &Response,
        target: Option<&Uri>,
        extra: &Headers,
        bearer: Option<&HeaderValue>,
    ) -> bool {
        let ping = Bytes::from_static(br#"{"jsonrpc":"2.0","id":"session","method":"ping"}"#);
        let is_bare = |response: &Response| {
            response.status() == StatusCode::UNAUTHORIZED
                && !response.headers().contains_key(header::WWW_AUTHENTICATE)
        };
        let in_session =
            target.is_some() || extra.iter().any(|(name, _)| name == eraspan_proto::header::SESSION);
        in_session
            && is_bare(response)
            && self
                .follow(&Method::POST, target, extra, bearer, ping.into())
                .await
                .is_ok_and(|pinged| is_bare(&pinged))
    }

    /// Sends a request once, and follows its redirects within the origin.
    pub async fn follow(
        &self,
        method: &Method,
        target: Option<&Uri>,
        extra: &Headers,
        bearer: Option<&HeaderValue>,
        body: Pieces,
    ) -> Result<Response> {
        let mut uri = target.cloned().unwrap_or_else(|| self.endpoint.lock().clone());
        for _ in 0..=MAX_REDIRECTS {
            let cookies =
                self.jar.as_ref().and_then(|jar| jar.header(&uri, self.headers.get(header::COOKIE)));
            let headers = self.headers_for(method, extra, bearer, cookies.as_ref());
            let response = self.exchange(&uri, self.request(method, &uri, headers, body.clone())).await?;
            // Only a session's opening sets them. Principals may share a session, and a call's cookie could be a login.
            let is_opening = target.is_none() && extra.is_empty();
            if is_opening && self.jar.as_ref().is_some_and(|jar| jar.keep(&uri, response.headers())) {
                self.peer.work_around(Workaround::Cookie);
            }
            let is_redirect = matches!(response.status().as_u16(), 301 | 302 | 307 | 308);
            let Some(location) =
                is_redirect.then(|| response.headers().get(header::LOCATION)?.to_str().ok()).flatten()
            else {
                return self.decoded(response);
            };
            uri = self
                .resolve(Some(&uri), location)
                .map_err(|why| self.peer.error(ErrorKind::Unreachable, format!("it redirects to {why}")))?;
            if target.is_none() && response.status() == StatusCode::PERMANENT_REDIRECT {
                *self.endpoint.lock() = uri.clone();
            }
        }
        Err(self.peer.error(
            ErrorKind::Unreachable,
            format!("it redirects more than {MAX_REDIRECTS} times; check the URL"),
        ))
    }

    fn decoded(&self, mut response: Response) -> Result<Response> {
        response
            .extensions()
            .get::<Vec<Workaround>>()
            .into_iter()
            .flatten()
            .for_each(|fault| self.peer.work_around(*fault));
        let Some(coding) = response.headers().get(header::CONTENT_ENCODING) else { return Ok(response) };
        match &*coding.as_bytes().to_ascii_lowercase() {
            _ if hyper::body::Body::is_end_stream(response.body()) => {}
            b"gzip" | b"x-gzip" => {
                self.peer.work_around(Workaround::Gzip);
                response.body_mut().decode_gzip();
            }
            coding @ (b"br" | b"zstd" | b"deflate" | b"compress") if response.status().is_success() => {
                let why = format!(
                    "its reply is compressed with {}, and the request may have run; have it send gzip, or nothing compressed",
                    self.peer.excerpt(coding)
                );
                return Err(self.peer.error(ErrorKind::Protocol, why));
            }
            // Some servers name a character set there.
            _ => {}
        }
        Ok(response)
    }

    /// Sends someone else's request as it is, but for the headers that the URL and the proxy call for.
    pub async fn relay(&self, mut request: http::Request<Bytes>) -> Result<Response> {
        request.headers_mut().remove(header::HOST);
        for (name, value) in self
            .headers
            .iter()
            .filter(|(name, _)| ![header::USER_AGENT, header::ACCEPT_ENCODING].contains(name))
        {
            request.headers_mut().entry(name).or_insert_with(|| value.clone());
        }
        let (head, body) = request.into_parts();
        let request = self.request(&head.method, &head.uri, head.headers.iter(), body.into());
        self.exchange(&head.uri, request).await
    }

    fn request<'h>(
        &self,
        method: &Method,
        uri: &Uri,
        headers: impl Iterator<Item = Header<'h>>,
        body: Pieces,
    ) -> Request {
        // With TLS, a proxy only tunnels.
        Request::new(method, uri, self.is_proxied && uri.scheme_str() != Some("https"), headers, body)
    }

    async fn exchange(&self, uri: &Uri, request: Request) -> Result<Response> {
        let member = self.write_batch.join();
        member.yield_once(request.body_bytes()).await;
        let connection = match self.pool.take() {
            Some(connection) => connection,
            None => Box::pin(self.connect(uri)).await?,
        };
        self.pool.send(connection, request).await.map_err(|error| {
            let cause = with_causes(&error);
            let why =
                format!("the connection to {} broke, and the request may have run: {cause}", self.place);
            self.peer.error(ErrorKind::Unreachable, why).caused_by(error)
        })
    }

    async fn connect(&self, uri: &Uri) -> Result<Box<Connection>> {
        // While the server has its share of files, a connection that another request gives back will do as well.
        let find = || match self.pool.take() {
            Some(idle) => Some(Either::Left(idle)),
            None => FilePermit::try_take(&self.peer, 1).map(Either::Right),
        };
        let file = match open_files::wait_for(&self.peer, find).await? {
            Either::Left(idle) => return Ok(idle),
            Either::Right(file) => file,
        };
        let stream = self.connector.clone().call(uri.clone()).await.map_err(|error| {
            let cause = with_causes(&*error);
            let why =
                format!("could not connect to {}: {cause}; {}", self.place, remedy(&cause, self.is_proxied));
            self.peer.error(ErrorKind::Unreachable, why).caused_by(NotConnected(error))
        })?;
        Ok(Connection::new(TokioIo::new(stream)).with_permit(file))
    }

    /// The configured headers and those of this request, of which each replaces any before it with its name.
    fn headers_for<'h>(
        &'h self,
        method: &Method,
        extra: &'h Headers,
        bearer: Option<&'h HeaderValue>,
        cookies: Option<&'h HeaderValue>,
    ) -> impl Iterator<Item = Header<'h>> {
        static AUTHORIZATION: HeaderName = header::AUTHORIZATION;
        static COOKIE: HeaderName = header::COOKIE;
        static SENDING: [(HeaderName, HeaderValue); 2] = [
            (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
        ];
        static LISTENING: [(HeaderName, HeaderValue); 1] =
            [(header::ACCEPT, HeaderValue::from_static("text/event-stream"))];
        let types = if method == Method::POST { &SENDING[..] } else { &LISTENING };
        let mut own: Vec<Header> = Vec::with_capacity(types.len() + extra.len() + 1);
        let pairs = types.iter().chain(extra).map(|(name, value)| (name, value));
        let pairs = pairs.chain(cookies.map(|cookies| (&COOKIE, cookies)));
        for (name, value) in pairs.chain(bearer.map(|bearer| (&AUTHORIZATION, bearer))) {
            own.retain(|(earlier, _)| *earlier != name);
            own.push((name, value));
        }
        let configured = self.headers.iter().filter(|(name, _)| own.iter().all(|(other, _)| other != name));
        configured.collect::<Vec<_>>().into_iter().chain(own)
    }
}

pub fn has_type(response: &Response, media_type: &str) -> bool {
    response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|value| detect::is_media_type(value.as_bytes(), media_type))
}

/// Reads what a response that holds no answer has to say. `id` is that of the request, if it was one.
pub async fn fault_of(peer: &Peer, id: Option<u64>, response: Response) -> Fault {
    let (is_text, is_page) = (has_type(&response, "text/plain"), has_type(&response, "text/html"));
    let (head, mut body) = response.into_parts();
    let read = tokio::time::timeout(
        ERROR_BODY_TIMEOUT,
        collect::body(&mut body, detect::MAX_ERROR_BODY, Source::Server, None),
    )
    .await;
    let body = read.ok().and_then(Result::ok).unwrap_or_default();
    let content_type = head.headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let error = id.and_then(|id| detect::error_for(id, content_type, &body));
    let any_message = || {
        let body = Object::parse(body.clone()).ok()?;
        let error = body.object("error").or_else(|| body.object("jsonRpcError"));
        let holder = error.map_or(body.clone(), |error| error.into_owned());
        ["message", "error_description", "error", "detail"]
            .iter()
            .find_map(|key| holder.str(key).map(String::from))
    };
    let said = match error.as_ref().map(ToString::to_string).or_else(any_message) {
        Some(message) => peer.excerpt(message.as_bytes()),
        None if is_text => peer.excerpt(&body),
        None if is_page => "a web page".into(),
        None => String::new(),
    };
    Fault::Status {
        status: head.status.as_u16(),
        error,
        // JSON may escape the slash, which `said` has undone.
        names_probe: [&*said, &String::from_utf8_lossy(&body)]
            .iter()
            .any(|text| text.contains(method::DISCOVER)),
        said,
        has_challenge: head.headers.contains_key(header::WWW_AUTHENTICATE),
    }
}

/// Reads the rest of a body in the background, so that its connection can be used again.
pub fn release(mut body: Incoming) {
    if !hyper::body::Body::is_end_stream(&body) {
        tokio::spawn(tokio::time::timeout(Duration::from_secs(1), async move {
            _ = collect::body(&mut body, 4 << 10, Source::Server, None).await
        }));
    }
}

#[cfg(test)]
mod tests {
    use rustls::{CertificateError, Error, InvalidMessage};

    use super::remedy;

    #[test]
    fn a_tls_failure_has_a_remedy_of_its_own() {
        for (error, words) in [
            (
                Error::from(CertificateError::UnknownIssuer),
                if cfg!(target_os = "linux") { "SSL_CERT_FILE" } else { "the system's roots" },
            ),
            (CertificateError::Expired.into(), "expired"),
            (InvalidMessage::InvalidContentType.into(), "http://"),
        ] {
            assert!(remedy(&error.to_string(), true).contains(words), "{error}");
        }
    }
}
