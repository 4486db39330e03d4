//! Stores a session as an encrypted record, with compare-and-set updates.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use eraspan_core::seal::{Keyring, sha256};
use eraspan_core::{Error, ErrorKind, Result};
use eraspan_edge::ReplicaId;
use serde::{Deserialize, Serialize};

use crate::Backplane;

/// Starts every record, and names the version of its format.
pub const FORMAT: &str = "esr1.";
/// Each request of the session reads it.
const MAX_BYTES: usize = 1 << 20;
const MAX_ATTEMPTS: usize = 16;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    /// Rises with each change, since two readings can end out of order.
    pub serial: u64,
    pub mount: String,
    pub principal: Option<String>,
    /// The params of `initialize`, as JSON.
    pub greeting: String,
    pub log_level: Option<String>,
    pub subscriptions: BTreeSet<String>,
    /// The replica that watches for the session's changes, and has its GET stream.
    #[serde(rename = "holder")]
    pub owner: ReplicaId,
    /// Whether the session may have processes of its own there, so that all its requests must go there.
    pub is_pinned: bool,
}

/// A record as it was read.
pub(super) struct Stored {
    pub record: Record,
    text: String,
    has_current_key: bool,
}

pub(super) struct Records {
    backplane: Arc<dyn Backplane>,
    keys: Keyring,
    ttl: Duration,
}

/// A session's id is a secret, and a store's keys are not.
fn key_of(session: &str) -> String {
    URL_SAFE_NO_PAD.encode(sha256(session))
}

/// What a session is called where others may see it.
pub(super) fn name_of(session: &str) -> u64 {
    u64::from_be_bytes(sha256(session).as_ref().first_chunk().copied().unwrap_or_default())
}

/// By the clock, so that it also passes the serials that a store lost when it went back to a snapshot.
fn serial_after(serial: u64) -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    (serial + 1).max(now.as_micros() as u64)
}

fn failure(why: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::Internal, why)
}

impl Records {
    pub fn new(
        backplane: Arc<dyn Backplane>,
        key: &str,
        fallbacks: &[String],
        ttl: Duration,
    ) -> Result<Records> {
        Ok(Records { backplane, keys: Keyring::new(FORMAT, key, fallbacks)?, ttl })
    }

    pub async fn read(&self, session: &str) -> Result<Option<Arc<Stored>>> {
        self.read_beside(session, None).await
    }

    /// A record that has not changed since it was `known` is not opened again.
    pub async fn read_beside(
        &self,
        session: &str,
        known: Option<Arc<Stored>>,
    ) -> Result<Option<Arc<Stored>>> {
        let key = key_of(session);
        let Some(text) = self.backplane.read(&key).await? else { return Ok(None) };
        if known.as_ref().is_some_and(|known| known.text == text) {
            return Ok(known);
        }
        let opened = self
            .keys
            .open(&text, key.as_bytes())
            .and_then(|(json, has_current_key)| Some((serde_json::from_slice(&json).ok()?, has_current_key)));
        let (record, has_current_key) = opened.ok_or_else(|| {
            failure("this session's record cannot be read here; give each replica the same ERASPAN_KEY and version")
        })?;
        Ok(Some(Arc::new(Stored { record, text, has_current_key })))
    }

    /// Gives nothing if the store no longer holds `earlier`.
    pub async fn write(
        &self,
        session: &str,
        earlier: Option<&Stored>,
        record: Record,
    ) -> Result<Option<Arc<Stored>>> {
        let (key, json) =
            (key_of(session), serde_json::to_vec(&record).map_err(|error| failure(error.to_string()))?);
        if json.len() > MAX_BYTES {
            let why =
                "among replicas, a session's capabilities and subscribed URIs hold at most 1 MiB; use fewer";
            return Err(Error::new(ErrorKind::Protocol, why));
        }
        let text = self.keys.close(json, key.as_bytes())?;
        let expected = earlier.map(|earlier| earlier.text.as_str());
        let is_written = self.backplane.replace(&key, expected, Some(&text), self.ttl).await?;
        Ok(is_written.then(|| Arc::new(Stored { record, text, has_current_key: true })))
    }

    /// Gives the record before and after, or nothing if the session has ended.
    pub async fn change(
        &self,
        session: &str,
        edit: impl Fn(&mut Record),
    ) -> Result<Option<[Arc<Stored>; 2]>> {
        for _ in 0..MAX_ATTEMPTS {
            let Some(before) = self.read(session).await? else { return Ok(None) };
            let mut record = Record { serial: serial_after(before.record.serial), ..before.record.clone() };
            edit(&mut record);
            if let Some(after) = self.write(session, Some(&before), record).await? {
                return Ok(Some([before, after]));
            }
        }
        Err(contended())
    }

    /// Starts its time again. If the record has changed meanwhile, its writer has done that.
    pub async fn renew(&self, session: &str, stored: &Stored) -> Result<()> {
        if !stored.has_current_key {
            return self.write(session, Some(stored), stored.record.clone()).await.map(drop);
        }
        self.backplane
            .replace(&key_of(session), Some(&stored.text), Some(&stored.text), self.ttl)
            .await
            .map(drop)
    }

    /// Tells whether the record is gone.
    pub async fn remove_if(&self, session: &str, condition: impl Fn(&Record) -> bool) -> Result<bool> {
        for _ in 0..MAX_ATTEMPTS {
            let Some(stored) = self.read(session).await? else { return Ok(true) };
            if !condition(&stored.record) {
                return Ok(false);
            }
            if self.backplane.replace(&key_of(session), Some(&stored.text), None, self.ttl).await? {
                return Ok(true);
            }
        }
        Err(contended())
    }
}

fn contended() -> Error {
    failure("other replicas kept changing this session; try again")
}
