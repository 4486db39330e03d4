//! One configured server: the upstreams that its isolation calls for, and its transparent endpoint.

use std::sync::Arc;
use std::time::Duration;

use eraspan::upstream::{Status, Upstream, UpstreamOptions};
use eraspan::{
    BoxFuture, Caller, ChangeSink, Description, Error, ErrorKind, Filter, LogLevel, Notification, Outcome,
    PreparedTool, Request, Result, Service, Watch,
};

use crate::config::{Isolation, ServerConfig};
use crate::tenants::{self, Tenants};

pub(crate) struct Server {
    pub name: String,
    pub prefix: String,
    /// The error is what is wrong with its entry.
    running: Result<Running>,
}

struct Running {
    options: UpstreamOptions,
    isolation: Isolation,
    /// Started at once, and adopted by the first principal that comes.
    first: Upstream,
    others: Tenants<Upstream>,
}

impl Server {
    pub fn start(config: ServerConfig) -> Server {
        let ServerConfig { name, prefix, isolation, options, .. } = config;
        let running = options
            .map(|options| {
                let first = Upstream::start(&name, options.clone());
                Running { options, isolation, first, others: Tenants::default() }
            })
            .map_err(|why| Error::new(ErrorKind::Config, format!("server \"{name}\": {why}")))
            .inspect_err(|error| tracing::error!("{error}"));
        Server { name, prefix, running }
    }

    pub fn status(&self) -> Status {
        self.running
            .as_ref()
            .map_or_else(|error| Status::Failed(error.clone()), |running| running.first.status())
    }

    pub fn isolates_sessions(&self) -> bool {
        self.running.as_ref().is_ok_and(|running| running.isolation == Isolation::Session)
    }

    pub fn startup_timeout(&self) -> Duration {
        self.running.as_ref().map_or(Duration::ZERO, |running| running.options.startup_timeout)
    }

    /// The upstream that serves this caller, which is started if it is the first of its kind.
    pub fn upstream(&self, caller: &Caller) -> Result<Upstream> {
        let (Ok(running), Some(session)) =
            (&self.running, caller.session().filter(|_| self.isolates_sessions()))
        else {
            return self.principals_upstream(caller);
        };
        Ok(running.others.of_session(session, || {
            let mut options = running.options.clone();
            options.exclusive = true;
            Upstream::start(&self.name, options)
        }))
    }

    /// The upstream that the caller's principal shares, even where its session would get another.
    pub fn principals_upstream(&self, caller: &Caller) -> Result<Upstream> {
        let running = self.running.as_ref().map_err(Error::clone)?;
        if running.isolation == Isolation::Shared {
            return Ok(running.first.clone());
        }
        Ok(running.others.of_principal(tenants::principal(caller), |is_first| {
            if is_first {
                running.first.clone()
            } else {
                Upstream::start(&self.name, running.options.clone())
            }
        }))
    }

    pub fn upstreams(&self) -> Vec<Upstream> {
        let Ok(running) = &self.running else { return Vec::new() };
        running.others.all().into_iter().chain([running.first.clone()]).collect()
    }
}

impl Service for Server {
    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async { self.upstream(caller)?.describe(caller).await })
    }

    fn call<'a>(&'a self, request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async { self.upstream(caller)?.call(request, caller).await })
    }

    fn tool<'a>(&'a self, name: &'a str, caller: &'a Caller) -> BoxFuture<'a, Option<Arc<PreparedTool>>> {
        Box::pin(async { self.upstream(caller).ok()?.tool(name, caller).await })
    }

    fn watch<'a>(
        &'a self,
        filter: Filter,
        sink: ChangeSink,
        caller: &'a Caller,
    ) -> BoxFuture<'a, Result<Watch>> {
        Box::pin(async { self.upstream(caller)?.watch(filter, sink, caller).await })
    }

    fn notify<'a>(&'a self, notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async {
            if let Ok(upstream) = self.upstream(caller) {
                upstream.notify(notification, caller).await;
            }
        })
    }

    fn set_log_level<'a>(&'a self, level: LogLevel, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if let Ok(upstream) = self.upstream(caller) {
                upstream.set_log_level(level, caller).await;
            }
        })
    }
}
