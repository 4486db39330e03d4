//! Serves the status page, `/status`, `/metrics`, restarts, hooks and the OAuth metadata.

mod details;
mod metrics;
mod status;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use eraspan::{Json, Object};
use eraspan_cluster::SharedStore;
use eraspan_context::{Runtime, is_hook_request};
use eraspan_edge::http::{Access, Page};
use futures_util::future::join_all;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, Response, StatusCode};
use parking_lot::Mutex;

pub use self::status::ServerStatus;
use crate::access::{Gate, METRICS_PATH};
use crate::context;
use crate::routing::ServerSet;
use crate::server::ManagedServer;
use crate::telemetry::timestamp;

const SHOWN_EVENTS: usize = 50;
/// A server that is slow to list its tools must not hold up the status of the others.
const COUNT_TIMEOUT: Duration = Duration::from_secs(1);
/// A page of another site cannot send it without asking first, and is refused when it asks.
const RESTART_HEADER: &str = "x-eraspan-restart";
const TEXT: &str = "text/plain; charset=utf-8";

/// The parts of a gateway that these paths show or change.
pub(crate) struct Admin {
    pub server_set: Arc<Mutex<ServerSet>>,
    pub gate: Option<Arc<Gate>>,
    pub store: Option<SharedStore>,
    /// Made for the first hook that reports. It has the gateway's store, and like `eraspan hook` no providers.
    pub hooks: OnceLock<Runtime>,
}

impl Admin {
    fn servers(&self) -> Arc<[Arc<ManagedServer>]> {
        self.server_set.lock().servers.clone()
    }
}

/// Nothing means that the path is none of ours, or that the edge should refuse the request.
pub(crate) async fn respond(admin: Arc<Admin>, request: Page) -> Option<Response<String>> {
    if is_hook_request(&request) {
        let runtime = admin.hooks.get_or_init(|| context::runtime(&[], admin.store.as_ref()));
        return Some(runtime.respond_to_hook(request).await);
    }
    let Page { head, access, counts, .. } = request;
    let (path, is_get) = (head.uri.path(), matches!(head.method, Method::GET | Method::HEAD));
    if let Some(metadata) = admin.gate.as_ref().and_then(|gate| gate.metadata(&head)).filter(|_| is_get) {
        return Some(Page::response(StatusCode::OK, "application/json", metadata.to_string()));
    }
    match (path, &access) {
        ("/", _) if is_get => page(access),
        (_, Access::Refused(_)) => None,
        ("/status", _) if is_get => Some(Page::response(
            StatusCode::OK,
            "application/json",
            status(&admin, &access).await.to_string(),
        )),
        (METRICS_PATH, _) if is_get => {
            let accepted = head
                .headers
                .get(header::ACCEPT)
                .and_then(|accepted| accepted.to_str().ok())
                .unwrap_or_default();
            let text = metrics::text(&admin, counts).ok()?;
            let (kind, text) = match accepted.contains("openmetrics") {
                true => ("application/openmetrics-text; version=1.0.0; charset=utf-8", text),
                false => ("text/plain; version=0.0.4; charset=utf-8", metrics::to_plain_format(&text)),
            };
            Some(Page::response(StatusCode::OK, kind, text))
        }
        _ => {
            let (name, action) = path.strip_prefix("/servers/")?.rsplit_once('/')?;
            let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
            match action {
                "restart" => {
                    let (status, said) = restart(&admin, &head, &name);
                    Some(Page::response(status, TEXT, said.into()))
                }
                "details" if is_get => {
                    let server = admin.servers().iter().find(|server| server.name == name)?.clone();
                    Some(Page::response(
                        StatusCode::OK,
                        "application/json",
                        details::of(&server).await.to_string(),
                    ))
                }
                _ => None,
            }
        }
    }
}

/// It holds no data, so it is also the body of a refusal, where it asks for the token.
fn page(access: Access) -> Option<Response<String>> {
    let nonce = eraspan_core::random_token().ok()?;
    let html = include_str!("page.html")
        .replace("{{nonce}}", &nonce)
        .replace("{{style}}", include_str!("page.css"))
        .replace("{{script}}", include_str!("page.js"));
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; \
         frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    );
    let mut page = Page::response(StatusCode::OK, "text/html; charset=utf-8", html);
    page.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy.try_into().ok()?);
    if let Access::Refused(denial) = access {
        *page.status_mut() = denial.status;
        page.headers_mut().extend(denial.header);
    }
    Some(page)
}

async fn status(admin: &Admin, access: &Access) -> Object {
    let servers = join_all(admin.servers().iter().map(|server| live_status(server, access))).await;
    let events = admin.server_set.lock().facilities.events.clone();
    Object::new()
        .with("version", env!("CARGO_PKG_VERSION"))
        .with("servers", Json::array(servers))
        .with("clients", events.activity().clients())
        .with("calls", events.activity().calls())
        .with("events", events.recent(SHOWN_EVENTS, None).get("events").unwrap_or(Json::NULL))
}

async fn live_status(server: &ManagedServer, access: &Access) -> Object {
    let tools = tokio::time::timeout(COUNT_TIMEOUT, server.known_tools()).await.ok().flatten();
    let tools = tools.map(|tools| tools.entries().len());
    let (status, meter) = (ServerStatus { tools, ..ServerStatus::of(server) }, &server.meter);
    let mut json = status.to_json().with("calls", meter.calls()).with("errors", meter.errors());
    if let Some(error) = status.error.filter(|_| !matches!(access, Access::Open)) {
        json.set("error", error.summary());
    }
    let last_error = meter
        .reporter
        .last_error()
        .map(|(time, message)| Object::new().with("time", timestamp(time)).with("message", message));
    json.with(
        "latencyMs",
        serde_json::Value::from(meter.mean_seconds().map(|seconds| (seconds * 1e6).round() / 1e3)),
    )
    .with("lastError", last_error.map_or(Json::NULL, Json::from))
}

fn restart(admin: &Admin, head: &Parts, name: &str) -> (StatusCode, &'static str) {
    let text = |name| head.headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    let is_own_page = text(header::ORIGIN)
        .is_none_or(|origin| origin.split_once("://").map(|(_, host)| host) == text(header::HOST));
    if head.method != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, "a restart needs POST\n");
    }
    if !is_own_page || !head.headers.contains_key(RESTART_HEADER) {
        return (
            StatusCode::FORBIDDEN,
            "a restart needs the header X-Eraspan-Restart, and must not come from another site\n",
        );
    }
    match admin.servers().iter().find(|server| server.name == name).map(|server| server.restart()) {
        Some(true) => (StatusCode::ACCEPTED, "restarting\n"),
        Some(false) => (
            StatusCode::CONFLICT,
            "its entry in the config is wrong; correct that, and it starts by itself\n",
        ),
        None => (StatusCode::NOT_FOUND, "there is no such server\n"),
    }
}
