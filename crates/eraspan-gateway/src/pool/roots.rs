//! Gets each client's roots to a legacy server that wants them, and keeps them from every other project's calls.
//!
//! A session or a pipe is one window of a host, so its process follows its roots. Modern HTTP requests may come from
//! any number of windows, even under one name. For a server that wants roots, each project among those
//! requests gets a process of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use eraspan::{Caller, ErrorKind, Json, Question, Result};
use eraspan_core::ClientKind;
use eraspan_core::caller::{known_client, unanswered};
use eraspan_upstream::RootsGuard;

use super::lease::Purpose;
use super::owner::Owner;
use super::{Pool, Process};

/// The roots of a modern HTTP request.
pub(super) struct Project {
    /// Requests with the same key share a process.
    pub key: String,
    /// There are none if the request does not declare roots.
    roots: Option<Json>,
}

impl Project {
    /// Anonymous requests must have the same set of roots. A named client keeps its process while its first root stays.
    fn new(owner: &Owner, roots: Option<Json>) -> Project {
        let uri = |root: &Json| root.to_object().and_then(|root| root.get("uri")).map(|uri| uri.to_string());
        let mut uris: Option<Vec<_>> =
            roots.as_ref().and_then(Json::to_array).map(|all| all.iter().map(uri).collect());
        match (owner, &mut uris) {
            (Owner::Client(_), Some(uris)) => uris.truncate(1),
            (_, Some(uris)) => {
                uris.sort();
                uris.dedup();
            }
            (_, None) => {}
        }
        Project { key: eraspan_core::seal::hashed_name(&format!("{uris:?}"), 16), roots }
    }

    /// The process for this project among an owner's. One that has heard of no roots yet becomes this project's.
    pub fn choose<'a>(&self, own: &'a [Arc<Process>]) -> Option<&'a Arc<Process>> {
        let is_free = |process: &&Arc<Process>| {
            !process.has_project()
                && !process.has_asked_for_roots()
                && process.has_client_roots() == self.roots.is_some()
        };
        let process = own
            .iter()
            .find(|process| process.project.get() == Some(&self.key))
            .or_else(|| own.iter().find(is_free))?;
        _ = process.project.set(self.key.clone());
        Some(process)
    }
}

impl Process {
    /// Makes it the process of this project, or of the first that gives it roots.
    pub(super) fn expect_project(&self, project: Option<&Project>) {
        self.has_projects.store(true, Relaxed);
        if let Some(project) = project {
            _ = self.project.set(project.key.clone());
        }
    }

    pub(super) fn may_get_project(&self) -> bool {
        self.has_projects.load(Relaxed) && !self.has_project()
    }

    /// Whether it is no longer for any request of its owner.
    pub(super) fn has_project(&self) -> bool {
        self.project.get().is_some()
    }
}

impl Pool {
    /// Whether this owner's requests may come from several projects.
    pub(super) fn has_projects(&self, owner: &Owner, caller: &Caller) -> bool {
        match owner {
            Owner::Everyone => false,
            Owner::Principal(_, declared) => declared.has_roots,
            Owner::Client(_) => {
                self.options.roots.is_none()
                    && known_client(caller).is_some_and(|client| client.kind() == ClientKind::Named)
            }
        }
    }

    /// Whether the server gets its roots whenever it asks: from the entry, or from a legacy client.
    fn is_answered_without_a_round(&self, process: &Process, caller: &Caller) -> bool {
        self.options.roots.is_some() || caller.session().is_some() && self.follows_its_client(process, caller)
    }

    /// Whether the process belongs to one session or pipe that has roots.
    fn follows_its_client(&self, process: &Process, caller: &Caller) -> bool {
        let is_own = process.client().is_some() || self.options.exclusive;
        is_own
            && process.has_client_roots()
            && known_client(caller).is_some_and(|client| client.kind() != ClientKind::Named)
    }

    /// Whether a call may have to wait for roots before it goes to this process, which has been used.
    pub(super) fn may_need_roots(&self, process: &Process, caller: &Caller) -> bool {
        let may_want = || !self.is_modern() && self.catalogue.wants_roots() != Some(false);
        if process.owner().is_some_and(|owner| self.has_projects(owner, caller)) {
            process.has_project() || may_want() && caller.capabilities().declares("roots")
        } else if self.is_answered_without_a_round(process, caller) {
            !process.has_settled_roots() && may_want()
        } else {
            self.follows_its_client(process, caller) && may_want()
        }
    }

    /// Asks for the caller's roots, if they decide which of its owner's processes it gets.
    pub(super) async fn project_of(
        &self,
        owner: &Owner,
        caller: &Caller,
        purpose: Purpose,
    ) -> Result<Option<Project>> {
        if purpose != Purpose::CallThatCanAsk || !self.has_projects(owner, caller) {
            return Ok(None);
        }
        let has_roots = caller.capabilities().declares("roots");
        let has_projects = self.processes.lock().of(owner).iter().any(|process| process.has_project());
        if !(has_projects || has_roots && self.wants_roots(owner, caller).await?) {
            return Ok(None);
        }
        let roots = if has_roots { Some(self.ask_for_roots(caller).await?) } else { None };
        Ok(Some(Project::new(owner, roots)))
    }

    /// Only a process that was told of roots can show whether its server wants them.
    async fn wants_roots(&self, owner: &Owner, caller: &Caller) -> Result<bool> {
        if self.catalogue.wants_roots() == Some(true) {
            return Ok(true);
        }
        let own = self.processes.lock().of(owner).last().cloned();
        let process = match own {
            Some(process) if !process.has_client_roots() => return Ok(false),
            Some(process) => process,
            None => self.spare_for(caller).await?,
        };
        let _lease = process.lease();
        process.has_had_call.store(true, Relaxed);
        process.wants_roots(caller).await
    }

    /// Returns once the server has applied the caller's roots, if it wants them.
    pub(super) async fn deliver_roots(
        &self,
        process: &Process,
        project: Option<Project>,
        caller: &Caller,
        purpose: Purpose,
    ) -> Result<Option<RootsGuard>> {
        if let Some(roots) = project.and_then(|project| project.roots) {
            return process.give_roots(roots, caller).await.map(Some);
        }
        process.claim(caller);
        if self.is_answered_without_a_round(process, caller) {
            return process.wait_for_roots(caller).await.map(|()| None);
        }
        let can_ask = purpose == Purpose::CallThatCanAsk && caller.capabilities().declares("roots");
        if !can_ask || !self.follows_its_client(process, caller) || !process.wants_roots(caller).await? {
            return Ok(None);
        }
        process.give_roots(self.ask_for_roots(caller).await?, caller).await.map(Some)
    }

    async fn ask_for_roots(&self, caller: &Caller) -> Result<Json> {
        let question = Question::roots().with_key("eraspan-roots").with_timeout(self.options.input_timeout);
        let answer = caller.ask(question).await.map_err(|error| unanswered(error, caller))?;
        answer.present("roots").filter(|roots| roots.to_array().is_some()).ok_or_else(|| {
            let why =
                "it needs the client's roots, and the client's answer to roots/list has no array of them";
            self.error(ErrorKind::Protocol, why)
        })
    }
}
