//! The registry of conversations: hooks feed it, and calls are looked up in it.

mod calls;
mod cursor;
mod family;
mod hooks;
mod spawns;

use eraspan::Result;
use serde::Deserialize;

pub(crate) use self::calls::place_call;
use self::family::{Family, Head};
pub(crate) use self::hooks::place_hook;
use crate::store::{Records, Space, Transaction};
use crate::time::Moment;
use crate::{Lineage, Observed, Peer, Reason, Resolution, Tree};

/// By root. A hook reads and writes its own family alone, however many others there are.
const FAMILIES: Space = Space("families.1");
/// The MCP calls that a hook has announced, by the host's id for them.
const CALLS: Space = Space("calls.1");

/// What the host, or the registry, says of a request.
pub(crate) struct Placement {
    pub session: Option<String>,
    pub workspace: Option<String>,
    pub lineage: Observed<Lineage>,
}

impl From<Reason> for Placement {
    fn from(reason: Reason) -> Placement {
        Placement { session: None, workspace: None, lineage: reason.into() }
    }
}

impl Placement {
    fn new(family: &Family, id: &str, lineage: Option<Lineage>) -> Placement {
        let lineage = match lineage {
            Some(lineage) if lineage.resolution == Resolution::Native => Observed::native(lineage),
            Some(lineage) => Observed::derived(lineage),
            None => Reason::IdNotResolvable.into(),
        };
        let workspace = family.find(id).and_then(|member| member.workspace.clone());
        Placement { session: Some(family.root.clone()), workspace, lineage }
    }

    /// Adds who else is alive, which reads every root.
    async fn with_tree(mut self, records: &Records, family: &Family) -> Result<Placement> {
        #[derive(Deserialize)]
        struct Root {
            head: Head,
        }
        let Observed::Available { value: lineage, .. } = &mut self.lineage else { return Ok(self) };
        let mut roots = records.list::<Root>(FAMILIES).await?;
        roots.retain(|(id, root)| !root.head.has_ended && *id != family.root);
        roots.sort_by(|(one, first), (other, second)| {
            (first.head.started_at, one).cmp(&(second.head.started_at, other))
        });
        let peer = |(conversation, root): (String, Root)| {
            let started_at = root.head.started_at.to_string();
            Peer { conversation, parent: None, depth: 0, started_at, subagent: None }
        };
        let roots = roots.into_iter().map(peer).collect();
        lineage.tree = Some(Tree { roots, ..family.tree(&lineage.conversation, Moment::now()) });
        Ok(self)
    }
}

async fn load(transaction: &mut Transaction<'_>, root: &str, now: Moment) -> Result<Family> {
    Ok(transaction.get(FAMILIES, root).await?.unwrap_or_else(|| Family::new(root, Resolution::Native, now)))
}

async fn save(transaction: &mut Transaction<'_>, family: &mut Family, now: Moment) -> Result<()> {
    family.prune(now)?;
    transaction.put(FAMILIES, &family.root, family, Some(family.ttl())).await
}
