//! The OAuth options.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use eraspan_core::{BoxFuture, Result};
use eraspan_proto::Object;

use super::{CredentialStore, MemoryStore, PrivateKey};

pub(super) type Browser = Arc<dyn Fn(String) -> BoxFuture<'static, Result<Option<String>>> + Send + Sync>;

/// The parameters that protect a login, or that it must know the value of.
const RESERVED_PARAMS: [&str; 7] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "redirect_uri",
    "response_type",
    "scope",
    "state",
];

/// On whose behalf tokens are given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grant {
    /// A user's, who logs in with a browser.
    #[default]
    AuthorizationCode,
    /// The client's own, which shows its secret or key. Such tokens are not stored.
    ClientCredentials,
}

/// How to get tokens for a server. What is not set is discovered.
#[derive(Clone)]
#[non_exhaustive]
pub struct OAuth {
    /// On whose behalf tokens are given.
    pub grant: Grant,
    /// The id of a client that is registered already.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// That client's key, for `private_key_jwt`.
    pub private_key: Option<PrivateKey>,
    /// The https URL of a client ID metadata document, which is the client's id where such are supported.
    pub client_metadata_url: Option<String>,
    /// Members to add to a dynamic registration, or to replace in it, such as `client_name`.
    pub client_metadata: Object,
    /// The only authorization server to use.
    pub issuer: Option<String>,
    /// Whether `issuer` is used even if the server names only others. The default is that it is not.
    pub allow_unlisted_issuer: bool,
    /// Whether the issuer's metadata may name another issuer. The default is that it may not (RFC 8414, 3.3).
    pub skip_issuer_metadata_validation: bool,
    /// Whether an issuer that lists no PKCE method is taken to have S256. The default is to refuse it.
    pub assume_pkce: bool,
    /// Where the authorization server's metadata is, if not at a well-known URL.
    pub metadata_url: Option<String>,
    /// The authorization endpoint, in place of the discovered one.
    pub authorization_url: Option<String>,
    /// The token endpoint, in place of the discovered one.
    pub token_url: Option<String>,
    /// The scopes to ask for at first. The default is those that the server names.
    pub scopes: Option<Vec<String>>,
    /// The `resource` parameter, in place of the one that the server names. An empty one is not sent.
    pub resource: Option<String>,
    /// Sent as `audience`, with spaces between them, in the authorization request and in each token request.
    pub audiences: Vec<String>,
    /// Further parameters of the authorization request, such as `prompt`. Each replaces any other of its name.
    pub authorize_params: BTreeMap<String, String>,
    /// Whether the server gets the OpenID ID token in place of the access token.
    pub use_id_token: bool,
    /// Where the browser is sent back to. We listen there if it is on loopback, and port 0 picks a free one.
    ///
    /// The default is `http://127.0.0.1:0/callback`.
    pub redirect_uri: String,
    /// Whether tokens may go over plain http to a host that is not loopback. The default is that they may not.
    pub allow_http: bool,
    /// How long the user may take to log in. The default is 5 minutes.
    pub login_timeout: Duration,
    /// Where tokens are kept. The default is a [`MemoryStore`], which the clones of these settings share.
    pub store: Arc<dyn CredentialStore>,
    /// What errors tell the user to run.
    pub login_command: Option<String>,
    pub(super) browser: Option<Browser>,
}

impl Default for OAuth {
    fn default() -> OAuth {
        OAuth {
            grant: Grant::default(),
            client_id: None,
            client_secret: None,
            private_key: None,
            client_metadata_url: None,
            client_metadata: Object::new(),
            issuer: None,
            allow_unlisted_issuer: false,
            skip_issuer_metadata_validation: false,
            assume_pkce: false,
            metadata_url: None,
            authorization_url: None,
            token_url: None,
            scopes: None,
            resource: None,
            audiences: Vec::new(),
            authorize_params: BTreeMap::new(),
            use_id_token: false,
            redirect_uri: "http://127.0.0.1:0/callback".into(),
            allow_http: false,
            login_timeout: Duration::from_secs(300),
            store: Arc::new(MemoryStore::default()),
            login_command: None,
            browser: None,
        }
    }
}

impl OAuth {
    /// Shows the user the URL at which to log in. Without this, only stored tokens are used and refreshed.
    ///
    /// The handler gives `None` to have the redirect caught on loopback, or else the URL that the browser was
    /// sent back to. It is dropped if the redirect is caught first.
    #[must_use]
    pub fn on_login<Fut>(mut self, handler: impl Fn(String) -> Fut + Send + Sync + 'static) -> OAuth
    where
        Fut: Future<Output = Result<Option<String>>> + Send + 'static,
    {
        self.browser = Some(Arc::new(move |url| Box::pin(handler(url))));
        self
    }

    pub(super) fn audience(&self) -> Option<String> {
        (!self.audiences.is_empty()).then(|| self.audiences.join(" "))
    }

    /// Says what is wrong with these settings. A login checks that too.
    pub fn check(&self) -> Result<(), String> {
        let urls = [
            ("`issuer`", self.issuer.as_ref()),
            ("`metadata_url`", self.metadata_url.as_ref()),
            ("`authorization_url`", self.authorization_url.as_ref()),
            ("`token_url`", self.token_url.as_ref()),
            ("`redirect_uri`", Some(&self.redirect_uri)),
        ];
        let parse = |url: &str| url::Url::parse(url).ok().filter(|url| url.scheme().starts_with("http"));
        if let Some((key, _)) = urls.iter().find(|(_, url)| url.is_some_and(|url| parse(url).is_none())) {
            return Err(eraspan_core::settings::named(format!("{key} must be an http or https URL")));
        }
        if let Some(name) = RESERVED_PARAMS.iter().find(|name| self.authorize_params.contains_key(**name)) {
            return Err(eraspan_core::settings::named(format!(
                "the login sets the parameter {name} itself; remove it from `authorize_params`"
            )));
        }
        let is_document =
            |url: &str| parse(url).is_some_and(|url| url.scheme() == "https" && url.path() != "/");
        let has_proof = self.client_secret.is_some() || self.private_key.is_some();
        let why = if self.client_metadata_url.as_ref().is_some_and(|url| !is_document(url)) {
            "`client_metadata_url` must be an https URL with a path"
        } else if self.client_secret.is_some() && self.private_key.is_some() {
            "a client has a secret or a private key, and not both; remove one"
        } else if self.client_id.is_none()
            && (self.client_secret.is_some() || has_proof && self.client_metadata_url.is_none())
        {
            "a client's secret or key needs its `client_id`"
        } else if self.grant == Grant::ClientCredentials && !has_proof {
            "client credentials need a `client_id`, and a `client_secret` or a `private_key`"
        } else if self.grant == Grant::ClientCredentials && self.use_id_token {
            "client credentials give no ID token; remove `use_id_token`"
        } else if self.grant == Grant::ClientCredentials && !self.authorize_params.is_empty() {
            "client credentials make no authorization request; remove `authorize_params`"
        } else {
            return Ok(());
        };
        Err(eraspan_core::settings::named(why))
    }
}

/// It holds secrets, so little is shown.
impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("grant", &self.grant)
            .field("issuer", &self.issuer)
            .finish_non_exhaustive()
    }
}
