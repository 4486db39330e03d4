//! The part of a server that a request uses, which is what a rule grants or withholds.

use std::borrow::Cow;

use eraspan::{ListKind, Object, Request, method};

use crate::names::is_remainder;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item<'a> {
    /// What comes with any grant of the server: its description, its lists and the follow-up of a call.
    Basics,
    Tool(Cow<'a, str>),
    Prompt(Cow<'a, str>),
    /// A URI or a URI template.
    Resource(Cow<'a, str>),
    /// A request whose reach we cannot tell, which only a grant of the whole server covers.
    WholeServer,
}

impl<'a> Item<'a> {
    /// The item of a list with this name, URI or template.
    pub fn listed(kind: ListKind, key: impl Into<Cow<'a, str>>) -> Item<'a> {
        match kind {
            ListKind::Tools => Item::Tool(key.into()),
            ListKind::Prompts => Item::Prompt(key.into()),
            _ => Item::Resource(key.into()),
        }
    }

    /// What a request or a notification uses. It must have the server's own names.
    pub fn of(request: &Request) -> Item<'static> {
        let params = request.params();
        let item = match request.method() {
            method::CALL_TOOL => text_at(params, "name").map(Item::Tool),
            method::GET_PROMPT => text_at(params, "name").map(Item::Prompt),
            // The rest of a truncated result belongs to the call that gave it.
            method::READ_RESOURCE => text_at(params, "uri")
                .map(|uri| if is_remainder(&uri) { Item::Basics } else { Item::Resource(uri) }),
            method::COMPLETE => completed(params),
            method::ROOTS_CHANGED | method::PROGRESS | method::TASK_STATUS => Some(Item::Basics),
            name if ListKind::from_method(name).is_some() => Some(Item::Basics),
            _ => None,
        };
        item.unwrap_or(Item::WholeServer)
    }
}

/// Go's JSON reader ignores the case of keys, so such a server could act on another value than the one judged here.
fn has_one_spelling(object: &Object, key: &str) -> bool {
    object.iter().all(|(other, _)| other == key || !other.eq_ignore_ascii_case(key))
}

fn text_at(object: &Object, key: &str) -> Option<Cow<'static, str>> {
    let text = object.str(key)?;
    has_one_spelling(object, key).then(|| text.into_owned().into())
}

fn completed(params: &Object) -> Option<Item<'static>> {
    let reference = params.object("ref").filter(|_| has_one_spelling(params, "ref"))?;
    match &*text_at(&reference, "type")? {
        "ref/prompt" => text_at(&reference, "name").map(Item::Prompt),
        "ref/resource" => text_at(&reference, "uri").map(Item::Resource),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(method: &str, params: &'static str) -> Item<'static> {
        Item::of(&Request::new(method, Object::parse(params).unwrap()))
    }

    #[test]
    fn a_request_that_could_be_read_in_two_ways_needs_the_whole_server() {
        assert_eq!(item(method::READ_RESOURCE, r#"{"uri":"a:b"}"#), Item::Resource("a:b".into()));
        assert_eq!(item(method::READ_RESOURCE, r#"{"uri":"a:b","URI":"a:c"}"#), Item::WholeServer);
        assert_eq!(
            item(method::COMPLETE, r#"{"ref":{"type":"ref/prompt","name":"p"}}"#),
            Item::Prompt("p".into())
        );
        let twice = r#"{"ref":{"type":"ref/prompt","name":"p"},"Ref":{"type":"ref/prompt","name":"q"}}"#;
        assert_eq!(item(method::COMPLETE, twice), Item::WholeServer);
        assert_eq!(item("acme/dump", "{}"), Item::WholeServer);
    }
}
