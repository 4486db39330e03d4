//! Runs one request: resolves its identity, runs the providers and the handler, and cleans up.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use eraspan::{Caller, Request, Result};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use crate::context::Scope;
use crate::context::provider::{self, Resolver};
use crate::lineage::{self, Placement};
use crate::store::{MemoryStore, Records, SqliteStore, Store};
use crate::text::random_id;
use crate::time::Moment;
use crate::{
    Context, Host, Identity, Invocation, InvocationKind, Observed, Plugin, Process, Reason, Session, View,
    Workspace,
};

const STORE_FILE: &str = "context.sqlite";

static INSTANCE: LazyLock<String> = LazyLock::new(random_id);

tokio::task_local! {
    static COMMAND: ();
}

/// The call that a host sent and that its hooks know, as an extension of the caller of one that was made of it.
pub struct HostCall(pub Request);

/// Marks the calls that `work` makes in this process as coming from the command line, which no client can claim.
pub fn as_command<F: Future>(work: F) -> impl Future<Output = F::Output> {
    COMMAND.scope((), work)
}

pub(crate) struct Engine {
    pub settings: RwLock<Settings>,
    of_process: Arc<MemoryStore>,
    hits: AtomicU64,
}

pub(crate) type Injection = Arc<dyn Fn(&mut Identity) + Send + Sync>;

pub(crate) struct Settings {
    pub plugin: Plugin,
    pub store: Arc<dyn Store>,
    pub providers: Arc<BTreeMap<String, Resolver>>,
    /// A harness's changes to every identity.
    pub injections: Vec<Injection>,
}

/// Where a request came from.
pub(crate) struct Origin {
    pub kind: InvocationKind,
    pub host: Observed<Host>,
    /// The session to report if the host names none.
    pub session: Observed<Session>,
    pub placement: Placement,
}

impl Origin {
    /// A command or a script, which no agent's host stands behind.
    pub fn local(kind: InvocationKind) -> Origin {
        let (host, placement) = (Reason::UnsupportedSurface.into(), Reason::UnsupportedSurface.into());
        Origin { kind, host, session: Reason::NotProvided.into(), placement }
    }

    async fn of_call(records: &Records, request: &Request, caller: &Caller) -> Result<Origin> {
        if COMMAND.try_with(|()| ()).is_ok() {
            return Ok(Origin::local(InvocationKind::Command));
        }
        let request = caller.extensions().get().map_or(request, |HostCall(sent)| sent);
        let name = caller.info().and_then(|info| Some(info.to_object()?.str("name")?.into_owned()));
        let transport = caller.session().map(|session| match session.shared_key() {
            Some(key) => format!("{key:016x}"),
            None => format!("{}-{}", *INSTANCE, session.key()),
        });
        Ok(Origin {
            kind: InvocationKind::Mcp,
            host: name.map(Host::new).map_or(Reason::HostOmitted.into(), Observed::native),
            session: transport.map(Session::new).map_or(Reason::NotProvided.into(), Observed::derived),
            placement: lineage::place_call(records, request).await?,
        })
    }
}

/// Closes a request's handles on every path, and tells of its cancellation if it did not end by itself.
struct Closing {
    view: View,
    has_ended: bool,
}

impl Drop for Closing {
    fn drop(&mut self) {
        self.view.0.is_closed.store(true, Ordering::Relaxed);
        if !self.has_ended {
            self.view.0.cancellation.cancel();
        }
    }
}

impl Engine {
    pub fn new(plugin: Plugin) -> Engine {
        let store = Arc::new(SqliteStore::new(plugin.state_root.join(STORE_FILE)));
        let settings = Settings { plugin, store, providers: Arc::default(), injections: Vec::new() };
        Engine { settings: RwLock::new(settings), of_process: Arc::default(), hits: AtomicU64::new(0) }
    }

    /// Gives a key its provider, and tells whether it had one.
    pub fn set_provider(&self, key: &str, resolver: Resolver) -> bool {
        Arc::make_mut(&mut self.settings.write().providers).insert(key.to_owned(), resolver).is_some()
    }

    pub fn records(&self, principal: Option<&str>) -> Records {
        Records::new(self.settings.read().store.clone(), principal)
    }

    pub async fn run_call<T, Fut: Future<Output = T>>(
        &self,
        request: &Request,
        caller: &Caller,
        handler: impl FnOnce(Context) -> Fut,
    ) -> Result<T> {
        let records = self.records(caller.principal());
        let origin = Origin::of_call(&records, request, caller).await?;
        self.run(records, origin, handler).await
    }

    pub async fn run<T, Fut: Future<Output = T>>(
        &self,
        records: Records,
        origin: Origin,
        handler: impl FnOnce(Context) -> Fut,
    ) -> Result<T> {
        let (view, providers) = (self.freeze(records, origin), self.settings.read().providers.clone());
        let mut closing = Closing { view: view.clone(), has_ended: false };
        let ended = match provider::resolve(&providers, &view).await {
            Ok(values) => Ok(handler(Context { view, values: Arc::new(values) }).await),
            Err(error) => Err(error),
        };
        closing.has_ended = true;
        ended
    }

    fn freeze(&self, durable: Records, Origin { kind, host, session, placement }: Origin) -> View {
        let working_directory = || match std::env::current_dir() {
            Ok(root) if root.to_str().is_some() => Observed::derived(Workspace::new(root)),
            _ => Reason::NotProvided.into(),
        };
        let settings = self.settings.read();
        let mut identity = Identity {
            host,
            session: placement.session.map(Session::new).map_or(session, Observed::native),
            workspace: placement
                .workspace
                .map(Workspace::new)
                .map_or_else(working_directory, Observed::native),
            lineage: placement.lineage,
            plugin: Observed::derived(settings.plugin.clone()),
        };
        settings.injections.iter().for_each(|inject| inject(&mut identity));
        let hits = self.hits.fetch_add(1, Ordering::Relaxed) + 1;
        View(Arc::new(Scope {
            invocation: Invocation { id: random_id(), kind, started_at: Moment::now().to_string() },
            process: Process { instance_id: INSTANCE.clone(), pid: std::process::id(), hits },
            identity,
            durable,
            of_process: self.of_process.clone(),
            of_request: Arc::default(),
            cancellation: CancellationToken::new(),
            is_closed: false.into(),
        }))
    }
}
