//! Serves one client on a pair of byte streams, one message to a line.

mod stdout;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::Service;
use eraspan_core::budget::Source;
use eraspan_core::io::pipe::{self, LineReader};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

pub use self::stdout::{StdoutGuard, protocol_output};
use super::duplex::Duplex;
use super::{EdgeOptions, Identity};
use crate::edge::Edge;

/// Long, since a client on a pipe cannot come back, and may only be in a debugger.
const WRITE_TIMEOUT: Duration = Duration::from_secs(600);

/// Serves one client of either era on this process's stdin and stdout, under a [`StdoutGuard`]. See [`serve_streams`].
pub async fn serve_stdio(service: Arc<dyn Service>, options: EdgeOptions) -> io::Result<()> {
    serve_streams(service, options, tokio::io::stdin(), protocol_output()?).await
}

/// Serves one client of either era, one message to a line.
///
/// It returns when `input` has ended and every reply is written, or when `output` fails or takes nothing for ten minutes.
/// Dropping the future cancels what is in flight.
pub async fn serve_streams(
    service: Arc<dyn Service>,
    options: EdgeOptions,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    service.check().map_err(io::Error::other)?;
    let edge = Edge::new(service, &options, CancellationToken::new(), Arc::default());
    let duplex = Duplex::new(edge.clone());
    let read = async {
        let mut lines = LineReader::new(input, options.max_message_bytes, Source::Client);
        while lines.fill().await? {
            while let Some(frame) = lines.next().await {
                duplex.receive(crate::parse::parse(frame).await, &Identity::default());
            }
            duplex.has_room().await;
        }
        // First, because a parked call may hold a turn that another call waits for.
        edge.close();
        duplex.drain().await;
        duplex.end();
        Ok(())
    };
    tokio::try_join!(pipe::write_lines(&duplex.outbox, output, WRITE_TIMEOUT, || false), read).map(drop)
}
