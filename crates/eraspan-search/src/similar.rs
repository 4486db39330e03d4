//! Finds the names and words that a mistyped one may have meant.

use crate::words::{Term, words};

/// A shorter word is too often one edit away from another.
const MIN_TYPO_BYTES: usize = 5;
const MIN_PREFIX_BYTES: usize = 4;
const MAX_WORD_BYTES: usize = 40;
const MAX_CORRECTIONS: usize = 4;

/// The words of some names, sorted, each with its [`letter_set`].
pub(crate) struct Vocabulary(Vec<(u64, String)>);

impl Vocabulary {
    pub fn of<'n>(names: impl Iterator<Item = &'n str>) -> Vocabulary {
        let all = names.flat_map(words).filter(|word| word.len() <= MAX_WORD_BYTES);
        let sorted: std::collections::BTreeSet<String> = all.collect();
        Vocabulary(sorted.into_iter().map(|word| (letter_set(&word), word)).collect())
    }

    /// The terms of the words that begin with this one, or have its first letter and are one edit away from it.
    pub fn corrections(&self, typed: &str) -> Vec<Term> {
        let (letters, initial) = (letter_set(typed), &typed[..typed.ceil_char_boundary(1)]);
        let is_meant = |(word_letters, word): &&(u64, String)| {
            typed.len() >= MIN_PREFIX_BYTES && word.starts_with(typed)
                || typed.len() >= MIN_TYPO_BYTES
                    && (word_letters ^ letters).count_ones() <= 2
                    && word.len().abs_diff(typed.len()) <= 1
                    && strsim::osa_distance(typed, word) == 1
        };
        let start = self.0.partition_point(|(_, word)| word.as_str() < initial);
        let candidates = self.0[start..].iter().take_while(|(_, word)| word.starts_with(initial));
        candidates.filter(is_meant).take(MAX_CORRECTIONS).map(|(_, word)| Term::of(word)).collect()
    }
}

/// Which letters and digits a name has. One edit changes at most two bits, so most names need no closer look.
fn letter_set(name: &str) -> u64 {
    name.bytes().fold(0, |set, byte| set | 1 << (byte.to_ascii_lowercase() % 64))
}

/// Those of the `names` that are within a few edits of `typed`, with or without their prefix. The closest is first.
pub fn similar_names<'n>(typed: &str, names: impl IntoIterator<Item = &'n str>) -> Vec<&'n str> {
    let typed = typed.trim().to_ascii_lowercase();
    let (letters, max_edits) = (letter_set(&typed), (typed.len() / 4).min(3));
    let edits = |name: &str| {
        let may_be_close = name.len().abs_diff(typed.len()) <= max_edits
            && (letter_set(name) ^ letters).count_ones() as usize <= 2 * max_edits;
        let edits = may_be_close.then(|| strsim::osa_distance(&typed, &name.to_ascii_lowercase()));
        edits.filter(|edits| *edits <= max_edits)
    };
    let closest = |name: &'n str| {
        let unprefixed = name.split_once("__").and_then(|(_, rest)| edits(rest));
        Some((edits(name).into_iter().chain(unprefixed).min()?, name))
    };
    let mut close: Vec<(usize, &str)> = names.into_iter().filter_map(closest).collect();
    close.sort_by_key(|(edits, _)| *edits);
    close.into_iter().map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::similar_names;

    #[test]
    fn near_names_come_closest_first() {
        let names = ["git__logs", "git__log", "files__echo", "time__now"];
        assert_eq!(similar_names("Git__log", names), ["git__log", "git__logs"]);
        assert_eq!(similar_names("ehco", names), ["files__echo"]);
        assert!(similar_names("unrelated", names).is_empty() && similar_names("", names).is_empty());
    }
}
