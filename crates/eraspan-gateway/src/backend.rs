//! What answers for a server: an upstream, or a built-in in this process.

use std::ops::Deref;
use std::sync::Arc;

use eraspan::upstream::{Listing, Status, Upstream};
use eraspan::{
    Caller, ChangeSink, Error, ErrorKind, ListKind, Object, Outcome, Request, Result, Revision, Service,
    Watch,
};

#[derive(Clone)]
pub(crate) enum Backend {
    Upstream(Upstream),
    /// It gets the client's own `Caller`. Its lists fit one page, and never change.
    Builtin(eraspan::Server),
}

impl Backend {
    pub async fn list(
        &self,
        kind: ListKind,
        request: Option<&Request>,
        caller: &Caller,
    ) -> Result<Arc<Listing>> {
        let builtin = match self {
            Backend::Upstream(upstream) => return upstream.list(kind, request, caller).await,
            Backend::Builtin(builtin) => builtin,
        };
        let listing = match builtin.call(Request::new(kind.method(), Object::new()), caller).await? {
            Outcome::Complete(page) => Listing::of_page(kind, page.result().clone()),
            _ => Err("a built-in gave no list".into()),
        };
        listing.map(Arc::new).map_err(|why| Error::new(ErrorKind::Internal, why))
    }

    pub fn watch_lists(&self, sink: ChangeSink) -> Watch {
        match self {
            Backend::Upstream(upstream) => upstream.watch_lists(sink),
            Backend::Builtin(_) => Watch::default(),
        }
    }

    pub fn speaks(&self, wanted: Revision) -> bool {
        let Backend::Upstream(upstream) = self else { return false };
        matches!(upstream.status(), Status::Ready { revision, .. } if revision == wanted)
    }
}

impl Deref for Backend {
    type Target = dyn Service;

    fn deref(&self) -> &dyn Service {
        match self {
            Backend::Upstream(upstream) => upstream,
            Backend::Builtin(builtin) => builtin,
        }
    }
}
