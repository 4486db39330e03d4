//! Tells a tool which agent is calling, who else is alive, and what was left for it.
//!
//! A [`Runtime`] gives each request a [`Context`]: an [`Identity`], [state](Reducer), [notices](Notices)
//! and the values of its [`Provider`]s. An [`App`] is one definition that [`run`] serves over MCP, as
//! commands, as scripts and as a host's hooks, and that a [`testing::Harness`] runs in memory.
//!
//! ```no_run
//! use eraspan::server::{Server, Tool};
//! use eraspan_context::{App, Context, Runtime};
//!
//! async fn greet(context: Context) -> String {
//!     match context.identity().lineage.value() {
//!         Some(lineage) => format!("Hello, {}.", lineage.conversation),
//!         None => "Hello, stranger.".into(),
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     eraspan_context::run(async |_| {
//!         let runtime = Runtime::new("greeter");
//!         let greet = Tool::new("greet", "Greets the calling agent.", runtime.handler(greet));
//!         Ok(App::new(runtime, Server::new("greeter", "1.0.0").with(greet)))
//!     })
//! }
//! ```

#![warn(missing_docs)]

mod app;
mod context;
mod engine;
mod folders;
mod handler;
mod hook;
mod hook_event;
mod identity;
mod lineage;
mod parameter;
mod runtime;
mod text;
mod time;

pub mod store;
pub mod testing;

pub use app::{App, run, run_with};
pub use context::notices::{Address, Draft, Notice, NoticeState, Notices, NoticesView, Priority};
pub use context::provider::{Provided, Provider, Registered};
pub use context::state::{DispatchError, Dispatched, Lifetime, Reducer, Snapshot, StateHandle, StateView};
pub use context::{Context, Invocation, InvocationKind, Process, View};
pub use handler::{ContextFn, WithContext};
pub use hook_event::{Hook, HookKind};
pub use identity::{
    Host, Identity, Lineage, Observed, Peer, Plugin, Reason, Resolution, Session, Source, Subagent, Tree,
    Workspace,
};
pub use parameter::{FromContext, Parameter};
pub use runtime::Runtime;
#[doc(hidden)]
pub use {
    app::HookCommand,
    engine::{HostCall, as_command},
    hook::{HOOK_PATH, JSONC, is_hook_request},
};

/// The examples in the manual compile and run.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/context.md")]
struct Manual;
