//! Tools that a server has and that no client may see or call.

use std::sync::Arc;

use eraspan_proto::{ListKind, Request, RpcError};

use super::UpstreamOptions;
use super::context::Context;
use crate::{Caller, Result};

type Rule = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct HiddenTools(Vec<Rule>);

impl HiddenTools {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|hides| hides(name))
    }
}

impl UpstreamOptions {
    /// Takes the tools that `hides` picks off the list. From then on only listed tools can be called.
    #[doc(hidden)]
    pub fn hide_tools(&mut self, hides: impl Fn(&str) -> bool + Send + Sync + 'static) {
        self.hidden.0.push(Arc::new(hides));
    }
}

impl Context {
    /// Refuses a hidden and an absent tool alike. Were the absent one sent on, the server's own words would
    /// tell the two apart, and a server that ignores case would run the hidden one under another spelling.
    pub async fn require_listed(self: &Arc<Context>, request: &Request, caller: &Caller) -> Result<()> {
        let name = request.required_str("name")?;
        if self.lists.last(ListKind::Tools).is_some_and(|listing| listing.contains(&name))
            || self.list(ListKind::Tools, Some(caller), None).await?.contains(&name)
        {
            return Ok(());
        }
        Err(RpcError::invalid_params(format!("unknown tool \"{name:.200}\"; tools/list gives the names"))
            .into())
    }
}
