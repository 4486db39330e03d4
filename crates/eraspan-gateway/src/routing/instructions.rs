//! Fits the instructions of several servers into a host's limit, and offers the whole text as a resource.

use eraspan::{Json, Object};

pub(super) const URI: &str = "eraspan://instructions";
const SEPARATOR: &str = "\n\n";
const CUT_MARK: &str = " […]";

fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

pub(super) fn whole(sections: &[String]) -> String {
    sections.join(SEPARATOR)
}

pub(super) fn exceed(sections: &[String], limit: usize) -> bool {
    length(&whole(sections)) > limit
}

/// Each section gets an equal share of the limit, and what a short one leaves goes to the others.
pub(super) fn within(sections: &[String], limit: usize) -> String {
    if !exceed(sections, limit) {
        return whole(sections);
    }
    let note = format!(
        "Parts that end in{CUT_MARK} were cut. Read the resource {URI} before you use those servers."
    );
    let mut lengths: Vec<usize> = sections.iter().map(|section| length(section) + SEPARATOR.len()).collect();
    lengths.sort_unstable();
    let (mut room, mut share) = (limit.saturating_sub(length(&note)), 0);
    for (place, length) in lengths.iter().enumerate() {
        share = room / (lengths.len() - place);
        if *length > share {
            break;
        }
        room -= length;
    }
    let cut = sections.iter().filter_map(|section| cut(section, share.saturating_sub(SEPARATOR.len())));
    whole(&cut.chain([note]).collect::<Vec<_>>())
}

/// As many whole words as fit, or nothing if there is no room even for the mark.
fn cut(section: &str, room: usize) -> Option<String> {
    if length(section) <= room {
        return Some(section.to_owned());
    }
    let mut left = room.checked_sub(length(CUT_MARK))?;
    let fits = |character: &char| left.checked_sub(character.len_utf16()).map(|rest| left = rest).is_some();
    let start: String = section.chars().take_while(fits).collect();
    // Some languages have no spaces.
    let end = start.rfind(char::is_whitespace).filter(|end| *end > start.len() / 2).unwrap_or(start.len());
    Some(format!("{}{CUT_MARK}", start[..end].trim_end()))
}

/// Its item in the list of resources.
pub(super) fn resource() -> Object {
    Object::new()
        .with("uri", URI)
        .with("name", "instructions")
        .with("description", "The whole instructions of all servers behind this gateway.")
        .with("mimeType", "text/markdown")
}

/// The result of reading it.
pub(super) fn contents(sections: &[String]) -> Object {
    let content =
        Object::new().with("uri", URI).with("mimeType", "text/markdown").with("text", whole(sections));
    Object::new().with("contents", Json::array([content]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_text_fits_and_every_section_within_an_equal_share_is_whole(sections in prop::collection::vec("[a 😀]{0,300}", 1..40), limit in 200..2_000_usize) {
            let fitted = within(&sections, limit);
            prop_assert!(length(&fitted) <= limit);
            prop_assert_eq!(fitted.contains(URI), exceed(&sections, limit));
            let share = (limit - 120) / sections.len();
            for section in sections.iter().filter(|section| length(section) + SEPARATOR.len() <= share) {
                prop_assert!(fitted.contains(section.as_str()));
            }
        }
    }
}
