//! Prompts, resources and templates as a server's author defines them, and what they have in common with tools.

use std::collections::HashMap;
use std::time::Duration;

use eraspan_core::schema;
use serde_json::{Map, Value};

use super::handler::{Check, Erased};
use super::task_run::TaskSettings;
use super::{AppView, ChangeToken, Handler, Respond};
use crate::types::{self, PromptResult, ReadResult, Suggestions};
use crate::{Json, ListKind, Object};

/// For how long, and by whom, a modern client may keep a result.
#[derive(Clone, Copy, Debug)]
pub struct Cache {
    ttl: Duration,
    scope: &'static str,
}

impl Cache {
    /// Only for the principal that asked.
    pub fn private(ttl: Duration) -> Cache {
        Cache { ttl, scope: "private" }
    }

    /// For anyone, so a proxy may share it.
    pub fn public(ttl: Duration) -> Cache {
        Cache { ttl, scope: "public" }
    }

    pub(super) fn stamp(self, result: &mut Object) {
        /// Larger integers are not exact in JavaScript.
        const LONGEST: u64 = (1 << 53) - 1;
        result.set("ttlMs", u64::try_from(self.ttl.as_millis()).unwrap_or(LONGEST).min(LONGEST));
        result.set("cacheScope", self.scope);
    }
}

/// A [`Tool`](super::Tool), [`Prompt`], [`Resource`] or [`Template`].
pub struct Item {
    pub(super) kind: ListKind,
    pub(super) definition: Object,
    pub(super) handler: Erased,
    /// The schema of the handler's arguments.
    pub(super) arguments: Map<String, Value>,
    /// What the arguments are checked against, unless the definition has a schema that was written by hand.
    pub(super) accepted: Option<Json>,
    pub(super) checks: Vec<Check>,
    pub(super) completers: HashMap<String, Erased>,
    pub(super) cache: Option<Cache>,
    pub(super) token: Option<ChangeToken>,
    pub(super) task: Option<TaskSettings>,
    /// A tool's view, or the view that a resource was made for.
    pub(super) view: Option<AppView>,
}

impl Item {
    pub(super) fn new<R: Into<Object>, H: Handler<Shape, Output: Respond<R>>, Shape: 'static>(
        kind: ListKind,
        definition: Object,
        handler: H,
    ) -> Item {
        Item {
            kind,
            definition,
            checks: vec![handler.check()],
            handler: Erased::new(handler),
            arguments: schema::of_input::<H::Arguments>(),
            accepted: Some(schema::of_input_with_nulls::<H::Arguments>()),
            completers: HashMap::new(),
            cache: None,
            token: None,
            task: None,
            view: None,
        }
    }
}

impl std::fmt::Debug for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Item").field(&self.definition).finish()
    }
}

/// Declares the builder of one kind of item, with what all kinds have.
macro_rules! builder {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug)]
        #[must_use = "give it to a server, with Server::with or Server::add"]
        pub struct $name(Item);

        impl $name {
            /// Sets the name to show to people.
            pub fn title(self, title: &str) -> $name {
                self.field("title", title)
            }

            /// Adds a picture.
            pub fn icon(mut self, icon: impl Into<$crate::types::Icon>) -> $name {
                $crate::types::push(&mut self.0.definition, "icons", icon.into());
                self
            }

            /// Sets any field of the definition, such as `_meta`.
            pub fn field(mut self, key: &str, value: impl Into<Json>) -> $name {
                if key == "inputSchema" {
                    self.0.accepted = None;
                }
                self.0.definition.set(key.to_owned(), value);
                self
            }

            /// Names a form that the handler asks for, so that one which cannot be shown is refused as this is added.
            ///
            /// A handler that takes [`Elicit<T>`](super::Elicit) needs no such call.
            pub fn form<T: schemars::JsonSchema>(mut self) -> $name {
                self.0.checks.push(<super::Elicit<T> as super::Extract>::check);
                self
            }
        }

        impl From<$name> for Item {
            fn from(builder: $name) -> Item {
                builder.0
            }
        }
    };
}
pub(super) use builder;

/// Adds what resources and templates have in common.
macro_rules! readable {
    ($($name:ident),*) => {$(
        impl $name {
            /// Says what it holds.
            pub fn description(self, description: &str) -> $name {
                self.field("description", description)
            }

            /// Sets the media type, also of the contents.
            pub fn mime_type(self, mime_type: &str) -> $name {
                self.field("mimeType", mime_type)
            }

            /// Sets an annotation, such as `audience` or `priority`.
            pub fn annotation(mut self, key: &'static str, value: impl Into<Json>) -> $name {
                self.0.definition.edit("annotations", |annotations| annotations.set(key, value));
                self
            }

            /// Lets clients keep the contents.
            pub fn cache(mut self, cache: Cache) -> $name {
                self.0.cache = Some(cache);
                self
            }

            /// Lets clients subscribe.
            pub fn changes(mut self, token: &ChangeToken) -> $name {
                self.0.token = Some(token.clone());
                self
            }
        }
    )*};
}

/// Adds completion to what has arguments that people type.
macro_rules! completable {
    ($($name:ident),*) => {$(
        impl $name {
            /// Suggests values for an argument, from a handler that takes [`Completing`](super::Completing).
            ///
            /// An argument that is an enum completes without one.
            pub fn complete<H: Handler<Shape, Output: Respond<Suggestions>>, Shape: 'static>(mut self, argument: &str, handler: H) -> $name {
                self.0.checks.push(handler.check());
                self.0.completers.insert(argument.to_owned(), Erased::new(handler));
                self
            }
        }
    )*};
}

builder! {
    /// Messages that the user can choose to send.
    Prompt
}

impl Prompt {
    /// A prompt whose arguments are its handler's. They come as text, and are read as their fields' types.
    pub fn new<H: Handler<Shape, Output: Respond<PromptResult>>, Shape: 'static>(
        name: &str,
        description: &str,
        handler: H,
    ) -> Prompt {
        let definition = Object::new().with("name", name).with("description", description);
        let mut item = Item::new(ListKind::Prompts, definition, handler);
        for (name, field, is_required) in schema::fields(&item.arguments) {
            let mut argument = Object::new().with("name", name).with("required", is_required);
            for key in ["title", "description"] {
                field[key].as_str().into_iter().for_each(|text| argument.set(key, text));
            }
            types::push(&mut item.definition, "arguments", argument);
        }
        Prompt(item)
    }
}

builder! {
    /// Data at one URI.
    Resource
}

impl Resource {
    /// A resource whose contents come from a handler with no arguments.
    pub fn new<H: Handler<Shape, Output: Respond<ReadResult>>, Shape: 'static>(
        uri: &str,
        name: &str,
        handler: H,
    ) -> Resource {
        Resource(Item::new(ListKind::Resources, Object::new().with("uri", uri).with("name", name), handler))
    }
}

builder! {
    /// Data at every URI that fits a template.
    Template
}

impl Template {
    /// A template whose variables are its handler's arguments.
    ///
    /// It may use `{x}`, `{+x}` (which may hold slashes), `{/x}`, `{.x}`, `{#x}` and, at its end, `{?x,y}`.
    /// Values are percent-decoded, so any of them can hold `/` or `..`: check one before using it as a path.
    pub fn new<H: Handler<Shape, Output: Respond<ReadResult>>, Shape: 'static>(
        uri_template: &str,
        name: &str,
        handler: H,
    ) -> Template {
        Template(Item::new(
            ListKind::Templates,
            Object::new().with("uriTemplate", uri_template).with("name", name),
            handler,
        ))
    }
}

readable!(Resource, Template);
completable!(Prompt, Template);
