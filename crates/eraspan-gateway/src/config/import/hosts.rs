//! Where the hosts keep a project's config, and the entry with which each starts eraspan.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::config::dialect::Dialect;

/// The hosts' files in a workspace. They are imported only by name or on request.
const WORKSPACE_FILES: [&str; 11] = [
    ".mcp.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".gemini/settings.json",
    ".roo/mcp.json",
    ".zed/settings.json",
    ".codex/config.toml",
    ".kiro/settings/mcp.json",
    ".github/mcp.json",
    "opencode.json",
    "opencode.jsonc",
];

pub(super) fn in_working_directory() -> impl Iterator<Item = PathBuf> {
    WORKSPACE_FILES.iter().map(PathBuf::from).filter(|file| file.is_file())
}

/// What takes the place of a host's entries. It names the config, since a host's environment is not the shell's.
pub(super) fn pointer(dialect: Dialect, binary: &Path, config: &Path) -> String {
    let (binary, config) = (binary.to_string_lossy(), config.to_string_lossy());
    let (command, args) = (json!(binary), format!("\"stdio\", \"--config\", {}", json!(config)));
    match dialect {
        Dialect::Codex => format!("[mcp_servers.eraspan]\ncommand = {command}\nargs = [{args}]"),
        Dialect::OpenCode => format!(r#""eraspan": {{ "type": "local", "command": [{command}, {args}] }}"#),
        Dialect::Copilot => {
            format!(
                r#""eraspan": {{ "type": "local", "command": {command}, "args": [{args}], "tools": ["*"] }}"#
            )
        }
        Dialect::VsCode => {
            format!(r#""eraspan": {{ "type": "stdio", "command": {command}, "args": [{args}] }}"#)
        }
        _ => format!(r#""eraspan": {{ "command": {command}, "args": [{args}] }}"#),
    }
}
