//! What the gateway records about its servers and their calls: events, metrics and spans. None of it has payloads.

mod activity;
mod dropped_lines;
mod event_log;
mod events;
mod meter;
mod spans;

pub(crate) use self::activity::Activity;
pub use self::dropped_lines::DROPPED_LINES;
pub(crate) use self::event_log::{Category, timestamp};
pub(crate) use self::events::{Events, Reporter};
pub(crate) use self::meter::Meter;
pub use self::spans::SpanExport;
