//! One process or upstream session of a server. Every endpoint reaches it through here, so its policy holds on all.

use std::sync::Arc;

use eraspan::upstream::{Listing, Upstream, UpstreamOptions};
use eraspan::{
    Caller, ChangeSink, Description, Filter, ListKind, Outcome, PreparedTool, Request, Result, Service, Watch,
};

#[derive(Clone)]
pub(crate) struct Instance {
    pub upstream: Upstream,
}

impl Instance {
    pub fn start(name: &str, options: UpstreamOptions) -> Instance {
        Instance { upstream: Upstream::start(name, options) }
    }

    pub async fn describe(&self, caller: &Caller) -> Result<Description> {
        self.upstream.describe(caller).await
    }

    pub async fn list(
        &self,
        kind: ListKind,
        request: Option<&Request>,
        caller: &Caller,
    ) -> Result<Arc<Listing>> {
        self.upstream.list(kind, request, caller).await
    }

    pub async fn call(&self, request: Request, caller: &Caller) -> Result<Outcome> {
        self.upstream.call(request, caller).await
    }

    pub async fn tool(&self, name: &str, caller: &Caller) -> Option<Arc<PreparedTool>> {
        self.upstream.tool(name, caller).await
    }

    pub async fn watch(&self, filter: Filter, sink: ChangeSink, caller: &Caller) -> Result<Watch> {
        self.upstream.watch(filter, sink, caller).await
    }
}
