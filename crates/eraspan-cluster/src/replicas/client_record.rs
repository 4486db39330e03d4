//! Stores which replica owns a named client. The record is that replica's id, under a keyed hash of the client's name.

use std::sync::Arc;
use std::time::Duration;

use eraspan_core::Result;
use eraspan_core::seal::Keyring;
use eraspan_edge::ReplicaId;

use crate::Backplane;

/// Names the purpose and the version of the hash, and so its key.
const HASH_FORMAT: &str = "esc1.";
/// How long a record outlasts its last renewal. Only its owner knows that it gave up the client's process, so the
/// client has this long to come back and be told.
pub(super) const LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// A client's keys in the store: one for `ERASPAN_KEY`, and one for each fallback.
///
/// The record is written under all of them, so that replicas agree on its owner while the key is being changed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ClientKeys(Arc<[String]>);

#[cfg(test)]
impl ClientKeys {
    pub fn for_test(name: &str) -> ClientKeys {
        ClientKeys([name.to_owned()].into())
    }
}

/// What each of a client's keys held when it was read.
pub(super) struct ClientRecord(Vec<(String, Option<String>)>);

impl ClientRecord {
    pub fn owner(&self) -> Option<ReplicaId> {
        self.0.iter().find_map(|(_, text)| text.as_ref()?.parse().ok())
    }
}

pub(super) struct ClientRecords {
    backplane: Arc<dyn Backplane>,
    keys: Keyring,
}

impl ClientRecords {
    pub fn new(backplane: Arc<dyn Backplane>, key: &str, fallbacks: &[String]) -> Result<ClientRecords> {
        Ok(ClientRecords { backplane, keys: Keyring::new(HASH_FORMAT, key, fallbacks)? })
    }

    pub fn keys_of(&self, principal: Option<&str>, name: &[u8]) -> Result<ClientKeys> {
        // With the length in front, no principal can choose a name that makes it another's client.
        let principal = principal.map_or("-".into(), |principal| format!("{}:{principal}", principal.len()));
        Ok(ClientKeys(self.keys.keyed_hashes(&[principal.as_bytes(), name].concat())?.into()))
    }

    pub async fn read(&self, keys: &ClientKeys) -> Result<ClientRecord> {
        let mut texts = Vec::new();
        for key in keys.0.iter() {
            texts.push((key.clone(), self.backplane.read_client(key).await?));
        }
        Ok(ClientRecord(texts))
    }

    /// Names this replica as the owner. Gives `false` if the store no longer holds `earlier`.
    pub async fn claim(&self, earlier: &ClientRecord) -> Result<bool> {
        let owner = self.backplane.replica().to_string();
        self.backplane.replace_client(&earlier.0, Some(&owner), LIFETIME).await
    }

    /// Removes the record, if it names this replica.
    pub async fn remove(&self, keys: &ClientKeys) -> Result<()> {
        let record = self.read(keys).await?;
        if record.owner() == Some(self.backplane.replica()) {
            self.backplane.replace_client(&record.0, None, LIFETIME).await?;
        }
        Ok(())
    }
}
