//! `Runtime`: the store, reducers and providers from which each request gets its context.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use eraspan::server::{ChangeToken, HandlerResult};
use eraspan::{Caller, Json, Request, Result};

use crate::context::notices;
use crate::context::provider::{self, Resolver};
use crate::engine::Engine;
use crate::store::Store;
use crate::{Context, Provider, View, folders};

/// How often a subscriber looks for notices that another process has stored.
const INBOX_INTERVAL: Duration = Duration::from_millis(500);

/// A server's store and providers, from which each request gets its [`Context`]. Clones are the same runtime.
///
/// `P` lists the providers, so that a handler cannot ask for any other. Where its name is needed, as in a
/// return type, write it with [`providers!`](crate::providers).
pub struct Runtime<P = ()> {
    pub(crate) engine: Arc<Engine>,
    providers: PhantomData<fn() -> P>,
}

/// The `P` of a [`Runtime`] or an [`App`](crate::App) with these providers, in the order in which they were registered.
///
/// ```
/// # use eraspan::server::HandlerResult;
/// # use eraspan_context::{Provided, Provider, Runtime, View, providers};
/// # struct Team;
/// # impl Provider for Team {
/// #     const KEY: &str = "team";
/// #     type Value = u8;
/// #     async fn provide(&self, _: View) -> HandlerResult<u8> { Ok(0) }
/// # }
/// # struct Unread;
/// # impl Provider for Unread {
/// #     const KEY: &str = "unread";
/// #     type Value = usize;
/// #     async fn provide(&self, _: View) -> HandlerResult<usize> { Ok(0) }
/// # }
/// fn runtime() -> Runtime<providers![Team, Unread]> {
///     Runtime::new("mail").provider(Team).provider(Unread)
/// }
///
/// let count = runtime().handler(async |_: Provided<Team>, unread: Provided<Unread>| *unread);
/// ```
#[macro_export]
macro_rules! providers {
    (@after $earlier:ty;) => { $earlier };
    (@after $earlier:ty; $next:ty $(, $rest:ty)*) => { $crate::providers!(@after ($next, $earlier); $($rest),*) };
    ($($provider:ty),* $(,)?) => { $crate::providers!(@after (); $($provider),*) };
}

impl Runtime {
    /// A runtime with no providers, on a SQLite store that is not opened until a request needs it.
    ///
    /// The store lies in a folder of this name under `$ERASPAN_HOME/state`, or else under `eraspan` in the
    /// platform's state folder.
    pub fn new(name: &str) -> Runtime {
        Runtime { engine: Arc::new(Engine::new(folders::of_server(name))), providers: PhantomData }
    }
}

impl<P> Runtime<P> {
    /// Keeps lineage, notices and durable state in another store.
    #[must_use]
    pub fn store(self, store: impl Store) -> Runtime<P> {
        self.engine.settings.write().store = Arc::new(store);
        self
    }

    /// Registers a provider.
    ///
    /// # Panics
    ///
    /// If its key is taken, which is a mistake in the program.
    #[must_use]
    #[track_caller]
    pub fn provider<T: Provider>(self, provider: T) -> Runtime<(T, P)> {
        let provider = Arc::new(provider);
        let provide = move |view| {
            let provider = provider.clone();
            async move { provider.provide(view).await }
        };
        self.register(T::KEY, provider::resolver(provide))
    }

    /// Registers a finished value in place of a provider, which then never runs.
    ///
    /// # Panics
    ///
    /// If its key is taken.
    #[must_use]
    #[track_caller]
    pub fn provided<T: Provider>(self, value: T::Value) -> Runtime<(T, P)> {
        self.register(T::KEY, provider::finished(value))
    }

    #[track_caller]
    fn register<Q>(self, key: &str, resolver: Resolver) -> Runtime<Q> {
        assert!(!self.engine.set_provider(key, resolver), "the runtime already has a provider \"{key}\"");
        Runtime { engine: self.engine, providers: PhantomData }
    }

    /// Runs `handler` in the context of an MCP request, for a [`Service`](eraspan::Service) of your own.
    pub async fn with_context<T, Fut: Future<Output = T>>(
        &self,
        request: &Request,
        caller: &Caller,
        handler: impl FnOnce(Context) -> Fut,
    ) -> Result<T> {
        self.engine.run_call(request, caller, handler).await
    }

    /// A token for a resource that shows an inbox.
    ///
    /// A subscription does not say which agent it is for, so it changes with any notice of the subscriber's principal.
    pub fn inbox_changes(&self) -> ChangeToken {
        let engine = self.engine.clone();
        ChangeToken::polled(INBOX_INTERVAL, move |_, caller: Caller| {
            let records = engine.records(caller.principal());
            async move { notices::change_mark(&records).await }
        })
    }

    /// Registers a provider whose key comes from a config.
    #[doc(hidden)]
    #[must_use]
    pub fn json_provider<Fut>(self, key: &str, provide: impl Fn(View) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = HandlerResult<Json>> + Send + 'static,
    {
        self.engine.set_provider(key, provider::resolver(provide));
        self
    }
}

impl<P> Clone for Runtime<P> {
    fn clone(&self) -> Runtime<P> {
        Runtime { engine: self.engine.clone(), providers: PhantomData }
    }
}

impl<P> fmt::Debug for Runtime<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("plugin", &self.engine.settings.read().plugin).finish_non_exhaustive()
    }
}
