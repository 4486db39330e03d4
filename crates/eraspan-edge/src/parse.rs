//! Parses what a client sends.

use std::sync::Once;

use eraspan_proto::framing::Frame;
use eraspan_proto::message::{Invalid, Payload};
use eraspan_proto::repair;

pub(crate) fn parse(frame: Frame) -> Result<Payload, Invalid> {
    static WARNING: Once = Once::new();
    let (payload, was_repaired) = repair::parse(frame);
    if was_repaired {
        WARNING.call_once(|| {
            tracing::warn!("a client writes [] where an empty object belongs, which is read as {{}}")
        });
    }
    payload
}
