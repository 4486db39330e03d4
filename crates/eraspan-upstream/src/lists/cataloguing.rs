//! What one process takes from its server's catalogue, and what it may put there.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use eraspan_core::{Description, Listing};
use eraspan_proto::{Change, Era, ListKind};

use super::catalogue::{Catalogued, items_of};
use super::{Kept, Lists, Reader};
use crate::Variant;

impl Lists {
    /// Says which capabilities the handshake declares.
    pub fn set_variant(&self, variant: Variant) {
        *self.variant.lock() = variant;
    }

    pub fn variant(&self) -> Variant {
        self.variant.lock().clone()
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

    pub fn catalogued(&self, kind: ListKind) -> Option<Catalogued> {
        self.catalogue.as_ref()?.list(&self.variant(), kind)
    }

    /// Catalogues a new connection's description.
    ///
    /// Clients may have been given the catalogue's lists, so those become what the first readings are compared with.
    pub fn begin_connection(&self, era: Era, description: &Description) {
        self.outdate_all();
        let Some(catalogue) = &self.catalogue else { return };
        catalogue.keep_description(era, self.variant(), description, &self.peer.tasks);
        for kind in ListKind::ALL.iter().filter(|_| !self.is_used()) {
            if let Some(listing) = self.catalogued(*kind).and_then(|catalogued| catalogued.listing) {
                self.slot(*kind).state.lock().last =
                    Some(Kept { listing, begun_at: 0, reader: Reader::default() });
            }
        }
    }

    /// Catalogues a list that was read for nobody in particular. There is none if the server has no such list.
    pub(super) fn offer_to_catalogue(&self, kind: ListKind, listing: Option<&Arc<Listing>>) {
        if let Some(catalogue) = &self.catalogue
            && self.is_for_everyone(kind)
            && catalogue.keep_list(&self.variant(), kind, listing, &self.peer.tasks)
        {
            self.catalogue_changes.announce(kind.change());
        }
    }

    /// Compares a process's first list with the catalogue. If the process was used before the list came, either a call
    /// or a new version made the difference, and only a fresh process can tell.
    pub fn check_catalogue(&self, kind: ListKind, listing: Option<&Arc<Listing>>) {
        if let Some(catalogue) = self.catalogue.as_ref().filter(|_| self.is_used()) {
            catalogue.outdate_list(&self.variant(), kind, Some(items_of(listing)), &self.peer.tasks);
        }
    }

    /// The server has announced a change.
    pub fn on_announced(&self, change: &Change) {
        self.outdate(change);
        let Some(catalogue) = &self.catalogue else { return };
        for kind in
            ListKind::ALL.iter().filter(|kind| kind.change() == *change && self.is_for_everyone(**kind))
        {
            catalogue.outdate_list(&self.variant(), *kind, None, &self.peer.tasks);
            self.catalogue_outdated.notify_one();
        }
    }
}
