//! Where the hosts keep the user's servers, and their rules about them.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::dialect::{self, Dialect};
use super::{document, nesting, own_file};

/// The folder to which a variable moves a host's files.
fn moved(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

fn copilot_folder(home: &Path) -> PathBuf {
    moved("COPILOT_HOME").unwrap_or(home.join(".copilot"))
}

/// The user's files that exist, each with the name of its host.
pub(super) fn installed() -> Vec<(&'static str, PathBuf)> {
    let (Some(home), Ok(base)) = (own_file::home(), etcetera::choose_base_strategy()) else {
        return Vec::new();
    };
    let config = base.config_dir();
    let apps =
        if cfg!(target_os = "macos") { home.join("Library/Application Support") } else { config.clone() };
    let xdg = if cfg!(windows) { home.join(".config") } else { config.clone() };
    let extensions = apps.join("Code/User/globalStorage");
    let files = [
        ("Claude Desktop", apps.join("Claude/claude_desktop_config.json")),
        ("Claude Code", moved("CLAUDE_CONFIG_DIR").unwrap_or(home.clone()).join(".claude.json")),
        ("Cursor", home.join(".cursor/mcp.json")),
        ("VS Code", apps.join("Code/User/mcp.json")),
        ("VS Code", apps.join("Code/User/settings.json")),
        ("Windsurf", home.join(".codeium/windsurf/mcp_config.json")),
        ("Windsurf", config.join("devin/mcp_config.json")),
        ("Gemini CLI", moved("GEMINI_CLI_HOME").unwrap_or(home.clone()).join(".gemini/settings.json")),
        ("Cline", extensions.join("saoudrizwan.claude-dev/settings/cline_mcp_settings.json")),
        ("Cline", home.join(".cline/data/settings/cline_mcp_settings.json")),
        ("Roo", extensions.join("rooveterinaryinc.roo-cline/settings/mcp_settings.json")),
        ("Zed", config.join("zed/settings.json")),
        ("Codex", moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml")),
        ("OpenCode", xdg.join("opencode/opencode.json")),
        ("OpenCode", xdg.join("opencode/opencode.jsonc")),
        ("Copilot CLI", copilot_folder(&home).join("mcp-config.json")),
        ("Kiro", home.join(".kiro/settings/mcp.json")),
    ];
    files.into_iter().filter(|(_, file)| file.is_file()).collect()
}

/// Whether this absolute file is at a host's own place for the user's servers.
pub(super) fn is_user_file(file: &Path) -> bool {
    let workspace = dialect::workspace(file);
    let is_home = own_file::home().is_some_and(|home| nesting::is_same_file(&home, workspace));
    is_home && file.parent() != Some(workspace)
        || installed().iter().any(|(_, known)| nesting::is_same_file(known, file))
}

/// The name of the Claude Code plugin that this file belongs to, by the plugin's manifest.
pub(super) fn plugin_name(file: &Path) -> Option<String> {
    let manifest = dialect::workspace(&std::path::absolute(file).ok()?).join(".claude-plugin/plugin.json");
    Some(document::read(&manifest).ok()?.at(&["name"])?.as_str()?.to_owned())
}

/// A path with no link and no `..` in it, as a host would know it.
pub(super) fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The folders whose settings hold for a host that runs in `folder`: all up to the root of its repository.
pub(super) fn project_folders(folder: &Path, dialect: Dialect) -> Vec<PathBuf> {
    let folder = resolved(folder);
    let depth = folder.ancestors().position(|folder| folder.join(".git").exists());
    // Outside a repository, OpenCode searches all the way up.
    let count = depth.map_or(if dialect == Dialect::OpenCode { usize::MAX } else { 1 }, |depth| depth + 1);
    folder.ancestors().take(count).map(Path::to_owned).collect()
}

/// The files whose rules a host applies to the servers of `file`, in a project with these folders. Some may not exist.
pub(super) fn with_rules(dialect: Dialect, file: &Path, project: &[PathBuf]) -> Vec<PathBuf> {
    let in_project = |names: &[&str]| -> Vec<PathBuf> {
        project.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
    };
    let beside = |name: &str| [file.with_file_name(name), resolved(file).with_file_name(name)];
    let home = own_file::home().unwrap_or_default();
    let user_files =
        |host| installed().into_iter().filter(move |(name, _)| *name == host).map(|(_, file)| file);
    match dialect {
        Dialect::ClaudeCode => {
            let user = moved("CLAUDE_CONFIG_DIR").unwrap_or(home.join(".claude")).join("settings.json");
            let local = in_project(&[".claude/settings.json", ".claude/settings.local.json"]);
            user_files("Claude Code").chain([user]).chain(local).collect()
        }
        Dialect::Copilot => {
            let names = ["settings.json", "config.json"];
            let mut files = names.map(|name| copilot_folder(&home).join(name)).to_vec();
            // Files of these names in `.github` are not Copilot's.
            if !file.ends_with(".github/mcp.json") {
                files.extend(names.into_iter().flat_map(beside));
            }
            files.into_iter().chain(in_project(&[".github/copilot/settings.json"])).collect()
        }
        Dialect::Gemini => {
            let user = moved("GEMINI_CLI_HOME").unwrap_or(home).join(".gemini");
            let policies =
                user.join("policies").read_dir().into_iter().flatten().flatten().map(|file| file.path());
            let policies =
                policies.filter(|file| file.extension().is_some_and(|extension| extension == "toml"));
            let mut policies: Vec<PathBuf> = policies.collect();
            policies.sort();
            let enablement = "mcp-server-enablement.json";
            [user.join("settings.json"), user.join(enablement)]
                .into_iter()
                .chain(in_project(&[".gemini/settings.json"]))
                .chain(beside(enablement))
                .chain(policies)
                .collect()
        }
        Dialect::OpenCode => user_files("OpenCode")
            .chain(in_project(&[
                "opencode.json",
                "opencode.jsonc",
                ".opencode/opencode.json",
                ".opencode/opencode.jsonc",
            ]))
            .collect(),
        Dialect::Zed => user_files("Zed").chain(in_project(&[".zed/settings.json"])).collect(),
        Dialect::Codex => user_files("Codex").chain(in_project(&[".codex/config.toml"])).collect(),
        _ => Vec::new(),
    }
}
