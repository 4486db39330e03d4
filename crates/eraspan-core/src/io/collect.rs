//! Reads a whole HTTP body, within a size limit and the budget.

use std::time::Duration;

use bytes::Bytes;
use eraspan_proto::framing;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::time::Instant;

use crate::budget::{BUDGET, Charge, SMALL_BYTES, Source};
use crate::time_slice::TimeSlice;
use crate::{BoxError, wait};

/// A body that we can read: hyper's own, or that of the server in which we are mounted.
pub trait Readable: Body<Data = Bytes, Error: Into<BoxError> + Send> + Send + Unpin + 'static {}

impl<B: Body<Data = Bytes, Error: Into<BoxError> + Send> + Send + Unpin + 'static> Readable for B {}

pub enum Unread {
    TooLarge,
    /// The budget had no room for it.
    NoRoom,
    Stalled,
    Broken(BoxError),
}

/// A body this small is copied, or a request that lasts would hold on to its connection's whole buffer.
const MAX_COPIED: usize = 1 << 10;

/// How long a client's declared length is charged before it arrives. After that only what has come is, or a few
/// clients that send nothing could use up the budget.
const RESERVATION: Duration = Duration::from_secs(2);

/// Reads a body of at most `limit` bytes. A large one that arrives in one piece is not copied.
pub async fn body(
    body: &mut impl Readable,
    limit: usize,
    source: Source,
    pause_timeout: Option<Duration>,
) -> Result<Bytes, Unread> {
    let declared = usize::try_from(body.size_hint().lower())
        .ok()
        .filter(|declared| *declared <= limit)
        .ok_or(Unread::TooLarge)?;
    // All of a declared length is charged at once, so that a body which has begun can also end.
    let mut read = PartialBody { bytes: Vec::new(), charge: BUDGET.charge(source) };
    if !read.charge.cover(declared).await {
        return Err(Unread::NoRoom);
    }
    let is_reserved = source == Source::Client && !read.charge.is_empty();
    let mut reserved_until = is_reserved.then(|| Instant::now() + RESERVATION);
    let mut slice = TimeSlice::default();
    while !body.is_end_stream() {
        slice.step().await;
        let next_frame = async {
            if let Some(until) = reserved_until {
                if let Some(frame) = wait::within(until - Instant::now(), body.frame()).await {
                    return frame;
                }
                reserved_until = None;
                read.charge.set(if read.bytes.len() > SMALL_BYTES { read.bytes.len() } else { 0 });
            }
            body.frame().await
        };
        let frame = match pause_timeout {
            Some(timeout) => wait::within(timeout, next_frame).await.ok_or(Unread::Stalled)?,
            None => next_frame.await,
        };
        let Some(frame) = frame else { break };
        let Ok(piece) = frame.map_err(|error| Unread::Broken(error.into()))?.into_data() else { continue };
        let length = read.bytes.len() + piece.len();
        if length > limit {
            return Err(Unread::TooLarge);
        }
        if !read.charge.cover(length).await {
            return Err(Unread::NoRoom);
        }
        if read.bytes.is_empty() {
            if body.is_end_stream() {
                let whole = if length <= MAX_COPIED { Bytes::copy_from_slice(&piece) } else { piece };
                return Ok(read.charge.attach(whole));
            }
            read.bytes.reserve(declared.min(framing::MAX_UNUSED_BYTES));
        }
        framing::make_room(&mut read.bytes, piece.len(), limit);
        read.bytes.extend_from_slice(&piece);
    }
    Ok(read.take())
}

struct PartialBody {
    bytes: Vec<u8>,
    charge: Charge,
}

impl PartialBody {
    fn take(&mut self) -> Bytes {
        self.charge.attach(std::mem::take(&mut self.bytes).into())
    }
}

impl Drop for PartialBody {
    /// A body that is given up is freed as a whole one is, which for a large one is on another thread.
    fn drop(&mut self) {
        if !self.bytes.is_empty() {
            drop(self.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use http_body::{Frame, SizeHint};

    use super::*;

    /// It declares a length, and sends nothing.
    struct Silent(u64);

    impl Body for Silent {
        type Data = Bytes;
        type Error = BoxError;

        fn poll_frame(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
            Poll::Pending
        }

        fn size_hint(&self) -> SizeHint {
            SizeHint::with_exact(self.0)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_only_declares_a_length_holds_up_no_other_for_long() {
        let length = BUDGET.limit() / 4 * 3;
        let (mut silent, mut other) =
            (Silent(length as u64), http_body_util::Full::new(Bytes::from(vec![0; 40_000])));
        let read = tokio::select! {
            biased;
            _ = body(&mut silent, length, Source::Client, None) => panic!("the silent body has ended"),
            read = body(&mut other, length, Source::Client, None) => read,
        };
        assert!(read.is_ok_and(|bytes| bytes.len() == 40_000));
    }
}
