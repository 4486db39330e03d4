//! Where the hosts keep their config, and the entry with which each starts eraspan.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde_json::json;

use crate::config::dialect::Dialect;
use crate::config::own_file;

/// The hosts' files in a workspace. They are never imported unless named.
const WORKSPACE_FILES: [&str; 9] = [
    ".mcp.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".gemini/settings.json",
    ".roo/mcp.json",
    ".zed/settings.json",
    ".codex/config.toml",
    "opencode.json",
    "opencode.jsonc",
];

/// The user's files that exist, each with the name of its host.
pub(super) fn installed() -> Vec<(&'static str, PathBuf)> {
    let (Some(home), Ok(base)) = (own_file::home(), etcetera::choose_base_strategy()) else {
        return Vec::new();
    };
    let config = base.config_dir();
    let apps =
        if cfg!(target_os = "macos") { home.join("Library/Application Support") } else { config.clone() };
    let xdg = if cfg!(windows) { home.join(".config") } else { config.clone() };
    let moved = |variable| std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let extensions = apps.join("Code/User/globalStorage");
    let files = [
        ("Claude Desktop", apps.join("Claude/claude_desktop_config.json")),
        ("Claude Code", moved("CLAUDE_CONFIG_DIR").unwrap_or(home.clone()).join(".claude.json")),
        ("Cursor", home.join(".cursor/mcp.json")),
        ("VS Code", apps.join("Code/User/mcp.json")),
        ("VS Code", apps.join("Code/User/settings.json")),
        ("Windsurf", home.join(".codeium/windsurf/mcp_config.json")),
        ("Gemini CLI", home.join(".gemini/settings.json")),
        ("Cline", extensions.join("saoudrizwan.claude-dev/settings/cline_mcp_settings.json")),
        ("Cline", home.join(".cline/data/settings/cline_mcp_settings.json")),
        ("Roo", extensions.join("rooveterinaryinc.roo-cline/settings/mcp_settings.json")),
        ("Zed", config.join("zed/settings.json")),
        ("Codex", moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml")),
        ("OpenCode", xdg.join("opencode/opencode.json")),
        ("OpenCode", xdg.join("opencode/opencode.jsonc")),
    ];
    files.into_iter().filter(|(_, file)| file.is_file()).collect()
}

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
        Dialect::VsCode => {
            format!(r#""eraspan": {{ "type": "stdio", "command": {command}, "args": [{args}] }}"#)
        }
        _ => format!(r#""eraspan": {{ "command": {command}, "args": [{args}] }}"#),
    }
}
