//! Where the hosts keep a project's config.

use std::path::PathBuf;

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
