//! Reads a whole HTTP body, within a size limit and the budget.

use std::time::Duration;

use bytes::Bytes;
use eraspan_proto::framing;
use http_body::Body;
use http_body_util::BodyExt;

use crate::budget::{BUDGET, Charge, Source};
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
    let mut slice = TimeSlice::default();
    while !body.is_end_stream() {
        slice.step().await;
        let frame = match pause_timeout {
            Some(timeout) => wait::within(timeout, body.frame()).await.ok_or(Unread::Stalled)?,
            None => body.frame().await,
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
            read.bytes.reserve(declared);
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
