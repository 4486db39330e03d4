//! What every serving process needs: its signals, its socket and its exit code.

use std::io::{self, Write};
use std::process::ExitCode;

use tokio::net::TcpListener;

use crate::edge::HttpOptions;
use crate::{Error, ErrorKind, Result};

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

/// Listens from now on.
#[cfg(windows)]
pub fn stop_requested() -> io::Result<impl Future<Output = ExitCode>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
        ExitCode::from(INTERRUPTED)
    })
}

/// Serves a pipe until it ends or a signal comes.
pub async fn until_stopped(
    serving: impl Future<Output = io::Result<()>>,
    stop: impl Future<Output = ExitCode>,
) -> io::Result<ExitCode> {
    tokio::select! {
        code = stop => Ok(code),
        served = serving => match served {
            // A host that quits closes both pipes, in either order.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(ExitCode::SUCCESS),
        },
    }
}

/// Binds an address and prints its URL. `override_hint` says how to do without a token.
pub async fn listen(address: &str, http: &HttpOptions, override_hint: &str) -> Result<TcpListener> {
    let remedy = format!("set ERASPAN_TOKEN, or {override_hint} to allow that");
    bind(address, (!http.has_tokens() && !http.allow_anonymous).then_some(&remedy)).await
}

/// Binds an address and prints its URL. With a remedy, one that is not loopback is refused.
pub async fn bind(address: &str, remedy: Option<&str>) -> Result<TcpListener> {
    let unusable = |error| {
        Error::new(
            ErrorKind::Config,
            format!("{address} is no address ({error}); write it like 127.0.0.1:8931"),
        )
    };
    let addresses: Vec<_> = tokio::net::lookup_host(address).await.map_err(unusable)?.collect();
    let is_remote = addresses.iter().any(|address| !address.ip().to_canonical().is_loopback());
    if let Some(remedy) = remedy.filter(|_| is_remote) {
        return Err(Error::new(
            ErrorKind::Config,
            format!("anyone who reaches {address} could call; {remedy}"),
        ));
    }
    let taken = |error| {
        Error::new(
            ErrorKind::Unreachable,
            format!("cannot listen on {address}: {error}; choose another address"),
        )
    };
    crate::upstream::allow_many_files();
    let listener = TcpListener::bind(&addresses[..]).await.map_err(taken)?;
    _ = writeln!(io::stderr(), "listening on http://{}/mcp", listener.local_addr().map_err(taken)?);
    Ok(listener)
}
