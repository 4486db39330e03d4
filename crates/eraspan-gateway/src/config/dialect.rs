//! Detects which host a config file is for, and so what its variables and its `timeout` mean.

use std::path::Path;

use super::document::Node;
use super::variables::{self, PLACES, is_name_character, literal};
use super::{host_files, layout};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    /// Ours, and any other file with `mcpServers`.
    Common,
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    VsCode,
    Windsurf,
    Gemini,
    Cline,
    Zed,
    Codex,
    OpenCode,
    Copilot,
    Kiro,
}

/// Where a file can keep its servers, and whose file it then is.
pub(super) const ROOTS: [(&[&str], Dialect); 7] = [
    (&["mcpServers"], Dialect::Common),
    (&["servers"], Dialect::VsCode),
    (&["mcp", "servers"], Dialect::VsCode),
    (&["mcp.servers"], Dialect::VsCode),
    (&["context_servers"], Dialect::Zed),
    (&["mcp_servers"], Dialect::Codex),
    (&["mcp"], Dialect::OpenCode),
];

/// The folders in which hosts keep a workspace's config.
const HOST_FOLDERS: [&str; 12] = [
    ".vscode",
    ".cursor",
    ".gemini",
    ".roo",
    ".codex",
    ".zed",
    ".opencode",
    ".windsurf",
    ".devin",
    ".claude",
    ".claude-plugin",
    ".copilot",
];

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// What an absolute config file's relative paths start from.
pub(super) fn workspace(file: &Path) -> &Path {
    let folder = file.parent().unwrap_or(file);
    let depth = if folder.ends_with(".kiro/settings") {
        2
    } else {
        usize::from(HOST_FOLDERS.contains(&name(folder).as_str()) || file.ends_with(".github/mcp.json"))
    };
    folder.ancestors().nth(depth).unwrap_or(folder)
}

impl Dialect {
    /// The root keys that hold servers in this absolute file, the one that counts first.
    pub fn detect(file: &Path, root: &Node) -> Vec<(&'static [&'static str], Dialect)> {
        // Gemini and VS Code keep settings under "mcp", where OpenCode keeps servers.
        let holds_servers = |keys: &[&str], node: &Node| match keys {
            ["mcp"] => node.members().iter().any(|(_, node)| layout::is_server(node)),
            ["mcp", _] => !layout::is_server(node),
            _ => true,
        };
        let found =
            ROOTS.iter().filter(|(keys, _)| root.at(keys).is_some_and(|node| holds_servers(keys, node)));
        let by_path = match Dialect::by_path(file) {
            // A link to a host's file is that host's file.
            Dialect::Common => Dialect::by_path(&host_files::resolved(file)),
            dialect => dialect,
        };
        let refine = |dialect| if dialect == Dialect::Common { by_path } else { dialect };
        let mut found: Vec<_> = found.map(|(keys, dialect)| (*keys, refine(*dialect))).collect();
        found.sort_by_key(|(keys, _)| {
            root.at(keys).is_some_and(|node| node.is_table() && node.members().is_empty())
        });
        found
    }

    pub fn by_path(file: &Path) -> Dialect {
        match (name(file.parent().unwrap_or(file)).as_str(), name(file).as_str()) {
            (_, "claude_desktop_config.json") => Dialect::ClaudeDesktop,
            (_, ".mcp.json" | ".claude.json") => Dialect::ClaudeCode,
            (_, "cline_mcp_settings.json" | "mcp_settings.json") | (".roo", _) => Dialect::Cline,
            (".claude-plugin", _) => Dialect::ClaudeCode,
            ("settings", _) if file.parent().is_some_and(|folder| folder.ends_with(".kiro/settings")) => {
                Dialect::Kiro
            }
            (".cursor", _) => Dialect::Cursor,
            (".gemini", _) => Dialect::Gemini,
            (_, "mcp_config.json") => Dialect::Windsurf,
            (_, "mcp-config.json") | (".github", "mcp.json") => Dialect::Copilot,
            _ => Dialect::Common,
        }
    }

    /// How many milliseconds a bare `timeout` counts in, if that is known.
    pub fn timeout_unit(self) -> Option<f64> {
        match self {
            Dialect::ClaudeCode | Dialect::Gemini | Dialect::OpenCode | Dialect::Copilot => Some(1.0),
            Dialect::Cline | Dialect::Zed => Some(1_000.0),
            _ => None,
        }
    }

    pub fn has_variables(self) -> bool {
        !matches!(self, Dialect::ClaudeDesktop | Dialect::Zed | Dialect::Codex)
    }

    /// A string of this key, with its variables in our own form.
    pub fn respell(self, key: &str, text: &str) -> String {
        match self {
            Dialect::ClaudeDesktop | Dialect::Zed | Dialect::Codex => literal(text),
            Dialect::OpenCode => literal(text).replace("{env:", "${env:").replace("{file:", "${file:"),
            // Gemini leaves an unset variable as it is written, and a shell in the arguments relies on that.
            Dialect::Gemini if key == "args" => replace_bare(&keep_braced_if_unset(text), keep_bare_if_unset),
            Dialect::Gemini => replace_bare(text, |name| format!("${{{name}}}")),
            Dialect::Copilot if matches!(key, "env" | "headers") => replace_bare(text, keep_bare_if_unset),
            // These hosts leave a plain `${VAR}` alone, and a shell or a bridge in the arguments relies on that.
            Dialect::Cursor | Dialect::VsCode | Dialect::Windsurf | Dialect::Cline if key == "args" => {
                variables::replace(text, |name| is_plain(name).then(|| literal(&format!("${{{name}}}"))))
            }
            _ => text.to_owned(),
        }
    }
}

/// Whether the inside of a `${…}` is just the name of an environment variable.
fn is_plain(reference: &str) -> bool {
    reference.chars().all(is_name_character) && !PLACES.contains(&reference)
}

/// Gives each `${VAR}` its own spelling as a default.
fn keep_braced_if_unset(text: &str) -> String {
    variables::replace(text, |name| {
        is_plain(name).then(|| format!("${{{name}:-{}}}", literal(&format!("${{{name}}}"))))
    })
}

fn keep_bare_if_unset(name: &str) -> String {
    format!("${{{name}:-${name}}}")
}

/// Replaces each `$VAR` by what `replacement` makes of its name.
fn replace_bare(text: &str, replacement: impl Fn(&str) -> String) -> String {
    let mut pieces = text.split('$');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let (name, rest) = piece.split_at(piece.find(|next| !is_name_character(next)).unwrap_or(piece.len()));
        if name.starts_with(|first: char| !first.is_ascii_digit()) {
            format!("{text}{}{rest}", replacement(name))
        } else {
            format!("{text}${piece}")
        }
    })
}
