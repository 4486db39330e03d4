//! Repairs what real peers get wrong, where its meaning is certain.

mod item;
mod message;

pub use self::item::{Repaired, item};
pub use self::message::{capabilities, parse};
use crate::{Json, Object};

fn is_empty_array(value: &Json) -> bool {
    let inside = value.as_bytes().strip_prefix(b"[").and_then(|rest| rest.strip_suffix(b"]"));
    inside.is_some_and(|inside| inside.trim_ascii().is_empty())
}

/// PHP writes an empty object as `[]`. Returns whether this member was one.
fn empty_object(holder: &mut Object, key: &str) -> bool {
    let is_array = holder.has_array(key) && holder.get(key).is_some_and(|value| is_empty_array(&value));
    if is_array {
        holder.set(key.to_owned(), Object::new());
    }
    is_array
}

/// Applies `repair` to a member that is an object, or that stands for an empty one. Returns whether it changed.
fn within(holder: &mut Object, key: &str, repair: impl FnOnce(&mut Object) -> bool) -> bool {
    if empty_object(holder, key) {
        return true;
    }
    let Some(mut inner) = holder.get(key).and_then(|value| value.to_object()) else { return false };
    let changed = repair(&mut inner);
    if changed {
        holder.set(key.to_owned(), inner);
    }
    changed
}

/// [`within`] for every member, in one pass however many there are.
fn within_each(holder: &mut Object, mut repair: impl FnMut(&mut Object) -> bool) -> bool {
    let mut changed = false;
    let repaired = holder.iter().map(|(key, value)| {
        let new = match value.to_object() {
            Some(mut inner) => repair(&mut inner).then(|| inner.to_json()),
            None => is_empty_array(&value).then(|| Object::new().to_json()),
        };
        changed |= new.is_some();
        (key.into_owned(), new.unwrap_or(value))
    });
    let repaired: Vec<(String, Json)> = repaired.collect();
    if changed {
        *holder = repaired.into_iter().collect();
    }
    changed
}
