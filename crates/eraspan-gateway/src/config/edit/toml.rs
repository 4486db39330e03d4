//! Edits TOML.

use serde_json::{Map, Value};
use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike};

use super::differing_starts;

/// The table of servers and each entry get a header. Deeper tables are written inline.
const HEADER_LEVELS: usize = 2;
/// The table under which a member's source is kept.
const HOLDER: &str = "servers";

/// The text that holds `new`, made from one that holds `old`.
pub fn update(text: &str, old: &Value, new: &Value) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    update_table(document.as_table_mut(), old.as_object()?, new.as_object()?, HEADER_LEVELS)?;
    Some(document.to_string())
}

/// A table as a whole file.
pub fn to_text(value: &Value) -> String {
    update("", &Map::new().into(), value).unwrap_or_default()
}

pub fn source_of(text: &str, keys: &[String], name: &str) -> Option<String> {
    let (mut document, mut holder) = (text.parse::<DocumentMut>().ok()?, Table::new());
    let (key, item) = item_at(&mut document, keys)?.as_table_like()?.get_key_value(name)?;
    holder.set_implicit(true);
    holder.insert_formatted(key, item.clone());
    Some(DocumentMut::from(Table::from_iter([(HOLDER, holder)])).to_string())
}

pub fn restore(
    text: &str,
    keys: &[String],
    name: &str,
    source: &str,
    following: &[String],
) -> Option<String> {
    let (mut document, source) = (text.parse::<DocumentMut>().ok()?, source.parse::<DocumentMut>().ok()?);
    let (key, item) = source.get(HOLDER)?.as_table()?.get_key_value(name)?;
    let table = item_at(&mut document, keys)?;
    let position_of = |name: &str| table.get(name)?.as_table()?.position();
    let position = position_of(name).or_else(|| following.iter().find_map(|name| position_of(name)));
    if let Some(position) = position {
        free_position(document.as_table_mut(), position);
    }
    let (table, mut item) = (item_at(&mut document, keys)?, item.clone());
    forget_positions(&mut item);
    if let Some(restored) = item.as_table_mut() {
        restored.set_position(position);
    }
    match table {
        Item::Table(table) => _ = table.insert_formatted(key, item),
        inline => _ = inline.as_inline_table_mut()?.insert(name, item.into_value().ok()?),
    }
    Some(document.to_string())
}

fn item_at<'d>(document: &'d mut DocumentMut, keys: &[String]) -> Option<&'d mut Item> {
    keys.iter().try_fold(document.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key))
}

/// Moves each table from this position on one further down.
fn free_position(table: &mut Table, position: isize) {
    table.set_position(table.position().map(|own| own + isize::from(own >= position)));
    for (_, item) in table.iter_mut() {
        match item {
            Item::Table(inner) => free_position(inner, position),
            Item::ArrayOfTables(tables) => tables.iter_mut().for_each(|inner| free_position(inner, position)),
            _ => {}
        }
    }
}

/// A table's position counts within the text that it was parsed from.
fn forget_positions(item: &mut Item) {
    if let Some(table) = item.as_table_mut() {
        table.set_position(None);
        table.iter_mut().for_each(|(_, inner)| forget_positions(inner));
    }
}

/// `levels` says how many levels of new tables get a header.
fn update_table(
    table: &mut dyn TableLike,
    old: &Map<String, Value>,
    new: &Map<String, Value>,
    levels: usize,
) -> Option<()> {
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        table.remove(key);
    }
    for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
        match (table.get_mut(key), old.get(key), value) {
            (Some(item), Some(Value::Object(old)), Value::Object(new)) => {
                let levels = if item.is_table() { levels.saturating_sub(1) } else { 0 };
                update_table(item.as_table_like_mut()?, old, new, levels)?;
                // A table with no header of its own would vanish with its last member.
                if let Some(emptied) = item.as_table_mut().filter(|_| new.is_empty()) {
                    emptied.set_implicit(false);
                    emptied.set_dotted(false);
                }
            }
            (
                Some(Item::Value(toml_edit::Value::Array(array))),
                Some(Value::Array(old)),
                Value::Array(new),
            ) => {
                update_array(array, old, new)?;
            }
            (Some(Item::Value(written)), _, _) => {
                let decor = written.decor().clone();
                *written = inline(value)?;
                *written.decor_mut() = decor;
            }
            _ => _ = table.insert(key, item(value, levels)?),
        }
    }
    Some(())
}

fn update_array(array: &mut Array, old: &[Value], new: &[Value]) -> Option<()> {
    let (old_count, new_count) = differing_starts(old, new);
    // What stands after the bracket, such as a comment, stays there.
    let opening =
        array.get(0).and_then(|first| first.decor().prefix()?.as_str()).unwrap_or_default().to_owned();
    let space = opening.rfind('\n').map_or(" ", |last_break| &opening[last_break..]);
    (0..old_count).for_each(|_| _ = array.remove(0));
    for (place, item) in new[..new_count].iter().enumerate() {
        array.insert_formatted(place, inline(item)?.decorated(space, ""));
    }
    let mut set_prefix = |place, prefix: &str| {
        array.get_mut(place).into_iter().for_each(|item| item.decor_mut().set_prefix(RawString::from(prefix)))
    };
    if old_count == 0 {
        set_prefix(new_count, space);
    }
    set_prefix(0, &opening);
    Some(())
}

fn item(value: &Value, levels: usize) -> Option<Item> {
    let (Value::Object(members), 1..) = (value, levels) else { return inline(value).map(Item::Value) };
    let mut table = Table::new();
    table.set_implicit(!members.is_empty());
    update_table(&mut table, &Map::new(), members, levels - 1)?;
    Some(table.into())
}

/// TOML has no null.
fn inline(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::Null => None,
        Value::Bool(flag) => Some((*flag).into()),
        Value::Number(number) => number.as_i64().map(Into::into).or(number.as_f64().map(Into::into)),
        Value::String(text) => Some(text.into()),
        Value::Array(items) => items.iter().map(inline).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| Some((key, inline(value)?))).collect(),
    }
}
