//! What a server offers when it has just started, remembered for while it is not running.
//!
//! All processes of a server share one catalogue. It takes lists only from a process that nobody has used, so it never
//! shows what another client did.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use eraspan_core::text::printable;
use eraspan_core::{Description, Listing, Pages};
use eraspan_proto::{Era, Json, ListKind, Object};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::{Lists, catalogue_age, catalogue_file};
use crate::{UpstreamOptions, Variant};

/// Clients choose their capabilities, so only this many sets of them are remembered. The oldest goes first.
pub const MAX_VARIANTS: usize = 32;

/// A server's era, descriptions and lists.
pub struct Catalogue {
    server: String,
    file: Option<PathBuf>,
    /// A lazy server is listed from its file without being started.
    is_lazy: bool,
    /// Whether the file of a lazy server is old, and this process is the one to refresh it.
    is_old: bool,
    state: Mutex<State>,
    /// The lists of each process that uses the server's stored login.
    pub(super) login_sharers: Mutex<Vec<Weak<Lists>>>,
}

#[derive(Default)]
struct State {
    content: Content,
    has_started: bool,
    has_begun_refresh: bool,
    /// For each kind of list, whether a client has waited for it in vain, and none has come since.
    is_late: [bool; ListKind::ALL.len()],
    is_unsaved: bool,
    is_saving: bool,
}

#[derive(Clone, Default)]
pub(super) struct Content {
    pub era: Option<Era>,
    pub wants_roots: Option<bool>,
    /// The newest is first.
    pub offers: Vec<Offer>,
}

/// What the server offers to clients with certain capabilities.
#[derive(Clone)]
pub(super) struct Offer {
    pub variant: Variant,
    pub description: Description,
    pub freshness: Freshness,
    pub lists: [Option<StoredList>; ListKind::ALL.len()],
}

#[derive(Clone)]
pub(super) struct StoredList {
    /// It is null if the server has no such list.
    pub items: Json,
    pub freshness: Freshness,
    /// Made from the items when it is first wanted.
    listing: Option<Arc<Listing>>,
}

/// Only what is current spares the server a start. The rest serves while the server is late.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Current,
    /// It is from an earlier run, or a client's own process has since listed something else.
    Unconfirmed,
    /// The server has since said or shown that it changed.
    Outdated,
}

/// A list from the catalogue.
pub struct Catalogued {
    /// There is none if the server has no such list.
    pub listing: Option<Arc<Listing>>,
    pub freshness: Freshness,
}

impl StoredList {
    pub fn stored(items: Json, freshness: Freshness) -> StoredList {
        StoredList { items, freshness, listing: None }
    }

    fn open(&mut self, kind: ListKind) -> Option<Catalogued> {
        if self.listing.is_none() && !self.items.is_null() {
            let mut pages = Pages::new(kind, None, usize::MAX);
            pages.add(Object::new().with(kind.field(), &self.items)).ok()?;
            self.listing = Some(Arc::new(pages.finish(None)));
        }
        Some(Catalogued { listing: self.listing.clone(), freshness: self.freshness })
    }
}

impl Offer {
    /// One of Claude Code's channels sends messages unasked, and a server with no items may be waiting for them.
    fn must_run(&self) -> bool {
        let has_items = |list: &StoredList| !list.items.is_null() && list.items.as_bytes() != b"[]";
        self.description.capability("experimental").is_some_and(|names| names.contains("claude/channel"))
            || !self.lists.iter().flatten().any(has_items)
    }

    fn is_for(&self, variant: &Variant) -> bool {
        self.variant == *variant || self.variant == Variant::default() && variant.extensions.is_empty()
    }
}

impl Content {
    fn offer(&mut self, variant: &Variant) -> Option<&mut Offer> {
        self.offers.iter_mut().find(|offer| offer.is_for(variant))
    }

    /// The offers that may stand in for this variant's, best first. An extension can change what a tool means.
    fn similar<'a>(&'a mut self, variant: &'a Variant) -> impl Iterator<Item = &'a mut Offer> {
        let (own, others): (Vec<_>, Vec<_>) = self.offers.iter_mut().partition(|offer| offer.is_for(variant));
        own.into_iter()
            .chain(others.into_iter().filter(|offer| offer.variant.extensions == variant.extensions))
    }

    /// A modern server has one description, and lists for each set of extensions.
    fn add_modern_offer(&mut self, variant: &Variant) {
        if self.era == Some(Era::Modern)
            && self.offer(variant).is_none()
            && let Some(plain) = self.offer(&Variant::default()).cloned()
        {
            if self.offers.len() >= MAX_VARIANTS
                && let Some(oldest) = self.offers.iter().rposition(|offer| offer.variant != plain.variant)
            {
                self.offers.remove(oldest);
            }
            self.offers.insert(0, Offer { variant: variant.clone(), lists: Default::default(), ..plain });
        }
    }

    /// The server is no longer what it was, so what it offered to other capabilities must be read again.
    fn outdate_others(&mut self, variant: &Variant) {
        for offer in self.offers.iter_mut().filter(|offer| offer.variant != *variant) {
            offer.freshness = Freshness::Outdated;
            offer.lists.iter_mut().flatten().for_each(|list| list.freshness = Freshness::Outdated);
        }
    }
}

impl Catalogue {
    /// It has a file if the server is lazy, or if `folder` is given.
    pub fn open(server: &str, options: &UpstreamOptions, folder: Option<&Path>) -> Arc<Catalogue> {
        let is_lazy = options.lazy_folder.is_some();
        let file =
            options.lazy_folder.as_deref().or(folder).map(|folder| catalogue_file::path(folder, options));
        let freshness = if is_lazy { Freshness::Current } else { Freshness::Unconfirmed };
        let mut content =
            file.as_ref().and_then(|file| catalogue_file::read(file, freshness)).unwrap_or_default();
        content.era = options.protocol.era().or(content.era);
        let is_old = is_lazy && file.as_ref().is_some_and(|file| catalogue_age::claim_refresh(file, options));
        Arc::new(Catalogue { file, is_lazy, is_old, ..Catalogue::in_memory(server, content) })
    }

    fn in_memory(server: &str, content: Content) -> Catalogue {
        Catalogue {
            server: server.to_owned(),
            file: None,
            is_lazy: false,
            is_old: false,
            state: Mutex::new(State { content, ..State::default() }),
            login_sharers: Mutex::default(),
        }
    }

    /// The catalogue that a server of this name with resources wrote last, whatever its command or its secrets were.
    pub fn last_with_resources(folder: &Path, server: &str) -> Option<Arc<Catalogue>> {
        let content = catalogue_file::read(&catalogue_file::latest(folder, server)?, Freshness::Outdated)?;
        Some(Arc::new(Catalogue::in_memory(server, content)))
    }

    /// The era that the server spoke when it last started.
    pub fn era(&self) -> Option<Era> {
        self.state.lock().content.era
    }

    /// Whether the server has started since the catalogue was opened.
    pub fn has_started(&self) -> bool {
        self.state.lock().has_started
    }

    /// Whether the server has never described itself.
    pub fn is_empty(&self) -> bool {
        self.state.lock().content.offers.is_empty()
    }

    /// Whether the server asks for roots outside any call, if that is known.
    pub fn wants_roots(&self) -> Option<bool> {
        self.state.lock().content.wants_roots
    }

    /// Makes the next client's list come from a process, and returns whether any would have come from here.
    pub fn doubt(&self, kind: ListKind) -> bool {
        let mut had_current = false;
        for offer in &mut self.state.lock().content.offers {
            if let Some(list) =
                offer.lists[kind as usize].as_mut().filter(|list| list.freshness == Freshness::Current)
            {
                list.freshness = Freshness::Unconfirmed;
                had_current = true;
            }
        }
        had_current
    }

    /// Whether the server has declared a capability to any client. That is unknown until it has described itself.
    pub fn has_capability(&self, name: &str) -> Option<bool> {
        let offers = &self.state.lock().content.offers;
        (!offers.is_empty()).then(|| offers.iter().any(|offer| offer.description.capability(name).is_some()))
    }

    /// The list that the server gave last, to any client and in any run.
    pub fn latest_list(&self, kind: ListKind) -> Option<Arc<Listing>> {
        self.state
            .lock()
            .content
            .offers
            .iter_mut()
            .find_map(|offer| offer.lists[kind as usize].as_mut()?.open(kind))?
            .listing
    }

    /// Whether a lazy server's first call may go without the probe, which some servers take seconds to ignore.
    pub(crate) fn is_surely_legacy(&self) -> bool {
        self.is_lazy && !self.is_old && self.era() == Some(Era::Legacy)
    }

    /// Whether the server should be started to refresh the catalogue. It says so once.
    pub(crate) fn begin_refresh(&self) -> bool {
        self.is_old && !std::mem::replace(&mut self.state.lock().has_begun_refresh, true)
    }

    /// Whether a lazy server is of use only while it runs, since no call may ever come to start it.
    pub(crate) fn must_run(&self, variant: &Variant) -> bool {
        self.is_lazy && self.state.lock().content.offer(variant).is_some_and(|offer| offer.must_run())
    }

    pub(crate) fn is_late(&self, kind: ListKind) -> bool {
        self.state.lock().is_late[kind as usize]
    }

    pub(crate) fn note_late(&self, kind: ListKind) {
        self.state.lock().is_late[kind as usize] = true;
    }

    pub(crate) fn has_file(&self) -> bool {
        self.file.is_some()
    }

    pub(crate) fn description(&self, variant: &Variant) -> Option<(Description, Freshness)> {
        self.state.lock().content.offer(variant).map(|offer| (offer.description.clone(), offer.freshness))
    }

    pub(crate) fn list(&self, variant: &Variant, kind: ListKind) -> Option<Catalogued> {
        self.state.lock().content.offer(variant)?.lists[kind as usize].as_mut()?.open(kind)
    }

    /// The best description that there is for this variant, however old.
    pub(crate) fn similar_description(&self, variant: &Variant) -> Option<Description> {
        let content = &mut self.state.lock().content;
        let similar = content.similar(variant).next().map(|offer| offer.description.clone());
        similar.or_else(|| Some(content.offers.first()?.description.clone()))
    }

    /// The best list that there is for this variant, however old.
    pub(crate) fn similar_list(&self, variant: &Variant, kind: ListKind) -> Option<Catalogued> {
        self.state
            .lock()
            .content
            .similar(variant)
            .find_map(|offer| offer.lists[kind as usize].as_mut()?.open(kind))
    }

    pub(crate) fn keep_description(
        self: &Arc<Catalogue>,
        era: Era,
        variant: Variant,
        description: &Description,
        tasks: &TaskTracker,
    ) {
        self.state.lock().has_started = true;
        let variant = if era == Era::Legacy { variant } else { Variant::default() };
        self.change(tasks, |content| {
            let earlier = content.offer(&variant).cloned();
            let as_json = |description: &Description| Object::from(description.clone()).to_json();
            let differs =
                earlier.as_ref().is_some_and(|offer| as_json(&offer.description) != as_json(description));
            let is_known =
                content.era == Some(era) && earlier.as_ref().is_some_and(|offer| offer.variant == variant);
            if content.era.is_some_and(|earlier| earlier != era) {
                content.offers.clear();
            }
            if earlier.as_ref().is_some_and(|offer| offer.description.info() != description.info()) {
                content.outdate_others(&variant);
                content.wants_roots = content.wants_roots.filter(|wants| *wants);
            }
            content.era = Some(era);
            content.offers.retain(|offer| offer.variant != variant && offer.variant != Variant::default());
            content.offers.truncate(MAX_VARIANTS - 1);
            let lists = earlier.map(|offer| offer.lists).unwrap_or_default();
            content.offers.insert(
                0,
                Offer { variant, description: description.clone(), freshness: Freshness::Current, lists },
            );
            differs || !is_known || self.is_old
        });
    }

    /// Takes a list, or the news that the server has none, and tells whether the catalogue had something else.
    pub(crate) fn keep_list(
        self: &Arc<Catalogue>,
        variant: &Variant,
        kind: ListKind,
        listing: Option<&Arc<Listing>>,
        tasks: &TaskTracker,
    ) -> bool {
        let (items, mut is_news) = (items_of(listing), false);
        self.state.lock().is_late[kind as usize] = false;
        self.change(tasks, |content| {
            content.add_modern_offer(variant);
            let Some(offer) = content.offer(variant) else { return false };
            let own = offer.variant.clone();
            let kept =
                StoredList { items: items.clone(), freshness: Freshness::Current, listing: listing.cloned() };
            let earlier = offer.lists[kind as usize].replace(kept);
            is_news = earlier.as_ref().is_some_and(|earlier| earlier.items != items);
            if is_news && kind == ListKind::Tools {
                content.outdate_others(&own);
            }
            is_news || earlier.is_none_or(|earlier| earlier.freshness == Freshness::Outdated)
        });
        is_news
    }

    /// Outdates a list, unless `seen` is given and is the same.
    pub(crate) fn outdate_list(
        self: &Arc<Catalogue>,
        variant: &Variant,
        kind: ListKind,
        seen: Option<Json>,
        tasks: &TaskTracker,
    ) {
        self.change(tasks, |content| {
            let kept = content.offer(variant).and_then(|offer| offer.lists[kind as usize].as_mut());
            kept.filter(|kept| seen.as_ref() != Some(&kept.items)).is_some_and(|kept| {
                std::mem::replace(&mut kept.freshness, Freshness::Outdated) != Freshness::Outdated
            })
        });
    }

    /// Outdates a list in each offer where it is not known to be public, and tells whether any was current.
    pub(super) fn outdate_private(self: &Arc<Catalogue>, kind: ListKind, tasks: &TaskTracker) -> bool {
        let mut had_current = false;
        self.change(tasks, |content| {
            let mut has_changed = false;
            for list in content.offers.iter_mut().filter_map(|offer| offer.lists[kind as usize].as_mut()) {
                if !list.listing.as_ref().is_some_and(|listing| listing.is_public()) {
                    had_current |= list.freshness == Freshness::Current;
                    has_changed |= list.freshness != Freshness::Outdated;
                    list.freshness = Freshness::Outdated;
                }
            }
            has_changed
        });
        had_current
    }

    /// That a server asked once proves that it wants roots, so a later silence changes nothing.
    pub(crate) fn keep_wants_roots(self: &Arc<Catalogue>, wants: bool, tasks: &TaskTracker) {
        self.change(tasks, |content| {
            let earlier = content.wants_roots;
            content.wants_roots = earlier.max(Some(wants));
            content.wants_roots != earlier
        });
    }

    /// `edit` tells whether the file must be written again. That is done on another thread, one write at a time.
    fn change(self: &Arc<Catalogue>, tasks: &TaskTracker, edit: impl FnOnce(&mut Content) -> bool) {
        let mut state = self.state.lock();
        state.is_unsaved |= edit(&mut state.content) && self.file.is_some();
        if state.is_unsaved && !std::mem::replace(&mut state.is_saving, true) {
            let catalogue = self.clone();
            tasks.spawn_blocking(move || catalogue.save());
        }
    }

    fn save(&self) {
        let Some(file) = &self.file else { return };
        loop {
            let content = {
                let mut state = self.state.lock();
                state.is_saving = std::mem::take(&mut state.is_unsaved);
                if !state.is_saving {
                    return;
                }
                state.content.clone()
            };
            let mut written = catalogue_file::write(file, content);
            if self.has_capability("resources") == Some(true) {
                written = written.and_then(|()| catalogue_file::mark_latest(file, &self.server));
            }
            let Err(error) = written else { continue };
            let file = printable(&file.to_string_lossy());
            if self.is_lazy {
                tracing::warn!(
                    "{file} cannot be written ({error}), so its lazy server will be started to be listed"
                );
            } else {
                tracing::debug!("{file} cannot be written ({error})");
            }
        }
    }
}

pub(super) fn items_of(listing: Option<&Arc<Listing>>) -> Json {
    listing.map_or(Json::NULL, |listing| listing.definitions())
}
