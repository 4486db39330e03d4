//! Patterns for tools' names.

use std::sync::Arc;

use eraspan::{ListKind, Listing};
use globset::{Glob, GlobSet};
use serde_json::{Value as Schema, json};

use super::field::Field;
use super::keys::Setting;
use super::restrictions::NO_LINE;
use crate::names::{Naming, is_shortened};

#[derive(Clone)]
pub(crate) struct Globs(Vec<Pattern>);

#[derive(Clone)]
pub(super) struct Pattern {
    glob: Glob,
    /// A set of one, because building a set can fail where building a matcher would panic.
    matcher: GlobSet,
    /// The warning for when no tool matches.
    unmet: Option<String>,
    /// How the server's tools are listed, if those names match too.
    naming: Option<Arc<Naming>>,
}

impl Pattern {
    pub fn new(glob: Glob, unmet: Option<String>) -> Result<Pattern, globset::Error> {
        Ok(Pattern { matcher: GlobSet::new([&glob])?, glob, unmet, naming: None })
    }

    fn matches(&self, name: &str) -> bool {
        let is_match = |name: &str| self.matcher.is_match(name);
        is_match(name)
            || self.naming.as_ref().is_some_and(|naming| {
                let listed = |attempt| is_match(&naming.name(ListKind::Tools, name, attempt));
                let is_exact = !self.glob.glob().contains(['*', '?', '[', '{']);
                // Without the separator, "git*" would match every tool of a server "github".
                let is_prefixed = self.glob.glob().contains("__");
                // The second attempt is the name of a tool whose first was taken.
                is_match(&sanitized(name))
                    || (is_exact || is_prefixed) && listed(0)
                    || is_exact && listed(1)
                    || is_exact && is_shortened(self.glob.glob(), &naming.name(ListKind::Tools, name, 0))
            })
    }
}

/// A name as we and the hosts show it to a model.
pub(super) fn sanitized(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

impl Globs {
    pub(super) fn new(patterns: Vec<Pattern>) -> Globs {
        Globs(patterns)
    }

    /// The one pattern that a member's key is.
    pub(super) fn of_key(member: &Field<'_>) -> Result<Globs, String> {
        let pattern = Glob::new(member.key.trim()).and_then(|glob| Pattern::new(glob, None));
        Ok(Globs(vec![pattern.map_err(|error| member.fault(format!("is a bad pattern: {}", error.kind())))?]))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }

    /// People copy a tool's name from a list, and a guard that missed it for its prefix would guard nothing.
    pub(super) fn match_listed_names(&mut self, naming: Naming) {
        let naming = Arc::new(naming);
        self.0.iter_mut().for_each(|pattern| pattern.naming = Some(naming.clone()));
    }

    /// A warning for each pattern that matches none of these tools, since a misspelt filter would hide nothing.
    pub fn unmet<'a>(&'a self, tools: &'a Listing) -> impl Iterator<Item = &'a str> {
        let is_unmet = |pattern: &&Pattern| !tools.entries().iter().any(|tool| pattern.matches(tool.key()));
        self.0.iter().filter(is_unmet).filter_map(|pattern| pattern.unmet.as_deref())
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Globs) -> bool {
        self.0.iter().map(|pattern| &pattern.glob).eq(other.0.iter().map(|pattern| &pattern.glob))
    }
}

impl Setting for Globs {
    fn read(field: &Field<'_>) -> Result<Globs, String> {
        let read = |(place, item): (usize, &Field<'_>)| {
            let unmet =
                item.fault(format!("matches none of its tools with item {}; check the spelling", place + 1));
            // A host's rule may well be about the tools of another server.
            let unmet = (item.node.line != NO_LINE).then_some(unmet);
            let pattern = Glob::new(item.text()?.trim()).and_then(|glob| Pattern::new(glob, unmet));
            pattern.map_err(|error| item.fault(format!("has a bad pattern: {}", error.kind())))
        };
        field.items()?.iter().enumerate().map(read).collect::<Result<_, _>>().map(Globs)
    }

    fn schema() -> Schema {
        json!({"type": "array", "items": {"type": "string"}})
    }
}
