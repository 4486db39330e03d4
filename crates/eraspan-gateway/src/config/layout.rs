//! Moves the servers of a file with an unusual layout under one of the usual root keys.

use std::path::Path;

use super::dialect::Dialect;
use super::document::{Node, Value};
use super::host_files;

/// Whether a table is a server's entry, and not a group of settings or of servers.
pub(super) fn is_server(node: &Node) -> bool {
    let is_set = |key| node.member(key).is_some_and(|(_, value)| !value.is_table());
    ["type", "command", "url", "enabled"].into_iter().any(is_set)
}

/// `file` is absolute. Every entry keeps its line.
pub(super) fn normalize(file: &Path, root: &mut Node) {
    let paths = [file, &host_files::resolved(file)];
    let is_named = |names: [&str; 2]| paths.iter().any(|path| names.iter().any(|name| path.ends_with(name)));
    if is_named([".mcp.json", ".github/mcp.json"]) && has_bare_servers(file, root) {
        add_root_key(root);
    } else if is_named(["opencode.json", "opencode.jsonc"]) || has_opencode_content(root) {
        flatten_opencode(root);
    }
}

/// Claude Code's plugins and Copilot's projects may list their servers at the top level.
fn has_bare_servers(file: &Path, root: &Node) -> bool {
    let roots = Dialect::detect(file, root);
    root.members().iter().any(|(_, node)| is_server(node))
        && roots.iter().all(|(keys, _)| root.at(&keys[..1]).is_some_and(is_server))
}

/// A table that may be no server also stays where it is, so that a misplaced guard is still refused.
fn add_root_key(root: &mut Node) {
    let is_entry = |(key, node): &&(String, Node)| is_server(node) || node.is_table() && key != "eraspan";
    let entries = root.members().iter().filter(is_entry).cloned().collect();
    if let Value::Table(members) = &mut root.value {
        members.retain(|(_, node)| !is_server(node));
    }
    root.set("mcpServers", Value::Table(entries));
}

/// VS Code's settings have `mcp.servers` too, but neither these types nor this schema.
fn has_opencode_content(root: &Node) -> bool {
    let servers = root.at(&["mcp", "servers"]).map_or(&[][..], Node::members);
    let mut types = servers.iter().filter_map(|(_, entry)| entry.at(&["type"])?.as_str());
    types.any(|kind| matches!(kind, "local" | "remote"))
        || root.at(&["$schema"]).and_then(Node::as_str).is_some_and(|url| url.contains("//opencode.ai/"))
}

/// OpenCode 2 has its servers under `mcp.servers` and their default timeouts under `mcp.timeout`. It still reads those
/// that stand directly under `mcp`, as in OpenCode 1.
fn flatten_opencode(root: &mut Node) {
    let Some(mcp) = root.at(&["mcp"]).filter(|mcp| mcp.is_table()) else { return };
    let setting = |key: &str| mcp.at(&[key]).filter(|node| !is_server(node));
    let is_setting = |key: &str| matches!(key, "servers" | "timeout") && setting(key).is_some();
    let flat = mcp.members().iter().filter(|(key, _)| !is_setting(key));
    let nested = setting("servers").map_or(&[][..], Node::members);
    let mut entries: Vec<_> = flat.chain(nested).cloned().collect();
    if let Some(defaults) = setting("timeout") {
        entries.iter_mut().for_each(|(_, entry)| add_default_timeouts(entry, defaults));
    }
    root.set("mcp", Value::Table(entries));
}

fn add_default_timeouts(entry: &mut Node, defaults: &Node) {
    let timeouts = match entry.at(&["timeout"]) {
        None => defaults.value.clone(),
        Some(own) if own.is_table() => Value::Table([defaults.members(), own.members()].concat()),
        Some(_) => return,
    };
    entry.set("timeout", timeouts);
}
