//! Remembers which origins and command lines are legacy, so that they are not probed again.
//!
//! A modern server needs no entry: its probe is also how it is described.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use parking_lot::Mutex;

use crate::options::Target;

const MAX_HINTS: usize = 4_096;

/// Hashed, since arguments can hold secrets. A collision costs one handshake.
static LEGACY: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

fn key(target: &Target) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    match target {
        Target::Command(command) => {
            hasher.hash_one((&command.program, &command.args, &command.env, &command.cwd))
        }
        Target::Url { url, .. } => hasher.hash_one(url.origin()),
        Target::Streams(_) => 0,
    }
}

pub fn is_legacy(target: &Target) -> bool {
    LEGACY.lock().contains(&key(target))
}

pub fn remember_legacy(target: &Target) {
    let mut legacy = LEGACY.lock();
    // Streams have no name under which to know them again.
    if legacy.len() < MAX_HINTS && !matches!(target, Target::Streams(_)) {
        legacy.insert(key(target));
    }
}

pub fn forget(target: &Target) {
    LEGACY.lock().remove(&key(target));
}

/// Forgets a hint unless it proves right, also if the handshake never ends. Meanwhile other processes still use it.
pub struct Trial<'a>(Option<&'a Target>);

impl Trial<'_> {
    pub fn of(target: &Target) -> Trial<'_> {
        Trial(Some(target))
    }

    pub fn passed(mut self) {
        self.0 = None;
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if let Some(target) = self.0 {
            forget(target);
        }
    }
}
