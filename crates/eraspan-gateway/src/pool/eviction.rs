//! Gives up idle processes, so that abandoned clients neither pile them up nor lock others out.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use eraspan::LogLevel;
use eraspan_core::{ClientKind, printable};
use eraspan_upstream::child_count;

use super::lease::Purpose;
use super::owner::Owner;
use super::roots::Project;
use super::{Pool, PoolSet, Process, Processes};
use crate::config::Isolation;
use crate::telemetry::Category;

/// After this long with no request and no stream, a client may have gone for good.
const IDLE_AFTER: Duration = Duration::from_secs(30);
/// How many processes of such clients are kept, for each server and principal.
const MAX_IDLE: usize = 16;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How many owners are remembered that have not come back to hear of their loss.
const MAX_EVICTED: usize = 10_000;

#[derive(Clone, Copy)]
enum Reason {
    TooManyIdle,
    ChildLimit,
}

impl Reason {
    fn text(self) -> String {
        match self {
            Reason::TooManyIdle => format!("{MAX_IDLE} other idle clients had used the server more recently"),
            Reason::ChildLimit => "maxChildren was reached, and another client needed its place".into(),
        }
    }
}

/// What an owner has yet to be told.
pub(super) struct Notice {
    owner: Owner,
    /// The key of the process's project, if it had one.
    project: Option<String>,
    reason: Reason,
}

impl Processes {
    /// The message for an owner that needs a new process because its last was given up. It is given once.
    pub(super) fn take_notice(
        &mut self,
        owner: &Owner,
        project: Option<&Project>,
        purpose: Purpose,
    ) -> Option<String> {
        let is_meant = |notice: &Notice| {
            notice.owner == *owner
                && notice.project.as_ref().zip(project).is_none_or(|(key, project)| *key == project.key)
        };
        let place = self.evicted.iter().position(is_meant)?;
        let reason = self.evicted[place].reason.text();
        if purpose != Purpose::Notification {
            self.evicted.remove(place);
        }
        Some(format!(
            "this client's process was stopped while the client was idle, because {reason}. What the server \
             remembered is lost, and this request did not run; send it again to get a new process"
        ))
    }
}

/// What giving up a process costs, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Loss {
    /// It is a spare.
    Nothing,
    /// It is a modern server's, which keeps no state.
    Restart,
    State,
}

pub(super) async fn sweep_forever(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        if pool.processes.lock().is_closed {
            return;
        }
        pool.sweep();
    }
}

impl Pool {
    fn snapshot(&self) -> Vec<Arc<Process>> {
        self.processes.lock().all().cloned().collect()
    }

    /// There is none for a process that the entry's `isolation` promises to a principal or to everyone.
    fn loss_of(&self, process: &Process) -> Option<Loss> {
        match process.owner() {
            None => Some(Loss::Nothing),
            Some(Owner::Client(_)) => Some(Loss::State),
            Some(Owner::Principal(..)) if self.isolation == Isolation::Auto => {
                Some(if self.is_modern() { Loss::Restart } else { Loss::State })
            }
            Some(Owner::Principal(..) | Owner::Everyone) => None,
        }
    }

    fn sweep(&self) {
        let mut idle_by_principal: HashMap<_, Vec<_>> = HashMap::new();
        let mut has_kept_spare = false;
        for process in self.snapshot() {
            if process.is_revoked() {
                self.remove(&process);
                continue;
            }
            let idle_time = process.idle_time();
            if idle_time.is_none() {
                process.touch();
            }
            let is_idle = idle_time.is_some_and(|time| time >= IDLE_AFTER);
            let is_session = process.client().is_some_and(|client| client.kind() != ClientKind::Named);
            match self.loss_of(&process) {
                None => {}
                // It costs nothing while it sleeps, and its session's end will drop it.
                Some(_) if process.is_asleep() && is_session => {}
                Some(_) if process.is_asleep() && is_idle => _ = self.remove(&process),
                Some(_) if process.is_asleep() => {}
                // The most recently used spare comes first, and stays for the next client.
                Some(Loss::Nothing) if !has_kept_spare => has_kept_spare = true,
                Some(Loss::Nothing) if is_idle => _ = self.remove(&process),
                Some(Loss::State) if is_idle => {
                    idle_by_principal
                        .entry(process.principal().cloned())
                        .or_default()
                        .push((idle_time, process));
                }
                Some(_) => {}
            }
        }
        for mut idle in idle_by_principal.into_values() {
            idle.sort_by_key(|(idle_time, _)| *idle_time);
            for (_, process) in idle.iter().skip(MAX_IDLE) {
                self.evict(process, Reason::TooManyIdle);
            }
        }
        let is_eager = !self.is_lazy() && self.options.idle_timeout.is_none();
        let has_room = !self.options.is_command() || child_count() < self.options.max_children;
        if is_eager && has_room && self.snapshot().iter().all(|process| process.is_asleep()) {
            self.start_warm_spare();
        }
    }

    /// Takes a process out of the pool and stops it. Returns whether it was still there.
    fn remove(&self, process: &Arc<Process>) -> bool {
        let mut processes = self.processes.lock();
        // The caller's reference outlasts the lock, so nothing is dropped under it.
        let removed: Vec<_> = match process.owner() {
            Some(owner) => processes.take_owned(owner, |own| Arc::ptr_eq(own, process)),
            None => processes.spares.extract_if(.., |spare| Arc::ptr_eq(spare, process)).collect(),
        };
        process.begin_stop();
        !removed.is_empty()
    }

    /// Stops a process, and tells its owner if that loses state: a session ends, and any other fails its next call.
    fn evict(&self, process: &Arc<Process>, reason: Reason) {
        let loses_state = self.loss_of(process) == Some(Loss::State) && process.is_used();
        if !self.remove(process) || !loses_state {
            return;
        }
        let what = format!("an idle client's process was stopped, because {}", reason.text());
        tracing::info!("server \"{}\": {what}", printable(self.reporter.server()));
        process.reporter.report(Category::Lifecycle, LogLevel::Notice, &what);
        match (process.client(), process.owner()) {
            (Some(client), _) if client.kind() == ClientKind::Session => client.evict(),
            (_, Some(owner)) => {
                let evicted = &mut self.processes.lock().evicted;
                if evicted.len() >= MAX_EVICTED {
                    evicted.pop_front();
                }
                evicted.push_back(Notice {
                    owner: owner.clone(),
                    project: process.project.get().cloned(),
                    reason,
                });
            }
            (_, None) => {}
        }
    }
}

impl PoolSet {
    /// Stops the idle child that costs least, and of those the least recently used. Returns whether there was one.
    pub(super) fn make_room_for(&self, asker: &Arc<Process>) -> bool {
        let pools: Vec<Arc<Pool>> = self.pools.lock().iter().filter_map(Weak::upgrade).collect();
        let mut candidates = Vec::new();
        for pool in pools.iter().filter(|pool| pool.options.is_command() && !pool.processes.lock().is_closed)
        {
            let mut running = pool.snapshot();
            running.retain(|process| !process.is_asleep() || Arc::ptr_eq(process, asker));
            for process in running.iter().filter(|process| !Arc::ptr_eq(process, asker)) {
                let Some((loss, idle_time)) = pool.loss_of(process).zip(process.idle_time()) else {
                    continue;
                };
                // A client that merely lists must not cost another its state, and a busy server must not take
                // another's only process, unless that client or process seems abandoned.
                let is_spared =
                    running.len() == 1 || loss == Loss::State && !asker.has_had_call.load(Relaxed);
                if process.has_child() && (idle_time >= IDLE_AFTER || !is_spared) {
                    candidates.push((loss, idle_time, pool, process.clone()));
                }
            }
        }
        let cheapest =
            candidates.iter().min_by_key(|(loss, idle_time, ..)| (*loss, std::cmp::Reverse(*idle_time)));
        let Some((_, _, pool, process)) = cheapest else { return false };
        pool.evict(process, Reason::ChildLimit);
        true
    }
}
