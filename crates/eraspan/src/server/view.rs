//! The view of an MCP App: a page that a host shows for a tool's result.

use std::sync::Arc;

use super::{Item, Resource};
use crate::types::{self, ResourceContents};
use crate::{Json, Object};

/// The name under which servers and hosts declare MCP Apps.
pub(super) const EXTENSION: &str = "io.modelcontextprotocol/ui";
const SCHEME: &str = "ui://";

/// The page that a host with MCP Apps shows for a tool. See [`Tool::view`](super::Tool::view).
///
/// A URI alone converts to a view that names a resource which the server has already.
#[derive(Clone, Debug)]
#[must_use = "give it to a tool, with Tool::view"]
pub struct AppView {
    uri: String,
    html: Option<Arc<str>>,
    /// The resource's `_meta.ui`.
    settings: Object,
}

impl AppView {
    /// The media type of a view's resource.
    pub const MIME_TYPE: &str = "text/html;profile=mcp-app";

    /// A page, which the server offers as a resource at this `ui://` URI.
    pub fn new(uri: &str, html: impl Into<String>) -> AppView {
        AppView { html: Some(html.into().into()), ..AppView::from(uri) }
    }

    /// Lets the page send requests to this origin. Hosts allow none by default.
    pub fn connect_domain(mut self, origin: &str) -> AppView {
        self.settings.edit("csp", |policy| types::push(policy, "connectDomains", origin));
        self
    }

    /// Lets the page load scripts, styles, images and fonts from this origin.
    pub fn resource_domain(mut self, origin: &str) -> AppView {
        self.settings.edit("csp", |policy| types::push(policy, "resourceDomains", origin));
        self
    }

    /// Sets any field of the resource's `_meta.ui`, such as `prefersBorder` or `permissions`.
    pub fn field(mut self, key: &str, value: impl Into<Json>) -> AppView {
        self.settings.set(key.to_owned(), value);
        self
    }

    pub(super) fn uri(&self) -> &str {
        &self.uri
    }

    /// Whether several tools may both bring their view.
    pub(super) fn is_same(&self, other: &AppView) -> bool {
        self.html == other.html && self.settings.to_json() == other.settings.to_json()
    }

    /// Names the view in its tool's definition. The error says what is wrong with the view.
    pub(super) fn link(&self, tool: &mut Object) -> Result<(), String> {
        if self.uri.strip_prefix(SCHEME).is_none_or(str::is_empty) {
            return Err(format!("its view's URI must start with {SCHEME}, and is \"{:.200}\"", self.uri));
        }
        if self.html.is_none() && !self.settings.is_empty() {
            return Err("its view has settings and no page; make it with AppView::new".into());
        }
        tool.edit("_meta", |meta| {
            meta.edit("ui", |ui| ui.set("resourceUri", self.uri()));
            // Hosts that were written for a draft of MCP Apps read only this key.
            meta.set("ui/resourceUri", self.uri());
        });
        Ok(())
    }

    /// The resource that holds the page, if the view has one.
    pub(super) fn to_resource(&self) -> Option<Item> {
        let mut contents = ResourceContents::text(self.html.as_deref()?);
        let meta = (!self.settings.is_empty()).then(|| Object::new().with("ui", self.settings.clone()));
        if let Some(meta) = &meta {
            contents = contents.with_field("_meta", meta.clone());
        }
        let name = self.uri.trim_start_matches(SCHEME);
        let resource = Resource::new(&self.uri, name, move || std::future::ready(contents.clone()));
        let mut item = Item::from(resource.mime_type(AppView::MIME_TYPE));
        if let Some(meta) = meta {
            item.definition.set("_meta", meta);
        }
        item.view = Some(self.clone());
        Some(item)
    }
}

impl From<&str> for AppView {
    fn from(uri: &str) -> AppView {
        AppView { uri: uri.to_owned(), html: None, settings: Object::new() }
    }
}
