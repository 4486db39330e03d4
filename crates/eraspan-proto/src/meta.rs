//! The protocol's own keys in `_meta`. They are merged into a caller's `_meta`, never put in its place.

use crate::{ClientCapabilities, Json, LogLevel, Object, Request, Revision, RpcError};

pub const KEY: &str = "_meta";
pub const PROGRESS_TOKEN: &str = "progressToken";
pub const REVISION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

pub(crate) const ROUTED_KEYS: &[&str] = &[PROGRESS_TOKEN, REVISION, CAPABILITIES, LOG_LEVEL, SUBSCRIPTION_ID];

/// What a modern request says about its client.
#[derive(Clone, Debug)]
pub struct Stamp {
    pub revision: Revision,
    pub capabilities: ClientCapabilities,
    pub info: Option<Json>,
    pub log_level: Option<LogLevel>,
}

impl Stamp {
    /// Reads the stamp of a request whose revision has been accepted.
    pub fn read(meta: &Object, revision: Revision) -> Result<Stamp, RpcError> {
        let capabilities =
            meta.get(CAPABILITIES).filter(Json::is_object).ok_or_else(|| missing(CAPABILITIES))?;
        let log_level = meta.present(LOG_LEVEL).map(|level| LogLevel::from_json(&level)).transpose()?;
        let capabilities = ClientCapabilities::new(capabilities, revision);
        Ok(Stamp { revision, capabilities, info: meta.present(CLIENT_INFO), log_level })
    }

    pub fn apply(self, request: &mut Request) {
        request.params_mut().edit(KEY, |meta| {
            meta.set(REVISION, self.revision);
            meta.set(CAPABILITIES, self.capabilities.for_era(crate::Era::Modern));
            if let Some(info) = self.info {
                meta.set(CLIENT_INFO, info);
            }
            match self.log_level {
                Some(level) => meta.set(LOG_LEVEL, level.name()),
                None => _ = meta.remove(LOG_LEVEL),
            }
        });
    }

    /// Takes the stamp off, for a legacy server.
    pub fn remove(request: &mut Request) {
        remove(request.params_mut(), &[REVISION, CLIENT_INFO, CAPABILITIES, LOG_LEVEL]);
    }
}

/// The error for a modern request without a required key.
pub fn missing(key: &str) -> RpcError {
    RpcError::invalid_params(format!("a 2026-07-28 request needs a valid \"{key}\" in params._meta"))
}

/// Removes keys from `_meta`, and `_meta` itself if they were all that it held.
pub fn remove(holder: &mut Object, keys: &[&str]) {
    let Some(meta) = holder.object_mut(KEY) else { return };
    let removed = keys.iter().filter(|key| meta.remove(key)).count();
    if removed > 0 && meta.is_empty() {
        holder.remove(KEY);
    }
}
