//! Scores the tools of an index for a query, and picks the best.

use crate::index::{Hit, Index};
use crate::query;
use crate::words::Term;

/// How much a synonym counts, beside the word itself.
const SYNONYM_WEIGHT: f32 = 0.6;
/// How much more a tool scores if the query has all the words of its name. It puts `read_file` before `read_file_lines`.
const WHOLE_NAME_BONUS: f32 = 0.3;
/// The words' share of a score, where a model gives the rest.
const WORDS_SHARE: f32 = 0.4;
/// A tool that has no word of the query needs this cosine to be a match.
const MIN_SIMILARITY: f32 = 0.1;

impl Index {
    /// The best matches, best first, and only those of one `source` if that is given.
    ///
    /// `similarities` is what [`Model::similarities`](crate::Model::similarities) gave for this index and query.
    pub fn search(
        &self,
        query: &str,
        similarities: Option<&[f32]>,
        source: Option<usize>,
        limit: usize,
    ) -> Vec<Hit<'_>> {
        let mut scores = self.score_words(query);
        if let Some(similarities) = similarities {
            blend(&mut scores, similarities);
        }
        let whole_name = Term::of_whole_name(query);
        let is_name = query.chars().any(char::is_alphanumeric);
        // A tool that the query names comes first, whatever its score.
        let mut matches: Vec<(bool, f32, usize)> = (self.tools().zip(scores).enumerate())
            .filter(|(_, (hit, _))| source.is_none_or(|source| source == hit.source))
            .map(|(number, (hit, score))| {
                (is_name && hit.tool.whole_names.contains(&whole_name), score, number)
            })
            .filter(|(is_named, score, _)| *is_named || *score > 0.0)
            .collect();
        let order = |one: &(bool, f32, usize), other: &(bool, f32, usize)| {
            other.0.cmp(&one.0).then(other.1.total_cmp(&one.1)).then(one.2.cmp(&other.2))
        };
        if matches.len() > limit {
            matches.select_nth_unstable_by(limit, order);
            matches.truncate(limit);
        }
        matches.sort_unstable_by(order);
        matches.into_iter().map(|(.., number)| self.hit(number)).collect()
    }

    fn score_words(&self, query: &str) -> Vec<f32> {
        let zeros = || vec![0.0_f32; self.places.len()];
        let (mut scores, mut name_shares) = (zeros(), zeros());
        // For one term of the query, a tool scores by the best of that term and its synonyms.
        let (mut best, mut scored) = (zeros(), Vec::new());
        for wanted in query::parse(query, self) {
            let own = self.postings.get(&wanted.term);
            for posting in own.iter().flat_map(|postings| &postings.tools) {
                name_shares[posting.tool as usize] += posting.name_share;
            }
            // A rare synonym of a common word tells no more than that word.
            let max_rarity = own.map_or(f32::MAX, |postings| postings.rarity);
            let synonyms = wanted.synonyms.iter().filter_map(|synonym| self.postings.get(synonym));
            let weighted =
                own.map(|own| (own, 1.0)).into_iter().chain(synonyms.map(|other| (other, SYNONYM_WEIGHT)));
            for (postings, weight) in weighted {
                let weight = weight * wanted.weight * postings.rarity.min(max_rarity);
                for posting in &postings.tools {
                    let tool = posting.tool as usize;
                    best[tool] = best[tool].max(weight * posting.frequency);
                    scored.push(tool);
                }
            }
            for tool in scored.drain(..) {
                scores[tool] += std::mem::take(&mut best[tool]);
            }
        }
        for (score, name_share) in scores.iter_mut().zip(name_shares) {
            *score *= 1.0 + WHOLE_NAME_BONUS * name_share;
        }
        scores
    }
}

/// Mixes the cosines into the scores of the words. Each is scaled to this query's best, since models differ in range.
fn blend(scores: &mut [f32], similarities: &[f32]) {
    let highest = |values: &[f32]| values.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let (best_score, best_similarity) = (highest(scores), highest(similarities));
    let mean = similarities.iter().sum::<f32>() / similarities.len() as f32;
    // Among a few tools that are all alike, a tiny difference must not outweigh the words.
    let range = (best_similarity - mean).max(0.05);
    for (score, similarity) in scores.iter_mut().zip(similarities) {
        if *score > 0.0 || *similarity >= MIN_SIMILARITY {
            let blended =
                WORDS_SHARE * *score / best_score + (1.0 - WORDS_SHARE) * (similarity - mean) / range;
            // It keeps the order, and makes every match's score positive.
            *score = blended.exp();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use crate::test_tools::{index, keys, office, source};

    #[test]
    fn a_tool_is_found_by_each_of_its_fields_and_by_other_words_for_them() {
        let index = index(&office());
        for (query, expected) in [
            ("read a file", "read_file"),
            ("files__read_file_lines", "read_file_lines"),
            ("deleting directories", "remove_directory"),
            ("erase a folder", "remove_directory"),
            ("recursive", "remove_directory"),
            ("todays forcast", "forecast"),
            ("direc", "remove_directory"),
            ("urgent", "sendMail"),
            ("sendmail", "sendMail"),
            ("readfile", "read_file"),
            ("postoffice", "sendMail"),
            ("fore cast", "forecast"),
            ("天气", "forecast"),
            ("About", "about"),
        ] {
            assert_eq!(keys(&index.search(query, None, None, 1)), [expected], "{query}");
        }
        assert!(["quantum", "*", "the"].iter().all(|query| index.search(query, None, None, 9).is_empty()));
    }

    #[test]
    fn a_search_keeps_to_one_source() {
        assert_eq!(keys(&index(&office()).search("file or mail", None, Some(1), 9)), ["sendMail"]);
    }

    #[test]
    fn a_similar_tool_is_found_with_no_word_in_common() {
        let index = index(&office());
        let similarities: Vec<f32> =
            index.tools().map(|hit| if hit.tool.key == "forecast" { 0.5 } else { 0.0 }).collect();
        assert_eq!(keys(&index.search("umbrella", Some(&similarities), None, 9)), ["forecast"]);
    }

    proptest! {
        #[test]
        fn a_hidden_tool_changes_no_answer_and_a_limit_only_cuts_it(
            descriptions in prop::collection::vec("((red|green|blue|delete|remove) ){0,6}", 1..12),
            hidden in prop::collection::btree_set(0..12_usize, 0..6),
            query in "((red|green|blue|delete|t1) ){1,3}",
            limit in 1..6_usize,
        ) {
            let tools = |is_kept: &dyn Fn(usize) -> bool| {
                let kept = descriptions.iter().enumerate().filter(|(place, _)| is_kept(*place));
                kept.map(|(place, text)| json!({"name": format!("t{place}"), "description": text})).collect()
            };
            let without = index(&[source("s", tools(&|place| !hidden.contains(&place)))]);
            let mut all = source("s", tools(&|_| true));
            all.hidden = hidden.into_iter().collect();
            let mut expected = keys(&without.search(&query, None, None, 99));
            expected.truncate(limit);
            prop_assert_eq!(keys(&index(&[all]).search(&query, None, None, limit)), expected);
        }
    }
}
