//! The `Bearer` challenge of a `WWW-Authenticate` header (RFC 6750).

use http::{HeaderMap, StatusCode, header};

const MAX_SCOPES: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Challenge {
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

impl Challenge {
    /// The challenge of a response that a token could change. Older servers send 401 with none.
    pub fn of(status: StatusCode, headers: &HeaderMap) -> Option<Challenge> {
        let mut values = headers.get_all(header::WWW_AUTHENTICATE).iter();
        let bearer = values.find_map(|value| Challenge::parse(&String::from_utf8_lossy(value.as_bytes())));
        match status {
            StatusCode::UNAUTHORIZED if !headers.contains_key(header::WWW_AUTHENTICATE) => {
                Some(Challenge::default())
            }
            StatusCode::UNAUTHORIZED => bearer,
            StatusCode::FORBIDDEN => bearer.filter(|challenge| challenge.lacks_scope),
            _ => None,
        }
    }

    /// A header can hold several challenges. A word that no `=` follows begins the next.
    fn parse(mut rest: &str) -> Option<Challenge> {
        let mut found: Option<Challenge> = None;
        loop {
            rest = rest.trim_start_matches([' ', '\t', ',']);
            if rest.is_empty() {
                return found;
            }
            let (name, after) = rest.split_at(rest.find([' ', '\t', ',', '=']).unwrap_or(rest.len()));
            let Some(after) = after.trim_start().strip_prefix('=') else {
                if found.is_some() {
                    return found;
                }
                (found, rest) = (name.eq_ignore_ascii_case("bearer").then(Challenge::default), after);
                continue;
            };
            let value;
            (value, rest) = take_value(after.trim_start());
            match (&mut found, name.to_ascii_lowercase().as_str()) {
                (Some(found), "resource_metadata") => found.metadata_url = Some(value),
                (Some(found), "scope") => add_scopes(&mut found.scopes, value.split_whitespace()),
                (Some(found), "error") => found.lacks_scope = value == "insufficient_scope",
                _ => {}
            }
        }
    }
}

/// A quoted or bare value, and what follows it.
fn take_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([' ', '\t', ',']).unwrap_or(text.len()));
        return (value.to_owned(), rest);
    };
    let (mut value, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next().filter(|character| *character != '"') {
        value.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    (value, characters.as_str())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_bearer_challenges_parameters_count() {
        let header = r#"Negotiate YQ==, Basic realm="a, Bearer scope=\"no\"", scope=basic, bEARER Scope = "a  b a",
            error=insufficient_scope resource_metadata=https://a.example/m?x=1, DPoP scope="other""#;
        let metadata_url = Some("https://a.example/m?x=1".into());
        let expected = Challenge { metadata_url, scopes: vec!["a".into(), "b".into()], lacks_scope: true };
        assert_eq!(Challenge::parse(&header.replace('\n', "")), Some(expected));
        assert_eq!(Challenge::parse(r#"Basic realm="Bearer""#), None);
    }

    #[test]
    fn a_403_is_a_challenge_only_for_lack_of_scope() {
        let of = |status, value: &str| {
            let value = value.parse().ok().filter(|_| !value.is_empty());
            let headers = value.map(|value| (header::WWW_AUTHENTICATE, value)).into_iter().collect();
            Challenge::of(StatusCode::from_u16(status).unwrap(), &headers).is_some()
        };
        assert!(of(401, "") && of(401, "Bearer") && of(403, "Bearer error=insufficient_scope"));
        assert!(!of(401, "Basic") && !of(403, "") && !of(403, "Bearer") && !of(500, "Bearer"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_is_read_to_its_end(text in r#"(Bearer|scope|[ ,="\\é\u{a0}a])*"#) {
            prop_assert!(Challenge::parse(&text).is_none() || text.contains("Bearer"));
        }

        #[test]
        fn a_quoted_value_comes_back_whole(value in r#"[ ,="\\éa]*"#) {
            let quoted = value.replace('\\', "\\\\").replace('"', "\\\"");
            let found = Challenge::parse(&format!(r#"Bearer resource_metadata="{quoted}", scope=s"#)).unwrap();
            prop_assert_eq!((found.metadata_url, found.scopes), (Some(value), vec!["s".to_owned()]));
        }
    }
}
