//! Carries the changes that a user made to one of our entries over to the host's entry that it replaced.

use serde_json::{Map, Value};

use super::launch;

/// These say that the entry runs eraspan.
const OUR_KEYS: [&str; 3] = ["type", "command", "args"];
/// These mean something only for a program, and stand beside its command.
const PROGRAM_KEYS: [&str; 5] = ["env", "environment", "envFile", "env_vars", "cwd"];

/// Changes the host's `original` entry as ours has been changed from `written` to `current`.
pub(super) fn carry_over(original: &mut Value, written: &Value, current: &Value) {
    let is_program = launch::words(original).is_some();
    for key in changed_keys(written, current).into_iter().filter(|key| !OUR_KEYS.contains(key)) {
        let table = match PROGRAM_KEYS.contains(&key) {
            true if is_program => launch::place_mut(original),
            true => None,
            false => original.as_object_mut(),
        };
        if let Some(table) = table {
            repeat_in_member(table, key, &written[key], &current[key]);
        }
    }
}

/// Makes in the object `target` the changes that led from `old` to `new`.
pub(super) fn repeat_changes(target: &mut Value, old: &Value, new: &Value) {
    let Some(table) = target.as_object_mut() else { return };
    for key in changed_keys(old, new) {
        repeat_in_member(table, key, &old[key], &new[key]);
    }
}

fn changed_keys<'v>(old: &'v Value, new: &'v Value) -> Vec<&'v str> {
    let keys = |table: &'v Value| table.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    let all = keys(new).chain(keys(old).filter(|key| new.get(key).is_none()));
    all.filter(|key| old[key] != new[key]).collect()
}

fn repeat_in_member(table: &mut Map<String, Value>, key: &str, old: &Value, new: &Value) {
    let mut value = table.get(key).cloned().unwrap_or_default();
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    if value == *old {
        value = new.clone();
    } else if new.is_object() || new.is_null() && old.is_object() {
        if !value.is_object() {
            value = Map::new().into();
        }
        repeat_changes(&mut value, old, new);
    } else if new.is_array() {
        let (mut own, old, new) = (items(&value), items(old), items(new));
        own.retain(|item| new.contains(item) || !old.contains(item));
        let added: Vec<Value> =
            new.into_iter().filter(|item| !old.contains(item) && !own.contains(item)).collect();
        value = [own, added].concat().into();
    } else {
        value = new.clone();
    }
    if value.is_null() {
        table.shift_remove(key);
    } else {
        table.insert(key.into(), value);
    }
}
