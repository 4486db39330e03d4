//! Accepts connections, and applies the limits on their number, their headers and their writes.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use eraspan_core::io::gather;
use eraspan_core::io::write_timeout::WriteTimeout;
use eraspan_core::text::Throttle;
use eraspan_core::{settings, time_slice};
use eraspan_proto::message;
use http::StatusCode;
use hyper::body::Body;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::task::TaskTracker;

use super::wake_filter::WakeFilter;
use super::{ConnectionInfo, HttpServer, response};

/// How long a connection may take over a request's head, which includes sitting idle before it.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_HEAD_BYTES: usize = 64 << 10;
const HEAD_TOO_LARGE: &str =
    "a request's head holds at most 64 KiB and 100 headers; send fewer or shorter ones";
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// A client that reads as fast as we write gets this much before other tasks run.
const MAX_BURST_BYTES: usize = 4 << 20;
/// How long a refused client may go on sending. Closing at once would reset the connection, refusal and all.
const LINGER: Duration = Duration::from_secs(2);
/// Beyond this many, a connection over the limit is closed without a word.
const MAX_LINGERING: usize = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte of every TLS handshake.
const HANDSHAKE_RECORD: u8 = 0x16;

type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

impl HttpServer {
    /// Never returns.
    pub async fn accept(self: &Arc<HttpServer>, listener: &TcpListener, connections: &TaskTracker) {
        let (limit, refusals, complaints) =
            (self.edge.options.max_connections, TaskTracker::new(), Throttle::default());
        loop {
            match listener.accept().await {
                Ok((stream, address)) if connections.len() < limit => {
                    _ = connections.spawn(self.clone().serve_connection(stream, address.ip().to_canonical()))
                }
                Ok((stream, _)) => {
                    let why = settings::named(format!(
                        "`max_connections` ({limit}) connections are open; close some, or raise that setting"
                    ));
                    self.refusals.count(StatusCode::SERVICE_UNAVAILABLE);
                    if let Some(count) = complaints.admit() {
                        tracing::warn!("a client was refused ({count} so far): {why}");
                    }
                    if refusals.len() < MAX_LINGERING && self.edge.hooks.tls.is_none() {
                        refusals.spawn(
                            async move { refuse(stream, StatusCode::SERVICE_UNAVAILABLE, &why).await },
                        );
                    }
                }
                Err(error) => {
                    tracing::warn!(
                        "could not accept a connection: {error}; if files ran out, raise `ulimit -n`"
                    );
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            }
        }
    }

    async fn serve_connection(self: Arc<HttpServer>, stream: TcpStream, address: IpAddr) {
        _ = stream.set_nodelay(true);
        let denial = self.edge.hooks.connection_check.as_ref().and_then(|check| check(&stream).err());
        let peer = ConnectionInfo { address: Some(address), denial };
        let stream = match &self.edge.hooks.tls {
            None => Either::Left(stream),
            Some(tls) => match Box::pin(accept_tls(tls, stream)).await {
                Ok(Either::Right(stream)) => Either::Right(stream),
                Ok(Either::Left(stream)) => {
                    let why = "this port speaks TLS; use a URL that starts with https://";
                    return refuse(stream, StatusCode::BAD_REQUEST, why).await;
                }
                Err(error) => return tracing::debug!("a client's TLS handshake failed: {error}"),
            },
        };
        let mut socket = Socket {
            stream,
            write_timeout: WriteTimeout::new(WRITE_TIMEOUT),
            phase: Phase::Answered,
            burst_bytes: 0,
        };
        let Err(error) = self.serve_requests(&mut socket, &peer).await else { return };
        tracing::debug!("a client's connection ended: {error}");
        match socket.phase {
            Phase::HeadTooLarge => {
                refuse(socket.stream, StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, HEAD_TOO_LARGE).await
            }
            // An idle connection is told nothing, or its client would take that for the answer to its next request.
            Phase::Asking if error.is_timeout() => {
                let why = format!("a request's head must arrive within {HEAD_TIMEOUT:?}; send it again");
                refuse(socket.stream, StatusCode::REQUEST_TIMEOUT, &why).await;
            }
            Phase::Stalled => {
                tracing::warn!(
                    "a client read nothing of its response for {WRITE_TIMEOUT:?}, and was dropped"
                );
                // An orderly close would wait behind the unread bytes, and keep them in memory.
                _ = match &socket.stream {
                    Either::Left(stream) => stream.set_zero_linger(),
                    Either::Right(stream) => stream.get_ref().0.set_zero_linger(),
                };
            }
            _ => {}
        }
    }

    async fn serve_requests(
        self: &Arc<HttpServer>,
        socket: &mut Socket,
        peer: &ConnectionInfo,
    ) -> hyper::Result<()> {
        let wake_filter = &WakeFilter::new();
        let service = hyper::service::service_fn(|request| async move {
            let member = self.write_batch.join();
            let response = wake_filter.run(std::pin::pin!(self.respond(request, peer))).await;
            member.yield_once(response.size_hint().lower()).await;
            Ok::<_, Infallible>(response)
        });
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(socket), service));
        // A poll of the token takes two locks.
        let (until_woken, closing) = (WakeFilter::new(), std::pin::pin!(self.edge.closing.cancelled()));
        tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = until_woken.run(closing) => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    }
}

/// Gives the plain stream back if the client does not start a TLS handshake.
async fn accept_tls(tls: &tokio_rustls::TlsAcceptor, stream: TcpStream) -> io::Result<Stream> {
    let handshake = async {
        let mut first = [HANDSHAKE_RECORD];
        stream.peek(&mut first).await?;
        if first != [HANDSHAKE_RECORD] {
            return Ok(Either::Left(stream));
        }
        Ok(Either::Right(Box::new(tls.accept(stream).await?)))
    };
    tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await?
}

/// Answers where hyper does not, and closes the connection.
async fn refuse(mut stream: impl AsyncRead + AsyncWrite + Unpin, status: StatusCode, why: &str) {
    let body = message::encode_response(None, &Err(response::error_for(status, why)));
    let head = format!(
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    let refusal = async {
        stream.write_all(&[head.as_bytes(), &body].concat()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    _ = tokio::time::timeout(LINGER, refusal).await;
}

/// The stream as hyper gets it.
struct Socket {
    stream: Stream,
    write_timeout: WriteTimeout,
    phase: Phase,
    /// What was written since it last yielded.
    burst_bytes: usize,
}

enum Phase {
    Answered,
    /// Something was read since the last write.
    Asking,
    HeadTooLarge,
    Stalled,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Socket>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() {
            self.phase = Phase::Asking;
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Socket>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Socket>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // Hyper's own refusal names no limit, and it has no hook for another. It is a whole head with no body.
        if let [only] = pieces
            && (only.starts_with(b"HTTP/1.1 431 ") || only.starts_with(b"HTTP/1.1 414 "))
            && only.ends_with(b"\r\n\r\n")
        {
            self.phase = Phase::HeadTooLarge;
            return Poll::Ready(Err(io::Error::other(HEAD_TOO_LARGE)));
        }
        if self.burst_bytes > MAX_BURST_BYTES {
            self.burst_bytes = 0;
            time_slice::wake_after_io(context);
            return Poll::Pending;
        }
        let written = gather::poll_write(&mut self.stream, context, pieces);
        if let Poll::Ready(Ok(count)) = written {
            self.burst_bytes += count;
        }
        let written = self.write_timeout.check(context, written);
        let is_stalled =
            matches!(&written, Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::TimedOut);
        self.phase = if is_stalled { Phase::Stalled } else { Phase::Answered };
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Socket>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.stream).poll_flush(context);
        // TLS holds back some of what it took, so there a client that does not read stalls the flush.
        match self.stream {
            Either::Left(_) => flushed,
            Either::Right(_) => self.write_timeout.check(context, flushed),
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Socket>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
