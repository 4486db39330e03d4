//! An inverted index of the tools that one caller may use, with their BM25F weights.
//!
//! It holds no other tool, so neither a match nor the order of matches can tell anything about one.

use std::sync::{Arc, OnceLock};

use eraspan_core::{FastMap, Json, Listing, Object};

use crate::model::Vector;
use crate::similar::Vocabulary;
use crate::tool::{FIELDS, Tool};
use crate::words::Term;

/// How much a term counts in each of a tool's fields.
const WEIGHTS: [f32; FIELDS] = [5.0, 3.0, 1.5, 0.5, 1.0, 0.5];
/// BM25's k1, which sets how soon more occurrences of a term stop counting.
const SATURATION: f32 = 2.5;
/// BM25's b, which sets how much less a term counts in a long field.
const LENGTH_PENALTY: f32 = 0.6;

/// One server's list, as one caller gets it.
pub struct Source {
    pub server: String,
    pub listing: Arc<Listing>,
    /// The places in the list of the tools that this caller may not use, in ascending order.
    pub hidden: Vec<usize>,
}

/// The tools of one list. Every index that has this list shares them.
pub(crate) struct ServerTools {
    pub server: String,
    definitions: Json,
    pub tools: Vec<Tool>,
    /// One for each tool, once a model has embedded them.
    pub vectors: OnceLock<Vec<Vector>>,
}

impl ServerTools {
    pub fn read(source: &Source, is_searchable: fn(&Object) -> bool) -> ServerTools {
        let mut seen = std::collections::HashSet::new();
        let unique =
            source.listing.entries().iter().enumerate().filter(|(_, entry)| seen.insert(entry.key()));
        let tools = unique.filter_map(|(place, entry)| {
            let definition = entry.definition().to_object().filter(is_searchable)?;
            Some(Tool::read(&source.server, entry.key(), place, &definition))
        });
        ServerTools {
            server: source.server.clone(),
            definitions: source.listing.definitions(),
            tools: tools.collect(),
            vectors: OnceLock::new(),
        }
    }

    /// Lists are compared by content, because each process has its own, and most are read again unchanged.
    pub fn is_for(&self, source: &Source) -> bool {
        let other = source.listing.definitions();
        let (own, other) = (self.definitions.as_bytes(), other.as_bytes());
        self.server == source.server && (std::ptr::eq(own, other) || own == other)
    }
}

/// A tool of an index.
#[derive(Clone, Copy)]
pub struct Hit<'a> {
    /// The place of its server among the sources.
    pub source: usize,
    pub tool: &'a Tool,
}

/// The tools that have one term.
#[derive(Default)]
pub(crate) struct Postings {
    /// The inverse document frequency.
    pub rarity: f32,
    pub tools: Vec<Posting>,
}

pub(crate) struct Posting {
    pub tool: u32,
    /// The saturated frequency of the term, from 0 to 1.
    pub frequency: f32,
    /// How much of the tool's name the term makes up, from 0 to 1. Rare terms make up more.
    pub name_share: f32,
}

pub struct Index {
    pub(crate) servers: Vec<Arc<ServerTools>>,
    hidden: Vec<Vec<usize>>,
    /// Each tool's server, and its place among that server's tools. A tool's number is its place here.
    pub(crate) places: Vec<(usize, usize)>,
    pub(crate) postings: FastMap<Term, Postings>,
    pub(crate) name_words: Vocabulary,
}

impl Index {
    /// `servers` has the tools of each of the `sources`.
    pub(crate) fn new(servers: Vec<Arc<ServerTools>>, sources: &[Source]) -> Index {
        let mut places = Vec::new();
        for (server, (read, source)) in servers.iter().zip(sources).enumerate() {
            let is_shown = |tool: &usize| source.hidden.binary_search(&read.tools[*tool].place).is_err();
            places.extend((0..read.tools.len()).filter(is_shown).map(|tool| (server, tool)));
        }
        let tools: Vec<&Tool> = places.iter().map(|(server, tool)| &servers[*server].tools[*tool]).collect();
        let (postings, name_words) = (invert(&tools), Vocabulary::of(tools.iter().map(|tool| &*tool.key)));
        Index {
            servers,
            hidden: sources.iter().map(|source| source.hidden.clone()).collect(),
            places,
            postings,
            name_words,
        }
    }

    /// Whether these sources would give the same index.
    pub fn is_for(&self, sources: &[Source]) -> bool {
        self.hidden.iter().eq(sources.iter().map(|source| &source.hidden))
            && self.servers.iter().zip(sources).all(|(read, source)| read.is_for(source))
    }

    /// All its tools, in the order of their lists.
    pub fn tools(&self) -> impl ExactSizeIterator<Item = Hit<'_>> {
        (0..self.places.len()).map(|number| self.hit(number))
    }

    pub(crate) fn hit(&self, number: usize) -> Hit<'_> {
        let (source, tool) = self.places[number];
        Hit { source, tool: &self.servers[source].tools[tool] }
    }
}

fn invert(tools: &[&Tool]) -> FastMap<Term, Postings> {
    let total = tools.len() as f32;
    let mut tool_counts = FastMap::<Term, usize>::default();
    for (term, _) in tools.iter().flat_map(|tool| &tool.counts) {
        *tool_counts.entry(*term).or_default() += 1;
    }
    let empty = |(term, count): (Term, usize)| {
        let rarity = (1.0 + (total - count as f32 + 0.5) / (count as f32 + 0.5)).ln();
        (term, Postings { rarity, tools: Vec::with_capacity(count) })
    };
    let mut postings: FastMap<Term, Postings> = tool_counts.into_iter().map(empty).collect();
    let mean_lengths: [f32; FIELDS] = std::array::from_fn(|field| {
        (tools.iter().map(|tool| f32::from(tool.lengths[field])).sum::<f32>() / total).max(1.0)
    });

    for (number, tool) in (0..).zip(tools) {
        let weights: [f32; FIELDS] = std::array::from_fn(|field| {
            let length = f32::from(tool.lengths[field]) / mean_lengths[field];
            WEIGHTS[field] / (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length)
        });
        // Summed in double precision, which is exact here, since the order of the terms differs between processes.
        let rarities = tool.name_terms.iter().filter_map(|term| Some(f64::from(postings.get(term)?.rarity)));
        let name_rarity = rarities.sum::<f64>() as f32;
        for (term, counts) in &tool.counts {
            let Some(list) = postings.get_mut(term) else { continue };
            let weighted: f32 =
                counts.iter().zip(weights).map(|(count, weight)| f32::from(*count) * weight).sum();
            let is_in_name = tool.name_terms.binary_search(term).is_ok();
            list.tools.push(Posting {
                tool: number,
                frequency: weighted / (weighted + SATURATION),
                name_share: if is_in_name { list.rarity / name_rarity } else { 0.0 },
            });
        }
    }
    postings
}
