//! Parses a config file into a tree that keeps the line of each value.

use std::path::Path;

use eraspan::{Json, Object};
use eraspan_core::files::read_text;
use eraspan_core::files::references::is_name_character;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ast};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(super) use eraspan_context::JSONC;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub value: Value,
    pub line: usize,
    /// The key in the user's file, where a host has its own word for ours.
    pub written_as: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Null,
    Flag(bool),
    /// As it was written.
    Number(String),
    Text(String),
    List(Vec<Node>),
    /// In the file's order, with any repeated keys.
    Table(Vec<(String, Node)>),
}

impl Node {
    pub fn new(value: Value, line: usize) -> Node {
        Node { value, line, written_as: None }
    }

    /// The members of a table. Anything else has none.
    pub fn members(&self) -> &[(String, Node)] {
        if let Value::Table(members) = &self.value { members } else { &[] }
    }

    /// The items of a list. Anything else has none.
    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }

    /// A member, unless it is absent or null. Of a repeated key the last counts.
    pub fn member(&self, key: &str) -> Option<&(String, Node)> {
        let member = self.members().iter().rfind(|(name, _)| name == key);
        member.filter(|(_, node)| !matches!(node.value, Value::Null))
    }

    pub fn at(&self, keys: &[&str]) -> Option<&Node> {
        keys.iter().try_fold(self, |node, key| Some(&node.member(key)?.1))
    }

    /// Gives a table this member, in place of any of the same key.
    pub fn set(&mut self, key: &str, value: Value) {
        if let Value::Table(members) = &mut self.value {
            members.retain(|(name, _)| name != key);
            members.push((key.to_owned(), Node::new(value, self.line)));
        }
    }

    /// Every string in the tree, but no key.
    pub fn texts(&self) -> Vec<&str> {
        let inner = self.items().iter().chain(self.members().iter().map(|(_, node)| node));
        self.as_str().into_iter().chain(inner.flat_map(Node::texts)).collect()
    }

    /// Rewrites every string in the tree, but no key.
    pub fn rewrite(&mut self, rewrite: &mut impl FnMut(&str) -> String) {
        match &mut self.value {
            Value::Text(text) => *text = rewrite(text),
            Value::List(items) => items.iter_mut().for_each(|item| item.rewrite(rewrite)),
            Value::Table(members) => members.iter_mut().for_each(|(_, node)| node.rewrite(rewrite)),
            _ => {}
        }
    }

    /// Of a repeated key the last counts. A number that JSON lacks becomes a string, which does as well for us.
    pub fn to_value(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Flag(flag) => (*flag).into(),
            Value::Number(text) => text.parse().map_or(text.as_str().into(), serde_json::Value::Number),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Node::to_value).collect(),
            Value::Table(members) => members.iter().map(|(key, node)| (key, node.to_value())).collect(),
        }
    }

    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Null => Json::NULL,
            Value::Flag(flag) => (*flag).into(),
            Value::Number(number) => Json::parse(number.clone()).unwrap_or(Json::NULL),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => Json::array(items.iter().map(Node::to_json)),
            Value::Table(members) => {
                members.iter().map(|(key, node)| (key.clone(), node.to_json())).collect::<Object>().into()
            }
        }
    }
}

/// The error names the file, and the line and column where there are any.
pub(super) fn read(path: &Path) -> Result<Node, String> {
    parse(path, &read_text(path)?)
}

/// The same for a file's text.
pub(super) fn parse(path: &Path, text: &str) -> Result<Node, String> {
    let parsed = if is_toml(path, text) { parse_toml(text) } else { parse_json(text) };
    parsed.map_err(|Syntax { line, column, why }| {
        if is_yaml(path, text) {
            return format!("{} is YAML, which eraspan does not read; {YAML_REMEDY}", path.display());
        }
        let pasted = text.lines().nth(line.saturating_sub(1)).and_then(pasted_by_mistake).unwrap_or_default();
        format!("{}:{line}:{column}: {why}{pasted}", path.display())
    })
}

pub(super) fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

const YAML_REMEDY: &str = r#"write its servers as JSON: {"mcpServers": {"NAME": {"command": "…"}}}"#;

/// For a text that could not be parsed.
fn is_yaml(path: &Path, text: &str) -> bool {
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    let is_mapping = |line: &str| {
        line.split_once(':').is_some_and(|(key, value)| {
            key.chars().all(is_name_character) && (value.is_empty() || value.starts_with(' '))
        })
    };
    has_extension(path, "yaml")
        || has_extension(path, "yml")
        || first.is_some_and(|line| line == "---" || is_mapping(line))
}

pub(super) fn is_toml(path: &Path, text: &str) -> bool {
    has_extension(path, "toml") || text.lines().any(|line| line.starts_with("[mcp_servers"))
}

/// What the parser can read of a TOML text that has errors.
pub(super) fn recover_toml(text: &str) -> Node {
    let (root, _errors) = DeTable::parse_recoverable(text);
    from_toml(&Spanned::new(0..0, DeValue::Table(root.into_inner())), &Lines::of(text))
}

struct Syntax {
    line: usize,
    column: usize,
    why: String,
}

/// What comes along from a web page, and is hard to see in an editor.
fn pasted_by_mistake(line: &str) -> Option<&'static str> {
    let marks = [
        ("```", "; remove the Markdown fence"),
        ("\u{a0}", "; the line has a no-break space"),
        ("\u{201c}", "; the line has curly quotes"),
    ];
    marks.into_iter().find(|(mark, _)| line.contains(mark)).map(|(_, hint)| hint)
}

/// Where each line of a text ends.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Lines {
        Lines(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }
}

/// Explains the word at this offset, if it is a value of JavaScript or Python that JSON lacks.
fn foreign_literal(text: &str, offset: usize) -> Option<String> {
    let start = text.get(..offset)?.trim_end_matches(is_name_character).len();
    let word =
        text.get(start..)?.trim_start_matches(['-', '+']).split(|next| !is_name_character(next)).next()?;
    let remedy = match word {
        "NaN" | "Infinity" => "write a finite number, or remove the key",
        "undefined" | "None" => "write null, or remove the key",
        "True" | "False" => "write it in lower case",
        _ => return None,
    };
    Some(format!("JSON has no {word}; {remedy}"))
}

fn parse_json(text: &str) -> Result<Node, Syntax> {
    let parsed =
        jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &JSONC).map_err(|error| Syntax {
            line: error.line_display(),
            column: error.column_display(),
            why: format!(
                "this is not valid JSON: {}",
                foreign_literal(text, error.range().start).unwrap_or_else(|| error.kind().to_string())
            ),
        })?;
    let empty =
        || Syntax { line: 1, column: 1, why: "the file is empty; it needs an \"mcpServers\" object".into() };
    let root = parsed.value.ok_or_else(empty)?;
    Ok(from_json(root, &Lines::of(text)))
}

/// The parser bounds the depth.
fn from_json(value: ast::Value<'_>, lines: &Lines) -> Node {
    let line = lines.at(value.start());
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(flag) => Value::Flag(flag.value),
        ast::Value::NumberLit(number) => Value::Number(number.value.to_owned()),
        ast::Value::StringLit(text) => Value::Text(text.value.into_owned()),
        ast::Value::Array(list) => {
            Value::List(list.elements.into_iter().map(|item| from_json(item, lines)).collect())
        }
        ast::Value::Object(table) => {
            let member =
                |member: ast::ObjectProp<'_>| (member.name.into_string(), from_json(member.value, lines));
            Value::Table(table.properties.into_iter().map(member).collect())
        }
    };
    Node::new(value, line)
}

fn parse_toml(text: &str) -> Result<Node, Syntax> {
    let lines = Lines::of(text);
    let root = DeTable::parse(text).map_err(|error| {
        // The error's own display quotes the line, which may hold a secret.
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        let column = before.chars().rev().take_while(|character| *character != '\n').count() + 1;
        Syntax {
            line: lines.at(before.len()),
            column,
            why: format!("this is not valid TOML: {}", error.message()),
        }
    })?;
    Ok(from_toml(&Spanned::new(0..0, DeValue::Table(root.into_inner())), &lines))
}

/// The parser bounds the depth.
fn from_toml(spanned: &Spanned<DeValue<'_>>, lines: &Lines) -> Node {
    let value = match spanned.get_ref() {
        DeValue::Boolean(flag) => Value::Flag(*flag),
        DeValue::Integer(number) => Value::Number(number.to_string()),
        DeValue::Float(number) => Value::Number(number.to_string()),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Array(items) => Value::List(items.iter().map(|item| from_toml(item, lines)).collect()),
        DeValue::Table(table) => Value::Table(
            table.iter().map(|(key, value)| (key.get_ref().to_string(), from_toml(value, lines))).collect(),
        ),
    };
    Node::new(value, lines.at(spanned.span().start))
}
