//! The provider: who else is at work, and on what.

use eraspan::server::HandlerResult;
use eraspan_context::{Lineage, Observed, Peer, Provider, View};
use schemars::JsonSchema;
use serde::Serialize;

use crate::claims::{Claim, Claims};

pub struct Nearby;

#[derive(Clone, Serialize, JsonSchema)]
pub struct Neighbours {
    /// The other live agents. A command line has no place among them.
    agents: Observed<Vec<Peer>>,
    /// The files that agents have edited since they last stopped.
    intent: Observed<Vec<Claim>>,
    #[serde(skip)]
    own_root: Option<String>,
}

impl Neighbours {
    /// Of another root's tree only the root is seen, so it stands for its subagents.
    pub fn is_live(&self, agent: &str, root: &str) -> bool {
        let mut agents = self.agents.value().into_iter().flatten();
        let is_own_tree = self.own_root.as_deref() == Some(root);
        agents.any(|peer| peer.conversation == if is_own_tree { agent } else { root })
    }
}

fn others(lineage: &Lineage) -> Vec<Peer> {
    lineage.tree.iter().flat_map(|tree| tree.siblings.iter().chain(&tree.roots)).cloned().collect()
}

impl Provider for Nearby {
    const KEY: &str = "nearby";
    type Value = Neighbours;

    async fn provide(&self, view: View) -> HandlerResult<Neighbours> {
        let (lineage, Claims(claims)) =
            (&view.identity().lineage, view.state::<Claims>().read().await?.state);
        let own_root = lineage.value().map(|lineage| lineage.root.clone());
        Ok(Neighbours { agents: lineage.map(others), intent: Observed::derived(claims), own_root })
    }
}
