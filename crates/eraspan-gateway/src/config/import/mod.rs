//! Copies the hosts' servers into the user's own config. No variable is filled in, and no host's file is written.

mod hosts;
mod relocate;
mod target;

use std::path::{Path, PathBuf};

use eraspan::Result;

use self::target::OwnConfig;
use super::connect::own_entry::{Needs, OwnEntry, declared_inputs};
use super::document::{Node, Value};
use super::entry::Entry;
use super::field::Field;
use super::listed::{self, Listed};
use super::restrictions::Restrictions;
use super::scope::{DOTENV_FILES, Scope};
use super::source::Source;
use super::values::Word;
use super::variables::{self, Variables};
use super::{Reader, command_line, host_files, invalid, nesting, vetting};

const DISABLED: &str = "it is disabled";

/// What an import would do. Nothing is written until [`Import::write`].
pub struct Import {
    target: OwnConfig,
    pub files: Vec<HostFile>,
    /// The files with servers of the project in the working directory, which were not asked for.
    pub passed_over: Vec<PathBuf>,
}

/// A file that has servers, or that could not be read.
pub struct HostFile {
    /// The host, unless the user named the file.
    pub host: Option<&'static str>,
    pub path: PathBuf,
    pub servers: Vec<Found>,
    /// What the user should know of the file as a whole.
    pub notes: Vec<String>,
    /// The entry that makes this host start eraspan.
    pub host_entry: Option<String>,
}

pub struct Found {
    pub name: String,
    pub fate: Fate,
}

pub enum Fate {
    /// `what` is its program or origin, with no secret. `dropped` are the keys that only its host has.
    Added { name: String, what: String, dropped: Vec<String> },
    /// The same entry is there already, under this name.
    Known(String),
    /// It is there already under this name, and gets the restrictions that it lacks.
    Restricted(String),
    /// It is there already under this name, and becomes disabled because it is switched off in this place.
    Disabled { name: String, place: String },
    /// It is left out, for this reason.
    Skipped(String),
}

impl Import {
    /// Reads these files, or with none those of every installed host. `binary` is eraspan's own path.
    ///
    /// `with_project` adds the servers of the project in the working directory.
    pub fn plan(named: &[PathBuf], with_project: bool, binary: &Path) -> Result<Import> {
        let mut import = Import::new().map_err(invalid)?;
        let sources = import.open(named, with_project)?;
        import.add_sources(&sources, binary);
        Ok(import)
    }

    /// The same for servers that have been read already.
    pub(super) fn of_sources(sources: &[Source], binary: &Path) -> Result<Import, String> {
        let files = sources.iter().map(|source| HostFile::new(None, &source.file)).collect();
        let mut import = Import { files, ..Import::new()? };
        import.add_sources(sources, binary);
        Ok(import)
    }

    fn new() -> Result<Import, String> {
        Ok(Import { target: OwnConfig::open()?, files: Vec::new(), passed_over: Vec::new() })
    }

    fn add_sources(&mut self, sources: &[Source], binary: &Path) {
        let reader = Reader::default();
        let scopes: Vec<Scope<'_>> = sources.iter().map(|source| Scope::new(source, &reader)).collect();
        let mut entries = Listed::all(&scopes, true);
        for entry in &mut entries {
            entry.restrictions.off_in = entry.restrictions.off_in.take().or(project_without(entry));
        }
        listed::share_restrictions(&mut entries, |one, other| {
            one.scope.source.file != other.scope.source.file && one.is_same_server(other)
        });
        for entries in entries.chunk_by(|one, other| std::ptr::eq(one.scope, other.scope)) {
            self.add_source(entries);
        }
        self.files.retain(|file| !file.servers.is_empty() || !file.notes.is_empty());
        for source in sources {
            self.add_host_entry(source, binary);
        }
    }

    fn open(&mut self, named: &[PathBuf], with_project: bool) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for path in named {
            if nesting::is_same_file(path, self.target()) {
                return Err(invalid(format!("{} is the config that import writes", path.display())));
            }
            sources.extend(Source::open(path).map_err(invalid)?);
            self.files.push(HostFile::new(None, path));
        }
        if !named.is_empty() {
            return Ok(sources);
        }
        let installed = host_files::installed();
        let is_installed =
            |file: &PathBuf| installed.iter().any(|(_, known)| nesting::is_same_file(known, file));
        let project: Vec<_> = hosts::in_working_directory().filter(|file| !is_installed(file)).collect();
        let mut files: Vec<_> =
            installed.iter().map(|(host, path)| HostFile::new(Some(host), path)).collect();
        match with_project {
            true => files.extend(project.iter().map(|path| HostFile::new(None, path))),
            false => self.passed_over = project,
        }
        for file in &mut files {
            let opened = Source::open(&file.path).map_err(|why| file.notes.push(why));
            for source in opened.into_iter().flatten().filter(|source| !source.entries.is_empty()) {
                match with_project || source.open_project.is_some() {
                    true => sources.push(source),
                    false => self.passed_over.push(source.file),
                }
            }
        }
        self.files = files;
        Ok(sources)
    }

    /// The user's own config.
    pub fn target(&self) -> &Path {
        self.target.editor.path()
    }

    /// What the user's own config will hold.
    pub(super) fn target_value(&self) -> serde_json::Value {
        self.target.value()
    }

    /// Gives a server of the user's own config the `env_vars` of a host's entry, and says whether it lacked any.
    pub(super) fn pass_variables(&mut self, name: &str, entry: &Node) -> bool {
        self.target.servers.pass_variables(name, entry)
    }

    /// Gives a server of the user's own config these restrictions on its tools too.
    pub(super) fn tighten(&mut self, name: &str, restrictions: &Restrictions) {
        self.target.servers.tighten(name, restrictions);
    }

    pub(super) fn fate_of(&self, name: &str) -> Option<&Fate> {
        self.files
            .iter()
            .flat_map(|file| &file.servers)
            .find(|found| found.name == name)
            .map(|found| &found.fate)
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.files.iter().flat_map(|file| file.notes.clone())
    }

    /// How many servers are new, and how many of those that are there get further restrictions.
    pub fn changes(&self) -> (usize, usize) {
        self.target.servers.changes()
    }

    pub fn write(&self) -> Result<()> {
        self.target.write().map_err(invalid)
    }

    /// The entry serves all of our config, so it needs the variables of all its servers.
    fn add_host_entry(&mut self, source: &Source, binary: &Path) {
        let (config, target) = (self.target.value(), self.target.editor.path());
        let Some(file) = self.files.iter_mut().find(|file| file.path == source.file) else { return };
        let (binary, declared_inputs) = (binary.to_string_lossy(), declared_inputs(&source.root.to_value()));
        let entry = OwnEntry { dialect: source.dialect, binary: &binary, config: target, declared_inputs };
        file.host_entry =
            (!file.servers.is_empty()).then(|| entry.text(&Needs::of_config(&config, target, None)));
    }

    fn add_source(&mut self, entries: &[Listed<'_>]) {
        let Some(source) = entries.first().map(|entry| entry.scope.source) else { return };
        let mut servers = Vec::new();
        for (place, entry) in entries.iter().enumerate() {
            if entries[place + 1..].iter().all(|later| later.name != entry.name) {
                let skip = |why| Fate::Skipped(if entry.is_off { DISABLED.into() } else { why });
                servers.push(Found {
                    name: entry.name.into(),
                    fate: self.add_entry(entry).unwrap_or_else(skip),
                });
            }
        }
        let Some(file) = self.files.iter_mut().find(|file| file.path == source.file) else { return };
        file.servers.extend(servers);
        let dotenv =
            DOTENV_FILES.iter().map(|name| source.workspace.join(name)).filter(|file| file.is_file());
        file.notes.extend(dotenv.map(|dotenv| {
            let own = self.target.editor.path().with_file_name(".env");
            format!(
                "{} is not copied; put the variables that these servers use in {}",
                dotenv.display(),
                own.display()
            )
        }));
    }

    fn add_entry(&mut self, listed: &Listed<'_>) -> Result<Fate, String> {
        let (Listed { scope, name, restrictions, .. }, source) = (listed, listed.scope.source);
        let lookup = |name: &str| scope.lookup(name);
        let variables = &Variables::new(&lookup);
        let written = source.field(name, listed.written, variables);
        let mut entry = listed.native.clone()?;
        vetting::vet(&Field { node: &entry, ..written })?;
        if nesting::starts_eraspan_on(
            &launch(&Field { node: &entry, ..written }),
            &[source.file.clone(), self.target().to_owned()],
        ) {
            return Err("it starts eraspan itself".into());
        }
        // Codex's `env_vars` stays, so that a host's entry for our config can pass those variables on.
        let is_ours = |(key, _): &(String, Node)| Entry::KEYS.contains(&key.as_str()) || key == "env_vars";
        let (mut kept, dropped): (Vec<_>, Vec<_>) = entry.members().iter().cloned().partition(is_ours);
        kept.sort_by_key(|(key, _)| Entry::KEYS.iter().position(|ours| ours == key).unwrap_or(usize::MAX));
        entry.value = Value::Table(kept);
        relocate::relocate(&mut entry, &source.workspace, source.open_project.is_none());
        if let Some(place) = restrictions.off_in.clone()
            && let Some(name) = self.target.servers.disable(name, &entry)
        {
            self.target.servers.tighten(&name, restrictions);
            return Ok(Fate::Disabled { name, place });
        }
        if listed.is_off {
            return Err(DISABLED.into());
        }
        entry.rewrite(&mut |text| {
            variables::replace(text, |reference| {
                let id = reference.strip_prefix("input:")?;
                Some(format!("${{input:{}}}", self.target.inputs.add(id, source.input(id)?).0))
            })
        });
        let dropped = dropped.into_iter().map(|(key, _)| key).collect();
        let mut what = summary(&entry);
        if let Some(place) = &restrictions.off_in {
            entry.set("disabled", Value::Flag(true));
            what = format!("{what}, but is added as \"disabled\", since it is switched off in {place}");
        }
        Ok(match self.target.servers.add(name, &entry) {
            (name, true) => Fate::Added { name, what, dropped },
            (name, false)
                if self.target.servers.tighten(&name, restrictions)
                    | self.target.servers.pass_variables(&name, &entry) =>
            {
                Fate::Restricted(name)
            }
            (name, false) => Fate::Known(name),
        })
    }
}

impl HostFile {
    fn new(host: Option<&'static str>, path: &Path) -> HostFile {
        HostFile { host, path: path.to_owned(), servers: Vec::new(), notes: Vec::new(), host_entry: None }
    }
}

/// A project in which Claude Code has this user's server switched off. Our own config holds for all projects.
fn project_without(entry: &Listed<'_>) -> Option<String> {
    let projects =
        entry.scope.source.root.at(&["projects"]).filter(|_| entry.scope.source.open_project.is_some())?;
    let is_off = |project: &Node| {
        project.at(&["disabledMcpServers"]).is_some_and(|names| names.texts().contains(&entry.name))
    };
    projects.members().iter().find(|(_, project)| is_off(project)).map(|(folder, _)| folder.clone())
}

/// As much of an entry's command as can be known now.
fn launch(entry: &Field<'_>) -> Entry {
    let command =
        entry.get("command").and_then(|command| command_line::words(&command).ok()).unwrap_or_default();
    let args = entry.get("args").and_then(|args| args.items().ok()).unwrap_or_default();
    let words = command.into_iter().chain(args.iter().map(|word| word.path_text().unwrap_or_default()));
    Entry { args: Some(words.map(Word).collect()), cwd: Some(entry.workspace.to_owned()), ..Entry::default() }
}

/// Arguments, paths and queries can hold secrets, so only the program or the origin is shown.
fn summary(entry: &Node) -> String {
    let text = |key| entry.at(&[key]).and_then(Node::as_str);
    let has_args = entry.at(&["args"]).is_some_and(|args| !args.items().is_empty());
    match (text("command"), text("url").and_then(|url| url::Url::parse(url).ok())) {
        (Some(program), _) if has_args => format!("runs {program}"),
        (Some(line), _) => {
            format!("runs {}", line.split(' ').find(|word| !word.contains('=')).unwrap_or_default())
        }
        (None, Some(url)) => format!("at {}", url.origin().ascii_serialization()),
        (None, None) => "at a URL".into(),
    }
}
