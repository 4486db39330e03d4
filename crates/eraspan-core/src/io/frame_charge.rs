//! Charges the messages of a stream to the budget while they are gathered.
//!
//! Other messages follow on the same stream, so one that does not fit is skipped at once and never waited for.

use eraspan_proto::framing::{self, Frame, Gatherer};

use crate::budget::Charge;
use crate::time_slice::TimeSlice;

pub struct FrameCharge(Charge);

impl FrameCharge {
    pub fn new(charge: Charge) -> FrameCharge {
        FrameCharge(charge)
    }

    /// Call it before more is read. It covers the part of a message that has come, or else gives that message up.
    pub async fn cover(&mut self, gatherer: &mut Gatherer, slice: &mut TimeSlice) {
        if !self.0.try_cover(gatherer.kept_bytes()) {
            gatherer.refuse(self.0.budget().refusal());
        }
        while gatherer.discard_some() {
            slice.step().await;
        }
        if gatherer.kept_bytes() == 0 {
            self.0.set(0);
        }
    }

    /// Moves the charge to a whole message. One that was admitted before its last read is not refused for that read.
    pub fn complete(&mut self, frame: Frame) -> Frame {
        let message = frame.inspect_err(|_| self.0.set(0))?;
        if self.0.is_empty() && !self.0.try_cover(message.len()) {
            return Err(framing::refused(&message, self.0.budget().refusal()));
        }
        Ok(self.0.attach(message))
    }
}
