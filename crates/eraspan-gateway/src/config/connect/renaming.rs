//! Tells whether a host's rule or hook stops matching a server's tools once they are behind the combined entry.

use std::collections::HashSet;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

use super::own_entry::COMBINED;
use crate::config::dialect::Dialect;
use crate::config::globs::sanitized;

/// With tool search, the host sees every call as one of these.
pub(super) const CALL_TOOLS: [&str; 2] = ["eraspan__call", "eraspan__call_read_only"];
pub(super) const SEARCH_TOOLS: [&str; 4] =
    ["eraspan__search", "eraspan__describe", CALL_TOOLS[0], CALL_TOOLS[1]];
/// A pattern that needs more states than this counts as one that stops matching.
const MAX_STATES: usize = 10_000;

/// How the host's names for the tools of one server change.
pub(super) struct Renaming<'a> {
    /// The host's name for the server.
    pub server: &'a str,
    dialect: Dialect,
    /// What stands before each of its tools behind the combined entry. With tool search, no name is left.
    new_start: Option<String>,
}

/// What a host puts before the names of a server's tools in its rules.
fn host_prefix(dialect: Dialect, server: &str) -> String {
    match dialect {
        Dialect::Gemini => format!("mcp_{}_", sanitized(server)),
        Dialect::OpenCode => format!("{}_", sanitized(server)),
        Dialect::Zed => format!("mcp:{server}:"),
        Dialect::Cursor => format!("Mcp({server}:"),
        Dialect::VsCode => format!("{server}/"),
        _ => format!("mcp__{}__", sanitized(server)),
    }
}

/// Whether a rule's text names this server or one of its tools, in any host's spelling.
fn mentions_server(text: &str, server: &str) -> bool {
    let text = text.to_lowercase();
    [server.to_lowercase(), sanitized(server).to_lowercase()].iter().any(|name| {
        let claude = format!("mcp__{name}");
        let is_whole = |rest: &str| {
            rest.starts_with("__")
                || !rest.starts_with(|next: char| next.is_alphanumeric() || "_-".contains(next))
        };
        text == *name
            || text.split(&claude).skip(1).any(is_whole)
            || [format!("mcp_{name}_"), format!("mcp:{name}:"), format!("mcp({name}:")]
                .iter()
                .any(|part| text.contains(part))
            || text.strip_prefix(name).is_some_and(|rest| rest.starts_with(['_', '/']))
    })
}

impl<'a> Renaming<'a> {
    /// `prefix` is the server's in our config.
    pub fn with_prefix(dialect: Dialect, server: &'a str, prefix: &str) -> Renaming<'a> {
        let stem = if prefix.is_empty() { String::new() } else { sanitized(prefix) + "__" };
        Renaming { server, dialect, new_start: Some(host_prefix(dialect, COMBINED) + &stem) }
    }

    pub fn behind_search(dialect: Dialect, server: &'a str) -> Renaming<'a> {
        Renaming { server, dialect, new_start: None }
    }

    /// The combined entry keeps its name, so only the rules about its single tools are affected.
    pub fn is_own_entry(&self) -> bool {
        self.server == COMBINED
    }

    pub fn is_mentioned_in(&self, text: &str) -> bool {
        !self.is_own_entry() && mentions_server(text, self.server)
    }

    /// For a permission rule, whose wildcards are `*` and `?`.
    pub fn breaks_rule(&self, rule: &str) -> bool {
        let name = match rule.starts_with("Mcp(") {
            true => rule.trim_end_matches(')'),
            false => rule.split_once('(').map_or(rule, |(name, _)| name),
        };
        let may_match =
            name.contains(['*', '?']) || name.starts_with(&host_prefix(self.dialect, self.server));
        let as_pattern = |byte: u8| match byte {
            b'*' => ".*".to_owned(),
            b'?' => ".".to_owned(),
            _ => format!("\\x{byte:02x}"),
        };
        self.is_mentioned_in(rule)
            || may_match
                && self.stops_matching(&name.bytes().map(as_pattern).collect::<String>()).unwrap_or(true)
    }

    /// For a rule that names the server and the tool apart.
    pub fn breaks_rule_for_tool(&self, tool: &str) -> bool {
        self.breaks_rule(&(host_prefix(self.dialect, self.server) + tool))
    }

    /// For a hook's matcher, which is a list of names, or else a regular expression that may match anywhere.
    pub fn breaks_hook(&self, matcher: &str) -> bool {
        let is_list = matcher.chars().all(|next| next.is_ascii_alphanumeric() || "_-|, ".contains(next));
        // Some tool could have any word in its name, so search would otherwise break `Notebook.*` and `mcp__other__.*`.
        let is_for_whole_names =
            matcher.contains("mcp") || matcher.starts_with(|first: char| first.is_ascii_uppercase());
        let pattern = match matcher {
            "" | "*" => return false,
            _ if is_list => matcher.replace(',', "|").replace(' ', ""),
            _ if is_for_whole_names && self.new_start.is_none() => format!("(?:{matcher}).*"),
            _ => format!(".*(?:{matcher}).*"),
        };
        self.stops_matching(&pattern).unwrap_or(true)
    }

    /// Whether any tool could have an old name that matches, and a new one that does not. It may be unknown.
    fn stops_matching(&self, pattern: &str) -> Option<bool> {
        let mut old = Automaton::new(pattern)?;
        let old_start = old.start_with(&host_prefix(self.dialect, self.server))?;
        let mut new = Automaton::new(
            if self.new_start.is_some() { pattern.to_owned() } else { SEARCH_TOOLS.join("|") }.as_str(),
        )?;
        let new_start = new.start_with(self.new_start.as_deref().unwrap_or_default())?;
        if self.new_start.is_none() {
            let own = host_prefix(self.dialect, COMBINED);
            let matches = CALL_TOOLS
                .map(|tool| old.start_with(&format!("{own}{tool}")).and_then(|end| old.accepts(end)));
            if matches == [Some(true); 2] {
                return Some(false);
            }
        }
        // Both automata read every possible tool name at once, one character at a time.
        let (mut waiting, mut seen) = (vec![(old_start, new_start)], HashSet::new());
        while let Some((old_state, new_state)) = waiting.pop().filter(|_| seen.len() < MAX_STATES) {
            for byte in (0..=127u8).filter(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)) {
                let next = (old.step(old_state, byte)?, new.step(new_state, byte)?);
                if !next.0.is_dead() && seen.insert(next) {
                    if old.accepts(next.0)? && !new.accepts(next.1)? {
                        return Some(true);
                    }
                    waiting.push(next);
                }
            }
        }
        (seen.len() < MAX_STATES).then_some(false)
    }
}

/// Reads names byte by byte, and accepts those that a pattern matches as a whole.
struct Automaton(DFA, Cache);

impl Automaton {
    fn new(pattern: &str) -> Option<Automaton> {
        // Clearing the cache would invalidate the states that the caller holds.
        let config = DFA::config().match_kind(MatchKind::All).minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder()
            .configure(config)
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .thompson(thompson::Config::new().utf8(false))
            .build(pattern)
            .ok()?;
        let cache = dfa.create_cache();
        Some(Automaton(dfa, cache))
    }

    fn start_with(&mut self, text: &str) -> Option<LazyStateID> {
        let start = self.0.start_state(&mut self.1, &start::Config::new().anchored(Anchored::Yes)).ok()?;
        text.bytes().try_fold(start, |state, byte| self.step(state, byte))
    }

    fn step(&mut self, state: LazyStateID, byte: u8) -> Option<LazyStateID> {
        self.0.next_state(&mut self.1, state, byte).ok()
    }

    fn accepts(&mut self, state: LazyStateID) -> Option<bool> {
        Some(self.0.next_eoi_state(&mut self.1, state).ok()?.is_match())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_names_a_server_in_each_hosts_spelling_and_no_other_server() {
        for rule in [
            "mcp__my_db",
            "Bash|mcp__my_db__.*",
            "mcp_my.db_wipe",
            "mcp:my.db:wipe",
            "Mcp(my.db:*)",
            "my_db_*",
            "my.db/wipe",
        ] {
            assert!(mentions_server(rule, "my.db"), "{rule}");
        }
        for rule in ["mcp__my_db2", "mcp__my_db_two__x", "Bash(my.db)", "mcp__other__my_db"] {
            assert!(!mentions_server(rule, "my.db"), "{rule}");
        }
    }

    #[test]
    fn a_hook_breaks_only_if_a_tool_that_it_matches_gets_a_name_that_it_does_not() {
        let prefixed = Renaming::with_prefix(Dialect::ClaudeCode, "db", "db");
        let searched = Renaming::behind_search(Dialect::ClaudeCode, "db");
        for (matcher, expected) in [
            ("mcp__(db|other)__wipe", [true, true]),
            ("mcp__[a-z]+__wipe", [true, true]),
            ("mcp__(?!other).*", [true, true]),
            ("mcp__.*__wipe", [false, true]),
            (".*delete.*", [false, true]),
            ("mcp__.*", [false, false]),
            ("Bash|mcp__other__.*", [false, false]),
            ("Edit|Write", [false, false]),
            ("Notebook.*", [false, false]),
            ("*", [false, false]),
        ] {
            assert_eq!([prefixed.breaks_hook(matcher), searched.breaks_hook(matcher)], expected, "{matcher}");
        }
    }
}
