//! The edits that turn a text in which our changes are undone into the file as it was.
//!
//! They move white space and put comments back. In a file that has been edited since, each is made where the text
//! that it changes is still there.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use eraspan_core::seal::hashed_name;
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffOp, DiffTag, TextDiff};

/// After this long a comparison settles for longer edits.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);
/// A shorter value would also be found in unrelated text.
const SHORTEST_MASKED: usize = 6;
/// Unicode leaves the characters from here on to private use.
const FIRST_MASK: char = '\u{f0000}';

/// The values that must stay out of the record, each by a label that outlasts a change of the value.
pub(super) type Secrets = BTreeMap<String, String>;
/// The start and the end of what is replaced, in bytes, and the replacement.
type Edit = (usize, usize, String);
/// A short digest and the length of a piece of text. That is enough to find the piece again, and not to read it.
type Fingerprint = (String, usize);

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(super) struct Layout {
    /// Of the text that the edits fit.
    digest: String,
    edits: Vec<Edit>,
    /// How many edits in a row belong together, for each stretch that differs.
    hunks: Vec<usize>,
    /// Of the text that the edits fit, if there are any edits.
    pieces: Vec<Fingerprint>,
    /// The labels of the secrets that one character each stands for, in the text and in the edits.
    masked: Vec<String>,
}

impl Layout {
    pub fn between(undone: &str, original: &str, secrets: &Secrets) -> Layout {
        let mut layout = Layout::default();
        if !original.contains(|character| character >= FIRST_MASK) {
            let is_masked = |value: &str| {
                value.len() >= SHORTEST_MASKED && undone.contains(value) && original.contains(value)
            };
            let masked = secrets.iter().filter(|(_, value)| is_masked(value));
            layout.masked = masked.map(|(label, _)| label.clone()).collect();
            // One secret may contain another.
            layout.masked.sort_by_key(|label| std::cmp::Reverse(secrets.get(label).map(String::len)));
        }
        let (undone, original) = (layout.mask(undone, secrets), layout.mask(original, secrets));
        let config = TextDiff::configure().timeout(DIFF_TIMEOUT).clone();
        // Whole pieces would hold the values that stand in them.
        for (start, old, new) in differences(&config.diff_slices(&pieces(&undone), &pieces(&original))) {
            let within = differences(&config.diff_chars(&old, &new));
            layout.hunks.push(within.len());
            layout
                .edits
                .extend(within.into_iter().map(|(at, old, new)| (start + at, start + at + old.len(), new)));
        }
        if !layout.edits.is_empty() {
            layout.pieces = fingerprints(&undone);
        }
        Layout { digest: hashed_name(&undone, 16), ..layout }
    }

    /// The file as it was, with the changes made to it since. `means_the_same` tells that edits changed no value.
    pub fn apply(
        &self,
        undone: &str,
        secrets: &Secrets,
        means_the_same: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let undone = self.mask(undone, secrets);
        let with = |edits: &[Edit]| self.unmask(edited(&undone, edits)?, secrets);
        if self.digest == hashed_name(&undone, 16) {
            return with(&self.edits);
        }
        let fits = |edits: &[Edit]| with(edits).is_some_and(|text| means_the_same(&text));
        let hunks = self.hunks_in(&undone);
        let mut edits = hunks.concat();
        // A member that changes its place needs two hunks, so they are first tried together.
        if !fits(&edits) {
            edits.clear();
            for hunk in hunks {
                let longer = [&edits[..], &hunk].concat();
                if fits(&longer) {
                    edits = longer;
                }
            }
        }
        with(&edits)
    }

    /// The hunks whose text is still there, with the offsets that it has now.
    fn hunks_in(&self, undone: &str) -> Vec<Vec<Edit>> {
        if self.hunks.is_empty() {
            return Vec::new();
        }
        let (now, deadline) = (fingerprints(undone), Instant::now() + DIFF_TIMEOUT);
        let length = |pieces: &[Fingerprint]| pieces.iter().map(|(_, length)| length).sum::<usize>();
        let (mut unchanged, mut old_offset, mut new_offset) = (Vec::new(), 0, 0);
        for operation in
            similar::capture_diff_slices_deadline(Algorithm::Patience, &self.pieces, &now, Some(deadline))
        {
            let (tag, old, new) = operation.as_tag_tuple();
            let old_end = old_offset + length(&self.pieces[old]);
            if tag == DiffTag::Equal {
                unchanged.push((old_offset, old_end, new_offset));
            }
            old_offset = old_end;
            new_offset += length(&now[new]);
        }
        let mut edits = self.edits.iter();
        let moved = |count: &usize| {
            let hunk: Vec<&Edit> = edits.by_ref().take(*count).collect();
            let (start, end) = (hunk.first()?.0, hunk.last()?.1);
            // Of two stretches that meet here the later is taken, since a comment belongs to what follows it.
            let (old, _, new) = unchanged.iter().rfind(|(from, to, _)| *from <= start && end <= *to)?;
            let shift = |offset: usize| (offset + new).saturating_sub(*old);
            Some(hunk.iter().map(|(start, end, text)| (shift(*start), shift(*end), text.clone())).collect())
        };
        self.hunks.iter().filter_map(moved).collect()
    }

    fn mask(&self, text: &str, secrets: &Secrets) -> String {
        let mut text = text.to_owned();
        for (label, mask) in self.masked.iter().zip(FIRST_MASK..) {
            if let Some(value) = secrets.get(label).filter(|value| value.len() >= SHORTEST_MASKED) {
                text = text.replace(value, &mask.to_string());
            }
        }
        text
    }

    /// There is no text if it needs a secret that the file no longer has.
    fn unmask(&self, mut text: String, secrets: &Secrets) -> Option<String> {
        for (label, mask) in self.masked.iter().zip(FIRST_MASK..) {
            if text.contains(mask) {
                text = text.replace(mask, secrets.get(label)?);
            }
        }
        Some(text)
    }
}

/// A piece also ends at a comma, since a program may write the whole file on one line.
fn pieces(text: &str) -> Vec<&str> {
    text.split_inclusive(['\n', ',']).collect()
}

fn fingerprints(text: &str) -> Vec<Fingerprint> {
    pieces(text).into_iter().map(|piece| (hashed_name(piece, 2), piece.len())).collect()
}

fn edited(text: &str, edits: &[Edit]) -> Option<String> {
    let (mut result, mut copied) = (String::new(), 0);
    for (start, end, replacement) in edits {
        result.extend([text.get(copied..*start)?, replacement]);
        copied = *end;
    }
    Some(result + text.get(copied..)?)
}

/// Each stretch that differs: its offset in the old text, what stands there, and what the new text has.
fn differences(diff: &TextDiff<'_, '_, '_, str>) -> Vec<(usize, String, String)> {
    let (mut offset, mut found) = (0, Vec::new());
    for (tag, old, new) in diff.ops().iter().map(DiffOp::as_tag_tuple) {
        let (start, old) = (offset, diff.old_slices()[old].concat());
        offset += old.len();
        if tag != DiffTag::Equal {
            found.push((start, old, diff.new_slices()[new].concat()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_layout_leads_from_its_own_text_to_the_original(undone in "[aé, \r\n]{0,30}", original in "[aé, \r\n]{0,30}") {
            let none = &Secrets::new();
            let layout = Layout::between(&undone, &original, none);
            prop_assert_eq!(layout.apply(&undone, none, |_| false), Some(original));
            let other = undone + " ";
            prop_assert_eq!(layout.apply(&other, none, |_| false), Some(other));
        }
    }

    #[test]
    fn a_secret_that_changes_its_place_is_not_stored() {
        let secrets = Secrets::from([("url".into(), "hunter2".into())]);
        let (undone, original) = ("a\nb\nc\nurl = hunter2\n", "url = hunter2\na\nb\nc\n");
        let layout = Layout::between(undone, original, &secrets);
        assert!(!serde_json::to_string(&layout).unwrap().contains("hunter"));
        assert_eq!(layout.apply(undone, &secrets, |_| true).as_deref(), Some(original));
    }
}
