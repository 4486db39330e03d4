//! The `Bearer` challenge of a `WWW-Authenticate` header (RFC 6750).

use http::{HeaderMap, StatusCode, header};

const MAX_SCOPES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Challenge {
    pub metadata_url: Option<String>,
    pub scopes: Vec<String>,
    /// Whether the token is good, and only lacks scopes.
    pub lacks_scope: bool,
}

/// Adds the scopes that are not there yet, within a limit.
pub(super) fn add_scopes(scopes: &mut Vec<String>, more: impl IntoIterator<Item = impl AsRef<str>>) {
    for scope in more {
        if scopes.len() < MAX_SCOPES && !scopes.iter().any(|known| known == scope.as_ref()) {
            scopes.push(scope.as_ref().to_owned());
        }
    }
}

/// Whether a scope that a server names was asked for. Entra grants `api://app/x` as `x`, and servers name that.
pub(super) fn has_scope(asked: &[String], scope: &str) -> bool {
    asked.iter().any(|asked| {
        let short = asked.strip_prefix("api://").and_then(|uri| uri.rsplit_once('/'));
        asked == scope || short.is_some_and(|(_, short)| short == scope)
    })
}

impl Challenge {
    /// The challenge of a response that a token could change. Older servers send 401 with none, and a malformed one counts as none.
    pub fn of(status: StatusCode, headers: &HeaderMap) -> Option<Challenge> {
        let values =
            headers.get_all(header::WWW_AUTHENTICATE).iter().map(|value| value.to_str().unwrap_or_default());
        let challenges: Vec<_> = values.flat_map(http_auth::ChallengeParser::new).flatten().collect();
        let bearer = challenges
            .iter()
            .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
            .map(Challenge::read);
        match status {
            StatusCode::UNAUTHORIZED if challenges.is_empty() => Some(Challenge::default()),
            StatusCode::UNAUTHORIZED => bearer,
            StatusCode::FORBIDDEN => bearer.filter(|challenge| challenge.lacks_scope),
            _ => None,
        }
    }

    fn read(bearer: &http_auth::ChallengeRef<'_>) -> Challenge {
        let parameter = |name: &str| {
            let (_, value) = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(value.to_unescaped())
        };
        let mut scopes = Vec::new();
        add_scopes(&mut scopes, parameter("scope").unwrap_or_default().split_whitespace());
        Challenge {
            metadata_url: parameter("resource_metadata"),
            scopes,
            lacks_scope: parameter("error").as_deref() == Some("insufficient_scope"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(status: u16, value: &str) -> Option<Challenge> {
        let headers = (!value.is_empty()).then(|| (header::WWW_AUTHENTICATE, value.parse().unwrap()));
        Challenge::of(StatusCode::from_u16(status).unwrap(), &headers.into_iter().collect())
    }

    #[test]
    fn only_the_bearer_challenges_parameters_count() {
        let header = r#"Basic realm="a, Bearer scope=\"no\"", scope=basic, bEARER Scope = "a  b a", error=insufficient_scope, resource_metadata="https://a.example/m?x=1", DPoP scope="other""#;
        let metadata_url = Some("https://a.example/m?x=1".into());
        assert_eq!(
            of(401, header),
            Some(Challenge { metadata_url, scopes: vec!["a".into(), "b".into()], lacks_scope: true })
        );
        assert_eq!(of(401, r#"Basic realm="Bearer""#), None);
    }

    #[test]
    fn a_scope_that_was_asked_for_by_its_uri_is_had_under_its_short_name() {
        let asked = ["api://app/read".to_owned(), "files/write".to_owned()];
        assert!(has_scope(&asked, "read") && has_scope(&asked, "api://app/read"));
        assert!(!has_scope(&asked, "write") && !has_scope(&asked, "api://other/read"));
    }

    #[test]
    fn a_malformed_challenge_still_leads_to_discovery() {
        assert_eq!(of(401, "Bearer resource_metadata=https://a.example/m"), Some(Challenge::default()));
    }

    #[test]
    fn a_403_is_a_challenge_only_for_lack_of_scope() {
        for (status, value) in [(401, ""), (401, "Bearer"), (403, "Bearer error=insufficient_scope")] {
            assert!(of(status, value).is_some(), "{status} {value}");
        }
        for (status, value) in [(401, "Basic"), (403, ""), (403, "Bearer"), (500, "Bearer")] {
            assert!(of(status, value).is_none(), "{status} {value}");
        }
    }
}
