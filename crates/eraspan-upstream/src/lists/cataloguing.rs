//! What one process takes from its server's catalogue, and what it may put there.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use eraspan_core::{Caller, Description, Listing};
use eraspan_proto::{Change, Era, ListKind};

use super::catalogue::{Catalogued, items_of};
use super::{Kept, Lists, Reader};
use crate::Variant;

/// How long the first call waits for the lists. The catalogue takes none that comes after that call.
const FIRST_USE_WAIT: Duration = Duration::from_millis(500);

impl Lists {
    pub async fn wait_for_first_reading(&self) {
        _ = tokio::time::timeout(FIRST_USE_WAIT, self.were_read.cancelled()).await;
        self.were_read.cancel();
    }

    /// Call it before a client is asked for its roots. A lazy server first gets a moment to list its resources,
    /// since every later start would otherwise have to wake it for them.
    pub async fn prepare_for_roots(&self) {
        if self.peer.options.lazy_folder.is_some() && !self.is_used() {
            self.wait_for_first_reading().await;
        }
        self.note_roots();
    }

    /// Says which capabilities the handshake declares.
    pub fn set_variant(&self, variant: Variant) {
        *self.variant.lock() = variant;
    }

    pub(super) fn is_modern(&self) -> bool {
        self.catalogue.as_ref().map_or(*self.era.lock(), |catalogue| catalogue.era()) == Some(Era::Modern)
    }

    /// The variant whose lists this caller gets, or with none the one that has the description.
    pub fn variant(&self, caller: Option<&Caller>) -> Variant {
        if self.is_modern() {
            Variant::modern(self.reader(caller).extensions)
        } else {
            self.variant.lock().clone()
        }
    }

    /// From now on its lists may show what a client did, so the catalogue takes none of them.
    pub fn note_use(&self) {
        self.is_used.store(true, Relaxed);
    }

    pub fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    /// A server that has heard of a project may list it. The only client of a gateway still leaves its tools and
    /// prompts for its next run, or else a server that wants roots could never be lazy.
    pub fn note_roots(&self) {
        self.has_heard_roots.store(true, Relaxed);
    }

    fn is_for_everyone(&self, kind: ListKind) -> bool {
        let may_show_roots = !self.peer.options.exclusive || kind.capability() == "resources";
        !(self.is_used() || may_show_roots && self.has_heard_roots.load(Relaxed))
    }

    pub fn note_wants_roots(&self, wants: bool) {
        if let Some(catalogue) = &self.catalogue {
            catalogue.keep_wants_roots(wants, &self.peer.tasks);
        }
    }

    pub fn catalogued(&self, kind: ListKind, caller: Option<&Caller>) -> Option<Catalogued> {
        self.catalogue.as_ref()?.list(&self.variant(caller), kind)
    }

    /// Catalogues a new connection's description.
    ///
    /// Clients may have been given the catalogue's lists, so those become what the first readings are compared with.
    pub fn begin_connection(&self, era: Era, description: &Description) {
        self.outdate_all();
        *self.era.lock() = Some(era);
        let Some(catalogue) = &self.catalogue else { return };
        catalogue.keep_description(era, self.variant.lock().clone(), description, &self.peer.tasks);
        for kind in ListKind::ALL.iter().filter(|_| !self.is_used()) {
            if let Some(listing) = self.catalogued(*kind, None).and_then(|catalogued| catalogued.listing) {
                self.slot(*kind).state.lock().last =
                    Some(Kept { listing, begun_at: 0, reader: Reader::default() });
            }
        }
    }

    /// Catalogues a list, unless it may be one principal's alone. There is none if the server has no such list.
    pub(super) fn offer_to_catalogue(
        &self,
        kind: ListKind,
        listing: Option<&Arc<Listing>>,
        caller: Option<&Caller>,
    ) {
        let is_public = caller.and_then(Caller::principal).is_none()
            || listing.is_some_and(|listing| listing.is_public());
        if let Some(catalogue) = &self.catalogue
            && is_public
            && self.is_for_everyone(kind)
            && catalogue.keep_list(&self.variant(caller), kind, listing, &self.peer.tasks)
        {
            self.catalogue_changes.announce(kind.change());
        }
    }

    /// Compares a process's first list with the catalogue. If the process was used before the list came, either a call
    /// or a new version made the difference, and only a fresh process can tell.
    pub fn check_catalogue(&self, kind: ListKind, listing: Option<&Arc<Listing>>) {
        if let Some(catalogue) = self.catalogue.as_ref().filter(|_| self.is_used()) {
            catalogue.outdate_list(&self.variant(None), kind, Some(items_of(listing)), &self.peer.tasks);
        }
    }

    /// The server has announced a change.
    pub fn on_announced(&self, change: &Change) {
        self.outdate(change);
        let Some(catalogue) = &self.catalogue else { return };
        for kind in
            ListKind::ALL.iter().filter(|kind| kind.change() == *change && self.is_for_everyone(**kind))
        {
            catalogue.outdate_list(&self.variant(None), *kind, None, &self.peer.tasks);
            if self.is_modern() {
                catalogue.doubt(*kind);
            }
            self.catalogue_outdated.notify_one();
        }
    }
}
