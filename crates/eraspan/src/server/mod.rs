//! Write a server once, and serve clients of both eras.
//!
//! A [`Server`] holds [`Tool`]s, [`Prompt`]s, [`Resource`]s and [`Template`]s, each with a plain async
//! function as its [`Handler`]. [`run`] serves it on stdio, [`Program`] on HTTP too, and
//! [`Server::into_http_service`] in your own app.
//!
//! ```no_run
//! use eraspan::server::{self, Server, Tool};
//! use eraspan::{Caller, Result};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Person {
//!     name: String,
//! }
//!
//! async fn greet(caller: Caller) -> Result<String> {
//!     let person = caller.elicit::<Person>("Who are you?").await?.accepted();
//!     Ok(person.map_or("Hello!".into(), |person| format!("Hello, {}!", person.name)))
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     server::run(async |_| Ok(Server::new("greeter", "1.0.0").with(Tool::new("greet", "Greets the user.", greet))))
//! }
//! ```

mod compose;
mod dispatch;
mod entry;
mod environment;
mod export;
mod extract;
mod function;
mod handler;
#[cfg(feature = "http")]
mod http;
mod item;
mod middleware;
mod program;
mod registry;
mod request_state;
mod respond;
mod retry;
mod run;
mod subscription;
mod task_run;
mod tasks;
mod token;
mod tool;
mod uri_template;
mod view;

/// The steps of what a handler must be, for `eraspan-context`, whose handlers take further parameters.
#[doc(hidden)]
pub mod internal {
    pub use super::function::{Async, Callable, Signature};
    pub use super::handler::{Extracted, FirstParameter, NoArguments};
}

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use eraspan_core::seal::Seal;
use eraspan_edge::tasks::Tasks;
use parking_lot::{Mutex, RwLock};

use self::compose::Parent;
pub use self::environment::Environment;
pub use self::extract::{Cancellation, Completing, Elicit, Extension, Extract, Invocation, Setup, State};
pub use self::function::{Blocking, blocking};
pub use self::handler::Handler;
pub use self::item::{Cache, Item, Prompt, Resource, Template};
pub use self::middleware::{Layered, Middleware, Next};
pub use self::program::{Program, run};
use self::registry::Registry;
pub use self::respond::{Respond, Structured};
pub use self::retry::{InputRequired, Retry, Step};
pub use self::task_run::DeferredTask;
#[cfg(feature = "client")]
pub(crate) use self::tasks::InProcess;
pub use self::token::ChangeToken;
pub use self::tool::Tool;
pub use self::view::AppView;
use crate::edge::EdgeOptions;
#[cfg(feature = "http")]
use crate::edge::{HttpOptions, HttpService};
use crate::types::{self, Icon};
use crate::{ChangeHub, Description, Error, ErrorKind, Extensions, Json, ListKind, Object, Result, Service};

pub use eraspan_core::BoxError;

/// A result into which `?` converts any error.
pub type HandlerResult<T> = std::result::Result<T, BoxError>;

const SHORTEST_KEY: usize = 32;

/// Tools, prompts and resources, for clients of every revision. Clones are the same server.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    name: String,
    settings: RwLock<Settings>,
    registry: RwLock<Registry>,
    hub: ChangeHub,
    tasks: Tasks,
    parents: Mutex<Vec<Parent>>,
    /// Whether it has passed [`Server::check`], after which each new item is checked in the same way.
    is_checked: AtomicBool,
}

struct Settings {
    info: Json,
    description: Description,
    page_size: usize,
    list_cache: Option<Cache>,
    states: Extensions,
    seal: Option<Arc<Seal>>,
}

impl Server {
    /// A server with nothing in it yet.
    pub fn new(name: &str, version: &str) -> Server {
        let description = Description::new(name, version);
        let settings = Settings {
            info: description.info(),
            description,
            page_size: usize::MAX,
            list_cache: None,
            states: Extensions::default(),
            seal: None,
        };
        Server(Arc::new(Shared {
            name: name.to_owned(),
            settings: RwLock::new(settings),
            registry: RwLock::default(),
            hub: ChangeHub::default(),
            tasks: Tasks::new("", true, &Arc::default()),
            parents: Mutex::default(),
            is_checked: AtomicBool::new(false),
        }))
    }

    /// Adds a [`Tool`], [`Prompt`], [`Resource`] or [`Template`] that is written in the program.
    ///
    /// # Panics
    ///
    /// If its name is taken, or [`Server::add`] would fail: both are mistakes in the program.
    #[must_use]
    #[track_caller]
    pub fn with(self, item: impl Into<Item>) -> Server {
        expect_no_mistake(self.insert(item.into(), false));
        self
    }

    /// Adds or replaces an item while the server runs, and tells the clients.
    ///
    /// It fails if the item cannot be served, such as a tool with an invalid name or schema. If the first prompt,
    /// resource or task comes this way, call [`Server::offer`] or [`Server::offer_tasks`] beforehand.
    pub fn add(&self, item: impl Into<Item>) -> Result<()> {
        self.insert(item.into(), true)
    }

    /// Removes the item with this name, URI or URI template, and tells whether there was one. Its calls in flight go on.
    pub fn remove(&self, kind: ListKind, key: &str) -> bool {
        let entry = self.0.registry.read().get(kind, key);
        entry.is_some_and(|entry| self.remove_entry(key, &entry.item))
    }

    /// Offers another server's items too, with those that it adds or removes later.
    ///
    /// Their handlers get that server's [`State`], or this one's where it has none of the type. The name, the
    /// instructions and the other settings are this server's.
    ///
    /// # Panics
    ///
    /// If both have an item of the same name or URI.
    #[must_use]
    #[track_caller]
    pub fn merge(self, other: Server) -> Server {
        expect_no_mistake(self.adopt(&other, String::new()));
        self
    }

    /// Like [`Server::merge`], but the other's tools and prompts are named `{prefix}__{name}`. URIs do not change.
    ///
    /// # Panics
    ///
    /// If a name or URI is taken, or a tool's name is not valid with this prefix.
    #[must_use]
    #[track_caller]
    pub fn mount(self, prefix: &str, other: Server) -> Server {
        let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}__") };
        expect_no_mistake(self.adopt(&other, prefix));
        self
    }

    /// Wraps the server in middleware. Serve what this returns.
    pub fn layer(self, middleware: impl Middleware) -> Layered {
        Layered::new(self, middleware)
    }

    /// Finds the mistakes that show only in the whole server, such as a [`State`] that was never given.
    ///
    /// Every way of serving it calls this before it takes a request, except `ClientBuilder::attach`.
    pub fn check(&self) -> Result<()> {
        Service::check(self)
    }

    fn set(self, change: impl FnOnce(&mut Settings)) -> Server {
        change(&mut self.0.settings.write());
        self
    }

    fn set_info(self, change: impl FnOnce(&mut Object)) -> Server {
        self.set(|settings| {
            let mut info = settings.info.to_object().unwrap_or_default();
            change(&mut info);
            settings.info = info.into();
        })
    }

    /// Sets the name to show to people.
    #[must_use]
    pub fn title(self, title: &str) -> Server {
        self.set_info(|info| info.set("title", title))
    }

    /// Adds a picture.
    #[must_use]
    pub fn icon(self, icon: impl Into<Icon>) -> Server {
        self.set_info(|info| types::push(info, "icons", icon.into()))
    }

    /// Tells the client's model how to use the server.
    #[must_use]
    pub fn instructions(self, instructions: &str) -> Server {
        self.set(|settings| settings.description.edit(|all| all.set("instructions", instructions)))
    }

    /// Advertises a further capability, such as `extensions`.
    #[must_use]
    pub fn capability(self, name: &'static str, value: impl Into<Json>) -> Server {
        self.set(|settings| {
            settings
                .description
                .edit(|all| all.edit("capabilities", |capabilities| capabilities.set(name, value)))
        })
    }

    /// Advertises prompts or resources while there are none yet, so that clients hear of the first.
    #[must_use]
    pub fn offer(self, kind: ListKind) -> Server {
        self.0.registry.write().offers.add_list(kind);
        self
    }

    /// Advertises tasks while no tool [runs as one](Tool::task) yet.
    #[must_use]
    pub fn offer_tasks(self) -> Server {
        self.0.registry.write().offers.tasks = true;
        self
    }

    /// Keeps a value for the handlers that take [`State<T>`]. There is one of each type.
    #[must_use]
    pub fn state<T: Send + Sync + 'static>(self, value: T) -> Server {
        self.set(|settings| settings.states.insert(Arc::new(value)))
    }

    /// Serves lists in pages of this many items. The default is one page.
    #[must_use]
    pub fn page_size(self, size: usize) -> Server {
        self.set(|settings| settings.page_size = size.max(1))
    }

    /// Lets clients keep the lists and the server's description.
    #[must_use]
    pub fn cache_lists(self, cache: Cache) -> Server {
        self.set(|settings| settings.list_cache = Some(cache))
    }

    /// Seals the state of [`InputRequired`] with a secret of 32 characters or more.
    ///
    /// Replicas that share it can take each other's retries. The default is a random one for this process.
    pub fn state_key(self, secret: &str) -> Result<Server> {
        if secret.len() < SHORTEST_KEY {
            return Err(Error::new(
                ErrorKind::Config,
                format!("the state key must have {SHORTEST_KEY} characters or more"),
            ));
        }
        let seal = Seal::new(request_state::PREFIX, secret.as_bytes())?;
        Ok(self.set(|settings| settings.seal = Some(Arc::new(seal))))
    }

    fn seal(&self) -> Result<Arc<Seal>> {
        let seal = &mut self.0.settings.write().seal;
        match seal {
            Some(seal) => Ok(seal.clone()),
            None => Ok(seal.insert(Arc::new(Seal::random(request_state::PREFIX)?)).clone()),
        }
    }

    /// Serves one client on stdin and stdout, in your own runtime. [`run`] guards stdout sooner.
    pub async fn serve_stdio(self) -> std::io::Result<()> {
        crate::edge::serve_stdio(Arc::new(self), EdgeOptions::default()).await
    }

    /// The server as a tower service with the default options, for one route of an axum app.
    ///
    /// # Panics
    ///
    /// If [`Server::check`] fails.
    #[cfg(feature = "http")]
    #[track_caller]
    pub fn into_http_service(self) -> HttpService {
        HttpService::new(Arc::new(self), EdgeOptions::default(), HttpOptions::default())
    }
}

#[track_caller]
#[allow(clippy::panic, reason = "a mistake in the program shows as it starts")]
fn expect_no_mistake(outcome: Result<()>) {
    if let Err(mistake) = outcome {
        panic!("{mistake}");
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.0.name).finish_non_exhaustive()
    }
}
