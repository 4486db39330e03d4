//! The user's own config, as `import` adds to it. What is there stays, comments included, and can only
//! get stricter.

use std::collections::HashMap;

use crate::config::document::{Node, Value};
use crate::config::edit::{Editor, table_at};
use crate::config::restrictions::{Restrictions, TOOL_KEYS};
use crate::config::{manage, variables};

pub(super) struct OwnConfig {
    pub editor: Editor,
    pub servers: Entries,
    pub inputs: Entries,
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
    let mut value = node.to_value();
    if let Some(members) = value.as_object_mut() {
        let is_empty =
            |value: &serde_json::Value| *value == serde_json::json!([]) || *value == serde_json::json!({});
        members.retain(|key, value| match key.as_str() {
            "id" | "disabled" | "env_vars" => false,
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

    /// Gives a known entry the `env_vars` of this one too, and says whether it lacked any.
    pub fn pass_variables(&mut self, name: &str, node: &Node) -> bool {
        let Some((known, wanted)) = self.known.get_mut(name).zip(node.at(&["env_vars"])) else {
            return false;
        };
        let own = known.at(&["env_vars"]).map_or(&[][..], Node::items);
        let is_missing = |item: &&Node| !own.iter().any(|own| own.to_value() == item.to_value());
        let all: Vec<Node> = own.iter().chain(wanted.items().iter().filter(is_missing)).cloned().collect();
        if all.len() == own.len() {
            return false;
        }
        known.set("env_vars", Value::List(all));
        self.note_tightened(name);
        true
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
    pub fn open() -> Result<OwnConfig, String> {
        let editor = manage::open()?;
        let root = editor.node()?;
        if root.at(&["inputs"]).is_some_and(|inputs| !matches!(inputs.value, Value::List(_))) {
            return Err(format!("\"inputs\" in {} must be an array", editor.path().display()));
        }
        let servers = root.at(&["mcpServers"]).map_or(&[][..], Node::members);
        let inputs = root.at(&["inputs"]).map_or(&[][..], Node::items);
        Ok(OwnConfig {
            servers: Entries::of(servers.iter().map(|(name, node)| (name.as_str(), node))),
            inputs: Entries::of(
                inputs.iter().filter_map(|input| Some((input.at(&["id"])?.as_str()?, input))),
            ),
            editor,
        })
    }

    pub fn write(&self) -> Result<(), String> {
        let mut editor = self.editor.clone();
        editor.change(|root| *root = self.value())?;
        if editor.value() == self.editor.value() { Ok(()) } else { editor.write_privately() }
    }

    /// What the file will hold.
    pub fn value(&self) -> serde_json::Value {
        let mut root = self.editor.value().clone();
        for name in self.servers.added.iter().chain(&self.servers.tightened) {
            if let Some((servers, entry)) =
                table_at(&mut root, &["mcpServers".into()]).zip(self.servers.known.get(name))
            {
                servers.insert(name.clone(), entry.to_value());
            }
        }
        for (id, input) in self.inputs.added.iter().filter_map(|id| self.inputs.known.get_key_value(id)) {
            let mut input = input.clone();
            input.set("id", Value::Text(id.clone()));
            let earlier = root["inputs"].as_array().cloned().unwrap_or_default();
            root["inputs"] = earlier.into_iter().chain([input.to_value()]).collect();
        }
        root
    }
}
