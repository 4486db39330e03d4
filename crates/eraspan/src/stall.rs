//! Giving up on a peer that takes none of what we write.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

/// Times the writes that wait, and costs the others nothing.
pub(crate) struct Stall {
    patience: Duration,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl Stall {
    pub fn new(patience: Duration) -> Stall {
        Stall { patience, deadline: None }
    }

    /// Passes on a write's outcome, or fails with [`io::ErrorKind::TimedOut`] once writes have waited too long.
    pub fn check<T>(&mut self, context: &mut Context<'_>, write: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if write.is_pending() {
            let patience = self.patience;
            let start = || Box::pin(tokio::time::sleep_until(crate::wait::after(Instant::now(), patience)));
            ready!(self.deadline.get_or_insert_with(start).as_mut().poll(context));
            self.deadline = None;
            let why = format!("it read nothing of what we wrote for {patience:?}");
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, why)));
        }
        self.deadline = None;
        write
    }
}
