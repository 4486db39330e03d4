//! The cap on child processes, counted over the whole program.

use std::collections::BTreeMap;

use eraspan_core::{ErrorKind, Result, wait};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::peer::Peer;

/// By the id of each upstream that has or keeps a place.
static PLACES: Mutex<BTreeMap<u64, Places>> = Mutex::new(BTreeMap::new());
static FREED: Notify = Notify::const_new();

#[derive(Default)]
struct Places {
    /// For each child, the token that is cancelled when it is to stop.
    children: Vec<CancellationToken>,
    is_kept: bool,
}

/// Whether this upstream could start a child now. The place that it keeps is its own to use.
fn has_room(all: &BTreeMap<u64, Places>, peer: &Peer) -> bool {
    let taken =
        |(id, places): (&u64, &Places)| places.children.len().max((places.is_kept && *id != peer.id).into());
    all.iter().map(taken).sum::<usize>() < peer.options.max_children
}

fn release(id: u64, edit: impl FnOnce(&mut Places)) {
    let mut all = PLACES.lock();
    let places = all.entry(id).or_default();
    edit(places);
    if places.children.is_empty() && !places.is_kept {
        all.remove(&id);
    }
    FREED.notify_waiters();
}

/// The right to run one child.
pub struct ChildPermit {
    upstream: u64,
    stopping: CancellationToken,
}

impl ChildPermit {
    /// Waits only for a child that is already on its way out, or that the pool has just given up.
    pub async fn take(peer: &Peer, stopping: &CancellationToken) -> Result<ChildPermit> {
        let take = || {
            let mut all = PLACES.lock();
            if has_room(&all, peer) {
                all.entry(peer.id).or_default().children.push(stopping.clone());
                return Some(Ok(ChildPermit { upstream: peer.id, stopping: stopping.clone() }));
            }
            let is_leaving =
                all.values().flat_map(|places| &places.children).any(CancellationToken::is_cancelled);
            drop(all);
            if is_leaving || peer.make_room.as_ref().is_some_and(|make_room| make_room()) {
                return None;
            }
            let why = format!(
                "it was not started, since `max_children` ({}) child processes are running and none can be given up; end \
                 sessions that are not needed, or raise that setting",
                peer.options.max_children
            );
            Some(Err(peer.error(ErrorKind::Internal, why)))
        };
        wait::until(&FREED, take).await
    }
}

impl Drop for ChildPermit {
    fn drop(&mut self) {
        release(self.upstream, |places| places.children.retain(|stopping| *stopping != self.stopping));
    }
}

/// Keeps an upstream's place while it has no child, so that no other takes it between a crash and the restart.
pub struct KeptPlace(u64);

impl KeptPlace {
    /// There is none for an upstream that has no child.
    pub fn of(peer: &Peer) -> Option<KeptPlace> {
        PLACES.lock().get_mut(&peer.id)?.is_kept = true;
        Some(KeptPlace(peer.id))
    }
}

impl Drop for KeptPlace {
    fn drop(&mut self) {
        release(self.0, |places| places.is_kept = false);
    }
}

/// Whether this upstream has a child, or keeps a place for one.
pub fn has_place(peer: &Peer) -> bool {
    PLACES.lock().contains_key(&peer.id)
}

/// How many child processes are running.
pub fn child_count() -> usize {
    PLACES.lock().values().map(|places| places.children.len()).sum()
}

/// If the limit is reached now, a future that waits for a child to end.
pub fn vacancy(peer: &Peer) -> Option<impl Future<Output = ()>> {
    let is_free = || has_room(&PLACES.lock(), peer).then_some(());
    is_free().is_none().then(|| wait::until(&FREED, is_free))
}
