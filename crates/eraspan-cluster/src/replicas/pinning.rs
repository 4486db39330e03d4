//! Keeps a session's processes on one replica, also when it gets its first one long after `initialize`.
//!
//! The record is pinned before a request is served that could start a process. If a process is started all the same,
//! its replica pins the record afterwards, and one that finds the session pinned elsewhere stops its own processes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use eraspan_core::Result;
use eraspan_edge::http::response::{self, Refusal};
use eraspan_edge::http::sessions::HttpSession;
use eraspan_edge::http::{HttpRequest, HttpServer};
use eraspan_proto::message::Id;
use http::StatusCode;

use super::local_session::LocalSession;
use super::session_owner::{Claim, Predecessor};
use super::{Replicas, refusal};

impl Replicas {
    /// Ties a session to its present owner, if a server may now give it a process.
    pub(super) async fn pin_if_needed(
        &self,
        local: &LocalSession,
        incoming: &HttpRequest,
        mount: &str,
    ) -> Result<()> {
        if local.stored().record.is_pinned || !(self.may_isolate)(mount, &incoming.identity) {
            return Ok(());
        }
        self.pin(local).await
    }

    pub(super) async fn pin(&self, local: &LocalSession) -> Result<()> {
        if !local.stored().record.is_pinned
            && let Some([_, after]) = self.records.change(&local.id, |record| record.is_pinned = true).await?
        {
            self.take_news(local, &after).await;
        }
        Ok(())
    }

    /// Ties a session to this replica, if the service has pinned it here and its record does not say so yet.
    pub(super) async fn record_late_pin(self: &Arc<Replicas>, local: &Arc<LocalSession>) -> Result<()> {
        if !local.client.session.shared.is_pinned() || local.stored().record.is_pinned {
            return Ok(());
        }
        if let Claim::Won(_guard) = self.claim(local, local.guard().await, Predecessor::Anyone, None).await? {
            self.change(local, |record| record.is_pinned |= record.owner == self.me).await?;
            if !self.owns(local) {
                self.release_ownership(local);
            }
        }
        Ok(())
    }

    /// Follows a request that was served here because its session was not pinned.
    /// It fails if the request may have run in a process that the session will not keep.
    pub(super) async fn check_unpinned_request(
        self: &Arc<Replicas>,
        local: &Arc<LocalSession>,
        id: Option<&Id>,
    ) -> Result<(), Refusal> {
        self.record_late_pin(local).await.map_err(|error| {
            let why = "this session's new process could not be recorded, and the request may have run";
            refusal(&eraspan_core::Error::new(error.kind(), format!("{why}: {error}")), id)
        })?;
        if !has_stray_process(local) {
            return Ok(());
        }
        let why = "this session got a process on two replicas at once, and the request may have run in the one that is \
                   now stopped; send it again if that is safe";
        Err(Refusal::rpc(StatusCode::BAD_GATEWAY, id, response::error_for(StatusCode::BAD_GATEWAY, why)))
    }
}

/// Whether the session has a process here although its requests go to another replica.
fn has_stray_process(local: &LocalSession) -> bool {
    local.client.session.client.has_own_process()
        && local.stored().record.is_pinned
        && !local.is_owner.load(Relaxed)
}

/// Ends this replica's instance of a session that has moved, and its processes with it, once their calls have ended.
/// Tells whether it did. A later request makes a new instance from the record.
pub(super) fn stop_stray_processes(server: &HttpServer, session: &HttpSession, local: &LocalSession) -> bool {
    let is_due = has_stray_process(local) && session.idle_time().is_some();
    if is_due {
        tracing::info!("a session has moved to another replica, so its processes here are stopped");
        server.sessions.end(&session.id);
    }
    is_due
}
