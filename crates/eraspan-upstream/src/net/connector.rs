//! Connections for HTTP: direct or through a proxy, with TLS on the system's roots.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use eraspan_core::BoxFuture;
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::net::TcpStream;
use tower_service::Service;

use super::resolver::{AddressCheck, Resolver};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const TCP_KEEP_ALIVE: Duration = Duration::from_secs(30);

/// Windows and macOS verify certificates themselves, and take no roots from `SSL_CERT_FILE`.
pub const READS_CERT_FILE: bool = !cfg!(any(windows, target_vendor = "apple"));

pub type Connector = HttpsConnector<Route>;

/// `check` is asked about each address that a name has, unless the name is left to a proxy.
pub fn connector(
    is_https: bool,
    proxy: Option<Intercept>,
    check: Option<AddressCheck>,
) -> Result<Connector, rustls::Error> {
    let mut tcp = HttpConnector::new_with_resolver(Resolver(check.filter(|_| proxy.is_none())));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // A quiet stream would otherwise never learn that its peer is gone.
    tcp.set_keepalive(Some(TCP_KEEP_ALIVE));
    Ok(HttpsConnector::from((Route { tcp, proxy }, tls(is_https)?)))
}

/// What to do about a failure to connect. The causes come from several crates, so they are told by their words.
pub fn remedy(cause: &str, is_proxied: bool) -> &'static str {
    if cause.contains("CaUsedAsEndEntity") {
        "its certificate is a CA's own; give the server one with CA:FALSE"
    } else if cause.contains("UnknownIssuer") {
        if READS_CERT_FILE {
            "if you trust its CA, add that to the system's roots or name it in SSL_CERT_FILE"
        } else {
            "if you trust its CA, add that to the system's roots"
        }
    } else if cause.contains("certificate") {
        "check that its certificate is for this host, and has not expired"
    } else if cause.contains("corrupt message") {
        "it does not seem to speak TLS; check whether the URL should start with http://"
    } else if is_proxied {
        "check the proxy and its credentials, or add the host to NO_PROXY"
    } else {
        "check the URL, and that the server is running"
    }
}

/// Reading the system's roots takes time and memory, so it is done once, and only for https.
pub fn tls(with_roots: bool) -> Result<Arc<ClientConfig>, rustls::Error> {
    static WITH_ROOTS: OnceLock<Result<Arc<ClientConfig>, rustls::Error>> = OnceLock::new();
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?;
    if !with_roots {
        return Ok(Arc::new(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth()));
    }
    let with_roots = || {
        let verifier = Verifier::new_with_extra_roots(extra_roots(), builder.crypto_provider().clone())?;
        // rustls calls every verifier but its own dangerous; this one is the system's.
        Ok(Arc::new(
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth(),
        ))
    };
    WITH_ROOTS.get_or_init(with_roots).clone()
}

/// Users behind a company's proxy have set this variable already, for the bridges that run on Node.
fn extra_roots() -> Vec<CertificateDer<'static>> {
    let Some(file) = std::env::var_os("NODE_EXTRA_CA_CERTS").filter(|file| !file.is_empty()) else {
        return Vec::new();
    };
    let why = match CertificateDer::pem_file_iter(&file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(roots) if !roots.is_empty() => return roots,
        Ok(_) => "it holds no PEM certificate".to_owned(),
        Err(error) => error.to_string(),
    };
    // As in Node, a stale variable does not cut off the servers that the system trusts.
    tracing::warn!(
        "{}",
        eraspan_core::printable(&format!("NODE_EXTRA_CA_CERTS ({}) is not used: {why}", file.display()))
    );
    Vec::new()
}

#[derive(Clone)]
pub struct Route {
    tcp: HttpConnector<Resolver>,
    proxy: Option<Intercept>,
}

impl Service<Uri> for Route {
    type Response = Hop;
    type Error = Box<dyn std::error::Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Hop, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let Route { mut tcp, proxy } = self.clone();
        Box::pin(async move {
            let Some(proxy) = proxy else {
                return Ok(Hop { stream: tcp.call(target).await?, to_proxy: false });
            };
            if target.scheme_str() != Some("https") {
                return Ok(Hop { stream: tcp.call(proxy.uri().clone()).await?, to_proxy: true });
            }
            let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            Ok(Hop { stream: tunnel.call(target).await?, to_proxy: false })
        })
    }
}

/// A TCP stream that knows whether requests on it must name their whole URL.
pub struct Hop {
    stream: TokioIo<TcpStream>,
    to_proxy: bool,
}

impl Connection for Hop {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.to_proxy)
    }
}

impl Read for Hop {
    fn poll_read(
        mut self: Pin<&mut Hop>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for Hop {
    fn poll_write(
        mut self: Pin<&mut Hop>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Hop>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Hop>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Hop>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
