//! OpenTelemetry spans over OTLP/HTTP, set up by the standard `OTEL_*` variables.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use eraspan::upstream::UpstreamOptions;
use eraspan::{Error, ErrorKind, Request, method};
use eraspan_core::printable;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use super::meter::Ending;

const CARRIED: [&str; 2] = ["traceparent", "tracestate"];
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: usize = 64 << 10;

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Exports spans until it is dropped, when it sends those that are left.
pub struct SpanExport(Option<SdkTracerProvider>);

impl SpanExport {
    /// Starts exporting, if the environment names a collector. A mistake there is logged, and stops nothing else.
    pub fn from_environment() -> SpanExport {
        let variable = |name: &str| std::env::var(name).unwrap_or_default().to_lowercase();
        let is_named = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
            .iter()
            .any(|name| !variable(name).is_empty());
        let exporters = variable("OTEL_TRACES_EXPORTER");
        let is_wanted = if exporters.is_empty() {
            is_named
        } else {
            exporters.split(',').any(|name| name.trim() == "otlp")
        };
        if !is_wanted || variable("OTEL_SDK_DISABLED") == "true" {
            return SpanExport(None);
        }
        let protocol = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"]
            .map(variable)
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or_default();
        if protocol == "grpc" {
            tracing::warn!(
                "no spans are exported: OTLP over gRPC is not supported; use http/protobuf, usually on port 4318"
            );
            return SpanExport(None);
        }
        // The standard's default is protobuf, and the exporter's own is JSON, which not every collector takes.
        let protocol = if protocol == "http/json" { Protocol::HttpJson } else { Protocol::HttpBinary };
        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(protocol)
            .with_http_client(Collector::default())
            .build();
        let Ok(exporter) = exporter
            .inspect_err(|error| tracing::warn!("no spans are exported: {}", printable(&error.to_string())))
        else {
            return SpanExport(None);
        };
        let mut resource = Resource::builder();
        if variable("OTEL_SERVICE_NAME").is_empty()
            && !variable("OTEL_RESOURCE_ATTRIBUTES").contains("service.name=")
        {
            resource = resource.with_service_name("eraspan");
        }
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build();
        _ = TRACER.set(provider.tracer("eraspan"));
        SpanExport(Some(provider))
    }
}

impl Drop for SpanExport {
    fn drop(&mut self) {
        self.0.iter().for_each(|provider| _ = provider.shutdown_with_timeout(FLUSH_TIMEOUT));
    }
}

/// The attributes that say how a server is reached.
pub(super) fn transport_attributes(options: &UpstreamOptions) -> Vec<KeyValue> {
    if !options.is_url() {
        return vec![KeyValue::new("network.transport", "pipe")];
    }
    vec![
        KeyValue::new("network.transport", "tcp"),
        KeyValue::new("network.protocol.name", "http"),
        KeyValue::new("server.address", options.name().trim_matches(['[', ']']).to_owned()),
    ]
}

/// One request to a server, by OpenTelemetry's conventions for MCP clients. It has no arguments and no result in it.
pub(crate) struct Span(Box<Context>);

impl Span {
    /// Continues the trace in the request's `_meta`, and puts this span there as the server's parent.
    pub fn start(server: &str, transport: &[KeyValue], request: &mut Request) -> Option<Span> {
        let (tracer, propagator) = (TRACER.get()?, TraceContextPropagator::new());
        let meta = request.meta().unwrap_or_default();
        let carried: HashMap<String, String> =
            CARRIED.iter().filter_map(|key| Some((key.to_string(), meta.str(key)?.into_owned()))).collect();
        let parent = propagator.extract_with_context(&Context::new(), &carried);
        let mut name = format!("{:.100}", request.method());
        let mut attributes = vec![
            KeyValue::new("mcp.method.name", name.clone()),
            KeyValue::new("eraspan.server", server.to_owned()),
        ];
        attributes.extend_from_slice(transport);
        if request.method() == method::CALL_TOOL {
            attributes.push(KeyValue::new("gen_ai.operation.name", "execute_tool"));
        }
        // A URI may hold data, so only names are recorded.
        let key = match request.method() {
            method::CALL_TOOL => Some("gen_ai.tool.name"),
            method::GET_PROMPT => Some("gen_ai.prompt.name"),
            _ => None,
        };
        if let Some((key, target)) = key.zip(request.target()) {
            attributes.push(KeyValue::new(key, format!("{target:.200}")));
            name = format!("{name} {target:.200}");
        }
        let span = tracer
            .span_builder(name)
            .with_kind(SpanKind::Client)
            .with_attributes(attributes)
            .start_with_context(tracer, &parent);
        let (context, mut own) = (parent.with_span(span), HashMap::<String, String>::new());
        propagator.inject_context(&context, &mut own);
        if let Some(traceparent) = own.remove(CARRIED[0]) {
            request.params_mut().edit("_meta", |meta| meta.set(CARRIED[0], traceparent));
        }
        Some(Span(Box::new(context)))
    }

    /// The status has no message of the server's, since that may quote the arguments.
    pub fn end(self, ending: Ending, error: Option<&Error>) {
        let span = self.0.span();
        span.set_attribute(KeyValue::new("eraspan.outcome", ending.name()));
        if ending.is_error() {
            let code = error.and_then(Error::rpc).map(|rpc| rpc.code().to_string());
            if let Some(code) = &code {
                span.set_attribute(KeyValue::new("rpc.response.status_code", code.clone()));
            }
            let class = error.map_or(ending.name(), failure_class);
            span.set_attribute(KeyValue::new("error.type", code.unwrap_or_else(|| class.into())));
            span.set_status(Status::error(ending.name()));
        }
        span.end();
    }
}

/// The `error.type` of a request that got no answer.
fn failure_class(error: &Error) -> &'static str {
    match error.kind() {
        ErrorKind::Timeout => "timeout",
        ErrorKind::Unreachable => "unreachable",
        ErrorKind::Unauthorized => "unauthorized",
        ErrorKind::Protocol => "protocol",
        _ => "_OTHER",
    }
}

/// The exporter's HTTP, on the same TLS roots and proxy variables as a server's.
#[derive(Debug, Default)]
struct Collector {
    is_failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        // The exporter has a thread of its own, with no runtime.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let sent = runtime.block_on(async { tokio::time::timeout(EXPORT_TIMEOUT, post(request)).await? });
        runtime.shutdown_background();
        let failure = match &sent {
            Ok(response) => {
                (!response.status().is_success()).then(|| format!("it answered HTTP {}", response.status()))
            }
            Err(error) => Some(error.to_string()),
        };
        if let (false, Some(why)) = (self.is_failing.swap(failure.is_some(), Ordering::Relaxed), failure) {
            tracing::warn!("spans are not reaching the collector: {why}");
        }
        sent
    }
}

async fn post(request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
    Ok(eraspan_upstream::net::fetch(&request.uri().to_string().parse()?, request, MAX_REPLY_BYTES).await?)
}
