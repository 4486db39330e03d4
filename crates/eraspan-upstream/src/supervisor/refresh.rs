//! Reads a connection's lists without being asked, to find missed changes and to fill the catalogue.

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::{Description, Listing};
use eraspan_proto::ListKind;
use futures_util::future::join_all;

use super::UpstreamState;
use crate::lists::is_missing;
use crate::oauth::without_login;

/// Servers announce their changes in bursts, and one reading does for a whole burst.
const BURST: Duration = Duration::from_millis(50);

impl UpstreamState {
    /// Runs for as long as the connection is in use.
    pub async fn keep_lists_fresh(self: &Arc<UpstreamState>, description: &Description) {
        // This reading covers whatever asked for one before it began.
        _ = futures_util::FutureExt::now_or_never(self.lists.resync.notified());
        let is_first = !self.lists.is_used();
        join_all(ListKind::ALL.iter().map(|kind| self.refresh(*kind, description, is_first))).await;
        self.lists.were_read.cancel();
        loop {
            tokio::select! {
                () = self.lists.resync.notified() => {
                    join_all(ListKind::ALL.iter().map(|kind| self.refresh(*kind, description, false))).await;
                }
                () = self.lists.token_refreshed.notified() => {
                    without_login(join_all(ListKind::ALL.iter().map(|kind| self.compare_again(*kind)))).await;
                    // With a very short-lived token, each reading would otherwise cause the next.
                    _ = futures_util::FutureExt::now_or_never(self.lists.token_refreshed.notified());
                }
                () = self.lists.catalogue_outdated.notified(), if self.reads_every_list => {
                    tokio::time::sleep(BURST).await;
                    let outdated = ListKind::ALL.iter().filter(|kind| {
                        self.is_wanted_for_catalogue(**kind, description) && self.lists.unchanged(**kind).is_none()
                    });
                    join_all(outdated.map(|kind| self.list(*kind, None, None))).await;
                }
            }
        }
    }

    fn is_wanted_for_catalogue(&self, kind: ListKind, description: &Description) -> bool {
        self.reads_every_list && !self.lists.is_used() && description.capability(kind.capability()).is_some()
    }

    /// Reads a list that was read before or that the catalogue wants, and announces any difference.
    async fn refresh(self: &Arc<UpstreamState>, kind: ListKind, description: &Description, is_first: bool) {
        let before = self.lists.last(kind);
        if before.is_none() && !self.is_wanted_for_catalogue(kind, description) {
            return;
        }
        let listed = self.list(kind, None, None).await;
        if is_first && listed.as_ref().err().is_none_or(is_missing) {
            self.lists.check_catalogue(kind, listed.as_ref().ok());
        }
        let is_same = |before: &Arc<Listing>| {
            listed.as_ref().is_ok_and(|now| now.definitions() == before.definitions())
        };
        if before.is_some_and(|before| !is_same(&before)) {
            self.lists.hub.announce(kind.change());
        }
    }

    /// Reads a list again after a routine refresh of the token. Only a proven difference is announced.
    async fn compare_again(self: &Arc<UpstreamState>, kind: ListKind) {
        let Some(before) = self.lists.outdated_baseline(kind) else { return };
        if self.list(kind, None, None).await.is_ok_and(|now| now.definitions() != before.definitions()) {
            self.lists.hub.announce(kind.change());
        }
    }

    /// Gives the catalogue a moment to get its lists from a server that is ready and that nobody has used.
    pub async fn let_lists_be_read(&self) {
        if self.reads_every_list && !self.lists.is_used() {
            Box::pin(self.lists.wait_for_first_reading()).await;
        }
    }

    /// Call it before a client's request or notification goes to the server.
    pub async fn begin_use(&self) {
        if !self.lists.is_used() {
            self.let_lists_be_read().await;
            self.lists.note_use();
        }
    }
}
