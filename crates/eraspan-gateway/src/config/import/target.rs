//! The user's own config, as `import` adds to it. What is there stays, comments included.

use std::collections::HashMap;
use std::path::PathBuf;

use jsonc_parser::cst::{CstInputValue, CstRootNode};

use crate::config::document::{self, JSONC, Node, Value};

pub(super) struct Target {
    pub file: PathBuf,
    text: String,
    pub servers: Shelf,
    pub inputs: Shelf,
}

/// Things by name: those that the file has, and those to add.
#[derive(Default)]
pub(super) struct Shelf {
    known: HashMap<String, serde_json::Value>,
    added: Vec<(String, Node)>,
}

/// What counts when two entries or inputs are compared.
fn essence(node: &Node) -> serde_json::Value {
    let mut value: serde_json::Value = serde_json::from_slice(node.to_json().as_bytes()).unwrap_or_default();
    if let Some(members) = value.as_object_mut() {
        let is_empty =
            |value: &serde_json::Value| *value == serde_json::json!([]) || *value == serde_json::json!({});
        members.retain(|key, value| match key.as_str() {
            "id" => false,
            "type" => value == "sse",
            "args" | "env" | "headers" => !is_empty(value),
            _ => true,
        });
    }
    value
}

impl Shelf {
    fn of<'a>(known: impl Iterator<Item = (&'a str, &'a Node)>) -> Shelf {
        Shelf {
            known: known.map(|(name, node)| (name.to_owned(), essence(node))).collect(),
            added: Vec::new(),
        }
    }

    /// The name that it has here, and whether it is new. A name that means something else gets a number.
    pub fn add(&mut self, wanted: &str, node: &Node) -> (String, bool) {
        let (essence, mut name, mut number) = (essence(node), wanted.to_owned(), 1);
        while let Some(known) = self.known.get(&name) {
            if *known == essence {
                return (name, false);
            }
            number += 1;
            name = format!("{wanted}-{number}");
        }
        self.known.insert(name.clone(), essence);
        self.added.push((name.clone(), node.clone()));
        (name, true)
    }

    pub fn added(&self) -> usize {
        self.added.len()
    }
}

impl Target {
    pub fn open(file: PathBuf) -> Result<Target, String> {
        let text = if file.exists() { eraspan::files::read_text(&file)? } else { String::new() };
        if text.trim().is_empty() {
            return Ok(Target {
                file,
                text: "{}\n".into(),
                servers: Shelf::default(),
                inputs: Shelf::default(),
            });
        }
        let root = document::read(&file)?;
        let found = crate::config::dialect::Dialect::detect(&file, &root);
        if found.first().is_some_and(|(keys, _)| *keys != ["mcpServers"]) {
            return Err(format!(
                "{} keeps its servers under another key; rename that \"mcpServers\"",
                file.display()
            ));
        }
        let servers = root.at(&["mcpServers"]).map_or(&[][..], Node::members);
        let inputs = root.at(&["inputs"]).map_or(&[][..], Node::items);
        Ok(Target {
            servers: Shelf::of(servers.iter().map(|(name, node)| (name.as_str(), node))),
            inputs: Shelf::of(inputs.iter().filter_map(|input| Some((input.at(&["id"])?.as_str()?, input)))),
            file,
            text,
        })
    }

    pub fn write(&self) -> Result<(), String> {
        let failed =
            |why: &dyn std::fmt::Display| format!("{} cannot be written: {why}", self.file.display());
        let text =
            self.render().ok_or_else(|| failed(&"it, \"mcpServers\" or \"inputs\" has the wrong type"))?;
        eraspan::files::replace(&self.file, &text).map_err(|error| failed(&error))
    }

    fn render(&self) -> Option<String> {
        let root = CstRootNode::parse(&self.text, &JSONC).ok()?;
        let top = root.object_value_or_create()?;
        let servers = top.object_value_or_create("mcpServers")?;
        for (name, entry) in &self.servers.added {
            servers.append(name, written(entry));
        }
        for (id, input) in &self.inputs.added {
            let others = input.members().iter().filter(|(key, _)| key != "id");
            let others = others.map(|(key, node)| (key.clone(), written(node)));
            let members = [("id".into(), CstInputValue::String(id.clone()))].into_iter().chain(others);
            top.array_value_or_create("inputs")?.append(CstInputValue::Object(members.collect()));
        }
        Some(root.to_string())
    }
}

fn written(node: &Node) -> CstInputValue {
    match &node.value {
        Value::Null => CstInputValue::Null,
        Value::Flag(flag) => CstInputValue::Bool(*flag),
        // TOML has numbers that JSON lacks, and wherever we read a number a string does as well.
        Value::Number(text) if node.to_json().is_number() => CstInputValue::Number(text.clone()),
        Value::Number(text) | Value::Text(text) => CstInputValue::String(text.clone()),
        Value::List(items) => CstInputValue::Array(items.iter().map(written).collect()),
        Value::Table(members) => {
            CstInputValue::Object(members.iter().map(|(key, node)| (key.clone(), written(node))).collect())
        }
    }
}
