//! Keeps long work from holding the thread that serves every call: it yields, or runs on another thread.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, mpsc};
use std::task::Context;
use std::time::{Duration, Instant};

use eraspan_proto::Object;
use eraspan_proto::framing::Frame;

/// How long all long work together runs before the runtime looks for I/O again.
const SLICE: Duration = Duration::from_millis(1);
/// A message of this size can take several milliseconds to parse.
pub const LONG_MESSAGE_BYTES: usize = 2 << 20;

/// How many tasks have yielded and wait to go on. They share one slice, so many floods delay a call no more than one.
static YIELDED: AtomicU32 = AtomicU32::new(0);

/// Times a loop whose length a peer decides. A loop of one step never reads the clock.
#[derive(Debug, Default)]
pub struct TimeSlice {
    has_stepped: bool,
    began: Option<Instant>,
}

impl TimeSlice {
    /// Counts a step that is about to begin, and tells whether other tasks should run first.
    pub fn is_spent(&mut self) -> bool {
        // Every later step is timed, since one that touches fresh memory can take a hundred times as long as the last.
        std::mem::replace(&mut self.has_stepped, true)
            && self.began.get_or_insert_with(Instant::now).elapsed() > SLICE / (YIELDED.load(Relaxed) + 1)
    }

    /// Call it before each step. It yields if the slice is spent.
    pub async fn step(&mut self) {
        if self.is_spent() {
            let _yielded = Yielded::count();
            tokio::task::yield_now().await;
            *self = TimeSlice { has_stepped: true, began: Some(Instant::now()) };
        }
    }

    /// Runs a read or a write. If that has to wait, other tasks have had their turn, and a new slice begins.
    pub async fn wait_for<T>(&mut self, io: impl Future<Output = T>) -> T {
        let mut io = pin!(io);
        poll_fn(|context| {
            let poll = io.as_mut().poll(context);
            if poll.is_pending() {
                *self = TimeSlice::default();
            }
            poll
        })
        .await
    }
}

struct Yielded;

impl Yielded {
    fn count() -> Yielded {
        YIELDED.fetch_add(1, Relaxed);
        Yielded
    }
}

impl Drop for Yielded {
    fn drop(&mut self) {
        YIELDED.fetch_sub(1, Relaxed);
    }
}

/// Wakes the task after the runtime has looked for I/O. A task that wakes itself would run again before that.
pub fn wake_after_io(context: &mut Context<'_>) {
    _ = pin!(tokio::task::yield_now()).poll(context);
}

/// Whether a message should be parsed with [`off_thread`].
pub fn is_long(frame: &Frame) -> bool {
    frame.as_ref().is_ok_and(|message| message.len() >= LONG_MESSAGE_BYTES)
}

/// Runs work that cannot yield on another thread.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Reads or edits a result, on another thread if it is long.
pub async fn with_result<T: Send + 'static>(
    result: &mut Object,
    work: impl FnOnce(&mut Object) -> T + Send + 'static,
) -> T {
    if result.size_hint() < LONG_MESSAGE_BYTES {
        return work(result);
    }
    let mut copy = result.clone();
    let output;
    (output, *result) = Box::pin(off_thread(move || (work(&mut copy), copy))).await;
    output
}

/// Drops a value on another thread, unless that is behind. Giving 64 MiB back to the system takes about 10 ms.
///
/// The thread is not the runtime's, since a value may be dropped outside a runtime or while one shuts down.
pub(crate) fn drop_off_thread(value: impl Send + 'static) {
    const MAX_QUEUED: usize = 64;
    static QUEUE: LazyLock<mpsc::SyncSender<Box<dyn Send>>> = LazyLock::new(|| {
        let (queue, values) = mpsc::sync_channel(MAX_QUEUED);
        _ = std::thread::Builder::new().name("free".into()).spawn(move || values.into_iter().for_each(drop));
        queue
    });
    _ = QUEUE.try_send(Box::new(value));
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_step_never_yields() {
        assert!(TimeSlice::default().step().now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_loop_that_never_waits_lets_another_task_run() {
        let (other, mut slice) = (tokio::spawn(async {}), TimeSlice::default());
        while !other.is_finished() {
            slice.step().await;
        }
    }
}
