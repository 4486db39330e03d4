//! The servers that one file lists, before any variable is filled in.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::dialect::{self, Dialect};
use super::document::{self, Node, Value};
use super::field::Field;
use super::keys::near_miss;
use super::restrictions::Restrictions;
use super::translate::translate;
use super::variables::{self, Variables};
use super::vetting::SANDBOXED;
use super::{connect, host_files, host_rules, layout, misplaced, nesting, own_file, workspace};

#[derive(Clone)]
pub(super) struct Source {
    /// As the user named it.
    pub file: PathBuf,
    pub workspace: PathBuf,
    pub root: Rc<Node>,
    pub entries: Vec<(String, Node)>,
    pub dialect: Dialect,
    /// The working directory, if this is a user file: our own config, or one at a host's own place.
    pub open_project: Option<PathBuf>,
    /// The host's other files that have rules for these servers. One that does not exist has no content.
    pub rule_files: Vec<(PathBuf, Option<Result<Node, String>>)>,
}

pub(super) fn is_own_config(file: &Path) -> bool {
    own_file::path().is_some_and(|own| nesting::is_same_file(&own, file))
}

/// Claude Code gives a plugin's servers the plugin's folder, which is the workspace of its config.
///
/// Where no manifest shows that the file is a plugin's, a value or a default that the user gave wins.
fn with_plugin_root(text: &str, has_manifest: bool) -> String {
    const NAME: &str = "CLAUDE_PLUGIN_ROOT";
    variables::replace(text, |reference| {
        let is_root = match has_manifest {
            true => reference.split(":-").next() == Some(NAME),
            false => reference == NAME && std::env::var_os(NAME).is_none(),
        };
        is_root.then(|| "${workspaceFolder}".into())
    })
}

/// An entry that `connect` has wrapped stands for its own server, which needs no second gateway before it.
fn unwrap_command(entry: &mut Node) {
    let args = entry.at(&["args"]).map_or(&[][..], Node::items);
    let words: Vec<Node> = entry.at(&["command"]).into_iter().chain(args).cloned().collect();
    let texts: Vec<String> = words.iter().map(|word| word.as_str().unwrap_or_default().to_owned()).collect();
    if let Some(length) = connect::wrapper_length(&texts) {
        entry.set("command", words[length].value.clone());
        entry.set("args", Value::List(words[length + 1..].to_vec()));
    }
}

impl Source {
    /// A file is one source, but `~/.claude.json` has a second: its servers for the working directory.
    pub fn open(file: &Path) -> Result<Vec<Source>, String> {
        Source::from_root(file, document::read(file)?, None)
    }

    /// The same for a file's content. `host` is its dialect, if that is known.
    pub fn from_root(file: &Path, mut root: Node, host: Option<Dialect>) -> Result<Vec<Source>, String> {
        let absolute = std::path::absolute(file)
            .map_err(|error| format!("{} cannot be located: {error}", file.display()))?;
        layout::normalize(&absolute, &mut root);
        let here = std::env::current_dir().ok();
        let is_user_file = is_own_config(file) || host_files::is_user_file(&absolute);
        let empty = Source {
            open_project: is_user_file.then(|| here.clone().unwrap_or(".".into())),
            ..Source::without_servers(file, Rc::new(root)).map_err(|error| error.to_string())?
        };
        let none = &Variables::none();
        empty.top(none).members()?;
        let roots = Dialect::detect(&absolute, &empty.root);
        let servers = |keys: &[&str]| keys.iter().try_fold(empty.top(none), |field, key| field.get(key));
        let mut found = roots.iter().filter_map(|(keys, dialect)| Some((servers(keys)?, *dialect)));
        let mut sources = vec![match found.next() {
            Some((servers, dialect)) => empty.with(&servers, host.unwrap_or(dialect))?,
            None => empty.clone(),
        }];
        for (other, _) in found.filter(|(other, _)| !other.node.members().is_empty()) {
            other.warn("is not read, since the file has servers under another key; move its entries there");
        }
        if let Some(here) = here.filter(|_| absolute.ends_with(".claude.json"))
            && let Some(projects) = empty.root.at(&["projects"])
            // They are compared as paths, since a key on Windows may have either separator.
            && let Some(own) = projects.members().iter().rev().filter(|(folder, _)| Path::new(folder) == here).find_map(|(folder, _)| servers(&["projects", folder, "mcpServers"]))
        {
            let project = Source { workspace: here, open_project: None, ..empty.clone() };
            sources.push(project.with(&own, Dialect::ClaudeCode)?);
        }
        Ok(sources)
    }

    /// A source for reading the settings in a document, and none of its entries.
    pub fn without_servers(file: &Path, root: Rc<Node>) -> std::io::Result<Source> {
        let workspace = dialect::workspace(&std::path::absolute(file)?).to_owned();
        Ok(Source {
            file: file.to_owned(),
            workspace,
            root,
            entries: Vec::new(),
            dialect: Dialect::Common,
            open_project: None,
            rule_files: Vec::new(),
        })
    }

    fn with(&self, servers: &Field<'_>, dialect: Dialect) -> Result<Source, String> {
        let mut seen = HashSet::new();
        for repeated in servers.members()?.iter().filter(|entry| !seen.insert(entry.key)) {
            repeated.warn("is named twice, and the later entry counts");
        }
        Ok(Source { entries: servers.node.members().to_vec(), ..self.clone() }.with_rules_of(dialect))
    }

    /// The same source as a file of this host, whose other files are read for their rules.
    pub fn with_rules_of(self, dialect: Dialect) -> Source {
        let read = |file: PathBuf| {
            let has_content = file.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
            let content = has_content.then(|| document::read(&file));
            (file, content)
        };
        let mut others = host_files::with_rules(dialect, &self.file, &self.project_folders(dialect));
        others.dedup();
        let others = others.into_iter();
        let rule_files = others.filter(|file| !nesting::is_same_file(file, &self.file)).map(read).collect();
        Source { dialect, rule_files, ..self }
    }

    /// The folder in which its host would run.
    pub fn project(&self) -> &Path {
        self.open_project.as_ref().unwrap_or(&self.workspace)
    }

    /// The folders whose settings hold for its servers. A link to a project's file brings that project's along.
    fn project_folders(&self, dialect: Dialect) -> Vec<PathBuf> {
        let mut folders = host_files::project_folders(self.project(), dialect);
        if self.open_project.is_none() && self.file.is_symlink() {
            let target = host_files::resolved(&self.file);
            folders.extend(host_files::project_folders(dialect::workspace(&target), dialect));
        }
        folders
    }

    pub fn field<'a>(&'a self, key: &'a str, node: &'a Node, variables: &'a Variables<'a>) -> Field<'a> {
        Field { key, node, file: &self.file, workspace: &self.workspace, variables }
    }

    pub fn top<'a>(&'a self, variables: &'a Variables<'a>) -> Field<'a> {
        self.field("the top level", &self.root, variables)
    }

    /// Why the file may seem to have no servers.
    pub fn misspelt_root(&self) -> Option<String> {
        let roots: Vec<&str> = dialect::ROOTS.iter().map(|(keys, _)| keys[0]).collect();
        let none = &Variables::none();
        let unknown = self.top(none).members().ok()?.into_iter().filter(|field| !roots.contains(&field.key));
        let (field, meant) =
            unknown.filter_map(|field| Some((field, near_miss(field.key, &roots)?))).next()?;
        Some(field.fault(format!("holds no servers; did you mean \"{meant}\"?")))
    }

    /// What a TOML file lacks, if it gave no server.
    pub fn toml_without_servers(&self) -> Option<String> {
        let state = if self.root.members().is_empty() { "is empty" } else { "has no enabled server" };
        (self.dialect == Dialect::Codex || document::has_extension(&self.file, "toml"))
            .then(|| format!("{} {state}; add a table [mcp_servers.<name>]", self.file.display()))
    }

    /// The declaration behind `${input:id}`.
    pub fn input(&self, id: &str) -> Option<&Node> {
        let lists = [&["inputs"][..], &["mcp", "inputs"], &["mcp.inputs"]];
        let mut inputs = lists.iter().filter_map(|keys| self.root.at(keys)).flat_map(Node::items);
        inputs.find(|input| input.at(&["id"]).and_then(Node::as_str) == Some(id))
    }

    /// What the user switched off of this entry, in its host's ways. No file lifts what another forbids.
    pub fn restrictions(&self, entry: &Field<'_>) -> Result<Restrictions, String> {
        misplaced::refuse_repeated_guards(entry)?;
        let flag = |key| entry.get(key).map(|field| field.flag()).transpose();
        if flag("disabled")? == Some(true) || flag("enabled")? == Some(false) {
            let mut off = Restrictions::default();
            off.off_in = Some(self.file.display().to_string());
            return Ok(off);
        }
        let (mut all, none) = (host_rules::in_entry(entry)?, &Variables::none());
        let project = self.project_folders(self.dialect);
        let others =
            self.rule_files.iter().filter_map(|(file, content)| Some((file, content.as_ref()?.as_ref())));
        for (file, root) in [(&self.file, Ok(&*self.root))].into_iter().chain(others) {
            let read = |node| {
                host_rules::in_file(&Field { node, file, ..self.top(none) }, self.dialect, entry, &project)
            };
            let rules = root.map_err(String::clone).and_then(read);
            let rules =
                rules.map_err(|why| entry.fault(format!("may be restricted by its host, but {why}")))?;
            all.tighten(&rules);
        }
        Ok(all)
    }

    /// The entry in our own dialect.
    pub fn native(&self, entry: &Field<'_>) -> Result<Node, String> {
        let mut native = translate(entry, self.dialect)?;
        unwrap_command(&mut native);
        if self.open_project.is_some() {
            workspace::mark_project_paths(&mut native, !is_own_config(&self.file));
        } else if self.dialect == Dialect::ClaudeCode && !self.file.ends_with(".claude.json") {
            let has_manifest = host_files::plugin_name(&self.file).is_some();
            native.rewrite(&mut |text| with_plugin_root(text, has_manifest));
        }
        // Gemini's sandbox holds the host itself, and so every server that it starts.
        let sandbox = [&["tools", "sandbox"][..], &["sandbox"]].iter().find_map(|keys| self.root.at(keys));
        let is_on = |node: &&Node| !matches!(node.at(&["enabled"]).unwrap_or(node).value, Value::Flag(false));
        match sandbox.filter(is_on) {
            Some(node) if self.dialect == Dialect::Gemini && native.member("command").is_some() => {
                Err(Field { key: "sandbox", node, ..*entry }.fault(SANDBOXED))
            }
            _ => Ok(native),
        }
    }
}
