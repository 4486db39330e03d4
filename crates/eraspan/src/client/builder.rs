//! `ClientBuilder`: a client's name, capabilities and handlers.

use std::fmt;
use std::sync::Arc;

use eraspan_core::schema;
use eraspan_upstream::own_info;
use serde::Serialize;

use super::Client;
use super::handlers::{self, Handlers};
use crate::server::HandlerResult;
use crate::types::{Elicited, Form, LogMessage, Root, Sampled, Sampling, Visit};
use crate::upstream::{Upstream, UpstreamOptions};
use crate::{Error, Json, LogLevel, Object, Result, Service};

/// A client's name, and what it does when a server asks.
///
/// Each handler declares its capability, and runs the same way in both eras. Its error fails the call.
#[derive(Clone)]
#[must_use = "it does nothing until it connects"]
pub struct ClientBuilder {
    pub(super) info: Json,
    pub(super) capabilities: Object,
    pub(super) handlers: Handlers,
    pub(super) checks_results: bool,
}

impl Default for ClientBuilder {
    fn default() -> ClientBuilder {
        ClientBuilder {
            info: own_info(),
            capabilities: Object::new(),
            handlers: Handlers::default(),
            checks_results: false,
        }
    }
}

impl ClientBuilder {
    /// Sets the name and version that servers are told.
    pub fn name(mut self, name: &str, version: &str) -> ClientBuilder {
        self.info = Object::new().with("name", name).with("version", version).into();
        self
    }

    /// Declares a further capability, such as `extensions`, or replaces one that a handler declared.
    pub fn capability(mut self, name: &str, value: impl Into<Json>) -> ClientBuilder {
        self.capabilities.set(name.to_owned(), value);
        self
    }

    /// Checks each tool's result against its `outputSchema`. One that does not fit gives [`ErrorKind::Protocol`](crate::ErrorKind::Protocol).
    ///
    /// The tools are listed before a call, unless their list is still kept.
    #[cfg(feature = "validation")]
    pub fn check_results(mut self) -> ClientBuilder {
        self.checks_results = true;
        self
    }

    /// Fills in forms. A field that an accepted answer leaves out gets its default.
    pub fn on_form<Fut, T>(mut self, handler: impl Fn(Form) -> Fut + Send + Sync + 'static) -> ClientBuilder
    where
        Fut: Future<Output = HandlerResult<Elicited<T>>> + Send + 'static,
        T: Serialize,
    {
        self.capabilities.edit("elicitation", |modes| modes.set("form", Object::new()));
        self.handlers.form = Some(Arc::new(move |params| {
            let form = Form::from(params);
            let (schema, answer) = (form.schema(), handler(form));
            Box::pin(async move {
                handlers::write_action(answer.await?, |content| {
                    Ok(Some(handlers::with_defaults(&schema::encode(&content)?, &schema)?))
                })
            })
        }));
        self
    }

    /// Asks the user whether to open a URL, and opens it.
    pub fn on_url<Fut>(mut self, handler: impl Fn(Visit) -> Fut + Send + Sync + 'static) -> ClientBuilder
    where
        Fut: Future<Output = HandlerResult<Elicited<()>>> + Send + 'static,
    {
        self.capabilities.edit("elicitation", |modes| modes.set("url", Object::new()));
        self.handlers.url = Some(Arc::new(move |params| {
            let answer = handler(Visit::from(params));
            Box::pin(async { handlers::write_action(answer.await?, |()| Ok(None)) })
        }));
        self
    }

    /// Lets servers use your model.
    pub fn on_sampling<Fut>(
        mut self,
        handler: impl Fn(Sampling) -> Fut + Send + Sync + 'static,
    ) -> ClientBuilder
    where
        Fut: Future<Output = HandlerResult<Sampled>> + Send + 'static,
    {
        self.capabilities.edit("sampling", |_| ());
        self.handlers.sampling = Some(Arc::new(move |params| {
            let answer = handler(Sampling::from(params));
            Box::pin(async { Ok(answer.await?.into()) })
        }));
        self
    }

    /// Tells servers where to work. Call [`Client::roots_changed`] when the answer would differ.
    pub fn on_roots<Fut>(mut self, handler: impl Fn() -> Fut + Send + Sync + 'static) -> ClientBuilder
    where
        Fut: Future<Output = HandlerResult<Vec<Root>>> + Send + 'static,
    {
        self.capabilities.edit("roots", |roots| roots.set("listChanged", true));
        self.handlers.roots = Some(Arc::new(move |_| {
            let answer = handler();
            Box::pin(async { Ok(Object::new().with("roots", Json::array(answer.await?))) })
        }));
        self
    }

    /// Hears the server's log messages of this level and above. It must not block.
    pub fn on_log(
        mut self,
        level: LogLevel,
        handler: impl Fn(LogMessage) + Send + Sync + 'static,
    ) -> ClientBuilder {
        self.handlers.log = Some((level, Arc::new(handler)));
        self
    }

    /// Connects to a URL, a [`Command`](crate::upstream::Command) or [`UpstreamOptions`], and finds the server's era.
    pub async fn connect(self, target: impl TryInto<UpstreamOptions, Error: Into<Error>>) -> Result<Client> {
        let mut options = target.try_into().map_err(Into::into)?;
        options.exclusive = true;
        let upstream = Upstream::start(options.name(), options);
        let mut client = Client::new(self, Arc::new(upstream.clone()), Some(upstream.clone()));
        if let Err(error) = client.open().await {
            upstream.stop().await;
            return Err(error);
        }
        Ok(client)
    }

    /// A client of a service in this process, with no wire between them.
    pub fn attach(self, service: Arc<dyn Service>) -> Client {
        Client::new(self, service, None)
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("info", &self.info)
            .field("capabilities", &self.capabilities)
            .finish_non_exhaustive()
    }
}
