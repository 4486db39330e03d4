//! The running gateway: its servers, and the endpoints in front of them.

use std::io;
use std::sync::{Arc, OnceLock};

use eraspan::client::ClientBuilder;
use eraspan::edge::{self, HttpEdge};
use eraspan::upstream::Status;
use eraspan::{Client, Json, LogLevel, Object};
use eraspan_cluster::{MayIsolate, Replicas, SharedStore};
use eraspan_edge::Identity;
use eraspan_edge::http::{Denial, Hooks, Mounts, Router};
use eraspan_edge::shutdown::SHUTDOWN_GRACE;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::access::{self, Gate, OwnUser};
use crate::admin::{self, Admin, ServerStatus};
use crate::config::{
    AccessLimits, Config, Isolation, Reader, ServerConfig, Settings, Stamps, use_setting_names,
};
use crate::pool::{Pool, Process};
use crate::reload;
use crate::routing::ServerSet;
use crate::running::Registration;
use crate::server::ManagedServer;
use crate::telemetry::{Category, Events};

/// The servers of a [`Config`], running. Clones are the same gateway.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    server_set: Arc<Mutex<ServerSet>>,
    settings: Settings,
    store: Option<SharedStore>,
    /// Made when it begins to listen, if clients authenticate.
    gate: OnceLock<Arc<Gate>>,

    stamps: Stamps,
    is_for_one_client: bool,
}

impl Gateway {
    /// Starts the servers, for any number of clients.
    pub fn start(config: Config) -> Gateway {
        Gateway::new(config, false)
    }

    /// Starts the servers for the one client on a pipe, to which every connection then belongs.
    pub fn start_for_one_client(config: Config) -> Gateway {
        Gateway::new(config, true)
    }

    fn new(config: Config, is_for_one_client: bool) -> Gateway {
        use_setting_names();
        let stamps = config.stamps.extended_to(config.files());
        let Config { servers, mut settings, is_transparent, .. } = config;
        eraspan_edge::http::allow_many_files();
        if let Some(limit) = settings.max_buffered_bytes {
            eraspan::set_max_buffered_bytes(limit);
        }
        if settings.authenticates() && !is_for_one_client {
            settings.give_providers_base_only();
        }
        let open = if is_for_one_client { SharedStore::open } else { SharedStore::join };
        let store = settings.store.as_ref().map(open);
        let servers = prepare(servers, &settings, store.as_ref(), is_for_one_client);
        let server_set =
            Arc::new(Mutex::new(ServerSet::start(servers, is_transparent, &settings, store.as_ref())));
        Gateway(Arc::new(Shared {
            server_set,
            settings,
            store,
            gate: OnceLock::new(),

            stamps,
            is_for_one_client,
        }))
    }

    /// Runs this config's servers from now on. Only the entries that changed are restarted.
    ///
    /// Calls go on meanwhile. One reload must have ended before the next begins.
    pub async fn reload(&self, config: Config) {
        let Shared { server_set, settings, store, is_for_one_client, .. } = &*self.0;
        // With no token left, the gate stays and refuses everyone.
        if self.gate().is_some_and(|gate| gate.reload(&config.settings)) {
            server_set.lock().announce_lists();
        }
        if config.settings.need_a_restart(settings) {
            let why = "the settings under \"eraspan\" have changed, and the old ones hold until a restart";
            tracing::warn!("{why}");
            self.events().record(Category::Config, LogLevel::Warning, None, why);
        }
        ServerSet::update(server_set, prepare(config.servers, settings, store.as_ref(), *is_for_one_client))
            .await;
    }

    /// Reloads with what `load` gives, whenever a file of the config changes.
    ///
    /// After an error the servers stay as they are, and only the rights that the files take away are applied.
    pub fn follow_config<E: std::fmt::Display>(
        &self,
        reader: Reader,
        load: impl Fn(&Reader) -> Result<Config, E> + Send + 'static,
    ) {
        let load =
            move || load(&reader).map_err(|why| (why.to_string(), reader.read_access_limits().map(Box::new)));
        let (mut configs, gateway) = (reload::follow(&self.0.stamps, load), Arc::downgrade(&self.0));
        tokio::spawn(async move {
            while let (Some(config), Some(gateway)) = (configs.recv().await, gateway.upgrade().map(Gateway)) {
                match config {
                    Ok(config) => gateway.reload(config).await,
                    Err((why, limits)) => gateway.reject_config(&why, limits),
                }
            }
        });
    }

    fn reject_config(&self, why: &str, limits: Option<Box<AccessLimits>>) {
        let access = match (self.gate(), limits) {
            (None, _) => "",
            (Some(_), None) => {
                "; its \"auth\" cannot be made out, so every earlier token and rule still holds"
            }
            (Some(gate), Some(limits)) => {
                if gate.restrict(*limits) {
                    self.0.server_set.lock().announce_lists();
                }
                "; the tokens and rights that it takes away are revoked, as are the servers of any rule that can \
                 no longer be made out, and it grants no new ones"
            }
        };
        let why = format!("the config was not reloaded, and the servers stay as they are: {why}{access}");
        tracing::error!("{why}");
        self.events().record(Category::Config, LogLevel::Error, None, &why);
    }

    fn gate(&self) -> Option<&Gate> {
        self.0.gate.get().map(|gate| &**gate)
    }

    fn events(&self) -> Events {
        self.0.server_set.lock().facilities.events.clone()
    }

    fn servers(&self) -> Arc<[Arc<ManagedServer>]> {
        self.0.server_set.lock().servers.clone()
    }

    /// Whether one of the servers at this mount may give a client of this identity a process of its own.
    fn may_isolate(&self, mount: &str, identity: &Identity) -> bool {
        let only = mount.strip_prefix("/servers/");
        self.servers().iter().any(|server| {
            only.is_none_or(|name| name == server.name)
                && server.pool().is_some_and(Pool::may_isolate_sessions)
                && access::may_use_server(&identity.extensions, &server.name)
        })
    }

    /// Serves `/mcp`, `/sse` and each server's own endpoints, until `shutdown` completes, and stops the servers.
    pub async fn serve_http(
        &self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let (gateway, settings) = (self.clone(), &self.0.settings);
        let mut edge = HttpEdge::new(settings.edge.clone(), settings.http.clone()).ready_when(move || {
            !gateway.servers().iter().any(|server| server.pool().is_some_and(Pool::is_in_first_start))
        });
        let mut hooks =
            Hooks { tls: settings.tls.clone().map(|tls| tls.0), withholds_head: true, ..Hooks::default() };
        let is_open_to_all = settings.http.allow_anonymous || settings.authenticates();
        if !is_open_to_all && let Some(own_user) = OwnUser::for_listener(&listener) {
            hooks.connection_check = Some(Box::new(move |stream| match own_user.admits(stream) {
                true => Ok(()),
                false => Err(Denial::new(http::StatusCode::FORBIDDEN, OwnUser::REFUSAL)),
            }));
        }
        if let Some(store) = &self.0.store {
            // So that the first requests are not refused by a store that is up.
            store.settle().await;
            if let Some(backplane) = store.backplane() {
                let gateway = self.clone();
                let may_isolate: MayIsolate =
                    Box::new(move |mount, identity| gateway.may_isolate(mount, identity));
                let replicas =
                    Replicas::new(backplane, store.key(), store.fallbacks(), &settings.edge, may_isolate);
                let replicas = replicas.map_err(io::Error::other)?;
                _ = self.0.server_set.lock().facilities.tasks.replica.set(replicas.label().replica);
                hooks.router = Some(Arc::new(replicas));
            }
        }
        let rotating = self.0.store.as_ref().filter(|store| !store.fallbacks().is_empty());
        let _resealing =
            rotating.map(|store| AbortOnDropHandle::new(tokio::spawn(store.credentials().reseal())));
        let mut _forgetting = None;
        if settings.authenticates() {
            let (address, timeout) = (listener.local_addr()?, settings.edge.session_idle_timeout);
            let gate = self
                .0
                .gate
                .get_or_init(|| Arc::new(Gate::new(settings, address, self.0.store.as_ref())))
                .clone();
            hooks.gate = Some(gate.clone());
            _forgetting =
                Some(AbortOnDropHandle::new(tokio::spawn(async move { gate.forget_idle(timeout).await })));
        }
        let admin = Arc::new(Admin {
            server_set: self.0.server_set.clone(),
            gate: self.0.gate.get().cloned(),
            store: self.0.store.clone(),
            hooks: OnceLock::new(),
        });
        hooks.pages = Some(Box::new(move |page| Box::pin(admin::respond(admin.clone(), page))));
        hooks.install(&mut edge);
        self.0.server_set.lock().mount(Mounts::of(&edge));
        let ((stop, to_stop), (serving, served)) = (oneshot::channel(), oneshot::channel::<()>());
        let serve = async {
            let _serving = serving;
            // Taken before the sessions end, which would drop theirs with nobody waiting for them.
            let shutdown = async {
                shutdown.await;
                _ = stop.send(self.close_pools());
            };
            edge.serve(listener, shutdown).await
        };
        let stop = async {
            let upstreams = to_stop.await.unwrap_or_default();
            // The edge waits a little longer, so a call that is cut off still gets its error.
            _ = tokio::time::timeout(SHUTDOWN_GRACE, served).await;
            tokio::join!(join_all(upstreams.iter().map(|upstream| upstream.stop())), self.stop());
        };
        tokio::join!(serve, stop).0
    }

    /// Serves one client until its input ends and its replies are written.
    pub async fn serve_streams(
        &self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let root = self.0.server_set.lock().root_service();
        edge::serve_streams(root, self.0.settings.edge.clone(), input, output).await
    }

    /// A client in this process, of what `/mcp` serves.
    pub fn client(&self, builder: ClientBuilder) -> Client {
        builder.attach(self.0.server_set.lock().root_service())
    }

    /// Waits until every server has started or failed, and says how each is doing for such a client.
    pub async fn survey(&self, client: &ClientBuilder) -> Vec<ServerStatus> {
        join_all(self.servers().iter().map(|server| ServerStatus::survey(server, client.clone()))).await
    }

    /// Lets `eraspan ps` see it, until the result is dropped. `url` is where it listens, if it does.
    pub fn register(&self, url: Option<String>) -> Option<Registration> {
        let gateway = Arc::downgrade(&self.0);
        let opened = Registration::open(move || Some(Gateway(gateway.upgrade()?).report(url.as_deref())));
        opened.inspect_err(|error| tracing::debug!("`eraspan ps` will not see this gateway: {error}")).ok()
    }

    fn report(&self, url: Option<&str>) -> Object {
        let line = |server: &Arc<ManagedServer>| {
            let status = Object::new()
                .with("name", server.name.as_str())
                .with("state", ServerStatus::of(server).state);
            status.with("calls", server.meter.calls()).with("errors", server.meter.errors())
        };
        let folder = std::env::current_dir().ok();
        Object::new()
            .with("pid", u64::from(std::process::id()))
            .with("version", env!("CARGO_PKG_VERSION"))
            .with("url", url.map_or(Json::NULL, Json::from))
            .with("folder", folder.map_or(Json::NULL, |folder| Json::from(&*folder.to_string_lossy())))
            .with("clients", self.events().activity().clients())
            .with("servers", Json::array(self.servers().iter().map(line)))
    }

    /// Whether every server has failed.
    pub fn is_down(&self) -> bool {
        let servers = self.servers();
        !servers.is_empty() && servers.iter().all(|server| matches!(server.status(), Status::Failed(_)))
    }

    /// Stops every child and ends every upstream session.
    pub async fn stop(&self) {
        let retiring = {
            let server_set = self.0.server_set.lock();
            server_set.stopping.cancel();
            server_set.retiring.close();
            server_set.retiring.clone()
        };
        let upstreams = self.close_pools();
        tokio::join!(join_all(upstreams.iter().map(|upstream| upstream.stop())), retiring.wait());
    }

    fn close_pools(&self) -> Vec<Arc<Process>> {
        self.servers().iter().flat_map(|server| server.close()).collect()
    }
}

/// Gives each server what comes from the gateway, and not from its entry.
fn prepare(
    mut servers: Vec<ServerConfig>,
    settings: &Settings,
    store: Option<&SharedStore>,
    is_for_one_client: bool,
) -> Vec<ServerConfig> {
    for server in &mut servers {
        if is_for_one_client {
            server.isolation = Isolation::Shared;
        } else if settings.authenticates() {
            server.inherit_base_only();
        }
        if let Ok(options) = &mut server.options {
            settings.apply_to(options);
            options.exclusive |= is_for_one_client;
            // A config's own store would be a further connection with each reload.
            if let Some((oauth, store)) = options.oauth.as_mut().zip(store) {
                oauth.store = Arc::new(store.credentials());
            }
        }
    }
    servers
}
