//! Opens the listening socket.

use std::io;
use std::io::Write;

use eraspan_core::{Error, ErrorKind, Result};
use tokio::net::TcpListener;

/// Binds an address and prints its URL. If there is a `remedy`, an address that is not loopback is refused with it.
pub async fn bind(scheme: &str, address: &str, remedy: Option<&str>) -> Result<TcpListener> {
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
    allow_many_files();
    let listener = TcpListener::bind(&addresses[..]).await.map_err(taken)?;
    let line = format!("listening on {scheme}://{}/mcp", listener.local_addr().map_err(taken)?);
    // Printed whatever the log's filter is, and in the log's format.
    let is_json = std::env::var("ERASPAN_LOG_FORMAT").is_ok_and(|format| format == "json");
    let line = if is_json {
        eraspan_core::Object::new().with("level", "INFO").with("message", line).to_string()
    } else {
        line
    };
    _ = writeln!(io::stderr(), "{line}");
    Ok(listener)
}

/// Windows has no such limit.
#[cfg(not(unix))]
pub fn allow_many_files() {}

/// Raises the limit on open files. The usual 1,024 descriptors would run out long before our own limits are reached.
#[cfg(unix)]
pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else { return };
    // The second is the most that older versions of macOS accept.
    let wishes = [65_536, 10_240].map(|wish| maximum.map_or(wish, |maximum| maximum.min(wish)));
    _ = wishes.into_iter().any(|wish| {
        wish <= current || setrlimit(Resource::Nofile, Rlimit { current: Some(wish), maximum }).is_ok()
    });
}
