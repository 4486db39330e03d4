//! Gives a call its process, which is adopted or started if the caller has none yet.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use eraspan::upstream::Lease;
use eraspan::{Caller, Error, ErrorKind, InputRound, Json, Request, Result, method};
use eraspan_core::caller::known_client;
use eraspan_upstream::{Declaration, RootsGuard};

use super::owner::Owner;
use super::roots::Project;
use super::{Pool, Process, open_rounds};
use crate::access;

/// `maxSessions` bounds the sessions, and `maxChildren` the children. This bounds the other upstream sessions.
const MAX_PROCESSES: usize = 10_000;

/// A logical call's hold on one process. Idle stops and reloads wait until it is dropped.
pub(crate) struct ProcessLease {
    /// Weak, so that a process still ends with its client or its principal.
    pub(super) process: Weak<Process>,
    /// The name or URI of the request, which its retries repeat.
    pub(super) target: Option<Json>,
    pub(super) roots: Option<RootsGuard>,
    _lease: Lease,
}

/// What a call has leased, as an extension of its caller. It is weak, since a process may keep that caller.
pub(super) enum Binding {
    Process(Weak<Process>),
    /// The same, for a request that was let in while its process was nobody's project.
    BeforeRoots(Weak<Process>),
    Failure(Error),
}

/// What a process is needed for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A call, get or read, during which a modern client can be asked a question.
    CallThatCanAsk,
    OtherRequest,
    /// Its sender would not see an error.
    Notification,
}

impl ProcessLease {
    pub(super) fn new(process: &Arc<Process>) -> ProcessLease {
        process.touch();
        ProcessLease { process: Arc::downgrade(process), target: None, roots: None, _lease: process.lease() }
    }

    /// The same caller, whose requests go to the leased process.
    pub fn bind(&self, caller: &Caller) -> Caller {
        let process = self.process.clone();
        if self.target.is_some() && process.upgrade().is_some_and(|process| process.may_get_project()) {
            caller.with_extension(Binding::BeforeRoots(process))
        } else {
            caller.with_extension(Binding::Process(process))
        }
    }
}

/// The same caller, whose requests the pool fails with this error. The layers then count it like any other failure.
pub(crate) fn bind_failure(caller: &Caller, error: Error) -> Caller {
    caller.with_extension(Binding::Failure(error))
}

impl Pool {
    /// The lease of a retry's earlier round, which may be from before a reload, or one on a process that is in use.
    pub fn lease_at_once(&self, request: &Request, caller: &Caller) -> Option<ProcessLease> {
        let mut lease = self.open_rounds.take(request, caller).or_else(|| {
            let process = self.own_process(caller)?;
            (process.is_used() && !self.may_need_roots(&process, caller)).then(|| ProcessLease::new(&process))
        })?;
        lease.target = open_rounds::target_of(request);
        Some(lease)
    }

    /// Leases the caller's process, and first gives it the caller's roots if the server wants them.
    pub async fn lease(&self, request: &Request, caller: &Caller) -> Result<ProcessLease> {
        let can_ask = method::target_key(request.method()).is_some();
        let purpose = if can_ask { Purpose::CallThatCanAsk } else { Purpose::OtherRequest };
        let mut lease = self.acquire(caller, purpose).await?;
        lease.target = open_rounds::target_of(request);
        Ok(lease)
    }

    /// Keeps a lease until the round's retry comes, or until its questions expire.
    pub fn keep_for_retry(&self, lease: ProcessLease, round: &InputRound, caller: &Caller) {
        self.open_rounds.keep(lease, round.state(), caller, self.options.input_timeout);
    }

    pub(super) async fn acquire(&self, caller: &Caller, purpose: Purpose) -> Result<ProcessLease> {
        let _first = self.wait_for_first_start(caller).await?;
        let owner = self.owner_of(caller);
        let project = self.project_of(&owner, caller, purpose).await?;
        let process = match owner {
            Owner::Everyone => self.only_process(caller).await?,
            owner => self.process_of(owner, project.as_ref(), caller, purpose)?,
        };
        process.has_had_call.store(true, Relaxed);
        let mut lease = ProcessLease::new(&process);
        lease.roots = self.deliver_roots(&process, project, caller, purpose).await?;
        Ok(lease)
    }

    /// Who shares a process depends on the server's era, which only a start can tell.
    ///
    /// The lease keeps a reload from stopping the spare before the caller has adopted it.
    async fn wait_for_first_start(&self, caller: &Caller) -> Result<Option<Lease>> {
        if self.catalogue.has_started() || self.own_process(caller).is_some() {
            return Ok(None);
        }
        let spare = self.spare_for(caller).await?;
        let lease = spare.lease();
        spare.has_had_call.store(true, Relaxed);
        spare.ready().await?;
        Ok(Some(lease))
    }

    fn process_of(
        &self,
        owner: Owner,
        project: Option<&Project>,
        caller: &Caller,
        purpose: Purpose,
    ) -> Result<Arc<Process>> {
        // Declared before the lock, so that it is dropped after it.
        let mut dropped;
        let mut processes = self.processes.lock();
        // A reload may have stopped them while this call waited for its roots.
        dropped = processes.take_owned(&owner, |process| process.is_stopping());
        let own = processes.of(&owner);
        if let Some(process) = project.map_or(own.last(), |project| project.choose(own)).cloned() {
            let latest = processes.take_owned(&owner, |own| Arc::ptr_eq(own, &process));
            processes.owned.entry(owner).or_default().extend(latest);
            return Ok(process);
        }
        if let Some(why) = processes.take_notice(&owner, project, purpose) {
            return Err(self.error(ErrorKind::Unreachable, &why));
        }
        if caller.session().is_none() && processes.all().count() >= MAX_PROCESSES {
            let why = format!(
                "it has {MAX_PROCESSES} upstream sessions already; try again when some have been idle for 30 s"
            );
            return Err(self.error(ErrorKind::Internal, &why));
        }
        let declaration = self.declaration_for(&owner, caller);
        let process = self
            .take_spare(&mut processes, &declaration, &mut dropped)
            .unwrap_or_else(|| self.start_process(Some(declaration.clone()), true, Some(owner.clone())));
        process.assign(owner.clone(), caller);
        if self.has_projects(&owner, caller) {
            process.expect_project(project);
        }
        processes.last_declaration = Some(declaration);
        let is_first = processes.of(&owner).is_empty();
        processes.owned.entry(owner.clone()).or_default().push(process.clone());
        let new_principal = process.principal().filter(|name| processes.principals.insert(Arc::clone(name)));
        drop(processes);
        drop(dropped);

        if let Some(principal) = new_principal.cloned() {
            let pool = self.me.clone();
            access::on_forgotten(caller, move || {
                if let Some(pool) = pool.upgrade() {
                    pool.forget(&principal);
                }
            });
        }
        if let Some(session) = caller.session().filter(|_| process.client().is_some()) {
            session.pin();
        }
        if is_first && let Some(client) = process.client() {
            let pool = self.me.clone();
            client.on_end(move || {
                let process = pool.upgrade().and_then(|pool| pool.processes.lock().owned.remove(&owner));
                drop(process);
            });
        }
        Ok(process)
    }

    fn forget(&self, principal: &Arc<str>) {
        let mut processes = self.processes.lock();
        processes.principals.remove(principal);
        let is_its = |own: &[Arc<Process>]| own.iter().any(|process| process.principal() == Some(principal));
        let dropped: Vec<_> = processes.owned.extract_if(|_, own| is_its(own)).collect();
        drop(processes);
        drop(dropped);
    }

    /// The process that everyone shares, or that a gateway runs for its one client.
    ///
    /// A modern client declares capabilities in each request, and may have declared fewer when it only listed. A legacy
    /// server hears them once, so it is started again if those of the first call differ.
    async fn only_process(&self, caller: &Caller) -> Result<Arc<Process>> {
        let current = || self.own_process(caller).ok_or_else(|| self.stopped());
        let process = current()?;
        let is_modern_client = known_client(caller).is_some() && caller.session().is_none();
        if !self.options.exclusive || !is_modern_client || process.has_had_call.load(Relaxed) {
            return Ok(process);
        }
        let declaration = Declaration::of_client(caller, &self.options);
        if process.variant().is_none_or(|variant| variant == declaration.variant()) {
            return Ok(process);
        }
        let _lease = process.lease();
        if !process.is_asleep() {
            process.ready().await?;
        }
        let process = current()?;
        if self.is_modern() || process.has_had_call.load(Relaxed) {
            return Ok(process);
        }
        let replacement = self.start_process(None, true, Some(Owner::Everyone));
        replacement.claim(caller);
        let _replaced = self.processes.lock().owned.insert(Owner::Everyone, vec![replacement.clone()]);
        Ok(replacement)
    }

    pub(super) fn error(&self, kind: ErrorKind, why: &str) -> Error {
        Error::new(kind, format!("server \"{}\": {why}", self.reporter.server()))
    }

    pub(super) fn stopped(&self) -> Error {
        self.error(ErrorKind::Unreachable, "its process was stopped, and the request did not run")
    }
}
