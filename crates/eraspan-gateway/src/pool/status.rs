//! What a pool's processes say about their server as a whole.

use std::sync::Arc;

use eraspan::upstream::Status;
use eraspan::{Caller, Error, ErrorKind, ListKind, Listing};

use super::{Pool, Process};

impl Pool {
    /// The process that stands for the server. One that works counts most, since a child may fail for one client alone.
    pub fn representative(&self) -> Arc<Process> {
        let rank = |process: &Arc<Process>| match process.status() {
            // All sessions reach the same server, and the others have only not noticed yet.
            Status::Failed(error) if self.options.is_url() && error.kind() == ErrorKind::Unreachable => 0,
            Status::Ready { .. } => 1,
            Status::Failed(_) => 2,
            Status::Starting => 3,
            _ => 4,
        };
        let processes = self.processes.lock();
        let best = processes.all().min_by_key(|process| rank(process)).cloned();
        let declaration = processes.last_declaration.clone();
        drop(processes);
        best.unwrap_or_else(|| self.spare_with(declaration.unwrap_or_else(|| self.shared_declaration())))
    }

    /// Whether the server has neither started nor failed since the pool began. Later starts are each one client's.
    pub fn is_in_first_start(&self) -> bool {
        !self.catalogue.has_started() && matches!(self.representative().status(), Status::Starting)
    }

    /// Why this caller's calls would fail now, if they would.
    pub fn failure_for(&self, caller: &Caller) -> Option<Error> {
        let process = self.own_process(caller).or_else(|| {
            // Another client's process says nothing about this one's, unless both reach the same server.
            let process = self.representative();
            let is_unreachable =
                matches!(process.status(), Status::Failed(error) if error.kind() == ErrorKind::Unreachable);
            (process.owner().is_none() || self.options.is_url() && is_unreachable).then_some(process)
        })?;
        match process.status() {
            // One that found no room tries again with its next request.
            Status::Failed(error) if !process.is_asleep() => Some(error),
            _ => None,
        }
    }

    /// Whether the server has resources, if it has ever described itself.
    pub fn has_resources(&self) -> Option<bool> {
        self.catalogue.has_capability("resources")
    }

    /// What the server listed when it last ran.
    pub fn catalogued(&self, kind: ListKind) -> Option<Arc<Listing>> {
        self.catalogue.latest_list(kind)
    }

    /// Restarts each process that is running, or else starts one.
    pub fn restart(&self) {
        let mut running: Vec<_> = self.processes.lock().all().cloned().collect();
        running.retain(|process| !process.is_asleep());
        if running.is_empty() {
            running.push(self.representative());
        }
        running.iter().for_each(|process| process.restart());
    }
}
