//! The user's own config, as `import` adds to it. What is there stays, comments included, and can only
//! get stricter.

use std::collections::HashMap;
use std::path::PathBuf;

use jsonc_parser::cst::{CstInputValue, CstRootNode};

use crate::config::document::{self, JSONC, Node, Value};
use crate::config::restrictions::{Restrictions, TOOL_KEYS};
use crate::config::variables;

pub(super) struct OwnConfig {
    pub file: PathBuf,
    text: String,
    style: TextStyle,
    pub servers: Entries,
    pub inputs: Entries,
}

/// What reading a file as text drops, and writing it must put back.
struct TextStyle {
    byte_order_mark: &'static str,
    line_end: &'static str,
}

impl TextStyle {
    /// The first line end counts for all.
    fn of(bytes: &[u8]) -> TextStyle {
        let has_mark =
            [&b"\xef\xbb\xbf"[..], b"\xff\xfe", b"\xfe\xff"].iter().any(|mark| bytes.starts_with(mark));
        // In UTF-16 a zero stands between the two bytes of a line end.
        let mut rest = bytes.iter().filter(|byte| **byte != 0).skip_while(|byte| !b"\r\n".contains(byte));
        let line_end = if (rest.next(), rest.next()) == (Some(&b'\r'), Some(&b'\n')) { "\r\n" } else { "\n" };
        TextStyle { byte_order_mark: if has_mark { "\u{feff}" } else { "" }, line_end }
    }

    fn apply(&self, text: &str) -> String {
        format!("{}{}", self.byte_order_mark, text.replace('\n', self.line_end))
    }
}

/// Things by name: those that the file has, and those to add.
#[derive(Default)]
pub(super) struct Entries {
    known: HashMap<String, Node>,
    added: Vec<String>,
    /// The entries of the file that get further restrictions.
    tightened: Vec<String>,
}

/// What counts when two entries or inputs are compared.
fn essence(node: &Node) -> serde_json::Value {
    let mut node = node.clone();
    node.rewrite(&mut variables::without_host_defaults);
    let mut value: serde_json::Value = serde_json::from_slice(node.to_json().as_bytes()).unwrap_or_default();
    if let Some(members) = value.as_object_mut() {
        let is_empty =
            |value: &serde_json::Value| *value == serde_json::json!([]) || *value == serde_json::json!({});
        members.retain(|key, value| match key.as_str() {
            "id" | "disabled" => false,
            key if TOOL_KEYS.contains(&key) => false,
            "type" => value == "sse",
            "args" | "env" | "headers" => !is_empty(value),
            _ => true,
        });
    }
    value
}

impl Entries {
    fn of<'a>(known: impl Iterator<Item = (&'a str, &'a Node)>) -> Entries {
        Entries {
            known: known.map(|(name, node)| (name.to_owned(), node.clone())).collect(),
            ..Entries::default()
        }
    }

    /// The name that it has or would get here, and whether it is new. A name that means something else gets a number.
    fn find(&self, wanted: &str, node: &Node) -> (String, bool) {
        let (mut name, mut number) = (wanted.to_owned(), 1);
        while let Some(known) = self.known.get(&name) {
            if essence(known) == essence(node) {
                return (name, false);
            }
            number += 1;
            name = format!("{wanted}-{number}");
        }
        (name, true)
    }

    /// The name that it has here, and whether it is new.
    pub fn add(&mut self, wanted: &str, node: &Node) -> (String, bool) {
        let (name, is_new) = self.find(wanted, node);
        if is_new {
            self.known.insert(name.clone(), node.clone());
            self.added.push(name.clone());
        }
        (name, is_new)
    }

    /// Gives a known entry these restrictions on its tools too, and says whether it lacked any.
    pub fn tighten(&mut self, name: &str, restrictions: &Restrictions) -> bool {
        let has_changed = self.known.get_mut(name).is_some_and(|known| restrictions.apply(known));
        if has_changed {
            self.note_tightened(name);
        }
        has_changed
    }

    /// Disables this entry if it is known and enabled, and then gives its name here.
    pub fn disable(&mut self, wanted: &str, node: &Node) -> Option<String> {
        let (name, _) = self.find(wanted, node);
        let known = self.known.get_mut(&name)?;
        if known.at(&["disabled"]).is_some_and(|flag| matches!(flag.value, Value::Flag(true))) {
            return None;
        }
        known.set("disabled", Value::Flag(true));
        self.note_tightened(&name);
        Some(name)
    }

    fn note_tightened(&mut self, name: &str) {
        if !self.added.iter().chain(&self.tightened).any(|changed| changed == name) {
            self.tightened.push(name.to_owned());
        }
    }

    /// How many are new, and how many get further restrictions.
    pub fn changes(&self) -> (usize, usize) {
        (self.added.len(), self.tightened.len())
    }
}

impl OwnConfig {
    pub fn open(file: PathBuf) -> Result<OwnConfig, String> {
        let text = if file.exists() { eraspan_core::files::read_text(&file)? } else { String::new() };
        let style = TextStyle::of(&std::fs::read(&file).unwrap_or_default());
        if text.trim().is_empty() {
            return Ok(OwnConfig {
                file,
                text: "{}\n".into(),
                style,
                servers: Entries::default(),
                inputs: Entries::default(),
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
        Ok(OwnConfig {
            servers: Entries::of(servers.iter().map(|(name, node)| (name.as_str(), node))),
            inputs: Entries::of(
                inputs.iter().filter_map(|input| Some((input.at(&["id"])?.as_str()?, input))),
            ),
            file,
            text,
            style,
        })
    }

    pub fn write(&self) -> Result<(), String> {
        let failed =
            |why: &dyn std::fmt::Display| format!("{} cannot be written: {why}", self.file.display());
        let text =
            self.render().ok_or_else(|| failed(&"it, \"mcpServers\" or \"inputs\" has the wrong type"))?;
        eraspan_core::files::folders::replace_file(&self.file, &self.style.apply(&text))
            .map_err(|error| failed(&error))
    }

    fn render(&self) -> Option<String> {
        let root = CstRootNode::parse(&self.text, &JSONC).ok()?;
        let top = root.object_value_or_create()?;
        let servers = top.object_value_or_create("mcpServers")?;
        for name in &self.servers.added {
            servers.append(name, written(self.servers.known.get(name)?));
        }
        for name in &self.servers.tightened {
            let (entry, known) = (servers.object_value(name)?, self.servers.known.get(name)?);
            for (key, node) in TOOL_KEYS.iter().chain(&["disabled"]).filter_map(|key| known.member(key)) {
                match entry.get(key) {
                    Some(member) => member.set_value(written(node)),
                    None => _ = entry.append(key, written(node)),
                }
            }
        }
        for id in &self.inputs.added {
            let input = self.inputs.known.get(id)?;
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
