//! Runs an app on every surface in memory, and checks a store.

mod store;

use std::process::ExitCode;
use std::sync::Arc;

use eraspan::server::HandlerResult;
use eraspan::types::ToolResult;
use eraspan::upstream::Protocol;
use eraspan::{Client, Result};
use serde::Serialize;
use serde_json::Value;

pub use self::store::check_store;
use crate::context::provider;
use crate::store::{MemoryStore, Store};
use crate::text::failure;
use crate::{App, Hook, Identity, Provider, as_command, hook};

/// An app on a store in memory. Every surface runs the loop that it runs in [`run`](crate::run).
#[derive(Debug)]
#[must_use = "it does nothing until it is called"]
pub struct Harness<P = ()>(App<P>);

impl<P> Harness<P> {
    /// Takes the app over, and gives its runtime an empty store.
    pub fn new(app: App<P>) -> Harness<P> {
        Harness(app).store(MemoryStore::new())
    }

    /// Uses another store, such as one that several harnesses share.
    pub fn store(self, store: impl Store) -> Harness<P> {
        self.0.runtime.engine.settings.write().store = Arc::new(store);
        self
    }

    /// Changes any axis of every request's identity, before it is frozen.
    pub fn identity(self, inject: impl Fn(&mut Identity) + Send + Sync + 'static) -> Harness<P> {
        self.0.runtime.engine.settings.write().injections.push(Arc::new(inject));
        self
    }

    /// Gives a provider's value, so that it does not run.
    pub fn provided<T: Provider>(self, value: T::Value) -> Harness<P> {
        self.0.runtime.engine.set_provider(T::KEY, provider::finished(value));
        self
    }

    /// An MCP client of this era or revision.
    pub async fn connect(&self, protocol: impl Into<Protocol>) -> Result<Client> {
        eraspan::testing::connect(self.0.server.clone(), protocol).await
    }

    /// Calls a tool as the command line does.
    pub async fn command(&self, tool: &str, arguments: impl Serialize) -> Result<ToolResult> {
        self.0.server.check()?;
        let client = Client::builder().attach(Arc::new(self.0.server.clone()));
        as_command(client.call_tool(tool, arguments).into_future()).await
    }

    /// Runs a script.
    pub async fn script(&self, name: &str, words: &[&str]) -> HandlerResult<ExitCode> {
        self.0.run_script(name, words.iter().map(ToString::to_string).collect()).await
    }

    /// Sends a host's event, and gives what the hook would print. The error is what it would log.
    pub async fn hook(&self, event: Value) -> Result<Option<Value>> {
        let Some(hook) = Hook::read(event.to_string().into_bytes(), None)? else { return Ok(None) };
        let said = hook::handle(&self.0.runtime.engine, &self.0.hooks, None, &hook).await?;
        said.map(|output| output.decode().map_err(|error| failure(error.to_string()))).transpose()
    }
}
