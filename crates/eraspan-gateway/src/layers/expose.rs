//! `exposeAsTools`: a server's resources and prompts for hosts that know only tools.

use std::sync::Arc;

use eraspan::types::{Content, PromptResult, ReadResult, ResourceContents, ToolResult};
use eraspan::{
    BoxFuture, Caller, Description, Entry, Error, ListKind, Listing, Object, Outcome, Request, Result,
    Service, code, method,
};
use eraspan_core::rounds;
use serde_json::json;

use super::Remainders;
use super::derived::DerivedLists;
use crate::access;
use crate::config::rules::Item;
use crate::names::{Naming, is_remainder};

#[derive(Clone, Copy)]
enum Exposed {
    ListResources,
    ReadResource,
    ListPrompts,
    GetPrompt,
}

impl Exposed {
    pub const ALL: [Exposed; 4] =
        [Exposed::ListResources, Exposed::ReadResource, Exposed::ListPrompts, Exposed::GetPrompt];

    pub fn name(self) -> &'static str {
        ["list_resources", "read_resource", "list_prompts", "get_prompt"][self as usize]
    }

    pub fn capability(self) -> &'static str {
        if matches!(self, Exposed::ListResources | Exposed::ReadResource) { "resources" } else { "prompts" }
    }

    pub fn entry(self) -> Option<Entry> {
        let (description, properties, required) = match self {
            Exposed::ListResources => ("Lists this server's resources and URI templates.", json!({}), None),
            Exposed::ReadResource => {
                ("Reads one of this server's resources.", json!({"uri": {"type": "string"}}), Some("uri"))
            }
            Exposed::ListPrompts => ("Lists this server's prompts and their arguments.", json!({}), None),
            Exposed::GetPrompt => {
                let arguments = json!({"type": "object", "additionalProperties": {"type": "string"}});
                (
                    "Gets one of this server's prompts.",
                    json!({"name": {"type": "string"}, "arguments": arguments}),
                    Some("name"),
                )
            }
        };
        let schema =
            json!({"type": "object", "properties": properties, "required": Vec::from_iter(required)});
        let definition = json!({"name": self.name(), "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": true}});
        Entry::read(ListKind::Tools, definition.into()).ok()
    }
}

/// A request whose parameters are these arguments of the call, with the call's `_meta`.
fn request(method: &str, keys: &[&'static str], call: &Request) -> Request {
    let arguments = call.params().object("arguments").unwrap_or_default();
    let given =
        keys.iter().map(|key| (*key, arguments.present(key))).chain([("_meta", call.params().get("_meta"))]);
    Request::new(method, given.filter_map(|(key, value)| Some((key.to_owned(), value?))).collect())
}

pub(crate) struct Expose {
    server: String,
    tools: Vec<Exposed>,
    remainders: Option<Arc<Remainders>>,
    /// Stands for the list of a server that has no tools of its own.
    no_tools: Arc<Listing>,
    derived: DerivedLists,
    inner: Arc<dyn Service>,
}

impl Expose {
    /// `is_wanted` is asked about each tool, with the capability that it stands for.
    pub fn new(
        server: &str,
        is_wanted: impl Fn(&str, &str) -> bool,
        remainders: Option<Arc<Remainders>>,
        inner: Arc<dyn Service>,
    ) -> Expose {
        let tools =
            Exposed::ALL.into_iter().filter(|tool| is_wanted(tool.name(), tool.capability())).collect();
        let no_tools = Arc::new(Listing::empty(ListKind::Tools));
        Expose {
            server: server.to_owned(),
            tools,
            remainders,
            no_tools,
            derived: DerivedLists::default(),
            inner,
        }
    }

    /// The tools for what the server has.
    fn offered(&self, own: &Description) -> Vec<Exposed> {
        self.tools.iter().copied().filter(|tool| own.capability(tool.capability()).is_some()).collect()
    }

    /// The server's tools, and then ours, unless it has one of the same name.
    async fn list_tools(&self, request: Option<&Request>, caller: &Caller) -> Result<Arc<Listing>> {
        let description = self.inner.describe(caller).await?;
        let offered = self.offered(&description);
        let own = match description.capability("tools") {
            None if !offered.is_empty() => self.no_tools.clone(),
            _ => self.inner.list(ListKind::Tools, request, caller).await?,
        };
        let added = offered.into_iter().filter(|tool| !own.contains(tool.name())).filter_map(Exposed::entry);
        Ok(self.derived.get(&own, || own.with_entries(own.entries().iter().cloned().chain(added))))
    }

    /// The server's own refusal becomes a tool error, which the model can act on.
    async fn run(&self, tool: Exposed, call: Request, caller: &Caller) -> Result<Outcome> {
        let is_offered = self.inner.describe(caller).await?.capability(tool.capability()).is_some();
        if !is_offered || self.inner.tool(tool.name(), caller).await.is_some() {
            return self.inner.call(call, caller).await;
        }
        let result = match tool {
            Exposed::ListResources => self.show(&[ListKind::Resources, ListKind::Templates], caller).await,
            Exposed::ListPrompts => self.show(&[ListKind::Prompts], caller).await,
            Exposed::ReadResource => self.read(request(method::READ_RESOURCE, &["uri"], &call), caller).await,
            Exposed::GetPrompt => {
                self.get(request(method::GET_PROMPT, &["name", "arguments"], &call), caller).await
            }
        };
        let as_tool_error = |error: Error| {
            error
                .rpc()
                .filter(|rpc| !rpc.is_modern())
                .map(|rpc| ToolResult::error(rpc.message()))
                .ok_or(error)
        };
        Ok(Object::from(result.or_else(as_tool_error)?).into())
    }

    async fn show(&self, kinds: &[ListKind], caller: &Caller) -> Result<ToolResult> {
        let mut lists = Object::new();
        for kind in kinds {
            match self.inner.list(*kind, None, caller).await {
                Ok(listing) => {
                    lists.set(kind.field(), listing.definitions());
                    access::keep_allowed(caller, &self.server, *kind, &mut lists);
                }
                Err(error) if error.rpc().is_some_and(|rpc| rpc.code() == code::METHOD_NOT_FOUND) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(ToolResult::new([lists.to_string()]))
    }

    async fn read(&self, request: Request, caller: &Caller) -> Result<ToolResult> {
        let uri = request.required_str("uri")?.into_owned();
        if !access::allows(caller, &self.server, &Item::of(&request)) {
            return Err(Error::resource_not_found(&uri));
        }
        let result = match &self.remainders {
            Some(remainders) if is_remainder(&uri) => remainders.read(&uri, caller).await?,
            _ => self.read_by_either_name(request, &uri, caller).await?,
        };
        let block = |contents: ResourceContents| {
            let image =
                contents.mime_type().filter(|kind| kind.starts_with("image/")).zip(contents.as_bytes());
            match (contents.as_text(), image) {
                (Some(text), _) => Content::text(text),
                (_, Some((kind, bytes))) => Content::image(bytes, &kind),
                _ => Content::resource(&contents.uri(), contents.clone()),
            }
        };
        Ok(ToolResult::new(ReadResult::from(result).contents().into_iter().map(block)))
    }

    /// The model may pass a link as the combined endpoint has rewritten it.
    async fn read_by_either_name(&self, mut request: Request, uri: &str, caller: &Caller) -> Result<Object> {
        let own = Naming::new(&self.server, "", 0).strip_alias(uri);
        let own = own.filter(|own| access::allows(caller, &self.server, &Item::Resource(own.into())));
        let read = match (rounds::complete(&*self.inner, request.clone(), caller).await, own) {
            (Err(error), Some(own)) if error.rpc().is_some() => {
                request.params_mut().set("uri", own);
                rounds::complete(&*self.inner, request, caller).await
            }
            (read, _) => read,
        };
        Ok(read?.into_parts().0)
    }

    async fn get(&self, request: Request, caller: &Caller) -> Result<ToolResult> {
        let name = request.required_str("name")?;
        if !access::allows(caller, &self.server, &Item::of(&request)) {
            return Err(Error::unknown_item(ListKind::Prompts, &name));
        }
        let prompt =
            PromptResult::from(rounds::complete(&*self.inner, request, caller).await?.into_parts().0);
        let blocks = prompt.messages().into_iter().flat_map(|message| {
            let role = Content::text(format!("[{}]", message.raw().str("role").unwrap_or_default()));
            [role].into_iter().chain(message.content())
        });
        Ok(ToolResult::new(blocks))
    }
}

impl Service for Expose {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.inner)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async {
            let own = self.inner.describe(caller).await?;
            let gains_tools = own.capability("tools").is_none() && !self.offered(&own).is_empty();
            Ok(if gains_tools { own.with_capability("tools", Object::new()) } else { own })
        })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        let name = request.target().filter(|_| request.method() == method::CALL_TOOL);
        match self.tools.iter().find(|tool| Some(tool.name()) == name.as_deref()) {
            Some(tool) => Box::pin(self.run(*tool, request, caller)),
            None => self.inner.call(request, caller),
        }
    }

    fn list<'a>(
        &'a self,
        kind: ListKind,
        request: Option<&'a Request>,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Arc<Listing>>> {
        if kind == ListKind::Tools {
            Box::pin(self.list_tools(request, caller))
        } else {
            self.inner.list(kind, request, caller)
        }
    }
}
