//! One configured server: the instances that its isolation calls for, and its transparent endpoint.

use std::sync::Arc;
use std::time::Duration;

use eraspan::upstream::{Status, Upstream, UpstreamOptions};
use eraspan::{
    BoxFuture, Caller, ChangeSink, Description, Error, ErrorKind, Filter, LogLevel, Notification, Outcome,
    PreparedTool, Request, Result, Service, Watch,
};

use crate::config::{Entry, Isolation, ServerConfig};
use crate::instance::Instance;
use crate::tenants::{self, Tenants};

pub(crate) struct Server {
    pub name: String,
    pub prefix: String,
    entry: Entry,
    /// The error is what is wrong with its entry.
    running: Result<Running>,
}

struct Running {
    options: UpstreamOptions,
    isolation: Isolation,
    /// Started at once, and adopted by the first principal that comes.
    first: Instance,
    others: Tenants<Instance>,
}

fn bad_entry(name: &str, why: &str) -> Error {
    Error::new(ErrorKind::Config, format!("server \"{name}\": {why}"))
}

impl Server {
    pub fn start(config: ServerConfig) -> Server {
        let ServerConfig { name, prefix, isolation, entry, options } = config;
        let running = options
            .map(|options| {
                let first = Instance::start(&name, options.clone());
                Running { options, isolation, first, others: Tenants::default() }
            })
            .map_err(|why| bad_entry(&name, &why))
            .inspect_err(|error| tracing::error!("{error}"));
        Server { name, prefix, entry, running }
    }

    /// Whether this config would start the same server, or fail in the same way.
    pub fn runs(&self, config: &ServerConfig) -> bool {
        let fault = config.options.as_ref().err().map(|why| bad_entry(&config.name, why).to_string());
        self.entry == config.entry && self.running.as_ref().err().map(Error::to_string) == fault
    }

    pub fn status(&self) -> Status {
        self.running
            .as_ref()
            .map_or_else(|error| Status::Failed(error.clone()), |running| running.first.upstream.status())
    }

    pub fn isolates_sessions(&self) -> bool {
        self.running.as_ref().is_ok_and(|running| running.isolation == Isolation::Session)
    }

    pub fn startup_timeout(&self) -> Duration {
        self.running.as_ref().map_or(Duration::ZERO, |running| running.options.startup_timeout)
    }

    /// The instance that serves this caller, which is started if it is the first of its kind.
    pub fn instance(&self, caller: &Caller) -> Result<Instance> {
        let (Ok(running), Some(session)) =
            (&self.running, caller.session().filter(|_| self.isolates_sessions()))
        else {
            return self.principals_instance(caller);
        };
        Ok(running.others.of_session(session, || {
            let mut options = running.options.clone();
            options.exclusive = true;
            Instance::start(&self.name, options)
        }))
    }

    /// The instance that the caller's principal shares, even where its session would get another.
    pub fn principals_instance(&self, caller: &Caller) -> Result<Instance> {
        let running = self.running.as_ref().map_err(Error::clone)?;
        if running.isolation == Isolation::Shared {
            return Ok(running.first.clone());
        }
        Ok(running.others.of_principal(tenants::principal(caller), |is_first| {
            if is_first {
                running.first.clone()
            } else {
                Instance::start(&self.name, running.options.clone())
            }
        }))
    }

    pub fn upstreams(&self) -> Vec<Upstream> {
        let Ok(running) = &self.running else { return Vec::new() };
        running
            .others
            .all()
            .into_iter()
            .chain([running.first.clone()])
            .map(|instance| instance.upstream)
            .collect()
    }
}

impl Service for Server {
    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async { self.instance(caller)?.describe(caller).await })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async { self.instance(caller)?.call(request, caller).await })
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        Box::pin(async { self.instance(caller).ok()?.tool(name, caller).await })
    }

    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        Box::pin(async { self.instance(caller)?.watch(filter, sink, caller).await })
    }

    fn notify<'a>(&'a self, notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async {
            if let Ok(Instance { upstream, .. }) = self.instance(caller) {
                upstream.notify(notification, caller).await;
            }
        })
    }

    fn set_log_level<'a>(&'a self, level: LogLevel, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if let Ok(Instance { upstream, .. }) = self.instance(caller) {
                upstream.set_log_level(level, caller).await;
            }
        })
    }
}
