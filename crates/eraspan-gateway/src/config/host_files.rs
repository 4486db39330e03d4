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
    of_users().into_iter().filter(|(_, file)| file.is_file()).collect()
}

/// The same, whether or not they exist.
pub(super) fn of_users() -> Vec<(&'static str, PathBuf)> {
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
    files.map(|(host, file)| (host, with_system_separators(&file))).into()
}

/// The names in this file are written with `/`, and a user of Windows should not be shown both kinds in one path.
fn with_system_separators(path: &Path) -> PathBuf {
    path.components().collect()
}

fn claude_folder(home: &Path) -> PathBuf {
    moved("CLAUDE_CONFIG_DIR").unwrap_or(home.join(".claude"))
}

/// The user's files that may have hooks, each with the name of its host.
pub(super) fn with_hooks() -> Vec<(&'static str, PathBuf)> {
    let Some(home) = own_file::home() else { return Vec::new() };
    vec![
        ("Claude Code", claude_folder(&home).join("settings.json")),
        ("Codex", moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("hooks.json")),
        ("Cursor", home.join(".cursor").join("hooks.json")),
    ]
}

fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let files = folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
    let mut files: Vec<PathBuf> = files.filter(|file| document::has_extension(file, extension)).collect();
    files.sort();
    files
}

fn in_each(folders: &[PathBuf], names: &[&str]) -> Vec<PathBuf> {
    folders
        .iter()
        .flat_map(|folder| names.iter().map(|name| with_system_separators(&folder.join(name))))
        .collect()
}

/// A host's files with rules that reading its servers does not apply, such as an administrator's. Some may not exist.
pub(super) fn with_other_rules(dialect: Dialect, project: &[PathBuf]) -> Vec<PathBuf> {
    let of_host = |files: Vec<(&str, PathBuf)>, host: &str| -> Vec<PathBuf> {
        files.into_iter().filter(|(name, _)| *name == host).map(|(_, file)| file).collect()
    };
    let beside = |host: &str, name: &str| -> Vec<PathBuf> {
        of_host(of_users(), host).iter().map(|file| file.with_file_name(name)).collect()
    };
    let managed = |unix: &str, elsewhere: &str| match std::env::consts::OS {
        "macos" => Path::new("/Library/Application Support").join(elsewhere),
        "windows" => Path::new(r"C:\Program Files").join(elsewhere),
        _ => Path::new("/etc").join(unix),
    };
    match dialect {
        Dialect::ClaudeCode => vec![managed("claude-code", "ClaudeCode").join("managed-settings.json")],
        Dialect::Codex => {
            let managed = vec!["/etc/codex/requirements.toml".into()];
            [of_host(with_hooks(), "Codex"), in_each(project, &[".codex/hooks.json"]), managed].concat()
        }
        Dialect::Gemini => {
            let system = if cfg!(windows) {
                r"C:\ProgramData\gemini-cli".into()
            } else {
                managed("gemini-cli", "GeminiCli")
            };
            let folders = [vec![system.join("policies")], in_each(project, &[".gemini/policies"])].concat();
            let policies = folders.iter().flat_map(|folder| files_in(folder, "toml"));
            policies.chain([system.join("settings.json")]).collect()
        }
        Dialect::Cursor => {
            [beside("Cursor", "cli-config.json"), in_each(project, &[".cursor/cli.json"])].concat()
        }
        Dialect::Windsurf => {
            [beside("Windsurf", "config.json"), in_each(project, &[".devin/config.json"])].concat()
        }
        Dialect::VsCode => {
            [beside("VS Code", "settings.json"), in_each(project, &[".vscode/settings.json"])].concat()
        }
        _ => Vec::new(),
    }
}

/// The Markdown files that define a host's further agents.
pub(super) fn agent_definitions(dialect: Dialect, project: &[PathBuf]) -> Vec<PathBuf> {
    let home = own_file::home().unwrap_or_default();
    let (user, in_project) = match dialect {
        Dialect::ClaudeCode => (Some(claude_folder(&home)), ".claude"),
        Dialect::OpenCode => {
            let file = of_users().into_iter().find(|(host, _)| *host == "OpenCode");
            (file.and_then(|(_, file)| Some(file.parent()?.to_owned())), ".opencode")
        }
        _ => return Vec::new(),
    };
    let folders = [Vec::from_iter(user), in_each(project, &[in_project])].concat();
    in_each(&folders, &["agents", "agent"]).iter().flat_map(|folder| files_in(folder, "md")).collect()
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

/// A path with no link and no `..` in it, as a host would know it. On Windows that is without the prefix `\\?\`.
pub(super) fn resolved(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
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
    let in_project = |names: &[&str]| in_each(project, names);
    let beside = |name: &str| [file.with_file_name(name), resolved(file).with_file_name(name)];
    let home = own_file::home().unwrap_or_default();
    let user_files =
        |host| installed().into_iter().filter(move |(name, _)| *name == host).map(|(_, file)| file);
    match dialect {
        Dialect::ClaudeCode => {
            let user = claude_folder(&home).join("settings.json");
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
            let enablement = "mcp-server-enablement.json";
            [user.join("settings.json"), user.join(enablement)]
                .into_iter()
                .chain(in_project(&[".gemini/settings.json"]))
                .chain(beside(enablement))
                .chain(files_in(&user.join("policies"), "toml"))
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
