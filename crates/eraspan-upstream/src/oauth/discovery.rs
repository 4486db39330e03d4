//! Discovers a server's authorization server (RFC 9728), and that one's endpoints (RFC 8414 and OpenID).

use eraspan_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::agent::Agent;
use super::challenge::Challenge;
use super::fetch::{parse, shown};
use super::records::Pointer;
use super::refused;

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
pub(super) struct IssuerMetadata {
    pub issuer: String,
    /// The issuer whose metadata this is, where the user has allowed it to name another.
    #[serde(skip)]
    read_from: Option<String>,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

/// Whence the endpoints are known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Metadata,
    Settings,
    /// The default paths of 2025-03-26. The server may well have no OAuth at all.
    Guess,
}

pub(super) struct Discovery {
    pub pointer: Pointer,
    /// Those that the server says it needs at least.
    pub scopes: Vec<String>,
    pub metadata: IssuerMetadata,
    pub source: Source,
}

/// `name` is inserted between a URL's origin and its path.
fn well_known(url: &Url, name: &str) -> String {
    format!("{}/.well-known/{name}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

/// Where an issuer's metadata may be, in the order in which to look.
pub fn issuer_metadata_urls(issuer: &Url) -> Vec<String> {
    let mut urls = vec![
        well_known(issuer, "oauth-authorization-server"),
        well_known(issuer, "openid-configuration"),
        format!("{}/.well-known/openid-configuration", issuer.as_str().trim_end_matches('/')),
    ];
    urls.dedup();
    urls
}

/// Whether a resource is the server's URL, or a parent of it.
fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let below = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
    })
}

/// Whether two names are the same, but for the slash of an empty path. Those are one URL (RFC 3986, 6.2.3).
pub(super) fn is_same_issuer(one: &str, other: &str) -> bool {
    let adds_root_slash = |long: &str, short: &str| {
        long.strip_suffix('/') == Some(short)
            && short.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?', '#']))
    };
    one == other || adds_root_slash(one, other) || adds_root_slash(other, one)
}

impl Agent {
    pub(super) async fn discover(&self, challenge: &Challenge) -> Result<Discovery> {
        let settings = &self.settings;
        let own_token_url =
            settings.token_url.as_ref().filter(|_| self.is_machine() || settings.authorization_url.is_some());
        let described = match self.resource_metadata(challenge).await {
            Err(_) if own_token_url.is_some() => None,
            described => described?,
        };
        let (mut metadata, source) = match (own_token_url, &settings.metadata_url) {
            (Some(token_url), _) => {
                let issuer = settings.issuer.as_ref().unwrap_or(token_url).clone();
                (IssuerMetadata { issuer, ..IssuerMetadata::default() }, Source::Settings)
            }
            (None, Some(url)) => {
                let urls = std::slice::from_ref(url);
                (self.issuer_metadata(urls, settings.issuer.as_deref()).await?, Source::Metadata)
            }
            (None, None) => self.find_issuer(described.as_ref()).await?,
        };
        metadata.token_endpoint = settings.token_url.clone().unwrap_or(metadata.token_endpoint);
        metadata.authorization_endpoint =
            settings.authorization_url.clone().or(metadata.authorization_endpoint);
        let (named, scopes) = described.map(|found| (found.resource, found.scopes_supported)).unzip();
        let resource = settings.resource.clone().or(named).unwrap_or_else(|| self.canonical_url());
        // A name that the metadata only claims must not lead to another issuer's client or tokens.
        let issuer = metadata.read_from.clone().unwrap_or_else(|| metadata.issuer.clone());
        let pointer = Pointer { issuer, resource };
        Ok(Discovery { pointer, scopes: scopes.flatten().unwrap_or_default(), metadata, source })
    }

    /// The first of these URLs that has such a document. If none has, the error is that of the first that failed.
    async fn first_document<T: DeserializeOwned>(&self, urls: &[String]) -> Result<Option<T>> {
        let mut failure = None;
        for (place, url) in urls.iter().enumerate() {
            if urls[..place].contains(url) {
                continue;
            }
            match self.get(&parse(url, "the address of its OAuth metadata")?).await {
                Ok(response) if !response.status().is_success() => {}
                // Many sites answer any path with their front page.
                Ok(response) => match serde_json::from_slice(response.body()) {
                    Ok(document) => return Ok(Some(document)),
                    Err(error) => {
                        tracing::debug!("{url:.200?} has no OAuth metadata: {:?}", error.classify())
                    }
                },
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    async fn resource_metadata(&self, challenge: &Challenge) -> Result<Option<ResourceMetadata>> {
        const NAME: &str = "oauth-protected-resource";
        let named = challenge.metadata_url.as_ref().and_then(|url| self.url.join(url).ok());
        let at_root = format!("{}/.well-known/{NAME}", self.url.origin().ascii_serialization());
        let urls: Vec<String> =
            named.iter().map(Url::to_string).chain([well_known(&self.url, NAME), at_root]).collect();
        let found = match self.first_document::<ResourceMetadata>(&urls).await {
            // A server that named none may have no OAuth, and fail on any path that it does not know.
            Err(_) if named.is_none() => None,
            found => found?,
        };
        match found {
            Some(found) if self.settings.resource.is_none() && !covers(&found.resource, &self.url) => {
                Err(refused(format!(
                    "its OAuth metadata is for another resource, {:.200}; check the URL, or if you trust that, \
                     set `OAuth::resource`",
                    found.resource
                )))
            }
            found => Ok(found),
        }
    }

    async fn find_issuer(&self, described: Option<&ResourceMetadata>) -> Result<(IssuerMetadata, Source)> {
        let listed = described.and_then(|found| found.authorization_servers.as_deref()).unwrap_or_default();
        let is_listed =
            |own: &str| listed.iter().any(|one| one.trim_end_matches('/') == own.trim_end_matches('/'));
        let issuer = match (&self.settings.issuer, listed.first()) {
            (Some(own), Some(first)) if !is_listed(own) => {
                let fault = format!("it names the issuer {first:.200}, and not {own}");
                if !self.settings.allow_unlisted_issuer {
                    return Err(refused(format!(
                        "{fault}; if it has moved, change `issuer` and the client, or to use yours anyway, set \
                         `OAuth::allow_unlisted_issuer`"
                    )));
                }
                self.warn_once("unlisted issuer", &format!("{fault}, which is used as you chose"));
                own
            }
            (Some(issuer), _) | (None, Some(issuer)) => issuer,
            (None, None) => return self.own_issuer().await,
        };
        let url = parse(issuer, "the issuer that it names")?;
        self.check_url(&url, self.reach())?;
        Ok((self.issuer_metadata(&issuer_metadata_urls(&url), Some(issuer)).await?, Source::Metadata))
    }

    async fn issuer_metadata(&self, urls: &[String], issuer: Option<&str>) -> Result<IssuerMetadata> {
        let Some(metadata) = self.first_document::<IssuerMetadata>(urls).await? else {
            let first = urls.first().and_then(|url| Url::parse(url).ok()).map(|url| shown(&url));
            let why = format!(
                "its issuer has no usable metadata at {}; set `authorization_url` and `OAuth::token_url`",
                first.unwrap_or_default()
            );
            return Err(Error::new(ErrorKind::Unauthorized, why));
        };
        match issuer {
            Some(issuer) => self.check_issuer(issuer, metadata),
            None => Ok(metadata),
        }
    }

    /// Metadata must name the issuer that it was read from (RFC 8414, 3.3).
    fn check_issuer(&self, expected: &str, mut metadata: IssuerMetadata) -> Result<IssuerMetadata> {
        let named = &metadata.issuer;
        if named == expected {
            return Ok(metadata);
        }
        if is_same_issuer(expected, named) {
            let what =
                format!("its issuer {expected:.200} calls itself {named:.200}, which is taken for the same");
            self.warn_once("issuer's slash", &what);
            return Ok(metadata);
        }
        let fault = format!("the metadata of its issuer {expected:.200} is that of another, {named:.200}");
        if !self.settings.skip_issuer_metadata_validation {
            let remedy = if expected.trim_end_matches('/') == named.trim_end_matches('/') {
                "they differ only in a slash, so give the second as `OAuth::issuer`"
            } else if named.contains("{tenantid}") {
                "name your tenant's own issuer in `OAuth::issuer` with `OAuth::allow_unlisted_issuer`, or set \
                 `OAuth::skip_issuer_metadata_validation`"
            } else {
                "if you trust both, set `OAuth::skip_issuer_metadata_validation`"
            };
            return Err(refused(format!("{fault}; {remedy}")));
        }
        self.warn_once("other issuer", &format!("{fault}, and is used as you allowed"));
        metadata.read_from = Some(expected.to_owned());
        Ok(metadata)
    }

    /// Before 2025-06-18, a server's origin was its authorization server.
    async fn own_issuer(&self) -> Result<(IssuerMetadata, Source)> {
        let origin = self.url.origin().ascii_serialization();
        let urls = issuer_metadata_urls(&parse(&origin, "its origin")?);
        match self.first_document::<IssuerMetadata>(&urls).await.ok().flatten() {
            Some(metadata) if metadata.issuer.trim_end_matches('/') == origin => {
                Ok((metadata, Source::Metadata))
            }
            Some(metadata) => Ok((self.check_issuer(&origin, metadata)?, Source::Metadata)),
            None => {
                let metadata = IssuerMetadata {
                    authorization_endpoint: Some(format!("{origin}/authorize")),
                    token_endpoint: format!("{origin}/token"),
                    registration_endpoint: Some(format!("{origin}/register")),
                    issuer: origin,
                    ..IssuerMetadata::default()
                };
                Ok((metadata, Source::Guess))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{covers, is_same_issuer};

    #[test]
    fn only_the_slash_of_an_empty_path_makes_no_other_issuer() {
        for (one, other, is_same) in [
            ("https://a.example", "https://a.example/", true),
            ("https://a.example/t", "https://a.example/t/", false),
            ("https://a.example/", "https://a.example//", false),
            ("https://a.example?x", "https://a.example?x/", false),
            ("https://a.example", "https://A.example/", false),
        ] {
            assert_eq!([is_same_issuer(one, other), is_same_issuer(other, one)], [is_same; 2], "{other}");
        }
    }

    #[test]
    fn a_resource_covers_its_own_origin_by_whole_segments() {
        let server = "https://a.example/team/mcp?x=1".parse().unwrap();
        for resource in ["https://a.example", "https://A.example:443/team/", "https://a.example/team/mcp/"] {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in
            ["https://a.example/te", "https://a.example/other", "http://a.example", "https://b.example", ""]
        {
            assert!(!covers(resource, &server), "{resource}");
        }
    }
}
