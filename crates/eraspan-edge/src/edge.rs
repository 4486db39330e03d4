//! One service with both of its era adapters, for any transport.

use std::sync::{Arc, OnceLock};

use eraspan_core::Service;
use eraspan_core::budget::BUDGET;
use eraspan_proto::Revision;
use tokio_util::sync::CancellationToken;

use crate::legacy::LegacyAdapter;
use crate::modern::{ModernAdapter, Parking};
use crate::{EdgeOptions, ReplicaLabel};

/// A service as clients meet it.
pub struct Edge {
    pub legacy: Arc<LegacyAdapter>,
    pub modern: ModernAdapter,
    /// Cancelled when the service is no longer served, which ends its listen streams properly.
    pub closing: CancellationToken,
}

impl Edge {
    pub fn new(
        service: Arc<dyn Service>,
        options: &EdgeOptions,
        closing: CancellationToken,
        replica_label: Arc<OnceLock<ReplicaLabel>>,
    ) -> Arc<Edge> {
        BUDGET.allow_messages_of(options.max_message_bytes);
        let revisions: Vec<Revision> =
            Revision::ALL.iter().copied().filter(|revision| options.revisions.contains(revision)).collect();
        let parking = Arc::new(Parking::new(replica_label));
        Arc::new(Edge {
            legacy: Arc::new(LegacyAdapter::new(service.clone(), revisions.clone())),
            modern: ModernAdapter { service, revisions, parking, closing: closing.clone() },
            closing,
        })
    }

    /// Ends the listen streams, and cancels the parked calls, for which no retry can come.
    pub fn close(&self) {
        self.closing.cancel();
        self.modern.parking.close();
    }
}
