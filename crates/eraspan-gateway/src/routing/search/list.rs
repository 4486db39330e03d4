//! The short list: our four tools, and those that an entry's `alwaysList` matches.

use std::collections::HashSet;

use eraspan::{Caller, Json, ListKind, Object, Outcome, Request, Result, RpcError, Service};
use eraspan_core::printable;
use serde_json::{Value, json};

use super::arguments::{DEFAULT_LIMIT, MAX_LIMIT};
use super::snapshot::Snapshot;
use super::{CALL, CALL_READ_ONLY, DESCRIBE, OWN_TOOLS, SEARCH, Search, is_for_the_model};
use crate::apps;
use crate::routing::view::View;
use crate::tasks::has_legacy_tasks;

/// Some hosts cut a description short at 2,048 characters.
const MAX_SERVER_NAME_BYTES: usize = 1_500;
const FIELD: &str = "tools";

impl Search {
    pub(super) async fn list_tools(&self, request: Request, caller: &Caller) -> Result<Object> {
        if request.params().present("cursor").is_some_and(|cursor| cursor.as_str().as_deref() != Some("")) {
            return Err(RpcError::invalid_params("lists come whole here, so ask again with no cursor").into());
        }
        let (view, _) = self.combined.view(caller);
        let (mut tools, mut result) = (own_tools(&view, caller), Object::new());
        // Without `alwaysList` no server is waited for. If all have failed, a search says why.
        if view.allowed(caller).any(|server| view.members[server].server.always_listed().is_some())
            && let Ok(Outcome::Complete(all)) = self.combined.call(request, caller).await
        {
            result = all.result().clone();
            tools.extend(always_listed(&view, result.array(FIELD).unwrap_or_default(), caller));
            self.warn_of_unmet_patterns(&view);
        }
        self.prepare_model(caller);
        Ok(result.with(FIELD, Json::array(tools)))
    }

    fn warn_of_unmet_patterns(&self, view: &View) {
        for server in view.members.iter().map(|member| &member.server) {
            let Some(globs) = server.always_listed() else { continue };
            let Some(tools) = server.last_listed(ListKind::Tools) else { continue };
            for warning in globs.unmet(&tools).filter(|warning| self.warned.lock().insert((*warning).into()))
            {
                tracing::warn!("{}", printable(&format!("server \"{}\": {warning}", server.name)));
            }
        }
    }

    /// A host lists long before its model searches, and the tools can be embedded in that time.
    fn prepare_model(&self, caller: &Caller) {
        let (Some(model), Ok(turn)) = (self.model.clone(), self.preparing.clone().try_acquire_owned()) else {
            return;
        };
        let (view, caller) = self.combined.view(caller);
        let (indexes, caller) = (self.indexes.clone(), caller.into_owned());
        tokio::spawn(async move {
            let _turn = turn;
            if let Ok(snapshot) = Snapshot::take(&view, &indexes, &caller).await {
                model.prepare(&snapshot.index);
            }
        });
    }
}

/// A listed tool's view needs the tools that are only for its app, because some hosts call only what is listed.
fn always_listed(view: &View, all: Vec<Json>, caller: &Caller) -> Vec<Json> {
    let table = view.table_for(ListKind::Tools, caller).clone();
    let (mut listed, mut for_apps, mut with_views) = (Vec::new(), Vec::new(), HashSet::new());
    for definition in all {
        let tool = definition.to_object().unwrap_or_default();
        let name = tool.str("name").filter(|name| !OWN_TOOLS.contains(&&**name));
        let Some(route) = name.and_then(|name| table.route(&name)) else { continue };
        let Some(globs) = view.members[route.server].server.always_listed() else { continue };
        if !is_for_the_model(&tool) {
            for_apps.push((route.server, globs.matches(&route.key), definition));
        } else if globs.matches(&route.key) {
            if !apps::views(&tool).is_empty() {
                with_views.insert(route.server);
            }
            listed.push(definition);
        }
    }
    for_apps.retain(|(server, is_matched, _)| {
        apps::are_shown_by(caller) && (*is_matched || with_views.contains(server))
    });
    listed.into_iter().chain(for_apps.into_iter().map(|(.., definition)| definition)).collect()
}

/// The names of these servers, as far as there is room.
pub(super) fn server_names(view: &View, servers: impl Iterator<Item = usize>) -> String {
    let (mut shown, mut bytes, mut left_out) = (Vec::new(), 0, 0);
    for name in servers.map(|server| printable(&view.members[server].server.name)) {
        bytes += name.len() + ", ".len();
        if bytes <= MAX_SERVER_NAME_BYTES { shown.push(name) } else { left_out += 1 }
    }
    if left_out > 0 {
        shown.push(format!("and {left_out} more"));
    }
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}

/// In the order of [`OWN_TOOLS`].
pub(super) fn own_tools(view: &View, caller: &Caller) -> Vec<Json> {
    let object = |properties, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
    let reads_only = || json!({"readOnlyHint": true, "openWorldHint": false});
    let search = json!({
        "name": SEARCH,
        "description": format!(
            "Finds tools. Most of the tools here are not listed, so search before you decide that something cannot be \
             done. Gives the best matches' signatures and the first one's input schema. Run a match with {CALL}, or \
             with {CALL_READ_ONLY} if it is marked [read-only]. Servers: {}.",
            server_names(view, view.allowed(caller))
        ),
        "inputSchema": object(json!({
            "query": {"type": "string", "description": "One thing that the tool should do, in a few words, or its name"},
            "server": {"type": "string", "description": "Searches only this server"},
            "limit": {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT},
        }), &["query"]),
        "annotations": reads_only(),
    });
    let describe = json!({
        "name": DESCRIBE,
        "description": format!("Gives the whole descriptions and schemas of tools that {SEARCH} found."),
        "inputSchema": object(json!({"names": {"type": "array", "items": {"type": "string"}}}), &["names"]),
        "annotations": reads_only(),
    });
    let calling = |name: &str, description: String, annotations: Value| {
        let properties = json!({
            "name": {"type": "string", "description": "The tool's name"},
            "arguments": {"type": "object", "description": "The tool's own arguments", "additionalProperties": true},
        });
        let mut tool = json!({
            "name": name,
            "description": description,
            "inputSchema": object(properties, &["name", "arguments"]),
            "annotations": annotations,
        });
        if has_legacy_tasks(caller) {
            tool["execution"] = json!({"taskSupport": "optional"});
        }
        tool
    };
    let call = calling(
        CALL,
        format!("Calls any tool that {SEARCH} found."),
        json!({"readOnlyHint": false, "destructiveHint": true}),
    );
    let call_read_only = calling(
        CALL_READ_ONLY,
        format!("Calls a tool that {SEARCH} marks [read-only], and refuses any other. Prefer it for those."),
        json!({"readOnlyHint": true}),
    );
    [search, describe, call, call_read_only].map(Json::from).into()
}
