//! The commands that serve clients: `serve`, `stdio` and `demo`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use eraspan::Era;
use eraspan::edge::{self, EdgeOptions, HttpEdge, HttpOptions};
use eraspan_gateway::{Demo, Gateway, guard_by_environment};
use tokio::net::TcpListener;

use crate::arguments::{self, DemoEra};
use crate::failure::Failure;
use crate::servers::Servers;
use crate::signals::stop_requested;

pub async fn over_http(arguments: arguments::Serve) -> Result<ExitCode, Failure> {
    let mut config = arguments.servers.config()?;
    guard_by_environment(config.http_options())?;
    let is_guarded = config.http_options().has_tokens();
    let (stop, mut code) = (stop_requested()?, ExitCode::SUCCESS);
    let listener = listen(&arguments.listen, is_guarded || arguments.no_auth).await?;
    let gateway = Gateway::start(config);
    let served = gateway.serve_http(listener, async { code = stop.await }).await;
    gateway.stop().await;
    Ok(served.map(|()| code)?)
}

pub async fn over_stdio(servers: Servers) -> Result<ExitCode, Failure> {
    let (config, stop) = (servers.config()?, stop_requested()?);
    let gateway = Gateway::start_for_one_client(config);
    let ended = until_stopped(gateway.serve_streams(tokio::io::stdin(), tokio::io::stdout()), stop).await;
    gateway.stop().await;
    ended
}

pub async fn demo(arguments: arguments::Demo) -> Result<ExitCode, Failure> {
    let (label, era) = match arguments.era {
        DemoEra::Legacy => ("legacy", Some(Era::Legacy)),
        DemoEra::Modern => ("modern", Some(Era::Modern)),
        DemoEra::Dual => ("dual", None),
    };
    let (demo, mut options, stop) = (Arc::new(Demo::new(label)), EdgeOptions::default(), stop_requested()?);
    options.revisions.retain(|revision| era.is_none_or(|era| revision.era() == era));
    let Some(address) = &arguments.listen else {
        return until_stopped(edge::serve_stdio(demo, options), stop).await;
    };
    let (mut http, mut code) = (HttpOptions::default(), ExitCode::SUCCESS);
    guard_by_environment(&mut http)?;
    let listener = listen(address, http.has_tokens() || arguments.no_auth).await?;
    HttpEdge::new(options, http).mount("", demo).serve(listener, async { code = stop.await }).await?;
    Ok(code)
}

async fn until_stopped(
    serving: impl Future<Output = io::Result<()>>,
    stop: impl Future<Output = ExitCode>,
) -> Result<ExitCode, Failure> {
    tokio::select! {
        code = stop => Ok(code),
        served = serving => match served {
            // A host that quits closes both pipes, in either order.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::SUCCESS),
        },
    }
}

/// Binds the address and prints its URL. `may_be_remote` allows an address that is not loopback.
async fn listen(address: &str, may_be_remote: bool) -> Result<TcpListener, Failure> {
    bind(address, (!may_be_remote).then_some("set ERASPAN_TOKEN, or pass --no-auth to allow that")).await
}

/// With a remedy, an address that is not loopback is refused.
pub async fn bind(address: &str, remedy: Option<&str>) -> Result<TcpListener, Failure> {
    let shown = eraspan::printable(address);
    let unusable = |error| {
        Failure::usage(format!("--listen {shown} is no address ({error}); write it like 127.0.0.1:8931"))
    };
    let addresses: Vec<_> = tokio::net::lookup_host(address).await.map_err(unusable)?.collect();
    if let Some(remedy) = remedy
        && addresses.iter().any(|address| !address.ip().to_canonical().is_loopback())
    {
        return Err(Failure::usage(format!("anyone who reaches {shown} could use the servers; {remedy}")));
    }
    let taken = |error| {
        Failure::unreachable(format!(
            "cannot listen on {shown}: {error}; choose another address with --listen"
        ))
    };
    let listener = TcpListener::bind(&addresses[..]).await.map_err(taken)?;
    _ = writeln!(io::stderr(), "eraspan is listening on http://{}/mcp", listener.local_addr()?);
    Ok(listener)
}
