//! The commands that serve clients: `serve` and `demo`.

use std::process::ExitCode;
use std::sync::Arc;

use eraspan::Era;
use eraspan::edge::{self, EdgeOptions, HttpEdge, HttpOptions};
use eraspan_edge::shutdown::Shutdown;
use eraspan_gateway::{Gateway, SpanExport, demo_server, guard_by_environment};

use crate::arguments::{self, DemoEra};
use crate::failure::Failure;
use crate::{inputs, logging};

const NO_AUTH: &str = "pass --no-auth";

/// Binds an address. One that is not loopback needs a token, unless the user does without.
async fn listen(scheme: &str, address: &str, http: &HttpOptions) -> eraspan::Result<tokio::net::TcpListener> {
    let remedy = format!("set ERASPAN_TOKEN, or {NO_AUTH} to allow that");
    eraspan_edge::http::bind(
        scheme,
        address,
        (!http.has_tokens() && !http.allow_anonymous).then_some(&remedy),
    )
    .await
}

pub async fn over_http(arguments: arguments::Serve) -> Result<ExitCode, Failure> {
    let (arguments::Serve { listen: address, no_auth, tls_cert, tls_key, servers, aliases }, reader) =
        (arguments, inputs::reader());
    let mut config = servers.config_with(&reader)?;
    aliases.apply(&servers, &mut config)?;
    config.remember_between_runs();
    if let Some((certificate, key)) = tls_cert.zip(tls_key) {
        config.use_certificate(certificate, key);
    }
    config.prepare_guard(no_auth)?;
    config.load_certificate()?;
    let shutdown = Shutdown::listen()?;
    let listener = listen(config.scheme(), &aliases.address(&address), config.http_options()).await?;
    let own_address = listener.local_addr()?;
    config.listen_on(own_address)?;
    let _spans = SpanExport::from_environment();
    let origin = format!("{}://{own_address}", config.scheme());
    tracing::info!("the status page is at {origin}/");
    logging::move_to_background();
    let gateway = Gateway::start(config);
    let _registration = gateway.register(Some(format!("{origin}/mcp")));
    gateway.follow_config(reader, move |reader| {
        let mut config = servers.config_with(reader)?;
        aliases.apply(&servers, &mut config)?;
        config.prepare_guard(no_auth)?;
        config.listen_on(own_address)?;
        Ok::<_, Failure>(config)
    });
    let ended = shutdown.run(gateway.serve_http(listener, shutdown.begun())).await;
    gateway.stop().await;
    Ok(ended?)
}

pub async fn demo(arguments: arguments::Demo) -> Result<ExitCode, Failure> {
    let (label, era) = match arguments.era {
        DemoEra::Legacy => ("legacy", Some(Era::Legacy)),
        DemoEra::Modern => ("modern", Some(Era::Modern)),
        DemoEra::Dual => ("dual", None),
    };
    let (demo, mut options, shutdown) =
        (Arc::new(demo_server(label)), EdgeOptions::default(), Shutdown::listen()?);
    options.revisions.retain(|revision| era.is_none_or(|era| revision.era() == era));
    let Some(address) = &arguments.listen else {
        logging::move_to_background();
        return Ok(shutdown
            .run(edge::serve_streams(demo, options, shutdown.stdin(), tokio::io::stdout()))
            .await?);
    };
    let mut http = HttpOptions::default();
    guard_by_environment(&mut http)?;
    http.allow_anonymous = arguments.no_auth;
    let listener = listen("http", address, &http).await?;
    logging::move_to_background();
    Ok(shutdown.run(HttpEdge::new(options, http).mount("", demo).serve(listener, shutdown.begun())).await?)
}
