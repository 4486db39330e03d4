//! The faults of real servers that we work around. Each is told once.

use std::collections::BTreeSet;
use std::sync::Arc;

use eraspan_core::time_slice;
use eraspan_proto::framing::Frame;
use eraspan_proto::message::{Invalid, Payload};
use eraspan_proto::{LogLevel, Object, repair};
use parking_lot::Mutex;

use crate::Topic;
use crate::peer::Peer;

/// A fault, or a demand beyond the specification, whose meaning is certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Workaround {
    EmptyArray,
    EscapeSequence,
    RefusedRevision,
    LostSessionStatus,
    Cookie,
    Gzip,
    FoldedHeader,
    ShortKeepAlive,
}

/// A server has a process for each client, and they would all log the same.
static LOGGED: Mutex<BTreeSet<(String, Workaround)>> = Mutex::new(BTreeSet::new());
const MAX_LOGGED: usize = 10_000;

impl Workaround {
    pub fn describe(self) -> &'static str {
        match self {
            Workaround::EmptyArray => "it writes [] where an empty object belongs, which is read as {}",
            Workaround::EscapeSequence => {
                "it writes a terminal's escape sequences before its messages, and they are skipped"
            }
            Workaround::RefusedRevision => {
                "it refuses initialize in place of answering with its own revision, so that one is offered"
            }
            Workaround::LostSessionStatus => {
                "it answers a lost session with 401 or 410 in place of 404, so a new one is opened"
            }
            Workaround::Cookie => "it sets cookies, which are sent back within their session",
            Workaround::Gzip => "it compresses its replies, which are decoded",
            Workaround::FoldedHeader => "it folds a header over several lines, which are joined",
            Workaround::ShortKeepAlive => {
                "it closes idle connections within 5 s, so they are not kept that long"
            }
        }
    }
}

impl Peer {
    pub(crate) fn work_around(&self, fault: Workaround) {
        if !self.workarounds.lock().insert(fault) {
            return;
        }
        self.observe(Topic::Protocol, LogLevel::Warning, fault.describe());
        let mut logged = LOGGED.lock();
        if logged.len() == MAX_LOGGED || logged.insert((self.name.clone(), fault)) {
            self.log_warning(fault.describe());
        }
    }

    /// Parses a message from this server.
    pub(crate) fn parse(&self, frame: Frame) -> Result<Payload, Invalid> {
        let (payload, was_repaired) = repair::parse(frame);
        if was_repaired {
            self.work_around(Workaround::EmptyArray);
        }
        payload
    }

    /// The same, on another thread if the message is long.
    pub(crate) async fn parse_any_size(self: &Arc<Peer>, frame: Frame) -> Result<Payload, Invalid> {
        if !time_slice::is_long(&frame) {
            return self.parse(frame);
        }
        let peer = self.clone();
        Box::pin(time_slice::off_thread(move || peer.parse(frame))).await
    }

    /// Repairs the capabilities in the result of `initialize` or `server/discover`.
    pub(crate) fn repair_description(&self, mut result: Object) -> Object {
        if repair::capabilities(&mut result, "capabilities") {
            self.work_around(Workaround::EmptyArray);
        }
        result
    }

    /// The faults that have been worked around so far.
    pub fn workarounds(&self) -> Vec<Workaround> {
        self.workarounds.lock().iter().copied().collect()
    }
}
