//! Raw access to a server's streams and HTTP endpoint, with no MCP on top, for the checks and the tap.

use std::process::ExitStatus;
use std::sync::Arc;

use bytes::Bytes;
use eraspan_core::{Error, ErrorKind, Result};
use http::{Method, Request, Response, Uri};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use crate::Transport;
use crate::options::Target;
pub use crate::peer::Peer;
use crate::transport::child::{self, Stderr};
pub use crate::transport::http::{EventStream, Incoming};
use crate::transport::http::{Headers, HttpClient};
pub use crate::workaround::Workaround;

/// Where a child's stderr goes.
#[derive(Clone, Copy)]
pub enum Diagnostics {
    /// Its last lines are kept for [`Child::explain`].
    Kept,
    /// It is copied to our own.
    Passed,
}

pub struct Pipes {
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub child: Child,
}

/// Dropping it stops the process and its descendants, which [`Peer::stop`] waits for.
pub struct Child {
    /// The sender is dropped once nothing of the process is left.
    status: watch::Receiver<Option<ExitStatus>>,
    stderr: Stderr,
    running: DropGuard,
}

pub struct Http {
    client: HttpClient,
}

impl Peer {
    pub fn transport(&self) -> Transport {
        match self.options.target {
            Target::Url { only_sse: true, .. } => Transport::Sse,
            Target::Url { .. } => Transport::Http,
            _ => Transport::Stdio,
        }
    }

    /// Starts the command, with more arguments after its own.
    pub fn spawn(self: &Arc<Peer>, more: &[&str], diagnostics: Diagnostics) -> Result<Pipes> {
        let (stop, (ended, status)) = (self.stopping.child_token(), watch::channel(None));
        let mut child = Child { status, stderr: Stderr::default(), running: stop.clone().drop_guard() };
        let command = match &self.options.target {
            Target::Command(command) => command.clone().args(more),
            Target::Streams(connect) => {
                let (stdout, stdin) = connect();
                return Ok(Pipes { stdin, stdout, child });
            }
            Target::Url { .. } => return Err(self.error(ErrorKind::Internal, "it is no command")),
        };
        child.stderr = Stderr::of(&command);
        let (mut process, stdin, stdout, mut stderr) = child::start(self, &command)?;
        let (kept, peer, id) = (child.stderr.clone(), self.clone(), process.id());
        let draining = tokio::spawn(async move {
            match diagnostics {
                Diagnostics::Kept => kept.drain(peer, stderr, id).await,
                Diagnostics::Passed => _ = tokio::io::copy(&mut stderr, &mut tokio::io::stderr()).await,
            }
        });
        self.tasks.spawn(async move {
            if let Some(Ok(status)) = stop.run_until_cancelled(process.exited()).await {
                ended.send_replace(Some(status));
            }
            process.stop().await;
            _ = tokio::time::timeout(child::SETTLE, draining).await;
            drop(ended);
        });
        Ok(Pipes { stdin: Box::new(stdin), stdout: Box::new(stdout), child })
    }

    pub fn http(self: &Arc<Peer>) -> Result<Http> {
        let Target::Url { url, .. } = &self.options.target else {
            return Err(self.error(ErrorKind::Internal, "it has no URL"));
        };
        Ok(Http { client: HttpClient::new(self, url)?.for_session() })
    }
}

impl Child {
    /// Waits until the process has ended by itself, and its descendants have been stopped.
    pub async fn ended(&mut self) -> Option<ExitStatus> {
        while self.status.changed().await.is_ok() {}
        *self.status.borrow()
    }

    /// Call it after closing the child's stdin.
    pub async fn stop(&mut self) {
        self.running.token().cancel();
        self.ended().await;
    }

    pub fn stderr_tail(&self) -> Option<String> {
        self.stderr.stderr_tail()
    }

    /// Adds the child's last lines on stderr.
    pub fn explain(&self, error: Error) -> Error {
        self.stderr.add_to(error)
    }
}

impl Http {
    /// Resolves a reference against the URL. The error completes "it names …".
    pub fn resolve(&self, reference: &str) -> Result<Uri, String> {
        self.client.resolve(None, reference)
    }

    /// Sends a request with the configured headers to `target`, or to the URL.
    pub async fn send(
        &self,
        method: Method,
        target: Option<&Uri>,
        extra: &Headers,
        body: Bytes,
    ) -> Result<Response<Incoming>> {
        self.client.send(method, target, extra, body).await
    }

    /// Sends a request whose URI came from [`Http::resolve`], and follows no redirect.
    pub async fn relay(&self, request: Request<Bytes>) -> Result<Response<Incoming>> {
        self.client.relay(request).await
    }
}
