//! Seals a replica's id into a `requestState`, so that the retry can be routed back to that replica.

use std::sync::Arc;

use eraspan_core::Result;
use eraspan_core::seal::Keyring;
use eraspan_proto::Object;

/// One process among the replicas. It is random, and a restarted process has a new one.
pub type ReplicaId = std::num::NonZeroU32;

/// Starts each such state, and names the version of its format.
const PREFIX: &str = "es2.";
/// What is longer is not ours, and is not worth decoding.
pub const MAX_SEALED_LENGTH: usize = 128;
/// Stands between our label and a server's own state. Nothing sealed has it.
const SEPARATOR: char = '~';

/// This process as one of several, each of which can read the others' states.
#[derive(Clone)]
pub struct ReplicaLabel {
    pub replica: ReplicaId,
    keys: Arc<Keyring>,
}

impl ReplicaLabel {
    pub fn new(replica: ReplicaId, key: &str, fallbacks: &[String]) -> Result<ReplicaLabel> {
        Ok(ReplicaLabel { replica, keys: Arc::new(Keyring::new(PREFIX, key, fallbacks)?) })
    }

    /// Seals `content` together with this replica's id.
    pub fn sign(&self, content: &[u8]) -> Result<String> {
        self.keys.close([content, &self.replica.get().to_be_bytes()].concat(), &[])
    }

    pub fn read(&self, signed: &str) -> Option<(Vec<u8>, ReplicaId)> {
        let (opened, _) = self.keys.open(signed, &[])?;
        let (content, replica) = opened.split_last_chunk()?;
        Some((content.into(), ReplicaId::new(u32::from_be_bytes(*replica))?))
    }

    /// Puts this replica's label before the state in a result, so that its retry finds the same child.
    pub fn label(&self, result: &mut Object) -> Result<()> {
        if let Some(state) = result.str("requestState") {
            let labelled = format!("{}{SEPARATOR}{state}", self.sign(&[])?);
            result.set("requestState", labelled);
        }
        Ok(())
    }

    /// The replica in a state's label, and the server's own state.
    pub fn split<'a>(&self, state: &'a str) -> Option<(ReplicaId, &'a str)> {
        let (label, own) =
            state.split_once(SEPARATOR).filter(|(label, _)| label.len() <= MAX_SEALED_LENGTH)?;
        Some((self.read(label)?.1, own))
    }

    pub fn remove_label(&self, params: &mut Object) {
        if let Some(own) = params.str("requestState").and_then(|state| Some(self.split(&state)?.1.to_owned()))
        {
            params.set("requestState", own);
        }
    }
}

/// What the id of a task begins with, so that a request for it finds its replica. A forged one finds no task there.
pub fn task_id_prefix(replica: Option<ReplicaId>) -> String {
    replica.map(|replica| format!("{replica:08x}~")).unwrap_or_default()
}

/// The replica that [`task_id_prefix`] has named.
pub fn replica_of_task(id: &str) -> Option<ReplicaId> {
    ReplicaId::new(u32::from_str_radix(id.split_once('~')?.0, 16).ok()?)
}
