//! Outdates private lists when the OAuth token changes, since they hold only for the token that read them.

use std::sync::{Arc, Weak};

use eraspan_core::Listing;
use eraspan_proto::ListKind;

use super::Lists;
use crate::oauth::TokenChange;

impl Lists {
    /// Follows the process's own token, and the logins of the server's other processes.
    pub fn follow_token(self: &Arc<Lists>) {
        let Some(oauth) = &self.peer.oauth else { return };
        let lists = Arc::downgrade(self);
        oauth.on_token_change(move |change| {
            if let Some(lists) = lists.upgrade() {
                lists.on_token_change(change);
            }
        });
        // A machine's tokens are not stored, so each process has its own.
        if let Some(catalogue) = self.catalogue.as_ref().filter(|_| !oauth.agent.is_machine()) {
            let mut sharers = catalogue.login_sharers.lock();
            sharers.retain(|sharer| sharer.strong_count() > 0);
            sharers.push(Arc::downgrade(self));
        }
    }

    /// The last list, if it is outdated and a reading for no caller can be compared with it.
    pub fn outdated_baseline(&self, kind: ListKind) -> Option<Arc<Listing>> {
        let state = self.slot(kind).state.lock();
        let kept = state.last.as_ref().filter(|kept| kept.reader.extensions.is_none())?;
        state.unchanged().is_none().then(|| kept.listing.clone())
    }

    fn on_token_change(&self, change: TokenChange) {
        self.outdate_private();
        match change {
            TokenChange::Refreshed => self.token_refreshed.notify_one(),
            TokenChange::NewLogin => {
                self.resync.notify_one();
                self.share_login();
            }
            // Most servers would refuse a reading now.
            TokenChange::Lost => {}
        }
    }

    /// A list that does not say that it is public counts as private, and so does one whose first reading is under way.
    fn outdate_private(&self) {
        for slot in &self.slots {
            let mut state = slot.state.lock();
            if !state.last.as_ref().is_some_and(|kept| kept.listing.is_public()) {
                state.changed_at = state.tick();
            }
        }
    }

    /// A server has one login. A process that kept the old token would put its lists back into the catalogue.
    fn share_login(&self) {
        let Some(catalogue) = &self.catalogue else { return };
        let sharers: Vec<_> = catalogue.login_sharers.lock().iter().filter_map(Weak::upgrade).collect();
        if sharers.is_empty() {
            return;
        }
        for other in sharers.iter().filter(|other| other.peer.id != self.peer.id) {
            if let Some(oauth) = &other.peer.oauth {
                oauth.read_store_again();
            }
            other.outdate_private();
            other.resync.notify_one();
        }
        for kind in ListKind::ALL {
            // Clients that were listed from the catalogue may have no process that could find the difference.
            if catalogue.outdate_private(*kind, &self.peer.tasks) {
                self.catalogue_changes.announce(kind.change());
            }
        }
    }
}
