//! What search keeps of one tool's definition.

use eraspan_core::{Json, Object};
use eraspan_terminal::schema::{Field, Schema};
use serde_json::Value;

use crate::summary::{self, ShownSchema};
use crate::words::{Term, joined_terms, terms, words};

/// The parts of a definition, which count differently: its name, its server, its title and first sentence, the rest
/// of its description, its parameters' names, and their descriptions and choices.
pub(crate) const FIELDS: usize = 6;
const NAME: usize = 0;
const SERVER: usize = 1;

const MAX_FIELD_BYTES: usize = 4_096;
const MAX_PARAMETERS: usize = 100;
/// A larger input schema is not read at all.
const MAX_SCHEMA_BYTES: usize = 256 << 10;

/// One tool, under its server's own name for it.
pub struct Tool {
    pub key: String,
    /// Its place in its server's list.
    pub(crate) place: usize,
    pub(crate) is_read_only: bool,
    pub(crate) parameters: String,
    pub(crate) sentence: String,
    pub(crate) schemas: Vec<ShownSchema>,
    /// Each of its terms once, with how often each field has it.
    pub(crate) counts: Vec<(Term, [u8; FIELDS])>,
    /// How many terms each field has.
    pub(crate) lengths: [u16; FIELDS],
    pub(crate) name_terms: Vec<Term>,
    /// Its name, alone and after its server's.
    pub(crate) whole_names: [Term; 2],
    /// What a model embeds.
    pub(crate) passage: String,
}

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_FIELD_BYTES)]
}

impl Tool {
    /// Whether a definition says that the tool changes nothing.
    pub fn is_marked_read_only(definition: &Object) -> bool {
        definition.object("annotations").is_some_and(|annotations| annotations.is_true("readOnlyHint"))
    }

    pub(crate) fn read(server: &str, key: &str, place: usize, definition: &Object) -> Tool {
        let annotated_title = || Some(definition.object("annotations")?.str("title")?.into_owned());
        let title = definition.str("title").map(String::from).or_else(annotated_title).unwrap_or_default();
        let description = definition.str("description").unwrap_or_default();
        let (sentence, rest) = summary::split_first_sentence(clipped(description.trim()));
        let sentence = if sentence.is_empty() { clipped(&title) } else { sentence };

        let input =
            definition.get("inputSchema").filter(|schema| schema.as_bytes().len() <= MAX_SCHEMA_BYTES);
        let decoded = input.as_ref().and_then(|schema: &Json| schema.decode::<Value>().ok());
        let schema = Schema::new(input.clone());
        let mut fields = schema.fields();
        fields.truncate(MAX_PARAMETERS);
        let names: Vec<&str> = fields.iter().map(|field| field.name).collect();
        let details: Vec<String> = fields.iter().map(details).collect();

        // A title that only repeats the name would count that twice.
        let is_repeated = title == sentence || Term::of_whole_name(&title) == Term::of_whole_name(key);
        let headline = if is_repeated { sentence.to_owned() } else { format!("{sentence} {title}") };
        let (names, details) = (names.join(" "), details.join(" "));
        let texts = [key, server, &headline, rest, &names, &details].map(clipped);
        let by_field = texts.map(terms);
        let mut name_terms = by_field[NAME].clone();
        name_terms.sort_unstable();
        name_terms.dedup();
        Tool {
            key: key.to_owned(),
            place,
            is_read_only: Tool::is_marked_read_only(definition),
            parameters: if decoded.is_some() { summary::parameters(&fields) } else { "…".into() },
            sentence: summary::one_line(sentence),
            schemas: decoded
                .zip(input)
                .map(|(decoded, written)| summary::schemas(decoded, &written))
                .unwrap_or_default(),
            counts: count(&texts, &by_field),
            lengths: by_field.each_ref().map(|terms| u16::try_from(terms.len()).unwrap_or(u16::MAX)),
            name_terms,
            whole_names: [Term::of_whole_name(key), Term::of_whole_name(&format!("{server}{key}"))],
            passage: format!(
                "{} {}: {sentence:.300}",
                words(texts[SERVER]).join(" "),
                words(texts[NAME]).join(" ")
            ),
        }
    }
}

/// A parameter's description, and the strings that it is limited to.
fn details(field: &Field<'_>) -> String {
    let type_name = field.type_name();
    let choices: Vec<&str> = type_name.split('"').skip(1).step_by(2).collect();
    format!("{} {}", clipped(field.description().unwrap_or_default()), choices.join(" "))
}

fn count(texts: &[&str; FIELDS], by_field: &[Vec<Term>; FIELDS]) -> Vec<(Term, [u8; FIELDS])> {
    let mut all: Vec<(Term, usize)> = Vec::new();
    for (field, terms) in by_field.iter().enumerate() {
        all.extend(terms.iter().map(|term| (*term, field)));
        if field == NAME || field == SERVER {
            let joined = joined_terms(texts[field]).into_iter().filter(|term| !terms.contains(term));
            all.extend(joined.map(|term| (term.in_two_words(), field)));
        }
    }
    all.sort_unstable();
    let tally = |same: &[(Term, usize)]| {
        let mut counts = [0_u8; FIELDS];
        for (_, field) in same {
            counts[*field] = counts[*field].saturating_add(1);
        }
        (same[0].0, counts)
    };
    let mut counts: Vec<_> = all.chunk_by(|one, next| one.0 == next.0).map(tally).collect();
    counts.shrink_to_fit();
    counts
}
