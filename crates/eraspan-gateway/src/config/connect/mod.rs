//! Puts eraspan into a host's file, and takes it out again.
//!
//! A [`Plan`] is worked out first and written only on request, so that its user can be shown the change.

mod carry;
mod combine;
mod diagnose;
mod entry_variables;
mod hosts;
mod launch;
mod layout;
pub(super) mod own_entry;
mod record;
mod remote;
mod renaming;
mod rules;
mod started;
mod undo;
mod user_edits;
mod wrap;

use std::path::{Path, PathBuf};

use eraspan::Result;
use serde_json::Value;

pub use self::diagnose::{Diagnosis, diagnose};
pub use self::hosts::Host;
use self::hosts::HostEntry;
pub(super) use self::hosts::entry_names;
use self::layout::Layout;
use self::record::Record;
use self::rules::HostRules;
pub use self::started::remote_of_entry;
use self::wrap::Wrapper;
pub(super) use self::wrap::wrapper_length;
use super::dialect::Dialect;
use super::edit::{Editor, at, table_at};
use super::import::Import;
use super::{host_files, invalid, nesting};

/// What `connect` does to a host's file.
pub enum Mode {
    /// Each server's own entry starts it through eraspan.
    Wrap { with_remote: bool },
    /// The host gets an entry for each of these servers of our config, or with none for all of them.
    Servers(Vec<String>),
    /// The host's servers move into our config, behind one entry.
    Combined { with_search: bool },
}

pub struct Options {
    pub mode: Mode,
    /// Whether servers start with their host, and not at their first call.
    pub is_eager: bool,
    /// eraspan's own absolute path.
    pub binary: String,
}

/// What would be done to one host's file. Nothing is written until [`Plan::write`].
pub struct Plan {
    /// What happens to each entry, by its name.
    pub lines: Vec<(String, String)>,
    /// What the user should know of the file as a whole.
    pub notes: Vec<String>,
    dialect: Dialect,
    editor: Editor,
    record: Record,
    /// The changes to our own config.
    import: Option<Import>,
    outcome: Outcome,
}

enum Outcome {
    Unchanged,
    Connected,
    /// The file gets this text, or with none it is deleted.
    Disconnected(Option<String>),
}

/// The files that are still connected, each with its host if that was named.
pub fn connected_files() -> Vec<(Option<Host>, PathBuf)> {
    let mut records: Vec<Record> = Record::all().into_iter().flatten().collect();
    // A file that cannot be parsed may well be connected.
    records
        .retain(|record| Editor::open(&record.file).map_or(true, |editor| has_our_entries(&editor, record)));
    records.into_iter().map(|record| (record.host.as_deref().and_then(Host::named), record.file)).collect()
}

/// Whether the file has an entry that `connect` wrapped or added.
fn has_our_entries(editor: &Editor, record: &Record) -> bool {
    hosts::entries(editor).iter().any(|entry| {
        wrap::is_wrapped(&entry.value) || record.has_added(entry) && launch::starts_eraspan(&entry.value)
    })
}

impl Plan {
    pub fn connect(host: Option<Host>, file: &Path, options: &Options) -> Result<Plan> {
        let mut plan = Plan::open(host, file).map_err(invalid)?;
        plan.put_in(options).map_err(invalid)?;
        Ok(plan)
    }

    pub fn disconnect(host: Option<Host>, file: &Path) -> Result<Plan> {
        let mut plan = Plan::open(host, file).map_err(invalid)?;
        let undone = plan.undone().map_err(invalid)?;
        if undone.editor.value() != plan.editor.value() {
            let text = undone.text(&plan.record);
            plan.outcome =
                Outcome::Disconnected(Some(text).filter(|text| !plan.record.is_created || !text.is_empty()));
        }
        (plan.lines, plan.notes) = (undone.lines, undone.notes);
        Ok(plan)
    }

    fn open(host: Option<Host>, file: &Path) -> Result<Plan, String> {
        let file = std::path::absolute(file)
            .map_err(|error| format!("{} cannot be located: {error}", file.display()))?;
        let (editor, mut record) = (Editor::open(&file)?, Record::of(&file)?);
        record.host = host.map(|host| host.name.to_owned()).or(record.host);
        let dialect = match record.host.as_deref().and_then(Host::named) {
            Some(host) => host.dialect,
            None => hosts::dialect_of(&editor)?,
        };
        Ok(Plan {
            lines: Vec::new(),
            notes: Vec::new(),
            dialect,
            editor,
            record,
            import: None,
            outcome: Outcome::Unchanged,
        })
    }

    pub fn file(&self) -> &Path {
        self.editor.path()
    }

    pub fn has_changes(&self) -> bool {
        !matches!(self.outcome, Outcome::Unchanged)
    }

    /// The host's file is written last when connecting, so that it never points at something that is missing.
    pub fn write(&self) -> Result<()> {
        let written = match &self.outcome {
            Outcome::Unchanged => Ok(()),
            Outcome::Connected => {
                self.import.iter().try_for_each(Import::write)?;
                self.record.write().and_then(|()| self.editor.write())
            }
            Outcome::Disconnected(Some(text)) => {
                self.editor.write_text(text).and_then(|()| self.record.delete())
            }
            Outcome::Disconnected(None) => self.record.delete().and_then(|()| {
                // Behind a link, it is the target that `connect` made.
                std::fs::remove_file(host_files::resolved(self.file()))
                    .map_err(|error| format!("{} cannot be deleted: {error}", self.file().display()))
            }),
        };
        written.map_err(invalid)
    }

    fn put_in(&mut self, options: &Options) -> Result<(), String> {
        if super::source::is_own_config(self.file()) {
            return Err(format!("{} is eraspan's own config; name a host's file", self.file().display()));
        }
        // A record says nothing about a file that has been replaced since, or whose entries were put back by hand.
        let runs_eraspan =
            |entry: &HostEntry| launch::starts_eraspan(&entry.value) || wrap::is_wrapped(&entry.value);
        if !hosts::entries(&self.editor).iter().any(runs_eraspan) {
            self.record = self.record.emptied();
        }
        let before = self.editor.value().clone();
        let original = self.undone()?;
        let original_text = original.text(&self.record);
        match &options.mode {
            Mode::Wrap { with_remote } => self.wrap_entries(options, *with_remote)?,
            Mode::Servers(names) => self.add_servers(names, options)?,
            Mode::Combined { with_search } => self.combine(options, *with_search)?,
        }
        if *self.editor.value() != before {
            self.record.is_created |= !self.editor.exists();
            for entry in hosts::entries(&self.editor) {
                let earlier = at(&before, &entry.table).map_or(&Value::Null, |table| &table[&entry.name]);
                self.record.note_written(&entry, earlier);
            }
            self.record.note_name_order(original.editor.value());
            let undone = undo::undo(&self.editor.reopened(), &self.record, self.dialect)?;
            self.record.layout = Layout::between(&undone.editor.text(), &original_text, &undone.secrets);
            self.outcome = Outcome::Connected;
        } else if self.import.as_ref().is_some_and(|import| import.changes() != (0, 0)) {
            // The host may have got further rules since it was connected.
            self.outcome = Outcome::Connected;
        }
        Ok(())
    }

    fn undone(&self) -> Result<undo::Undone, String> {
        undo::undo(&self.editor, &self.record, self.dialect)
    }

    fn rules(&self) -> Result<HostRules, String> {
        Ok(HostRules::read(self.file(), self.editor.node()?, self.dialect))
    }

    fn wrap_entries(&mut self, options: &Options, with_remote: bool) -> Result<(), String> {
        let (file, rules) = (self.file().to_owned(), self.rules()?);
        let wrapper = Wrapper { binary: &options.binary, file: &file, is_eager: options.is_eager };
        let mut entries = hosts::entries(&self.editor);
        for entry in &mut entries {
            let what = self.wrap_entry(entry, &wrapper, &rules, with_remote);
            self.lines.push((entry.label(), what));
        }
        let commands = entries.iter().map(|entry| launch::texts(&entry.value));
        let wrapped: Vec<_> = commands.filter(|words| wrap::wrapper_length(words).is_some()).collect();
        if !wrapped.is_empty() {
            let lazy = match wrapped.iter().filter(|words| launch::has_flag(words, "--lazy")).count() {
                0 => "",
                count if count == wrapped.len() => " --lazy",
                _ => " [--lazy]",
            };
            self.notes.push(format!(
                "a wrapped entry runs `{} stdio --name NAME --from FILE{lazy} -- COMMAND`",
                options.binary
            ));
        }
        self.editor.change(|root| {
            for HostEntry { table, name, value } in entries {
                table_at(root, &table).and_then(|table| table.insert(name, value));
            }
        })
    }

    /// Returns what happens to it, in words.
    fn wrap_entry(
        &mut self,
        entry: &mut HostEntry,
        wrapper: &Wrapper<'_>,
        rules: &HostRules,
        with_remote: bool,
    ) -> String {
        let before = entry.value.clone();
        if wrap::is_wrapped(&before) {
            wrapper.update(&entry.name, &mut entry.value);
            return if entry.value == before {
                "is wrapped already"
            } else {
                "is wrapped already, and is brought up to date"
            }
            .into();
        }
        if let Some(mut words) = launch::words(&before).filter(|_| self.is_ours(entry))
            && words[0]
                .as_str()
                .is_some_and(|program| program != wrapper.binary && nesting::is_eraspan(program))
        {
            words[0] = wrapper.binary.into();
            launch::set_words(&mut entry.value, words);
            return "runs eraspan's own config, and gets the binary's present path".into();
        }
        let is_remote = launch::words(&before).is_none()
            || before["type"].as_str().is_some_and(|kind| !["stdio", "local"].contains(&kind))
                && launch::url_key(&before).is_some();
        let obstacle = if launch::starts_eraspan(&before) {
            Some("it starts eraspan".to_owned())
        } else if is_remote && !with_remote {
            Some("it is remote; --remote wraps it too".to_owned())
        } else if is_remote && (!remote::is_http(&before) || launch::words(&before).is_some()) {
            Some("it is no plain HTTP server".to_owned())
        } else if is_remote && remote::has_several_urls(&before) {
            Some("it has more than one URL".to_owned())
        } else if let Some(key) = remote::unmovable_key(&before).filter(|_| is_remote) {
            Some(format!("only the host acts on its \"{key}\""))
        } else if let Some(place) = rules.rule_by_command_or_url(entry) {
            Some(format!("a rule knows it by its command or URL ({place})"))
        } else if let Some(place) = rules.sandbox() {
            Some(format!("it runs in the host's sandbox ({place})"))
        } else {
            wrap::obstacle(&before).map(String::from)
        };
        if let Some(why) = obstacle {
            return format!("is left alone, since {why}");
        }
        let original = match is_remote {
            true => remote::wrap(wrapper, self.dialect, &entry.name, &mut entry.value),
            false => wrapper.wrap(&entry.name, &mut entry.value),
        };
        self.record.set_original(entry, original);
        match (is_remote, wrapper.is_eager) {
            (true, _) => "is wrapped; its URL and headers move into its variables",
            (false, true) => "is wrapped, and starts with its host",
            (false, false) => "is wrapped, and starts at its first call",
        }
        .into()
    }
}
