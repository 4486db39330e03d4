//! A config file as a tree that remembers where each value stands.

use std::io::Read;
use std::path::Path;

use eraspan::{Json, Object};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub value: Value,
    pub line: usize,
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
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{} is larger than 64 MiB, so it is no config file", path.display()));
    }
    let text = decode(bytes)
        .ok_or_else(|| format!("{} is neither UTF-8 nor UTF-16; save it as UTF-8", path.display()))?;
    parse(&text).map_err(|why| format!("{}:{why}", path.display()))
}

fn decode(bytes: Vec<u8>) -> Option<String> {
    let unit = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).ok(),
    };
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

pub(super) fn parse(text: &str) -> Result<Node, String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    // Hosts read the same file, and accept no more than this.
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let parsed =
        jsonc_parser::parse_to_ast(&text, &CollectOptions::default(), &options).map_err(|error| {
            format!(
                "{}:{}: this is not valid JSON: {}",
                error.line_display(),
                error.column_display(),
                error.kind()
            )
        })?;
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let root = parsed.value.ok_or("1:1: the file is empty; it needs an \"mcpServers\" object")?;
    Ok(convert(root, &line_ends))
}

/// The parser bounds the depth.
fn convert(value: ast::Value<'_>, line_ends: &[usize]) -> Node {
    let line = line_ends.partition_point(|end| *end < value.start()) + 1;
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(flag) => Value::Flag(flag.value),
        ast::Value::NumberLit(number) => Value::Number(number.value.to_owned()),
        ast::Value::StringLit(text) => Value::Text(text.value.into_owned()),
        ast::Value::Array(list) => {
            Value::List(list.elements.into_iter().map(|item| convert(item, line_ends)).collect())
        }
        ast::Value::Object(table) => {
            let member =
                |member: ast::ObjectProp<'_>| (member.name.into_string(), convert(member.value, line_ends));
            Value::Table(table.properties.into_iter().map(member).collect())
        }
    };
    Node { value, line }
}
