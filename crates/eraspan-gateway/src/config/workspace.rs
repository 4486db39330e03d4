//! Resolves "the workspace" for an entry in a user-level file, whose servers work in whichever project is open.
//!
//! The program and the `envFile` never come from there, since a cloned repository could then supply them.

use std::path::Path;

use super::document::{Node, Value};
use super::variables::{self, MAX_NESTING, literal};

pub(super) fn is_relative(path: &str) -> bool {
    !(Path::new(path).has_root() || path.starts_with(['~', '$']) || path.contains("://"))
}

/// Replaces the variables that stand for the workspace by this folder, also in the default of another.
pub(super) fn fill_in(text: &str, folder: &Path) -> String {
    variables::replace(text, |reference| {
        let (name, default) = reference.split_once(":-").unwrap_or((reference, ""));
        match name {
            "workspaceFolder" | "workspaceRoot" => Some(literal(&folder.to_string_lossy())),
            "workspaceFolderBasename" => Some(literal(&folder.file_name()?.to_string_lossy())),
            // A default that nests more than this is refused when it is used.
            _ if (1..=MAX_NESTING).contains(&default.matches("${").count()) => {
                Some(format!("${{{name}:-{}}}", fill_in(default, folder)))
            }
            _ => None,
        }
    })
}

/// Where the first word of a command line ends. A space within a `${…}` ends no word.
fn end_of_program(line: &str) -> usize {
    let masked = variables::replace(line, |reference| Some("x".repeat(reference.len() + "${}".len())));
    let start = masked.len() - masked.trim_start().len();
    masked[start..].find(' ').map_or(line.len(), |length| start + length)
}

/// Spells out a user file's entry, so that `${workspaceFolder}` stands in just what starts from the project.
///
/// A host takes a relative `cwd` from the project, and our own config takes it from the file.
pub(super) fn mark_project_paths(entry: &mut Node, is_hosts: bool) {
    let mut in_project = |path: &str| match path {
        "." => "${workspaceFolder}".to_owned(),
        _ if is_relative(path) => format!("${{workspaceFolder}}/{path}"),
        _ => path.to_owned(),
    };
    let from_file = |path: &str| fill_in(path, Path::new("."));
    let Value::Table(members) = &mut entry.value else { return };
    for (key, node) in members {
        match (key.as_str(), &mut node.value) {
            ("command", Value::Text(line)) => {
                let (program, rest) = line.split_at(end_of_program(line));
                *line = from_file(program) + rest;
            }
            ("envFile", Value::Text(path)) => *path = from_file(path),
            ("cwd", Value::Text(path)) if is_hosts => *path = in_project(path),
            ("roots", Value::List(roots)) => {
                for root in roots {
                    match root.at(&["uri"]).and_then(Node::as_str).map(&mut in_project) {
                        Some(uri) => root.set("uri", Value::Text(uri)),
                        None => root.rewrite(&mut in_project),
                    }
                }
            }
            _ => {}
        }
    }
}
