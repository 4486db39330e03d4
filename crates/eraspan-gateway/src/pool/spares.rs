//! The processes that nobody has called. They answer for callers that have none, until one of those adopts them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use eraspan::upstream::Status;
use eraspan::{Caller, ErrorKind, Result};
use eraspan_upstream::{Deadline, Declaration};

use super::{Pool, Process, Processes};

/// Clients choose their capabilities, so only this many sets of them have a spare.
const MAX_SPARES: usize = 32;

impl Pool {
    /// Starts a spare ahead of any client, so that the server's state is known and the next client waits less.
    pub(super) fn start_warm_spare(&self) {
        let mut processes = self.processes.lock();
        let declaration = processes.last_declaration.clone().unwrap_or_else(|| self.shared_declaration());
        let replaced = self.position_of(&processes, &declaration).map(|place| processes.spares.remove(place));
        let spare = self.start_process(Some(declaration), false, None);
        spare.is_guess.store(true, Relaxed);
        processes.spares.push(spare);
        drop(processes);
        drop(replaced);
    }

    /// The spare that has this declaration's capabilities. A modern server hears none, so any spare will do.
    fn position_of(&self, processes: &Processes, declaration: &Declaration) -> Option<usize> {
        let spares = &processes.spares;
        if self.is_modern() {
            return spares.iter().rposition(|spare| !spare.is_asleep()).or(spares.len().checked_sub(1));
        }
        spares.iter().position(|spare| spare.variant() == Some(declaration.variant()))
    }

    /// The spare for this declaration. A new one is asleep, and starts only if the catalogue cannot answer for it.
    pub(super) fn spare_with(&self, declaration: Declaration) -> Arc<Process> {
        let mut dropped = Vec::new();
        let mut processes = self.processes.lock();
        let spare = match self.position_of(&processes, &declaration) {
            Some(place) => processes.spares.remove(place),
            None => {
                dropped = processes.take_guesses();
                // A modern server at a URL costs nothing to keep, and may change its lists without saying so.
                let is_free = self.is_modern() && self.options.is_url() && !self.is_lazy();
                self.start_process(Some(declaration.clone()), !is_free, None)
            }
        };
        spare.is_guess.store(false, Relaxed);
        spare.touch();
        processes.last_declaration = Some(declaration);
        processes.spares.push(spare.clone());
        if processes.spares.len() > MAX_SPARES {
            dropped.push(processes.spares.remove(0));
        }
        drop(processes);
        drop(dropped);
        spare
    }

    /// The spare for this caller. A server's first start is waited for before a second process is started.
    pub(super) async fn spare_for(&self, caller: &Caller) -> Result<Arc<Process>> {
        let declaration = || self.declaration_for(&self.owner_of(caller), caller);
        let first = || self.processes.lock().spares.iter().find(|spare| !spare.is_asleep()).cloned();
        if self.catalogue.is_empty()
            && let Some(first) = first()
            && first.variant() != Some(declaration().variant())
        {
            let _lease = first.lease();
            let started = match caller.extensions().get::<Deadline>() {
                Some(deadline) => first.ready_by(caller, *deadline).await,
                None => first.ready().await,
            };
            match started {
                Ok(()) => first.let_lists_be_read().await,
                // It may have refused only those capabilities.
                Err(error) if error.kind() == ErrorKind::Protocol => {}
                Err(error) => return Err(error),
            }
            // Another caller may have adopted it for all of the principal's clients, and then no spare is needed.
            if let Some(own) = self.own_process(caller) {
                return Ok(own);
            }
        }
        Ok(self.spare_with(declaration()))
    }

    /// Takes out the spare for this declaration, if it is running and is as good as a new process.
    ///
    /// The spares that a new process would make useless go into `dropped`.
    pub(super) fn take_spare(
        &self,
        processes: &mut Processes,
        declaration: &Declaration,
        dropped: &mut Vec<Arc<Process>>,
    ) -> Option<Arc<Process>> {
        let place =
            self.position_of(processes, declaration).filter(|place| !processes.spares[*place].is_asleep());
        match place.map(|place| processes.spares.remove(place)) {
            Some(spare)
                if !matches!(spare.status(), Status::Failed(_))
                    && !spare.is_stopping()
                    && !spare.has_missed_its_client() =>
            {
                return Some(spare);
            }
            failed => dropped.extend(failed),
        }
        dropped.extend(processes.take_guesses());
        None
    }

    /// Takes out the idle spares that may hold a port or a lock which kept this child from starting.
    pub(super) fn take_rivals_of(&self, failed: &Arc<Process>) -> Vec<Arc<Process>> {
        let is_rival = |spare: &mut Arc<Process>| {
            !Arc::ptr_eq(spare, failed)
                && matches!(spare.status(), Status::Ready { .. })
                && !spare.has_leases()
        };
        // A start that nobody waits for is only a retry, and must not end the spare that works.
        let is_wanted = self.options.is_command() && failed.has_leases();
        if is_wanted { self.processes.lock().spares.extract_if(.., is_rival).collect() } else { Vec::new() }
    }
}

impl Processes {
    /// Some servers hold a port or a lock, so a spare that guessed wrong must not run beside the process that is wanted.
    fn take_guesses(&mut self) -> Vec<Arc<Process>> {
        self.spares.extract_if(.., |spare| spare.is_guess.load(Relaxed)).collect()
    }
}
