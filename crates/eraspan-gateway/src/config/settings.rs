//! The settings under `"eraspan"`.

use eraspan::Revision;
use eraspan::edge::{EdgeOptions, HttpOptions};

use super::field::Field;

/// Room for a hash and a few characters before it.
const SHORTEST_NAME_LIMIT: usize = 16;
const SMALLEST_MESSAGE_LIMIT: usize = 1_024;

pub(crate) struct Settings {
    pub edge: EdgeOptions,
    pub http: HttpOptions,
    pub max_name_length: usize,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { edge: EdgeOptions::default(), http: HttpOptions::default(), max_name_length: 64 }
    }
}

impl Settings {
    /// Lays one file's settings over these. The object is ours alone, so an unknown key is a mistake.
    pub(super) fn read(&mut self, settings: &Field<'_>) -> Result<(), String> {
        for field in settings.members()?.iter().filter(|field| !field.is_null()) {
            match field.key {
                "maxMessageBytes" => self.edge.max_message_bytes = field.count(SMALLEST_MESSAGE_LIMIT)?,
                "maxSessions" => self.edge.max_sessions = field.count(1)?,
                "sessionIdleTimeout" => self.edge.session_idle_timeout = field.duration()?,
                "maxNameLength" => self.max_name_length = field.count(SHORTEST_NAME_LIMIT)?,
                "protocols" => self.edge.revisions = revisions(field)?,
                "allowedOrigins" => self.http.allowed_origins = field.texts()?,
                "allowedHosts" => self.http.allowed_hosts = field.texts()?,
                "auth" => self.read_auth(field)?,
                _ => {
                    return Err(field.fault(
                        "is no setting of eraspan; there are maxMessageBytes, maxSessions, sessionIdleTimeout, \
                         maxNameLength, protocols, allowedOrigins, allowedHosts and auth",
                    ));
                }
            }
        }
        Ok(())
    }

    fn read_auth(&mut self, auth: &Field<'_>) -> Result<(), String> {
        if let Some(other) = auth.members()?.iter().find(|field| field.key != "tokens") {
            return Err(other.fault("is no setting of \"auth\", which has only \"tokens\""));
        }
        let tokens = auth.get("tokens").map(|tokens| tokens.members()).transpose()?.unwrap_or_default();
        // Read as "no guard", an empty table would open the gateway to everyone.
        if tokens.is_empty() {
            return Err(auth.fault("names no token; add one under \"tokens\", or remove \"auth\""));
        }
        let mut seen = std::collections::HashSet::new();
        for field in tokens {
            let token = field.text()?;
            if field.key.is_empty() || !is_token(&token) {
                return Err(field.fault("needs a name, and a token of visible ASCII characters"));
            }
            self.http.add_token(field.key, &token);
            if !seen.insert(token) {
                return Err(field.fault("has the token of another principal; give each its own"));
            }
        }
        Ok(())
    }
}

/// Whether a client could send it in a header.
pub(super) fn is_token(token: &str) -> bool {
    !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())
}

fn revisions(field: &Field<'_>) -> Result<Vec<Revision>, String> {
    let known: Vec<(&str, Revision)> =
        Revision::ALL.iter().map(|revision| (revision.name(), *revision)).collect();
    let revisions: Vec<Revision> =
        field.items()?.iter().map(|item| item.choice(&known)).collect::<Result<_, _>>()?;
    if revisions.is_empty() { Err(field.fault("must name at least one revision")) } else { Ok(revisions) }
}
