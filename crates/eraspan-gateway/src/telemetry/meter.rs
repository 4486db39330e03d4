//! One server's requests, counted and timed. Every label comes from a fixed set.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use eraspan::upstream::UpstreamOptions;
use eraspan::{Caller, LogLevel, Outcome, Request, Result, method};
use opentelemetry::KeyValue;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

use super::Category;
use super::events::Reporter;
use super::spans::{self, Span};
use crate::access::audit;

const METHODS: [&str; 5] =
    [method::CALL_TOOL, method::GET_PROMPT, method::READ_RESOURCE, method::COMPLETE, "other"];
const BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0, 300.0];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Ok,
    InputRequired,
    Cancelled,
    ToolError,
    /// The server's JSON-RPC error.
    Error,
    /// No answer: a crash, a timeout, or a server that is down.
    Failure,
}

impl Ending {
    const NAMES: [&str; 6] = ["ok", "input_required", "cancelled", "tool_error", "error", "failure"];
    const ERRORS: [Ending; 3] = [Ending::ToolError, Ending::Error, Ending::Failure];

    pub fn name(self) -> &'static str {
        Ending::NAMES[self as usize]
    }

    pub fn is_error(self) -> bool {
        Ending::ERRORS.contains(&self)
    }
}

pub(crate) struct Meter {
    pub reporter: Reporter,
    /// For its spans.
    transport: Vec<KeyValue>,
    /// Of all requests together.
    microseconds: AtomicU64,
    by_method: [OnceLock<Series>; METHODS.len()],
}

pub(crate) struct Series {
    endings: [Counter; Ending::NAMES.len()],
    pub seconds: Histogram,
}

impl Series {
    pub fn endings(&self) -> impl Iterator<Item = (&'static str, &Counter)> {
        Ending::NAMES.into_iter().zip(&self.endings)
    }
}

impl Meter {
    /// A built-in or misconfigured server has no `options`.
    pub fn new(reporter: Reporter, options: Option<&UpstreamOptions>) -> Meter {
        let transport = options.map(spans::transport_attributes).unwrap_or_default();
        Meter { reporter, transport, microseconds: AtomicU64::new(0), by_method: Default::default() }
    }

    /// The methods that have been used.
    pub fn series(&self) -> impl Iterator<Item = (&'static str, &Series)> {
        METHODS.into_iter().zip(&self.by_method).filter_map(|(method, series)| Some((method, series.get()?)))
    }

    pub fn calls(&self) -> u64 {
        self.series().flat_map(|(_, series)| &series.endings).map(Counter::get).sum()
    }

    pub fn errors(&self) -> u64 {
        self.series()
            .flat_map(|(_, series)| Ending::ERRORS.map(|ending| series.endings[ending as usize].get()))
            .sum()
    }

    pub fn mean_seconds(&self) -> Option<f64> {
        let seconds: f64 = self.microseconds.load(Ordering::Relaxed) as f64 / 1e6;
        Some(self.calls()).filter(|calls| *calls > 0).map(|calls| seconds / calls as f64)
    }

    /// Starts a request's clock, and its span if spans are exported.
    pub fn begin<'a>(&'a self, request: &mut Request, caller: &'a Caller) -> Timing<'a> {
        let place =
            METHODS.iter().position(|method| *method == request.method()).unwrap_or(METHODS.len() - 1);
        let series = self.by_method[place]
            .get_or_init(|| Series { endings: Default::default(), seconds: Histogram::new(BUCKETS) });
        let span = Span::start(self.reporter.server(), &self.transport, request);
        let (reporter, began) = (&self.reporter, Instant::now());
        Timing {
            number: reporter.activity().begin_call(reporter.server(), METHODS[place], request, caller, began),
            meter: self,
            caller,
            audit: audit::Entry::begin(caller.principal(), caller.address(), request).map(Box::new),
            method: METHODS[place],
            series,
            began,
            ending: Ending::Cancelled,
            span,
        }
    }
}

/// A request that is dropped before it ends counts as cancelled.
pub(crate) struct Timing<'a> {
    meter: &'a Meter,
    caller: &'a Caller,
    /// Among the recent calls.
    number: u64,
    audit: Option<Box<audit::Entry>>,
    method: &'static str,
    series: &'a Series,
    began: Instant,
    ending: Ending,
    span: Option<Span>,
}

impl Timing<'_> {
    pub fn end(mut self, outcome: &Result<Outcome>) {
        let (reporter, method) = (&self.meter.reporter, self.method);
        self.ending = match outcome {
            Ok(Outcome::Complete(reply)) if reply.result().is_true("isError") => {
                reporter.note_error("a tool reported an error".into());
                Ending::ToolError
            }
            Ok(Outcome::Complete(_)) => Ending::Ok,
            Ok(_) => Ending::InputRequired,
            // A server's own words may quote the arguments.
            Err(error) => match error.rpc() {
                Some(rpc) => {
                    reporter.note_error(format!("it answered {method} with error {}", rpc.code()));
                    Ending::Error
                }
                None => {
                    reporter.of(self.caller).report(Category::Call, LogLevel::Error, error.summary());
                    Ending::Failure
                }
            },
        };
        if let Some(span) = self.span.take() {
            span.end(self.ending, outcome.as_ref().err());
        }
    }
}

impl Drop for Timing<'_> {
    fn drop(&mut self) {
        self.series.endings[self.ending as usize].inc();
        let took = self.began.elapsed();
        self.series.seconds.observe(took.as_secs_f64());
        self.meter.microseconds.fetch_add(took.as_micros() as u64, Ordering::Relaxed);
        self.meter.reporter.activity().end_call(self.number, self.ending.name(), took);
        self.audit
            .iter()
            .for_each(|audit| audit.end(Some(self.meter.reporter.server()), self.ending.name(), took));
        if let Some(span) = self.span.take() {
            span.end(self.ending, None);
        }
    }
}
