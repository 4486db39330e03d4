//! A query as weighted terms, each with the synonyms that may stand in for it.

use std::sync::LazyLock;

use eraspan_core::FastMap;

use crate::index::Index;
use crate::words::{Term, is_stop_word, joined_terms, terms, words};

static SYNONYMS: LazyLock<FastMap<Term, Vec<Term>>> = LazyLock::new(|| {
    let mut synonyms = FastMap::<Term, Vec<Term>>::default();
    for line in include_str!("synonyms.txt").lines().filter(|line| !line.starts_with('#')) {
        let group: Vec<Term> = line.split_whitespace().map(Term::of).collect();
        for term in &group {
            synonyms.entry(*term).or_default().extend(group.iter().filter(|other| *other != term));
        }
    }
    synonyms
});

pub(crate) struct QueryTerm {
    pub term: Term,
    pub weight: f32,
    /// Its synonyms that the query does not have itself, the term as two words, and its corrections.
    pub synonyms: Vec<Term>,
}

/// Each term once, in the query's order. That order fixes the sums of scores, so that replicas rank alike.
pub(crate) fn parse(query: &str, index: &Index) -> Vec<QueryTerm> {
    let (own, joined) = (terms(query), joined_terms(query));
    let mut parsed: Vec<QueryTerm> = Vec::new();
    for term in own.iter().chain(&joined) {
        if parsed.iter().any(|earlier| earlier.term == *term) {
            continue;
        }
        // A model that says "write file, save file, create file" means files above all.
        let count = own.iter().filter(|other| *other == term).count().max(1);
        let synonyms = SYNONYMS.get(term).into_iter().flatten().filter(|synonym| !own.contains(synonym));
        let spaced = own.contains(term).then(|| term.in_two_words());
        parsed.push(QueryTerm {
            term: *term,
            weight: (count as f32).sqrt(),
            synonyms: synonyms.copied().chain(spaced).collect(),
        });
    }
    // A word that no tool has may be mistyped or cut short.
    for word in words(query).iter().filter(|word| !is_stop_word(word)) {
        let term = Term::of(word);
        if !index.postings.contains_key(&term)
            && !SYNONYMS.contains_key(&term)
            && let Some(unknown) = parsed.iter_mut().find(|parsed| parsed.term == term)
        {
            unknown.synonyms.extend(index.name_words.corrections(word));
        }
    }
    parsed
}
