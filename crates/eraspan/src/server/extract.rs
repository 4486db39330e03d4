//! What a handler can take as a parameter, beside its arguments.

use std::any::type_name;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use eraspan_core::{question, schema};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Server;
use super::request_state::Resumed;
use super::task_run::TaskRun;
use crate::types::Elicited;
use crate::{Caller, Error, ErrorKind, Object, Request, Result};

/// The servers that an item belongs to.
#[derive(Clone, Copy)]
pub(super) struct Owners<'a> {
    /// Those that were merged or mounted, from the one that the item was added to.
    pub inner: &'a [Server],
    pub served: &'a Server,
}

impl Owners<'_> {
    /// The nearest state of this type.
    fn state<T: Send + Sync + 'static>(self) -> Result<Arc<T>> {
        let mut servers = self.inner.iter().chain([self.served]);
        servers.find_map(|server| server.0.settings.read().states.get().cloned()).ok_or_else(|| {
            let name = type_name::<T>();
            let why = format!("the server has no state of type {name}; give it one with Server::state");
            Error::new(ErrorKind::Internal, why)
        })
    }
}

/// One request on its way to a handler.
pub struct Invocation<'a> {
    owners: Owners<'a>,
    request: &'a Request,
    caller: &'a Caller,
    pub(super) resumed: Option<&'a Resumed>,
    pub(super) task: Option<&'a Arc<TaskRun>>,
    cancellation: OnceLock<(CancellationToken, DropGuard)>,
}

impl<'a> Invocation<'a> {
    pub(super) fn new(owners: Owners<'a>, request: &'a Request, caller: &'a Caller) -> Invocation<'a> {
        Invocation { owners, request, caller, resumed: None, task: None, cancellation: OnceLock::new() }
    }

    /// The request as it came.
    pub fn request(&self) -> &Request {
        self.request
    }

    /// Who sent it.
    pub fn caller(&self) -> &Caller {
        self.caller
    }

    /// The handler has returned, so its [`Cancellation`] never fires.
    pub(super) fn finish(self) {
        if let Some((_, guard)) = self.cancellation.into_inner() {
            guard.disarm();
        }
    }
}

/// A handler's surroundings, before any request. See [`Extract::check`].
pub struct Setup<'a> {
    /// There are none while the server is still being put together.
    pub(super) owners: Option<Owners<'a>>,
    pub(super) is_task: bool,
}

/// Something that a handler can take as a parameter, beside its arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a further parameter of a handler",
    label = "this handler takes `{Self}` after its first parameter",
    note = "the arguments are one struct, and come first: put each argument in a field of that struct",
    note = "every other parameter must be `Extract` and taken by value, such as `Caller` or `State<T>`"
)]
pub trait Extract: Sized {
    /// Makes the parameter. After an error the handler does not run.
    fn extract(invocation: &Invocation<'_>) -> Result<Self>;

    /// Finds what would fail every request, so that the server does not start. If you extract another parameter, call its `check`.
    fn check(_setup: &Setup<'_>) -> Result<()> {
        Ok(())
    }
}

impl Extract for Caller {
    fn extract(invocation: &Invocation<'_>) -> Result<Caller> {
        Ok(invocation.caller.clone())
    }
}

impl Extract for Request {
    fn extract(invocation: &Invocation<'_>) -> Result<Request> {
        Ok(invocation.request.clone())
    }
}

/// The server that the item was added to, also where that is merged into another.
impl Extract for Server {
    fn extract(invocation: &Invocation<'_>) -> Result<Server> {
        Ok(invocation.owners.inner.first().unwrap_or(invocation.owners.served).clone())
    }
}

/// The value of this type that [`Server::state`] was given.
#[derive(Debug)]
pub struct State<T>(pub Arc<T>);

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Send + Sync + 'static> Extract for State<T> {
    fn extract(invocation: &Invocation<'_>) -> Result<State<T>> {
        invocation.owners.state().map(State)
    }

    fn check(setup: &Setup<'_>) -> Result<()> {
        setup.owners.map_or(Ok(()), |owners| owners.state::<T>().map(drop))
    }
}

/// A value that middleware has attached to this request, such as the claims of a token.
///
/// It comes from [`Caller::with_extension`], or else from the extensions of the HTTP request, where a tower layer puts
/// it. Without one the handler does not run, unless it takes an `Option` of this.
#[derive(Clone, Debug)]
pub struct Extension<T>(pub T);

impl<T> Deref for Extension<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone + Send + Sync + 'static> Extract for Option<Extension<T>> {
    fn extract(invocation: &Invocation<'_>) -> Result<Option<Extension<T>>> {
        let value = invocation.caller.extensions().get::<T>();
        #[cfg(feature = "http")]
        let value = value.or_else(|| super::http::extension(invocation));
        Ok(value.cloned().map(Extension))
    }
}

impl<T: Clone + Send + Sync + 'static> Extract for Extension<T> {
    fn extract(invocation: &Invocation<'_>) -> Result<Extension<T>> {
        Option::extract(invocation)?.ok_or_else(|| {
            let name = type_name::<T>();
            let why = format!("the request has no extension of type {name}; middleware must attach one");
            Error::new(ErrorKind::Internal, why)
        })
    }
}

/// Asks the user to fill in a form with the fields of `T`.
///
/// It does what [`Caller::elicit`] does. As a parameter it lets the server refuse a nested form as the handler is added.
pub struct Elicit<T>(Caller, PhantomData<fn() -> T>);

impl<T: DeserializeOwned + JsonSchema> Elicit<T> {
    /// Shows the form with this message, and waits for the answer.
    pub async fn ask(&self, message: &str) -> Result<Elicited<T>> {
        self.0.elicit(message).await
    }
}

impl<T: JsonSchema> Extract for Elicit<T> {
    fn extract(invocation: &Invocation<'_>) -> Result<Elicit<T>> {
        Ok(Elicit(invocation.caller.clone(), PhantomData))
    }

    fn check(_: &Setup<'_>) -> Result<()> {
        schema::of_form::<T>()?;
        question::form_validator(&schema::of_input_with_nulls::<T>()).map(drop)
    }
}

impl<T> std::fmt::Debug for Elicit<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Elicit").field(&type_name::<T>()).finish()
    }
}

/// Tells of a request's cancellation.
///
/// A cancelled handler's future is dropped, which is all that async code needs. This is for the threads
/// and tasks that it started.
#[derive(Clone, Debug)]
pub struct Cancellation(CancellationToken);

impl Cancellation {
    /// Whether the request was cancelled, or its handler panicked, before the handler returned.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until that is so.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }
}

impl Extract for Cancellation {
    fn extract(invocation: &Invocation<'_>) -> Result<Cancellation> {
        let (token, _) = invocation.cancellation.get_or_init(|| {
            let token = CancellationToken::new();
            (token.clone(), token.drop_guard())
        });
        Ok(Cancellation(token.clone()))
    }
}

/// What has been typed of an argument that is to be completed.
#[derive(Clone, Debug)]
pub struct Completing(Object);

impl Completing {
    /// The argument so far.
    pub fn value(&self) -> String {
        self.0
            .object("argument")
            .and_then(|argument| argument.str("value").map(String::from))
            .unwrap_or_default()
    }

    /// Another argument, if the client says that it has been chosen.
    pub fn other(&self, name: &str) -> Option<String> {
        self.0.object("context")?.object("arguments")?.str(name).map(String::from)
    }
}

impl Extract for Completing {
    fn extract(invocation: &Invocation<'_>) -> Result<Completing> {
        Ok(Completing(invocation.request.params().clone()))
    }
}
