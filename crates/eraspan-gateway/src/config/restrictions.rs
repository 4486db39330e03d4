//! The tools that are disabled or need confirmation for one server, and how two such sets are merged.

use globset::{Glob, GlobSet};

use super::document::{Node, Value};

pub(super) const TOOL_KEYS: [&str; 3] = ["includeTools", "excludeTools", "confirmTools"];
/// The line of a pattern that comes from a host's rule, and does not stand in the entry.
pub(super) const NO_LINE: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Decision {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Default)]
pub(super) struct Restrictions {
    /// The file or project in which the whole server is switched off.
    pub off_in: Option<String>,
    include: Option<Vec<String>>,
    exclude: Vec<String>,
    confirm: Vec<String>,
}

/// Whether `wide` surely matches every name that `narrow` matches.
pub(super) fn covers(wide: &str, narrow: &str) -> bool {
    let is_comparable =
        !narrow.contains(['?', '[', '{']) && (!narrow.contains('*') || !wide.contains(['?', '[']));
    let matches =
        || Glob::new(wide).and_then(|glob| GlobSet::new([glob])).is_ok_and(|set| set.is_match(narrow));
    wide == "*" || wide == narrow || is_comparable && matches()
}

fn add_missing(list: &mut Vec<String>, patterns: impl IntoIterator<Item = String>) {
    for pattern in patterns {
        if !list.contains(&pattern) {
            list.push(pattern);
        }
    }
}

impl Restrictions {
    /// Those that an entry in our own dialect has.
    pub fn of(entry: &Node) -> Restrictions {
        let [include, exclude, confirm] =
            TOOL_KEYS.map(|key| Some(entry.at(&[key])?.texts().into_iter().map(String::from).collect()));
        Restrictions {
            off_in: None,
            include,
            exclude: exclude.unwrap_or_default(),
            confirm: confirm.unwrap_or_default(),
        }
    }

    /// Every pattern that decides about a tool.
    pub fn patterns(&self) -> impl Iterator<Item = &String> {
        self.include.iter().flatten().chain(&self.exclude).chain(&self.confirm)
    }

    /// Adds a rule that wins over the earlier ones. An exception that our keys cannot express is left out.
    pub fn decide(&mut self, pattern: &str, decision: Decision) {
        self.exclude.retain(|earlier| !covers(pattern, earlier));
        self.confirm.retain(|earlier| !covers(pattern, earlier));
        match (decision, pattern, &mut self.include) {
            (Decision::Deny, "*", include) => *include = Some(Vec::new()),
            (Decision::Deny, _, _) => self.exclude.push(pattern.into()),
            (_, "*", include) => *include = None,
            (_, _, Some(include)) => add_missing(include, [pattern.into()]),
            (_, _, None) => {}
        }
        if decision == Decision::Ask {
            self.confirm.push(pattern.into());
        }
    }

    /// Afterwards a tool is offered only if both offer it, and confirmed if either confirms it.
    pub fn tighten(&mut self, other: &Restrictions) {
        let within = |narrow: &[String], wide: &[String]| -> Vec<String> {
            narrow.iter().filter(|narrow| wide.iter().any(|wide| covers(wide, narrow))).cloned().collect()
        };
        self.include = match (self.include.take(), &other.include) {
            (Some(ours), Some(theirs)) => {
                let mut both = within(&ours, theirs);
                add_missing(&mut both, within(theirs, &ours));
                Some(both)
            }
            (ours, theirs) => ours.or(theirs.clone()),
        };
        add_missing(&mut self.exclude, other.exclude.clone());
        add_missing(&mut self.confirm, other.confirm.clone());
        self.off_in = self.off_in.take().or(other.off_in.clone());
    }

    /// Tightens the tool keys of an entry in our own dialect, and says whether that changed it.
    pub fn apply(&self, entry: &mut Node) -> bool {
        let (mut all, mut has_changed) = (Restrictions::of(entry), false);
        all.tighten(self);
        let unless_empty = |list: Vec<String>| Some(list).filter(|list| !list.is_empty());
        let lists = [all.include, unless_empty(all.exclude), unless_empty(all.confirm)];
        for (key, patterns) in TOOL_KEYS.into_iter().zip(lists) {
            let (Some(patterns), written) = (patterns, entry.at(&[key])) else { continue };
            // A key of the wrong type stays, so that reading the entry reports it.
            let is_kept = |list: &Node| !matches!(list.value, Value::List(_)) || list.texts() == patterns;
            if written.is_some_and(is_kept) {
                continue;
            }
            let items = written.map_or(&[][..], Node::items);
            let node = |pattern: &String| {
                let known = items.iter().find(|item| item.as_str() == Some(pattern)).cloned();
                known.unwrap_or_else(|| Node::new(Value::Text(pattern.clone()), NO_LINE))
            };
            entry.set(key, Value::List(patterns.iter().map(node).collect()));
            has_changed = true;
        }
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    /// 0 for a tool that runs, 1 for one that is confirmed, and 2 for one that is hidden.
    fn strictness(restrictions: &Restrictions, tool: &str) -> usize {
        let has = |list: &Vec<String>| list.iter().any(|pattern| covers(pattern, tool));
        let is_hidden = !restrictions.include.as_ref().is_none_or(has) || has(&restrictions.exclude);
        if is_hidden { 2 } else { usize::from(has(&restrictions.confirm)) }
    }

    fn rules() -> impl Strategy<Value = Vec<(String, Decision)>> {
        let decisions = select(&[Decision::Allow, Decision::Ask, Decision::Deny][..]);
        proptest::collection::vec((r"[ab?]?\*?[ab?]?", decisions), 0..5)
    }

    proptest! {
        #[test]
        fn the_outcome_is_never_looser_than_either_hosts_last_rule(one in rules(), other in rules(), tool in "[ab]{1,3}") {
            let (mut both, mut expected) = (Restrictions::default(), 0);
            for rules in [one, other] {
                let mut restrictions = Restrictions::default();
                rules.iter().for_each(|(pattern, decision)| restrictions.decide(pattern, *decision));
                both.tighten(&restrictions);
                let last = rules.iter().rfind(|(pattern, _)| covers(pattern, &tool));
                expected = expected.max(last.map_or(0, |(_, decision)| *decision as usize));
            }
            prop_assert!(strictness(&both, &tool) >= expected);
        }
    }
}
