//! Merges the entries of several files. Where two hosts list one server, the stricter restrictions apply.

use super::document::Node;
use super::restrictions::Restrictions;
use super::scope::Scope;
use super::variables::{self, Variables};

pub(super) struct Listed<'a> {
    pub scope: &'a Scope<'a>,
    pub name: &'a str,
    pub written: &'a Node,
    /// Whether its own host has switched it off.
    pub is_off: bool,
    /// The entry in our own dialect, with its host's rules. One that is off has it only for comparison.
    pub native: Result<Node, String>,
    pub restrictions: Restrictions,
    /// Its URL, or its program and arguments.
    target: Vec<String>,
}

impl<'a> Listed<'a> {
    /// An import also compares the entries with those of the config that it writes.
    pub fn all(scopes: &'a [Scope<'a>], is_import: bool) -> Vec<Listed<'a>> {
        let is_compared = is_import || scopes.iter().any(|scope| scope.source.file != scopes[0].source.file);
        let entries =
            scopes.iter().flat_map(|scope| scope.source.entries.iter().map(move |entry| (scope, entry)));
        entries.map(|(scope, (name, written))| Listed::read(scope, name, written, is_compared)).collect()
    }

    fn read(scope: &'a Scope<'a>, name: &'a str, written: &'a Node, is_compared: bool) -> Listed<'a> {
        let lookup = |name: &str| scope.lookup(name);
        let variables = &Variables::new(&lookup);
        let entry = scope.source.field(name, written, variables);
        let rules = scope.source.restrictions(&entry);
        let mut restrictions = rules.clone().unwrap_or_default();
        let is_off = restrictions.off_in.is_some();
        // Translating can warn, which is of no use for a server that is off.
        let mut native = match rules {
            Ok(_) if is_off && !is_compared => Err("it is disabled".to_owned()),
            rules => rules.and_then(|_| scope.source.native(&entry)),
        };
        let mut target = Vec::new();
        if let Ok(native) = &mut native {
            restrictions.apply(native);
            restrictions.tighten(&Restrictions::of(native));
            let words =
                ["url", "command", "args"].iter().filter_map(|key| native.at(&[key])).flat_map(Node::texts);
            // Hosts' manuals differ in how they spell the same `npx` command.
            let words = words.flat_map(str::split_whitespace).filter(|word| !matches!(*word, "-y" | "--yes"));
            target = words
                .map(|word| variables::without_host_defaults(word.trim_end_matches("@latest")))
                .collect();
        }
        Listed { scope, name, written, is_off, native, restrictions, target }
    }

    /// Under two names, one program or URL with other variables or headers is taken for another account.
    pub fn is_same_server(&self, other: &Listed<'_>) -> bool {
        let account = |listed: &Listed<'_>| {
            let tables = ["env", "headers"].iter().filter_map(|key| listed.native.as_ref().ok()?.at(&[key]));
            let mut values: Vec<String> =
                tables.flat_map(Node::texts).map(variables::without_host_defaults).collect();
            values.sort();
            values
        };
        !self.target.is_empty()
            && self.target == other.target
            && (self.name == other.name || account(self) == account(other))
    }
}

/// Gives each entry the restrictions of the others that `are_one_server` with it.
pub(super) fn share_restrictions(
    all: &mut [Listed<'_>],
    are_one_server: impl Fn(&Listed<'_>, &Listed<'_>) -> bool,
) {
    let strictest = |listed: &Listed<'_>| {
        let mut restrictions = listed.restrictions.clone();
        for other in all.iter().filter(|other| are_one_server(listed, other)) {
            restrictions.tighten(&other.restrictions);
        }
        restrictions
    };
    let shared: Vec<Restrictions> = all.iter().map(strictest).collect();
    for (listed, restrictions) in all.iter_mut().zip(shared) {
        if let Ok(native) = &mut listed.native {
            restrictions.apply(native);
        }
        listed.restrictions = restrictions;
    }
}
