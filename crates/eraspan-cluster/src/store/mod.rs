//! The Valkey or Redis that the replicas of one gateway share.
//!
//! `link` keeps the connections and knows whether the store is up. On it, `records` is a `Store`, and
//! `replicas` a [`Backplane`]. `credentials`, `lock` and `truncated_results` are stored as records.

mod address;
mod credentials;
mod key_check;
mod link;
mod lock;
mod records;
mod replicas;
mod truncated_results;

use std::sync::Arc;

use eraspan_core::Result;
use eraspan_core::seal::Keyring;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

pub use self::address::StoreAddress;
pub use self::credentials::Credentials;
use self::link::Link;
pub use self::lock::release_locks;
pub use self::records::RedisStore;
use self::replicas::{Mailbox, RedisBackplane};
pub use self::truncated_results::SharedRemainders;
use crate::Backplane;

/// Where the store is, and the keys for what is sealed in it.
#[derive(Clone)]
pub struct StoreConfig {
    pub address: StoreAddress,
    /// Starts the name of every key and channel.
    pub prefix: String,
    pub key: String,
    /// They open, and never seal.
    pub fallbacks: Vec<String>,
}

/// A store that is connected in the background, and again after each failure. Clones share the connections.
#[derive(Clone)]
pub struct SharedStore {
    config: Arc<StoreConfig>,
    link: Arc<Link>,
    mailbox: Option<Arc<Mailbox>>,
}

impl SharedStore {
    /// For a process that uses only the records.
    pub fn open(config: &StoreConfig) -> SharedStore {
        SharedStore::new(config, None)
    }

    /// For a replica, which also gets the others' messages.
    pub fn join(config: &StoreConfig) -> SharedStore {
        SharedStore::new(config, Some(Arc::new(Mailbox::new(config))))
    }

    fn new(config: &StoreConfig, mailbox: Option<Arc<Mailbox>>) -> SharedStore {
        let config = Arc::new(config.clone());
        SharedStore { link: Arc::new(Link::start(config.clone(), mailbox.clone())), config, mailbox }
    }

    /// Waits for the first attempt to connect, however that ends.
    pub async fn settle(&self) {
        _ = self.link.connection().await;
    }

    pub fn records(&self) -> RedisStore {
        RedisStore::new(self.link.clone(), &self.config.prefix)
    }

    /// There is one if this process has [joined](SharedStore::join).
    pub fn backplane(&self) -> Option<Arc<dyn Backplane>> {
        Some(Arc::new(RedisBackplane {
            link: self.link.clone(),
            // Sessions keep an index, so that the key check finds them without the right to scan.
            sessions: self.records(),
            clients: self.records().unlisted(),
            mailbox: self.mailbox.clone()?,
        }))
    }

    pub fn credentials(&self) -> Credentials {
        let store = self.clone();
        Credentials::new(|| store)
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        let Link { durations, failures, .. } = &*self.link;
        let is_up = ConstGauge::new(i64::from(self.link.check().is_ok()));
        registry.register("eraspan_store_up", "1 while the shared store can be used", is_up);
        registry.register(
            "eraspan_store_duration_seconds",
            "How long the store's operations took",
            durations.clone(),
        );
        registry.register(
            "eraspan_store_failures",
            "Operations that failed, or found the store down",
            failures.clone(),
        );
    }

    pub fn key(&self) -> &str {
        &self.config.key
    }

    pub fn fallbacks(&self) -> &[String] {
        &self.config.fallbacks
    }

    /// `prefix` names the purpose and the version of its format.
    fn keyring(&self, prefix: &'static str) -> Result<Keyring> {
        Keyring::new(prefix, self.key(), self.fallbacks())
    }
}
