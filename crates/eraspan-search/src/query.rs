//! A query as weighted terms, each with the synonyms that may stand in for it.

use std::sync::LazyLock;

use eraspan_core::FastMap;

use crate::words::{Term, joined_terms, terms};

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
    /// Those that the query does not have itself, and the term as two words.
    pub synonyms: Vec<Term>,
}

/// Each term once, in the query's order. That order fixes the sums of scores, so that replicas rank alike.
pub(crate) fn parse(query: &str) -> Vec<QueryTerm> {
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
    parsed
}
