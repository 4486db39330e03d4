//! Checks the items of a list: their names, their schemas and `x-mcp-header`.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use eraspan::{Era, Json, ListKind, Object, Revision};
use eraspan_proto::header::Param;
use eraspan_proto::repair;

use super::findings::{Findings, id};
use super::schema::{self, Verdict};

const MAX_TOOL_NAME: usize = 128;
/// Past this many items, repeats are no longer looked for.
const MAX_REMEMBERED: usize = 1_000_000;

pub(super) struct Definitions {
    kind: ListKind,
    revision: Revision,
    keys: HashSet<u64>,
    hasher: RandomState,
    pub count: usize,
}

impl Definitions {
    pub fn new(kind: ListKind, revision: Revision) -> Definitions {
        Definitions { kind, revision, keys: HashSet::new(), hasher: RandomState::new(), count: 0 }
    }

    pub fn check(&mut self, findings: &mut Findings, item: &Json) {
        self.count += 1;
        let repaired = repair::item(self.kind, item);
        let (sent, field, item) = (self.kind.method(), self.kind.key(), item.to_object().unwrap_or_default());
        let (Some(key), Some(_)) = (item.str(field), item.str("name")) else {
            let missing = if item.str(field).is_none() { field } else { "name" };
            let got = format!("no string \"{missing}\" in item {}", self.count);
            return findings.fail(id::NAMES, sent, got, format!("every item has a \"{missing}\""));
        };
        findings.pass(id::NAMES, "all are well formed and unique");
        // Schemas have a check of their own.
        let faults = match repaired {
            Ok(repaired) => {
                let fields = repaired.into_iter().flat_map(|repaired| repaired.fields);
                fields
                    .filter(|field| !field.ends_with("Schema"))
                    .map(|field| format!("its \"{field}\" is invalid"))
                    .collect()
            }
            Err(_) if self.kind == ListKind::Tools => Vec::new(),
            Err(why) => vec![why],
        };
        for why in faults {
            let rule = "every field of an item has its type, or a strict client rejects the whole list";
            let got = format!("\"{key:.140}\": {why}");
            // The specification allows more forms of a resource's time than clients do.
            if !matches!(self.kind, ListKind::Tools) && why.contains("annotations") {
                findings.advise(id::RESULT_FIELDS, sent, got, rule);
            } else {
                findings.fail(id::RESULT_FIELDS, sent, got, rule);
            }
        }
        let is_callable = matches!(self.kind, ListKind::Tools | ListKind::Prompts);
        if self.keys.len() < MAX_REMEMBERED && !self.keys.insert(self.hasher.hash_one(&key)) {
            let (got, rule) = (
                format!("\"{key:.140}\" twice"),
                format!("a {field} identifies one item, or the other cannot be reached"),
            );
            if is_callable {
                findings.fail(id::NAMES, sent, got, rule)
            } else {
                findings.advise(id::NAMES, sent, got, rule)
            }
        }
        if self.kind == ListKind::Tools {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
            if !(1..=MAX_TOOL_NAME).contains(&key.len()) || !key.bytes().all(is_allowed) {
                let rule = format!("a tool's name should be 1 to {MAX_TOOL_NAME} of A-Z a-z 0-9 _ - and .");
                findings.advise(id::NAMES, sent, format!("the tool \"{key:.140}\""), rule);
            }
            self.check_tool(findings, &format!("the tool \"{key:.140}\""), &item);
        }
    }

    fn check_tool(&self, findings: &mut Findings, tool: &str, definition: &Object) {
        let (sent, is_legacy) = (self.kind.method(), self.revision.era() == Era::Legacy);
        for (key, is_input) in [("inputSchema", true), ("outputSchema", false)] {
            let schema = definition.present(key);
            if !is_input && (schema.is_none() || self.revision < Revision::V2025_06_18) {
                continue;
            }
            let Some((schema, root)) = schema.and_then(|schema| Some((schema.clone(), schema.to_object()?)))
            else {
                findings.fail(
                    id::SCHEMAS,
                    sent,
                    format!("{tool}, whose {key} is no object"),
                    format!("an {key} is a JSON Schema object"),
                );
                continue;
            };
            if (is_input || is_legacy) && root.str("type").as_deref() != Some("object") {
                let got = format!("{tool}, whose {key} is not of the type \"object\"");
                findings.fail(
                    id::SCHEMAS,
                    sent,
                    got,
                    format!("an {key} has \"type\": \"object\" at its root"),
                );
            }
            match schema::validate(&schema, self.revision) {
                Verdict::Valid => findings.pass(id::SCHEMAS, "all are valid JSON Schema"),
                Verdict::Unchecked(why) => {
                    findings.note(id::SCHEMAS, format!("the {key} of {tool} was not checked: {why}"))
                }
                Verdict::Invalid(why) => {
                    findings.fail(
                        id::SCHEMAS,
                        sent,
                        format!("{tool}, whose {key} has {why}"),
                        "a schema is valid in its dialect, which is 2020-12 unless it names one",
                    );
                }
            }
        }
        match definition.get("inputSchema").map_or(Ok(Vec::new()), |schema| Param::all_in(&schema)) {
            Ok(params) if params.is_empty() => {}
            Ok(_) => findings.pass(id::PARAM_HEADERS, "every annotation is valid"),
            Err(why) => {
                let (got, rule) = (
                    format!("{tool}: {why}"),
                    "a modern HTTP client drops a tool with an invalid x-mcp-header",
                );
                if is_legacy {
                    findings.advise(id::PARAM_HEADERS, sent, got, rule)
                } else {
                    findings.fail(id::PARAM_HEADERS, sent, got, rule)
                }
            }
        }
    }
}
