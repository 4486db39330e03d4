//! Lays out reports so that they fit a terminal.

use std::path::Path;

use eraspan_core::printable;
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

const WIDTH: usize = 80;
/// A longer name gets a line of its own.
const MAX_NAME_WIDTH: usize = 24;

/// Outside text, broken into lines that each have this indent.
pub fn paragraph(text: &str, indent: usize) -> String {
    let indent = " ".repeat(indent);
    let options = Options::new(WIDTH).initial_indent(&indent).subsequent_indent(&indent);
    textwrap::fill(&printable(text), options.word_splitter(WordSplitter::NoHyphenation)) + "\n"
}

/// How wide a column of these names is.
pub fn name_width<'n>(names: impl Iterator<Item = &'n str>) -> usize {
    names
        .map(|name| display_width(&printable(name)))
        .filter(|width| *width <= MAX_NAME_WIDTH)
        .max()
        .unwrap_or(0)
}

/// A name that fills a column of this width, after this indent. One that is too long ends its line first.
pub fn name_cell(name: &str, indent: usize, width: usize, style: impl Fn(&str) -> String) -> String {
    match width.checked_sub(display_width(&printable(name))) {
        Some(padding) => format!("{:indent$}{}{:padding$}", "", style(name), ""),
        None => paragraph(name, indent) + &" ".repeat(indent + width),
    }
}

/// Indented names, each with a text beside it.
pub fn two_columns(rows: &[(String, String)]) -> String {
    let width = name_width(rows.iter().map(|(name, _)| name.as_str()));
    let row = |(name, text): &(String, String)| {
        format!(
            "{}  {}",
            name_cell(name, 2, width, printable),
            paragraph(text, width + 4).trim_start_matches(' ')
        )
    };
    rows.iter().map(row).collect()
}

pub fn path(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// A number with its noun.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
