//! One connection's read and write buffers.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use bytes::buf::Chain;
use bytes::{Buf, Bytes, BytesMut};
use eraspan_core::io::gather;
use eraspan_proto::message::Pieces;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::cut_short;
use super::head::{Head, Reader};
use crate::transport::open_files::FilePermit;

/// The room for a read starts here, and doubles whenever a read fills it.
const LEAST_READ: usize = 4 << 10;
const MOST_READ: usize = 256 << 10;

trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for S {}

pub struct Connection {
    stream: Box<dyn Stream>,
    sending: Sending,
    pub(super) unread: BytesMut,
    read_size: usize,
    /// How long it may be idle, by the server's last response.
    pub(super) idle_limit: Option<std::time::Duration>,
    permit: Option<FilePermit>,
}

enum Sending {
    Rest(Chain<Bytes, Pieces>),
    Done,
    /// A server that refuses a request may close at once, and its refusal can still be read.
    Failed(io::Error),
}

impl Connection {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static) -> Box<Connection> {
        let (stream, unread) = (Box::new(stream), BytesMut::new());
        Box::new(Connection {
            stream,
            sending: Sending::Done,
            unread,
            read_size: LEAST_READ,
            idle_limit: None,
            permit: None,
        })
    }

    /// It holds the permit until it is closed.
    pub fn with_permit(mut self: Box<Connection>, permit: FilePermit) -> Box<Connection> {
        self.permit = Some(permit);
        self
    }

    pub(super) fn queue(&mut self, head: Bytes, body: Pieces) {
        self.sending = Sending::Rest(head.chain(body));
    }

    /// Readies it for another request, unless something is left over from the last.
    pub(super) fn recycle(&mut self) -> bool {
        let is_clean = matches!(self.sending, Sending::Done) && self.unread.is_empty();
        if self.read_size > LEAST_READ {
            (self.unread, self.read_size) = (BytesMut::new(), LEAST_READ);
        }
        is_clean
    }

    /// Whether the server has neither closed it nor sent anything. The runtime knows, so this takes no system call.
    pub(super) fn is_quiet(&mut self) -> bool {
        // A task that has spent its budget would be told `Pending` of a closed connection too.
        let read = tokio::task::coop::unconstrained(self.stream.read_u8());
        pin!(read).poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// Sends what is left of the request.
    pub(super) async fn finish_sending(&mut self) -> io::Result<()> {
        match std::mem::replace(&mut self.sending, Sending::Done) {
            Sending::Rest(mut rest) => {
                std::future::poll_fn(|context| poll_send(&mut self.stream, &mut rest, context)).await
            }
            Sending::Done => Ok(()),
            Sending::Failed(error) => Err(error),
        }
    }

    pub(super) fn poll_head(
        &mut self,
        context: &mut Context<'_>,
        reader: &mut Reader,
    ) -> Poll<io::Result<Head>> {
        loop {
            if let Some(head) = reader.read(&mut self.unread)? {
                return Poll::Ready(Ok(head));
            }
            if !ready!(self.poll_fill(context, 0))? {
                let sending = std::mem::replace(&mut self.sending, Sending::Done);
                return Poll::Ready(Err(if let Sending::Failed(error) = sending {
                    error
                } else {
                    cut_short()
                }));
            }
        }
    }

    /// Reads more, with room for the `expected` bytes, and gives `false` at the end of the stream.
    ///
    /// It goes on sending meanwhile, since a response may begin before its request has ended.
    pub(super) fn poll_fill(&mut self, context: &mut Context<'_>, expected: usize) -> Poll<io::Result<bool>> {
        if let Sending::Rest(rest) = &mut self.sending
            && let Poll::Ready(sent) = poll_send(&mut self.stream, rest, context)
        {
            self.sending = sent.map_or_else(Sending::Failed, |()| Sending::Done);
        }
        self.read_size = self.read_size.max(expected.min(MOST_READ));
        self.unread.reserve(if expected > 0 { expected } else { self.read_size });
        let room = self.unread.capacity() - self.unread.len();
        let count = ready!(pin!(self.stream.read_buf(&mut self.unread)).poll(context))?;
        if count == room {
            self.read_size = MOST_READ.min(self.read_size * 2);
        }
        Poll::Ready(Ok(count > 0))
    }
}

fn poll_send(
    stream: &mut Box<dyn Stream>,
    rest: &mut impl Buf,
    context: &mut Context<'_>,
) -> Poll<io::Result<()>> {
    while rest.has_remaining() {
        let mut pieces = [IoSlice::new(&[]); 4];
        let count = rest.chunks_vectored(&mut pieces);
        match ready!(gather::poll_write(stream, context, &pieces[..count]))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => rest.advance(written),
        }
    }
    Pin::new(stream).poll_flush(context)
}
