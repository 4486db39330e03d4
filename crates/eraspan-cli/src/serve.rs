//! The commands that serve clients: `serve`, `stdio` and `demo`.

use std::process::ExitCode;
use std::sync::Arc;

use eraspan::Era;
use eraspan::edge::{self, EdgeOptions, HttpEdge, HttpOptions};
use eraspan::process::{listen, stop_requested, until_stopped};
use eraspan_gateway::{Gateway, demo_server, guard_by_environment};

use crate::arguments::{self, DemoEra};
use crate::failure::Failure;
use crate::servers::Servers;

const NO_AUTH: &str = "pass --no-auth";

pub async fn over_http(arguments: arguments::Serve) -> Result<ExitCode, Failure> {
    let mut config = arguments.servers.config()?;
    arguments.aliases.apply(&mut config)?;
    guard_by_environment(config.http_options())?;
    config.http_options().allow_anonymous = arguments.no_auth;
    let (stop, mut code) = (stop_requested()?, ExitCode::SUCCESS);
    let listener =
        listen(&arguments.aliases.address(&arguments.listen), config.http_options(), NO_AUTH).await?;
    config.skip_own_address(listener.local_addr()?);
    let gateway = Gateway::start(config);
    let served = gateway.serve_http(listener, async { code = stop.await }).await;
    gateway.stop().await;
    Ok(served.map(|()| code)?)
}

pub async fn over_stdio(servers: Servers) -> Result<ExitCode, Failure> {
    let (config, stop) = (servers.config_for_stdio()?, stop_requested()?);
    let gateway = Gateway::start_for_one_client(config);
    let ended = until_stopped(gateway.serve_streams(tokio::io::stdin(), tokio::io::stdout()), stop).await;
    gateway.stop().await;
    Ok(ended?)
}

pub async fn demo(arguments: arguments::Demo) -> Result<ExitCode, Failure> {
    let (label, era) = match arguments.era {
        DemoEra::Legacy => ("legacy", Some(Era::Legacy)),
        DemoEra::Modern => ("modern", Some(Era::Modern)),
        DemoEra::Dual => ("dual", None),
    };
    let (demo, mut options, stop) = (Arc::new(demo_server(label)), EdgeOptions::default(), stop_requested()?);
    options.revisions.retain(|revision| era.is_none_or(|era| revision.era() == era));
    let Some(address) = &arguments.listen else {
        return Ok(until_stopped(edge::serve_stdio(demo, options), stop).await?);
    };
    let (mut http, mut code) = (HttpOptions::default(), ExitCode::SUCCESS);
    guard_by_environment(&mut http)?;
    http.allow_anonymous = arguments.no_auth;
    let listener = listen(address, &http, NO_AUTH).await?;
    HttpEdge::new(options, http).mount("", demo).serve(listener, async { code = stop.await }).await?;
    Ok(code)
}
