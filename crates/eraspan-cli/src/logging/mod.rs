//! The log, on stderr.

mod queue;
mod repeats;
mod writer;

use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::{Context, SubscriberExt};

use self::queue::Kind;
use self::writer::{AUDIT_LOSS, LOG_LOSS, LineWriter};
pub use self::writer::{finish, move_to_background};
use crate::arguments::Command;

/// Where it is logged that a server started, fell back, failed or is missing from a list.
const SERVER_STATE: [&str; 4] = [
    "eraspan_upstream::supervisor",
    "eraspan_upstream::detect",
    "eraspan_gateway::server",
    "eraspan_gateway::routing",
];

/// A command that reports its servers itself gets only the other warnings, with no times.
pub fn start(is_debug: bool, command: &Command) {
    let reports_servers = command.reports_servers();
    let warnings = Targets::new().with_default(Level::WARN);
    let default = match (is_debug, reports_servers) {
        (true, _) => warnings.with_target("eraspan", Level::DEBUG),
        (_, true) => warnings.with_targets(SERVER_STATE.map(|target| (target, LevelFilter::OFF))),
        // Hosts show a server's stderr, and some servers ask there for a login.
        _ if matches!(command, Command::Stdio(stdio) if stdio.entry.from.is_some()) => {
            warnings.with_target("eraspan", Level::INFO).with_target("eraspan::stderr", Level::DEBUG)
        }
        _ => warnings.with_target("eraspan", Level::INFO),
    };
    let wanted = std::env::var("ERASPAN_LOG").ok().filter(|filter| !filter.is_empty());
    let (filter, mistake) = match wanted.map(|filter| filter.parse::<Targets>()).transpose() {
        Ok(filter) => (filter.unwrap_or(default), None),
        Err(error) => (default, Some(error)),
    };
    // Reporting a closed stderr on stderr would panic. A dependency of `semantic` would turn colours on.
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(Stderr)
        .with_target(false)
        .log_internal_errors(false)
        .with_ansi(false);
    let lines = match std::env::var("ERASPAN_LOG_FORMAT").as_deref() {
        Ok("json") => lines.json().flatten_event(true).boxed(),
        _ if reports_servers => lines.without_time().boxed(),
        _ => lines.boxed(),
    };
    // `init` would also pass on what crates give to `log`, and the tokenizer traces the text of each query there.
    let subscriber = tracing_subscriber::registry().with(lines).with(ThrottleRepeats).with(filter);
    _ = tracing::subscriber::set_global_default(subscriber);
    if let Some(error) = mistake {
        tracing::warn!("ERASPAN_LOG was ignored ({error}); write it like \"debug\" or \"eraspan=debug\"");
    }
}

fn kind_of(metadata: &Metadata<'_>) -> Kind {
    match metadata.target() {
        "eraspan::audit" => Kind::Audit,
        AUDIT_LOSS | LOG_LOSS => Kind::Loss,
        _ => Kind::Ordinary,
    }
}

struct Stderr;

impl MakeWriter<'_> for Stderr {
    type Writer = LineWriter;

    fn make_writer(&self) -> LineWriter {
        LineWriter(Kind::Ordinary)
    }

    fn make_writer_for(&self, metadata: &Metadata<'_>) -> LineWriter {
        LineWriter(kind_of(metadata))
    }
}

/// Leaves out a warning or an error that keeps coming with the same text.
struct ThrottleRepeats;

impl<S: Subscriber> Layer<S> for ThrottleRepeats {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let text = || {
            let mut text = String::new();
            event.record(&mut |_: &Field, value: &dyn Debug| _ = write!(text, "{value:?}"));
            text
        };
        let is_warning = matches!(*event.metadata().level(), Level::WARN | Level::ERROR);
        !is_warning || kind_of(event.metadata()) != Kind::Ordinary || writer::admits_warning(text)
    }
}
