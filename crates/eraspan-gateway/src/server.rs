//! One configured server: the upstreams that its isolation calls for, and its transparent endpoint.

use std::sync::Arc;
use std::time::Duration;

use eraspan::upstream::{Status, Upstream, UpstreamOptions};
use eraspan::{
    BoxFuture, Caller, ChangeSink, Description, Error, ErrorKind, Filter, LogLevel, Notification, Outcome,
    PreparedTool, Request, Result, Service, Watch,
};
use eraspan_context::Runtime;

use crate::backend::Backend;
use crate::config::{Isolation, ServerConfig};
use crate::tenants::{self, Tenants};
use crate::{builtins, context};

pub(crate) struct Server {
    pub name: String,
    pub prefix: String,
    /// What makes its calls' context, if it asked for one.
    context: Option<Runtime>,
    kind: Kind,
}

enum Kind {
    Running(Box<Running>),
    Builtin(eraspan::Server),
    /// With what is wrong with its entry.
    Misconfigured(Error),
}

struct Running {
    options: UpstreamOptions,
    isolation: Isolation,
    /// Started at once, and adopted by the first principal that comes.
    first: Upstream,
    others: Tenants<Upstream>,
}

impl Server {
    pub fn start(config: ServerConfig, runtime: &Runtime) -> Server {
        let ServerConfig { name, prefix, isolation, options, entry } = config;
        let kind = match options {
            Ok(options) => {
                let first = Upstream::start(&name, options.clone());
                Kind::Running(Box::new(Running { options, isolation, first, others: Tenants::default() }))
            }
            Err(why) => {
                let error = Error::new(ErrorKind::Config, format!("server \"{name}\": {why}"));
                tracing::error!("{error}");
                Kind::Misconfigured(error)
            }
        };
        Server { name, prefix, context: (entry.context == Some(true)).then(|| runtime.clone()), kind }
    }

    pub fn builtin(server: eraspan::Server) -> Server {
        let (name, prefix) = (builtins::NAME.into(), builtins::NAME.into());
        Server { name, prefix, context: None, kind: Kind::Builtin(server) }
    }

    pub fn is_builtin(&self) -> bool {
        matches!(self.kind, Kind::Builtin(_))
    }

    fn running(&self) -> Option<&Running> {
        if let Kind::Running(running) = &self.kind { Some(running) } else { None }
    }

    /// A built-in has no upstream, and so no status.
    pub fn status(&self) -> Option<Status> {
        match &self.kind {
            Kind::Running(running) => Some(running.first.status()),
            Kind::Builtin(_) => None,
            Kind::Misconfigured(error) => Some(Status::Failed(error.clone())),
        }
    }

    pub fn isolates_sessions(&self) -> bool {
        self.running().is_some_and(|running| running.isolation == Isolation::Session)
    }

    pub fn startup_timeout(&self) -> Duration {
        self.running().map_or(Duration::MAX, |running| running.options.startup_timeout)
    }

    /// The upstream that serves this caller, which is started if it is the first of its kind.
    pub fn upstream(&self, caller: &Caller) -> Result<Backend> {
        let (Some(running), Some(session)) =
            (self.running(), caller.session().filter(|_| self.isolates_sessions()))
        else {
            return self.principals_upstream(caller);
        };
        Ok(Backend::Upstream(running.others.of_session(session, || {
            let mut options = running.options.clone();
            options.exclusive = true;
            Upstream::start(&self.name, options)
        })))
    }

    /// The upstream that the caller's principal shares, even where its session would get another.
    pub fn principals_upstream(&self, caller: &Caller) -> Result<Backend> {
        let running = match &self.kind {
            Kind::Running(running) => running,
            Kind::Builtin(server) => return Ok(Backend::Builtin(server.clone())),
            Kind::Misconfigured(error) => return Err(error.clone()),
        };
        if running.isolation == Isolation::Shared {
            return Ok(Backend::Upstream(running.first.clone()));
        }
        Ok(Backend::Upstream(running.others.of_principal(tenants::principal(caller), |is_first| {
            if is_first {
                running.first.clone()
            } else {
                Upstream::start(&self.name, running.options.clone())
            }
        })))
    }

    pub fn upstreams(&self) -> Vec<Upstream> {
        let Some(running) = self.running() else { return Vec::new() };
        running.others.all().into_iter().chain([running.first.clone()]).collect()
    }

    /// Call it while the request still has the name that the client used, which is the one in its hooks.
    pub async fn add_context(&self, request: &mut Request, caller: &Caller) -> Result<()> {
        match &self.context {
            // Boxed, so that the future of a call with no context stays small.
            Some(runtime) => Box::pin(context::add(runtime, request, caller)).await,
            None => Ok(()),
        }
    }
}

impl Service for Server {
    fn describe<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, Result<Description>> {
        Box::pin(async { self.upstream(caller)?.describe(caller).await })
    }

    fn call<'a>(&'a self, mut request: Request, caller: &'a Caller) -> BoxFuture<'a, Result<Outcome>> {
        context::strip(request.params_mut());
        Box::pin(async move {
            let upstream = self.upstream(caller)?;
            self.add_context(&mut request, caller).await?;
            upstream.call(request, caller).await
        })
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

    fn notify<'a>(&'a self, mut notification: Notification, caller: &'a Caller) -> BoxFuture<'a, ()> {
        context::strip(notification.params_mut());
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
