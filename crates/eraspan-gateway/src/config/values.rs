//! The types of an entry's keys that are more than a string or a number.

use eraspan::upstream::Protocol;
use eraspan::{Json, Object, Revision};
use serde_json::{Value as Schema, json};

use super::document::Value;
use super::field::Field;
use super::keys::{Setting, or_variable};
use super::variables::is_name_character;

/// A string in which a leading `~` stands for the home folder.
#[derive(Clone, PartialEq)]
pub(crate) struct Word(pub String);

impl Setting for Word {
    fn read(field: &Field<'_>) -> Result<Word, String> {
        field.path_text().map(Word)
    }

    fn schema() -> Schema {
        String::schema()
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Prefix(pub String);

impl Setting for Prefix {
    fn read(field: &Field<'_>) -> Result<Prefix, String> {
        match field.node.value {
            Value::Flag(_) => Err(field.fault("must be a string; \"\" means no prefix")),
            _ => field.text().map(Prefix),
        }
    }

    fn schema() -> Schema {
        json!({"type": "string"})
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct HeaderValue(pub String);

impl Setting for HeaderValue {
    fn read(field: &Field<'_>) -> Result<HeaderValue, String> {
        let value = field.text()?;
        if has_placeholder(&value) { Err(field.fault(PLACEHOLDER)) } else { Ok(HeaderValue(value)) }
    }

    fn schema() -> Schema {
        String::schema()
    }
}

pub(super) const PLACEHOLDER: &str = "holds a placeholder that is not filled in here, and so is not sent; \
     write the value, or ${VAR} in a file whose dialect has variables";

/// Whether a text still holds a variable, in the form of any host.
pub(super) fn has_placeholder(text: &str) -> bool {
    let is_bare = |word: &str| {
        word.strip_prefix('$').is_some_and(|name| {
            name.starts_with(|first: char| first.is_ascii_uppercase())
                && name.chars().all(|character| is_name_character(character) && !character.is_lowercase())
        })
    };
    ["${", "{env:", "{file:"].iter().any(|start| text.contains(start)) || text.split(' ').any(is_bare)
}

impl Setting for Protocol {
    fn read(field: &Field<'_>) -> Result<Protocol, String> {
        field.text()?.parse().map_err(|error| field.fault(format!("is wrong: {error}")))
    }

    fn schema() -> Schema {
        let revisions = Revision::ALL.iter().map(|revision| revision.name());
        let names: Vec<&str> = ["auto", "legacy", "modern"].into_iter().chain(revisions).collect();
        or_variable(json!({"enum": names}))
    }
}

/// The object of the handshake, or just the names in it.
#[derive(Clone, PartialEq)]
pub(crate) struct Capabilities(pub Json);

impl Setting for Capabilities {
    fn read(field: &Field<'_>) -> Result<Capabilities, String> {
        if !matches!(field.node.value, Value::List(_)) {
            return field.members().map(|_| Capabilities(field.node.to_json()));
        }
        let names = Vec::<String>::read(field)?.into_iter().map(|name| (name, Object::new().into()));
        Ok(Capabilities(names.collect::<Object>().into()))
    }

    fn schema() -> Schema {
        json!({"type": ["object", "array"], "items": {"type": "string"}})
    }
}

/// A path, a URI, or an object with a `uri` and a `name`.
#[derive(Clone, PartialEq)]
pub(crate) struct Root(pub Json);

impl Setting for Root {
    fn read(root: &Field<'_>) -> Result<Root, String> {
        let place = root.get("uri").unwrap_or(*root).path_text()?;
        // Parsing it again resolves `..`.
        let from_path = || {
            let url = url::Url::from_file_path(root.workspace.join(&place)).ok()?;
            url.as_str().parse::<url::Url>().ok().map(String::from)
        };
        let uri = if place.contains("://") { Some(place.clone()) } else { from_path() };
        let mut written =
            Object::new().with("uri", uri.ok_or_else(|| root.fault("must hold paths or file:// URIs"))?);
        if let Some(name) = root.get("name") {
            written.set("name", name.text()?);
        }
        Ok(Root(written.into()))
    }

    fn schema() -> Schema {
        let text = json!({"type": "string"});
        json!({"type": ["string", "object"], "properties": {"uri": text, "name": text}, "required": ["uri"]})
    }
}

/// What is offered as tools too.
#[derive(Clone, PartialEq)]
pub(crate) struct Exposure(Vec<&'static str>);

const EXPOSABLE: [&str; 2] = ["resources", "prompts"];

impl Exposure {
    pub fn includes(&self, capability: &str) -> bool {
        self.0.contains(&capability)
    }
}

impl Setting for Exposure {
    fn read(field: &Field<'_>) -> Result<Exposure, String> {
        let Ok(items) = field.items() else {
            return Ok(Exposure(if field.flag()? { EXPOSABLE.to_vec() } else { Vec::new() }));
        };
        items
            .iter()
            .map(|item| item.choice(&EXPOSABLE.map(|name| (name, name))))
            .collect::<Result<_, _>>()
            .map(Exposure)
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({"anyOf": [<bool as Setting>::schema(), {"type": "array", "items": {"enum": EXPOSABLE}}]})
    }
}
