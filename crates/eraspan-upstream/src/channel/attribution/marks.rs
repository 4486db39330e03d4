//! Remembers which tools, prompts and resources ask questions, since their calls must take turns.

use std::collections::HashMap;

/// How many tools, prompts and resources are remembered as asking.
const MAX_MARKS: usize = 10_000;

/// A tool, prompt or resource, hashed to keep long URIs out of the tables. A collision only costs a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ItemKey(pub(super) u64);

impl ItemKey {
    pub fn new(method: &str, name: &str) -> ItemKey {
        use std::hash::BuildHasher;
        ItemKey(foldhash::quality::FixedState::default().hash_one((method, name)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A question arrived while only its calls were in flight. It takes turns for good.
    Asks,
    /// It was one of several candidates for a refused question. It takes turns until one of its calls ends with no
    /// question, and never waits for a client's answer.
    Suspect,
}

#[derive(Default)]
pub struct Marks(HashMap<ItemKey, Mark>);

impl Marks {
    pub fn get(&self, target: ItemKey) -> Option<Mark> {
        if self.0.is_empty() { None } else { self.0.get(&target).copied() }
    }

    /// Returns whether that changed anything. What is known to ask does not become a suspect.
    pub fn set(&mut self, target: ItemKey, mark: Mark) -> bool {
        match self.get(target) {
            Some(Mark::Asks) => false,
            None if self.0.len() >= MAX_MARKS => false,
            _ => self.0.insert(target, mark) != Some(mark),
        }
    }

    /// Removes the target's mark, if it is this one.
    pub fn clear(&mut self, target: ItemKey, mark: Mark) {
        if self.get(target) == Some(mark) {
            self.0.remove(&target);
        }
    }
}
