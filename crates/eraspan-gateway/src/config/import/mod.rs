//! Copies the hosts' servers into the user's own config. No variable is filled in, and no host's file is written.

mod hosts;
mod relocate;
mod target;

use std::path::{Path, PathBuf};

use eraspan::Result;

use self::target::Target;
use super::document::{Node, Value};
use super::entry::Entry;
use super::field::Field;
use super::scope::{DOTENV_FILES, Scope};
use super::source::Source;
use super::values::Word;
use super::variables::{self, Variables};
use super::{Reader, command_line, invalid, nesting, own_file, vetting};

/// What an import would do. Nothing is written until [`Import::write`].
pub struct Import {
    target: Target,
    pub files: Vec<HostFile>,
    /// The hosts' files in the working directory, which are imported only when named.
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
    pub pointer: Option<String>,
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
    /// It is left out, for this reason.
    Skipped(String),
}

impl Import {
    /// Reads these files, or with none those of every installed host. `binary` is eraspan's own path.
    pub fn plan(named: &[PathBuf], binary: &Path) -> Result<Import> {
        let own = own_file::path().and_then(|file| std::path::absolute(file).ok());
        let own = own.ok_or_else(|| invalid("there is no config folder; set ERASPAN_HOME".into()))?;
        let target = Target::open(own).map_err(invalid)?;
        let mut import = Import { target, files: Vec::new(), passed_over: Vec::new() };
        for path in named {
            if nesting::is_same_file(path, &import.target.file) {
                return Err(invalid(format!("{} is the config that import writes", path.display())));
            }
            import.add_file(None, path, &Source::open(path).map_err(invalid)?, binary);
        }
        if !named.is_empty() {
            return Ok(import);
        }
        let installed = hosts::installed();
        let is_installed =
            |file: &PathBuf| installed.iter().any(|(_, known)| nesting::is_same_file(known, file));
        import.passed_over = hosts::in_working_directory().filter(|file| !is_installed(file)).collect();
        for (host, path) in installed {
            match Source::open(&path) {
                Ok(sources) => import.add_file(Some(host), &path, &sources, binary),
                Err(why) => {
                    import.files.push(HostFile { notes: vec![why], ..HostFile::new(Some(host), &path) })
                }
            }
        }
        Ok(import)
    }

    /// The user's own config.
    pub fn target(&self) -> &Path {
        &self.target.file
    }

    /// How many servers are new.
    pub fn added(&self) -> usize {
        self.target.servers.added()
    }

    pub fn write(&self) -> Result<()> {
        self.target.write().map_err(invalid)
    }

    fn add_file(&mut self, host: Option<&'static str>, path: &Path, sources: &[Source], binary: &Path) {
        let mut file = HostFile::new(host, path);
        for (index, source) in sources.iter().enumerate() {
            for (place, (name, node)) in source.entries.iter().enumerate() {
                if source.entries[place + 1..].iter().all(|(later, _)| later != name) {
                    let fate = self.add_entry(source, name, node, host.is_none() || index > 0);
                    file.servers.push(Found { name: name.clone(), fate: fate.unwrap_or_else(Fate::Skipped) });
                }
            }
            if !source.entries.is_empty() {
                file.pointer = Some(hosts::pointer(source.dialect, binary, self.target()));
                let dotenv =
                    DOTENV_FILES.iter().map(|name| source.workspace.join(name)).filter(|file| file.is_file());
                file.notes.extend(dotenv.map(|dotenv| {
                    let own = self.target().with_file_name(".env");
                    format!(
                        "{} is not copied; put the variables that these servers use in {}",
                        dotenv.display(),
                        own.display()
                    )
                }));
            }
        }
        if !file.servers.is_empty() {
            self.files.push(file);
        }
    }

    fn add_entry(
        &mut self,
        source: &Source,
        name: &str,
        node: &Node,
        is_project: bool,
    ) -> Result<Fate, String> {
        let reader = Reader::default();
        let scope = Scope::new(source, &reader);
        let lookup = |name: &str| scope.lookup(name);
        let variables = &Variables::new(&lookup);
        let written = source.field(name, node, variables);
        if source.is_off(&written)? {
            return Err("it is disabled".into());
        }
        let mut entry = source.native(&written)?;
        vetting::vet(&Field { node: &entry, ..written })?;
        if nesting::starts_eraspan_on(
            &launch(&Field { node: &entry, ..written }),
            &[source.file.clone(), self.target().to_owned()],
        ) {
            return Err("it starts eraspan itself".into());
        }
        let is_ours = |(key, _): &(String, Node)| Entry::KEYS.contains(&key.as_str());
        let (mut kept, dropped): (Vec<_>, Vec<_>) = entry.members().iter().cloned().partition(is_ours);
        kept.sort_by_key(|(key, _)| Entry::KEYS.iter().position(|ours| ours == key));
        entry.value = Value::Table(kept);
        relocate::relocate(&mut entry, &source.workspace, is_project);
        entry.rewrite(&mut |text| {
            variables::replace(text, |reference| {
                let id = reference.strip_prefix("input:")?;
                Some(format!("${{input:{}}}", self.target.inputs.add(id, source.input(id)?).0))
            })
        });
        let dropped = dropped.into_iter().map(|(key, _)| key).collect();
        Ok(match self.target.servers.add(name, &entry) {
            (name, true) => Fate::Added { name, what: summary(&entry), dropped },
            (name, false) => Fate::Known(name),
        })
    }
}

impl HostFile {
    fn new(host: Option<&'static str>, path: &Path) -> HostFile {
        HostFile { host, path: path.to_owned(), servers: Vec::new(), notes: Vec::new(), pointer: None }
    }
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
