//! Tool search: the combined endpoint lists four tools of its own, through which a model finds and calls all others.
//!
//! It is two layers. [`Search`] lies under the endpoint's tasks, and answers lists, searches and descriptions from a
//! `snapshot` of the caller's tools. [`UnwrapCalls`] lies over them, so that a task is the real tool's. Neither keeps
//! anything that a later request needs.

mod arguments;
mod call;
mod describe;
mod find;
mod list;
mod snapshot;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use eraspan::types::ToolResult;
use eraspan::{
    BoxFuture, Caller, Description, Object, Outcome, PreparedTool, Request, Result, Service, method,
};
use eraspan_search::{Indexes, Model};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub(super) use self::call::UnwrapCalls;
use self::call::Verdict;
pub(super) use self::snapshot::Snapshots;
use super::combined::Combined;
use crate::config::SearchSettings;
use crate::telemetry::{Events, Meter};
use crate::{apps, builtins};

/// The name of the tool that searches.
pub const SEARCH: &str = "eraspan__search";
const DESCRIBE: &str = "eraspan__describe";
const CALL: &str = "eraspan__call";
const CALL_READ_ONLY: &str = "eraspan__call_read_only";
/// The names of the tools that tool search lists.
pub const OWN_TOOLS: [&str; 4] = [SEARCH, DESCRIBE, CALL, CALL_READ_ONLY];

pub(super) struct Search {
    combined: Arc<Combined>,
    indexes: Arc<Indexes>,
    model: Option<Arc<Model>>,
    model_timeout: Duration,
    /// Held while a list has the tools embedded ahead of the first search.
    preparing: Arc<Semaphore>,
    /// The warnings about patterns of `alwaysList` that match no tool, each of which is given once.
    warned: Mutex<HashSet<String>>,
    /// Gives searches and descriptions their spans and audit lines.
    meter: Meter,
}

/// Why one of our tools gave no result.
enum Refusal {
    /// The model can correct it, with this text.
    Mistake(String),
    Failure(eraspan::Error),
}

impl From<String> for Refusal {
    fn from(text: String) -> Refusal {
        Refusal::Mistake(text)
    }
}

impl From<eraspan::Error> for Refusal {
    fn from(error: eraspan::Error) -> Refusal {
        Refusal::Failure(error)
    }
}

fn tool_error(text: &str) -> Outcome {
    Object::from(ToolResult::error(text)).into()
}

fn is_for_the_model(definition: &Object) -> bool {
    apps::is_visible_to(definition, "model")
}

impl Search {
    pub fn new(
        combined: Arc<Combined>,
        settings: &SearchSettings,
        waits_for_servers: bool,
        events: &Events,
    ) -> Search {
        let start = |source| Arc::new(Model::start(source, SearchSettings::vector_folder()));
        Search {
            combined,
            indexes: Arc::new(Indexes::new(is_for_the_model)),
            model: settings.model.clone().map(start),
            model_timeout: settings.model_timeout(waits_for_servers),
            preparing: Arc::new(Semaphore::new(1)),
            warned: Mutex::default(),
            meter: Meter::new(events.about(builtins::NAME), None),
        }
    }

    async fn answer(&self, is_search: bool, mut request: Request, caller: &Caller) -> Result<Outcome> {
        let timing = self.meter.begin(&mut request, caller);
        let answer = async {
            let arguments = arguments::of(&request)?;
            if is_search {
                self.find(&arguments, caller).await
            } else {
                self.describe_tools(&arguments, caller).await
            }
        };
        let outcome = match answer.await {
            Ok(result) => Ok(result.into()),
            Err(Refusal::Mistake(text)) => Ok(tool_error(&text)),
            Err(Refusal::Failure(error)) => Err(error),
        };
        timing.end(&outcome);
        outcome
    }
}

impl Service for Search {
    fn inner(&self) -> Option<&dyn Service> {
        Some(&*self.combined)
    }

    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        self.combined.describe(caller)
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        if request.method() == method::LIST_TOOLS {
            return Box::pin(async move { self.list_tools(request, caller).await.map(Outcome::from) });
        }
        let name = if request.method() == method::CALL_TOOL { request.target() } else { None };
        match (caller.extensions().get(), name.as_deref()) {
            (Some(Verdict::Refused(text)), _) => Box::pin(async { Ok(tool_error(text)) }),
            (None, Some(SEARCH)) => Box::pin(self.answer(true, request, caller)),
            (None, Some(DESCRIBE)) => Box::pin(self.answer(false, request, caller)),
            _ => self.combined.call(request, caller),
        }
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        // They mirror no argument in a header, and have no output schema.
        if OWN_TOOLS.contains(&name) { Box::pin(async { None }) } else { self.combined.tool(name, caller) }
    }
}
