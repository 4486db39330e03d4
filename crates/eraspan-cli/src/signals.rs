//! The signals that ask us to stop.

use std::io;
use std::process::ExitCode;

const INTERRUPTED: u8 = 130;

/// Listens from now on, so that no child is started before its end is provided for.
#[cfg(unix)]
pub fn stop_requested() -> io::Result<impl Future<Output = ExitCode>> {
    use tokio::signal::unix::{SignalKind, signal};
    const HUNG_UP: u8 = 129;
    const TERMINATED: u8 = 143;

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

#[cfg(windows)]
pub fn stop_requested() -> io::Result<impl Future<Output = ExitCode>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
        ExitCode::from(INTERRUPTED)
    })
}
