//! What answers for a server behind the combined endpoint: an instance of it, or a built-in in this process.

use std::sync::Arc;

use eraspan::upstream::{Listing, Upstream};
use eraspan::{
    Caller, ChangeSink, Description, Error, ErrorKind, Filter, ListKind, Object, Outcome, PreparedTool,
    Request, Result, Service, Watch,
};

use crate::instance::Instance;
use crate::meter::Meter;

pub(crate) enum Backend {
    Instance(Instance),
    /// It gets the client's own `Caller`. Its lists fit one page, and never change.
    Builtin(eraspan::Server, Arc<Meter>),
}

/// Calls a method that both kinds have.
macro_rules! either {
    ($backend:ident.$method:ident($($argument:ident),*)) => {
        match $backend {
            Backend::Instance(instance) => instance.$method($($argument),*).await,
            Backend::Builtin(builtin, _) => builtin.$method($($argument),*).await,
        }
    };
}

impl Backend {
    pub fn upstream(&self) -> Option<&Upstream> {
        if let Backend::Instance(instance) = self { Some(&instance.upstream) } else { None }
    }

    pub async fn describe(&self, caller: &Caller) -> Result<Description> {
        either!(self.describe(caller))
    }

    pub async fn call(&self, mut request: Request, caller: &Caller) -> Result<Outcome> {
        match self {
            Backend::Instance(instance) => instance.call(request, caller).await,
            Backend::Builtin(builtin, meter) => {
                let timing = meter.begin(&mut request, caller);
                let outcome = builtin.call(request, caller).await;
                timing.end(&outcome);
                outcome
            }
        }
    }

    pub async fn tool(&self, name: &str, caller: &Caller) -> Option<Arc<PreparedTool>> {
        either!(self.tool(name, caller))
    }

    pub async fn watch(&self, filter: Filter, sink: ChangeSink, caller: &Caller) -> Result<Watch> {
        either!(self.watch(filter, sink, caller))
    }

    pub async fn list(
        &self,
        kind: ListKind,
        request: Option<&Request>,
        caller: &Caller,
    ) -> Result<Arc<Listing>> {
        let builtin = match self {
            Backend::Instance(instance) => return instance.list(kind, request, caller).await,
            Backend::Builtin(builtin, _) => builtin,
        };
        let listing = match builtin.call(Request::new(kind.method(), Object::new()), caller).await? {
            Outcome::Complete(page) => Listing::of_page(kind, page.result().clone()),
            _ => Err("a built-in gave no list".into()),
        };
        listing.map(Arc::new).map_err(|why| Error::new(ErrorKind::Internal, why))
    }
}
