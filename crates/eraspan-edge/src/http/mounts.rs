//! Maps each base path to its service.

use std::sync::{Arc, OnceLock};

use eraspan_core::{FastMap, Result, Service};
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use super::HttpEdge;
use crate::EdgeOptions;
use crate::edge::Edge;
use crate::replica_label::ReplicaLabel;

/// An [`HttpEdge`]'s services, which can change while it serves. Clones are the same.
#[derive(Clone)]
pub struct Mounts {
    by_base: Arc<RwLock<FastMap<String, Arc<Edge>>>>,
    options: EdgeOptions,
    closing: CancellationToken,
    pub replica_label: Arc<OnceLock<ReplicaLabel>>,
}

impl Mounts {
    pub fn new(options: EdgeOptions, closing: CancellationToken) -> Mounts {
        Mounts { by_base: Arc::default(), options, closing, replica_label: Arc::default() }
    }

    pub fn of(edge: &HttpEdge) -> Mounts {
        edge.mounts.clone()
    }

    /// Serves a service at `{base}/mcp` and `{base}/sse`, in place of any other.
    pub fn add(&self, base: &str, service: Arc<dyn Service>) {
        let edge = Edge::new(service, &self.options, self.closing.child_token(), self.replica_label.clone());
        let replaced = self.by_base.write().insert(base.to_owned(), edge);
        replaced.iter().for_each(|edge| edge.close());
    }

    /// Ends the listen streams and parked calls at this base. Its sessions follow at their next check for expiry.
    pub fn remove(&self, base: &str) {
        let removed = self.by_base.write().remove(base);
        removed.iter().for_each(|edge| edge.close());
    }

    pub fn get(&self, base: &str) -> Option<Arc<Edge>> {
        self.by_base.read().get(base).cloned()
    }

    pub(super) fn check(&self) -> Result<()> {
        self.by_base.read().values().try_for_each(|edge| edge.modern.service.check())
    }

    pub fn close_all(&self) {
        self.by_base.read().values().for_each(|edge| edge.close());
    }
}
