//! Writes the log of a command that serves on a thread of its own, so that a stderr which nobody reads delays no call.
//!
//! Other commands write each line at once, which keeps it in order with their output.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use eraspan_gateway::DROPPED_LINES;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::queue::{Kind, Queue};
use super::repeats::Repeats;

/// It is below the audit log's own target, so a filter that lets audit lines pass lets their loss pass too.
pub const AUDIT_LOSS: &str = "eraspan::audit::loss";
pub const LOG_LOSS: &str = "eraspan::log::loss";
const REPEATS: &str = "eraspan::log::repeats";
const LOSS_REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// Under load the thread finds several lines after this pause, and need not be woken for each.
const PAUSE: Duration = Duration::from_millis(1);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static IS_IN_BACKGROUND: AtomicBool = AtomicBool::new(false);
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
static CHANGED: Condvar = Condvar::new();

#[derive(Default)]
struct State {
    queue: Queue,
    repeats: Repeats,
    /// What has been dropped since the last report.
    lost_lines: u64,
    lost_audit_lines: u64,
    reported_at: Option<Instant>,
    /// Set when the program ends. It is run after the last line.
    last_step: Option<Box<dyn FnOnce() + Send>>,
}

impl State {
    fn count_loss(&mut self, kind: Kind) {
        let (unreported, total) = match kind {
            Kind::Ordinary => (&mut self.lost_lines, &DROPPED_LINES.log),
            Kind::Audit => (&mut self.lost_audit_lines, &DROPPED_LINES.audit),
            Kind::Loss => return,
        };
        *unreported += 1;
        total.fetch_add(1, Relaxed);
    }

    fn report_loss_at(&self, now: Instant) -> Option<Instant> {
        let earliest = self.reported_at.map_or(now, |reported_at| reported_at + LOSS_REPORT_INTERVAL);
        (self.lost_lines + self.lost_audit_lines > 0).then_some(earliest)
    }
}

/// Takes one whole line with each write.
pub struct LineWriter(pub Kind);

impl Write for LineWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if !IS_IN_BACKGROUND.load(Relaxed) {
            return write_to_stderr(line);
        }
        let mut state = STATE.lock();
        if !state.queue.push(self.0, line) {
            state.count_loss(self.0);
        }
        drop(state);
        CHANGED.notify_one();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_to_stderr(bytes: &[u8]) -> io::Result<usize> {
    eraspan_terminal::progress::aside(|| io::stderr().write(bytes))
}

/// Whether a warning should be logged, which it is not if a command that serves has repeated it too often.
pub fn admits_warning(text: impl FnOnce() -> String) -> bool {
    if !IS_IN_BACKGROUND.load(Relaxed) {
        return true;
    }
    let text = text();
    let is_admitted = STATE.lock().repeats.admit(&text, Instant::now());
    CHANGED.notify_one();
    is_admitted
}

/// From now on no log line waits for stderr, and nothing else may write there but through [`finish`].
pub fn move_to_background() {
    match std::thread::Builder::new().name("log".into()).spawn(write_until_finished) {
        Ok(_) => IS_IN_BACKGROUND.store(true, Relaxed),
        Err(error) => tracing::warn!("calls will wait for stderr, since no thread could be started: {error}"),
    }
}

/// Writes what is left and then runs `last_step`, which may write to stderr. It gives up on a stderr that is not read.
pub fn finish(last_step: impl FnOnce() + Send + 'static) {
    if !IS_IN_BACKGROUND.load(Relaxed) {
        return last_step();
    }
    let (done, is_done) = mpsc::sync_channel(1);
    STATE.lock().last_step = Some(Box::new(move || {
        last_step();
        _ = done.send(());
    }));
    CHANGED.notify_one();
    _ = is_done.recv_timeout(FLUSH_TIMEOUT);
}

fn write_until_finished() {
    let mut state = STATE.lock();
    loop {
        report_what_is_missing(&mut state);
        if let Some((kind, line)) = state.queue.pop() {
            if MutexGuard::unlocked(&mut state, || write_line(&line)).is_err() {
                state.count_loss(kind);
            }
            if state.queue.is_empty() && state.last_step.is_none() {
                MutexGuard::unlocked(&mut state, || std::thread::sleep(PAUSE));
            }
        } else if let Some(last_step) = state.last_step.take() {
            drop(state);
            return last_step();
        } else {
            match state.report_loss_at(Instant::now()).into_iter().chain(state.repeats.report_at()).min() {
                Some(due) => _ = CHANGED.wait_until(&mut state, due),
                None => CHANGED.wait(&mut state),
            }
        }
    }
}

/// The reports are logged like any other line, so they have the log's format and pass its filter.
fn report_what_is_missing(state: &mut MutexGuard<'_, State>) {
    let (now, is_ending) = (Instant::now(), state.last_step.is_some());
    let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now || is_ending);
    if is_due(state.repeats.report_at()) {
        let repeats = state.repeats.end_window();
        MutexGuard::unlocked(state, || {
            for (text, count) in repeats {
                tracing::warn!(target: REPEATS, "{count} repeats of this warning were left out: {text}");
            }
        });
    }
    if is_due(state.report_loss_at(now)) {
        let lines = std::mem::take(&mut state.lost_lines);
        let audit_lines = std::mem::take(&mut state.lost_audit_lines);
        state.reported_at = Some(now);
        let why = "since stderr did not take them in time; send it to a file, or to a reader that keeps up";
        MutexGuard::unlocked(state, || {
            if audit_lines > 0 {
                tracing::error!(target: AUDIT_LOSS, "{audit_lines} audit lines were dropped, {why}");
            }
            if lines > 0 {
                tracing::warn!(target: LOG_LOSS, "{lines} log lines were dropped, {why}");
            }
        });
    }
}

fn write_line(mut line: &[u8]) -> io::Result<()> {
    while !line.is_empty() {
        match write_to_stderr(line) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => line = &line[count..],
            // Another process that shares the pipe may have made it non-blocking.
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                std::thread::sleep(10 * PAUSE);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
