//! Keeps a host's rules in force for every server behind the combined entry, or says which rules would be lost.

use serde_json::Value;

use super::own_entry::COMBINED;
use super::record::Record;
use super::renaming::{CALL_TOOLS, Renaming, SEARCH_TOOLS};
use super::rules::HostRules;
use super::{Plan, launch};
use crate::config::document::{self, Node};
use crate::config::globs::sanitized;
use crate::config::import::Import;
use crate::config::manage::enabled_servers;
use crate::config::restrictions::{Restrictions, covers};
use crate::config::source::Source;
use crate::config::variables::Variables;
use crate::config::{host_rules, nesting, quoted};

/// No rule names this server, so only the rules for all servers apply to it.
const UNNAMED_SERVER: &str = "0";

/// What is known of the host that gets the combined entry.
pub(super) struct RuleCarrier<'a> {
    pub source: &'a Source,
    pub rules: &'a HostRules,
    /// Our names for the servers that come from this host.
    pub moved: &'a [String],
    pub has_search: bool,
    /// The servers of our config to look at, if not all.
    pub only: Option<&'a [String]>,
}

/// The name that a server had in its host, if `import` has given it a number.
fn without_number(name: &str) -> Option<&str> {
    let (start, number) = name.rsplit_once('-')?;
    number.parse::<u32>().is_ok().then_some(start)
}

/// Says that the combined entry would serve a server that the host has switched off.
pub(super) fn switched_off(name: &str, place: &str) -> String {
    format!(
        "{name}: the host has it switched off ({place}), but it is enabled in eraspan's config; switch it on there, \
         or run `eraspan disable {}`",
        quoted(name)
    )
}

/// Whether the combined entry offers tool search, by its own flag or by our config.
pub(super) fn has_search(with_flag: bool, config: &Value) -> bool {
    with_flag || config["eraspan"]["search"].is_object() || config["eraspan"]["search"] == true
}

impl Plan {
    /// The other hosts that have a combined entry gain these new servers too, so their rules are carried as well.
    pub(super) fn carry_rules_of_other_hosts(
        &self,
        import: &mut Import,
        new_servers: &[String],
    ) -> Vec<String> {
        let mut refusals = Vec::new();
        for record in Record::all().into_iter().flatten() {
            let is_combined = record.added.iter().any(|(_, name)| name == COMBINED);
            if is_combined && !new_servers.is_empty() && !nesting::is_same_file(&record.file, self.file()) {
                let lost = Plan::open(None, &record.file)
                    .and_then(|other| other.carry_rules_again(import, Some(new_servers)))
                    .unwrap_or_else(|why| vec![why]);
                refusals.extend(
                    lost.iter()
                        .map(|why| format!("for {}, which is combined too, {why}", record.file.display())),
                );
            }
        }
        refusals
    }

    /// For a file that has the combined entry already. `only` limits it to some servers of our config.
    pub(super) fn carry_rules_again(
        &self,
        import: &mut Import,
        only: Option<&[String]>,
    ) -> Result<Vec<String>, String> {
        let Some(own) = self.entry(COMBINED).filter(|entry| self.is_ours(entry)) else {
            return Ok(Vec::new());
        };
        let config = import.target_value();
        let has_search = has_search(launch::has_flag(&launch::texts(&own.value), "--search"), &config);
        let (source, rules, moved) = (&self.source()?, &self.rules()?, &self.moved_earlier(&config));
        Ok(RuleCarrier { source, rules, moved, has_search, only }.carry_into(import))
    }

    /// The servers that got a number when they moved from this host into our config.
    pub(super) fn moved_earlier(&self, config: &Value) -> Vec<String> {
        let was_moved = |name: &&String| {
            self.record.removed.iter().any(|(_, removed, _)| without_number(name) == Some(removed))
        };
        enabled_servers(config).map(|(name, _)| name).filter(was_moved).cloned().collect()
    }
}

impl RuleCarrier<'_> {
    /// Adds the host's rules to each enabled server of our config, and returns those that cannot be added.
    pub fn carry_into(&self, import: &mut Import) -> Vec<String> {
        let (config, dialect, mut refusals) = (import.target_value(), self.source.dialect, Vec::new());
        for (name, entry) in
            enabled_servers(&config).filter(|(name, _)| self.only.is_none_or(|only| only.contains(name)))
        {
            let is_moved = self.moved.contains(name);
            for host_name in [name.as_str()].into_iter().chain(without_number(name)) {
                match self.restrictions(host_name, entry) {
                    Ok(restrictions) => {
                        // A list of allowed servers has a moved server only by the name that the host had for it.
                        let is_new_name = is_moved && host_name == name && without_number(name).is_some();
                        if let Some(place) = restrictions.off_in.as_ref().filter(|_| !is_new_name) {
                            refusals.push(switched_off(name, place));
                        }
                        import.tighten(name, &restrictions);
                    }
                    Err(why) => refusals.push(why),
                }
                let renaming = match self.has_search {
                    true => Renaming::behind_search(dialect, host_name),
                    false => {
                        Renaming::with_prefix(dialect, host_name, entry["prefix"].as_str().unwrap_or(name))
                    }
                };
                refusals.extend(self.rules.not_carried(&renaming).iter().map(|why| format!("{name}: {why}")));
            }
        }
        if self.has_search && self.only.is_none() {
            let mut lost = self.rules.not_carried(&Renaming::behind_search(dialect, COMBINED));
            lost.extend(self.rules_hidden_by_search(&config).unwrap_or_else(|why| vec![why]));
            refusals.extend(lost.iter().map(|why| format!("{COMBINED}: {why}")));
        }
        refusals
    }

    /// The rules about single tools of the combined entry, which the host cannot tell apart behind tool search.
    fn rules_hidden_by_search(&self, config: &Value) -> Result<Vec<String>, String> {
        let own = self.restrictions(COMBINED, &Value::Null)?;
        let general = self.restrictions(UNNAMED_SERVER, &Value::Null)?;
        let has_server = |pattern: &str| {
            enabled_servers(config).any(|(name, _)| pattern.contains(&format!("{}__", sanitized(name))))
        };
        let is_lost = |pattern: &&String| {
            // Each server has been given the rules that hold for all servers.
            let is_carried = general.patterns().any(|other| other == *pattern) && !has_server(pattern);
            let still_matches = SEARCH_TOOLS.contains(&pattern.as_str())
                || CALL_TOOLS.iter().all(|tool| covers(pattern, tool));
            !is_carried && !still_matches
        };
        let describe = |pattern: &String| {
            format!(
                "tool search hides \"{pattern}\" from the host's rule about it; move that rule into \"excludeTools\" or \
                 \"confirmTools\" in eraspan's config, or do without search"
            )
        };
        Ok(own.patterns().filter(is_lost).map(describe).collect())
    }

    /// What the host would apply to this server of ours under that name, and what its own entry of that name says.
    fn restrictions(&self, host_name: &str, server: &Value) -> Result<Restrictions, String> {
        // Some rules know a server by its command or its URL.
        let target = ["command", "args", "url"].into_iter().map(|key| (key, server[key].clone()));
        let target: Node = document::parse("entry.json".as_ref(), &Value::from_iter(target).to_string())?;
        let none = &Variables::none();
        let mut all = self.source.restrictions(&self.source.field(host_name, &target, none))?;
        if let Some((_, entry)) = self.source.entries.iter().rfind(|(name, _)| name == host_name) {
            let entry = self.source.field(host_name, entry, none);
            // The host's entry says best whether the host allows the server, since that has the command as written.
            all.off_in = None;
            all.tighten(&self.source.restrictions(&entry)?);
            all.tighten(&host_rules::in_tool_lists(&entry)?);
        }
        Ok(all)
    }
}
