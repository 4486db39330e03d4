//! The routing tables of one principal, or of one client that has a process of its own.

use std::borrow::Cow;
use std::sync::Arc;

use eraspan::upstream::Listing;
use eraspan::{Caller, Error, ErrorKind, ListKind, Outcome, Request, Result, Service, code};
use eraspan_core::time_slice;
use eraspan_upstream::Deadline;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use parking_lot::{Mutex, MutexGuard};

use super::app_views::views_in;
use super::links::LinkSources;
use super::search::Snapshots;
use super::staleness::{Readings, is_late};
use super::table::{Route, Table};
use crate::config::Settings;
use crate::config::rules::Item;
use crate::layers::retarget;
use crate::names::{Naming, claimants};
use crate::server::ManagedServer;
use crate::telemetry::Category;
use crate::{access, apps};

/// Naming this many items takes a millisecond or two.
const MANY_ITEMS: usize = 1_000;

pub(super) struct View {
    pub members: Vec<Member>,
    /// The place of the one configured server, if there is no other.
    pub only: Option<usize>,
    pub link_sources: Arc<LinkSources>,
    pub settings: ViewSettings,
    pub snapshots: Snapshots,
    /// One for each kind of list, and then the tools for clients that show apps.
    ///
    /// A client's view shares each table with its principal's, until their lists differ.
    tables: Vec<Mutex<Arc<Table>>>,
    /// Held while lists are entered on another thread, so that those who want the same lists share the work.
    entering: tokio::sync::Mutex<()>,
}

/// The gateway's settings that bear on a view.
#[derive(Clone, Copy)]
pub(super) struct ViewSettings {
    pub max_name_length: usize,
    /// Whether a known host gets names that leave room for its own prefix.
    pub fits_names: bool,
    pub waits_for_servers: bool,
    pub has_replicas: bool,
}

impl ViewSettings {
    pub fn of(settings: &Settings, has_replicas: bool) -> ViewSettings {
        ViewSettings {
            max_name_length: settings.max_name_length,
            fits_names: !settings.names_max_name_length(),
            waits_for_servers: settings.waits_for_servers,
            has_replicas,
        }
    }
}

#[derive(Clone)]
pub(super) struct Member {
    pub server: Arc<ManagedServer>,
    pub naming: Arc<Naming>,
    pub readings: Readings,
}

/// How long a request waits for a server's description or list. After that, what was last known is used.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    /// Hardly at all, since the request is probably for another server.
    Routing,
    /// As long as a host waits without harm.
    List,
    /// Until the server has answered or failed.
    Full,
}

/// A server's list, or nothing if it offers none.
pub(super) type Listed = Result<Option<Arc<Listing>>>;

/// The tables that one reload has rearranged, so that views which shared a table go on sharing one.
#[derive(Default)]
pub(super) struct Rearranged(Vec<(Arc<Table>, Arc<Table>)>);

impl Rearranged {
    fn of(&mut self, table: &Arc<Table>, origins: &[Option<usize>]) -> Arc<Table> {
        if let Some((_, new)) = self.0.iter().find(|(old, _)| Arc::ptr_eq(old, table)) {
            return new.clone();
        }
        let new = Arc::new(table.rearranged(origins));
        if Arc::strong_count(table) > 1 {
            self.0.push((table.clone(), new.clone()));
        }
        new
    }
}

impl View {
    /// Each name in `earlier` keeps its owner, if that is among these servers.
    pub fn new(
        servers: &[Arc<ManagedServer>],
        settings: ViewSettings,
        earlier: Option<&View>,
        rearranged: &mut Rearranged,
    ) -> View {
        let origin = |new: &Arc<ManagedServer>| {
            let is_same = |Member { server: old, .. }: &Member| {
                (&old.name, &old.prefix, old.is_builtin()) == (&new.name, &new.prefix, new.is_builtin())
            };
            earlier?.members.iter().position(is_same)
        };
        let origins: Vec<Option<usize>> = servers.iter().map(origin).collect();
        let tables: Vec<Arc<Table>> = match earlier {
            Some(earlier) => {
                earlier.tables.iter().map(|table| rearranged.of(&table.lock(), &origins)).collect()
            }
            None => {
                let tables = ListKind::ALL.iter().map(|kind| Table::new(*kind, servers.len()));
                tables.chain([Table::for_apps(servers.len())]).map(Arc::new).collect()
            }
        };
        let member = |server: &Arc<ManagedServer>| Member {
            naming: Arc::new(Naming::new(&server.name, &server.prefix, settings.max_name_length)),
            server: server.clone(),
            readings: Readings::default(),
        };
        let configured: Vec<usize> =
            (0..servers.len()).filter(|server| !servers[*server].is_builtin()).collect();
        View {
            members: servers.iter().map(member).collect(),
            only: if let [only] = configured[..] { Some(only) } else { None },
            link_sources: earlier.map(|earlier| earlier.link_sources.clone()).unwrap_or_default(),
            settings,
            snapshots: Snapshots::default(),
            tables: tables.into_iter().map(Mutex::new).collect(),
            entering: tokio::sync::Mutex::default(),
        }
    }

    /// A view that starts with the same names as this one.
    pub fn fork(&self) -> View {
        View {
            members: self.members.clone(),
            only: self.only,
            link_sources: self.link_sources.clone(),
            settings: self.settings,
            snapshots: Snapshots::default(),
            tables: self.tables.iter().map(|table| Mutex::new(table.lock().clone())).collect(),
            entering: tokio::sync::Mutex::default(),
        }
    }

    /// How long an opening or a list waits.
    pub fn list_wait(&self) -> Wait {
        if self.settings.waits_for_servers { Wait::Full } else { Wait::List }
    }

    /// The same caller, for which this server's pool waits no longer than that.
    pub fn with_deadline<'a>(&self, server: usize, wait: Wait, caller: &'a Caller) -> Cow<'a, Caller> {
        let deadline = match wait {
            Wait::Routing => Deadline::for_routing(),
            Wait::List => Deadline::for_list(self.members[server].server.list_timeout),
            Wait::Full => return Cow::Borrowed(caller),
        };
        Cow::Owned(caller.with_extension(deadline))
    }

    /// The servers that this caller may use.
    pub fn allowed(&self, caller: &Caller) -> impl Iterator<Item = usize> {
        (0..self.members.len()).filter(|server| self.allows(*server, caller))
    }

    /// A principal's tokens can differ in their scopes, so the tables may hold what this caller must not get.
    pub fn allows(&self, server: usize, caller: &Caller) -> bool {
        access::allows(caller, &self.members[server].server.name, &Item::Basics)
    }

    pub fn allows_item(&self, kind: ListKind, route: &Route, caller: &Caller) -> bool {
        access::allows(caller, &self.members[route.server].server.name, &Item::listed(kind, &*route.key))
    }

    /// A server's stack.
    pub fn service(&self, server: usize, caller: &Caller) -> Result<&dyn Service> {
        if !self.allows(server, caller) {
            return Err(Error::new(ErrorKind::Internal, "this token may not use the server that was chosen"));
        }
        Ok(&*self.members[server].server.current().stack)
    }

    /// Sends a request under the server's own name for its item. The stack refuses what the caller may not use.
    pub async fn call(&self, route: &Route, mut request: Request, caller: &Caller) -> Result<Outcome> {
        let server = self.members[route.server].server.current();
        let caller = retarget(&mut request, &route.key, caller, server.has_context());
        server.stack.call(request, &caller).await
    }

    pub fn table(&self, kind: ListKind) -> MutexGuard<'_, Arc<Table>> {
        self.tables[kind as usize].lock()
    }

    /// The table of this caller's lists.
    pub fn table_for(&self, kind: ListKind, caller: &Caller) -> MutexGuard<'_, Arc<Table>> {
        let is_for_apps = kind == ListKind::Tools && apps::are_shown_by(caller);
        self.tables[if is_for_apps { ListKind::ALL.len() } else { kind as usize }].lock()
    }

    /// Reads these servers' lists side by side, for [`View::enter`].
    pub async fn read_lists(
        &self,
        kind: ListKind,
        servers: &[usize],
        request: Option<&Request>,
        wait: Wait,
        caller: &Caller,
    ) -> Vec<Listed> {
        let change_counts: Vec<u64> = servers.iter().map(|server| self.change_count(kind, *server)).collect();
        let lists = self.read_from_servers(kind, servers, request, wait, caller).await;
        if self.only.is_none() && self.have_new_views(kind, servers, &lists, caller) {
            Box::pin(self.name_views(Wait::Routing, caller)).await;
        }
        if self.are_long_to_enter(kind, servers, &lists, caller) {
            Box::pin(self.enter_off_thread(kind, servers, &lists, caller)).await;
        }
        for ((server, listed), change_count) in servers.iter().zip(&lists).zip(change_counts) {
            if self.allows(*server, caller) && !is_late(listed) {
                self.note_reading(kind, *server, change_count);
            }
        }
        lists
    }

    pub async fn read_from_servers(
        &self,
        kind: ListKind,
        servers: &[usize],
        request: Option<&Request>,
        wait: Wait,
        caller: &Caller,
    ) -> Vec<Listed> {
        let read = async |server: &usize| {
            self.read_list(kind, *server, request, &self.with_deadline(*server, wait, caller)).await
        };
        join_all(servers.iter().map(read)).await
    }

    /// The list that was read. A server that is down keeps the URIs of its catalogue, so that no other gets them.
    pub fn known_list(&self, kind: ListKind, server: usize, listed: &Listed) -> Option<Arc<Listing>> {
        match listed {
            Ok(listing) => listing.clone(),
            Err(_) if kind.capability() != "resources" || self.table(kind).knows(server) => None,
            Err(_) => self.members[server].server.last_listed(kind),
        }
    }

    /// Whether a name that no list has would lead to another server than this one.
    pub fn is_taken(&self, kind: ListKind, server: usize, name: &str) -> bool {
        let mut others = self.members.iter().enumerate().filter(|(other, _)| *other != server);
        match kind {
            ListKind::Tools => others.any(|(_, other)| other.naming.has_prefix_of(name)),
            ListKind::Prompts => false,
            _ => {
                let is_anothers_link = |source| source != server && self.has_resources(source) != Some(false);
                name == super::instructions::URI
                    || others.any(|(_, other)| other.naming.strip_alias(name).is_some())
                    || self.source_of(name).is_some_and(is_anothers_link)
            }
        }
    }

    /// Enters lists in the config's order. Other callers' lists may differ, so the table is returned still locked.
    pub fn enter(
        &self,
        kind: ListKind,
        servers: &[usize],
        lists: &[Listed],
        caller: &Caller,
    ) -> MutexGuard<'_, Arc<Table>> {
        let known =
            |(server, listed): (&usize, &Listed)| Some((*server, self.known_list(kind, *server, listed)?));
        let known: Vec<_> = servers.iter().zip(lists).filter_map(known).collect();
        let mut table = self.table_for(kind, caller);
        for (server, listing) in &known {
            if table.has(*server, listing) {
                continue;
            }
            // Where both are locked, the table of tools is locked first.
            if kind == ListKind::Tools {
                self.claim_views(*server, &views_in(kind, listing));
            }
            let view_name =
                |view: &str| self.table(ListKind::Resources).name_of(*server, view).map(String::from);
            let (naming, is_taken) =
                (&self.members[*server].naming, |name: &str| self.is_taken(kind, *server, name));
            Arc::make_mut(&mut table).update(*server, naming, listing, &is_taken, &view_name);
        }
        if table.has_unsettled_app_names() && servers.len() == self.allowed(caller).count() {
            let is_hidden = |server: usize, tool: &str| self.members[server].server.hides_tool(tool);
            let contested = Arc::make_mut(&mut table).settle_app_names(&is_hidden);
            if !contested.is_empty() {
                tracing::warn!(
                    "apps cannot call these tools through /mcp, since several servers have them: {:.900}; connect the host \
                     to /servers/<name>/mcp for such a server",
                    eraspan_core::printable(&contested.join(", "))
                );
            }
        }
        table
    }

    fn are_long_to_enter(
        &self,
        kind: ListKind,
        servers: &[usize],
        lists: &[Listed],
        caller: &Caller,
    ) -> bool {
        let table = self.table_for(kind, caller);
        let new_items = servers.iter().zip(lists).map(|(server, listed)| match listed {
            Ok(Some(listing)) if !table.has(*server, listing) => listing.entries().len(),
            _ => 0,
        });
        new_items.sum::<usize>() >= MANY_ITEMS
    }

    /// Enters lists into a copy of the tables, and keeps the result unless the same tables have changed meanwhile.
    ///
    /// Either way [`View::enter`] must follow, which usually finds nothing left to do.
    async fn enter_off_thread(&self, kind: ListKind, servers: &[usize], lists: &[Listed], caller: &Caller) {
        let _entering = self.entering.lock().await;
        if !self.are_long_to_enter(kind, servers, lists, caller) {
            return;
        }
        let tables_of =
            |view: &View| view.tables.iter().map(|table| table.lock().clone()).collect::<Vec<_>>();
        let (copy, servers, lists, caller) = (self.fork(), servers.to_vec(), lists.to_vec(), caller.clone());
        let before = tables_of(&copy);
        let enter = move || {
            drop(copy.enter(kind, &servers, &lists, &caller));
            tables_of(&copy)
        };
        let after = time_slice::off_thread(enter).await;
        // The tables of tools are locked first, as in `enter`.
        let order = [ListKind::ALL.len(), ListKind::Tools as usize];
        let order = order.into_iter().chain((0..ListKind::ALL.len()).filter(|place| !order.contains(place)));
        let changed = order.filter(|place| !Arc::ptr_eq(&before[*place], &after[*place]));
        let mut locked: Vec<_> = changed.map(|place| (place, self.tables[place].lock())).collect();
        if locked.iter().all(|(place, table)| Arc::ptr_eq(table, &before[*place])) {
            locked.iter_mut().for_each(|(place, table)| **table = after[*place].clone());
        }
    }

    async fn read_list(
        &self,
        kind: ListKind,
        server: usize,
        request: Option<&Request>,
        caller: &Caller,
    ) -> Listed {
        if !self.allows(server, caller) {
            return Ok(None);
        }
        let service = self.service(server, caller)?;
        if service.describe(caller).await?.capability(kind.capability()).is_none() {
            return Ok(None);
        }
        let server = &self.members[server].server;
        let (name, method, wait_limit) = (&server.name, kind.method(), server.startup_timeout());
        let late = |_| {
            let why = format!(
                "server \"{name}\": it did not answer {method} within startupTimeout ({wait_limit:?})"
            );
            tracing::error!("{}", eraspan_core::printable(&why));
            server.meter.reporter.of(caller).report(Category::Protocol, eraspan::LogLevel::Error, &why);
            Error::new(ErrorKind::Timeout, why)
        };
        // Even a command does not wait a whole callTimeout for a server that hangs.
        let listed =
            tokio::time::timeout(wait_limit, service.list(kind, request, caller)).await.map_err(late)?;
        match listed.as_ref().err().and_then(Error::rpc) {
            // One capability stands for resources and templates, and many servers have only one of them.
            Some(error) if error.code() == code::METHOD_NOT_FOUND && kind.capability() == "resources" => {
                Ok(None)
            }
            Some(error) => Err(Error::new(
                ErrorKind::Protocol,
                format!("server \"{name}\": it answered {method} with {error}"),
            )),
            None => listed.map(Some),
        }
    }

    /// Where a tool's or prompt's name leads. Lists are read only if it is not known yet.
    pub async fn route_name(&self, kind: ListKind, name: &str, caller: &Caller) -> Result<Route> {
        let known = self.table_for(kind, caller).route(name);
        match known {
            Some(route) => Ok(route),
            None => Box::pin(self.look_for_name(kind, name, caller)).await,
        }
    }

    async fn look_for_name(&self, kind: ListKind, name: &str, caller: &Caller) -> Result<Route> {
        let (owners, servers) =
            claimants(&self.members.iter().map(|member| &*member.naming).collect::<Vec<_>>(), name);
        // An app's tool has no prefix, so any server may have it.
        let may_be_an_apps = kind == ListKind::Tools && apps::are_shown_by(caller);
        let servers = if may_be_an_apps { self.allowed(caller).collect() } else { servers };
        if servers.len() > 1 || owners.is_empty() {
            let wait = if self.settings.waits_for_servers || owners.is_empty() {
                self.list_wait()
            } else {
                Wait::Routing
            };
            let lists = self.read_lists(kind, &servers, None, wait, caller).await;
            if let Some(route) = self.enter(kind, &servers, &lists, caller).route(name) {
                return Ok(route);
            }
        }
        // The call is for one of these, so each is waited for in full, but only until one has the name.
        let read =
            async |owner: &usize| (*owner, self.read_lists(kind, &[*owner], None, Wait::Full, caller).await);
        let (mut readings, mut failure): (FuturesUnordered<_>, _) = (owners.iter().map(read).collect(), None);
        while let Some((owner, lists)) = readings.next().await {
            if let Some(route) = self.enter(kind, &[owner], &lists, caller).route(name) {
                return Ok(route);
            }
            failure = failure.or(lists.into_iter().find_map(Result::err));
        }
        // What a server has is not known to one who may not use it, so its prefix must tell which scope is missing.
        if let [only] = owners[..] {
            access::demand(caller, &self.members[only].server.name, &Item::Basics);
        }
        Err(failure.unwrap_or_else(|| Error::unknown_item(kind, name)))
    }
}
