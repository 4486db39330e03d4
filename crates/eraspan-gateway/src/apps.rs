//! MCP Apps: what a tool's `_meta` says about its view, and about who may call it.

use eraspan::{Caller, Json, Object};

/// The extension with which a host says that it shows apps.
pub(crate) const EXTENSION: &str = "io.modelcontextprotocol/ui";
/// Starts the URI of every view.
pub(crate) const SCHEME: &str = "ui://";

const META: &str = "_meta";
const VIEW: &str = "resourceUri";
/// The same as `ui.resourceUri`, in the form that early servers and hosts use.
const FLAT_VIEW: &str = "ui/resourceUri";

pub(crate) fn are_shown_by(caller: &Caller) -> bool {
    caller.capabilities().declares_extension(EXTENSION)
}

/// What every host that shows apps declares.
pub(crate) fn usual_settings() -> Object {
    Object::new().with("mimeTypes", Json::array(["text/html;profile=mcp-app"]))
}

/// Whether a tool's definition says anything about apps.
pub(crate) fn is_mentioned(tool: &Object) -> bool {
    tool.object(META).is_some_and(|meta| meta.present("ui").is_some() || meta.present(FLAT_VIEW).is_some())
}

/// Whether the `model` or an `app` may call a tool. Both may unless its definition says otherwise.
pub(crate) fn is_visible_to(tool: &Object, audience: &str) -> bool {
    let visibility = || tool.object(META)?.object("ui")?.array("visibility");
    visibility().is_none_or(|all| all.iter().any(|one| one.as_str().as_deref() == Some(audience)))
}

/// The URIs of the views that a tool or a result names.
pub(crate) fn views(holder: &Object) -> Vec<String> {
    let Some(meta) = holder.object(META) else { return Vec::new() };
    let nested = meta.object("ui").and_then(|ui| ui.str(VIEW).map(String::from));
    nested.into_iter().chain(meta.str(FLAT_VIEW).map(String::from)).collect()
}

/// Replaces each view's URI for which `rename` gives another, and tells whether there was one.
pub(crate) fn rename_views(holder: &mut Object, rename: impl Fn(&str) -> Option<String>) -> bool {
    let renamed =
        |holder: &Object, key| holder.str(key).and_then(|uri| rename(&uri).filter(|new| *new != uri));
    let Some(meta) = holder.object(META) else { return false };
    let (nested, flat) = (meta.object("ui").and_then(|ui| renamed(&ui, VIEW)), renamed(&meta, FLAT_VIEW));
    if let Some(uri) = &nested {
        holder.edit(META, |meta| meta.edit("ui", |ui| ui.set(VIEW, uri.as_str())));
    }
    if let Some(uri) = &flat {
        holder.edit(META, |meta| meta.set(FLAT_VIEW, uri.as_str()));
    }
    nested.is_some() || flat.is_some()
}

/// The same tool for apps alone, with no view.
pub(crate) fn for_apps_only(mut tool: Object) -> Object {
    tool.edit(META, |meta| {
        meta.remove(FLAT_VIEW);
        meta.edit("ui", |ui| {
            ui.remove(VIEW);
            ui.set("visibility", Json::array(["app"]));
        });
    });
    tool
}
