//! One server of the gateway: its pool of processes, under the stack of layers that its entry asks for.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use eraspan::upstream::Status;
use eraspan::{
    BoxFuture, Caller, ChangeSink, Description, Error, ErrorKind, Filter, ListKind, Listing, LogLevel,
    Outcome, Request, Result, Service, Watch,
};
use eraspan_cluster::SharedStore;
use eraspan_context::Runtime;
use eraspan_upstream::Catalogue;

use crate::config::{Entry, Globs, ServerConfig};
use crate::layers::{
    AddContext, Authorize, Confirm, Expose, FilterTools, FixedLists, HideAppTools, HoldLease,
    ListTaskSupport, Measure, Recheck, Remainders, ToolRules, Truncate,
};
use crate::pool::{Pool, PoolSet, Process};
use crate::tasks::TaskTable;
use crate::telemetry::{Category, Events, Meter, Reporter};

pub(crate) struct ManagedServer {
    pub name: String,
    pub prefix: String,
    pub meter: Arc<Meter>,
    /// How long after its start began the combined endpoint waits for it, if nothing is known of it.
    pub list_timeout: Duration,
    /// Every endpoint reaches the server through this, so its policies hold on all of them.
    pub stack: Arc<dyn Service>,
    pub remainders: Option<Arc<Remainders>>,
    /// The server that a reload started in its place.
    pub successor: OnceLock<Arc<ManagedServer>>,
    /// The catalogue from before its entry changed, if it has none of its own. A wrong token changes an entry.
    former_catalogue: Option<Arc<Catalogue>>,
    entry: Entry,
    kind: Kind,
}

enum Kind {
    Running(Arc<Pool>, Arc<ToolRules>),
    /// Its entry is wrong, for this reason.
    Misconfigured(Error),
    /// It runs in this process, and only the combined endpoint has it.
    Builtin,
}

/// What all servers of a gateway share.
pub(crate) struct Facilities {
    pub runtime: Runtime,
    pub events: Events,
    pub pools: Arc<PoolSet>,
    pub tasks: Arc<TaskTable>,
    pub store: Option<SharedStore>,
    /// For the entries that set none.
    pub list_timeout: Duration,
}

/// A server's entry, with what has to be read from disk before it can start.
pub(crate) struct LoadedServer {
    pub config: ServerConfig,
    /// There is none if the entry is wrong.
    catalogue: Option<Arc<Catalogue>>,
    former_catalogue: Option<Arc<Catalogue>>,
}

impl LoadedServer {
    /// Blocks.
    pub fn load(config: ServerConfig, pools: &PoolSet) -> LoadedServer {
        let catalogue =
            config.options.as_ref().ok().map(|options| pools.open_catalogue(&config.name, options));
        let is_known = catalogue.as_ref().is_some_and(|catalogue| !catalogue.is_empty());
        let former_catalogue = if is_known { None } else { pools.former_catalogue(&config.name) };
        LoadedServer { config, catalogue, former_catalogue }
    }
}

fn bad_entry(name: &str, why: &str) -> Error {
    Error::new(ErrorKind::Config, format!("server \"{name}\": {why}"))
}

impl ManagedServer {
    /// The calls that `replaced` has open go on with their own processes.
    pub fn start(
        LoadedServer { config, catalogue, former_catalogue }: LoadedServer,
        facilities: &Facilities,
        replaced: Option<&ManagedServer>,
    ) -> ManagedServer {
        let rules = Arc::new(ToolRules::of(&config));
        let ServerConfig { name, prefix, isolation, entry, options, .. } = config;
        let meter = Arc::new(Meter::new(facilities.events.about(&name), options.as_ref().ok()));
        let reporter = &meter.reporter;
        let options = match options {
            Ok(options) => options,
            Err(why) => {
                let error = bad_entry(&name, &why);
                tracing::error!("{error}");
                reporter.report(Category::Config, LogLevel::Error, error.summary());
                let inner = Arc::new(Failing(error.clone()));
                return ManagedServer {
                    prefix,
                    entry,
                    former_catalogue,
                    ..ManagedServer::new(name, meter, inner, Kind::Misconfigured(error))
                };
            }
        };
        let hiding = rules.clone();
        let observer = Box::new(move |reporter: &Reporter| {
            let rules = hiding.clone();
            reporter.observer(move |tool| rules.hides(tool))
        });
        let open_rounds = replaced.and_then(ManagedServer::pool).map(|pool| pool.open_rounds.clone());
        let catalogue = catalogue.unwrap_or_else(|| facilities.pools.open_catalogue(&name, &options));
        let pool = Pool::start(
            options,
            catalogue,
            isolation,
            reporter,
            observer,
            open_rounds.unwrap_or_default(),
            &facilities.pools,
        );
        let remainders = entry.max_result_chars.map(|_| Arc::new(Remainders::new(facilities.store.as_ref())));

        // From the innermost layer to the outermost. One that the entry does not ask for costs its calls nothing.
        let mut inner: Arc<dyn Service> = Arc::new(ListTaskSupport::new(pool.clone()));
        if pool.declares_apps_for_all() {
            inner = Arc::new(HideAppTools::new(pool.clone(), inner));
        }
        if let Some(wanted) = &entry.expose_as_tools {
            let is_wanted = |tool: &str, capability: &str| wanted.includes(capability) && !rules.hides(tool);
            inner = Arc::new(Expose::new(&name, is_wanted, remainders.clone(), inner));
        }
        if let (Some(limit), Some(remainders)) = (entry.max_result_chars, &remainders) {
            inner = Arc::new(Truncate::new(limit.0, remainders.clone(), inner));
        }
        if let Some(tools) = entry.confirm_tools.clone() {
            inner = Arc::new(Confirm {
                tools,
                timeout: pool.options.input_timeout,
                reporter: reporter.clone(),
                inner,
            });
        }
        if !rules.is_empty() {
            inner = Arc::new(FilterTools::new(rules.clone(), reporter.clone(), inner));
        }
        inner = Arc::new(Recheck { server: name.clone(), inner });
        inner = Arc::new(Measure { meter: meter.clone(), inner });
        inner = Arc::new(AddContext {
            runtime: (entry.context == Some(true)).then(|| facilities.runtime.clone()),
            inner,
        });
        inner = Arc::new(HoldLease { server: name.clone(), pool: pool.clone(), inner });
        ManagedServer {
            prefix,
            list_timeout: entry.list_timeout.unwrap_or(facilities.list_timeout),
            entry,
            remainders,
            former_catalogue,
            ..ManagedServer::new(name, meter, inner, Kind::Running(pool, rules))
        }
    }

    pub fn builtin(name: &str, server: eraspan::Server, events: &Events) -> ManagedServer {
        let meter = Arc::new(Meter::new(events.about(name), None));
        let inner = Arc::new(FixedLists { lists: Default::default(), inner: Arc::new(server) });
        let inner = Arc::new(Recheck { server: name.into(), inner });
        let inner = Arc::new(Measure { meter: meter.clone(), inner });
        let inner = Arc::new(AddContext { runtime: None, inner });
        ManagedServer::new(name.into(), meter, inner, Kind::Builtin)
    }

    fn new(name: String, meter: Arc<Meter>, inner: Arc<dyn Service>, kind: Kind) -> ManagedServer {
        ManagedServer {
            stack: Arc::new(Authorize { server: name.clone(), inner }),
            prefix: name.clone(),
            name,
            meter,
            list_timeout: Duration::ZERO,
            remainders: None,
            former_catalogue: None,
            successor: OnceLock::new(),
            entry: Entry::default(),
            kind,
        }
    }

    /// This server, or what has replaced it since a request was routed to it.
    pub fn current(&self) -> &ManagedServer {
        self.successor.get().map_or(self, |successor| successor.current())
    }

    pub fn is_builtin(&self) -> bool {
        matches!(self.kind, Kind::Builtin)
    }

    pub fn pool(&self) -> Option<&Pool> {
        if let Kind::Running(pool, _) = &self.kind { Some(pool) } else { None }
    }

    /// Whether this config would start the same server, or fail in the same way.
    pub fn runs(&self, config: &ServerConfig) -> bool {
        let is_same_kind = match (&self.kind, &config.options) {
            (Kind::Running(..), Ok(_)) => true,
            (Kind::Misconfigured(error), Err(why)) => {
                error.summary() == bad_entry(&config.name, why).summary()
            }
            _ => false,
        };
        is_same_kind && self.entry == config.entry
    }

    pub fn status(&self) -> Status {
        match &self.kind {
            Kind::Running(pool, _) => pool.representative().status(),
            Kind::Misconfigured(error) => Status::Failed(error.clone()),
            Kind::Builtin => Status::Idle,
        }
    }

    /// What it listed when it last ran, also if that was under another entry.
    pub fn last_listed(&self, kind: ListKind) -> Option<Arc<Listing>> {
        match self.pool() {
            Some(pool) if pool.has_resources().is_some() => pool.catalogued(kind),
            _ => self.former_catalogue.as_ref()?.latest_list(kind),
        }
    }

    /// Whether the config hides a tool that it may have.
    pub fn hides_tool(&self, tool: &str) -> bool {
        let Kind::Running(pool, rules) = &self.kind else { return false };
        rules.hides(tool) && pool.catalogued(ListKind::Tools).is_none_or(|tools| tools.contains(tool))
    }

    /// The patterns for the tools that stay in the list under tool search.
    pub fn always_listed(&self) -> Option<&Globs> {
        self.entry.always_list.as_ref()
    }

    pub fn has_context(&self) -> bool {
        self.entry.context == Some(true)
    }

    /// Why this caller's calls would fail now, if its process is down.
    pub fn failure_for(&self, caller: &Caller) -> Option<Error> {
        self.pool()?.failure_for(caller)
    }

    pub fn startup_timeout(&self) -> Duration {
        self.pool().map_or(Duration::MAX, |pool| pool.options.startup_timeout)
    }

    /// Those of its own tools that are offered, where that can be told without starting it.
    pub async fn known_tools(&self) -> Option<Arc<Listing>> {
        let Kind::Running(pool, rules) = &self.kind else { return None };
        let tools = pool.representative().known_tools().await?;
        Some(Arc::new(rules.offered(&tools, &self.meter.reporter)))
    }

    /// Restarts each of its processes, and tells whether its entry allows any.
    pub fn restart(&self) -> bool {
        self.pool().map(Pool::restart).is_some()
    }

    /// See [`Pool::close`].
    pub fn close(&self) -> Vec<Arc<Process>> {
        self.pool().map(Pool::close).unwrap_or_default()
    }
}

/// Stands for a server whose entry is wrong.
struct Failing(Error);

impl Service for Failing {
    fn describe<'a>(&'a self, _: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async { Err(self.0.clone()) })
    }

    fn call<'a>(&'a self, _: Request, _: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async { Err(self.0.clone()) })
    }

    fn watch<'a>(&'a self, _: Filter, _: ChangeSink, _: &'a Caller) -> BoxFuture<'a, Result<Watch>> {
        Box::pin(async { Err(self.0.clone()) })
    }
}
