//! Gets each client's roots to a legacy server that wants them, and keeps them from every other client's calls.

use std::sync::atomic::Ordering::Relaxed;

use eraspan::{Caller, ErrorKind, Json, Question, Result};
use eraspan_core::caller::{known_client, unanswered};
use eraspan_upstream::{RootsGuard, digest};

use super::owner::{Owner, Roots};
use super::{Pool, Process};

impl Pool {
    /// Whether a call may have to wait for roots before it goes to this process, which has been used.
    pub(super) fn may_need_roots(&self, process: &Process, caller: &Caller) -> bool {
        let is_pending = if self.is_answered_without_a_round(process, caller) {
            !process.has_settled_roots()
        } else {
            self.gets_clients_roots(process, caller)
        };
        is_pending && !self.is_modern() && self.catalogue.wants_roots() != Some(false)
    }

    /// Whether the server gets its roots whenever it asks: from the entry, or from a legacy client.
    fn is_answered_without_a_round(&self, process: &Process, caller: &Caller) -> bool {
        self.options.roots.is_some() || caller.session().is_some() && self.gets_clients_roots(process, caller)
    }

    /// A process that several clients share never does, unless they all have the same roots.
    fn gets_clients_roots(&self, process: &Process, caller: &Caller) -> bool {
        process.has_client_roots()
            && match process.owner() {
                Some(Owner::Everyone) => self.options.exclusive && known_client(caller).is_some(),
                Some(Owner::Principal(_, Roots::None)) | None => false,
                Some(Owner::Principal(..) | Owner::Client(_)) => true,
            }
    }

    /// The owner of the caller's process. If that depends on the caller's roots, they are asked for and returned too.
    pub(super) async fn owner_by_roots(
        &self,
        caller: &Caller,
        can_ask: bool,
    ) -> Result<(Owner, Option<Json>)> {
        let owner = self.owner_of(caller);
        if !matches!(owner, Owner::Principal(_, Roots::Unasked)) {
            return Ok((owner, None));
        }
        let unasked = || self.processes.lock().owned.get(&owner).cloned();
        let wants_roots = match (self.catalogue.wants_roots(), unasked()) {
            (Some(true), _) => true,
            (_, Some(process)) => process.wants_roots(caller).await?,
            (_, None) => {
                let spare = self.spare_for(caller).await?;
                let _lease = spare.lease();
                spare.has_had_call.store(true, Relaxed);
                spare.wants_roots(caller).await?
            }
        };
        if !wants_roots && !unasked().is_some_and(|process| process.has_asked_for_roots()) {
            return Ok((owner, None));
        }
        if !can_ask {
            return Ok((Owner::principal(caller, Roots::None), None));
        }
        let roots = self.ask_for_roots(caller).await?;
        if unasked().is_some_and(|process| process.has_roots(&roots)) {
            return Ok((owner, Some(roots)));
        }
        Ok((Owner::principal(caller, Roots::These(digest(&roots))), Some(roots)))
    }

    /// Returns once the server has applied the caller's roots, if it wants them. `known` are those just asked for.
    pub(super) async fn deliver_roots(
        &self,
        process: &Process,
        known: Option<Json>,
        caller: &Caller,
        can_ask: bool,
    ) -> Result<Option<RootsGuard>> {
        if let Some(roots) = known {
            return process.give_roots(roots, caller).await.map(Some);
        }
        process.claim(caller);
        if self.is_answered_without_a_round(process, caller) {
            return process.wait_for_roots(caller).await.map(|()| None);
        }
        if known_client(caller).is_none() || !self.gets_clients_roots(process, caller) {
            return Ok(None);
        }
        if !can_ask || !caller.capabilities().declares("roots") || !process.wants_roots(caller).await? {
            return Ok(None);
        }
        process.give_roots(self.ask_for_roots(caller).await?, caller).await.map(Some)
    }

    async fn ask_for_roots(&self, caller: &Caller) -> Result<Json> {
        let question = Question::roots().with_key("eraspan-roots").with_timeout(self.options.input_timeout);
        let answer = caller.ask(question).await.map_err(|error| unanswered(error, caller))?;
        answer.present("roots").filter(|_| answer.array("roots").is_some()).ok_or_else(|| {
            let why =
                "it needs the client's roots, and the client's answer to roots/list has no array of them";
            self.error(ErrorKind::Protocol, why)
        })
    }
}
