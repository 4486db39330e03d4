//! The names and URIs under which a server's items are offered beside those of others.

use eraspan::ListKind;

use crate::apps;
use crate::host_limits::HOSTS;

/// Starts the URI under which the rest of a truncated result is kept.
pub(crate) const REMAINDER_PREFIX: &str = "eraspan://results/";

pub(crate) fn is_remainder(uri: &str) -> bool {
    uri.starts_with(REMAINDER_PREFIX)
}

/// An underscore and eight hexadecimal digits.
const HASH_LENGTH: usize = 9;

pub(crate) struct Naming {
    server: String,
    /// `<prefix>__`, or nothing.
    stem: String,
    /// `<server>+`, in the characters that a URI's scheme allows.
    alias: String,
    max_length: usize,
}

/// A host shows a view only if its URI begins with `ui://`, so there the alias goes after the scheme.
fn split_view_scheme(uri: &str) -> (&str, &str) {
    uri.split_at(if uri.starts_with(apps::SCHEME) { apps::SCHEME.len() } else { 0 })
}

fn safe_name(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .map(|character| if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' })
}

/// FNV-1a, which unlike the standard library's hashers is the same in every release.
fn stable_hash(parts: &[&[u8]]) -> u32 {
    let bytes = parts.iter().flat_map(|part| part.iter().chain(&[0]));
    bytes.fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

/// A listed name for a host that allows fewer characters, unless it is short enough. Any client may call it by that.
pub(crate) fn shortened(name: &str, max_length: usize) -> Option<String> {
    let start = name.get(..max_length - HASH_LENGTH).filter(|_| name.len() > max_length)?;
    Some(format!("{start}_{:08x}", stable_hash(&[name.as_bytes()])))
}

/// Whether `short` is what one of the hosts is given for `name`.
pub(crate) fn is_shortened(short: &str, name: &str) -> bool {
    HOSTS.iter().any(|host| host.name_length == short.len())
        && short.get(..short.len() - HASH_LENGTH).is_some_and(|start| name.starts_with(start))
        && shortened(name, short.len()).is_some_and(|own| own == short)
}

impl Naming {
    pub fn new(server: &str, prefix: &str, max_length: usize) -> Naming {
        let stem =
            if prefix.is_empty() { String::new() } else { safe_name(prefix).chain("__".chars()).collect() };
        let mut alias = safe_name(server).collect::<String>().replace('_', "-").to_ascii_lowercase();
        if !alias.starts_with(|first: char| first.is_ascii_alphabetic()) {
            alias.insert_str(0, "s-");
        }
        // Two servers must not share an alias, so a name that had to change is told apart.
        if alias != server.replace('_', "-") {
            alias = format!("{alias}-{:08x}", stable_hash(&[server.as_bytes()]));
        }
        Naming { server: server.to_owned(), stem, alias: alias + "+", max_length }
    }

    /// What to call an item, if the names of all earlier attempts are taken.
    pub fn name(&self, kind: ListKind, key: &str, attempt: usize) -> String {
        if matches!(kind, ListKind::Resources | ListKind::Templates) {
            let (scheme, rest) = split_view_scheme(key);
            return [scheme, &self.alias.repeat(attempt), rest].concat();
        }
        let mut name: String = self.stem.chars().chain(safe_name(key)).collect();
        if attempt == 0 && name.len() <= self.max_length {
            return name;
        }
        name.truncate(self.max_length.saturating_sub(HASH_LENGTH));
        let hash = stable_hash(&[self.server.as_bytes(), key.as_bytes(), attempt.to_string().as_bytes()]);
        format!("{name}_{hash:08x}")
    }

    /// How every name of this server's tools and prompts begins.
    fn sure_start(&self) -> &str {
        let shortest_limit = HOSTS.iter().map(|host| host.name_length).fold(self.max_length, usize::min);
        &self.stem[..self.stem.len().min(shortest_limit.saturating_sub(HASH_LENGTH))]
    }

    /// It is empty if the server has none.
    pub fn prefix(&self) -> &str {
        self.stem.strip_suffix("__").unwrap_or_default()
    }

    /// Whether a name has this server's prefix.
    pub fn has_prefix_of(&self, name: &str) -> bool {
        !self.stem.is_empty() && self.may_own(name)
    }

    fn may_own(&self, name: &str) -> bool {
        name.starts_with(self.sure_start())
    }

    fn may_collide_with(&self, other: &Naming) -> bool {
        self.may_own(other.sure_start()) || other.may_own(self.sure_start())
    }

    /// The server's own URI within `<server>+<uri>`, or within `ui://<server>+<rest>`.
    pub fn strip_alias(&self, uri: &str) -> Option<String> {
        self.strip_aliases(uri, self.alias.len())
    }

    /// The same for as many aliases as have this length.
    pub fn strip_aliases(&self, uri: &str, length: usize) -> Option<String> {
        let (scheme, rest) = split_view_scheme(uri);
        let own =
            (0..self.aliases_of_length(length)).try_fold(rest, |rest, _| rest.strip_prefix(&self.alias))?;
        Some([scheme, own].concat())
    }

    pub fn aliases_of_length(&self, length: usize) -> usize {
        length / self.alias.len()
    }
}

/// The servers that may own a name, and those with their rivals too.
///
/// The rivals' lists are needed as well, so that who wins a collision does not depend on who is called first.
pub(crate) fn claimants(namings: &[&Naming], name: &str) -> (Vec<usize>, Vec<usize>) {
    let owners: Vec<usize> = (0..namings.len()).filter(|server| namings[*server].may_own(name)).collect();
    let is_rival =
        |server: &usize| owners.iter().any(|owner| namings[*owner].may_collide_with(namings[*server]));
    let with_rivals = (0..namings.len()).filter(is_rival).collect();
    (owners, with_rivals)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_hashed_name_is_the_same_in_every_release() {
        let naming = Naming::new("files", "files", 20);
        assert_eq!(naming.name(ListKind::Tools, "read.file", 0), "files__read_file");
        assert_eq!(naming.name(ListKind::Tools, "read_multiple_files", 0), "files__read_10ba1cd3");
    }

    #[test]
    fn an_alias_is_a_valid_scheme() {
        let alias = |server| Naming::new(server, server, 64).name(ListKind::Resources, "x://y", 1);
        assert_eq!(alias("my_docs"), "my-docs+x://y");
        assert!(url::Url::parse(&alias("1 Ünï")).is_ok_and(|url| url.as_str() == alias("1 Ünï")));
        assert_ne!(alias("Docs"), alias("docs"));
    }

    proptest! {
        #[test]
        fn names_are_safe_short_and_recognised(prefix in ".{0,40}", key in ".{1,90}", attempt in 0..3_usize, max in 16..70_usize) {
            let naming = Naming::new("server", &prefix, max);
            let name = naming.name(ListKind::Tools, &key, attempt);
            prop_assert!(name.len() <= max && naming.may_own(&name));
            prop_assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)));
        }
    }
}
