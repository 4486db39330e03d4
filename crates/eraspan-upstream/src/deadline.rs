//! Deadlines for what a server sends, which give way to a message that has already arrived.
//!
//! When this process resumes after a pause, such as a laptop's sleep, its timers fire before it has read anything.

use std::time::Duration;

use eraspan_core::wait;
use tokio::time::Instant;

/// Enough for the runtime to look at its sockets and pipes once more.
const SHORTEST_GRACE: Duration = Duration::from_millis(10);
/// Enough to read a large reply, most of which its server could not write during the pause.
const LONGEST_GRACE: Duration = Duration::from_secs(2);

/// Sleeps until the deadline, and then leaves time to read what has arrived. The later it wakes, the more it leaves.
pub async fn passed(deadline: Instant) {
    tokio::time::sleep_until(deadline).await;
    tokio::time::sleep(deadline.elapsed().clamp(SHORTEST_GRACE, LONGEST_GRACE)).await;
}

/// [`passed`], for a deadline that is this far away.
pub async fn after(wait_limit: Duration) {
    passed(wait::after(Instant::now(), wait_limit)).await;
}

/// The output of `work`, unless the time is up first.
pub async fn within<T>(wait_limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = work => Some(output),
        () = after(wait_limit) => None,
    }
}
