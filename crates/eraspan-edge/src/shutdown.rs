//! Turns signals into a graceful shutdown and an exit code.

use std::io;
use std::pin::Pin;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// How long calls in flight may go on after a shutdown begins.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
/// A signal to a process group arrives twice if a launcher such as npx or uvx passes it on, and must count once.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(300);

const HUNG_UP: u8 = 129;
const INTERRUPTED: u8 = 130;
const TERMINATED: u8 = 143;

/// Listens from now on, so that no child is started before its end is provided for.
#[cfg(unix)]
pub fn stop_requested() -> io::Result<impl Future<Output = ExitCode>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        ExitCode::from(tokio::select! {
            _ = interrupt.recv() => INTERRUPTED,
            _ = terminate.recv() => TERMINATED,
            _ = hang_up.recv() => HUNG_UP,
        })
    })
}

/// Listens from now on.
#[cfg(windows)]
pub fn stop_requested() -> io::Result<impl Future<Output = ExitCode>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

    let mut interrupt = ctrl_c()?;
    // A supervisor sends Ctrl-Break, since no other event can be aimed at one process group.
    let mut terminate = ctrl_break()?;
    let mut console_closed = ctrl_close()?;
    let mut system_stops = ctrl_shutdown()?;
    Ok(async move {
        ExitCode::from(tokio::select! {
            _ = interrupt.recv() => INTERRUPTED,
            _ = terminate.recv() => TERMINATED,
            _ = console_closed.recv() => HUNG_UP,
            _ = system_stops.recv() => TERMINATED,
        })
    })
}

/// A shutdown in two steps: a first signal lets the calls in flight finish, and a second does not wait for them.
pub struct Shutdown {
    begun: CancellationToken,
    code: Arc<OnceLock<ExitCode>>,
}

impl Shutdown {
    /// Listens for signals from now on.
    pub fn listen() -> io::Result<Shutdown> {
        let (stop, shutdown) =
            (stop_requested()?, Shutdown { begun: CancellationToken::new(), code: Arc::default() });
        let (begun, code) = (shutdown.begun.clone(), shutdown.code.clone());
        tokio::spawn(async move {
            _ = code.set(stop.await);
            begun.cancel();
        });
        Ok(shutdown)
    }

    /// Waits for the first signal.
    pub async fn begun(&self) {
        self.begun.cancelled().await;
    }

    /// Stdin, which the first signal ends.
    pub fn stdin(&self) -> impl AsyncRead + Unpin + use<> {
        Input { stdin: tokio::io::stdin(), ended: Box::pin(self.begun.clone().cancelled_owned()) }
    }

    /// Runs what serves the clients to its end, unless that comes too long after a signal, and gives the exit code.
    pub async fn run(&self, serving: impl Future<Output = io::Result<()>>) -> io::Result<ExitCode> {
        let timed_out = async {
            self.begun().await;
            tokio::time::sleep(DUPLICATE_SIGNAL_WINDOW).await;
            // The edge's own grace ends first, and it can tell a client why its call was cut off.
            _ = tokio::time::timeout(SHUTDOWN_GRACE + Duration::from_secs(1), stop_requested()?).await;
            Ok(())
        };
        let served = tokio::select! {
            served = serving => served,
            ended = timed_out => ended,
        };
        match served {
            // A host that quits closes both pipes, in either order.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(self.code.get().copied().unwrap_or(ExitCode::SUCCESS)),
        }
    }
}

struct Input {
    stdin: tokio::io::Stdin,
    ended: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl AsyncRead for Input {
    fn poll_read(
        mut self: Pin<&mut Input>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self.ended.as_mut().poll(context) {
            Poll::Ready(()) => Poll::Ready(Ok(())),
            Poll::Pending => Pin::new(&mut self.stdin).poll_read(context, buffer),
        }
    }
}
