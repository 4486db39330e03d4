//! A server's lists, kept for as long as they are known to be current.

mod catalogue;
mod catalogue_age;
mod catalogue_file;
mod cataloguing;
mod token_changes;
mod tool_changes;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use eraspan_core::{Caller, ChangeHub, Error, Listing, Pages, Result};
use eraspan_proto::{Change, Era, Json, ListKind, LogLevel, code};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use self::catalogue::{Catalogue, Catalogued, Freshness};
use self::tool_changes::ToolHistory;
use crate::peer::Peer;
use crate::{Topic, Variant};

pub struct Lists {
    peer: Arc<Peer>,
    slots: [Slot; ListKind::ALL.len()],
    tool_history: Mutex<ToolHistory>,
    /// Only a server that is in a pool, or that can sleep, has one.
    pub catalogue: Option<Arc<Catalogue>>,
    variant: Mutex<Variant>,
    era: Mutex<Option<Era>>,
    is_used: AtomicBool,
    has_heard_roots: AtomicBool,
    /// Cancelled when its first lists have been read, or have been waited for long enough.
    pub were_read: CancellationToken,
    /// Tells of each list that this process has changed in the catalogue.
    pub catalogue_changes: ChangeHub,
    /// Asks the supervisor to read the lists that the catalogue has lost.
    pub catalogue_outdated: Notify,
    /// Those who watch the server's lists and resources.
    pub hub: ChangeHub,
    /// Asks the supervisor to read the lists again, because a change may have been missed.
    pub resync: Notify,
    /// Asks the supervisor to read the private lists again, with a refreshed token.
    pub token_refreshed: Notify,
}

#[derive(Default)]
struct Slot {
    state: Mutex<SlotState>,
    /// Held while the list is read, so that those who want it at the same time share one reading.
    reading: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct SlotState {
    /// Rises with each change and each reading, which puts them in order.
    tick: u64,
    changed_at: u64,
    last: Option<Kept>,
    warnings: Vec<String>,
    /// Why the last reading failed, so that a list that is polled is reported once.
    failure: Option<String>,
}

struct Kept {
    listing: Arc<Listing>,
    begun_at: u64,
    reader: Reader,
}

/// For whom a list was read. The default is for nobody in particular.
#[derive(Clone, Default, PartialEq)]
struct Reader {
    principal: Option<String>,
    /// A modern server may list other tools to a client that has an extension.
    extensions: Option<Json>,
}

impl SlotState {
    fn tick(&mut self) -> u64 {
        self.tick += 1;
        self.tick
    }

    /// The last list, if no change has been heard of since its reading began.
    fn unchanged(&self) -> Option<&Kept> {
        self.last.as_ref().filter(|kept| kept.begun_at > self.changed_at)
    }
}

impl Lists {
    pub fn new(peer: Arc<Peer>, catalogue: Option<Arc<Catalogue>>) -> Lists {
        Lists {
            peer,
            slots: Default::default(),
            tool_history: Mutex::default(),
            catalogue,
            variant: Mutex::default(),
            era: Mutex::default(),
            is_used: false.into(),
            has_heard_roots: false.into(),
            were_read: CancellationToken::new(),
            catalogue_changes: ChangeHub::default(),
            catalogue_outdated: Notify::new(),
            hub: ChangeHub::default(),
            resync: Notify::new(),
            token_refreshed: Notify::new(),
        }
    }

    /// A legacy server hears of extensions only in its handshake.
    fn reader(&self, caller: Option<&Caller>) -> Reader {
        let Some(caller) = caller else { return Reader::default() };
        let extensions = if self.is_modern() { caller.capabilities().extensions() } else { None };
        Reader {
            principal: caller.principal().map(String::from),
            extensions: extensions.map(|it| it.detached()),
        }
    }

    fn slot(&self, kind: ListKind) -> &Slot {
        &self.slots[kind as usize]
    }

    /// The list as it was last read, however long ago.
    pub fn last(&self, kind: ListKind) -> Option<Arc<Listing>> {
        self.slot(kind).state.lock().last.as_ref().map(|kept| kept.listing.clone())
    }

    /// The same, unless it is another principal's private list, or was read with other extensions.
    pub fn last_for(&self, kind: ListKind, caller: Option<&Caller>) -> Option<Arc<Listing>> {
        let wanted = self.reader(caller);
        let state = self.slot(kind).state.lock();
        let Kept { listing, reader, .. } = state.last.as_ref()?;
        let is_own =
            reader.principal.is_none() || reader.principal.as_deref() == caller.and_then(Caller::principal);
        (reader.extensions == wanted.extensions && (is_own || listing.is_public())).then(|| listing.clone())
    }

    /// The last list, unless a change has been announced since.
    pub fn unchanged(&self, kind: ListKind) -> Option<Arc<Listing>> {
        self.slot(kind).state.lock().unchanged().map(|kept| kept.listing.clone())
    }

    pub fn outdate(&self, change: &Change) {
        for kind in ListKind::ALL.iter().filter(|kind| kind.change() == *change) {
            let mut state = self.slot(*kind).state.lock();
            state.changed_at = state.tick();
        }
    }

    pub fn outdate_all(&self) {
        ListKind::ALL.iter().for_each(|kind| self.outdate(&kind.change()));
    }

    /// The kept list if it is current for this caller, or else the one that `read` gives.
    ///
    /// `is_announced` says whether a change to the list would reach us now.
    pub async fn get_or_read(
        &self,
        kind: ListKind,
        caller: Option<&Caller>,
        is_announced: impl Fn() -> bool,
        read: impl Future<Output = Result<Pages>>,
    ) -> Result<Arc<Listing>> {
        let (slot, reader) = (self.slot(kind), self.reader(caller));
        let wanted_at = slot.state.lock().tick;
        let current = || {
            let (is_announced, state) = (is_announced(), slot.state.lock());
            let kept = state.unchanged().filter(|kept| {
                kept.reader.extensions == reader.extensions
                    && (kept.listing.is_public() || kept.reader.principal == reader.principal)
            })?;
            (is_announced || kept.listing.is_within_ttl() || kept.begun_at > wanted_at)
                .then(|| kept.listing.clone())
        };
        if let Some(listing) = current() {
            return Ok(listing);
        }
        let _reading = slot.reading.lock().await;
        if let Some(listing) = current() {
            return Ok(listing);
        }
        let begun_at = slot.state.lock().tick();
        let pages = read.await.inspect_err(|error| {
            if is_missing(error) {
                self.offer_to_catalogue(kind, None, caller);
            }
        })?;
        let comparable =
            slot.state.lock().last.as_ref().is_some_and(|kept| kept.reader.extensions == reader.extensions);
        let earlier = self.last(kind).filter(|_| kind == ListKind::Tools && comparable);
        let listing = self.keep(kind, pages, begun_at, reader.clone());
        self.offer_to_catalogue(kind, Some(&listing), caller);
        if let Some(earlier) = earlier {
            self.report_changed_tools(&earlier, &listing);
        }
        Ok(listing)
    }

    fn keep(&self, kind: ListKind, pages: Pages, begun_at: u64, reader: Reader) -> Arc<Listing> {
        let (warnings, earlier) = (pages.warnings(), self.last(kind));
        let listing = pages.finish(earlier.as_deref());
        // All processes of a server then share one copy, as does everything that is derived from it.
        let listing =
            earlier.filter(|earlier| earlier.is_same(&listing)).unwrap_or_else(|| Arc::new(listing));
        let mut state = self.slot(kind).state.lock();
        warnings.iter().filter(|why| !state.warnings.contains(why)).for_each(|why| self.peer.warn(why));
        state.warnings = warnings;
        state.failure = None;
        state.last = Some(Kept { listing: listing.clone(), begun_at, reader });
        listing
    }

    /// A model follows a tool's definition, so whoever approved the server must learn that one has changed.
    fn report_changed_tools(&self, earlier: &Listing, now: &Listing) {
        let changes = self.tool_history.lock().compare(earlier, now);
        if changes.is_empty() {
            return;
        }
        for change in &changes {
            self.peer.observe(
                Topic::ToolChanged(&change.name),
                LogLevel::Warning,
                format!("the definition of a tool changed: {change}"),
            );
        }
        let all: Vec<String> = changes.iter().map(ToString::to_string).collect();
        self.peer.log_warning(format!(
            "the definition of {} of its tools changed: {:.900}",
            all.len(),
            all.join(", ")
        ));
    }

    /// Logs why a list could not be read, unless that is what went wrong the last time too.
    pub fn report_failure(&self, kind: ListKind, error: &Error) {
        let (method, cause) = (kind.method(), error.summary());
        let cause = cause.strip_prefix(self.peer.error(error.kind(), "").summary()).unwrap_or(cause);
        let why =
            if cause.starts_with(method) { cause.to_owned() } else { format!("{method} failed: {cause}") };
        let earlier = self.slot(kind).state.lock().failure.replace(why.clone());
        if earlier.as_ref() != Some(&why) {
            tracing::error!("{}", self.peer.error(error.kind(), &why));
            self.peer.observe(Topic::Protocol, LogLevel::Error, why);
        }
    }
}

/// Whether the server says that it has no such list.
pub fn is_missing(error: &Error) -> bool {
    error.rpc().is_some_and(|rpc| rpc.code() == code::METHOD_NOT_FOUND)
}
