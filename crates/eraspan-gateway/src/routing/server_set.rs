//! The servers that are running, and how a new config changes them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use eraspan::{LogLevel, Service};
use eraspan_cluster::SharedStore;
use eraspan_core::printable;
use eraspan_core::time_slice::{self, TimeSlice};
use eraspan_edge::http::Mounts;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::combined::Combined;
use super::endpoint::Endpoint;
use super::search::{Search, UnwrapCalls};
use super::view::ViewSettings;
use crate::config::{Builtin, ServerConfig, Settings};
use crate::pool::PoolSet;
use crate::server::{Facilities, LoadedServer, ManagedServer};
use crate::tasks::{Ids, TaskTable, Tasks};
use crate::telemetry::{Category, Events};
use crate::{builtins, context};

/// How long the calls of a server that was removed may go on. No retry can reach it any more.
const REMOVAL_GRACE: Duration = Duration::from_secs(30);
/// How long a replaced process may run. Each retry renews a lease, so without it a client could keep old secrets in use.
const REPLACEMENT_GRACE: Duration = Duration::from_secs(3600);

pub(crate) struct ServerSet {
    /// In the config's order.
    pub servers: Arc<[Arc<ManagedServer>]>,
    /// The endpoint of `/mcp` and stdio.
    pub root: Arc<Endpoint>,
    /// There is none where one server is transparent.
    combined: Option<Arc<Combined>>,
    search: Option<Arc<Search>>,
    own_endpoints: HashMap<String, Arc<Endpoint>>,
    mounts: Option<Mounts>,
    pub facilities: Facilities,
    /// The stops of servers that are no longer in the config.
    pub retiring: TaskTracker,
    /// Cuts their grace short.
    pub stopping: CancellationToken,
}

fn base(name: &str) -> String {
    format!("/servers/{name}")
}

fn own_endpoint(server: &ManagedServer, facilities: &Facilities) -> Arc<Endpoint> {
    let tasks = Tasks::new(&base(&server.name), false, &facilities.tasks);
    Endpoint::new(server.stack.clone(), tasks, facilities.events.activity())
}

impl ServerSet {
    pub fn start(
        configs: Vec<ServerConfig>,
        is_transparent: bool,
        settings: &Settings,
        store: Option<&SharedStore>,
    ) -> ServerSet {
        let runtime = context::runtime(&settings.providers, store);
        let events = Events::new(!settings.authenticates());
        let pools = PoolSet::new(settings.catalogue_folder.clone().filter(|_| !is_transparent));
        let tasks = TaskTable::new(Ids::new(store, settings.task_key_file.clone()));
        let facilities = Facilities {
            runtime,
            events,
            pools,
            tasks,
            store: store.cloned(),
            list_timeout: settings.list_timeout,
        };
        let Facilities { runtime, events, pools, tasks, .. } = &facilities;
        let servers: Arc<[_]> = configs
            .into_iter()
            .map(|config| {
                Arc::new(ManagedServer::start(LoadedServer::load(config, pools), &facilities, None))
            })
            .collect();
        let (root, combined): (Arc<dyn Service>, _) = match &*servers {
            [only] if is_transparent => (only.stack.clone(), None),
            _ => {
                // First, so that its names are always its own and it waits for no other server.
                let builtin = builtins::server(&settings.builtins, runtime, events)
                    .map(|server| ManagedServer::builtin(builtins::NAME, server, events));
                let members = builtin.map(Arc::new).into_iter().chain(servers.iter().cloned());
                let told = settings.builtins.contains(&Builtin::Events).then(|| events.clone());
                let combined = Arc::new(Combined::new(
                    members.collect(),
                    ViewSettings::of(settings, store.is_some_and(|store| store.backplane().is_some())),
                    told,
                    pools.clone(),
                ));
                (combined.clone(), Some(combined))
            }
        };
        let search = combined.clone().zip(settings.search.as_ref()).map(|(combined, search)| {
            Arc::new(Search::new(combined, search, settings.waits_for_servers, events))
        });
        let root = search.clone().map_or(root, |search| search);
        let own_endpoints =
            servers.iter().map(|server| (server.name.clone(), own_endpoint(server, &facilities))).collect();
        let (retiring, stopping) = (TaskTracker::new(), CancellationToken::new());
        ServerSet {
            servers,
            root: Endpoint::new(root, Tasks::new("", combined.is_some(), tasks), events.activity()),
            combined,
            search,
            own_endpoints,
            mounts: None,
            facilities,
            retiring,
            stopping,
        }
    }

    /// What `/mcp` and stdio serve.
    pub fn root_service(&self) -> Arc<dyn Service> {
        match self.search.clone() {
            Some(search) => Arc::new(UnwrapCalls { search, endpoint: self.root.clone() }),
            None => self.root.clone(),
        }
    }

    /// Serves the endpoints here, now and after each change.
    pub fn mount(&mut self, mounts: Mounts) {
        mounts.add("", self.root_service());
        self.own_endpoints.iter().for_each(|(name, endpoint)| mounts.add(&base(name), endpoint.clone()));
        self.mounts = Some(mounts);
    }

    /// Tells every client to list again, since a rule has changed what it gets.
    pub fn announce_lists(&self) {
        self.own_endpoints.values().chain([&self.root]).for_each(|endpoint| endpoint.announce_lists());
    }

    /// Starts what is new or changed and stops what it replaces. Nothing else is touched.
    ///
    /// Calls go on between the steps, and reach a replaced server's successor. The lists change once, at the end.
    pub async fn update(set: &Mutex<ServerSet>, mut configs: Vec<ServerConfig>) {
        let names: Vec<String> = configs.iter().map(|config| config.name.clone()).collect();
        let (earlier, pools) = {
            let set = set.lock();
            (set.servers.clone(), set.facilities.pools.clone())
        };
        let running = earlier.clone();
        let load = move || {
            configs.retain(|config| {
                !running.iter().any(|server| server.name == config.name && server.runs(config))
            });
            configs.into_iter().map(|config| LoadedServer::load(config, &pools)).collect::<Vec<_>>()
        };
        let mut slice = TimeSlice::default();
        for loaded in time_slice::off_thread(load).await {
            slice.step().await;
            set.lock().start_server(loaded);
        }
        set.lock().finish_update(&names, &earlier);
    }

    /// Keeps the servers with these names, in this order, and routes to them if they differ from `earlier`.
    fn finish_update(&mut self, names: &[String], earlier: &[Arc<ManagedServer>]) {
        if self.stopping.is_cancelled() {
            return;
        }
        let all = self.servers.clone();
        let mut left: HashMap<&str, &Arc<ManagedServer>> =
            all.iter().map(|server| (server.name.as_str(), server)).collect();
        self.servers = names.iter().filter_map(|name| left.remove(name.as_str())).cloned().collect();
        for server in left.into_values() {
            self.note(&server.name, "it is no longer in the config, and is stopped");
            self.own_endpoints.remove(&server.name);
            self.mounts.iter().for_each(|mounts| mounts.remove(&base(&server.name)));
            self.retire(server, REMOVAL_GRACE);
        }
        if !self.servers.iter().map(Arc::as_ptr).eq(earlier.iter().map(Arc::as_ptr)) {
            match &self.combined {
                Some(combined) => {
                    combined.set_servers(&self.servers);
                    match &self.search {
                        Some(search) => self.root.replace(search.clone()),
                        None => self.root.replace(combined.clone()),
                    }
                }
                None => self.servers.iter().take(1).for_each(|only| self.root.replace(only.stack.clone())),
            }
        }
    }

    /// The new server is among `servers` at once, so that a shutdown in the middle of an update stops it too.
    fn start_server(&mut self, loaded: LoadedServer) {
        if self.stopping.is_cancelled() {
            return;
        }
        let mut servers = self.servers.to_vec();
        let place = servers.iter().position(|server| server.name == loaded.config.name);
        let replaced = place.map(|place| servers.remove(place));
        let what = if replaced.is_some() {
            "its entry changed, so it is restarted"
        } else {
            "it is new in the config"
        };
        self.note(&loaded.config.name, what);
        let server = Arc::new(ManagedServer::start(loaded, &self.facilities, replaced.as_deref()));
        servers.insert(place.unwrap_or(servers.len()), server.clone());
        self.servers = servers.into();
        if let Some(replaced) = replaced {
            _ = replaced.successor.set(server.clone());
            self.retire(&replaced, REPLACEMENT_GRACE);
        }
        match self.own_endpoints.get(&server.name) {
            Some(endpoint) => endpoint.replace(server.stack.clone()),
            None => {
                let endpoint = own_endpoint(&server, &self.facilities);
                self.mounts.iter().for_each(|mounts| mounts.add(&base(&server.name), endpoint.clone()));
                self.own_endpoints.insert(server.name.clone(), endpoint);
            }
        }
    }

    fn note(&self, server: &str, what: &str) {
        tracing::info!("server \"{}\": {what}", printable(server));
        self.facilities.events.record(Category::Config, LogLevel::Info, Some(server), what);
    }

    /// Stops each of a server's processes once its leases have ended, or after `grace`.
    fn retire(&self, server: &ManagedServer, grace: Duration) {
        for process in server.close() {
            let stopping = self.stopping.clone();
            self.retiring.spawn(async move {
                _ = tokio::time::timeout(grace, stopping.run_until_cancelled(process.leases_ended())).await;
                process.stop().await;
            });
        }
    }
}
