//! Made-up tools of a usual size, a server that lists them, and queries for them.

use std::io;

use anyhow::Result;
use serde_json::{Map, json};

use crate::echo::methods::Echo;
use crate::echo::stdio;
use crate::protocol::Era;

const VERBS: [&str; 10] =
    ["get", "list", "create", "update", "delete", "search", "export", "move", "check", "send"];
/// Words that many tools share, so that a query has to score most of them.
const COMMON: [&str; 24] = [
    "file", "user", "page", "record", "message", "project", "folder", "issue", "image", "link", "event",
    "task", "name", "value", "result", "text", "date", "status", "format", "option", "account", "content",
    "item", "filter",
];
const SYLLABLES: [&str; 16] =
    ["ba", "ko", "di", "fu", "ga", "lo", "mi", "nu", "pa", "ro", "ti", "vu", "za", "bo", "ki", "du"];

#[derive(clap::Args)]
pub struct Options {
    /// The number of its first tool
    #[arg(long)]
    first: usize,
    #[arg(long)]
    count: usize,
}

pub fn serve(options: &Options) -> Result<()> {
    let definitions: Vec<String> = (options.first..options.first + options.count).map(definition).collect();
    let echo = Echo::new(Era::Modern, 1, false).with_more_tools(&definitions);
    Ok(stdio::serve(&echo, io::stdin().lock(), io::stdout().lock())?)
}

/// A word that only this number gives, up to 65,536.
fn rare_word(number: usize) -> String {
    (0..4).map(|digit| SYLLABLES[number >> (4 * digit) & 15]).chain(["x"]).collect()
}

fn common_word(tool: usize, place: usize) -> &'static str {
    COMMON[((tool * 31 + place).wrapping_mul(2_654_435_761) >> 12) % COMMON.len()]
}

fn sentence(tool: usize, places: std::ops::Range<usize>) -> String {
    places.map(|place| common_word(tool, place)).collect::<Vec<_>>().join(" and the ")
}

pub fn name(tool: usize) -> String {
    format!("{}_{}_{}", VERBS[tool % VERBS.len()], rare_word(tool), common_word(tool, 0))
}

fn definition(tool: usize) -> String {
    let parameter = |place: usize| {
        let description = format!("The {}.", sentence(tool, place * 4..place * 4 + 4));
        (
            format!("{}_{place}", common_word(tool, place)),
            json!({"type": "string", "description": description}),
        )
    };
    let properties: Map<_, _> = (4..8).map(parameter).collect();
    let description =
        format!("Works on the {}. It needs the {}.", sentence(tool, 0..4), sentence(tool, 4..16));
    json!({"name": name(tool), "description": description, "inputSchema": {"type": "object", "properties": properties}})
        .to_string()
}

/// A query whose best match is this tool.
pub fn query(tool: usize) -> String {
    format!("{} for a {} or {}", name(tool).replace('_', " "), common_word(tool, 1), common_word(tool, 2))
}
