//! Who has edited what.

use eraspan_context::{Lifetime, Reducer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::worktree::File;

/// An agent that crashes never stops, so the oldest claims make room.
const MAX_CLAIMS: usize = 1_000;

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub agent: String,
    pub root: String,
    #[serde(flatten)]
    pub file: File,
}

impl Claim {
    /// Names come from outside, so they are quoted.
    pub fn warning(&self) -> String {
        let Claim { agent, file: File { path, worktree, .. }, .. } = self;
        format!(
            "Agent {agent:?} is also editing {path:?}, in the worktree {worktree:?}. Expect a merge conflict."
        )
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Claims(pub Vec<Claim>);

#[derive(Serialize)]
pub enum Event {
    Edited(Claim),
    Stopped { agent: String },
    Ended { root: String },
}

impl Reducer for Claims {
    const NAME: &str = "claims";
    const LIFETIME: Lifetime = Lifetime::Durable;
    type Event = Event;
    /// The other agents' claims on a file that is newly claimed. Of two edits at once, exactly one sees the other.
    type Output = Vec<Claim>;

    fn reduce(&mut self, event: &Event) -> Vec<Claim> {
        let Claims(claims) = self;
        match event {
            Event::Edited(new) if claims.contains(new) => {}
            Event::Edited(new) => {
                let overlaps = |old: &&Claim| old.agent != new.agent && old.file.is_same_path(&new.file);
                let others = claims.iter().filter(overlaps).cloned().collect();
                claims.drain(..claims.len().saturating_sub(MAX_CLAIMS - 1));
                claims.push(new.clone());
                return others;
            }
            Event::Stopped { agent } => claims.retain(|claim| claim.agent != *agent),
            Event::Ended { root } => claims.retain(|claim| claim.root != *root),
        }
        Vec::new()
    }
}
