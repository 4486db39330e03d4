//! The hosts that can be connected, their files, and where those keep their servers.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::launch;
use crate::config::dialect::{self, Dialect};
use crate::config::edit::{Editor, at};
use crate::config::host_files;

/// A program that runs MCP servers for its user.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Host {
    /// Its name on the command line.
    pub name: &'static str,
    pub title: &'static str,
    pub(super) dialect: Dialect,
}

impl Host {
    pub const ALL: [Host; 10] = [
        Host { name: "claude-code", title: "Claude Code", dialect: Dialect::ClaudeCode },
        Host { name: "claude-desktop", title: "Claude Desktop", dialect: Dialect::ClaudeDesktop },
        Host { name: "codex", title: "Codex", dialect: Dialect::Codex },
        Host { name: "gemini", title: "Gemini CLI", dialect: Dialect::Gemini },
        Host { name: "opencode", title: "OpenCode", dialect: Dialect::OpenCode },
        Host { name: "cursor", title: "Cursor", dialect: Dialect::Cursor },
        Host { name: "vscode", title: "VS Code", dialect: Dialect::VsCode },
        Host { name: "windsurf", title: "Windsurf", dialect: Dialect::Windsurf },
        Host { name: "zed", title: "Zed", dialect: Dialect::Zed },
        Host { name: "cline", title: "Cline", dialect: Dialect::Cline },
    ];

    pub fn named(name: &str) -> Option<Host> {
        Host::ALL.into_iter().find(|host| host.name == name)
    }

    /// Where it may keep the user's servers. Some of the files may not exist.
    fn places(self) -> Vec<PathBuf> {
        host_files::of_users()
            .into_iter()
            .filter(|(title, _)| *title == self.title)
            .map(|(_, file)| file)
            .collect()
    }

    /// The user's files that exist.
    pub fn files(self) -> Vec<PathBuf> {
        self.places().into_iter().filter(|file| file.is_file()).collect()
    }

    /// Whether it has a file or a folder of its own.
    pub fn is_installed(self) -> bool {
        // Claude Code's file stands directly in the home folder.
        let has_folder =
            |file: &PathBuf| self.dialect != Dialect::ClaudeCode && file.parent().is_some_and(Path::is_dir);
        self.places().iter().any(|file| file.is_file() || has_folder(file))
    }

    /// The files that have servers, or else the one that is to get them.
    pub fn files_to_add_to(self) -> Vec<PathBuf> {
        let with_servers: Vec<PathBuf> =
            self.files().into_iter().filter(|file| !entry_names(file).is_empty()).collect();
        if with_servers.is_empty() { self.main_file().into_iter().collect() } else { with_servers }
    }

    fn main_file(self) -> Option<PathBuf> {
        let mut places = self.places();
        // VS Code moves servers out of its general settings.
        places.retain(|file| self.dialect != Dialect::VsCode || !file.ends_with("settings.json"));
        let existing = places.iter().find(|file| file.is_file());
        existing
            .or_else(|| places.iter().find(|file| file.parent().is_some_and(Path::is_dir)))
            .or(places.first())
            .cloned()
    }
}

/// The dialect of a file whose host was not named.
pub(super) fn dialect_of(editor: &Editor) -> Result<Dialect, String> {
    let by_content = Dialect::detect(editor.path(), &editor.node()?).first().map(|(_, dialect)| *dialect);
    Ok(by_content.unwrap_or_else(|| Dialect::by_path(editor.path())))
}

/// The keys that lead to a table of servers.
pub(super) type TableKeys = Vec<String>;

fn owned(keys: &[&str]) -> TableKeys {
    keys.iter().map(|key| (*key).to_owned()).collect()
}

/// The tables that have servers. The one for all projects is first.
fn tables(file: &Path, root: &Value) -> Vec<TableKeys> {
    let mut tables: Vec<TableKeys> = dialect::ROOTS.iter().map(|(keys, _)| owned(keys)).collect();
    // Claude Code's plugins list their servers at the top level.
    if file.ends_with(".mcp.json") {
        tables.push(Vec::new());
    }
    let projects = root.get("projects").and_then(Value::as_object).into_iter().flatten();
    tables.extend(projects.map(|(folder, _)| owned(&["projects", folder, "mcpServers"])));
    tables.retain(|keys| members(root, keys).any(|(_, entry)| launch::is_entry(entry)));
    tables
}

fn members<'v>(root: &'v Value, keys: &[String]) -> impl Iterator<Item = (&'v String, &'v Value)> + use<'v> {
    at(root, keys).and_then(Value::as_object).into_iter().flatten()
}

/// One server's entry in a host's file.
#[derive(Clone)]
pub(super) struct HostEntry {
    pub table: TableKeys,
    pub name: String,
    pub value: Value,
}

impl HostEntry {
    /// The project that it is for, if it is among Claude Code's servers for one project.
    pub fn project(&self) -> Option<&str> {
        if let [_, folder, _] = &self.table[..] { Some(folder) } else { None }
    }

    /// What to call it.
    pub fn label(&self) -> String {
        self.project().map_or(self.name.clone(), |folder| format!("{} (in {folder})", self.name))
    }
}

pub(super) fn entries(editor: &Editor) -> Vec<HostEntry> {
    let of_table = |table: TableKeys| {
        let entries = members(editor.value(), &table).filter(|(_, entry)| launch::is_entry(entry));
        entries.map(move |(name, value)| HostEntry {
            table: table.clone(),
            name: name.clone(),
            value: value.clone(),
        })
    };
    tables(editor.path(), editor.value()).into_iter().flat_map(of_table).collect()
}

/// The names of a file's servers. One that cannot be read has none.
pub(in crate::config) fn entry_names(file: &Path) -> Vec<String> {
    Editor::open(file).iter().flat_map(entries).map(|entry| entry.name).collect()
}

/// The table that gets new entries.
pub(super) fn main_table(editor: &Editor, dialect: Dialect) -> TableKeys {
    let usual: &[&str] = match dialect {
        Dialect::VsCode if editor.path().ends_with("settings.json") => &["mcp", "servers"],
        Dialect::VsCode => &["servers"],
        Dialect::Zed => &["context_servers"],
        Dialect::Codex => &["mcp_servers"],
        Dialect::OpenCode => &["mcp"],
        _ => &["mcpServers"],
    };
    entries(editor)
        .into_iter()
        .find(|entry| entry.project().is_none())
        .map_or(owned(usual), |entry| entry.table)
}
