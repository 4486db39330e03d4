//! Write a client once, and reach servers of both eras.
//!
//! ```no_run
//! use eraspan::Client;
//! use eraspan::upstream::Command;
//! use serde_json::json;
//!
//! # async fn example() -> eraspan::Result<()> {
//! let client = Client::connect(Command::new("mcp-server-time")).await?;
//! println!("{} {}, because {}", client.era(), client.revision(), client.reason());
//! let result = client.call_tool("get_current_time", json!({"timezone": "UTC"})).await?;
//! println!("{}", result.text());
//! client.close().await;
//! # Ok(()) }
//! ```

mod builder;
mod call;
mod handlers;
mod subscription;

use std::fmt;
use std::sync::Arc;

use eraspan_core::caller::Profile;
use eraspan_core::{ClientId, schema};
use eraspan_proto::detect;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub use self::builder::ClientBuilder;
pub use self::call::Call;
use self::handlers::{HandlerLink, Handlers};
pub use self::subscription::Subscription;
use crate::server::InProcess;
use crate::types::{
    PromptDefinition, PromptResult, ReadResult, ResourceDefinition, Suggestions, TemplateDefinition,
    ToolDefinition, ToolResult,
};
use crate::upstream::{Status, Transport, Upstream, UpstreamOptions};
use crate::{
    Caller, Change, ClientCapabilities, Description, Era, Error, ErrorKind, Extensions, Json, Notification,
    Object, Result, Revision, Service, method,
};

/// A connection to one server, of either era. Clones share it, and it ends when the last is dropped.
///
/// A server that is lost fails the calls in flight, and is started or reached again in the background.
#[derive(Clone)]
pub struct Client {
    service: Arc<dyn Service>,
    upstream: Option<Upstream>,
    handlers: Arc<Handlers>,
    checks_results: bool,
    caller: Caller,
    /// What held when it connected, for while the server is down.
    first: Arc<Agreement>,
    closed: CancellationToken,
}

#[derive(Clone)]
struct Agreement {
    revision: Revision,
    transport: Transport,
    reason: String,
}

impl Client {
    /// A builder, for a client that has a name or answers questions.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Connects with no handlers. See [`ClientBuilder::connect`].
    pub async fn connect(target: impl TryInto<UpstreamOptions, Error: Into<Error>>) -> Result<Client> {
        Client::builder().connect(target).await
    }

    fn new(builder: ClientBuilder, service: Arc<dyn Service>, upstream: Option<Upstream>) -> Client {
        let (ClientBuilder { info, capabilities, handlers, checks_results }, revision) =
            (builder, detect::MODERN);
        let profile = Profile {
            client: ClientId::next(),
            known: None,
            revision,
            capabilities: ClientCapabilities::new(capabilities.into(), revision),
            info: Some(info),
            principal: None,
            session: None,
        };
        let handlers = Arc::new(handlers);
        let mut extensions = Extensions::default();
        if upstream.is_none() {
            extensions.insert(InProcess);
        }
        let caller = eraspan_core::caller::new(
            Arc::new(profile),
            Arc::new(HandlerLink::new(handlers.clone(), None)),
            extensions,
        );
        let first = Arc::new(Agreement {
            revision,
            transport: Transport::Stdio,
            reason: "it runs in this process".into(),
        });
        Client {
            service,
            upstream,
            handlers,
            checks_results,
            caller,
            first,
            closed: CancellationToken::new(),
        }
    }

    async fn open(&mut self) -> Result<()> {
        self.describe().await?;
        self.first = Arc::new(self.agreement());
        if let Some(level) = self.caller.log_level() {
            self.service.set_log_level(level, &self.caller).await;
        }
        Ok(())
    }

    fn agreement(&self) -> Agreement {
        match self.upstream.as_ref().map(Upstream::status) {
            Some(Status::Ready { revision, transport, reason, .. }) => {
                Agreement { revision, transport, reason }
            }
            _ => Agreement::clone(&self.first),
        }
    }

    /// The era spoken to the server.
    pub fn era(&self) -> Era {
        self.revision().era()
    }

    /// The revision spoken to the server.
    pub fn revision(&self) -> Revision {
        self.agreement().revision
    }

    /// Why this era was chosen.
    pub fn reason(&self) -> String {
        self.agreement().reason
    }

    /// How the server is reached.
    pub fn transport(&self) -> Transport {
        self.agreement().transport
    }

    /// The server's name, capabilities and instructions, as it gave them when the connection opened.
    pub async fn describe(&self) -> Result<Description> {
        self.service.describe(&self.caller).await
    }

    /// Every tool. Like each list it is read to its end, and kept for as long as the server's hints allow.
    pub fn tools(&self) -> Call<Vec<ToolDefinition>> {
        Call::new(self, method::LIST_TOOLS, Ok(Object::new()), |result| items(&result, "tools"))
    }

    /// Every prompt.
    pub fn prompts(&self) -> Call<Vec<PromptDefinition>> {
        Call::new(self, method::LIST_PROMPTS, Ok(Object::new()), |result| items(&result, "prompts"))
    }

    /// Every resource.
    pub fn resources(&self) -> Call<Vec<ResourceDefinition>> {
        Call::new(self, method::LIST_RESOURCES, Ok(Object::new()), |result| items(&result, "resources"))
    }

    /// Every resource template.
    pub fn templates(&self) -> Call<Vec<TemplateDefinition>> {
        Call::new(self, method::LIST_TEMPLATES, Ok(Object::new()), |result| {
            items(&result, "resourceTemplates")
        })
    }

    /// Calls a tool with an object of arguments, or `()`. A tool that fails gives `Ok`: see [`ToolResult::is_error`].
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Call<ToolResult> {
        let params =
            object(&arguments).map(|arguments| Object::new().with("name", name).with("arguments", arguments));
        Call::new(self, method::CALL_TOOL, params, |result| {
            let is_only_structured =
                result.present("content").is_none() && result.contains("structuredContent");
            if is_only_structured { Ok(result.into()) } else { holding(result, "content") }
        })
    }

    /// Gets a prompt with an object of arguments, or `()`. Those that are not strings are sent as their JSON.
    pub fn get_prompt(&self, name: &str, arguments: impl Serialize) -> Call<PromptResult> {
        let params =
            texts(&arguments).map(|arguments| Object::new().with("name", name).with("arguments", arguments));
        Call::new(self, method::GET_PROMPT, params, |result| holding(result, "messages"))
    }

    /// Reads a resource. One that does not exist gives [`ErrorKind::ResourceNotFound`] in both eras.
    pub fn read_resource(&self, uri: &str) -> Call<ReadResult> {
        Call::new(self, method::READ_RESOURCE, Ok(Object::new().with("uri", uri)), |result| {
            holding(result, "contents")
        })
    }

    /// Suggests values for a prompt's argument. `chosen` is an object of the other arguments, or `()`.
    pub fn complete_prompt(
        &self,
        name: &str,
        argument: &str,
        typed: &str,
        chosen: impl Serialize,
    ) -> Call<Suggestions> {
        self.complete(
            Object::new().with("type", "ref/prompt").with("name", name),
            argument,
            typed,
            texts(&chosen),
        )
    }

    /// Suggests values for a template's variable. `chosen` is an object of the other variables, or `()`.
    pub fn complete_template(
        &self,
        uri_template: &str,
        variable: &str,
        typed: &str,
        chosen: impl Serialize,
    ) -> Call<Suggestions> {
        self.complete(
            Object::new().with("type", "ref/resource").with("uri", uri_template),
            variable,
            typed,
            texts(&chosen),
        )
    }

    fn complete(
        &self,
        reference: Object,
        name: &str,
        typed: &str,
        chosen: Result<Object>,
    ) -> Call<Suggestions> {
        let params = Object::new()
            .with("ref", reference)
            .with("argument", Object::new().with("name", name).with("value", typed));
        let with_context = |chosen: Object| {
            if chosen.is_empty() {
                params
            } else {
                params.with("context", Object::new().with("arguments", chosen))
            }
        };
        Call::new(self, method::COMPLETE, chosen.map(with_context), |result| {
            result
                .object("completion")
                .and_then(|completion| completion.array("values"))
                .map(|_| result.into())
                .ok_or("completion")
        })
    }

    /// Sends any request, with an object of parameters or `()`, and gives the result as it was written.
    pub fn request(&self, method: &str, params: impl Serialize) -> Call<Object> {
        Call::new(self, method, object(&params), Ok)
    }

    /// Follows changes to lists and resources. It returns once that is in force, and fails if none of it is.
    pub async fn subscribe(&self, changes: impl IntoIterator<Item = Change>) -> Result<Subscription> {
        Subscription::open(self, changes.into_iter().collect()).await
    }

    /// Tells a legacy server to ask for the roots again. A modern one asks each time anyway.
    pub async fn roots_changed(&self) {
        self.service.notify(Notification::new(method::ROOTS_CHANGED, Object::new()), &self.caller).await;
    }

    /// Fails what is in flight, stops the child or ends the session, and waits for that.
    pub async fn close(&self) {
        self.closed.cancel();
        if let Some(upstream) = &self.upstream {
            upstream.stop().await;
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("upstream", &self.upstream).finish_non_exhaustive()
    }
}

fn object(value: &impl Serialize) -> Result<Object> {
    let value = schema::encode(value)?;
    let object = if value.is_null() { Some(Object::new()) } else { value.to_object() };
    object.ok_or_else(|| {
        Error::new(ErrorKind::Config, "arguments must be a JSON object; pass a struct, a map or ()")
    })
}

fn texts(value: &impl Serialize) -> Result<Object> {
    let text = |value: Json| if value.is_string() { value } else { value.to_string().into() };
    Ok(object(value)?
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name.into_owned(), text(value)))
        .collect())
}

fn items<T: From<Object>>(result: &Object, key: &'static str) -> Result<Vec<T>, &'static str> {
    result
        .array(key)
        .and_then(|items| items.iter().map(|item| item.to_object().map(T::from)).collect())
        .ok_or(key)
}

/// The result, if it has its array of objects: an unknown shape must not read as an empty one.
fn holding<T: From<Object>>(result: Object, key: &'static str) -> Result<T, &'static str> {
    let is_valid = result.array(key).is_some_and(|items| items.iter().all(Json::is_object));
    if is_valid { Ok(result.into()) } else { Err(key) }
}
