//! Finds the names that a mistyped one may have meant.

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
