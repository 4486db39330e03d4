//! Splits text and identifiers into words, and reduces a word to the term that is indexed.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::LazyLock;

use frostem::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

/// Sorted, for a binary search.
const STOP_WORDS: [&str; 71] = [
    "a", "about", "all", "also", "am", "an", "and", "any", "are", "as", "at", "be", "been", "by", "can",
    "could", "do", "does", "for", "from", "had", "has", "have", "how", "i", "if", "in", "into", "is", "it",
    "its", "me", "my", "of", "on", "or", "our", "please", "should", "so", "some", "such", "than", "that",
    "the", "their", "them", "then", "there", "these", "they", "this", "those", "to", "use", "used", "using",
    "via", "want", "was", "we", "were", "what", "when", "where", "which", "who", "will", "with", "you",
    "your",
];

/// The hash of a word's stem. It is never stored, so its seed differs in each process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Term(u64);

static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);

impl Term {
    /// `word` is in lower case.
    pub fn of(word: &str) -> Term {
        Term(HASHER.hash_one(Stemmer::new(Algorithm::English).stem(word)))
    }

    /// Stands for two words of a name that make up this one, as "hacker" and "news" make up "hackernews".
    pub fn in_two_words(self) -> Term {
        Term(self.0.rotate_left(1))
    }

    /// Stands for a whole name, whatever its case and separators. It equals no word's term.
    pub fn of_whole_name(name: &str) -> Term {
        let letters = name.chars().filter(|character| character.is_alphanumeric());
        Term(!HASHER.hash_one(letters.flat_map(char::to_lowercase).collect::<String>()))
    }
}

pub(crate) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.binary_search(&word).is_ok()
}

/// The words of a text in lower case, with identifiers taken apart and accents removed.
pub(crate) fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for_each_token(text, |parts| words.append(parts));
    words
}

/// The terms of a text, without its stop words. A name such as "GitHub" counts as its two parts and as a whole.
pub(crate) fn terms(text: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    for_each_token(text, |parts| {
        terms.extend(parts.iter().filter(|word| !is_stop_word(word)).map(|word| Term::of(word)));
        if parts.len() == 2 && parts[0].is_ascii() {
            terms.push(Term::of(&parts.concat()));
        }
    });
    terms
}

/// The terms of neighbouring words when they are written as one, so that "hacker news" meets "hackernews".
pub(crate) fn joined_terms(text: &str) -> Vec<Term> {
    let words = words(text);
    let pairs = words.windows(2).filter(|pair| !is_stop_word(&pair[0]) && pair[0].is_ascii());
    pairs.map(|pair| Term::of(&pair.concat())).collect()
}

/// Gives `take` the words of each run of letters and digits.
fn for_each_token(text: &str, mut take: impl FnMut(&mut Vec<String>)) {
    let (text, mut parts) = (without_accents(text), Vec::new());
    let characters: Vec<char> = text.chars().collect();
    for run in characters.split(|character| !character.is_alphanumeric()) {
        for token in run.chunk_by(|one, next| has_no_spaces(*one) == has_no_spaces(*next)) {
            parts.clear();
            match token {
                [first, _, ..] if has_no_spaces(*first) => {
                    parts.extend(token.windows(2).map(String::from_iter))
                }
                _ => split_at_capitals(token, &mut parts),
            }
            take(&mut parts);
        }
    }
}

fn without_accents(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.nfkd().filter(|character| !('\u{300}'..='\u{36f}').contains(character)).nfc().collect()
}

/// Thai, kana, Han and Hangul, whose words cannot be told apart without a dictionary. Pairs of characters stand in.
fn has_no_spaces(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Splits "getURLHost" into "get", "url" and "host", and leaves "URLs" whole.
fn split_at_capitals(token: &[char], parts: &mut Vec<String>) {
    let is_lower = |place: usize| token.get(place).is_some_and(|character| character.is_lowercase());
    let mut word = String::new();
    for (place, character) in token.iter().enumerate() {
        let begins_word = place > 0
            && character.is_uppercase()
            && (!token[place - 1].is_uppercase() || is_lower(place + 1) && is_lower(place + 2));
        if begins_word {
            parts.push(std::mem::take(&mut word));
        }
        word.extend(character.to_lowercase());
    }
    parts.push(word);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn identifiers_and_scripts_are_split_into_words() {
        for (text, expected) in [
            ("getURLHost", "get url host"),
            ("list_URLs-v2.s3Bucket", "list urls v2 s3 bucket"),
            ("Café Ｆull", "cafe full"),
            ("查询天气api", "查询 询天 天气 api"),
            ("猫", "猫"),
            (" *? ", ""),
        ] {
            assert_eq!(words(text).join(" "), expected);
        }
    }

    #[test]
    fn the_forms_of_a_word_have_one_term_and_stop_words_none() {
        assert!(STOP_WORDS.is_sorted());
        assert_eq!(terms("Deleting the directories"), terms("delete directory"));
        assert!(terms("GitHub").contains(&Term::of("github")));
        assert_eq!(joined_terms("hacker news"), terms("hackernews"));
    }

    proptest! {
        #[test]
        fn any_text_gives_words_that_are_not_empty(text in "\\PC{0,40}") {
            prop_assert!(words(&text).iter().all(|word| !word.is_empty() && !word.contains(' ')));
            prop_assert!(terms(&text).len() <= 2 * words(&text).len());
        }

        #[test]
        fn snake_case_and_camel_case_give_the_same_words(parts in prop::collection::vec("[a-z]{3,8}", 1..5)) {
            let camel: String = parts.iter().map(|part| part[..1].to_uppercase() + &part[1..]).collect();
            prop_assert_eq!(&words(&camel), &parts);
            prop_assert_eq!(&words(&parts.join("_")), &parts);
        }
    }
}
