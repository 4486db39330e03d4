//! One server's tools and log, which the status page shows on request.

use eraspan::{Entry, Json, Object};

use super::COUNT_TIMEOUT;
use crate::ServerLog;
use crate::server::ManagedServer;

const LOG_LINES: usize = 100;
const LOG_BYTES: u64 = 64 << 10;

/// It starts nothing, so `tools` is null for a server that has never run.
pub(super) async fn of(server: &ManagedServer) -> Object {
    let tools = tokio::time::timeout(COUNT_TIMEOUT, server.known_tools()).await.ok().flatten();
    let log =
        ServerLog::of(&server.name).filter(|_| server.pool().is_some_and(|pool| pool.options.is_command()));
    let lines = match log {
        Some(mut log) => tokio::task::spawn_blocking(move || log.tail(LOG_LINES, LOG_BYTES)).await.ok(),
        None => None,
    };
    let lines =
        lines.map(|read| read.unwrap_or_else(|error| vec![format!("The log cannot be read: {error}")]));
    Object::new()
        .with("tools", tools.map_or(Json::NULL, |tools| Json::array(tools.entries().iter().map(summary))))
        .with("log", lines.map_or(Json::NULL, Json::array))
}

fn summary(tool: &Entry) -> Object {
    let definition = tool.definition().to_object().unwrap_or_default();
    let description = definition.str("description").unwrap_or_default();
    let first_line = description.trim().lines().next().unwrap_or_default();
    Object::new().with("name", tool.key()).with("description", format!("{first_line:.300}"))
}
