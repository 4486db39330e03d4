//! Gives a host servers of our own config: one entry for each, or one for all.

use std::path::Path;

use serde_json::Value;

use super::carry::{self, RuleCarrier};
use super::hosts::{self, HostEntry};
use super::own_entry::{COMBINED, Inheritance, Needs, OwnEntry, declared_inputs};
use super::{Options, Plan, launch, undo};
use crate::config::edit::table_at;
use crate::config::import::{Fate, Import};
use crate::config::manage::{self, enabled_servers};
use crate::config::restrictions::TOOL_KEYS;
use crate::config::source::Source;

/// The keys of a host's entry that say which server it is. All others are the host's settings for that server.
const TARGET_KEYS: [&str; 20] = [
    "type",
    "transport",
    "transportType",
    "command",
    "args",
    "env",
    "environment",
    "envFile",
    "env_vars",
    "cwd",
    "url",
    "httpUrl",
    "serverUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "oauth",
    "scopes",
    "oauth_resource",
];
/// The one entry must wait as long as any of those that it replaces.
const TIMEOUT_KEYS: [&str; 4] = ["timeout", "tool_timeout_sec", "startup_timeout_sec", "startup_timeout_ms"];

impl Plan {
    pub(super) fn add_servers(&mut self, names: &[String], options: &Options) -> Result<(), String> {
        let (own, source) = (manage::open()?, self.source()?);
        let import = Import::of_sources(std::slice::from_ref(&source), options.binary.as_ref())?;
        // That import only tells which servers are the same. This one is written.
        let mut changes = Import::of_sources(&[], options.binary.as_ref())?;
        let enabled: Vec<String> = enabled_servers(own.value()).map(|(name, _)| name.clone()).collect();
        if let Some(unknown) = names.iter().find(|name| !enabled.contains(name)) {
            return Err(manage::not_among(unknown, &own));
        }
        if enabled.is_empty() {
            return Err(manage::none_enabled(&own));
        }
        for name in if names.is_empty() { &enabled } else { names } {
            if let Some(theirs) = self.entry(name).filter(|entry| !self.is_ours(entry)) {
                let is_same =
                    |fate: &Fate| matches!(fate, Fate::Known(own) | Fate::Restricted(own) if own == name);
                if !import.fate_of(name).is_some_and(is_same) {
                    let why =
                        "is left alone, since the host has another server of this name; rename one of them";
                    if !names.is_empty() {
                        return Err(format!("\"{name}\" in {} {why}", self.file().display()));
                    }
                    self.lines.push((name.clone(), why.into()));
                    continue;
                }
                self.keep_source(&theirs)?;
                let written = source.entries.iter().rfind(|(own, _)| own == name);
                if written.is_some_and(|(_, entry)| changes.pass_variables(name, entry)) {
                    self.notes.push(format!(
                        "{name} keeps its \"env_vars\", which are added to {}",
                        own.path().display()
                    ));
                }
            }
            self.put_own_entry(
                name,
                &["--server", name],
                &Needs::of_config(&changes.target_value(), own.path(), Some(name)),
                own.path(),
                options,
            )?;
        }
        self.import = Some(changes);
        Ok(())
    }

    pub(super) fn combine(&mut self, options: &Options, with_search: bool) -> Result<(), String> {
        let (source, rules) = (self.source()?, self.rules()?);
        let mut import = Import::of_sources(std::slice::from_ref(&source), options.binary.as_ref())?;
        let config = import.target_value();
        let mut refusals = Vec::from_iter(rules.allowlist_without_us().map(|place| {
            format!("the host allows only some servers, and \"{COMBINED}\" is not among them ({place})")
        }));
        // Each entry that moves, with its name in our config.
        let mut moved: Vec<(HostEntry, String)> = Vec::new();
        for entry in hosts::entries(&self.editor) {
            if entry.name == COMBINED && entry.project().is_none() && launch::starts_eraspan(&entry.value) {
                continue;
            }
            let why = match import.fate_of(&entry.name).filter(|_| entry.project().is_none()) {
                _ if self.is_ours(&entry) => "it starts eraspan",
                Some(Fate::Added { name, .. } | Fate::Known(name) | Fate::Restricted(name)) => {
                    if !manage::is_disabled(&config["mcpServers"][name]) {
                        refusals.extend(rules.addition_to_entry(&entry.name).map(|place| {
                            format!("{}: another file adds settings to its entry ({place}); move them into the entry", entry.name)
                        }));
                        moved.push((entry, name.clone()));
                        continue;
                    }
                    "it is disabled in eraspan's config"
                }
                // Disabling it in our config would take it from the other hosts too.
                Some(Fate::Disabled { name, place }) => {
                    refusals.push(carry::switched_off(name, place));
                    continue;
                }
                Some(Fate::Skipped(why)) => why,
                None => "it is for one project only",
            };
            self.lines.push((entry.label(), format!("stays with the host, since {why}")));
        }
        let has_search = carry::has_search(with_search, &config);
        let mut from_host = self.moved_earlier(&config);
        from_host.extend(moved.iter().map(|(_, name)| name.clone()));
        let carrier =
            RuleCarrier { source: &source, rules: &rules, moved: &from_host, has_search, only: None };
        refusals.extend(carrier.carry_into(&mut import));
        let is_new = |entry: &HostEntry| matches!(import.fate_of(&entry.name), Some(Fate::Added { .. }));
        let new_servers: Vec<String> =
            moved.iter().filter(|(entry, _)| is_new(entry)).map(|(_, name)| name.clone()).collect();
        refusals.extend(self.carry_rules_of_other_hosts(&mut import, &new_servers));
        refusals.extend(rules.unreadable.iter().cloned());
        if !refusals.is_empty() {
            refusals.sort();
            refusals.dedup();
            return Err(format!(
                "{} was not changed, since these rules would stop holding. {}. Connect without \
                 --combined, which keeps every rule, or change them first",
                self.file().display(),
                refusals.join(". ")
            ));
        }
        if enabled_servers(&config).next().is_none() {
            self.notes.push("neither this file nor eraspan's own config has a server to combine".into());
            return Ok(());
        }
        for (name, server) in enabled_servers(&import.target_value()) {
            self.lines.push(match moved.iter().find(|(_, own)| own == name) {
                Some((entry, _)) => (entry.label(), describe_move(&entry.name, name, server)),
                None => (
                    name.clone(),
                    format!("is in eraspan's config, so the host gets it too{}", describe_rules(server)),
                ),
            });
        }
        let moved: Vec<HostEntry> = moved.into_iter().map(|(entry, _)| entry).collect();
        self.move_behind_one_entry(&moved, &import, with_search, options)?;
        if has_search {
            self.notes.push(
                "behind tool search, the host's rules and hooks for single tools stop applying; write any new rule \
                 as \"excludeTools\" or \"confirmTools\" in eraspan's config"
                    .into(),
            );
        }
        self.import = Some(import);
        Ok(())
    }

    fn move_behind_one_entry(
        &mut self,
        moved: &[HostEntry],
        import: &Import,
        with_search: bool,
        options: &Options,
    ) -> Result<(), String> {
        match self.entry(COMBINED).filter(|entry| !self.record.has_added(entry)) {
            Some(own) if launch::starts_eraspan(&own.value) => self.keep_source(&own)?,
            Some(_) if !moved.iter().any(|entry| entry.name == COMBINED) => {
                return Err(format!(
                    "{} has another server named \"{COMBINED}\"; rename it",
                    self.file().display()
                ));
            }
            _ => {}
        }
        moved.iter().try_for_each(|entry| self.keep_source(entry))?;
        let (table, config) = (hosts::main_table(&self.editor, self.dialect), import.target_value());
        let flags: &[&str] = if with_search { &["--search"] } else { &[] };
        self.put_own_entry(
            COMBINED,
            flags,
            &Needs::of_config(&config, import.target(), None),
            import.target(),
            options,
        )?;
        self.editor.change(|root| {
            for entry in moved.iter().filter(|entry| entry.name != COMBINED) {
                table_at(root, &entry.table).and_then(|table| table.shift_remove(&entry.name));
            }
            let Some(own) = table_at(root, &table).and_then(|table| table.get_mut(COMBINED)) else { return };
            for key in TIMEOUT_KEYS {
                let timeouts = moved.iter().map(|entry| &entry.value).chain([&*own]).map(|entry| &entry[key]);
                if let Some(longest) = timeouts
                    .filter(|timeout| timeout.is_number())
                    .max_by_key(|timeout| timeout.as_f64().map(|timeout| timeout as u64))
                {
                    own[key] = longest.clone();
                }
            }
        })?;
        if !moved.is_empty() {
            self.notes.push(format!(
                "{} gets the servers, with the host's deny and ask rules",
                import.target().display()
            ));
            self.notes.push(
                "tools are renamed to SERVER__TOOL, so the host's rules that allow one must be written anew"
                    .into(),
            );
            self.notes.extend(import.notes());
            if enabled_servers(&config).any(|(_, entry)| !entry["confirmTools"].is_null()) {
                self.notes.push("a tool in \"confirmTools\" runs only if the host can show a form".into());
            }
        }
        Ok(())
    }

    /// The file's servers for all projects, with its host's rules. Wrapped entries are read as they were before.
    pub(super) fn source(&self) -> Result<Source, String> {
        let root = undo::unwrapped(&self.editor, &self.record, self.dialect)?.editor.node()?;
        let mut sources = Source::from_root(self.file(), root, Some(self.dialect))?;
        // A file with no servers yet has its host's rules too.
        Ok(sources.swap_remove(0).with_rules_of(self.dialect))
    }

    pub(super) fn entry(&self, name: &str) -> Option<HostEntry> {
        hosts::entries(&self.editor).into_iter().find(|entry| entry.name == name && entry.project().is_none())
    }

    pub(super) fn is_ours(&self, entry: &HostEntry) -> bool {
        self.record.has_added(entry) && launch::starts_eraspan(&entry.value)
    }

    /// Keeps an entry that is about to go, for `disconnect`.
    fn keep_source(&mut self, entry: &HostEntry) -> Result<(), String> {
        let source = undo::unwrapped(&self.editor, &self.record, self.dialect)?
            .editor
            .source_of(&entry.table, &entry.name)?;
        self.record.note_removed(entry, source);
        Ok(())
    }

    /// Adds an entry that runs our config, or brings it up to date. The host's own settings in it stay.
    fn put_own_entry(
        &mut self,
        name: &str,
        flags: &[&str],
        needs: &Needs,
        config: &Path,
        options: &Options,
    ) -> Result<(), String> {
        let (dialect, declared_inputs) = (self.dialect, declared_inputs(self.editor.value()));
        let lazy: &[&str] = if options.is_eager { &[] } else { &["--lazy"] };
        let mut new = OwnEntry { dialect, binary: &options.binary, config, declared_inputs }
            .build(&[flags, lazy].concat(), needs);
        let earlier = self.entry(name);
        if let Some(earlier) = &earlier {
            keep_settings(
                &earlier.value,
                launch::starts_eraspan(&earlier.value) && !super::wrap::is_wrapped(&earlier.value),
                &mut new,
            );
        }
        let what = match &earlier {
            Some(earlier) if earlier.value == new => "is there already".to_owned(),
            _ => format!("runs {}", launch::texts(&new).join(" ")),
        };
        let table = earlier.map_or_else(|| hosts::main_table(&self.editor, dialect), |earlier| earlier.table);
        let inserted =
            self.editor.change(|root| table_at(root, &table).map(|table| table.insert(name.into(), new)))?;
        inserted.ok_or_else(|| {
            format!("\"{}\" in {} must be an object", table.join("."), self.file().display())
        })?;
        if !self.record.added.contains(&(table.clone(), name.into())) {
            self.record.added.push((table, name.into()));
        }
        self.lines.push((name.into(), what));
        self.note_withheld(name, needs, config);
        Ok(())
    }

    fn note_withheld(&mut self, name: &str, needs: &Needs, config: &Path) {
        if matches!(Inheritance::of(self.dialect), Inheritance::Nothing) && !needs.variables.is_empty() {
            let names = Vec::from_iter(needs.variables.iter().map(String::as_str)).join(", ");
            let dotenv = config.with_file_name(".env");
            self.notes.push(format!(
                "{name} needs {names}, which this host cannot pass on; set that in {}",
                dotenv.display()
            ));
        }
    }
}

/// Gives a new entry the host's settings of the one that it replaces. One of ours also keeps its variables and folder.
fn keep_settings(earlier: &Value, is_ours: bool, new: &mut Value) {
    for (key, value) in earlier.as_object().into_iter().flatten() {
        match (key.as_str(), &mut new[key], value) {
            ("env" | "environment", Value::Object(variables), Value::Object(own)) if is_ours => {
                variables.extend(own.clone())
            }
            ("env_vars", Value::Array(names), Value::Array(own)) if is_ours => {
                names.retain(|name| !own.contains(name));
                names.splice(..0, own.clone());
            }
            // This also keeps Copilot's list of tools, for which a new entry has "*".
            (key, slot, _) if !TARGET_KEYS.contains(&key) && !value.is_null() => *slot = value.clone(),
            (_, slot @ Value::Null, _) if is_ours => *slot = value.clone(),
            _ => {}
        }
    }
    new.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
}

fn describe_move(name: &str, own_name: &str, entry: &Value) -> String {
    let mut what = "moves into eraspan's config".to_owned();
    if own_name != name {
        what += &format!(", as \"{own_name}\"");
    }
    what += &describe_rules(entry);
    if entry["url"].is_string() && entry["headers"].is_null() {
        what += &format!("; if it needs a login, run `eraspan login {}`", crate::config::quoted(own_name));
    }
    what
}

fn describe_rules(entry: &Value) -> String {
    let keys = TOOL_KEYS.into_iter().filter(|key| !entry[key].is_null());
    keys.map(|key| format!(", with {key} {}", entry[key])).collect()
}
