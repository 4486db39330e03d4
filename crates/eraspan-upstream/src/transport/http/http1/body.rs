//! A response's body, which holds its connection until it ends.

use std::pin::Pin;
use std::sync::Weak;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use bytes::Bytes;
use eraspan_core::time_slice;
use hyper::body::{Body, Frame, SizeHint};

use super::framing::Framing;
use super::gzip::Gzip;
use super::{Connection, Pool, cut_short};

/// A body up to this size can be read in one piece.
const MAX_RESERVED: usize = 4 << 20;

/// Dropping it before its end closes the connection.
pub struct Incoming {
    connection: Option<Box<Connection>>,
    framing: Framing,
    /// Where the connection goes afterwards, if it is kept alive.
    home: Weak<Pool>,
    is_wanted_whole: bool,
    gzip: Option<Box<Gzip>>,
}

impl Incoming {
    pub(super) fn new(connection: Box<Connection>, framing: Framing, home: Weak<Pool>) -> Incoming {
        let mut body =
            Incoming { connection: Some(connection), framing, home, is_wanted_whole: false, gzip: None };
        body.leave_if_ended();
        body
    }

    /// Makes a body of known length come in one piece, read into the place where it stays.
    pub fn whole(self) -> Incoming {
        Incoming { is_wanted_whole: true, ..self }
    }

    pub(crate) fn decode_gzip(&mut self) {
        self.gzip = Some(Box::new(Gzip::new()));
    }

    fn poll_decoded(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<Bytes>>> {
        while let Some(gzip) = &mut self.gzip {
            if std::mem::take(&mut gzip.must_yield) {
                time_slice::wake_after_io(context);
                return Poll::Pending;
            }
            if !gzip.unread.is_empty() {
                return Poll::Ready(gzip.step().map(Some));
            }
            match (ready!(self.poll_piece(context))?, &mut self.gzip) {
                (Some(piece), Some(gzip)) => gzip.unread = piece,
                (_, gzip) => return Poll::Ready(gzip.take().map(|gzip| gzip.finish()).transpose()),
            }
        }
        self.poll_piece(context)
    }

    fn leave_if_ended(&mut self) {
        if let Some(mut connection) = self.connection.take_if(|_| self.framing == Framing::Ended)
            && let Some(pool) = self.home.upgrade().filter(|_| connection.recycle())
        {
            pool.put(connection);
        }
    }

    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<Bytes>>> {
        let Some(connection) = &mut self.connection else { return Poll::Ready(Ok(None)) };
        loop {
            let missing = match self.framing {
                Framing::Length(length) if self.is_wanted_whole && length <= MAX_RESERVED as u64 => {
                    (length as usize).saturating_sub(connection.unread.len())
                }
                _ => 0,
            };
            let piece = if missing == 0 { self.framing.take(&mut connection.unread)? } else { None };
            if piece.is_some() || self.framing == Framing::Ended {
                return Poll::Ready(Ok(piece));
            }
            match ready!(connection.poll_fill(context, missing))? {
                true => {}
                false if self.framing == Framing::UntilClose => self.framing = Framing::Ended,
                false => return Poll::Ready(Err(cut_short())),
            }
        }
    }
}

impl Body for Incoming {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Incoming>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = ready!(self.poll_decoded(context));
        if piece.is_err() {
            (self.connection, self.gzip) = (None, None);
        }
        self.leave_if_ended();
        Poll::Ready(piece.map(|piece| piece.map(Frame::data)).transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.framing == Framing::Ended && self.gzip.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.framing {
            _ if self.gzip.is_some() => SizeHint::default(),
            Framing::Length(left) => SizeHint::with_exact(left),
            Framing::Ended => SizeHint::with_exact(0),
            _ => SizeHint::default(),
        }
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Incoming").field(&self.framing).finish()
    }
}
