//! Validates an entry's keys: finds its transport, and reports typos and unsupported settings.

use super::document::Value;
use super::entry::{Entry, Kind};
use super::field::Field;
use super::keys::{Setting, near_miss};
use super::translate;

/// Running the server without these could expose what its user meant to guard, or use other credentials.
const REFUSED: [&str; 4] = ["auth", "authProviderType", "headersHelper", "oidc"];
/// A typo in one of these would silently lift a guard.
pub(super) const GUARDS: [&str; 8] = [
    "includeTools",
    "excludeTools",
    "disabledTools",
    "disabled_tools",
    "enabled_tools",
    "confirmTools",
    "inheritEnv",
    "sandboxEnabled",
];

pub(super) const SANDBOXED: &str = "asks for the host's sandbox, which eraspan does not have; start this server from the host, or remove the setting";

pub(super) fn vet(entry: &Field<'_>) -> Result<Kind, String> {
    let known = [Entry::KEYS, &translate::HOST_KEYS, &GUARDS].concat();
    let mut typos = Vec::new();
    // A key that `Entry` declares is not refused.
    for field in entry.members()?.iter().filter(|field| is_on(field) && !Entry::KEYS.contains(&field.key)) {
        if REFUSED.contains(&field.key) {
            return Err(field
                .fault("is not supported by this version of eraspan; remove it to run the server without"));
        } else if matches!(field.key, "sandbox" | "sandboxEnabled") {
            // VS Code keeps the rules of a sandbox that is switched off.
            if entry.get("sandboxEnabled").is_none_or(|switch| is_on(&switch)) {
                return Err(field.fault(SANDBOXED));
            }
        } else if let Some(meant) = near_miss(field.key, &known).filter(|meant| *meant != field.key) {
            typos.push((*field, meant));
        }
    }
    let kind = kind(entry);
    for (field, meant) in typos {
        let why = format!("is no key of a server; did you mean \"{meant}\"?");
        if GUARDS.contains(&meant)
            || kind.is_err() && matches!(meant, "command" | "url" | "serverUrl" | "httpUrl")
        {
            return Err(field.fault(why));
        }
        field.warn(why);
    }
    kind
}

/// A switch that is off asks for nothing, unless it is a typo for one of ours.
fn is_on(field: &Field<'_>) -> bool {
    let is_off =
        matches!(field.node.value, Value::Flag(false)) && near_miss(field.key, Entry::KEYS).is_none();
    !field.is_null() && !is_off
}

fn kind(entry: &Field<'_>) -> Result<Kind, String> {
    let kind = entry.get("type").map(|kind| Kind::read(&kind)).transpose()?;
    match (entry.get("command"), entry.get("url"), kind) {
        (Some(_), None, None) | (Some(_), _, Some(Kind::Stdio)) => Ok(Kind::Stdio),
        (None, Some(_), None) => Ok(Kind::Http),
        (_, Some(_), Some(kind @ (Kind::Http | Kind::Sse))) => Ok(kind),
        (Some(_), Some(_), None) => {
            Err(entry.fault("has both \"command\" and \"url\"; remove one, or choose with \"type\""))
        }
        _ => {
            let keys: Vec<&str> = entry.members()?.iter().map(|field| field.key).collect();
            let needed = match kind {
                Some(Kind::Stdio) => "a \"command\" for its type",
                Some(_) => "a \"url\" for its type",
                None => "a \"command\" or a \"url\"",
            };
            Err(entry.fault(format!("needs {needed}, and has only [{:.200}]", keys.join(", "))))
        }
    }
}
