//! Helpers for deadlines, condition waits and exponential backoff.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

/// The instant that is `wait` after `start`. A setting that means "forever" must not overflow the clock.
pub fn after(start: Instant, wait: Duration) -> Instant {
    const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    start + wait.min(TEN_YEARS)
}

/// Waits until `check` gives a value, looking again whenever `changed` notifies its waiters.
pub async fn until<T>(changed: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        // Made before the check, so that a change in between is not missed.
        let notified = changed.notified();
        if let Some(value) = check() {
            return value;
        }
        notified.await;
    }
}

/// [`tokio::time::timeout`] for work that seldom waits, and then neither reads the clock nor makes a timer.
pub async fn within<T>(wait_limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    match poll_fn(|context| Poll::Ready(work.as_mut().poll(context))).await {
        Poll::Ready(output) => Some(output),
        Poll::Pending => Box::pin(tokio::time::timeout(wait_limit, work)).await.ok(),
    }
}

/// Repeats `attempt` until it gives a value or `wait_limit` has passed.
///
/// It is for room that seldom runs out, so that those who give room back need not notify anyone.
pub async fn retry<T>(wait_limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    const INTERVAL: Duration = Duration::from_millis(50);
    let attempts = async {
        loop {
            if let Some(value) = attempt() {
                return value;
            }
            tokio::time::sleep(INTERVAL).await;
        }
    };
    within(wait_limit, attempts).await
}

/// Jittered waits that double from 1 s to 60 s.
#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// What lasted this long counts as having worked.
    pub const HEALTHY: Duration = Duration::from_secs(10);

    /// The wait after one more failure.
    #[expect(clippy::should_implement_trait, reason = "the waits never end")]
    pub fn next(&mut self) -> Duration {
        let seconds = (1_u64 << self.failures.min(6)).min(60);
        self.failures += 1;
        Duration::from_millis(fastrand::u64(seconds * 750..=seconds * 1000))
    }

    /// The wait before reopening a stream that `opened` at that time, and whose server asked for `retry`.
    pub fn after_stream(&mut self, opened: Instant, retry: Option<Duration>) -> Duration {
        if opened.elapsed() >= Backoff::HEALTHY {
            *self = Backoff::default();
            return retry.unwrap_or_default();
        }
        self.next().max(retry.unwrap_or_default())
    }
}
