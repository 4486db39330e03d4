//! `/metrics`, for Prometheus.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use eraspan_core::budget::BUDGET;
use eraspan_edge::http::EdgeCounts;
use eraspan_upstream::child_count;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::Admin;
use super::status::ServerStatus;
use crate::access::audit;
use crate::server::ManagedServer;
use crate::telemetry::DROPPED_LINES;

struct Servers(Arc<[Arc<ManagedServer>]>);

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Servers").field(&self.0.len()).finish()
    }
}

impl Collector for Servers {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let series = || {
            self.0.iter().flat_map(|server| {
                server.meter.series().map(move |(method, series)| (server.name.as_str(), method, series))
            })
        };

        let mut states = encoder.encode_descriptor(
            "eraspan_server_state",
            "1 for the state that each server is in.",
            None,
            MetricType::Gauge,
        )?;
        for status in self.0.iter().map(|server| ServerStatus::of(server)) {
            for state in ["idle", "starting", "ready", "login", "failed"] {
                let labels = [("server", status.name.as_str()), ("state", state)];
                ConstGauge::new(i64::from(status.state == state)).encode(states.encode_family(&labels)?)?;
            }
        }

        let mut requests = encoder.encode_descriptor(
            "eraspan_requests",
            "Requests to servers, by how they ended.",
            None,
            MetricType::Counter,
        )?;
        for (server, method, series) in series() {
            for (outcome, counter) in series.endings() {
                counter.encode(requests.encode_family(&[
                    ("server", server),
                    ("method", method),
                    ("outcome", outcome),
                ])?)?;
            }
        }

        let help = "How long requests took, with the time in which their questions were open.";
        let mut durations = encoder.encode_descriptor(
            "eraspan_request_duration_seconds",
            help,
            None,
            MetricType::Histogram,
        )?;
        for (server, method, series) in series() {
            series.seconds.encode(durations.encode_family(&[("server", server), ("method", method)])?)?;
        }
        Ok(())
    }
}

/// In the OpenMetrics format.
pub(super) fn text(admin: &Admin, edge: EdgeCounts) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Servers(admin.servers())));
    let gauge = |count: usize| ConstGauge::new(count as u64);
    registry.register("eraspan_children", "Child processes that are running", gauge(child_count()));
    registry.register("eraspan_sessions", "Legacy sessions that are open", gauge(edge.sessions));
    registry.register(
        "eraspan_buffered_bytes",
        "What the messages in memory take of their budget",
        gauge(BUDGET.held()),
    );
    let dropped_lines = Family::<[(&str, &str); 1], Counter>::default();
    for (kind, count) in [("audit", &DROPPED_LINES.audit), ("log", &DROPPED_LINES.log)] {
        dropped_lines.get_or_create(&[("kind", kind)]).inc_by(count.load(Relaxed));
    }
    registry.register("eraspan_dropped_lines", "Lines that stderr did not take in time", dropped_lines);
    let refusals = Family::<[(&str, &str); 1], Counter>::default();
    for (reason, count) in edge.refusals.into_iter().chain([("rule", audit::FORBIDDEN.load(Relaxed))]) {
        refusals.get_or_create(&[("reason", reason)]).inc_by(count);
    }
    registry.register("eraspan_refusals", "Requests that the gateway refused", refusals);
    if let Some(store) = &admin.store {
        store.register_metrics(&mut registry);
    }
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(text)
}

/// Converts OpenMetrics to Prometheus's format 0.0.4, which has no `EOF` or `UNIT`, and names a counter with its `_total`.
pub(super) fn to_plain_format(open_metrics: &str) -> String {
    let lines = open_metrics.lines();
    let counters: Vec<&str> =
        lines.clone().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter")).collect();
    let convert = |line: &str| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
        ["#", "EOF" | "UNIT", ..] => None,
        ["#", keyword, name, rest] if counters.contains(&name) => {
            Some(format!("# {keyword} {name}_total {rest}\n"))
        }
        _ => Some(format!("{line}\n")),
    };
    lines.filter_map(convert).collect()
}
