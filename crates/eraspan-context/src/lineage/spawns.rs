//! The uses of a spawn tool under one root, which a starting subagent claims.
//!
//! The pending ones always include the true spawn of any subagent that has yet to start. So when they
//! all have one parent, that parent is right.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::time::{DAY, MINUTE, Moment};

/// How long a spawn is remembered after its tool returned: for its child to start, and for repeated hooks.
const AFTERLIFE: Duration = MINUTE.saturating_mul(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Spawns(Vec<Spawn>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Spawn {
    id: String,
    parent: String,
    stage: Stage,
    /// The child that took it. Among one parent's spawns that may be the wrong one.
    claimant: Option<String>,
    until: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    Running,
    /// The tool has returned, and its child may still start.
    Returned,
    Closed,
}

impl Spawns {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn open(&mut self, id: &str, parent: &str, now: Moment) -> usize {
        self.0.iter().position(|spawn| spawn.id == id).unwrap_or_else(|| {
            let (id, parent) = (id.to_owned(), parent.to_owned());
            self.0.push(Spawn { id, parent, stage: Stage::Running, claimant: None, until: now.plus(DAY) });
            self.0.len() - 1
        })
    }

    /// The parent of a child that starts now, unless there could be several or none.
    pub fn claim(&mut self, child: &str) -> Option<String> {
        let is_pending = |spawn: &&mut Spawn| {
            spawn.stage != Stage::Closed && spawn.claimant.is_none() && spawn.parent != child
        };
        let mut pending = self.0.iter_mut().filter(is_pending);
        let oldest = pending.next()?;
        pending.all(|other| other.parent == oldest.parent).then(|| {
            oldest.claimant = Some(child.to_owned());
            oldest.parent.clone()
        })
    }

    /// The tool returned without naming its child, which starts later.
    pub fn returned(&mut self, id: &str, parent: &str, now: Moment) {
        let index = self.open(id, parent, now);
        let spawn = &mut self.0[index];
        if spawn.stage == Stage::Running {
            (spawn.stage, spawn.until) = (Stage::Returned, now.plus(AFTERLIFE));
        }
    }

    /// The tool has ended, and no child but this one will come of it.
    pub fn close(&mut self, id: &str, parent: &str, child: Option<&str>, now: Moment) {
        let index = self.open(id, parent, now);
        let spawn = &mut self.0[index];
        if spawn.stage == Stage::Closed {
            return;
        }
        (spawn.stage, spawn.until) = (Stage::Closed, now.plus(AFTERLIFE));
        let displaced = spawn.claimant.take();
        // This spawn's child may have taken another, which is then the displaced child's, or pending again.
        let is_mistaken = |other: &&mut Spawn| match child {
            Some(child) => other.claimant.as_deref() == Some(child),
            None => displaced.is_none() && other.parent == parent && other.claimant.is_some(),
        };
        if let Some(other) = self.0.iter_mut().filter(|other| other.stage != Stage::Closed).find(is_mistaken)
        {
            other.claimant = displaced.filter(|_| other.parent == parent);
        }
    }

    /// A spawn that the user refused gets no further hook, so the end of the turn closes it.
    pub fn end_turn(&mut self, parent: &str, now: Moment) {
        for spawn in self.0.iter_mut().filter(|spawn| spawn.parent == parent && spawn.stage == Stage::Running)
        {
            (spawn.stage, spawn.until) = (Stage::Closed, now.plus(AFTERLIFE));
        }
    }

    pub fn prune(&mut self, now: Moment) {
        self.0.retain(|spawn| now < spawn.until);
    }
}
