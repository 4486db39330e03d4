//! Patterns for tools' names.

use eraspan::upstream::UpstreamOptions;
use globset::{Glob, GlobSet};
use serde_json::{Value as Schema, json};

use super::field::Field;
use super::keys::Setting;

#[derive(Clone)]
pub(crate) struct Globs(Vec<Pattern>);

#[derive(Clone)]
pub(super) struct Pattern {
    glob: Glob,
    /// A set of one, because building a set can fail where building a matcher would panic.
    matcher: GlobSet,
    /// The warning for when no tool matches.
    unmet: Option<String>,
}

impl Pattern {
    pub fn new(glob: Glob, unmet: Option<String>) -> Result<Pattern, globset::Error> {
        Ok(Pattern { matcher: GlobSet::new([&glob])?, glob, unmet })
    }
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
        self.0.iter().any(|pattern| pattern.matcher.is_match(name))
    }

    /// Offers only the tools that match.
    pub(super) fn include(&self, options: &mut UpstreamOptions) {
        self.hide(false, options);
    }

    /// Offers only the tools that do not match.
    pub(super) fn exclude(&self, options: &mut UpstreamOptions) {
        self.hide(true, options);
    }

    /// Lets only listed tools be called, since a server that ignores case would run one under another spelling.
    pub(super) fn guard(&self, options: &mut UpstreamOptions) {
        self.expect(options);
        options.hide_tools(|_| false);
    }

    fn expect(&self, options: &mut UpstreamOptions) {
        for Pattern { matcher, unmet, .. } in self.0.iter().cloned() {
            if let Some(warning) = unmet {
                options.expect_tool(move |name| matcher.is_match(name), warning);
            }
        }
    }

    fn hide(&self, matching: bool, options: &mut UpstreamOptions) {
        self.expect(options);
        let globs = self.clone();
        options.hide_tools(move |name| globs.matches(name) == matching);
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
            let pattern = Glob::new(item.text()?.trim()).and_then(|glob| Pattern::new(glob, Some(unmet)));
            pattern.map_err(|error| item.fault(format!("has a bad pattern: {}", error.kind())))
        };
        field.items()?.iter().enumerate().map(read).collect::<Result<_, _>>().map(Globs)
    }

    fn schema() -> Schema {
        json!({"type": "array", "items": {"type": "string"}})
    }
}
