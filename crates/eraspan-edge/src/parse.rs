//! Parses what a client sends.

use std::sync::Once;

use eraspan_core::time_slice;
use eraspan_proto::framing::Frame;
use eraspan_proto::message::{Invalid, Payload};
use eraspan_proto::repair;

pub(crate) async fn parse(frame: Frame) -> Result<Payload, Invalid> {
    if time_slice::is_long(&frame) {
        return Box::pin(time_slice::off_thread(|| parse_here(frame))).await;
    }
    parse_here(frame)
}

fn parse_here(frame: Frame) -> Result<Payload, Invalid> {
    static WARNING: Once = Once::new();
    let (payload, was_repaired) = repair::parse(frame);
    if was_repaired {
        WARNING.call_once(|| {
            tracing::warn!("a client writes [] where an empty object belongs, which is read as {{}}")
        });
    }
    payload
}
