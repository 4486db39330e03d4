//! The log, on stderr.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

pub fn start(is_debug: bool) {
    let level = if is_debug { Level::DEBUG } else { Level::INFO };
    let default = || Targets::new().with_default(Level::WARN).with_target("eraspan", level);
    let wanted = std::env::var("ERASPAN_LOG").ok().filter(|filter| !filter.is_empty());
    let filter = wanted.map_or_else(|| Ok(default()), |filter| filter.parse());
    // Reporting a closed stderr on stderr would panic.
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    tracing_subscriber::registry()
        .with(lines)
        .with(filter.as_ref().map_or_else(|_| default(), Targets::clone))
        .init();
    if let Err(error) = filter {
        tracing::warn!("ERASPAN_LOG was ignored ({error}); write it like \"debug\" or \"eraspan=debug\"");
    }
}
