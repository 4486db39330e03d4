//! Tools for this crate's tests.

use std::sync::Arc;

use eraspan_core::{ListKind, Object, Pages};
use serde_json::{Value, json};

use crate::index::{Hit, Index, ServerTools, Source};

pub fn source(server: &str, tools: Value) -> Source {
    let mut pages = Pages::new(ListKind::Tools, None, usize::MAX);
    pages.add(Object::parse(json!({"tools": tools}).to_string()).unwrap()).unwrap();
    Source { server: server.into(), listing: Arc::new(pages.finish(None)), hidden: Vec::new() }
}

pub fn index(sources: &[Source]) -> Index {
    Index::new(sources.iter().map(|source| Arc::new(ServerTools::read(source, |_| true))).collect(), sources)
}

pub fn keys(hits: &[Hit<'_>]) -> Vec<String> {
    hits.iter().map(|hit| hit.tool.key.clone()).collect()
}

pub fn office() -> Vec<Source> {
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let files = json!([
        {"name": "read_file_lines", "description": "Returns some lines of a file."},
        {
            "name": "read_file",
            "description": "Returns a file's text. It must be UTF-8.",
            "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
            "annotations": {"readOnlyHint": true},
        },
        {"name": "remove_directory", "inputSchema": object(json!({"recursive": {"type": "boolean"}}))},
    ]);
    let post = json!([{"name": "sendMail", "inputSchema": object(json!({"priority": {"enum": ["low", "urgent"]}}))}]);
    let other = json!([{"name": "forecast", "description": "查询天气预报"}, {"name": "about"}]);
    vec![source("files", files), source("post-office", post), source("other", other)]
}
