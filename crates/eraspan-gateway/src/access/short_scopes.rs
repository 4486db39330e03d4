//! Gives a token's short scopes the names under which they were asked for. Entra grants `api://app/x` as `x`.

use std::sync::{Arc, Once};

use super::jwt::Claims;

/// The configured scopes that are URIs.
pub(super) struct ShortScopes {
    uris: Vec<String>,
    /// The application's id, where it certainly is the application of all those URIs.
    application_id: Option<String>,
    warning: Once,
}

/// A scope's application URI and its short name.
fn split(scope: &str) -> Option<(&str, &str)> {
    scope.rsplit_once('/').filter(|(application, short)| application.contains("://") && !short.is_empty())
}

fn is_guid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

fn is_named(application: &str, audience: &str) -> bool {
    application == audience || application.strip_prefix("api://") == Some(audience)
}

/// A token may name its application by id, while scopes name it by a URI that its owner chose. The two are taken for
/// one only if the config knows of no second application.
fn sole_application_id(uris: &[String], audiences: &[String]) -> Option<String> {
    let (application, _) = split(uris.first()?)?;
    let is_sole = uris.iter().filter_map(|uri| split(uri)).all(|(other, _)| other == application);
    let holds_an_id = application.strip_prefix("api://").is_some_and(is_guid);
    let others: Vec<_> = audiences.iter().filter(|audience| !is_named(application, audience)).collect();
    match others[..] {
        [id] if is_sole && !holds_an_id && is_guid(id) => Some(id.clone()),
        _ => None,
    }
}

impl ShortScopes {
    pub fn new<'a>(configured: impl Iterator<Item = &'a String>, audiences: &[String]) -> ShortScopes {
        let uris: Vec<String> = configured.filter(|scope| split(scope).is_some()).cloned().collect();
        ShortScopes { application_id: sole_application_id(&uris, audiences), uris, warning: Once::new() }
    }

    /// The token's scopes, with each configured URI that one of them is short for.
    pub fn expand(&self, claims: &Claims) -> Arc<[String]> {
        let held = claims.subject.scopes.clone().unwrap_or_default();
        let is_granted =
            |uri: &&String| !held.contains(uri) && self.is_granted(uri, &held, &claims.audiences);
        let granted: Vec<&String> = self.uris.iter().filter(is_granted).collect();
        let Some(first) = granted.first() else { return held };
        self.warning.call_once(|| {
            tracing::warn!("tokens hold the scope {first} under its short name, which is taken for the same");
        });
        held.iter().chain(granted).cloned().collect()
    }

    /// A short name belongs to the token's audience, so with several audiences it has no certain meaning.
    fn is_granted(&self, uri: &str, held: &[String], audiences: &[String]) -> bool {
        let (Some((application, short)), [audience]) = (split(uri), audiences) else { return false };
        held.iter().any(|scope| scope == short)
            && (is_named(application, audience) || self.application_id.as_ref() == Some(audience))
    }
}

#[cfg(test)]
mod tests {
    use super::ShortScopes;

    const ID: &str = "00000000-0000-0000-0000-00000000000a";
    const OTHER_ID: &str = "00000000-0000-0000-0000-00000000000b";

    /// Whether a token with the scope `x` has the first of the configured scopes.
    fn has_first(configured: &str, accepted: &str, audiences: &str) -> bool {
        let words = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
        let configured = words(configured);
        let scopes = ShortScopes::new(configured.iter(), &words(accepted));
        scopes.is_granted(&configured[0], &words("x"), &words(audiences))
    }

    #[test]
    fn a_short_scope_counts_for_the_tokens_own_application() {
        assert!(has_first("api://app/x", "app", "app"));
        assert!(has_first("api://app/x", "api://app", "api://app"));
        assert!(has_first("https://a.example/mcp/x", "", "https://a.example/mcp"));
        assert!(has_first("api://app/x api://app/y", &format!("api://app {ID}"), ID));
    }

    #[test]
    fn a_short_scope_never_counts_where_it_may_be_another_applications() {
        assert!(!has_first("api://app/y", "app", "app"));
        assert!(!has_first("api://app/x", "app other", "other"));
        assert!(!has_first("api://app/x", "app", "app other"));
        assert!(!has_first("api://app/x api://other/x", ID, ID));
        assert!(!has_first("api://app/x", &format!("{ID} {OTHER_ID}"), ID));
        assert!(!has_first(&format!("api://{OTHER_ID}/x"), ID, ID));
    }
}
