//! The era-neutral `Service` trait, and what its methods return.

use std::sync::Arc;
use std::time::Duration;

use eraspan_proto::{Change, Filter, Json, ListKind, LogLevel, Notification, Object, Request, convert};

use crate::types::ToolResult;
use crate::{
    BoxFuture, Caller, ChangeSink, Error, ErrorKind, Listing, MAX_MESSAGE_BYTES, Pages, PreparedTool,
    Question, Result, Watch,
};

/// Something that answers MCP requests, in no particular era.
///
/// The edge deals with whatever only one era has: the handshake, discovery, pings, subscriptions and
/// the two ways of asking questions. A request is cancelled by dropping its future.
///
/// To wrap a service, write an `eraspan::server::Middleware`, which passes on whatever it does not override.
pub trait Service: Send + Sync + 'static {
    /// The name, capabilities and instructions that answer `initialize` and `server/discover`.
    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>>;

    /// Answers a request.
    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>>;

    /// The service that this one wraps. Each method below is passed on to it, unless you override that method.
    fn inner(&self) -> Option<&dyn Service> {
        None
    }

    /// Finds mistakes in how the service was put together. It is called before the service is served.
    fn check(&self) -> Result<()> {
        self.inner().map_or(Ok(()), Service::check)
    }

    /// One whole list. By default it is read page by page through [`Service::call`].
    ///
    /// `request` is the client's own list request, if there is one; its `_meta` is passed on.
    fn list<'a>(
        &'a self,
        kind: ListKind,
        request: Option<&'a Request>,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Arc<Listing>>> {
        if let Some(inner) = self.inner() {
            return inner.list(kind, request, caller);
        }
        Box::pin(async move {
            let broken = |why: String| Error::new(ErrorKind::Protocol, why);
            let mut pages = Pages::new(kind, request, MAX_MESSAGE_BYTES);
            while let Some(request) = pages.next_request() {
                match self.call(request, caller).await? {
                    Outcome::Complete(page) => pages.add(page.result).map_err(broken)?,
                    Outcome::InputRequired(_) => return Err(broken("a list must ask no questions".into())),
                }
            }
            Ok(Arc::new(pages.finish(None)))
        })
    }

    /// A tool's definition, against which the edge checks headers and converts results.
    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        match self.inner() {
            Some(inner) => inner.tool(name, caller),
            None => Box::pin(async { None }),
        }
    }

    /// Sends the changes in `filter` to `sink` until the watch is dropped. It returns once that is in force.
    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        match self.inner() {
            Some(inner) => inner.watch(filter, sink, caller),
            None => Box::pin(async { Ok(Watch::default()) }),
        }
    }

    /// Receives a notification that the edge has no use for itself.
    fn notify<'a>(&'a self, notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        match self.inner() {
            Some(inner) => inner.notify(notification, caller),
            None => Box::pin(async {}),
        }
    }

    /// Is told that a legacy client set its log level. [`Caller::log_level`] reports it from then on.
    fn set_log_level<'a>(&'a self, level: LogLevel, caller: &'a Caller) -> BoxFuture<'a, ()> {
        match self.inner() {
            Some(inner) => inner.set_log_level(level, caller),
            None => Box::pin(async {}),
        }
    }
}

/// Answers a client's list request with one page, for a service that overrides [`Service::list`].
pub async fn answer_list(
    service: &dyn Service,
    kind: ListKind,
    request: &Request,
    caller: &Caller,
) -> Result<Reply> {
    let server_info = service.describe(caller).await?.info();
    Ok(Reply::new(service.list(kind, Some(request), caller).await?.to_result()).by(server_info))
}

/// How a request ended, short of an error.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The result.
    Complete(Reply),
    /// The request must be sent again with answers. The edge does that for a client that cannot.
    InputRequired(InputRound),
}

impl From<Object> for Outcome {
    fn from(result: Object) -> Outcome {
        Outcome::Complete(Reply::new(result))
    }
}

impl From<ToolResult> for Outcome {
    fn from(result: ToolResult) -> Outcome {
        Object::from(result).into()
    }
}

/// A result, and the server that gave it.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) result: Object,
    pub(crate) server_info: Option<Json>,
}

impl Reply {
    /// A reply with this result. The edge adds and removes the fields that differ between eras.
    pub fn new(result: Object) -> Reply {
        Reply { result, server_info: None }
    }

    /// Names the server to modern clients, unless the result does already.
    #[must_use]
    pub fn by(mut self, server_info: Json) -> Reply {
        self.server_info = Some(server_info);
        self
    }

    /// The result.
    pub fn result(&self) -> &Object {
        &self.result
    }

    /// The result, and the `serverInfo` of the server that gave it.
    pub fn into_parts(self) -> (Object, Option<Json>) {
        (self.result, self.server_info)
    }

    /// The result, for edits.
    pub fn result_mut(&mut self) -> &mut Object {
        &mut self.result
    }
}

/// An `input_required` result, with its questions read out.
#[derive(Debug)]
pub struct InputRound {
    pub(crate) reply: Reply,
    pub(crate) questions: Vec<Question>,
    is_local: bool,
}

impl InputRound {
    /// Reads a modern server's result. The error says what is wrong with it.
    pub fn read(reply: Reply, wait_limit: Duration, is_local: bool) -> Result<InputRound, String> {
        let mut questions = Vec::new();
        if let Some(requests) = reply.result.present("inputRequests") {
            for (key, request) in requests.to_object().ok_or("inputRequests is no object")?.iter() {
                let request =
                    Request::from_object(&mut request.to_object().ok_or("an input request is no object")?)?;
                questions.push(Question::new(request).with_key(key).with_timeout(wait_limit));
            }
        }
        match reply.result.present("requestState") {
            Some(state) if !state.is_string() => Err("requestState is no string".into()),
            None if questions.is_empty() => Err("it has neither inputRequests nor requestState".into()),
            _ => Ok(InputRound { reply, questions, is_local }),
        }
    }

    /// A round of this process, whose result has these questions.
    pub fn local(reply: Reply, questions: Vec<Question>) -> InputRound {
        InputRound { reply, questions, is_local: true }
    }

    /// Whether it comes from this process or a child, which may be the only one that can read its state.
    pub fn is_local(&self) -> bool {
        self.is_local
    }

    /// The `input_required` result itself.
    pub fn into_reply(self) -> Reply {
        self.reply
    }

    /// The questions to answer before the retry.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }

    /// The `requestState` that the retry must carry.
    pub fn state(&self) -> Option<Json> {
        self.reply.result.present("requestState")
    }
}

/// What a server says of itself, in the same form for both eras.
#[derive(Clone, Debug)]
pub struct Description(Object);

impl From<Description> for Object {
    fn from(description: Description) -> Object {
        description.0
    }
}

impl Description {
    /// A server with this name and version, and no capabilities yet.
    pub fn new(name: &str, version: &str) -> Description {
        let info = Object::new().with("name", name).with("version", version);
        Description(Object::new().with("capabilities", Object::new()).with("serverInfo", info))
    }

    /// Reads an initialize or discover result. A server that gives no name gets `fallback_name`.
    pub fn read(result: Object, fallback_name: &str) -> Description {
        let mut description = convert::description_from(result);
        description.edit("serverInfo", |info| {
            for (key, fallback) in [("name", fallback_name), ("version", "unknown")] {
                if info.str(key).is_none() {
                    info.set(key, fallback);
                }
            }
        });
        description.edit("capabilities", |_| ());
        Description(description.to_json().detached().to_object().unwrap_or_default())
    }

    /// Adds a capability, such as `tools`, with its settings.
    #[must_use]
    pub fn with_capability(mut self, name: &'static str, settings: Object) -> Description {
        self.0.edit("capabilities", |capabilities| capabilities.set(name, settings));
        self
    }

    /// Changes any of its fields.
    pub fn edit(&mut self, edit: impl FnOnce(&mut Object)) {
        edit(&mut self.0);
    }

    /// Sets the instructions for the client's model.
    #[must_use]
    pub fn with_instructions(mut self, instructions: &str) -> Description {
        self.0.set("instructions", instructions);
        self
    }

    /// The `serverInfo` object.
    pub fn info(&self) -> Json {
        self.0.get("serverInfo").unwrap_or(Json::NULL)
    }

    /// The instructions for the client's model.
    pub fn instructions(&self) -> Option<String> {
        self.0.str("instructions").map(String::from)
    }

    /// A capability's settings, if it is advertised.
    pub fn capability(&self, name: &str) -> Option<Object> {
        self.0.object("capabilities")?.present(name).map(|settings| settings.to_object().unwrap_or_default())
    }

    /// Whether the server declares that it runs tool calls as the legacy era's tasks.
    #[doc(hidden)]
    pub fn has_legacy_tasks(&self) -> bool {
        self.capability("tasks")
            .and_then(|tasks| tasks.object("requests")?.object("tools")?.present("call"))
            .is_some()
    }

    /// Whether the server declares the modern era's extension for tasks.
    #[doc(hidden)]
    pub fn has_modern_tasks(&self) -> bool {
        self.capability("extensions").is_some_and(|all| all.present(eraspan_proto::task::EXTENSION).is_some())
    }

    /// Whether the server promises to announce this change.
    pub fn announces(&self, change: &Change) -> bool {
        let (capability, flag) = match ListKind::ALL.iter().find(|kind| kind.change() == *change) {
            Some(kind) => (kind.capability(), "listChanged"),
            None => ("resources", "subscribe"),
        };
        self.capability(capability).is_some_and(|settings| settings.is_true(flag))
    }
}
