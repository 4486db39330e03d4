//! An item that has been checked, with what serving it needs worked out once.

use std::sync::Arc;

use eraspan_core::schema::{self, Validator};

use super::extract::Owners;
use super::uri_template::UriTemplate;
use super::{Item, Server, Setup};
use crate::{Error, ErrorKind, Json, ListKind, Object, PreparedTool, Result};

const MAX_TOOL_NAME: usize = 128;

#[derive(Clone)]
pub(super) struct Entry {
    pub key: String,
    pub item: Arc<Item>,
    pub definition: Json,
    /// The definition for the one revision that says of each tool whether it runs as a task.
    pub definition_with_task: Json,
    pub tool: Option<Arc<PreparedTool>>,
    pub template: Option<Arc<UriTemplate>>,
    pub input: Option<Validator>,
    pub output: Option<Validator>,
    /// See [`Owners::inner`].
    inner_owners: Vec<Server>,
}

fn has_scheme(uri: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || matches!(character, '+' | '-' | '.');
    uri.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic()) && scheme.chars().all(is_allowed)
    })
}

fn check_tool_name(name: &str) -> Result<(), String> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
    match name.chars().find(|character| !is_allowed(*character)) {
        Some(character) => Err(format!(
            "a tool's name has only ASCII letters, digits and _-. and this one has {character:?}"
        )),
        None if name.len() > MAX_TOOL_NAME => {
            Err(format!("a tool's name has at most {MAX_TOOL_NAME} characters"))
        }
        None => Ok(()),
    }
}

fn unfit(key: &str, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Config, format!("\"{key:.200}\" cannot be served: {why}"))
}

impl Entry {
    pub fn new(mut item: Item) -> Result<Entry> {
        let key = item.definition.str(item.kind.key()).unwrap_or_default().into_owned();
        if let Some(view) = item.view.as_ref().filter(|_| item.kind == ListKind::Tools) {
            view.link(&mut item.definition).map_err(|why| unfit(&key, why))?;
        }
        let mut entry = Entry {
            key,
            item: Arc::new(item),
            definition: Json::NULL,
            definition_with_task: Json::NULL,
            tool: None,
            template: None,
            input: None,
            output: None,
            inner_owners: Vec::new(),
        };
        let prepared = entry.check_arguments().and_then(|()| entry.define()).and_then(|()| entry.compile());
        prepared.map_err(|why| unfit(&entry.key, why))?;
        entry.check_handlers(None)?;
        Ok(entry)
    }

    /// The name or URI that an item has in a server which its own is mounted in.
    pub fn prefixed(kind: ListKind, prefix: &str, key: &str) -> String {
        if matches!(kind, ListKind::Tools | ListKind::Prompts) {
            format!("{prefix}{key}")
        } else {
            key.to_owned()
        }
    }

    /// The same item, for a server that `owner` is merged into or mounted in.
    pub fn for_parent(&self, owner: &Server, prefix: &str) -> Result<Entry> {
        let mut entry = Entry { key: Entry::prefixed(self.item.kind, prefix, &self.key), ..self.clone() };
        entry.inner_owners.push(owner.clone());
        entry.define().map_err(|why| unfit(&entry.key, why))?;
        Ok(entry)
    }

    pub fn owners<'a>(&'a self, served: &'a Server) -> Owners<'a> {
        Owners { inner: &self.inner_owners, served }
    }

    /// Whether either may stand for the other: one item that came by two ways, or one view that two tools brought.
    pub fn is_same(&self, other: &Entry) -> bool {
        let views = self.item.view.as_ref().zip(other.item.view.as_ref());
        Arc::ptr_eq(&self.item, &other.item)
            || self.item.kind == ListKind::Resources
                && views.is_some_and(|(ours, theirs)| ours.is_same(theirs))
    }

    /// Checks what it needs of the server that serves it.
    pub fn check_state(&self, served: &Server) -> Result<()> {
        self.check_handlers(Some(self.owners(served)))
    }

    /// Checks that a view which is only named has its resource.
    pub fn check_view(&self, served: &Server) -> Result<()> {
        match self.item.view.as_ref().map(|view| view.uri()) {
            Some(uri) if served.0.registry.read().resolve(uri).is_none() => {
                let why = format!(
                    "its view {uri:.200} is no resource here; add that, or give the page with AppView::new"
                );
                Err(unfit(&self.key, why))
            }
            _ => Ok(()),
        }
    }

    fn check_handlers(&self, owners: Option<Owners<'_>>) -> Result<()> {
        let setup = Setup { owners, is_task: self.item.task.is_some() };
        self.item.checks.iter().try_for_each(|check| check(&setup)).map_err(|why| unfit(&self.key, why))
    }

    /// Writes the definitions, under the entry's own key.
    fn define(&mut self) -> Result<(), String> {
        let mut definition = self.item.definition.clone().with(self.item.kind.key(), self.key.as_str());
        self.definition = definition.to_json();
        if let Some(task) = self.item.task {
            let support = if task.is_required { "required" } else { "optional" };
            definition.edit("execution", |execution| execution.set("taskSupport", support));
        }
        self.definition_with_task = definition.into();
        if self.item.kind == ListKind::Tools {
            check_tool_name(&self.key)?;
            let tool = PreparedTool::new(self.definition.clone()).map_err(|error| error.to_string())?;
            self.tool = Some(Arc::new(tool));
        }
        Ok(())
    }

    fn compile(&mut self) -> Result<(), String> {
        let invalid = |name: &str, why: String| format!("the schema of its {name} is not valid: {why}");
        let definition = &self.item.definition;
        let input = self.item.accepted.clone().or_else(|| definition.get("inputSchema"));
        let output = self.tool.as_ref().and_then(|_| definition.present("outputSchema"));
        self.input =
            input.as_ref().map(Validator::of_input).transpose().map_err(|why| invalid("arguments", why))?;
        self.output =
            output.as_ref().map(Validator::of_output).transpose().map_err(|why| invalid("result", why))?;
        Ok(())
    }

    fn check_arguments(&mut self) -> Result<(), String> {
        let (key, item) = (&self.key, &self.item);
        match item.kind {
            _ if key.is_empty() => return Err(format!("it needs a {}", item.kind.key())),
            ListKind::Tools => {
                if item
                    .definition
                    .object("inputSchema")
                    .is_none_or(|schema| schema.str("type").as_deref() != Some("object"))
                {
                    return Err("its arguments must be an object, so take them as a struct".into());
                }
                return Ok(());
            }
            _ if item.arguments["type"] != "object" => return Err("its arguments must be a struct".into()),
            ListKind::Resources if !has_scheme(key) => {
                return Err("it is no URI, which starts with a scheme such as file:".into());
            }
            ListKind::Templates => self.template = Some(Arc::new(UriTemplate::new(key)?)),
            _ => {}
        }
        let is_in_uri =
            |name: &str| self.template.as_ref().is_some_and(|template| template.has_variable(name));
        let fields = || schema::fields(&item.arguments);
        if item.kind != ListKind::Prompts
            && let Some((name, ..)) = fields().find(|(name, _, is_required)| *is_required && !is_in_uri(name))
        {
            return Err(format!("its handler needs the argument `{name}`, which is no variable of its URI"));
        }
        match item
            .completers
            .keys()
            .find(|name| !is_in_uri(name) && fields().all(|(field, ..)| field != *name))
        {
            Some(name) => Err(format!("it completes `{name}`, which is none of its arguments")),
            None => Ok(()),
        }
    }

    /// Arguments that came as text, in the types of the handler's fields.
    pub fn typed<'a>(&self, arguments: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
        let typed = |(name, value): (&str, Json)| {
            let field = self.item.arguments.get("properties").and_then(|fields| fields.get(name));
            (
                name.to_owned(),
                value.as_str().map_or_else(|| value.clone(), |text| schema::typed(field, &text)),
            )
        };
        // Hosts send a field that was left blank as "", which only a text can hold.
        let is_blank = |name: &str, value: &Json| {
            value.as_bytes() == b"\"\""
                && schema::fields(&self.item.arguments).any(|(other, field, is_required)| {
                    other == name
                        && !is_required
                        && (field["type"] != "string" || !schema::choices(field).is_empty())
                })
        };
        arguments
            .into_iter()
            .filter(|(name, value)| !is_blank(name, value))
            .map(typed)
            .collect::<Object>()
            .into()
    }
}
